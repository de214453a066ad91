import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.fleets import QUICK_FLAGS, heater, stamped
from tests.oom.sources import draw

DOCS = Path(__file__).parents[1] / "docs"
RELEASED = Path(__file__).parent / "released-manual"


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert found
    return "".join(found)


def scripts(page, language, released):
    """Today's examples, and the first release's unless they are the same."""
    today, then = examples(f"{page}.md", language), (RELEASED / f"{released}.txt").read_text("utf-8")
    return [pytest.param(today, id=page), *[pytest.param(then, id=f"released {page}")] * (then != today)]


PAGES = ["sequences", "sequences-theory", "fleets", "graphs", "deployment"]
NEWER = [
    pytest.param(examples(f"{page}.md", "python"), id=page)
    for page in ("explaining", "planning", "policy", "physics", "service", "../README")
]


@pytest.mark.parametrize(
    "script", [*(script for page in PAGES for script in scripts(page, "python", page)), *NEWER]
)
def test_the_python_examples_run_and_their_assertions_hold(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(script, "the manual", "exec"), {})


@pytest.mark.parametrize("script", scripts("sequences", "sh", "sequences-commands"))
def test_the_commands_run(script, ftrnn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (f"{case},{event}\n" for case, run in enumerate(draw("runs", 1000, 0)) for event in run)
    Path("log.csv").write_text("case,event\n" + "".join(rows))
    for name, units in {"units.csv": (1, 2), "new.csv": (3,)}.items():
        rows = (f"unit-{unit},{event}\n" for unit in units for event in ("a" * unit + "b") * 15)
        Path(name).write_text("unit,event\n" + "".join(rows))
    for line in script.splitlines():
        outcome = ftrnn(*line.split()[1:])
        assert outcome.code == 0, outcome.err


def test_the_routine_in_service_finds_a_loss_and_is_quiet_once_that_is_accepted(ftrnn, tmp_path, monkeypatch):
    def run(lines, rows):
        rows.to_csv(re.search(r"\w+\.csv", lines[0])[0], index=False)
        return [ftrnn(*x.split()[1:], *QUICK_FLAGS * x.startswith("ftrnn fit")) for x in lines]

    monkeypatch.chdir(tmp_path)
    fit, copy, *job, accept = examples("service.md", "sh").splitlines()
    gains = {"a": 1.0, "b": 1.4, "c": 2.0}
    log = pd.concat(
        stamped(heater(x, 1080, at)).assign(unit=name) for at, (name, x) in enumerate(gains.items())
    )
    is_lower = (log.unit == "b") & (log.index >= 840)
    log["heat"] = log.heat.mask(is_lower, 0.8 * log.heat)
    run([fit], log[log.index < 600])
    shutil.copy(*copy.split()[1:])
    codes = []
    for start in range(600, 1080, 120):
        if start == 960:
            run([accept], log[is_lower & (log.index < 960)])
        today = log[(start <= log.index) & (log.index < start + 120)]
        codes.append([x.code for x in run(job, today)])
    assert codes == [[0, 0, 0], [0, 0, 0], [0, 0, 1], [0, 0, 0]]
    assert "heat: gain -20 % from 2024-02-05 to 2024-02-09" in Path("plant.html").read_text("utf-8")
    assert (pd.read_csv("tracked.csv").heat - today.heat.to_numpy()).std() < 0.08


@pytest.mark.skipif("FTRNN_DATA" not in os.environ, reason="set FTRNN_DATA to the benchmarks' data folder")
@pytest.mark.parametrize("commands", scripts("tutorial", "sh", "tutorial-commands"))
def test_the_tutorial_runs_on_the_real_turbine(commands, tmp_path):
    for path in Path(os.environ["FTRNN_DATA"], "gas_turbine_nox").glob("gt_*.csv"):
        shutil.copy(path, tmp_path)
    script = 'ftrnn() { "$PYTHON" -m ftrnn "$@"; }\n' + commands
    subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PYTHON": sys.executable}, check=True
    )
    asked = set(re.findall(r"(?:-o|--plot) (\S+)", commands))
    assert {"nox.c", "nox.csv"} <= asked <= {path.name for path in tmp_path.iterdir()}


def test_links_between_pages_lead_somewhere():
    for page in [DOCS.parent / "README.md", *DOCS.rglob("*.md")]:
        for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8")):
            assert (page.parent / link).exists(), (page.name, link)
