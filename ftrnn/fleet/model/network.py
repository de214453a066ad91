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
from ftrnn.fleet.model.hyperparameters import Hyperparameters
from ftrnn.fleet.model.kinds import Kind
from ftrnn.graphs.loop import own_rows
from ftrnn.optimize import Problem

# (inputs, outputs, hidden, systems, rng) -> an object with `parameters`, `start` and `step`
Cell = Callable[[int, int, int, int, np.random.Generator], Any]
LOSSES = {"squared": nn.squared_error, "log_cosh": nn.log_cosh}


@dataclass(frozen=True)
class NetworkSpec:
    """What is needed to build a network."""

    architecture: nn.Architecture | Cell
    kind: Kind
    inputs: int
    outputs: int
    hidden: int = 1
    signals: int = 0  # of the linear states, which the network reads after the inputs

    def build(self, systems: int, rng: np.random.Generator) -> Any:
        sizes = self.inputs + self.signals, self.outputs, self.hidden, systems
        if not isinstance(self.architecture, nn.Architecture):
            return self.architecture(*sizes, rng)
        return self.kind.cell(*sizes, self.architecture, rng)

    def sized(self, chosen: Hyperparameters, signals: int = 0) -> "NetworkSpec":
        design = self.architecture
        if isinstance(design, nn.Architecture) and chosen.factored:
            design = replace(design, transition=nn.Factored())
        if isinstance(design, nn.Architecture) and design.memory:
            design = replace(design, memory=max(design.memory, chosen.longest_time_constant))
        return replace(self, architecture=design, hidden=chosen.hidden, signals=signals)

    def weight_names(self) -> list[str]:
        """In a model file. A user's cell need not name its parameters apart."""
        names = [str(x.name) for x in self.build(1, np.random.default_rng(0)).parameters]
        return [f"weights/{name}" + f".{at}" * (names.count(name) > 1) for at, name in enumerate(names)]

    @property
    def network(self) -> "Network":
        shape = self
        if isinstance(design := self.architecture, nn.Architecture):  # its graphs hold no sizes
            design = replace(design, radius=1.0, memory=float(design.memory > 0))
            shape = NetworkSpec(design, self.kind, 1, 1)
        return _network(shape, threading.get_ident())


@lru_cache(maxsize=32)
def _network(spec: NetworkSpec, thread: int) -> "Network":
    """One for each thread, since training sets its shared variables."""
    return Network(spec.build(2, np.random.default_rng(0)))


@dataclass(frozen=True)
class Ensemble:
    """An ensemble's values. Each array has the member as its first axis; an own one, the system next."""

    arrays: tuple[np.ndarray, ...]
    is_own: tuple[bool, ...]

    @classmethod
    def of(cls, parameters: Sequence[Any]) -> "Ensemble":
        return cls(tuple(x.get_value()[None] for x in parameters), tuple(map(nn.is_per_system, parameters)))

    @classmethod
    def joined(cls, ensembles: Sequence["Ensemble"]) -> "Ensemble":
        arrays = zip(*(ensemble.arrays for ensemble in ensembles), strict=True)
        return cls(tuple(map(np.concatenate, arrays)), ensembles[0].is_own)

    def __len__(self) -> int:
        return len(self.arrays[0])

    def members(self, chosen: Sequence[int] | np.ndarray) -> "Ensemble":
        return replace(self, arrays=tuple(x[chosen] for x in self.arrays))

    @cached_property
    def own(self) -> np.ndarray:
        """(members, systems, Q): each system's own parameters as one vector. Q may be 0."""
        parts = [x.reshape(*x.shape[:2], int(np.prod(x.shape[2:]))) for x in self._own_arrays]
        return np.concatenate(parts, 2) if parts else np.empty((len(self), 1, 0))

    def with_own(self, own: np.ndarray) -> "Ensemble":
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

    @property
    def shared(self) -> list[np.ndarray]:
        return [x for x, is_own in zip(self.arrays, self.is_own, strict=True) if not is_own]

    @property
    def _own_arrays(self) -> list[np.ndarray]:
        return [x for x, is_own in zip(self.arrays, self.is_own, strict=True) if is_own]


class Network:
    """A cell with the graphs that train it, on standardised values."""

    def __init__(self, cell: Any) -> None:
        self.cell, self.parameters = cell, list(cell.parameters)
        self.own = [x for x in self.parameters if nn.is_per_system(x)]
        self.shared = [x for x in self.parameters if not nn.is_per_system(x)]
        self._data = [pt.dmatrix("first"), *map(pt.dtensor3, ("inputs", "outputs", "mask")), pt.lvector()]
        first, inputs, *_, system = self._data
        self.run = nn.Recurrence(cell.step, cell.start, inputs, first=first, system=system)
        if set(own_rows(self.run.trace)) != set(self.own):
            raise InputError("a cell must tag with per_system=True just what it reads as parameter[system].")
        self.l2 = pytensor.shared(np.float64(0), "l2")
        self.sources, self.pulls = (pytensor.shared(np.ones(2), name) for name in ("sources", "pulls"))
        decay = nn.l2(x for x in self.shared if x.ndim > 1)
        for x in self.own:
            # Gains start at 1. Left free, they would grow to undo the decay of the matrices they scale.
            decay += nn.l2([x - float((x.get_value() == 1).all())]) / x.shape[0]
        self._penalty = self.l2 * decay + nn.asymmetric(self.own, self.sources, self.pulls)
        self._problems: dict[str, Problem] = {}

    def problem(self, loss: str) -> Problem:
        if loss not in self._problems:
            *_, outputs, mask, _ = self._data
            self._problems[loss] = Problem(
                self._data, self.run, LOSSES[loss](outputs, mask), penalty=self._penalty
            )
        return self._problems[loss]

    def assign(self, weights: Ensemble) -> None:
        for parameter, array in zip(self.parameters, weights.arrays, strict=True):
            parameter.set_value(array[0])
