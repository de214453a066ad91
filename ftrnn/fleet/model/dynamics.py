"""The fitted step: (state, inputs, own parameters) -> (state, outputs), in the log's units.

Predictions, free runs, adaptation, streams, exports and users' graphs all run this graph.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace
from pytensor.tensor import TensorVariable

from ftrnn import nn
from ftrnn.codegen.form import Routine, Vector
from ftrnn.data.episodes import Past
from ftrnn.data.record import Record
from ftrnn.data.scaling import Scaling, Scalings
from ftrnn.fleet.model.kinds import Kind
from ftrnn.fleet.model.linear_states import BesideUnits, LinearStates
from ftrnn.fleet.model.network import Ensemble, Network, NetworkSpec
from ftrnn.graphs.differentiable import Values
from ftrnn.graphs.linearised import linearise
from ftrnn.graphs.loop import Loop, routine_of
from ftrnn.graphs.stacked import stack, stepping
from ftrnn.graphs.trace import Start, Step
from ftrnn.nn.parts import InParts

ANY_SYSTEM = np.zeros(1, np.int64)  # own parameters are given as values, so the index is not used

_CHUNK = 20_000  # steps of all windows, whose outputs are held at once
_WINDOWS_AT_ONCE = 1024
_COPIED_CELLS = 20_000_000  # of the inputs, which are laid out once for each member and case
_PUSHED_STEPS = 400_000  # at once, over all directions of a Jacobian


def scaled(cell: Any, kind: Kind, scalings: Scalings) -> tuple[Start, Step]:
    """A cell's start and step in the log's units. Its state stays as the cell has it."""
    if kind.is_physical:
        return cell.start, cell.step

    def start(first: TensorVariable, system: TensorVariable) -> Any:
        return cell.start(kind.first_of(*scalings).apply(first), system)

    def step(state: Any, row: TensorVariable, system: TensorVariable) -> tuple[Any, TensorVariable]:
        state, outputs = cell.step(state, scalings.inputs.apply(row), system)
        return state, scalings.outputs.undo(outputs)

    return start, step


def in_physical_units(cell: Any, kind: Kind, scalings: Scalings, first: Any, inputs: Any) -> nn.Recurrence:
    start, step = scaled(cell, kind, scalings)
    return nn.Recurrence(step, start, inputs, first=first)


class _MeanCell:
    """An ensemble as one cell, so that a user's graph holds one operation. Its state is all the members'."""

    def __init__(self, cell: Any, arrays: list[TensorVariable], members: int) -> None:
        self._cell = InParts(cell)
        self._values = [
            dict(zip(cell.parameters, (x[at] for x in arrays), strict=True)) for at in range(members)
        ]

    def start(self, first: TensorVariable, system: TensorVariable) -> tuple[TensorVariable, ...]:
        started = self._cell.start(first, system)
        return tuple(x for values in self._values for x in graph_replace(list(started), values, strict=False))

    def step(self, state: tuple, row: TensorVariable, system: TensorVariable) -> tuple[tuple, TensorVariable]:
        count, stepped, outputs = len(state) // len(self._values), [], []
        for at, values in enumerate(self._values):
            moved, output = self._cell.step(state[at * count : (at + 1) * count], row, system)
            *parts, output = graph_replace([*moved, output], values, strict=False)
            stepped += parts
            outputs.append(output)
        return tuple(stepped), sum(outputs[1:], outputs[0]) / len(outputs)


@dataclass(frozen=True)
class Dynamics:
    """Its methods take `own` (members, cases, Q). A case is a system, or a draw of its parameters."""

    spec: NetworkSpec
    scalings: Scalings
    weights: Ensemble
    linear: LinearStates | None = None
    by_shared: bool = False  # see `unshared`

    @property
    def of_windows(self) -> "Dynamics":
        """The step for windows of a `widened` record, which start from the linear states' exact values."""
        if self.linear is None:
            return self
        spec = replace(self.spec, inputs=self.spec.inputs + self.spec.signals, signals=0)
        return Dynamics(spec, self.linear.widened_scalings(self.scalings), self.weights)

    def member(self, at: int) -> "Dynamics":
        return replace(self, weights=self.weights.members([at]))

    @property
    def unshared(self) -> "Dynamics":
        """The same step, whose `own` is a system's own parameters and then the shared ones."""
        systems, arrays = self.weights.own.shape[1], self.weights.split(self.weights.own)
        arrays += [x[:, None].repeat(systems, 1) for x in self.weights.shared]
        return replace(self, weights=Ensemble(tuple(arrays), (True,) * len(arrays)), by_shared=True)

    def widened(self, record: Record) -> Record:
        return record if self.linear is None else self.linear.widened(record, self.scalings.inputs)

    def usual_windows(self, windows: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """First rows and held inputs, drawn with the training logs' means and spreads."""
        rng, (inputs, outputs) = np.random.default_rng(0), self.scalings
        held = inputs.undo(rng.standard_normal((windows, len(inputs.mean))))
        first = self.spec.kind.first_of(held, outputs.undo(rng.standard_normal((windows, len(outputs.mean)))))
        return first, held[:, None].repeat(steps, 1)

    def mean_cell(self, own: np.ndarray) -> Any:
        """The members' mean as one cell, with a copy of the weights. Its systems are the cases."""
        arrays = [pytensor.shared(x) for x in self.weights.with_own(own).arrays]
        cell = _MeanCell(self.spec.build(1, np.random.default_rng(0)), arrays, len(self.weights))
        if self.linear is None:
            return cell
        return BesideUnits(cell, LinearStates(*map(pytensor.shared, vars(self.linear).values())))

    def graph(self, own: np.ndarray, first: Any, inputs: Any) -> TensorVariable:
        """The members' mean for one case, from (windows, columns) and (windows, steps, inputs)."""
        scalings = Scalings(*(Scaling(*map(pytensor.shared, (x.mean, x.spread))) for x in self.scalings))
        return in_physical_units(self.mean_cell(own), self.spec.kind, scalings, first, inputs).outputs

    @property
    def loop(self) -> Loop:
        """The same graph on the fast path. Its derivatives are by the own parameters."""
        return _loop(self.spec.network, self.spec.kind, self.linear is not None, self.by_shared)

    def local(self, own: np.ndarray) -> Values:
        """The values that `loop` takes, with every pair of a member and a case stacked."""
        repeats = own.shape[1] if len(own) > 1 else 1
        shared = [x.repeat(repeats, 0) for x in self.weights.shared]
        scalings = [x[None] for scaling in self.scalings for x in (scaling.mean, scaling.spread)]
        linear = [] if self.linear is None else [x[None] for x in vars(self.linear).values()]
        values = [*self.weights.split(np.concatenate(own)), *shared, *scalings, *linear]
        return [np.ascontiguousarray(stack(x)) for x in values]

    def start(self, local: Values, first: np.ndarray, past: Past | None = None) -> Values:
        """The state before windows with these `first` rows, or before one window that has a `past`."""
        loop = self.loop
        first = first if past is None else past.inputs[:1]
        state = loop.start.function.value(*loop.start.given(local, ANY_SYSTEM), stack(first[None]))
        if past is None:
            return state
        if self.linear is not None:
            state = [*state[:-1], past.linear_states[None, :, None]]
        with stepping():
            return loop.run(loop.step.given(local, ANY_SYSTEM), state, stack(past.inputs[None, None]))[0]

    def run_each(self, own: np.ndarray, first: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """(members, windows, steps, outputs), where each window is a case with parameters of its own."""

        def cases(values: np.ndarray) -> np.ndarray:
            return stack(np.concatenate([values] * len(own))[:, None])

        with stepping():
            outputs = self.loop.outputs(self.local(own), ANY_SYSTEM, cases(first), cases(inputs))
        return stack(outputs).reshape(len(own), *inputs.shape[:2], self.spec.outputs)

    def run_all(
        self, own: np.ndarray, first: np.ndarray, inputs: np.ndarray, past: Past | None = None
    ) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
        """Every case on every window, in pieces (members, cases, windows, steps, outputs) by place."""
        loop, local, (windows, steps, _) = self.loop, self.local(own), inputs.shape
        given = loop.step.given(local, ANY_SYSTEM)
        width, copies = min(windows, _WINDOWS_AT_ONCE), own.shape[0] * own.shape[1] * max(inputs.shape[2], 1)
        length = max(min(_CHUNK, _COPIED_CELLS // copies) // width, 1)
        for window in range(0, windows, width):
            across = slice(window, window + width)
            state = self.start(local, first[across], past)
            for step in range(0, steps, length):
                along = slice(step, step + length)
                with stepping():
                    state, outputs = loop.run(given, state, stack(inputs[None, across, along]))
                outputs = stack(outputs)
                if len(outputs) == 1:  # nothing differs between the cases
                    outputs = outputs.repeat(own.shape[0] * own.shape[1], 0)
                yield (across, along), outputs.reshape(*own.shape[:2], *outputs.shape[1:])

    def jacobian(
        self,
        own: np.ndarray,
        first: np.ndarray,
        inputs: np.ndarray,
        directions: np.ndarray,
        first_directions: np.ndarray | None = None,
        places: tuple = (),
    ) -> tuple[np.ndarray, np.ndarray]:
        """One member's outputs at `own` (Q,), and on a last axis their change along each direction.

        A direction is a change of `own`, with one of the first row if those are given. `places` indexes
        (windows, steps, outputs), to keep only some. Each direction is a case of one forward-mode pass.
        """
        first, inputs = (np.ascontiguousarray(stack(x[None])) for x in (first, inputs))
        at_once = max(1, _PUSHED_STEPS // (inputs.shape[2] * inputs.shape[3]))
        with stepping():
            run = linearise(self.loop, self.local(own[None, None]), ANY_SYSTEM, first, inputs)
            outputs = stack(run.outputs)[0][places]
            changes = np.zeros((*outputs.shape, len(directions)))
            for some in (slice(at, at + at_once) for at in range(0, len(directions), at_once)):
                moved = None if first_directions is None else first_directions[some, :, None]
                moved = None if moved is None else moved.repeat(first.shape[2], 2)
                pushed, _ = run.push(self.tangents(directions[some]), first=moved)
                changes[..., some] = np.moveaxis(stack(pushed)[:, *places], 0, -1)
        return outputs, changes

    def tangents(self, directions: np.ndarray) -> Values:
        """Changes (K, Q) of the own parameters, as `loop` takes them."""
        return [np.ascontiguousarray(stack(x)) for x in self.weights.split(directions)]

    def lowered(self, own: np.ndarray) -> tuple[Vector, Routine, list[Vector], Vector, Routine]:
        """One case for the printers: the first row and the start; the state's parts, the row and the step."""
        spec, members, loop, given = self.spec, len(self.weights), self.loop, (self.local(own), ANY_SYSTEM)
        first, row = Vector("x", spec.kind.first_of(spec.inputs, spec.outputs)), Vector("x", spec.inputs)
        start = routine_of(loop.start, loop.start.given(*given), [first], members, "a")
        parts = [Vector(f"state{at}", x.size) for at, x in enumerate(start.results)]
        step = routine_of(loop.step, loop.step.given(*given), [*parts, row], members, "b")
        return first, start, parts, row, step


@lru_cache(maxsize=32)
def _loop(network: Network, kind: Kind, has_linear_states: bool, by_shared: bool) -> Loop:
    moments = [pytensor.shared(np.ones(2)) for _ in range(4)]
    scalings = Scalings(Scaling(*moments[:2]), Scaling(*moments[2:]))
    linear = [pytensor.shared(np.ones((2,) * axes)) for axes in (1, 2, 1, 2, 2, 1) if has_linear_states]
    cell = BesideUnits(network.cell, LinearStates(*linear)) if linear else network.cell
    run = in_physical_units(cell, kind, scalings, pt.dmatrix("first"), pt.dtensor3("inputs"))
    varying, fixed = (network.own + network.shared, []) if by_shared else (network.own, network.shared)
    return Loop(run.trace, varying, [*fixed, *moments, *linear], np.float64)
