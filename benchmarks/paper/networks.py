"""The thesis's networks, each derived once in a process and restarted for every fit."""

import time
from collections.abc import Callable, Sequence
from functools import cache, cached_property

import numpy as np
import pytensor
import pytensor.tensor as pt

from benchmarks.harness import Row
from benchmarks.paper.effort import THESIS_UPDATES, Training
from benchmarks.paper.windows import Windows
from ftrnn import nn
from ftrnn.optimize import HessianFree, Problem, Stop, Update

JOINT = ("Naive", "RNN+ID", "FTRNN")  # the models that learn from several systems
Columns = list[np.ndarray]  # first rows, inputs, targets, weights and systems


def architecture(model: str, simulator: bool, ranks: Sequence[int]) -> nn.Architecture:
    if model == "FTRNN":
        return nn.Architecture(**dict(zip(("transition", "drive"), map(nn.Factored, ranks), strict=False)))
    return nn.Architecture.named(model, simulator=simulator)


class Network:
    def __init__(self, design: nn.Architecture, simulator: bool) -> None:
        net = (nn.Simulator if simulator else nn.Sensor)(1, 1, 1, 2, design)
        self.parameters = net.parameters
        self.own = [x for x in net.parameters if nn.is_per_system(x)]
        self._strength = pytensor.shared(np.float64(0))
        self._sources = pytensor.shared(np.zeros(2))
        first, inputs, targets, weights, system = self._symbols = [pt.matrix(), *pt.tensor3s(3), pt.lvector()]
        self._run = lambda system: nn.Recurrence(net.step, net.start, inputs, first=first, system=system)
        penalty = self._strength * nn.asymmetric(self.own, self._sources, 1 - self._sources)
        self._problem = Problem(
            self._symbols, self._run(system), nn.squared_error(targets, weights), penalty=penalty
        )

    def start_as(self, net: nn.Sensor | nn.Simulator, penalty: float = 0.0) -> None:
        """The `penalty` holds the other systems to the first."""
        for parameter, fresh in zip(self.parameters, net.parameters, strict=True):
            parameter.set_value(fresh.get_value())
        self._strength.set_value(penalty)
        self._sources.set_value(np.eye(max([1, *(len(x.get_value()) for x in self.own)]))[0])

    def train(
        self,
        parameters: list,
        data: Sequence[Columns],
        training: Training,
        rng: np.random.Generator,
        **limits: int | None,
    ) -> Row:
        """On the training and the validation `data`, within the `limits` that the thesis gives."""
        losses, clock = [], []

        def has_levelled(update: Update) -> bool:
            losses.append(update.validation)
            clock.append(time.process_time())
            return training.has_levelled(losses)

        optimizer = HessianFree(self._problem, parameters, training.settings(**limits))
        result = optimizer.fit(*data, rng=rng, callback=has_levelled)
        if result.stop is Stop.INTERRUPTED:  # half a fit must not be stored
            raise KeyboardInterrupt
        return {
            "validation": result.validation,
            # From the end of the first update, which may also derive and compile the graphs.
            "seconds": clock[-1] - clock[0] if clock else 0.0,
            "updates": len(losses),
            "stopped": result.stop is Stop.MAX_UPDATES and training.updates < THESIS_UPDATES,
        }

    @cached_property
    def predict(self) -> Callable[[np.ndarray, np.ndarray, int], np.ndarray]:
        system = pt.lscalar()
        inputs, outputs = [*self._symbols[:2], system], self._run(system).outputs
        # A few calls on large arrays: compiling would cost more than it saves.
        return pytensor.function(inputs, outputs, mode="FAST_COMPILE", on_unused_input="ignore")


@cache
def network(model: str, simulator: bool) -> Network:
    return Network(architecture(model, simulator, (1, 1) if simulator else (1,)), simulator)


def joined(sets: Sequence[Windows], weights: Sequence[float], scored_from: int = 0) -> Columns:
    """Upsampling a system gives its windows more weight; the loss stays a mean over windows."""
    first, inputs, targets = map(np.concatenate, zip(*sets, strict=True))
    systems = np.repeat(np.arange(len(sets)), [len(part.first) for part in sets])
    shares = np.asarray(weights, float)[systems]
    mask = np.zeros_like(targets)
    mask[:, scored_from:] = (shares / shares.mean())[:, None, None]
    return [first, inputs, targets, mask, systems]
