"""Memory that is longer than any window."""

import runpy
import warnings

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest
from scipy.signal import lfilter

from ftrnn import DataWarning, InputError, Simulator, SoftSensor, load
from ftrnn.data.record import Record
from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.model.kinds import SENSOR
from tests.fleets import NOISE

pytestmark = pytest.mark.filterwarnings("ignore:.*was fitted on")


def lagging(steps, rows, seed, gain=1.0, inputs=1):
    """The output follows the sum of the inputs, with a time constant of so many steps or as its integral."""
    rng = np.random.default_rng(seed)
    pushes = rng.standard_normal((rows, inputs))
    level = lfilter([gain / min(steps, 1000) ** 0.5], [1, -np.exp(-1 / steps)], pushes.sum(1))
    return pd.DataFrame(pushes).add_prefix("u").assign(y=level + NOISE * rng.standard_normal(rows))


def linear_fit(log):
    record = Record(log.to_numpy()[:, :-1], log[["y"]].to_numpy(), np.array([0, len(log)]), np.zeros(1, int))
    return Dataset.of(record, {"one": 1.0}, SENSOR).linear_fit


@pytest.fixture(scope="module")
def slow():
    model = SoftSensor(["u0"], ["y"], hidden=2, l2=1e-5, members=2, updates=15)
    model.fit({name: lagging(300, 5000, at, 1 + at / 2) for at, name in enumerate("ab")}, jobs=1)
    few = lagging(300, 1500, 3, 1.2)
    return model.adapt({"new": few.assign(y=few.y.where(few.index % 20 == 0))}, jobs=1)


def test_the_search_finds_a_long_memory_and_a_new_system_gets_it(slow):
    assert slow.chosen_["memory"] == 300
    assert slow.score(lagging(300, 3000, 9), "a")["rmse"].item() < 2 * NOISE
    assert slow.score(lagging(300, 3000, 9, 1.2), "new")["rmse"].item() < 2 * NOISE


def test_an_input_that_stays_at_one_end_for_longer_than_ever_draws_a_warning(slow):
    with pytest.warns(DataWarning, match="slow states are far from"):
        slow.predict(pd.DataFrame({"u0": np.repeat([0.0, 1.0], 2000)}), "a")
    with warnings.catch_warnings(action="error"):
        slow.predict(lagging(300, 4000, 9), "a")


def test_windows_streams_graphs_exports_and_files_equal_predict(slow, tmp_path):
    log, step = lagging(300, 40, 9), slow._model.dynamics
    inputs, stream, symbol = log[["u0"]].to_numpy(), slow.stream("b"), pt.tensor3()
    slow.export(tmp_path / "b.py", "b")
    slow.save(tmp_path / "model")
    wide = step.widened(Record(inputs, inputs, np.array([0, 40]), np.zeros(1, int))).inputs
    for found in (
        step.of_windows.run_each(slow._model.own_of("b"), wide[:1], wide[None]).mean(0)[0],
        pd.DataFrame([stream.step(row) for row in inputs]),
        pytensor.function([symbol], slow.graph("b")(symbol))(inputs[None])[0],
        runpy.run_path(tmp_path / "b.py")["run"](inputs[0], inputs),
        load(tmp_path / "model").predict(log, "b"),
    ):
        np.testing.assert_allclose(found, slow.predict(log, "b"), atol=1e-10)


@pytest.mark.parametrize(
    ("steps", "memory", "inputs"), [(10, 0, 1), (100, 100, 1), (np.inf, 1000, 1), (np.inf, 1000, 12)]
)
def test_the_linear_fit_measures_the_memory_and_predicts(steps, memory, inputs):
    fit = linear_fit(log := lagging(steps, 6000, 0, inputs=inputs))
    assert fit.memory() == memory
    states = fit.states(max(memory, 10))
    assert (states.decay == 1).any() == (steps == np.inf)
    assert len(states.offset) <= 17
    predicted = states.signals(fit.scalings.inputs.apply(fit.record.inputs))[:, -1]
    assert np.corrcoef(predicted, log.y)[0, 1] > 0.99


def test_a_memory_that_cannot_be_had_is_refused():
    log = lagging(10, 100, 0)
    with pytest.raises(InputError, match="at least 10"):
        SoftSensor(["u0"], ["y"], memory=3).fit(log, jobs=1)
    with pytest.raises(InputError, match="takes no memory"):
        Simulator(["u0"], ["y"], memory=30).fit(log, jobs=1)
