"""PAutomaC: the default fit's perplexity over the least possible, beside the spectral estimate's."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row
from benchmarks.oom.harness import run, timed
from ftrnn.oom import SequenceLearner, SequenceModel, read_pautomac, read_pautomac_model


def perplexity(truth: np.ndarray, log2_probabilities: np.ndarray) -> float:
    """The competition's score: both sides are normalised over the test strings."""
    return float(2 ** -(truth @ (log2_probabilities - np.logaddexp2.reduce(log2_probabilities))))


def experiment(folder: Path) -> Iterator[Row]:
    folder /= "pautomac"
    for problem in sorted(int(path.name.split(".")[0]) for path in folder.glob("*.pautomac.train.gz")):
        training = read_pautomac(folder / f"{problem}.pautomac.train.gz")
        test = read_pautomac(folder / f"{problem}.pautomac.test.gz").strings
        truth = np.loadtxt(folder / f"{problem}.pautomac_solution.txt.gz", skiprows=1)
        least = perplexity(truth, np.log2(truth))
        true_system = read_pautomac_model(folder / f"{problem}.pautomac_model.txt.gz")
        converted = np.array([true_system(string) for string in test])
        row: Row = {"problem": problem, "least": least}
        row["converted model's error, ppb"] = 1e9 * abs(converted / converted.sum() / truth - 1).max()
        for name, refine in (("spectral", False), ("default", None)):
            learner = SequenceLearner(kind="language", symbols=training.symbols, refine=refine)
            model: SequenceModel
            model, row[f"{name} seconds"] = timed(learner.fit, training.strings)
            row[f"{name} dimension"] = model.dimension
            row[f"{name} excess"] = perplexity(truth, model.score(test).log2_probabilities) - least
        yield row


if __name__ == "__main__":
    for column, excess in run("pautomac", experiment).filter(like="excess").items():
        print(
            f"{column}: median {excess.median():.4f}, within 0.1 on {(excess <= 0.1).sum()} of {len(excess)}"
        )
