import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.oom.sources import draw

DOCS = Path(__file__).parents[1] / "docs"


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert found
    return "".join(found)


@pytest.mark.parametrize(
    "page", ["sequences.md", "sequences-theory.md", "fleets.md", "graphs.md", "deployment.md"]
)
def test_the_python_examples_run_and_their_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(examples(page, "python"), page, "exec"), {})


def test_the_commands_run(ftrnn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (f"{case},{event}\n" for case, run in enumerate(draw("runs", 1000, 0)) for event in run)
    Path("log.csv").write_text("case,event\n" + "".join(rows))
    for line in examples("sequences.md", "sh").splitlines():
        outcome = ftrnn(*line.split()[1:])
        assert outcome.code == 0, outcome.err


@pytest.mark.skipif("FTRNN_DATA" not in os.environ, reason="set FTRNN_DATA to the benchmarks' data folder")
def test_the_tutorial_runs_on_the_real_turbine(tmp_path):
    for path in Path(os.environ["FTRNN_DATA"], "gas_turbine_nox").glob("gt_*.csv"):
        shutil.copy(path, tmp_path)
    script = 'ftrnn() { "$PYTHON" -m ftrnn "$@"; }\n' + examples("tutorial.md", "sh")
    subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PYTHON": sys.executable}, check=True
    )
    assert {"nox.c", "nox.csv", "comparison.png"} <= {path.name for path in tmp_path.iterdir()}


def test_links_between_pages_lead_somewhere():
    for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
        for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8")):
            assert (page.parent / link).exists(), (page.name, link)
