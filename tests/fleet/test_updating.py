import copy
import hashlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ftrnn import DataWarning, InputError
from ftrnn.data.episodes import episodes_of
from ftrnn.fleet.model.bookmarks import rows_digest
from tests.fleets import heater, spring

pytestmark = pytest.mark.filterwarnings("ignore::ftrnn.DataWarning")


def error(model, log, name):
    return model.score(log, name).rmse.mean()


def test_an_update_keeps_what_earlier_rows_taught(sensor):
    test, few = heater(1.7, 500, 1), heater(1.7, 12, 2)
    afresh = error(copy.deepcopy(sensor).adapt({"new": few}, jobs=1), test, "new")
    before = error(sensor.adapt({"new": heater(1.7, 400, 3)}, jobs=1), test, "new")
    assert error(sensor.adapt({"new": few}, update=True, jobs=1), test, "new") < 1.02 * before < afresh
    assert sensor.expected_errors().labels["new"].item() == 412


@pytest.mark.parametrize("has_covariance", [True, False])
def test_an_update_follows_a_change_and_leaves_the_others_alone(sensor, has_covariance):
    model, test = sensor._model, heater(1.8, 500, 1)
    if not has_covariance:
        sensor._holding(
            replace(model, systems={k: replace(x, covariance=None) for k, x in model.systems.items()})
        )
    other = sensor.predict(test, "a", interval=0.9)
    sensor.adapt({"b": heater(1.8, 300, 2), "new": heater(1.8, 300, 2)}, update=True, jobs=1)
    assert sensor.adapted_ == ["b", "new"]
    assert error(sensor, test, "b") < 1.3 * error(sensor, test, "new")
    pd.testing.assert_frame_equal(sensor.predict(test, "a", interval=0.9), other, check_exact=True)


@pytest.mark.parametrize(
    "spoil", [lambda heat: np.roll(heat, 7), lambda heat: heat * (heat.index < 100)], ids=["late", "dropout"]
)
def test_an_update_that_does_harm_says_so_and_keeps_the_old_fit(sensor, spoil):
    log, test = heater(1.4, 200, 5), heater(1.4, 200, 1)
    before = sensor.predict(test, "b", interval=0.9)
    with pytest.warns(DataWarning, match="held-out error of b .* old fit is kept"):
        sensor.adapt({"b": log.assign(heat=spoil(log.heat)), "a": heater(1.0, 200, 5)}, update=True, jobs=1)
    assert sensor.adapted_ == ["a"]
    pd.testing.assert_frame_equal(sensor.predict(test, "b", interval=0.9), before)
    assert sensor.adapt({"b": log}, update=True, jobs=1).expected_errors().labels["b"].item() == 800


def test_a_simulator_is_updated_too(simulator):
    test = spring(1.8, 200, 1)
    before = error(simulator, test, "b")
    assert error(simulator.adapt({"b": spring(1.8, 200, 2)}, update=True, jobs=1), test, "b") < 0.4 * before


def test_an_update_needs_the_prior(sensor):
    with pytest.raises(InputError, match="no-prior"):
        sensor.adapt({"b": heater(1.4, 50, 0)}, update=True, prior=False)


@pytest.mark.parametrize("steps", [5, 2**16, 70_000])
def test_the_digest_of_learned_rows_is_that_which_stored_models_hold(sensor, steps):
    log = heater(1.0, 70_000, 0)
    log.loc[3, "heat"] = np.nan
    [episode] = episodes_of(log, sensor._model.layout, "a")
    labels = np.where(np.isnan(episode.outputs), np.inf, episode.outputs)
    whole = hashlib.sha256(episode.inputs[:steps].tobytes() + labels[:steps].tobytes())
    assert rows_digest(episode, steps) == int(whole.hexdigest()[:12], 16)
