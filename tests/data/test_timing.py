import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ftrnn.data.episodes import episodes_of, with_period
from ftrnn.data.layout import Layout
from ftrnn.data.timing import parse_period
from ftrnn.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")


def log_at(times):
    return pd.DataFrame({"t": times, "u": np.arange(len(times)), "y": 10 * np.arange(len(times))})


def sampling_period(table, column):
    return with_period(Layout(("u",), ("y",), column), table, "unit").period


def cut(table, period=None, resample=False):
    return episodes_of(table, Layout(("u",), ("y",), "t", period, resample), "unit")


@pytest.mark.parametrize(
    ("text", "period"),
    [("1s", 1), ("10min", 600), ("0.5", 0.5), (2, 2), ("100 ms", 0.1), ("h", 3600), ("1d", 86400)],
)
def test_periods_are_read(text, period):
    assert parse_period(text) == period


@pytest.mark.parametrize("text", ["", "soon", "0", "-1s", "nan", "inf", "0,5s", "1 month", "1M"])
def test_other_text_is_not_a_period(text):
    with pytest.raises(InputError, match="not a period"):
        parse_period(text)


def test_the_sampling_period_ignores_holes_repeats_and_order():
    assert sampling_period(log_at(1.7e9 + np.array([3, 0, 1, 1, 2, 90]) / 2), "t") == 0.5
    dates = pd.date_range("2024-03-30", periods=500, freq="10min", tz="Europe/Berlin", name="t")
    assert sampling_period(log_at(dates), "T") == 600
    assert sampling_period(log_at(dates.astype(str)), "t") == 600
    assert sampling_period(log_at(dates).set_index("t"), "t") == 600
    with pytest.raises(InputError, match="two different time stamps"):
        sampling_period(log_at([1, 1]), "t")


def test_jitter_and_a_slow_clock_leave_one_step_per_row():
    times = np.cumsum(np.random.default_rng(0).choice([1.0, 1.06, 1.06, 1.4], 1000))
    [episode] = cut(log_at(times), period=1.0)
    assert_array_equal(episode.steps, np.arange(1000))


def test_unsorted_repeated_and_missing_stamps_are_handled_and_reported():
    with pytest.warns(DataWarning, match="no stamp.*sorted.*averaged"):
        [episode] = cut(log_at([2, 0, 1, 1, np.nan, 3]))
    assert_array_equal(episode.inputs[:, 0], [1, 2.5, 0, 5])
    assert_array_equal(episode.rows, [1, 2, 3, 0, 5])
    assert_array_equal(episode.steps, [0, 1, 1, 2, 3])


def test_a_hole_of_ten_steps_is_held_and_a_longer_one_starts_an_episode():
    with pytest.warns(DataWarning, match=r"1 short hole.*2 long holes \(first: before row 5\)"):
        first, second, third = cut(log_at([0, 1, 2, 13, 14, 26, 27, 1e12]))
    assert_array_equal(first.inputs[:, 0], [0, 1, *[2] * 11, 3, 4])
    assert_array_equal(first.outputs[:, 0], [0, 10, 20, *[np.nan] * 10, 30, 40])
    assert (second.rows.tolist(), third.rows.tolist()) == ([5, 6], [7])


def test_a_long_hole_splits_a_log_without_inputs_too():
    with pytest.warns(DataWarning, match="long hole"):
        episodes = episodes_of(log_at([0, 1, 2, 50, 51]), Layout((), ("y",), "t"), "unit")
    assert [len(episode) for episode in episodes] == [3, 2]


@pytest.mark.parametrize(
    "times", [np.arange(50) / 10, np.arange(50) * 2, [*range(40), *(40 + np.arange(20) / 10)]]
)
def test_another_rate_is_an_error_that_offers_resampling(times):
    with pytest.raises(InputError, match="--resample 1 "):
        cut(log_at(times), period=1.0)


@given(st.lists(st.integers(0, 4000), min_size=1, max_size=60))
def test_resampling_matches_pandas(intervals):
    table = log_at(pd.Timestamp("2024-05-01 23:59:30") + pd.to_timedelta(np.cumsum(intervals), unit="ms"))
    expected = table.resample("2s", on="t").mean()
    with warnings.catch_warnings(action="ignore"):
        [episode] = cut(table, 2.0, resample=True)
    assert_allclose(episode.inputs[:, 0], expected.u.ffill())
    assert_allclose(episode.outputs[:, 0], expected.y)
    assert_array_equal(expected.index[episode.steps], table.t.dt.floor("2s"))


@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_rounding_error_moves_no_row_into_the_bin_before(origin):
    [episode] = cut(log_at(origin + np.arange(1000) / 10), 0.1, resample=True)
    assert_array_equal(episode.steps, np.arange(1000))


def test_resampling_to_a_finer_period_keeps_the_log_whole():
    [episode] = cut(log_at([0, 60, 120]), 1.0, resample=True)
    assert_array_equal(episode.inputs[:, 0], [0] * 60 + [1] * 60 + [2])
    assert np.count_nonzero(~np.isnan(episode.outputs)) == 3


@pytest.mark.parametrize("period", [1e-9, 1e-310])
def test_too_many_steps_are_refused(period):
    with pytest.raises(InputError, match="over 1,000,000 steps"):
        cut(log_at([0, 60, 120]), period, resample=True)


@pytest.mark.parametrize("times", [[np.nan] * 2, pd.to_datetime([None] * 2), ["", "NA"]])
def test_an_empty_time_column_is_named(times):
    with pytest.raises(InputError, match='column "t" is empty'):
        cut(log_at(times))
