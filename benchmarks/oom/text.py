"""The whole Bible: single fits, the command with its defaults, and the n-gram that beats them."""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import RESULTS, Row, isolated
from benchmarks.oom.harness import Bible, run, timed
from benchmarks.oom.slides import LEARNERS
from ftrnn.oom import FrequentWords, SequenceLearner, SequenceModel, Stabiliser
from ftrnn.oom.stages import Corpus, best_ngram


def one_fit(folder: Path, name: str, dimension: int) -> Row:
    bible, learner = Bible.read(folder), replace(LEARNERS[name], dimension=dimension)
    replace(learner, dimension=5).fit(bible.validation)  # loads the compiled code
    return _row(f"{name}, words of length 2", *timed(learner.fit, bible.training), bible)


def tuned_stabiliser(folder: Path) -> Row:
    bible, learner = Bible.read(folder), replace(LEARNERS["spectral"], stabiliser=None)
    model, seconds = timed(learner.fit, bible.learnable, validation=bible.validation)
    return _row("spectral, words of length 2, stabiliser chosen too", model, seconds, bible)


def default_command(folder: Path) -> Row:
    bible = Bible.read(folder)
    with tempfile.TemporaryDirectory() as scratch:
        text, model = Path(scratch, "bible.txt"), Path(scratch, "bible.model")
        text.write_text(bible.training)
        flags = ["--format", "text", "-o", model, "--plot", RESULTS / "oom-fit.png"]
        subprocess.run([sys.executable, "-m", "ftrnn", "oom", "fit", text, *flags], check=True)
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return _row("ftrnn oom fit", SequenceModel.load(model), used.ru_utime + used.ru_stime, bible)


def largest(folder: Path) -> Row:
    bible = Bible.read(folder)
    learner = SequenceLearner(
        method="spectral", words=FrequentWords(8192), dimension=1400, stabiliser=Stabiliser(1e-3, 0.02)
    )
    return _row("spectral, 8,192 words, dimension given", *timed(learner.fit, bible.training), bible)


def ngram(folder: Path) -> Row:
    bible = Bible.read(folder)
    training = Corpus.of(bible.training)
    (order, bits), seconds = timed(best_ngram, training, Corpus.over(training.alphabet, bible.test))
    return {"fit": f"Kneser-Ney, order {order}", "test bits": bits, "seconds": seconds}


def _row(name: str, model: SequenceModel, seconds: float, bible: Bible) -> Row:
    score = model.score(bible.test)
    figures = {"test bits": score.bits_per_symbol, "setback rate": score.setback_rate, "seconds": seconds}
    return {"fit": name, "dimension": model.dimension, **figures}


def experiment(folder: Path) -> Iterator[Row]:
    yield isolated(one_fit, folder, "spectral", 360)
    yield isolated(one_fit, folder, "weighted", 260)
    yield isolated(tuned_stabiliser, folder)
    yield isolated(default_command, folder)
    yield isolated(largest, folder)
    yield isolated(ngram, folder)


if __name__ == "__main__":
    run("text", experiment)
