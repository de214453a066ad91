"""What weighting gains on random HMMs with 10,000 symbols, in millibits over the true model's loss."""

import argparse
from collections.abc import Iterator
from itertools import product

from benchmarks.harness import Row
from benchmarks.oom.harness import tabulate
from ftrnn.oom import HiddenMarkovModel, SequenceLearner, SequenceModel, WordsOfLength

STATES, MODELS = 5, 20
# Weights matter as far as words differ in frequency, so the gain is shown over a grid of sources and words.
SYMBOLS, CONCENTRATIONS, WORD_LENGTHS = (4, 8), (1.0, 0.3, 0.1), (2, 3)


def experiment() -> Iterator[Row]:
    for symbols, concentration, seed in product(SYMBOLS, CONCENTRATIONS, range(MODELS)):
        hmm = HiddenMarkovModel.random(STATES, range(symbols), seed, concentration)
        drawn = hmm.sample(60_000, seed).symbols
        training, test = drawn[: 10**4], drawn[10**4 :]
        least = SequenceModel.from_system(hmm.system()).score(drawn).surprisals[10**4 :].mean()
        for length in WORD_LENGTHS:
            row: Row = {"word length": length, "symbols": symbols, "concentration": concentration}
            for method in ("spectral", "weighted"):
                learner = SequenceLearner(
                    method=method, dimension=STATES, words=WordsOfLength(length), symbols=hmm.symbols
                )
                row[method] = 1e3 * (learner.fit(training).score(test).bits_per_symbol - least)
            yield row


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    table = tabulate("weighting", experiment())
    for groups in (["word length", "symbols", "concentration"], ["word length"]):
        medians = table.groupby(groups)[["spectral", "weighted"]].median()
        print(medians.assign(gain=medians["spectral"] / medians["weighted"]).round(2))
