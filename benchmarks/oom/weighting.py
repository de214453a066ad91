"""What weighting gains on random HMMs with 10,000 symbols, in millibits over the true model's loss."""

from collections.abc import Iterator

from benchmarks.oom.harness import Row, tabulate
from ftrnn.oom import HiddenMarkovModel, SequenceLearner, SequenceModel, WordsOfLength

STATES, MODELS = 5, 20
# Symbols, and the Dirichlet concentration of every row. Weights matter when words differ in frequency.
FAMILIES = ((4, 1.0), (4, 0.3), (8, 0.3), (8, 0.1))


def experiment() -> Iterator[Row]:
    for symbols, concentration in FAMILIES:
        for seed in range(MODELS):
            hmm = HiddenMarkovModel.random(STATES, range(symbols), seed, concentration)
            drawn = hmm.sample(60_000, seed).symbols
            training, test = drawn[: 10**4], drawn[10**4 :]
            least = SequenceModel.from_system(hmm.system()).score(drawn).surprisals[10**4 :].mean()
            row: Row = {"symbols": symbols, "concentration": concentration}
            for method in ("spectral", "weighted", "mlpca", "es"):
                learner = SequenceLearner(
                    method=method, dimension=STATES, words=WordsOfLength(2), symbols=hmm.symbols
                )
                row[method] = 1e3 * (learner.fit(training).score(test).bits_per_symbol - least)
            yield row


if __name__ == "__main__":
    medians = tabulate("weighting", experiment()).groupby(["symbols", "concentration"]).median()
    print(medians.assign(gain=medians["spectral"] / medians["weighted"]).round(2))
