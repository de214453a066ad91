"""Against hmmlearn's Baum-Welch, on the Bible's first 100,000 symbols."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from hmmlearn.hmm import CategoricalHMM

from benchmarks.harness import Row
from benchmarks.oom.harness import Bible, run, timed
from ftrnn.oom import SequenceLearner, WordsOfLength

STATES = 20


def experiment(folder: Path) -> Iterator[Row]:
    bible = Bible.read(folder)
    text, symbols = bible.training[: 10**5], sorted(set(bible.training))
    training, test = (np.searchsorted(symbols, list(part))[:, None] for part in (text, bible.test))
    peer = CategoricalHMM(
        STATES, n_features=len(symbols), n_iter=50, tol=-np.inf, implementation="scaling", random_state=0
    )
    _, peer_seconds = timed(peer.fit, training)
    bits = -peer.score(test) / np.log(2) / len(test)
    yield {"fit": "hmmlearn", "dimension": STATES, "test bits": bits, "seconds": peer_seconds}
    SequenceLearner(dimension=5).fit(bible.validation)  # loads the compiled code
    for dimension in (STATES, 60, 120):
        learner = SequenceLearner(dimension=dimension, words=WordsOfLength(2), symbols=symbols)
        model, seconds = timed(learner.fit, text)
        yield {
            "fit": "weighted, words of length 2",
            "dimension": dimension,
            "test bits": model.score(bible.test).bits_per_symbol,
            "seconds": seconds,
            "times faster": peer_seconds / seconds,
        }


if __name__ == "__main__":
    run("hidden-markov", experiment)
