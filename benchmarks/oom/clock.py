"""Jaeger's probability clock, a process of dimension 3 that no HMM can give: what each fit makes of it."""

import argparse
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Row
from benchmarks.oom.harness import tabulate, timed
from ftrnn.oom import SequenceLearner, SequenceModel, SequentialSystem

LENGTHS, SEEDS, TESTED = (10**4, 10**5), range(8), 10**5
LEARNERS = {
    "threshold": SequenceLearner(dimension="threshold"),
    "no refinement": SequenceLearner(refine=False),
    "default": SequenceLearner(),
}


def probability_clock(angle: float = 1.0) -> SequenceModel:
    """Each "a" turns the state by an angle that is no fraction of a circle, and each "b" puts it back."""
    cos, sin, start = np.cos(angle), np.sin(angle), np.array([0.75, 0, 0.25])
    turn = 0.5 * np.array([[1, 0, 0], [0, cos, sin], [0, -sin, cos]])
    back = np.outer(start, 1 - turn.sum(axis=0))
    return SequenceModel.from_system(SequentialSystem("ab", np.ones(3), [turn, back], start))


def experiment() -> Iterator[Row]:
    clock = probability_clock()
    test = clock.sample(TESTED, seed=1000)
    least = clock.score(test).bits_per_symbol
    for length in LENGTHS:
        for seed in SEEDS:
            for name, learner in LEARNERS.items():
                model, seconds = timed(learner.fit, clock.sample(length, seed))
                yield {
                    "length": length,
                    "fit": name,
                    "seed": seed,
                    "excess millibits": 1e3 * (model.score(test).bits_per_symbol - least),
                    "dimension": model.dimension,
                    "kept": model.report and model.report.method,
                    "seconds": seconds,
                }


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    fits = tabulate("clock", experiment()).groupby(["length", "fit"], sort=False)
    print(fits.agg({"excess millibits": "mean", "dimension": list, "seconds": "mean"}).round(3))
