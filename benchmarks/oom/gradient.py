"""The refinement that lost to EM: Adam on the symbolic likelihood, from the spectral model, on PAutomaC."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pytensor
import pytensor.tensor as pt

from benchmarks.harness import Row
from benchmarks.oom.harness import run, timed
from ftrnn.oom import SequenceLearner, SequenceModel, graphs, read_pautomac

PROBLEMS, RATES, STEPS, BATCH = (3, 14, 31), (1e-3, 1e-4, 1e-5), 600, 64
Gradient = Callable[..., np.ndarray]


def compile_gradient() -> Gradient:
    sigma, tau, omega, codes = pt.dvector(), pt.dtensor3(), pt.dvector(), pt.lvector()
    likelihood = graphs.log_likelihood(sigma, tau, omega, codes)
    # Without the total's logarithm, scaling the operators up would raise the likelihood without end.
    total = pt.dot(sigma, pt.linalg.solve(pt.eye(tau.shape[1]) - tau[:-1].sum(axis=0), omega))
    strings = pt.sum(pt.eq(codes, tau.shape[0] - 1)) + 1
    return pytensor.function([sigma, tau, omega, codes], pt.grad(likelihood - strings * pt.log(total), tau))


def climb(
    gradient: Gradient, start: SequenceModel, strings: list[list[int]], rate: float
) -> Iterator[SequenceModel]:
    """A batch is some strings joined by the end letter, whose operator stays as it is."""
    rng, system, tau = np.random.default_rng(0), start.system, start.process.tau.copy()
    mean, square, end = np.zeros_like(tau), np.zeros_like(tau), len(tau) - 1
    for step in range(1, STEPS + 1):
        batch = [strings[at] for at in rng.integers(len(strings), size=BATCH)]
        codes = list(chain.from_iterable([*string, end] for string in batch if system(string) > 0))[:-1]
        slope = gradient(system.sigma, tau, system.omega, np.array(codes))
        mean, square = 0.9 * mean + 0.1 * slope, 0.99 * square + 0.01 * slope**2
        tau[:-1] += rate * (mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8))[:-1]
        system = replace(system, tau=tau[:-1])
        if step % 50 == 0:
            total = system.sigma @ np.linalg.solve(np.eye(system.dimension) - tau[:-1].sum(0), system.omega)
            if abs(np.linalg.eigvals(tau[:-1].sum(0))).max() >= 1 or total <= 0:
                return
            normalised = replace(system, sigma=system.sigma / total)
            yield SequenceModel.from_system(normalised, "language", start.stabiliser)


def experiment(folder: Path) -> Iterator[Row]:
    gradient = compile_gradient()
    for problem in PROBLEMS:
        data = read_pautomac(folder / f"pautomac/{problem}.pautomac.train.gz")
        training, held_out = data.strings[3000:], data.strings[:3000]
        learner = SequenceLearner(kind="language", symbols=data.symbols)
        spectral = replace(learner, refine=False).fit(training, validation=held_out)
        refined, em_seconds = timed(learner.fit, training, validation=held_out)
        steps = chain.from_iterable(climb(gradient, spectral, training, rate) for rate in RATES)
        stepped, seconds = timed(list, steps)
        start, em, *others = (m.score(held_out).bits_per_symbol for m in (spectral, refined, *stepped))
        yield {
            "problem": problem,
            "gradient steps gain, millibits": 1e3 * (start - min([start, *others])),
            "gradient seconds": seconds,
            "EM gains, millibits": 1e3 * (start - em),
            "EM seconds, with its start": em_seconds,
        }


if __name__ == "__main__":
    run("gradient", experiment)
