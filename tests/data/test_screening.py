import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ftrnn import DataWarning
from ftrnn.data.screening import warn_if_stuck, wild_cells
from tests.plant import plant

pytestmark = pytest.mark.filterwarnings("error")
TEMP = plant().temp.to_numpy()


def signals(seed):
    rng = np.random.default_rng(seed)
    noise, rest = 0.003 * rng.standard_normal(500), np.arange(500) % 100 >= 10
    return {
        "normal": 50 + 5 * rng.standard_normal(500),
        "skewed": rng.lognormal(0, 1, 500),
        "rain": np.round(rng.pareto(2.5, 500) * (rng.random(500) < 0.1), 1),
        "pulses of current": noise + 20 * ~rest,
        "a constant load with rests": noise - 2 * rest,
        "shutdowns": (1000 + noise) * rest,
        "a switch": rest.astype(float),
        "set points": np.repeat([20, 20.5, 80, 20, 21], 100).astype(float),
    }


@pytest.mark.parametrize("kind", signals(0))
@given(st.integers(0, 99))
def test_true_signals_keep_every_value_and_lose_only_a_code(kind, seed):
    values = signals(seed)[kind]
    assert not wild_cells(values).any()
    coded = np.random.default_rng(seed).random(500) < 0.01
    assert_array_equal(wild_cells(np.where(coded, -99999, values)), coded)


@pytest.mark.parametrize("rows", [[7], [0, 399], range(100, 130), range(0, 400, 2), range(20, 400)])
@pytest.mark.parametrize("code", [-9999, 9999, 32767, 3.4e38])
def test_a_code_is_found_however_often_it_comes(rows, code):
    values = TEMP.copy()
    values[list(rows)] = code
    assert np.flatnonzero(wild_cells(values)).tolist() == list(rows)


def test_codes_and_spikes_on_both_sides_are_found_among_gaps():
    values = np.where(np.arange(400) % 10, np.nan, TEMP)
    values[[10, 50, 90]] = -9999, 850, 1e30
    assert np.flatnonzero(wild_cells(values)).tolist() == [10, 50, 90]


def test_a_handful_of_values_shows_only_the_wildest():
    assert wild_cells(np.array([51.0, 53, -9999, 48])).tolist() == [False, False, True, False]
    assert not wild_cells(np.array([1.5, 2, 30])).any()


def check(values, is_output=True):
    warn_if_stuck(values, "x", is_output, pd.RangeIndex(len(values)), "log")


@pytest.mark.parametrize(("level", "is_output"), [(0, True), (TEMP[99], True), (TEMP[99], False)])
def test_a_frozen_stretch_is_named(level, is_output):
    values = TEMP.copy()
    values[99:180] = level
    with pytest.warns(DataWarning, match=f"frozen at {level:g} for 81 rows, from row 99 to row 179"):
        check(values, is_output)


def test_a_held_lab_value_is_told_from_a_coarse_or_saturated_sensor():
    with pytest.warns(DataWarning, match='about 12 rows.*--changes-only "x"'):
        check(np.repeat(TEMP[::12], 12))
    with warnings.catch_warnings(record=True, action="always") as found:
        slow = 5 * np.sin(np.arange(2000) / 80)
        check(slow.round())
        check(slow.clip(max=4))
        check(np.where(np.arange(400) < 200, 0, TEMP), is_output=False)
    assert not found


@pytest.mark.parametrize("spike", [None, -9999.0, 500.0])
def test_one_wild_cell_is_found_in_a_column_too_long_to_be_sorted_first(spike):
    column = np.random.default_rng(0).standard_normal(50_000)
    column[12_347] = spike or 0.0
    assert np.flatnonzero(wild_cells(column)).tolist() == ([] if spike is None else [12_347])
