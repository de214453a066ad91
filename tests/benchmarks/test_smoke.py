"""Every benchmark starts, keeps to public names, and is fair to its peers."""

import ast
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import __main__ as command
from benchmarks import harness
from benchmarks.real import datasets, peers
from benchmarks.speed import cases, scale

pytestmark = pytest.mark.filterwarnings("ignore:.*found in sys.modules")
ROOT = Path(__file__).parents[2]
# It times the optimiser's own product, which is what the public ones are compared with.
INSIDERS = {"functions.py"}


@pytest.fixture
def benchmark(monkeypatch, capsys, tmp_path):
    """Gives the exit status, or the message that ended it, and the output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["benchmarks", *map(str, arguments)])
        try:
            command.main()
        except SystemExit as ended:
            return ended.code, capsys.readouterr().out
        return 0, capsys.readouterr().out

    return run


@pytest.mark.parametrize("name", command.NAMES)
def test_it_explains_itself_or_names_the_package_that_it_lacks(name, benchmark):
    status, printed = benchmark(name, "--help")
    assert printed.startswith("usage:") if status == 0 else "pip install" in status


def test_a_missing_package_or_file_is_one_line(benchmark, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert benchmark("cluster")[0] == 'cluster needs distributed: pip install -e ".[bench]"'
    assert "nowhere/gas_turbine_nox/gt_2015.csv" in benchmark("command", "nowhere")[0]


def test_they_import_only_public_names():
    for path in (x for x in ROOT.glob("benchmarks/**/*.py") if x.name not in INSIDERS):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "ftrnn":
                module = __import__(node.module, fromlist=[x.name for x in node.names])
                for name in (x.name for x in node.names):
                    is_public_module = hasattr(getattr(module, name), "__all__")
                    assert is_public_module or name in getattr(module, "__all__", ()), (path, name)


def test_stored_rows_answer_only_for_their_version(monkeypatch, tmp_path):
    def measured(value):
        return harness.Journal("trial", tmp_path).measured({"case": 1}, lambda: {"value": value})["value"]

    assert (measured("first"), measured("second")) == ("first", "first")
    monkeypatch.setattr(harness, "version", lambda: "later")
    assert measured("third") == "third"


def test_a_peer_runs_from_files_to_the_table(benchmark, data, monkeypatch):
    monkeypatch.setattr(harness, "isolated", lambda work, *arguments: work(*arguments))
    status, printed = benchmark("fleets", data, "--cases", "cascaded-tanks", "--methods", "ridge")
    assert status == 0
    # The ridge's lags run unbroken only up to 3, and the response at lag 4 is still 0.3 ** 3 = 0.027.
    assert float(printed.partition("cascaded-tanks ridge")[2].split()[0]) < 0.035


def test_no_peer_sees_a_test_label(data):
    case = datasets.load("cascaded-tanks", data)
    before = peers.ridge(case)
    case.test[0]["y"] *= -1
    np.testing.assert_equal(peers.ridge(case), before)


def test_the_race_validates_on_other_windows_that_follow_the_system():
    case = cases.load("mountain car", 0)
    for first, _, targets, _, _ in (case.training, case.validation):
        assert np.corrcoef(first[:, 0], targets[:, 0, 0])[0, 1] > 0.99
    seen = {x.tobytes() for x in case.training[1]}
    assert np.mean([x.tobytes() in seen for x in case.validation[1]]) < 0.05  # a throttle may rest at a limit


def test_an_update_is_timed():
    assert 0 < scale.seconds_per_update(600, 4, 2) < np.inf
