"""Every benchmark runs, on stand-ins and with the briefest of fits. `test_paper.py` runs the papers'."""

import os
import re
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial, partialmethod
from importlib import import_module
from io import StringIO
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytensor
import pytest

from benchmarks.__main__ import NAMES
from benchmarks.real import datasets, service_cases
from benchmarks.speed import nist
from ftrnn import Simulator, SoftSensor, cli
from ftrnn.data import simulate
from ftrnn.oom import SequenceLearner
from tests.fleets import QUICK

pytestmark = pytest.mark.filterwarnings("ignore::ftrnn.DataWarning")
DATA = "DATA"
ONE = ["--seeds", 1]


def briefly(kind, rows, *arguments, **keywords):
    return simulate(kind, min(rows, 700), *arguments, **keywords)


def short_test(bible):
    return SimpleNamespace(read=lambda folder: replace(bible.read(folder), test="in the beginning" * 50))


def command_here(command, cwd=".", **_):
    os.chdir(cwd)
    with pytest.raises(SystemExit) as ended:
        cli.main([*map(str, command[3:])])
    assert not ended.value.code


def printed_here(*arguments):
    with redirect_stdout(StringIO()) as printed:
        command_here([None] * 3 + [*arguments])
    return printed.getvalue()


def all_but_the_demo(command, **options):
    if "demo" not in command:  # from an empty cache, it would take a minute
        command_here(command, **options)


# Each has its arguments, what is set in its module to make it brief, and a word of the line with its result.
COMMANDS = {
    "fleets": ([DATA, "--cases", "battery-0C", "--methods", "fit", "adapt", *ONE], {}, "adapt"),
    "command": ([DATA], {"subprocess": SimpleNamespace(run=command_here)}, "RMSE"),
    "buildings": ([DATA, "--inputs", "week", "--files", 1, *ONE], {"ftrnn": lambda _: printed_here}, "week"),
    "transfer": (ONE, {"FLEETS": lambda x: {"mountain car": (*x["mountain car"][:2], [0.002])}}, "car"),
    "descriptors": ([DATA, "--cases", "battery-0C", *ONE], {}, "battery-0C"),
    "rivers": ([DATA, "--unlabelled"], {}, "without"),
    "service": ([DATA, "--parts", "turbine", *ONE], {"_costs": lambda _: lambda *_: []}, "every 24"),
    "alarms": ([DATA, "--parts", "daily"], {"_HEATERS": 4, "_DAYS": 3}, "kB of state"),
    "daily": (["--systems", 4, "--days", 3], {"subprocess": SimpleNamespace(run=command_here)}, "monitor"),
    "tanks": ([DATA], {"equations": lambda x: lambda *_: x(False, False)}, "True"),
    "remifentanil": ([DATA], {}, "ftrnn"),
    "constants": (["--fleets", 1], {"PLANTS": lambda x: {"rooms": x["rooms"]}, "NOISES": ["white"]}, "white"),
    "moved-constants": (["--fleets", 1], {"PLANTS": lambda x: {"rooms": x["rooms"]}}, "heater"),
    "functions": (["--ways", "ftrnn"], {"_WINDOWS": 8, "_STEPS": 2}, "ftrnn"),
    "nist": ([DATA], {"MODELS": {"Misra1a": nist.MODELS["Misra1a"]}}, "Misra1a"),
    "addition": (["--steps", 10, "--seconds", 0, *ONE], {"_UNITS": {"RNN": 4}}, "RNN"),
    "explain": (ONE, {"PLANTS": lambda x: x[:1], "_ROWS": 400}, "(1.5"),
    "control": (["--poles", 0.65], {"_STARTS": 1, "_STEPS": 2}, "adapted"),
    "exports": ([], {"models": lambda x: lambda: [next(x())]}, "largest"),
    "tracking-c": ([DATA], {"_SPACINGS": [24]}, "24 "),
    "oom-sharing": ([DATA, "--cases", "symbols", "channel", *ONE], {"FITTED": 2, "NEW": 1}, "channel"),
    "race": (["--seconds", 0.2, *ONE], {"_GRID": lambda x: (x[0][2:4], x[1][1:2], x[2])}, "SOAP"),
    "river-race": (
        [DATA, "--units", 4, "--methods", "ftrnn", "--seconds", 0],
        {"_WINDOWS": 8, "_WINDOW": 8, "_WARMUP": 4},
        "ftrnn",
    ),
    "product": ([], {}, "mountain car"),
    "single": ([DATA], {}, "jax-sysid"),
    "chronos": ([DATA, "--context", 48], {}, "ETTh2"),
    "folder": (["--rows", 900, "--partitions", 3], {}, "median r2"),
    "latency": ([], {"subprocess": SimpleNamespace(run=all_but_the_demo)}, "ftrnn predict"),
    "cluster": ([], {"LocalCluster": lambda x: partial(x, processes=False, protocol="tcp")}, "24 members"),
}
# The test extra lacks these. CI leaves out what needs them.
PEERS = {
    "race": "optax",
    "river-race": "optax",
    "product": "jax",
    "single": "jax_sysid",
    "chronos": "chronos",
}
# Each has its arguments and settings, and a column of its first row.
SEQUENCES = {
    "oom-slides": ([DATA], {}, "test bits"),
    "oom-text": ([DATA], {}, "test bits"),
    "oom-event-logs": ([DATA], {"_rows": lambda x: lambda *given, methods: x(*given, [None])}, "test bits"),
    "oom-clock": ([], {"TESTED": 1000}, "excess millibits"),
    "oom-suffixes": ([DATA], {}, "slowest round, s"),
    "oom-hidden-markov": ([DATA], {"STATES": 2}, "test bits"),
    "oom-weighting": ([], {}, "weighted"),
    "oom-scoring": ([DATA], {"Bible": short_test}, "times faster than the bare loop"),
    "oom-pautomac": ([DATA], {}, "default excess"),
    "oom-gradient": ([DATA], {"STEPS": 2}, "EM gains, millibits"),
    "oom-pomdps": ([DATA], {"LENGTHS": [2000]}, "excess millibits, 2,000"),
    "oom-genomes": ([DATA], {}, "test bits"),
}


@pytest.fixture
def prepared(monkeypatch, tmp_path, data):
    """Gives a benchmark's module and arguments. It works in this process, and its fits are small."""

    def fit_fleet(self, fit, *arguments, **keywords):
        brief = {**QUICK, "memory": 0, "updates": 1}
        return fit(self.set_params(**brief), *arguments, **keywords | {"jobs": 1})

    def fit_symbols(self, *arguments, fit=SequenceLearner.fit, **keywords):
        return fit(replace(self, dimension=3, refine=False, rounds=1), *arguments, **keywords)

    def prepare(name, arguments, settings):
        module = import_module(f"benchmarks.{NAMES[name]}")
        here = {
            "isolated": lambda work, *given: work(*given),
            "simulate": briefly,
        }
        for key in here.keys() & vars(module).keys():
            monkeypatch.setattr(module, key, here[key])
        for key, value in settings.items():
            monkeypatch.setattr(module, key, value(getattr(module, key)) if callable(value) else value)
        return module, [data if x == DATA else x for x in arguments]

    for kind in (SoftSensor, Simulator):
        monkeypatch.setattr(kind, "fit", partialmethod(fit_fleet, kind.fit))
    monkeypatch.setattr(SequenceLearner, "fit", fit_symbols)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.chdir(tmp_path)
    return prepare


def test_none_is_left_out():
    assert {*COMMANDS, *SEQUENCES, "paper", "scale"} == set(NAMES)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_prints_its_result(name, prepared, monkeypatch, capsys):
    if name in PEERS:
        pytest.importorskip(PEERS[name])
    *setup, word = COMMANDS[name]
    module, arguments = prepared(name, *setup)
    monkeypatch.setattr("benchmarks.speed.cases.NAMES", ["mountain car"])
    monkeypatch.setitem(service_cases.DAYS, "judged", (96, 120))
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    module.main()
    results = [line.partition(word)[2] for line in capsys.readouterr().out.splitlines() if word in line]
    assert any(re.search(r"\d\.\d", x) and "nan" not in x for x in results)


@pytest.mark.parametrize("name", SEQUENCES)
def test_an_experiment_on_sequences_gives_its_first_row(name, prepared):
    *setup, column = SEQUENCES[name]
    module, arguments = prepared(name, *setup)
    with pytensor.config.change_flags(mode="FAST_COMPILE"), np.errstate(all="ignore"):  # Numba takes a minute
        assert np.isfinite(next(module.experiment(*arguments))[column])


@pytest.mark.parametrize(
    ("fleet", "few", "tested"),
    [("greenhouses", 864, 600), ("trips", 225, 600), ("buildings", 672, 8760), ("substations", 336, 476)],
)
def test_a_fleets_new_unit_has_its_few_labels_and_is_no_source(fleet, few, tested, data):
    new, known = (datasets.load(f"{fleet}-{units}", data) for units in ("new", "known"))
    assert ([*new.sources], [*new.tests], [*known.tests]) == (["a", "c"], ["b"], ["a", "c"])
    assert [pd.concat(x)[new.outputs[0]].count() for x in (new.target, new.test)] == [few, tested]
