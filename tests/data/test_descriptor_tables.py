"""A table of descriptors, as people save it, gives the clean table or an error that names the cause."""

import pandas as pd
import pytest

from ftrnn import DataWarning, InputError
from ftrnn.data import ReadOptions
from ftrnn.data.descriptors import Expected, descriptor_table

pytestmark = pytest.mark.filterwarnings("ignore::ftrnn.DataWarning")
CLEAN = pd.DataFrame({"rating": [1200.0, 1600, 2000], "length": [1.5, 2.5, 3.0]}, [*"abc"])
NAMED = CLEAN.rename_axis("unit").reset_index()
BODY = "a,1200,1.5\nb,1600,2.5\nc,2000,3\n"
KNOWING = {
    "the system column": Expected("unit", [*"abc"]),
    "the systems": Expected(None, [*"abc"]),
    "the descriptors": Expected(None, ["x"], ["rating", "length"]),
}
FORMS = {
    "name last": (NAMED[["rating", "length", "unit"]].to_csv(index=False), {}),
    "row numbers": (NAMED.to_csv(), {}),
    "names in an unnamed column": (CLEAN.to_csv(), {}),
    "remarks": (NAMED.assign(remarks=["new pump", "", "moved, twice"]).to_csv(index=False), {}),
    "thousands": ('unit,rating,length\na,"1,200",1.5\nb,"1,600",2.5\nc,"2,000",3\n', {"decimal": "."}),
    "points for thousands": ("unit;rating;length\na;1.200;1,5\nb;1.600;2,5\nc;2.000;3\n", {"decimal": ","}),
    "unlike the logs": (f"unit,rating,length\n{BODY}", {"decimal": ",", "sheet": "logs", "names": ["t"]}),
    "renamed": (f"unit,kW,length\n{BODY}", {"rename": {"kW": "rating"}}),
    "a title, units and a note": (f"Our pumps\n\nunit,rating,length\n,kW,m\n{BODY}\nSource: plates\n", {}),
}
DOUBTFUL = {
    "two header rows": f"unit,nameplate,\n,rating,length\n{BODY}",
    "a row of groups": f",nameplate,\nunit,rating,length\n{BODY}",
    "a title with commas": f"Pumps, north, new\nunit,rating,length\n{BODY}",
    "a total": f"unit,rating,length\n{BODY}Total,4800,7\n",
    "one row for each value": NAMED.melt("unit").to_csv(index=False),
    "a word among numbers": "unit,rating,length\na,1200,1.5\nb,1600,2.5\nc,large,3\n",
}


def read(tmp_path, text, expected, **options):
    (tmp_path / "units.csv").write_text(text)
    return descriptor_table(tmp_path / "units.csv", ReadOptions(**options), KNOWING[expected])


@pytest.mark.parametrize("expected", KNOWING)
@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_form_gives_the_clean_table(tmp_path, form, expected):
    text, options = FORMS[form]
    pd.testing.assert_frame_equal(read(tmp_path, text, expected, **options), CLEAN)


@pytest.mark.parametrize("expected", KNOWING)
@pytest.mark.parametrize("form", DOUBTFUL)
def test_a_doubtful_form_gives_the_clean_table_or_is_refused(tmp_path, form, expected):
    try:
        found = read(tmp_path, DOUBTFUL[form], expected)
    except InputError:
        return
    pd.testing.assert_frame_equal(found, CLEAN)


def test_two_header_rows_and_an_open_decimal_mark_are_named(tmp_path):
    with pytest.raises(InputError, match="header of one row"):
        read(tmp_path, DOUBTFUL["two header rows"], "the system column")
    with pytest.raises(InputError, match="--decimal"):
        read(tmp_path, 'unit,rating\na,"1,200"\nb,"1,600"\n', "the system column")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", None])
def test_a_workbook_parquet_and_a_filtered_table_give_the_clean_table(tmp_path, suffix):
    given = NAMED.assign(installed=pd.date_range("2020", periods=3)).set_axis([4, 8, 9])
    if suffix:
        (given.to_excel if suffix == "xlsx" else given.to_parquet)(given := tmp_path / f"units.{suffix}")
    with pytest.warns(DataWarning, match='columns of text "installed"'):
        pd.testing.assert_frame_equal(descriptor_table(given, ReadOptions(), KNOWING["the systems"]), CLEAN)
