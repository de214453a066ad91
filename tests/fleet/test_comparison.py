import numpy as np
import pandas as pd
import pytest

from ftrnn import InputError, Simulator, SoftSensor, compare
from ftrnn.fleet.comparison import verdict
from ftrnn.fleet.learn import trainer
from tests.fleets import QUICK, heater, heaters, spring, springs

BRIEF = {**QUICK, "members": 1, "updates": 15}
SENSOR = SoftSensor(["power", "wind"], ["heat"], **BRIEF)


def test_sharing_helps_a_sibling_and_no_fit_sees_a_test_label(monkeypatch):
    log, seen, original = heater(1.7, 32, 5), [], trainer.train
    monkeypatch.setattr(trainer, "train", lambda *job: seen.append(job[1].record.outputs) or original(*job))
    result = compare(SENSOR, {**heaters(), "new": log}, "new", seeds=2, jobs=1)
    assert result.verdict.startswith("Sharing helps")
    assert (result.training_labels, result.test_labels, len(result.table)) == (24, 8, 8)
    assert np.isin(log.heat, np.concatenate(seen)).tolist() == [True] * 24 + [False] * 8
    networks = result.table[~result.table.model.str.contains("ridge")]
    assert (networks.low < networks.high).all()


def test_it_says_when_sharing_does_not_help():
    log = heater(1.7, 400, 5).assign(heat=lambda log: 3 * log.wind)
    result = compare(SENSOR, {**heaters(), "new": log}, "new", seeds=1, jobs=1)
    assert result.verdict.startswith("Sharing does not help")


@pytest.mark.parametrize(
    ("shared", "alone", "expected"),
    [
        ([0.8, 0.85, 0.9], [0.95, 1.0, 1.1], 'Sharing helps: the best shared model ("fleet") has 0.85 times'),
        ([0.96, 0.96, 0.96], [1.0, 1.0, 1.0], "Sharing does not clearly help"),
        ([0.5, 0.6, 0.96], [0.95, 1.0, 1.1], "Sharing does not clearly help"),
        ([0.9, 1.0, 1.1], [0.95, 1.0, 1.1], "Sharing does not help"),
        ([np.inf] * 3, [0.95, 1.0, 1.1], "Sharing does not help"),
    ],
)
def test_a_gain_counts_if_it_is_five_percent_and_holds_for_every_seed(shared, alone, expected):
    errors = {"fleet": shared, "pooled": [5.0] * 3, "target only": alone, "ridge": [2.0]}
    assert verdict({name: np.c_[x] for name, x in errors.items()}, np.ones(1)).startswith(expected)


def test_both_ridges_simulate_a_linear_system_exactly():
    logs = {**springs(), "new": spring(1.2, 200, 5)}
    table = compare(
        Simulator(["force"], ["x", "v"], **{**BRIEF, "updates": 2}), logs, "new", seeds=1, jobs=1
    ).table
    pd.testing.assert_series_equal(table.rmse < 1e-5, table.model.str.contains("ridge"), check_names=False)


@pytest.mark.parametrize(
    ("logs", "cause"),
    [
        (heaters(), 'no system "new"'),
        ({"new": heater(1, 99, 0)}, "nothing to share"),
        ({**heaters(), "new": heater(1, 9, 0)}, "too few"),
    ],
)
def test_what_cannot_be_compared_is_named(logs, cause):
    with pytest.raises(InputError, match=cause):
        compare(SENSOR, logs, "new")
