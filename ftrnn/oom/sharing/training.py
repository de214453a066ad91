"""Training the sources' gains, and the operators that they share, by Hessian-free optimisation."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.tensor import TensorVariable

from ftrnn import nn
from ftrnn.oom.learn import likelihood
from ftrnn.oom.learn.hessian_free import windows
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.sharing.operators import FACTORS, Gains, SharedOperators, Spreads, gain_shape
from ftrnn.oom.sharing.sources import Corpora, joined, sequence_owners
from ftrnn.optimize import HessianFree, Problem, Settings, Stop, Update

# The standard deviation with which the shared operators' logarithms are pulled toward their start.
_SHARED_SPREAD = 1.0
_MOST_UPDATES = 30
_CG_STEPS = 20
# Training ends when two updates together gain less than this many nats a symbol.
_LEAST_GAIN = 2e-4
_STEPS_A_BATCH = 2**16
_MOST_PREDICTIONS, _LEAST_PREDICTED = 2**22, 2**10
_TINY = 1e-7

Tick = Callable[[], None]
# The parameters of a problem are its own, so fits in several threads take turns.
_TURN = threading.Lock()


@dataclass(frozen=True, eq=False)
class Trained:
    operators: SharedOperators
    gains: dict[str, Gains]

    def model(self, name: str) -> SequenceModel:
        return self.operators.model(self.gains[name])


def train_jointly(start: SequenceModel, spreads: Spreads, corpora: Corpora, tick: Tick) -> Trained:
    """The shared operators, from the automaton `start`, together with every source's gains."""
    with _TURN:
        problem = _recurrent(max(len(start.alphabet.actions), 1))
        gains = problem.train(start, spreads, corpora, tick, jointly=True)
        return Trained(SharedOperators(problem.changed(start), spreads, trained=True), gains)


def train_gains(operators: SharedOperators, corpora: Corpora, tick: Tick) -> Trained:
    """The gains alone, so that no source's data touches another's model."""
    base, spreads = operators.base, operators.spreads
    with _TURN:
        if not operators.trained:
            return Trained(operators, _on_predictions().train(base, spreads["symbols"], corpora, tick))
        problem = _recurrent(max(len(base.alphabet.actions), 1))
        return Trained(operators, problem.train(base, spreads, corpora, tick, jointly=False))


class _Recurrent:
    """The likelihood of all sources. Parameters count in spreads, so that one penalty pulls them all."""

    def __init__(self, actions: int) -> None:
        self._tau, self._omega = _variable((None, None, None)), _variable((None,))
        self._tau_change, self._omega_change = _variable((None, None, None)), _variable((None,))
        self._spreads = {factor: _variable(()) for factor in FACTORS}
        self._gains = {
            factor: _variable((None, *(None if axis in axes else 1 for axis in range(3))))
            for factor, axes in FACTORS.items()
        }
        self._pull = _variable(())

        def operators(system: TensorVariable) -> TensorVariable:
            gains = sum(self._spreads[factor] * self._gains[factor][system] for factor in FACTORS)
            tau = self._tau * pt.exp(_SHARED_SPREAD * self._tau_change + gains)
            totals = likelihood.rivals(tau.shape[0], actions).astype(tau.dtype) @ tau.sum(axis=1)
            return tau / totals[:, None, :]

        codes, mask, system = pt.lmatrix("codes"), pt.dmatrix("mask"), pt.lvector("system")
        omega = self._omega * pt.exp(_SHARED_SPREAD * self._omega_change)
        run = likelihood.recurrence(pt.ones_like(self._omega), operators, omega, codes, _TINY, system)
        penalty = self._pull * _half_squares([self._tau_change, self._omega_change, *self._gains.values()])
        loss = likelihood.cross_entropy(codes, mask, actions)
        self._problem = Problem([codes, mask, system], run, loss, penalty=penalty)

    def train(
        self, start: SequenceModel, spreads: Spreads, corpora: Corpora, tick: Tick, jointly: bool
    ) -> dict[str, Gains]:
        codes, mask, sequences = windows(joined(corpora))
        self._tau.set_value(start.process.tau.copy())
        self._omega.set_value(start.process.omega.copy())
        self._tau_change.set_value(np.zeros_like(start.process.tau))
        self._omega_change.set_value(np.zeros_like(start.process.omega))
        for factor in FACTORS:
            self._spreads[factor].set_value(spreads.get(factor, 0.0))
            self._gains[factor].set_value(np.zeros((len(corpora), *gain_shape(factor, start))))
        self._pull.set_value(1 / len(codes))
        shared = [self._tau_change, self._omega_change] if jointly else []
        data = [codes, mask, sequence_owners(corpora)[sequences]]
        _minimise(self._problem, [*shared, *self._gains.values()], data, tick)
        gains = {factor: spread * self._gains[factor].get_value() for factor, spread in spreads.items()}
        return {name: {x: gains[x][number] for x in gains} for number, name in enumerate(corpora)}

    def changed(self, start: SequenceModel) -> SequenceModel:
        """The shared operators as they were last trained."""
        tau = start.process.tau * np.exp(_SHARED_SPREAD * self._tau_change.get_value())
        omega = start.process.omega * np.exp(_SHARED_SPREAD * self._omega_change.get_value())
        unscaled = replace(start, process=replace(start.process, tau=tau, omega=omega))
        return SharedOperators(unscaled, {}, trained=True).model({})


class _OnPredictions:
    """Gains on the symbols of the pooled model, which may be far too large to differentiate.

    Its states along the data are taken as fixed, which is exact where the past decides the state.
    """

    def __init__(self) -> None:
        self._gains, self._pull = _variable((None, None)), _variable(())
        logits, codes, system = pt.dtensor3("logits"), pt.lmatrix("codes"), pt.lvector("system")
        mask = pt.dmatrix("mask")
        run = nn.Recurrence(
            lambda state, row, system: (state, row + self._gains[system]),
            lambda first, system: first,
            logits,
            system=system,
        )
        loss, penalty = nn.cross_entropy(codes, mask), self._pull * _half_squares([self._gains])
        self._problem = Problem([codes, mask, system, logits], run, loss, penalty=penalty)

    def train(self, pooled: SequenceModel, spread: float, corpora: Corpora, tick: Tick) -> dict[str, Gains]:
        letters, outcomes = pooled.alphabet.size, pooled.alphabet.outcomes
        most = max(_MOST_PREDICTIONS // (letters * len(corpora)), _LEAST_PREDICTED)
        parts = {name: corpus.beginning(most) for name, corpus in corpora.items()}
        corpus = joined(parts)
        codes = corpus.codes[corpus.positions].astype(np.int64)[:, None]
        # The letters of other actions are ruled out.
        logits = np.full((len(codes), letters), likelihood.RULED_OUT)
        rivals = codes - codes % outcomes + np.arange(outcomes)
        np.put_along_axis(logits, rivals, np.log(np.maximum(pooled.predict(corpus), _TINY)), axis=1)
        self._gains.set_value(np.zeros((len(parts), letters)))
        self._pull.set_value(1 / (spread**2 * len(codes)))
        owners = np.repeat(sequence_owners(parts), corpus.lengths)
        _minimise(self._problem, [self._gains], [codes, np.ones(codes.shape), owners, logits[:, None]], tick)
        gains = self._gains.get_value()[:, :, None, None]
        return {name: {"symbols": own} for name, own in zip(parts, gains, strict=True)}


# Deriving a problem takes longer than a small fit does, so one serves all sizes.
_recurrent, _on_predictions = cache(_Recurrent), cache(_OnPredictions)


def _minimise(problem: Problem, parameters: list[SharedVariable], data: list[np.ndarray], tick: Tick) -> None:
    """The data begins with the codes and their mask."""
    examples, steps = data[0].shape
    batch = _STEPS_A_BATCH // steps
    costs = list[float]()
    least_gain = _LEAST_GAIN * data[1].sum() / examples

    def has_levelled(update: Update) -> bool:
        tick()
        if update.step_length:
            costs.append(update.validation)
        return len(costs) > 2 and costs[-3] - costs[-1] < least_gain

    settings = Settings(
        max_updates=_MOST_UPDATES,
        preconditioner="diagonal",  # a sketch has a dense block for each source, and saves no time here
        cg_steps=_CG_STEPS,
        damping=1 / examples,  # as strong as the pull
        gradient_batch=batch,
        validation_batch=batch,
        precision="float64",
    )
    if HessianFree(problem, parameters, settings).fit(data, callback=has_levelled).stop is Stop.INTERRUPTED:
        raise KeyboardInterrupt  # it is meant for the whole fit


def _variable(shape: tuple[int | None, ...]) -> SharedVariable:
    return pytensor.shared(np.ones([size or 2 for size in shape]), shape=shape)


def _half_squares(parameters: Sequence[SharedVariable]) -> TensorVariable:
    return sum((x**2).sum() for x in parameters) / 2
