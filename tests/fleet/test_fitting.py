import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.base import clone

from ftrnn import DataWarning, InputError, Simulator, SoftSensor
from ftrnn.fleet.learn import pipeline, sources, trainer, training
from ftrnn.optimize import Settings, update
from tests.fleets import NOISE, QUICK, heater, heaters, spring, springs

TEST = heater(1.4, 500, 9)


def fitted(logs, inputs=("power", "wind"), outputs=("heat",), fit=None, **options):
    return SoftSensor(inputs, outputs, **{**QUICK, **options}).fit(logs, **{"jobs": 1, **(fit or {})})


def error(model, system=None, log=TEST):
    return model.score(log, system)["rmse"].iloc[0]


def test_a_fleet_is_learned_nearly_to_its_noise(simulator):
    sensor = fitted(heaters(), hidden=6)
    assert error(sensor, "b") < 1.3 * NOISE < 0.2 * error(sensor, "a")
    assert simulator.score(spring(1.5, 300, 9), "b")["r2"].min() > 0.98


@pytest.mark.parametrize("architecture", ["pooled", "rnn", "rnn+id", "tensor", "ftrnn", "linear"])
def test_every_named_architecture_fits(architecture):
    assert error(fitted(heaters()["b"], architecture=architecture, members=1)) < 3 * NOISE


def test_the_thesis_optimizer_and_restarts_fit():
    model = fitted(heaters()["b"], optimizer=Settings.thesis(cg_steps=20), members=1, restarts=2, updates=15)
    assert error(model) < 3 * NOISE


def test_a_little_observed_system_gains_from_its_siblings():
    few = heater(1.4, 30, 5)
    together = fitted({**heaters(), "b": few})
    assert error(together, "b") < 0.7 * error(fitted(few))
    assert together.chosen_["pull"] != fitted(heaters(), members=1, updates=1).chosen_["pull"]


def test_without_linear_states_the_search_finds_a_long_window():
    power = np.random.default_rng(0).standard_normal(6000)
    log = pd.DataFrame({"power": power, "heat": lfilter([0.1], [1, -0.99], power)})
    model = fitted(log[:4000], ["power"], window=None, memory=0, members=1, updates=20)
    assert model.chosen_["window"] >= 144
    assert model.score(log[4000:])["r2"].item() > 0.9


def test_recordings_of_any_length_and_missing_labels_are_all_used():
    logs = [heater(1.4, rows, rows) for rows in (3, 40, 500)]
    logs[2].loc[::3, "heat"] = np.nan
    model = fitted(logs, updates=50)
    assert dict(model.describe())["system system"].startswith(f"{3 + 40 + 333} labels")
    assert error(model) < 1.5 * NOISE


def test_outputs_on_far_scales_and_integer_and_constant_inputs():
    def dressed(log):
        return log.assign(
            tiny=1e-3 * log.heat, huge=1e5 * log.heat, power=(100 * log.power).astype(int), on=1
        )

    log = dressed(heater(1.4, 600, 0))
    log.loc[::2, "tiny"] = np.nan
    scores = fitted(log, ["power", "wind", "on"], ["tiny", "huge"]).score(dressed(TEST))
    np.testing.assert_allclose(scores["rmse"], [1e-3 * NOISE, 1e5 * NOISE], rtol=0.4)


def test_a_simulator_needs_no_inputs():
    time = np.arange(400) / 5
    log = pd.DataFrame({"x": np.sin(time), "v": np.cos(time)})
    assert Simulator([], ["x", "v"], **QUICK).fit(log, jobs=1).score(log, horizon=10)["r2"].min() > 0.99


def test_one_seed_gives_one_model_on_any_number_of_jobs_and_leaves_the_logs_alone(sensor):
    logs = heaters()
    again = clone(sensor).fit(logs, jobs=2)
    pd.testing.assert_frame_equal(again.predict(TEST, "b"), sensor.predict(TEST, "b"), check_exact=True)
    pd.testing.assert_frame_equal(pd.concat(logs), pd.concat(heaters()))
    assert error(clone(sensor).set_params(seed=1).fit(logs, jobs=1), "b") != error(sensor, "b")


def test_an_estimator_pickles(sensor):
    assert error(pickle.loads(pickle.dumps(sensor)), "b") == error(sensor, "b")


@pytest.mark.parametrize("weight", [0, 1e-9])
def test_a_system_of_no_weight_does_no_harm_and_only_ratios_count(weight):
    logs = {**heaters(), "wild": heater(1.4, 300, 3).assign(heat=lambda log: log.heat[::-1].to_numpy())}
    weights = dict.fromkeys(logs, 1.0) | {"wild": weight}
    model, scaled = (
        fitted(logs, fit={"weights": {k: by * w for k, w in weights.items()}}) for by in (1, 2**20)
    )
    assert error(model, "b") == error(scaled, "b") < 1.5 * NOISE
    assert np.isfinite(model.predict(TEST, "wild", interval=0.9)).all(axis=None)


@pytest.mark.parametrize(
    ("owner", "name", "after"),
    [
        *((update.Updater, "update", updates) for updates in (15, 40, 65)),
        (training, "free_run_errors", 0),
        (pipeline, "calibrate", 0),
        (sources, "trial_errors", 0),
        (pipeline, "with_posteriors", 0),
        (pipeline, "with_noise", 0),
    ],
)
def test_ctrl_c_at_any_stage_keeps_a_working_model(owner, name, after, monkeypatch):
    original, calls = getattr(owner, name), iter(range(1000))

    def interrupted(*arguments):
        if next(calls) == after:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(owner, name, interrupted)
    with pytest.warns(DataWarning, match="interrupted"):
        model = fitted(heaters())
    assert model.cut_short_
    assert next(calls) <= after + 2
    assert error(model, "b") < 3 * NOISE


def test_a_spent_budget_still_gives_a_model_and_says_so():
    with pytest.warns(DataWarning, match="time limit"):
        model = fitted(heaters(), fit={"max_seconds": 1e-3})
    assert model.cut_short_
    assert np.isfinite(error(model, "b"))


def test_checkpoints_are_reused_unless_damaged_or_of_other_data(tmp_path, monkeypatch, sensor):
    fitted(heaters(), fit={"checkpoints": tmp_path})
    next(tmp_path.iterdir()).write_bytes(b"torn")
    original, trained = trainer.train, []
    monkeypatch.setattr(trainer, "train", lambda *task: trained.append(1) or original(*task))
    assert error(fitted(heaters(), fit={"checkpoints": tmp_path}), "b") == error(sensor, "b")
    assert len(trained) == 1
    fitted({**heaters(), "c": heater(2.0, 600, 7)}, fit={"checkpoints": tmp_path})
    assert len(trained) == 1 + 3


def test_a_model_that_diverges_only_in_a_long_run_is_caught_and_its_row_reported():
    """Feedback hides an unstable plant; with noisy logs of its input, no free run can follow it."""
    rng, x, force = np.random.default_rng(0), np.zeros(8000), np.zeros(8000)
    for t in range(7999):
        force[t] = -0.5 * x[t] + rng.standard_normal()
        x[t + 1] = 1.1 * x[t] + force[t]
    log = pd.DataFrame({"x": x, "force": force + 0.01 * rng.standard_normal(8000)})
    with pytest.warns(DataWarning, match="diverges in a long free run"):
        model = Simulator(["force"], ["x"], **{**QUICK, "window": 3, "l2": 1e-3, "updates": 60}).fit(
            log, jobs=1
        )
    assert model.score(log, horizon=3)["r2"].item() > 0.9
    with pytest.warns(DataWarning, match=r"diverges at row \d+"):
        model.predict(log)


@pytest.mark.parametrize(
    ("logs", "options", "cause"),
    [
        (TEST[:10], {}, "too few rows"),
        (TEST.drop(columns="wind"), {}, 'no column "wind"'),
        (TEST.assign(wind=np.nan), {}, '"wind" is empty'),
        (TEST.assign(wind=1e200), {}, '"wind" has values beyond'),
        (TEST.to_numpy(), {}, "DataFrame"),
        ({}, {}, "at least one log"),
        (TEST, {"hidden": 10**6}, "hidden must be"),
        (TEST, {"window": 10**9}, "window must be"),
        (TEST, {"members": 0}, "members must be"),
        (TEST, {"l2": float("nan")}, "l2 must be"),
        (TEST, {"architecture": "lstm"}, "lstm"),
        (TEST, {"inputs": [str(at) for at in range(3000)]}, "limit is 2,000"),
        (dict.fromkeys(range(100_001), TEST), {}, "limit is 100,000"),
        (TEST, {"fit": {"weights": {"z": 1}}}, '"z"'),
        (TEST, {"fit": {"weights": {"system": -1}}}, "weights must be"),
    ],
)
def test_bad_input_is_named(logs, options, cause):
    with pytest.raises(InputError, match=cause):
        fitted(logs, **options)


def test_a_simulators_log_needs_consecutive_states():
    log = springs()["a"]
    log.loc[::2, ["x", "v"]] = np.nan
    with pytest.raises(InputError, match="whole state and a state after it"):
        Simulator(["force"], ["x", "v"], **QUICK).fit(log)
