"""The speed of scoring, beside a NumPy loop that does the same and a bare one with no stabiliser."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row
from benchmarks.oom.harness import Bible, run, timed
from ftrnn.oom import SequenceLearner, SequenceModel, Stabiliser, WordsOfLength


def numpy_loop(model: SequenceModel, text: str) -> float:
    """Bits per symbol, with the model's floor and setbacks."""
    system, rules = model.system, model.stabiliser or Stabiliser()
    tau, readout, codes = system.tau, system.sigma @ system.tau, system.encode(text).tolist()
    typical = model.typical_state / (system.sigma @ model.typical_state)

    def advance(state: np.ndarray, word: list[int]) -> tuple[np.ndarray, np.ndarray] | None:
        for code in word:
            if not (denominator := readout[code] @ state) > 1e-8:
                return None
            state = tau[code] @ state / denominator
        raw = readout @ state
        above = np.maximum(raw - rules.floor, 0)
        proper = rules.floor + (1 - len(raw) * rules.floor) / above.sum() * above
        error = proper - raw
        return None if word and error @ error > len(raw) * rules.tolerance**2 else (state, proper)

    now, chances = advance(system.omega, []), []
    for t, code in enumerate(codes):
        assert now is not None
        chances.append(now[1][code])
        now, replayed = advance(now[0], [code]), min(rules.replay, t + 1)
        while now is None:
            now, replayed = advance(typical, codes[t + 1 - replayed : t + 1]), replayed - 1
    return float(-np.log2(chances).mean())


def bare_loop(model: SequenceModel, text: str) -> None:
    """One product and one rescaling a symbol: less than any scorer must do."""
    tau, sigma, state = model.system.tau, model.system.sigma, model.system.omega
    for code in model.system.encode(text).tolist():
        state = tau[code] @ state
        state /= sigma @ state


def experiment(folder: Path) -> Iterator[Row]:
    bible = Bible.read(folder)
    for dimension, length in ((20, 2**16), (120, 2**16), (360, 2**14)):
        model = SequenceLearner(dimension=dimension, words=WordsOfLength(2)).fit(bible.training)
        text = bible.test[:length]
        score, difference = model.score(text), model.score(text).bits_per_symbol - numpy_loop(model, text)
        with np.errstate(all="ignore"):
            ours, same, bare = (
                min(timed(scorer, model, text)[1] for _ in range(3))
                for scorer in (SequenceModel.score, numpy_loop, bare_loop)
            )
        yield {
            "dimension": dimension,
            "symbols a second": round(length / ours),
            "setback rate": score.setback_rate,
            "difference in bits": abs(difference),
            "times faster than the same in NumPy": same / ours,
            "times faster than the bare loop": bare / ours,
        }


if __name__ == "__main__":
    run("scoring", experiment)
