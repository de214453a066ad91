import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ftrnn.oom import SequenceFleet, SequenceLearner, read_events
from tests.oom.sources import few_restarts, truth

CHANCES = {"007": 0.8, "7": 0.2, "new": 0.6}  # that "b" follows "a"


def events(*units):
    """Interleaved, and with the same case numbers in each unit."""
    rows = [
        (unit, case, event)
        for step in range(2)
        for case in range(100)
        for unit in units
        for event in ["a" if step == 0 else "b" if case % 10 < 10 * CHANCES[unit] else "c"]
    ]
    return pd.DataFrame(rows, columns=["unit", "case", "event"])


LOG = events("007", "7")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    path = tmp_path_factory.mktemp("fleet") / "log.csv"
    LOG.to_csv(path, index=False)
    with few_restarts():
        return SequenceLearner(kind="runs", dimension=2).fit(read_events(path, system_column="unit"))


@pytest.fixture
def oom(ftrnn, fleet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fleet.save("model")
    truth("runs").save("plain")
    LOG.to_csv("log.csv", index=False)
    events("new").to_csv("new.csv", index=False)
    events("new").drop(columns="unit").to_csv("nameless.csv", index=False)

    def run(line, code=0):
        outcome = ftrnn("oom", *line.split())
        assert outcome.code == code, outcome.err
        return outcome

    with few_restarts():
        yield run


def test_fit_gives_each_system_its_own_chances(oom, ftrnn):
    printed = oom("fit log.csv --system-column unit --dimension 2 -o fitted --json").out
    assert [(x["system"], x["symbols"]) for x in json.loads(printed)["systems"]] == [("007", 200), ("7", 200)]
    fleet = SequenceFleet.load("fitted")
    for unit in fleet:
        assert fleet[unit].next_distribution("a")["b"] == pytest.approx(CHANCES[unit], abs=0.06)
    assert "system 007: " in ftrnn("info", "fitted").out


def test_each_row_is_predicted_and_scored_by_its_own_system_in_the_files_order(oom, fleet):
    oom("predict model log.csv -o next.csv")
    printed = oom("score model log.csv --per-symbol symbols.csv --top 1 --json").out
    after = {(x, past): fleet[x].next_distribution(past) for x in fleet for past in ("", "a")}
    expected = pd.DataFrame(after[x.unit, "a" * (x.event != "a")] for x in LOG.itertuples())
    assert_allclose(pd.read_csv("next.csv"), expected)
    bits = -np.log2([expected.at[row, event] for row, event in LOG["event"].items()])
    symbols = pd.read_csv("symbols.csv", dtype={"system": str})
    assert_allclose(symbols["bits"], bits)
    assert symbols[["system", "sequence"]].to_numpy().tolist() == LOG[["unit", "case"]].to_numpy().tolist()
    by_system = {x["system"]: x["bits_per_symbol"] for x in json.loads(printed)["systems"]}
    assert by_system == pytest.approx(pd.Series(bits).groupby(LOG["unit"]).mean().to_dict())


@pytest.mark.parametrize("arguments", ["new.csv", "nameless.csv --system new"])
def test_adapt_adds_a_system_to_the_file(oom, fleet, arguments):
    assert oom(f"adapt model {arguments} -o model").out.startswith("system new")
    adapted = SequenceFleet.load("model")
    assert adapted.systems == ("007", "7", "new")
    bits = json.loads(oom(f"score model {arguments} --json").out)["bits_per_symbol"]
    assert bits == pytest.approx(-(0.6 * np.log2(0.6) + 0.4 * np.log2(0.4)) / 2, abs=0.03)


def test_naming_a_system_warns_that_it_selects_no_rows(oom):
    assert "all its rows count as those of '7'" in oom("score model log.csv --system 7").err


def test_a_name_matches_however_its_accents_are_encoded(oom, fleet):
    fleet.adapt([["a", "b"]], system="M\u00fcller").save("model")
    events("new").assign(unit="Mu\u0308ller").to_csv("new.csv", index=False)
    assert json.loads(oom("score model new.csv --json").out)["systems"][0]["system"] == "M\u00fcller"


def test_a_sample_is_a_log_of_that_system(oom):
    printed = oom("sample model --system 7 --length 2 --count 400").out
    sample = pd.read_csv(io.StringIO(printed), dtype=str)
    assert list(sample) == list(LOG)
    assert set(sample["unit"]) == {"7"}
    assert (sample["event"][1::2] == "b").mean() == pytest.approx(CHANCES["7"], abs=0.1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("score model new.csv", "no system 'new'. It has: '007', '7'. Add a new one with adapt"),
        ("predict model log.csv --system 8 -o out", "no system '8'"),
        ("score model nameless.csv", "nameless.csv names no system. Give --system"),
        ("adapt model nameless.csv -o out", "nameless.csv names no system"),
        ("sample model --length 2", "Give --system NAME"),
        ("adapt plain new.csv -o out", "fit with --system-column"),
        ("score plain log.csv --system 7", "fit with --system-column"),
        ("fit log.csv --system-column machine -o out", 'no column "machine"'),
        ("fit log.csv --system-column case -o out", "different columns"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(oom, line, message):
    assert message in oom(line, code=2).err
    assert not Path("out").exists()
