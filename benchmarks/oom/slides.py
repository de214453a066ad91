"""Thon and Jaeger's experiment: three learners on the 27-symbol Bible, against the training length."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.harness import RESULTS, Row
from benchmarks.oom.harness import Bible, run, timed
from ftrnn.oom import SequenceLearner, Stabiliser, WordsOfLength

LENGTHS = (10**4, 10**5, 10**6, None)  # the last is the whole text
_PLAIN = SequenceLearner(
    method="spectral", words=WordsOfLength(2), stabiliser=Stabiliser(), symbols=" abcdefghijklmnopqrstuvwxyz"
)
LEARNERS = {
    "spectral": _PLAIN,
    "weighted": replace(_PLAIN, method="weighted", solver="tls"),
    "efficiency sharpening": replace(_PLAIN, method="es"),
}


def plot_bible_experiment(table: pd.DataFrame) -> Figure:
    figure = Figure((6.5, 4), layout="constrained")
    axes = figure.subplots()
    for (name, rows), style in zip(table.groupby("learner", sort=False), ("o-", "s-", "^--"), strict=False):
        axes.plot(rows["length"], rows["test bits"], style, label=name)
    axes.set(xscale="log", xlabel="training symbols", ylabel="test bits per symbol")
    axes.set_title("The Bible in 27 symbols, words of length 2")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    return figure


def experiment(folder: Path) -> Iterator[Row]:
    bible = Bible.read(folder)
    for text in (bible.learnable[:length] for length in LENGTHS):
        for name, learner in LEARNERS.items():
            model, seconds = timed(learner.fit, text, validation=bible.validation)
            score = model.score(bible.test)
            yield {
                "learner": name,
                "length": len(text),
                "test bits": score.bits_per_symbol,
                "dimension": model.dimension,
                "setback rate": score.setback_rate,
                "kept": model.report and model.report.method,
                "seconds": seconds,
            }


if __name__ == "__main__":
    plot_bible_experiment(run("slides", experiment)).savefig(RESULTS / "oom-bible.png", dpi=110)
