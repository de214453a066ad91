import csv
import gzip
import warnings
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ftrnn.data import ReadOptions, body, files, read_table
from ftrnn.data.writing import write_table
from ftrnn.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")
CLEAN = "u,y\n1.5,20\n-2,\n3,0.25\n"
EXPECTED = pd.DataFrame({"u": [1.5, -2, 3], "y": [20, np.nan, 0.25]})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@pytest.fixture(scope="module")
def read(folder):
    def read(content, name="log.csv", **columns):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(folder / name, **{"numbers": ["u", "y"], **columns})

    return read


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": "u;y\n1,5;20\n-2;\n3;0,25\n",
    "quoted decimal commas": 'u,y\n"1,5",20\n-2,\n3,"0,25"\n',
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "titles": 'sep=,\nLog of u and y; "raw, 1 Hz\n\nUnit,7,y\n' + CLEAN,
    "empty rows at the ends": "\n,\n" + CLEAN + ",\n  \n\n",
    "blanks and case": " U , Y \n 1.5 , 20 \n-2, \n3, 0.25\n",
    "blanks before quotes": 'note, "u", "y"\nx, "1.5", 20\nx, -2, \nx, 3, 0.25\n',
    "commented header": "# " + CLEAN,
    "other order, NA and unused text": 'y,note,u\n20,"a, b\nc",1.5\nNA,5" pipe,-2\n0.25,,3\n',
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas below the header": "u,y\n1.5,20,\n-2,\n3,0.25,,,\n",
    "trailing comma in the header": "u,y,\n1.5,20\n-2,\n3,0.25\n",
    "an index": ",u,y\n0,1.5,20\n1,-2,\n2,3,0.25\n",
    "repeated unused names": "x,x,u,y\n0,0,1.5,20\n0,0,-2,\n0,0,3,0.25\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them_give_the_clean_result(read, way):
    pd.testing.assert_frame_equal(read(SAVED[way]), EXPECTED)
    pd.testing.assert_frame_equal(read(gzip.compress(SAVED[way].encode()), "log.CSV.GZ"), EXPECTED)


@pytest.mark.parametrize(
    ("content", "report"),
    [
        ("u,y\n1/min,[mg/m3]\n1.5,20\n-2,\n3,0.25\n", "line 2 is taken for units"),
        ("u,y\n1.5,20\n\n,\n-2,\n3,0.25\n", r"empty rows are skipped \(2, from line 3\)"),
        (CLEAN.rstrip(), "without a line break"),
    ],
)
def test_what_is_assumed_is_reported(read, content, report):
    with pytest.warns(DataWarning, match=report):
        pd.testing.assert_frame_equal(read(content), EXPECTED)


def test_many_empty_rows_are_missing_samples(read):
    assert_array_equal(read("u,y\n1,2\n" + ",\n" * 11 + "3,4\n").u, [1, *[np.nan] * 11, 3])


def test_a_lone_column_keeps_its_decimal_commas_and_its_missing_values(read):
    assert_array_equal(read('y\n""\n1,5\n""\n2\n\n', numbers=["y"]).y, [np.nan, 1.5, np.nan, 2])


def test_rows_are_numbered_across_chunks(read, monkeypatch):
    monkeypatch.setattr(body, "_ROWS_AT_ONCE", 2)
    pd.testing.assert_frame_equal(read("title\n" + CLEAN + "\n" * 5), EXPECTED)
    with pytest.raises(InputError, match="line 6"):
        read("title\n" + CLEAN + "4,x\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("u,y\n", "no rows"),
        ("u,y", "no rows"),
        ("u;y_C\n1,5;2,5\n", r'no column "y" \(closest: "y_C"\). Needed: u, y'),
        ("u,y,y\n1,2,3\n", 'columns 2 and 3 could both be "y"'),
        ("title\nu,y\n1,2\n\n3,oops\n", 'column "y", line 5: "oops" is not a number'),
        ("u,y\n1x,2x\n3,4\n", 'line 2: "1x" is not a number'),
        ("u,y,z\n1,2,3\n4,5", "line 3 does not match.*cut off"),
        ("u,y,z\n1,2\n4,5,6\n", "line 2 does not match.*cut off"),
        ("u,y\n1,5,2,5\n", "line 2 does not match.*separator"),
        ("u,y,\n1,5,2,\n", "line 2 does not match.*separator"),
        ('u,y,note\n1,2,"open\n3,4,x\n', "damaged"),
        ("day,u,y\nMon,1,2\nTue,3,4\nTotal,4,6\n", "line 4 sums up"),
        ("u;y\n1,234;5\n", "--decimal"),
        ("u;y\n1.234;5\n", "--decimal"),
        ("u,y\n1,2\x00\x005\n", "line 2: a zero byte"),
        ("u,y,°C\n1,2,3\n".encode("cp1252"), "--encoding"),
    ],
)
def test_bad_files_name_the_cause(read, content, message):
    with warnings.catch_warnings(action="ignore"), pytest.raises(InputError, match=rf"log\.csv.*{message}"):
        read(content)


@pytest.mark.parametrize("name", ["log.csv.gz", "log.parquet", "log.xlsx"])
def test_a_truncated_container_is_refused(read, tmp_path, name):
    (EXPECTED.to_excel if name.endswith("xlsx") else lambda path: write_table(EXPECTED, path))(
        tmp_path / name
    )
    whole = (tmp_path / name).read_bytes()
    pd.testing.assert_frame_equal(read(whole, name), EXPECTED)
    with pytest.raises(InputError, match="damaged"):
        read(whole[:-12], name)


def test_no_cut_passes_in_silence_unless_it_falls_between_rows(read):
    content = "u,y\n1.5,20\n-2.25,31\n"
    for end in (end for end in range(1, len(content)) if content[end - 1] != "\n"):
        with pytest.raises((InputError, DataWarning)):
            read(content[:end])


@given(st.text('uy12.,;"\n\r\t #', max_size=30), st.sampled_from(["", "u,y\n", "u;y\n1;2\n"]))
def test_any_text_gives_a_table_or_an_input_error(read, rest, header):
    with warnings.catch_warnings(action="ignore"), suppress(InputError):
        assert read(header + rest).dtypes.to_dict() == {"u": float, "y": float}


words = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=5)


@given(st.lists(words | st.sampled_from(["NA", "007", " 1.0 ", "", 'a"b', "a\nb"])), st.sampled_from(",;\t"))
def test_text_comes_back_verbatim(folder, cells, separator):
    cells = [*cells, "None"]
    with open(folder / "events.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("n", "event"), *enumerate(cells)])
    assert read_table(folder / "events.csv", text=["event"]).event.tolist() == cells


def test_options_settle_what_a_file_leaves_open(read):
    content = "Zeit;Größe;u;y\n01.02.2024 10:00;1,234;9;5\n".encode("utf-16")
    options = ReadOptions("utf-16", ",", day_first=True, rename={"größe": "u", "Zeit": "t", "absent": "z"})
    table = read(content, time="t", optional=["z"], options=options)
    assert table.to_dict("records") == [{"t": pd.Timestamp("2024-02-01 10:00"), "u": 1.234, "y": 5}]
    with pytest.raises(InputError, match="not a text encoding"):
        read(CLEAN, options=ReadOptions("klingon"))


def test_optional_columns_come_when_they_exist(read):
    pd.testing.assert_frame_equal(read(CLEAN, numbers=["u"], optional=["y", "z"]), EXPECTED)


def test_a_workbook_keeps_its_types_and_asks_which_sheet(tmp_path):
    book, when, path = openpyxl.Workbook(), pd.Timestamp("2024-02-01 10:00"), tmp_path / "log.xlsx"
    book.active.append(["read me"])
    sheet = book.create_sheet("March")
    for row in [
        ["Log"],
        [],
        [None, "t", "U ", "y", "id"],
        [None, when, 1.234, "0,5", "007"],
        [None, when, 2, "#N/A", 7],
    ]:
        sheet.append(row)
    book.save(path)
    columns = {"numbers": ["u", "y"], "text": ["id"], "time": "t"}
    table = read_table(path, **columns)
    assert table.fillna({"y": -1}).to_dict("list") == {
        "t": [when] * 2,
        "id": ["007", "7"],
        "u": [1.234, 2],
        "y": [0.5, -1],
    }
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(InputError, match="--sheet"):
        read_table(path, **columns)
    pd.testing.assert_frame_equal(read_table(path, **columns, options=ReadOptions(sheet="March")), table)
    with pytest.raises(InputError, match='no sheet "May"'):
        read_table(path, **columns, options=ReadOptions(sheet="May"))


def test_parquet_keeps_its_types_and_its_index_is_a_column(tmp_path):
    dates = pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo", name="t")
    saved = pd.DataFrame({"U": pd.array([1, None], "Int8"), "id": pd.array([7, None], "Int64")}, index=dates)
    saved.to_parquet(tmp_path / "log.parquet")
    table = read_table(tmp_path / "log.parquet", numbers=["u"], text=["id"], time="t")
    assert table.fillna({"u": -1}).to_dict("list") == {"t": list(dates), "id": ["7", ""], "u": [1, -1]}


def test_paths_that_are_not_tables_are_named(tmp_path):
    (tmp_path / "old.xls").touch()
    for name, message in [("", "is a folder"), ("absent.csv", "no file"), ("old.xls", "save it as")]:
        with pytest.raises(InputError, match=message):
            read_table(tmp_path / name, numbers=["u"])


def test_files_past_the_limits_are_refused(read, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="20,000 columns"):
        read("u,y" + ",x" * 20_000 + "\n")
    with pytest.raises(InputError, match="line of over"):
        read("x" * 2**21)
    book = openpyxl.Workbook()
    book.active.append(["u", "y"])
    book.active["XFD1048576"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="spans over"):
        read_table(tmp_path / "far.xlsx", numbers=["u"])

    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 1000)
    monkeypatch.setattr(files, "MAX_WORKBOOK_BYTES", 1000)
    monkeypatch.setattr(files, "MAX_PARQUET_CELLS", 5)
    long = ("u,y\n" + "1,2\n" * 1000).encode()
    saved = {"a.csv": long, "a.csv.gz": gzip.compress(long), "a.parquet": EXPECTED.to_parquet()}
    for name, content in {**saved, "a.xlsx": (tmp_path / "far.xlsx").read_bytes()}.items():
        with pytest.raises(InputError, match=r"over (the limit of )?(1,000 bytes|5 cells)"):
            read(content, name)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.parquet"])
def test_written_numbers_come_back_bit_for_bit(tmp_path, name):
    table = pd.DataFrame(np.random.default_rng(0).standard_cauchy((50, 2)) ** 9, columns=["u", "y"])
    write_table(table, tmp_path / name)
    pd.testing.assert_frame_equal(read_table(tmp_path / name, numbers=["u", "y"]), table, check_exact=True)


def test_users_text_stays_text_in_a_spreadsheet(tmp_path):
    table = pd.DataFrame({"=A1": ["@SUM(1)", " +x", "-1", "a\r=1"], "-": [-1.5, 2, 3, 4]})
    table["kind"] = pd.Categorical(["-1+2", "b;=1", "c", "c"])
    before = table.copy()
    write_table(table, tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="") as file:
        assert list(csv.reader(file)) == [
            ["'=A1", "-", "kind"],
            ["'@SUM(1)", "-1.5", "'-1+2"],
            ["' +x", "2.0", "b;=1"],
            ["-1", "3.0", "c"],
            ["a\r=1", "4.0", "c"],
        ]
    pd.testing.assert_frame_equal(table, before)


def test_a_failed_write_leaves_the_old_table(tmp_path):
    write_table(EXPECTED, tmp_path / "out.csv")
    with pytest.raises(UnicodeError):
        write_table(pd.DataFrame({"u": ["\ud800"]}, dtype=object), tmp_path / "out.csv")
    with pytest.raises(InputError, match="end its name in"):
        write_table(EXPECTED, tmp_path / "out.xlsx")
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), EXPECTED)
