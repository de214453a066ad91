import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ftrnn.data.numerals import numbers_of
from ftrnn.errors import InputError


def parse(*columns, **settings):
    return numbers_of([pd.Series(cells, name="x") for cells in columns], "log", **settings)


@given(st.lists(st.floats(allow_infinity=False), min_size=1), st.sampled_from(".,"))
def test_every_float_comes_back_bit_for_bit(values, mark):
    [parsed] = parse([repr(value).replace(".", mark) for value in [0.5, *values]])
    assert_array_equal(parsed[1:], values)


@given(st.lists(st.floats(-1e12, 1e12), min_size=1), st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]))
def test_thousands_separators_are_dropped(values, marks):
    [parsed] = parse([f"{value:,.2f}".translate(str.maketrans(",.", marks)) for value in values])
    assert_array_equal(parsed, [float(f"{value:.2f}") for value in values])


@given(st.lists(st.text("0123456789.,+-e x", max_size=7), min_size=1, max_size=3))
def test_any_cell_is_refused_or_read_as_python_reads_it(cells):
    for cell in cells:
        try:
            [[value]] = parse([cell], decimal=".")
        except InputError:
            continue
        assert_array_equal(value, float(cell.replace(",", "").replace(" ", "") or "nan"))


def test_usual_spellings():
    [parsed] = parse([" 1 ", "+2", "\u22123", ".5", "5.", "1E-2", "TRUE", "false", "NA", "#N/A", "null", " "])
    assert_array_equal(parsed, [1, 2, -3, 0.5, 5, 0.01, 1, 0, *[np.nan] * 4])


def test_other_cells_settle_an_ambiguous_one():
    assert parse(["1,234"], ["0,5"])[0] == [1.234]
    assert parse(["1,234", "1,234,567"])[0].tolist() == [1234, 1234567]
    assert parse(["1.234", "1.234,5"])[0].tolist() == [1234, 1234.5]
    assert parse(["1.234"], ["0.5"], point_is_usual=False)[0] == [1.234]


@pytest.mark.parametrize("columns", [[["1,234"]], [["1,234", "0.5"]], [["1.234"], ["0,5"]], [["1.234"]]])
def test_an_ambiguous_cell_names_the_flag(columns):
    with pytest.raises(InputError, match=r'row 0: "1.234" could be a fraction or thousands.*--decimal'):
        parse(*columns, point_is_usual=False)


def test_the_flag_settles_it():
    assert parse(["1,234"], decimal=".")[0] == [1234]
    assert parse(["1,234"], decimal=",")[0] == [1.234]


@pytest.mark.parametrize("cell", ["1,5", "12%", "-", "0x10", "1_000", "1 2", "1,23,4", "1e999", "inf", "2 m"])
def test_a_cell_that_does_not_fit_is_named(cell):
    with pytest.raises(InputError, match=f'row 2: "{cell}"'):
        parse(["0.5", "1.25", cell])
