import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from ftrnn import Simulator
from ftrnn.cli.fleet.logs import Reading
from ftrnn.cli.grouping import grouped
from ftrnn.errors import InputError


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("year=2015").mkdir()
    for value, name in enumerate(["a.csv", "b.1.csv.gz", "year=2015/a.csv"]):
        pd.DataFrame({"u": [value]}).to_csv(name, index=False)
    Path("long.csv").write_text("unit,u\n007,1\nNA,2\n007 ,3\n")
    Path("gap.csv").write_text("unit,u\nx,1\n,2\n")


def systems_of(*arguments, **flags):
    reading = Reading(**flags)
    return reading.systems(arguments, Simulator([], ["u"], **reading.estimator_options()))


def grouping(*arguments, **naming):
    systems = systems_of(*arguments, **naming)
    return {name: [table.u.tolist() for table in tables] for name, tables in systems.items()}


def test_systems_are_named_after_their_files():
    assert grouping("year=2015/a.csv", "b.1.csv.gz") == {"a": [[2]], "b.1": [[1]]}


def test_files_under_one_name_are_episodes_of_one_system():
    assert grouping("x=a.csv", "b.1.csv.gz", "x=year=2015/a.csv") == {"x": [[0], [2]], "b.1": [[1]]}
    assert grouping("a.csv", "year=2015/a.csv", system="x") == {"x": [[0], [2]]}


def test_a_long_table_is_split_and_keeps_its_row_numbers():
    systems = systems_of("long.csv", system_column="Unit")
    assert {name: table.u.to_dict() for name, [table] in systems.items()} == {
        "007": {0: 1, 2: 3},
        "NA": {1: 2},
    }
    assert systems["NA"][0].attrs["source"] == "long.csv (NA)"


@pytest.mark.parametrize(
    ("arguments", "naming", "message"),
    [
        (["a.csv", "year=2015/a.csv"], {}, 'both be called "a"'),
        (["=a.csv"], {}, "PATH or NAME=PATH"),
        (["x=absent.csv"], {}, "no file absent.csv"),
        (["x=a.csv"], {"system": "y"}, "NAME=PATH and --system both"),
        (["long.csv"], {"system": "y", "system_column": "unit"}, "--system and --system-column both"),
        (["gap.csv"], {"system_column": "unit"}, "row 1: .* names no system"),
        (["a.csv"], {"system_column": "u"}, "both as text and as numbers"),
    ],
)
def test_unclear_naming_is_refused(arguments, naming, message):
    with pytest.raises(InputError, match=message):
        grouping(*arguments, **naming)


def test_the_options_become_read_options():
    app, seen = typer.Typer(), []

    @app.command()
    @grouped
    def command(reading: Reading):
        seen.append(reading.given())

    CliRunner().invoke(app, "")
    flags = "--rename a=b --rename c=d --encoding cp1252 --month-first --missing -9999 --hold u,v --hold w"
    CliRunner().invoke(app, flags)
    given = {"encoding": "cp1252", "day_first": False, "missing": ["-9999"], "hold": ["u", "v", "w"]}
    assert seen == [{}, {"rename": {"a": "b", "c": "d"}, **given}]


@pytest.mark.parametrize("settings", [{"rename": ["a"]}, {"rename": ["a=b", "a=c"]}, {"decimal": ";"}])
def test_bad_options_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        systems_of("a.csv", **settings)


def test_declaring_the_options_imports_no_numerical_library():
    code = "import sys, ftrnn.cli.fleet.logs; print({'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
