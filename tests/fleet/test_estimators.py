import subprocess
import sys

import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import ParameterGrid
from sklearn.utils.validation import check_is_fitted

from ftrnn import InputError, SoftSensor
from tests.fleets import NOISE, heater, heaters


def test_the_default_search_and_ensemble_learn_a_fleet_nearly_to_its_noise():
    shares = []
    model = SoftSensor(["power", "wind"], ["heat"]).fit(
        heaters(), jobs=1, progress=lambda done, _: shares.append(done)
    )
    assert model.score(heater(1.4, 500, 9), "b")["rmse"].item() < 1.15 * NOISE
    assert (model.history_.member.nunique(), model.cut_short_) == (5, False)
    assert shares == pytest.approx(sorted(shares))


def test_scikit_learn_can_clone_and_check_an_estimator(sensor):
    check_is_fitted(sensor)
    with pytest.raises(NotFittedError):
        check_is_fitted(clone(sensor))
    assert [clone(sensor).set_params(**x).hidden for x in ParameterGrid({"hidden": [2, 3]})] == [2, 3]


def test_a_mapping_and_a_table_with_a_system_column_are_scored_by_system(sensor):
    logs = {"c": heater(2.0, 50, 1), "a": [heater(1.0, 50, 2), heater(1.0, 30, 3)]}
    scores = sensor.score(logs)
    assert scores.index.tolist() == [("c", "heat"), ("a", "heat")]
    pd.testing.assert_frame_equal(scores.loc["a"], sensor.score(logs["a"], "a"))
    tables = [logs["c"].assign(unit="c"), *(log.assign(unit="a") for log in logs["a"])]
    pd.testing.assert_frame_equal(sensor.with_reading(system_column="unit").score(tables), scores)
    with pytest.raises(InputError, match="leave out `system`"):
        sensor.score(logs, "a")


def test_the_subpackages_come_with_the_package():
    code = "import ftrnn; print(ftrnn.plots.history.__name__, ftrnn.data.CartPole.inputs)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "history ('force',)\n"
