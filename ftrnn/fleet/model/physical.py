"""A cell that works in the log's units, wrapped so that the rest of the code sees an ordinary one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ftrnn import nn
from ftrnn.data.layout import Layout
from ftrnn.data.output_map import OutputMap, Transforms
from ftrnn.data.scaling import Scaling
from ftrnn.errors import InputError
from ftrnn.fleet.model import physical_defaults as defaults
from ftrnn.fleet.model.limits import MAX_PHYSICAL_PARAMETERS
from ftrnn.fleet.model.network import NetworkSpec
from ftrnn.nn.parts import InParts

_LOG_FLOOR = 20  # standard deviations below the mean, for an output that is learned as its logarithm


def is_physical(builder: Any, inputs: int, outputs: int, hidden: int) -> bool:
    """A function that builds a cell shows it only in what it builds."""
    if isinstance(builder, nn.Architecture) or getattr(builder, "physical", False):
        return not isinstance(builder, nn.Architecture)
    return bool(getattr(builder(inputs, outputs, hidden, 1, np.random.default_rng(0)), "physical", False))


def in_pytensor(function: str, *arguments: Any) -> TensorVariable:
    """For an `OutputMap`."""
    return getattr(pt, {"multiply": "mul", "less": "lt"}.get(function, function))(*arguments)


class Entries(NamedTuple):
    """One for each number of a cell's parameters: a system's own, and then the shared ones."""

    names: np.ndarray
    is_own: np.ndarray
    is_constant: np.ndarray  # otherwise it is a weight of an `nn.MLP`
    is_decayed: np.ndarray  # those weights, and a shared matrix, which may be a learned term written by hand
    is_logarithm: np.ndarray
    scales: np.ndarray  # a model holds each in multiples of this
    stds: np.ndarray  # of the prior, in those multiples
    has_prior: np.ndarray

    @classmethod
    def of(cls, cell: Any) -> "Entries":
        rows = []
        for parameter in _own_first(cell.parameters):
            is_own, is_learned = nn.is_per_system(parameter), getattr(parameter.tag, "learned", False)
            values = parameter.get_value()[0] if is_own else parameter.get_value()
            is_decayed = is_learned or (values.ndim > 1 and not is_own)
            declared = getattr(parameter.tag, "constant", nn.Constant(0))
            for index in np.ndindex(values.shape):
                name = f"{parameter.name}[{','.join(map(str, index))}]" if index else str(parameter.name)
                scale = 1.0 if is_decayed or declared.positive else abs(values[index]) or declared.std or 1.0
                std = defaults.VAGUE_LOGARITHM if declared.positive else defaults.VAGUE
                if declared.std is not None:
                    std = declared.std / (declared.value if declared.positive else scale)
                flags = is_own, not is_learned, is_decayed, declared.positive
                rows.append((name, *flags, scale, std, declared.std is not None))
        if not 0 < len(rows) <= MAX_PHYSICAL_PARAMETERS:
            raise InputError(
                f"a physical cell needs 1 to {MAX_PHYSICAL_PARAMETERS:,} numbers to fit, not {len(rows):,}."
            )
        return cls(*map(np.array, zip(*rows, strict=True)))

    def values(self, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In the cell's units, from what a model holds; and their slopes by that."""
        scaled = held * self.scales
        values = np.where(self.is_logarithm, np.exp(scaled * self.is_logarithm), scaled)
        return values, np.where(self.is_logarithm, values, self.scales)


@dataclass(frozen=True)
class PhysicalDesign:
    """Builds the wrapped cell. Its parameters are all of about one size, as a network's are."""

    builder: Any
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    transform: Transforms
    floors: tuple[float, ...]  # of the outputs, above which their transforms have finite slopes
    is_simulator: bool
    hidden: int
    scales: tuple[float, ...] = ()  # as fitted, whatever first values the builder has by now

    def __call__(self, inputs: int, outputs: int, hidden: int, systems: int, rng: np.random.Generator) -> Any:
        return _Wrapped(self._bare(systems, rng), self)

    @cached_property
    def entries(self) -> Entries:
        found = Entries.of(self._bare(1, np.random.default_rng(0)))
        if not self.scales:
            return found
        return found._replace(scales=np.array(self.scales), stds=found.stds * found.scales / self.scales)

    @property
    def stored_names(self) -> list[str]:
        entries = self.entries
        names = np.where(entries.is_logarithm, np.char.add("log ", entries.names), entries.names)
        return names[entries.is_constant].tolist()

    def _bare(self, systems: int, rng: np.random.Generator) -> Any:
        if isinstance(self.builder, nn.Equations):
            return self.builder.cell(self.inputs, self.outputs, systems, rng, simulator=self.is_simulator)
        return self.builder(len(self.inputs), len(self.outputs), self.hidden, systems, rng)


def wrapped(spec: NetworkSpec, layout: Layout, outputs: Scaling, hidden: int | None) -> NetworkSpec:
    """With a `PhysicalDesign`, if its cell is physical."""
    if not spec.kind.is_physical:
        return spec
    logs, roots = layout.output_map.logs, layout.output_map.roots
    floors = np.exp(logs * (outputs.mean - _LOG_FLOOR * outputs.spread)) * np.where(roots, 1e-30, 1)
    floors = tuple(np.where(logs + roots, floors, -np.inf))
    columns = layout.inputs, layout.outputs, layout.transform
    hidden = hidden or spec.kind.plan.sizes[0]
    design = PhysicalDesign(spec.architecture, *columns, floors, spec.kind.lead > 0, hidden)
    return replace(spec, architecture=design)


def entries_of(spec: NetworkSpec) -> Entries:
    assert isinstance(spec.architecture, PhysicalDesign)
    return spec.architecture.entries


class _Wrapped:
    """Its measured states and its outputs are on the model's scale, which `transform` sets."""

    def __init__(self, cell: Any, design: PhysicalDesign) -> None:
        self._cell, self._design = InParts(cell), design
        self._map = OutputMap.of(design.outputs, design.transform, ())
        self._read: set[Any] = set()
        self._held, scales = {}, design.entries.scales
        for x in _own_first(cell.parameters):
            values, is_own = x.get_value(), nn.is_per_system(x)
            shape = values.shape[is_own:]
            scale, scales = np.split(scales, [int(np.prod(shape))])
            scale = scale.reshape(shape)
            self._held[x] = nn.parameter(values / scale, x.name, per_system=is_own), scale
        self.parameters = [held for held, _ in self._held.values()]

    def start(self, first: TensorVariable, system: TensorVariable) -> tuple[TensorVariable, ...]:
        first = self._map.undone(first, in_pytensor) if self._design.is_simulator else first
        return tuple(self._rescaled(self._cell.start(first, system), system))

    def step(self, state: tuple, row: TensorVariable, system: TensorVariable) -> tuple[tuple, TensorVariable]:
        state, outputs = self._cell.step(state, row, system)
        if self._design.transform:
            outputs = self._map.inward(pt.maximum(outputs, np.array(self._design.floors)), in_pytensor)
        *parts, outputs = self._rescaled([*state, outputs], system)
        for unused in (x for x in self._held if nn.is_per_system(x) and x not in self._read):
            raise InputError(f'each system has a constant "{unused.name}", but the equations do not use it.')
        return tuple(parts), outputs

    def _rescaled(self, graphs: Any, system: TensorVariable) -> list[TensorVariable]:
        values = {}
        for x in ancestors(graphs):
            read: Any = x.owner.inputs[0] if x.owner and x.owner.inputs else None
            if x in self._held and not nn.is_per_system(x):
                values[x] = self._held[x][0] * self._held[x][1]
            elif read in self._held and nn.is_per_system(read):
                if x.ndim != read.ndim - 1 or system not in ancestors([x]):
                    raise InputError(f'a cell must read its parameter "{read.name}" as {read.name}[system].')
                values[x] = self._held[read][0][system] * self._held[read][1]
                self._read.add(read)
        return clone_replace(list(graphs), values)


def _own_first(parameters: Any) -> list[Any]:
    return sorted(parameters, key=lambda x: not nn.is_per_system(x))
