"""Thon and Jaeger's slides: three learners on the Bible in 27 symbols."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.oom.slides import LENGTHS, bible_experiment, plot_bible_experiment
from benchmarks.paper.effort import Effort
from benchmarks.paper.report import Claim, Findings, Run


@dataclass(frozen=True)
class Learners:
    symbols: int | None

    def run(self, folder: Path) -> Row:
        table = bible_experiment(folder, [self.symbols])
        return {
            "errors": table["test bits"].tolist(),
            "tested": table.learner.tolist(),
            "length": int(table.length[0]),
        }


def checked(effort: Effort) -> dict[str, list]:
    return {}


def findings(run: Run, effort: Effort) -> Findings:
    table = run([({}, Learners(length)) for length in (LENGTHS if effort.whole else LENGTHS[:2])])
    bits = table.pivot(index="length", columns="tested", values="error")
    gains = bits["spectral"] - bits["weighted"]
    ours = "bits saved (no restarts): " + ", ".join(
        f"{gain:.3f} at {length:,}" for length, gain in gains.items()
    )
    figure = plot_bible_experiment(table.rename(columns={"tested": "learner", "error": "test bits"}))
    return Findings(
        [Claim(11, "slides: weights improve the spectral learner", ours, (gains > 0).all())],
        {"slides": figure},
    )
