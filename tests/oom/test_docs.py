import re
from pathlib import Path

import pytest

from tests.oom.sources import draw

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert found
    return "".join(found)


@pytest.mark.parametrize("page", ["sequences.md", "sequences-theory.md"])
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
