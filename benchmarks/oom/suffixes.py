"""Sharpening with Y = all words on the Bible: loss, memory, and the time of a round against the length."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks.harness import Row, isolated
from benchmarks.oom.harness import Bible, run
from ftrnn.oom import FrequentWords, SequenceLearner, WordsOfLength

DIMENSION = 180


def sharpened(folder: Path, words: FrequentWords | WordsOfLength, length: int | None, rounds: int) -> Row:
    bible, ends = Bible.read(folder), []
    text = bible.learnable[:length]
    start = SequenceLearner(dimension=DIMENSION, words=words).fit(text, validation=bible.validation)
    learner = SequenceLearner(method="suffix-es", dimension=DIMENSION, words=words, rounds=rounds)
    model = learner.fit(
        text, validation=bible.validation, progress=lambda _, note: ends.append((note, perf_counter()))
    )
    # The first round also chooses the pasts, so the slowest is reported too.
    seconds = [end - began for (_, began), (note, end) in pairwise(ends) if note.startswith("sharpening")]
    score = model.score(bible.test)
    return {
        "start": str(words),
        "length": len(text),
        "start's test bits": start.score(bible.test).bits_per_symbol,
        "test bits": score.bits_per_symbol,
        "setback rate": score.setback_rate,
        "kept": model.report and model.report.method,
        "median round, s": np.median(seconds),
        "slowest round, s": max(seconds),
    }


def experiment(folder: Path) -> Iterator[Row]:
    for length in (250_000, 1_000_000, None):
        yield isolated(sharpened, folder, WordsOfLength(2), length, 3)
    yield isolated(sharpened, folder, FrequentWords(1024), None, 3)


if __name__ == "__main__":
    run("suffixes", experiment)
