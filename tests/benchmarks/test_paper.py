from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.harness import Journal
from benchmarks.paper import bible, multitask, penalty, soft_sensors, suite, transfer, turbine
from benchmarks.paper.effort import PATIENCE, PROFILES, Training
from benchmarks.paper.runner import Runner
from benchmarks.paper.verdicts import Claim, Headline, paired
from benchmarks.paper.windows import CAR, CART, Role, SetUp, Simulation, simulated

TINY = replace(PROFILES["quick"], draws=1, test_windows=200, training=Training(updates=2))


HOLDS, FAILS, OPEN = [2, 2, 2, 2, 0.5], [0.5, 0.5, 0.5, 0.5, 2], [2, 2, 2, 0.5, 0.5]


@pytest.mark.parametrize(
    ("headlines", "verdict"),
    [
        ([[HOLDS, HOLDS], [HOLDS]], "reproduced"),
        ([[HOLDS, FAILS], [HOLDS]], "depends on the set-up"),
        ([[OPEN, HOLDS]], "depends on the set-up"),
        ([[HOLDS], [OPEN]], "undecided"),
        ([[FAILS, OPEN]], "undecided"),
        ([[[np.nan] * 5]], "undecided"),
        ([[HOLDS, HOLDS], [FAILS, FAILS]], "contradicted"),
    ],
)
def test_a_verdict_follows_from_how_many_draws_agree_in_each_set_up(headlines, verdict):
    claim = Claim("1", "", [Headline("a / b", pd.DataFrame(set_ups).T) for set_ups in headlines])
    assert (claim.verdict, replace(claim, tested=False).verdict) == (verdict, "not tested")


def test_the_start_that_validates_best_is_kept_whatever_its_test_error():
    starts = pd.DataFrame({"draw": 0, "model": "RNN", "validation": [2, 1, 3], "error": [0.1, 0.9, 0.2]})
    assert paired(starts, ["model"]).RNN.tolist() == [0.9]
    assert paired(starts, ["model"], median=True).RNN.tolist() == [0.2]


def error_of_4_4(x):
    starved = x.model == "RNN" and x.windows <= (625 if x.simulation == CART else 156)
    error = {"FTRNN": 1, "RNN": 3, "RNN+ID": 9, "Naive": 100 if x.simulation == CART else 1e6}[x.model]
    return (1000 if starved else error) * (1 if x.upsampled else 2)


def error_of_4_6(x):
    if x.model == transfer.SOURCE_RNN:
        return 1 + abs(x.source - x.tested)
    return {"FTRNN": 1, "RNN+ID": 2, "Naive": 3, "RNN": 4}[x.model]


AS_PUBLISHED = {
    multitask: error_of_4_4,
    penalty: lambda x: (1 + 1e4 * x.penalty) ** (-1 if x.windows <= 625 else 1),
    transfer: error_of_4_6,
    turbine: lambda x: {"FTRNN": 1, "RNN+ID": 1.1, "RNN": 10}.get(x.model, 20),
    bible: lambda x: {"weighted": 2.5, "sharpened": 2.5, "spectral": 3}[x.model],
}


@pytest.mark.parametrize("experiment", AS_PUBLISHED, ids=lambda module: module.__name__)
@pytest.mark.parametrize("power", [1, -1], ids=["as published", "reversed"])
def test_each_claim_is_reproduced_by_the_published_order_and_not_by_its_reverse(experiment, power):
    fits = suite.planned([experiment], PROFILES["standard"])
    table = pd.DataFrame([x | {"tested": at} for x, task in fits for at in getattr(task, "tested", [0])])
    table["error"] = [float(AS_PUBLISHED[experiment](x)) ** power for x in table.itertuples()]
    table[["seconds", "adapting seconds"]] = [1e5**power, 1]
    verdicts = {claim.number: claim.verdict for claim in experiment.findings(table).claims}
    expected = "reproduced" if power == 1 else "contradicted"
    assert verdicts == {x: "not tested" if x in ("9", "10") else expected for x in verdicts} != {}


def shortened(design):
    return replace(design, simulation=replace(design.simulation, episode=110), hidden=3, ranks=(2, 2))


def test_a_tiny_suite_stores_its_fits_and_a_stopped_run_contradicts_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(penalty, "PAIRS", {shortened(x): pair for x, pair in penalty.PAIRS.items()})
    text = suite.report([penalty], TINY, Runner(Journal("paper", tmp_path)), tmp_path)
    rows = Journal("paper", tmp_path).rows.values()
    assert len(rows) == len({task for _, task in suite.planned([penalty], TINY)})
    assert all(row["stopped"] and 0 < row["tests"][0]["error"] < np.inf for row in rows)
    assert "| 6 | On the car" in text
    assert text.count("| not tested |") == 2
    assert (tmp_path / "paper-4.5.png").exists()


def test_adapting_to_each_target_is_timed_and_tested():
    _, fit = suite.planned([transfer], TINY)[-1]
    tests = pd.DataFrame(replace(fit, design=shortened(fit.design)).run(None)["tests"])
    assert tuple(tests.tested) == transfer.TARGETS[CAR]
    assert (tests[["error", "adapting seconds"]] > 0).all(axis=None)


def test_smaller_sets_are_nested_and_consecutive_and_draws_and_roles_differ():
    def first_states(count, role=Role.TRAINING, draw=0):
        return simulated(Simulation(CAR), 0.003, count, role, draw).first

    large = simulated(Simulation(CAR), 0.003, 625, Role.TRAINING, 0)
    np.testing.assert_array_equal(first_states(156), large.first[:156])
    np.testing.assert_array_equal(large.first[1:490], large.targets[:489, 0])
    assert not np.allclose(first_states(156, draw=1), large.first[:156])
    assert not np.allclose(first_states(156, Role.VALIDATION), large.first[:156])


def test_a_set_up_draws_blocks_from_other_episodes_and_leaves_out_the_walls():
    car = Simulation(CAR)
    usual, apart, clear = (
        simulated(car, 0.0005, 3000, Role.TRAINING, 0, x) for x in (SetUp(), SetUp(5), SetUp(walls=False))
    )
    goes_on = (apart.first[1:] == apart.targets[:-1, 0]).all(1)
    assert goes_on.tolist() == [at % 5 != 4 for at in range(2999)]
    assert car.meets_wall(usual).any()
    assert (len(clear.first), car.meets_wall(clear).sum()) == (3000, 0)


def test_the_turbines_roles_share_no_row_and_a_small_target_validates_on_half_its_size(tmp_path):
    (tmp_path / "gas_turbine_nox").mkdir()
    for year in soft_sensors.YEARS:
        rows = np.arange(6000 if year == soft_sensors.YEARS[-1] else 600)
        log = pd.DataFrame(dict.fromkeys(soft_sensors.COLUMNS, rows))
        log.to_csv(tmp_path / "gas_turbine_nox" / f"gt_{year}.csv", index=False)
    for size in (199, soft_sensors.TARGET_WINDOWS):
        data = soft_sensors.split(tmp_path, size, 0)
        roles = [data.training[-1].targets, data.validation[-1].targets, data.test.targets]
        assert [len(x) for x in roles[:2]] == [size, size // 2]
        assert len(np.unique(np.concatenate(roles))) == sum(len(np.unique(x)) for x in roles)


def test_training_goes_on_while_the_validation_loss_falls():
    falling = [0.99**update for update in range(200)]
    assert not Training().has_levelled(falling)
    assert not Training().has_levelled(falling + falling[-1:] * (PATIENCE // 2))
    assert Training().has_levelled(falling + falling[-1:] * PATIENCE)
