import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ftrnn.data.episodes import episodes_of
from ftrnn.data.layout import Layout
from ftrnn.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")
LAYOUT = Layout(("u",), ("y",))


def ramp(rows):
    return pd.DataFrame({"u": np.arange(rows, dtype=float), "y": -np.arange(rows, dtype=float)})


def test_columns_are_found_by_name_whatever_their_type_and_the_table_is_left_alone():
    table = pd.DataFrame(
        {
            "note": ["a", "b", "c"],
            " Y ": pd.array([1, None, 3], dtype="Int64"),
            "on": [True, False, True],
            "typed": ["1.5", 2, "3e1"],
            "level": pd.Categorical([5, 5, 5]),
        },
        index=[7, 7, 2],
    )
    before = table.copy()
    [episode] = episodes_of(table, Layout(("ON", "typed", "level"), ("y",)), "unit")
    assert_array_equal(episode.inputs, [[1, 1.5, 5], [0, 2, 5], [1, 30, 5]])
    assert_array_equal(episode.outputs, [[1], [np.nan], [3]])
    assert episode.inputs.dtype == episode.outputs.dtype == np.float64
    episode.inputs[:] = episode.outputs[:] = 0
    pd.testing.assert_frame_equal(table, before)


def test_names_that_differ_only_in_case_stay_apart():
    table = pd.DataFrame({"t": [1.0], "T": [2.0]})
    [episode] = episodes_of(table, Layout(("T",), ("t",)), "unit")
    assert (episode.inputs.item(), episode.outputs.item()) == (2, 1)
    with pytest.raises(InputError, match='no column "T"'):
        episodes_of(table[["t"]], Layout(("T",), ("t",)), "unit")
    with pytest.raises(InputError, match='columns 1 and 2 could both be "ab"'):
        episodes_of(pd.DataFrame({"Ab": [1], "aB": [2]}), Layout((), ("ab",)), "unit")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"u": [1, "oops"], "y": [1, 2]}, 'unit, column "u", row 11: "oops" is not a number'),
        ({"u": [1, 2], "y": [1, np.inf]}, 'column "y", row 11: "inf" is not finite'),
        ({"u": [1j, 2], "y": [1, 2]}, 'column "u", row 10: .* is not a number'),
        ({"u": pd.to_datetime(["2024-01-01"] * 2), "y": [1, 2]}, 'column "u", row 10: .* is not a number'),
        ({"u_1": [1, 2], "y": [1, 2]}, r'unit has no column "u" \(closest: "u_1"\). Needed: u, y'),
        ({"u": [None, None], "y": [1, 2]}, 'column "u" is empty'),
        ({"u": [1, 2], "y": [np.nan, np.nan]}, 'column "y" is empty'),
    ],
)
def test_bad_columns_are_named(columns, message):
    with pytest.raises(InputError, match=message):
        episodes_of(pd.DataFrame(columns, index=[10, 11]), LAYOUT, "unit")


def test_messages_name_the_file_that_a_table_came_from():
    table = ramp(0)
    table.attrs["source"] = "unit.csv"
    with pytest.raises(InputError, match=r"unit\.csv has no rows"):
        episodes_of(table, LAYOUT, "unit")


def test_predicting_needs_no_target_column():
    [episode] = episodes_of(ramp(3)[["u"]], LAYOUT, "unit", need_outputs=False)
    assert_array_equal(episode.outputs, np.full((3, 1), np.nan))


def test_an_autonomous_system_has_no_inputs():
    [episode] = episodes_of(ramp(3), Layout((), ("y",)), "unit")
    assert episode.inputs.shape == (3, 0)


def test_a_short_gap_is_held_and_a_long_one_starts_an_episode():
    table = ramp(2000)
    table.loc[[5, *range(100, 1600)], "u"] = np.nan
    report = r"held in 1 row \(first: row 5\).* 1,500 rows \(first: row 100\)"
    with pytest.warns(DataWarning, match=report):
        first, second = episodes_of(table, LAYOUT, "unit")
    assert_array_equal(first.inputs[4:7, 0], [4, 4, 6])
    assert_array_equal(first.rows, np.arange(100))
    assert_array_equal(second.rows, np.arange(1600, 2000))
    assert_array_equal(second.outputs[second.steps, 0], table.y[1600:])


def test_inputs_that_are_never_known_together_are_an_error():
    table = pd.DataFrame({"u": [1] + [None] * 30, "v": [None] * 30 + [1], "y": range(31)})
    with pytest.raises(InputError, match="no row in which u, v"):
        episodes_of(table, Layout(("u", "v"), ("y",)), "unit")


gappy = st.lists(st.tuples(st.integers(0, 13), st.integers(1, 6)), min_size=8, max_size=8).map(
    lambda runs: [known for gap, run in runs for known in [False] * gap + [True] * run]
)


@given(gappy, gappy)
def test_gaps_follow_the_stated_rule_row_by_row(first, second):
    rows = min(len(first), len(second))
    known = np.vstack([np.column_stack([first[:rows], second[:rows]]), [True, True]])
    table = pd.DataFrame(np.where(known, np.arange(rows + 1)[:, None], np.nan), columns=["u", "v"]).assign(
        y=1
    )

    def held(row, column):
        before, after = (np.flatnonzero(part) for part in (known[: row + 1, column], known[row:, column]))
        return before[-1] if len(before) and row + after[0] - before[-1] - 1 <= 10 else np.nan

    expected = np.array([[held(row, column) for column in (0, 1)] for row in range(len(table))], float)
    expected[np.isnan(expected).any(axis=1)] = np.nan
    with warnings.catch_warnings(action="ignore"):
        episodes = episodes_of(table, Layout(("u", "v"), ("y",)), "unit")
    written_back = np.full(expected.shape, np.nan)
    for episode in episodes:
        written_back[episode.rows] = episode.inputs[episode.steps]
        assert_array_equal(np.diff(episode.rows), 1)
    assert_array_equal(written_back, expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"outputs": ()}, "at least one"),
        ({"outputs": ("u",)}, "named twice"),
        ({"period": 0.0}, "positive"),
        ({"period": 1.0, "resample": True}, "time column"),
    ],
)
def test_a_layout_checks_itself(settings, message):
    with pytest.raises(InputError, match=message):
        Layout(**{"inputs": ("u",), "outputs": ("y",), **settings})
