"""An architecture's graphs, derived once for every size, restart and ensemble member."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from ftrnn import nn
from ftrnn.errors import InputError
from ftrnn.graphs.differentiable import Values
from ftrnn.graphs.loop import Loop, own_rows
from ftrnn.graphs.stacked import stack
from ftrnn.optimize import Problem

# (inputs, outputs, hidden, systems, rng) -> an object with `parameters`, `start` and `step`
Cell = Callable[[int, int, int, int, np.random.Generator], Any]


@dataclass(frozen=True)
class Blueprint:
    architecture: nn.Architecture | Cell
    simulator: bool
    inputs: int
    outputs: int
    hidden: int = 1

    def build(self, systems: int, rng: np.random.Generator) -> Any:
        if not isinstance(self.architecture, nn.Architecture):
            return self.architecture(self.inputs, self.outputs, self.hidden, systems, rng)
        if self.simulator:
            return nn.Simulator(self.outputs, self.inputs, self.hidden, systems, self.architecture, rng)
        return nn.Sensor(self.inputs, self.outputs, self.hidden, systems, self.architecture, rng)

    def sized(self, hidden: int, warmup: int) -> "Blueprint":
        """Leaky units start with time constants that the warm-up can just settle."""
        design = self.architecture
        if isinstance(design, nn.Architecture) and design.memory:
            design = replace(design, memory=max(design.memory, warmup / 2))
        return replace(self, architecture=design, hidden=hidden)

    @property
    def network(self) -> "Network":
        shape = self
        if isinstance(design := self.architecture, nn.Architecture):  # its graphs hold no sizes
            design = replace(design, radius=1.0, memory=float(design.memory > 0))
            shape = Blueprint(design, self.simulator, 1, 1)
        return _network(shape, threading.get_ident())


@lru_cache(maxsize=32)
def _network(blueprint: Blueprint, thread: int) -> "Network":
    """One for each thread, since training sets its shared variables."""
    return Network(blueprint.build(2, np.random.default_rng(0)))


@dataclass(frozen=True)
class Weights:
    """An ensemble's values. Each array has the member as its first axis; an own one, the system next."""

    arrays: tuple[np.ndarray, ...]
    is_own: tuple[bool, ...]

    @classmethod
    def of(cls, parameters: Sequence[Any]) -> "Weights":
        return cls(tuple(x.get_value()[None] for x in parameters), tuple(map(nn.is_per_system, parameters)))

    @classmethod
    def joined(cls, ensembles: Sequence["Weights"]) -> "Weights":
        arrays = zip(*(ensemble.arrays for ensemble in ensembles), strict=True)
        return cls(tuple(map(np.concatenate, arrays)), ensembles[0].is_own)

    def __len__(self) -> int:
        return len(self.arrays[0])

    def members(self, chosen: Sequence[int] | np.ndarray) -> "Weights":
        return replace(self, arrays=tuple(x[chosen] for x in self.arrays))

    @cached_property
    def own(self) -> np.ndarray:
        """(members, systems, Q): each system's own parameters as one vector. Q may be 0."""
        parts = [x.reshape(*x.shape[:2], int(np.prod(x.shape[2:]))) for x in self._own_arrays]
        return np.concatenate(parts, 2) if parts else np.empty((len(self), 1, 0))

    def with_own(self, own: np.ndarray) -> "Weights":
        parts = iter(self.split(own))
        pairs = zip(self.arrays, self.is_own, strict=True)
        return replace(self, arrays=tuple(next(parts) if is_own else x for x, is_own in pairs))

    def split(self, own: np.ndarray) -> list[np.ndarray]:
        """Vectors (..., Q) as one array (..., *shape) for each own parameter."""
        shapes = [x.shape[2:] for x in self._own_arrays]
        ends = np.cumsum([np.prod(shape) for shape in shapes], dtype=int)
        parts = np.split(own, ends, -1)[:-1]
        return [x.reshape(*own.shape[:-1], *shape) for x, shape in zip(parts, shapes, strict=True)]

    def own_of(self, systems: Any) -> np.ndarray:
        """`own[:, systems]`, also where nothing is per system."""
        return self.own[:, systems if self._own_arrays else np.zeros_like(systems)]

    def local(self, own: np.ndarray) -> Values:
        """Stacked values in the order of `Network.loop`, from `own` (members, cases of each member, Q)."""
        cases = own.shape[1] if len(self) > 1 else 1
        shared = [x for x, is_own in zip(self.arrays, self.is_own, strict=True) if not is_own]
        values = [*self.split(np.concatenate(own)), *(x.repeat(cases, 0) for x in shared)]
        return [np.ascontiguousarray(stack(x)) for x in values]

    @property
    def _own_arrays(self) -> list[np.ndarray]:
        return [x for x, is_own in zip(self.arrays, self.is_own, strict=True) if is_own]


class Network:
    def __init__(self, cell: Any) -> None:
        self.parameters = list(cell.parameters)
        self._own = [x for x in self.parameters if nn.is_per_system(x)]
        self._shared = [x for x in self.parameters if not nn.is_per_system(x)]
        self._data = [pt.matrix("first"), *map(pt.tensor3, ("inputs", "targets", "mask")), pt.lvector()]
        first, inputs, *_, system = self._data
        self.run = nn.Recurrence(cell.step, cell.start, inputs, first=first, system=system)
        if set(own_rows(self.run.trace)) != set(self._own):
            raise InputError("a cell must tag with per_system=True just what it reads as parameter[system].")
        self.l2 = pytensor.shared(np.float64(0), "l2")
        self.sources, self.pulls = (pytensor.shared(np.ones(2), name) for name in ("sources", "pulls"))

    @cached_property
    def loop(self) -> Loop:
        """For prediction and adaptation: its derivatives are by a system's own parameters."""
        return Loop(self.run.trace, self._own, self._shared, np.float64)

    @cached_property
    def problem(self) -> Problem:
        *_, targets, mask, _ = self._data
        decay = nn.l2(x for x in self._shared if x.ndim > 1)
        for x in self._own:
            # Gains start at 1. Left free, they would grow to undo the decay of the matrices they scale.
            decay += nn.l2([x - float((x.get_value() == 1).all())]) / x.shape[0]
        penalty = self.l2 * decay + nn.asymmetric(self._own, self.sources, self.pulls)
        return Problem(self._data, self.run, nn.squared_error(targets, mask), penalty=penalty)

    def assign(self, weights: Weights) -> None:
        for parameter, array in zip(self.parameters, weights.arrays, strict=True):
            parameter.set_value(array[0])
