"""Raising a system's likelihood by Hessian-free optimisation. Unlike EM, it keeps negative numbers."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
import pytensor
import pytensor.tensor as pt

from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.learn import likelihood
from ftrnn.oom.learn.assembly import assemble
from ftrnn.oom.learn.linear_algebra import INTERPRETED
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.system import SequentialSystem
from ftrnn.optimize import HessianFree, Problem, Settings, Stop

# A window inside a sequence starts from the wrong state, so its first steps only warm it up.
_WINDOW, _WARM_UP = 96, 16


def hessian_free(
    model: SequenceModel, corpus: Corpus, updates: int, tick: Callable[[], None]
) -> SequenceModel:
    """The model after so many updates on the whole corpus. `tick` is called after each."""
    alphabet = model.alphabet
    codes, mask, _ = windows(corpus)
    system = _trainer(max(len(alphabet.actions), 1)).train(model.process, [codes, mask], updates, tick)
    typical = system.stationary_state()
    system = replace(system, omega=typical) if alphabet.kind == "stationary" else system
    return assemble(alphabet, system, typical, model.stabiliser)


def windows(corpus: Corpus) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Codes (windows, steps), a mask in which each letter counts once, and each window's sequence."""
    lengths = corpus.lengths
    steps = min(_WINDOW, max(int(np.quantile(lengths, 0.95)), 2 * _WARM_UP))
    stride = steps - _WARM_UP
    counts = np.maximum(-((_WARM_UP - lengths) // stride), lengths > 0)
    owners = np.repeat(np.arange(len(lengths)), counts)
    offsets = stride * (np.arange(len(owners)) - (counts.cumsum() - counts)[owners])[:, None]
    step = np.arange(min(steps, lengths.max()))
    inside = offsets + step < lengths[owners, None]
    codes = corpus.codes.take(corpus.bounds[owners, None] + 1 + offsets + step, mode="clip") * inside
    return codes.astype(np.int64), (inside & ((offsets == 0) | (step >= _WARM_UP))).astype(float), owners


class _Trainer:
    """One problem serves systems of every size, since deriving it takes longer than a small fit does."""

    def __init__(self, actions: int) -> None:
        self._sigma, self._free, self._omega = (pytensor.shared(np.ones((2,) * rank)) for rank in (1, 3, 1))
        codes, mask = pt.lmatrix("codes"), pt.dmatrix("mask")
        tau = likelihood.as_process(self._sigma, self._free, actions)
        run = likelihood.recurrence(self._sigma, tau, self._omega, codes)
        self._problem = Problem([codes, mask], run, likelihood.cross_entropy(codes, mask, actions))
        self._tau, self._turn = pytensor.function([], tau, mode=INTERPRETED), threading.Lock()

    def train(
        self, start: SequentialSystem, data: list[np.ndarray], updates: int, tick: Callable[[], None]
    ) -> SequentialSystem:
        settings, scale = (
            Settings(max_updates=updates, gradient_batch=None, validation_batch=None),
            np.linalg.norm(start.sigma),
        )
        with self._turn:
            self._sigma.set_value(start.sigma / scale)
            self._free.set_value(start.tau.copy())
            self._omega.set_value(start.omega * scale)
            optimiser = HessianFree(self._problem, [self._free, self._omega], settings)
            if optimiser.fit(data, callback=lambda _: tick()).stop is Stop.INTERRUPTED:
                raise KeyboardInterrupt  # it is meant for the whole search
            return SequentialSystem(
                start.alphabet, self._sigma.get_value(), self._tau(), self._omega.get_value()
            )


_trainer = cache(_Trainer)
