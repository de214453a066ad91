import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares

from ftrnn import InputError, Simulator, SoftSensor
from ftrnn.budget import Deadline
from ftrnn.data.episodes import episodes_of
from ftrnn.data.record import Record
from ftrnn.fleet.learn.sensitivity import SharedPart
from ftrnn.fleet.learn.solve import minimise
from ftrnn.fleet.model.belief import Belief
from ftrnn.fleet.model.linear import Linear, Quadratic
from ftrnn.fleet.model.prior import PriorGrid, Spread
from tests.fleets import NOISE, QUICK, heater, heaters, spring, springs

pytestmark = pytest.mark.filterwarnings("ignore:.*was fitted on")
GRID = PriorGrid.default()
TEST = heater(1.7, 500, 9)


def error(model, log=TEST, **options):
    return model.score(log, "new", **options)["rmse"].max()


def test_ten_rows_help_and_the_prior_beats_none():
    sensor = SoftSensor(["power", "wind"], ["heat"], **{**QUICK, "hidden": 6}).fit(heaters(), jobs=1)
    few = {"new": heater(1.7, 10, 1)}
    shrunk = error(sensor.adapt(few, jobs=1))
    assert shrunk < 3 * NOISE
    assert shrunk < error(sensor.adapt(few, prior=False, jobs=1))


def test_a_thousand_rows_are_trusted_against_the_fleet(sensor):
    def odd(log):
        return log.assign(heat=6 - log.heat)

    assert error(sensor.adapt({"new": odd(heater(1.7, 1000, 1))}, jobs=1), odd(TEST)) < 2 * NOISE


def test_other_systems_stay_bit_for_bit_when_one_is_added_or_refreshed(sensor):
    before = sensor.predict(TEST, "b", interval=0.9)
    narrow = heater(1.7, 300, 1).query("abs(power) < 0.2")
    sensor.adapt({"new": narrow, "a": heater(1.7, 100, 2)}, jobs=1)
    pd.testing.assert_frame_equal(sensor.predict(TEST, "b", interval=0.9), before, check_exact=True)
    assert sensor.systems_ == ["a", "b", "c", "new"]
    assert sensor.score(TEST, "a")["rmse"].item() < 2 * NOISE


@pytest.mark.parametrize("architecture", ["default", "rnn+id", "tensor", "ftrnn"])
def test_every_variant_with_own_parameters_adapts_in_both_architectures(architecture):
    options = {**QUICK, "architecture": architecture, "members": 1}
    cases = [
        (
            SoftSensor(["power", "wind"], ["heat"], **options),
            heaters(),
            heater(1.9, 200, 1),
            TEST.assign(**heater(1.9, 500, 9)),
            {},
        ),
        (
            Simulator(["force"], ["x", "v"], **options),
            springs(),
            spring(1.9, 200, 1),
            spring(1.9, 500, 9),
            {"horizon": 10},
        ),
    ]
    for model, fleet, new, test, scoring in cases:
        model.fit(fleet, jobs=1).adapt({"new": new}, jobs=1)
        assert error(model, test, **scoring) < model.score(test, "a", **scoring)["rmse"].max()


def test_an_architecture_without_own_parameters_says_so():
    model = SoftSensor(["power"], ["heat"], **{**QUICK, "updates": 1}, architecture="naive").fit(
        heaters(), jobs=1
    )
    with pytest.raises(InputError, match="nothing to adapt"):
        model.adapt({"new": TEST})


def sensitivity(estimator, log, loss="squared"):
    model = estimator._model
    record = Record.of([episodes_of(log, model.layout, "")])
    return SharedPart(model.dynamics, model.hyperparameters, loss).sensitivity(
        record, 0, True
    ), model.prior.own[0]


@pytest.mark.parametrize("loss", ["squared", "log_cosh"])
def test_the_jacobian_matches_finite_differences(sensor, simulator, loss):
    for model, log in ((sensor, heater(1.7, 50, 1)), (simulator, spring(1.2, 40, 1))):
        system, (own, *_) = sensitivity(model, log, loss)
        slopes = [
            (system.linear(own - h).errors - system.linear(own + h).errors) / 2e-6
            for h in 1e-6 * np.eye(len(own))
        ]
        np.testing.assert_allclose(system.linear(own).jacobian, np.transpose(slopes), atol=1e-6)


def test_levenberg_marquardt_reaches_scipys_minimum(sensor):
    system, sources = sensitivity(sensor, heater(1.7, 60, 1))
    centre = sources.mean(0)
    peer = least_squares(lambda own: np.append(system.linear(own).errors, own - centre), centre)
    ours = minimise(system, system.linear(centre), Belief(centre, np.eye(len(centre))), 1.0, Deadline())
    cost = system.squares(ours.at) + np.square(ours.at - centre).sum()
    assert cost == pytest.approx(2 * peer.cost, rel=1e-3)


def test_every_candidate_prior_gives_the_dense_posterior_mode():
    rng = np.random.default_rng(0)
    sources, jacobian, errors = (
        rng.standard_normal((3, 5)),
        rng.standard_normal((8, 5)),
        rng.standard_normal(8),
    )
    moves = GRID.moves(
        Spread.of(sources), Quadratic(jacobian.T @ jacobian, errors @ jacobian, errors @ errors)
    )
    covariance = np.cov(sources.T) / np.cov(sources.T).diagonal().mean()
    for (at, by), _ in np.ndenumerate(moves[..., 0]):
        mixed = GRID.isotropies[at] * np.eye(5) + (1 - GRID.isotropies[at]) * covariance
        dense = np.linalg.solve(
            jacobian.T @ jacobian + GRID.pulls[by] * np.linalg.inv(mixed), errors @ jacobian
        )
        np.testing.assert_allclose(moves[at, by], dense, atol=1e-7)


def test_trials_find_the_pull_that_theory_gives_for_a_linear_fleet():
    """With unit noise and a prior variance of 0.01, the best pull is 100."""
    rng, rows, tables = np.random.default_rng(0), np.arange(3000), []
    own = 0.1 * rng.standard_normal((40, 10))
    for at in range(8):
        linear = Linear(
            own[at], rng.standard_normal(3000), rng.standard_normal((3000, 10)), rows, rows, rows, 1.0
        )
        tables.append(GRID.trial(linear, Spread.of(np.delete(own, at, 0)), rng))
    assert GRID.pulls[
        GRID.expected_errors(GRID.summarise(tables), np.arange(100))[0].argmin()
    ] == pytest.approx(100)


def test_a_shallow_optimum_of_the_trials_is_not_traded_for_no_adaptation():
    rng, rows = np.random.default_rng(0), np.arange(100)
    linear = Linear(
        np.zeros(4), rng.standard_normal(100), rng.standard_normal((100, 4)), rows, rows, rows, 1.0
    )
    curve = np.interp(np.log10(GRID.pulls), [-6, 0, 1, 5], [3, 1.2, 1.25, 1.25])
    expected = np.tile(curve, (len(GRID.isotropies), 1))
    _, pull = GRID.choose(linear, Spread.of(rng.standard_normal((5, 4))), expected)
    assert 1 <= pull <= 10


def test_a_sources_covariance_is_the_dense_inverse_of_its_curvature(sensor):
    model = sensor._model
    own = model.own_of("b")[0, 0]
    linear = sensitivity(sensor, heaters()["b"])[0].linear(own)
    curvature = linear.jacobian.T @ linear.jacobian + model.hyperparameters.source_pull * np.eye(len(own))
    dense = np.linalg.inv(curvature / max(model.label_variance, np.mean(linear.errors**2)) + np.eye(len(own)))
    np.testing.assert_allclose(model.systems["b"].covariance[0], dense, atol=1e-8)
