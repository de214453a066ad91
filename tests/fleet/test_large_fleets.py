"""The plan for large logs, and descriptors among many sources."""

import numpy as np
import pandas as pd
import pytest

from ftrnn import InputError, SoftSensor, nn
from ftrnn.fleet.learn.described_network import to_train
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.descriptors import Regression
from ftrnn.fleet.model.kinds import SENSOR
from ftrnn.fleet.model.network import NetworkSpec
from tests.fleets import NOISE, QUICK, heater, heaters

pytestmark = pytest.mark.filterwarnings("ignore:.*was fitted on")


def test_the_plan_grows_with_the_labels_up_to_a_limit_and_its_windows_fit_the_recordings():
    least, more, most, beyond = (defaults.SENSOR_PLAN.grown(x * 500_000, 4000) for x in (1, 3, 10, 100))
    assert least.sizes < more.sizes <= most.sizes
    assert least.updates < more.updates < most.updates
    assert beyond == most
    assert [defaults.SENSOR_PLAN.grown(10**6, x).frames[0][0] for x in (20, 300, 4000)] == [16, 48, 144]


def test_a_large_log_is_fitted_by_the_grown_plan(monkeypatch):
    for name, value in {"LARGE_LABELS": 1800, "LARGE_HIDDEN": 8, "LARGE_UPDATES": 5}.items():
        monkeypatch.setattr(defaults, name, value)
    model = SoftSensor(["power", "wind"], ["heat"], members=1, window=12).fit(heaters(), jobs=1)
    assert model.chosen_["hidden"] == 8
    assert len(model.history_) <= 10


def test_many_sources_use_descriptors_that_each_tell_little():
    rng = np.random.default_rng(0)
    descriptors = rng.standard_normal((300, 15))
    values = descriptors.sum(1, keepdims=True) + 3 * rng.standard_normal((300, 1))
    fitted = Regression.fit(descriptors[:100], values[:100], values[:100])
    predicted = np.array([fitted(x) for x in descriptors[100:]])
    assert np.mean((predicted - values[100:]) ** 2) < 0.6 * values.var()


def test_moving_the_descriptors_inside_and_out_again_keeps_the_networks_outputs():
    design = nn.Architecture(transition=nn.Factored(2), bias=nn.PerSystem(), readout=nn.PerSystem())
    network, rng = NetworkSpec(design, SENSOR, 1, 1).network, np.random.default_rng(0)
    for x in network.parameters:
        x.set_value(rng.standard_normal(x.get_value().shape))
    before, inputs = [x.get_value() for x in network.own], rng.standard_normal((2, 3, 1))

    def outputs(problem):
        given = dict(zip(problem.inputs, [inputs[:, 0], inputs, inputs, inputs, [0, 1]], strict=True))
        return problem.model.outputs.eval(given, mode="FAST_COMPILE", on_unused_input="ignore")

    expected = outputs(network.problem("squared"))
    with to_train(network, "squared", np.array([[-1.0], [1.0]])) as (problem, _):
        np.testing.assert_allclose(outputs(problem), expected)
        for x in network.own:  # a line explains all that two systems differ by
            np.testing.assert_allclose(*x.get_value())
    for x, values in zip(network.own, before, strict=True):
        np.testing.assert_allclose(x.get_value(), values)


def test_a_network_with_descriptors_inside_predicts_a_system_without_labels():
    ratings = pd.DataFrame({"rating": [*np.linspace(1, 2, 8), 1.8]}, [*"abcdefgh", "new"])
    logs = {name: heater(ratings.rating[name], 200, at) for at, name in enumerate("abcdefgh")}
    model = SoftSensor(["power", "wind"], ["heat"], architecture="described", **QUICK | {"members": 1})
    with pytest.raises(InputError, match="needs --descriptors"):
        model.fit(logs)
    model.fit(logs, descriptors=ratings, jobs=1)
    assert model.score(heater(1.8, 300, 9), "new")["rmse"].item() < 3 * NOISE


def test_many_cases_run_in_shorter_pieces_with_the_same_outputs(sensor, monkeypatch):
    dynamics, inputs = sensor._model.dynamics, np.random.default_rng(0).standard_normal((4, 30, 2))

    def pieces():
        return [x for _, x in dynamics.run_all(dynamics.weights.own, inputs[:, 0], inputs)]

    [whole] = pieces()
    monkeypatch.setattr("ftrnn.fleet.model.dynamics._COPIED_CELLS", 2 * 3 * 4 * 10 * 2)
    assert [x.shape for x in pieces()] == [(2, 3, 4, 10, 1)] * 3
    np.testing.assert_allclose(np.concatenate(pieces(), 3), whole)
