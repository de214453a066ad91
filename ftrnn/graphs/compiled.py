"""Run the compiled loop over time on stacked values: the forward pass, its pushforward and its pullback."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from pytensor.graph import Variable

from ftrnn.codegen import native
from ftrnn.codegen.form import UnsupportedError
from ftrnn.codegen.time_loop import Kernel, TimeLoop
from ftrnn.graphs.dependence import is_length
from ftrnn.graphs.differentiable import Cotangents, Values
from ftrnn.graphs.lanes import Lanes
from ftrnn.graphs.program import LoweredStep, Sizes
from ftrnn.graphs.step_graphs import StepGraphs

# With more weights than this, their gradients outgrow the processor's cache, and NumPy's BLAS is faster.
MAX_WEIGHTS = 40_000


class ProgramCache:
    """Holds a step's `Program` for each set of sizes, since sizes are compiled in."""

    def __init__(
        self,
        graphs: StepGraphs,
        trained: int,
        untrained: Sequence[Variable],
        precision: Any,
        warn: Callable[[str], None],
    ) -> None:
        self._graphs = graphs
        self._trained = trained
        self._precision = precision
        self._lengths = [x.type.dtype == "int64" and is_length(x) for x in untrained]
        self._cache: dict[Sizes, Program | None] = {}
        self._warn = warn

    def fitting(self, given: Values, state: Values, data: np.ndarray) -> "Program | None":
        """The program for these arguments' shapes, or None if the step is to run in NumPy."""
        if not native.is_enabled() or sum(x[0].size for x in given) > MAX_WEIGHTS:
            return None
        shapes = [x.shape[1:] for x in given]
        rest = zip(given[self._trained :], self._lengths, strict=True)
        sizes = Sizes(
            tuple(x.shape[1] for x in state),
            tuple(shapes[: self._trained]),
            data.shape[1],
            tuple(shapes[self._trained :]),
            tuple(tuple(x[0].ravel().tolist()) if known else None for x, known in rest),
        )
        if sizes not in self._cache:
            try:
                step = LoweredStep(self._graphs, sizes)
            except UnsupportedError as error:
                self._cache[sizes] = None
                self._warn(f"the step uses {error.operation}")
            else:
                self._cache[sizes] = Program(step, sizes, self._precision, self._warn)
        return self._cache[sizes]


class Program:
    """A step's time loops at one set of sizes. Each is compiled to a `Kernel` on first use."""

    def __init__(self, step: LoweredStep, sizes: Sizes, precision: Any, warn: Callable[[str], None]) -> None:
        self.sizes = sizes
        self.precision = precision
        self._step = step
        self._warn = warn
        self._loops: dict[tuple, Any] = {}
        self._kernels: dict[tuple, Kernel] = {}

    @cached_property
    def differentiable(self) -> bool:
        try:
            return bool(self._step.tape and self._step.push(1, by_data=True))
        except UnsupportedError as error:
            self._warn(f"the step's derivative uses {error.operation}")
            return False

    def loop(self, name: str, *options: Any) -> Any:
        """The cached result of the `LoweredStep`'s `forward`, `push` or `pull`."""
        if (name, *options) not in self._loops:
            self._loops[name, *options] = getattr(self._step, name)(*options)
        return self._loops[name, *options]

    def kernel(self, loop: TimeLoop, lanes: Lanes, common: tuple[int, ...] = ()) -> Kernel:
        key = id(loop), lanes.uniform, common
        if key not in self._kernels:
            self._kernels[key] = Kernel(
                loop, self.precision, lanes.uniform, [loop.weights[x] for x in common]
            )
        return self._kernels[key]

    def with_weights(self, loop: TimeLoop, lanes: Lanes, weights: Values) -> Callable[..., Any]:
        """The kernel with these bound. A copy of a weight for each lane would soon outgrow the cache."""
        common = () if lanes.uniform else tuple(at for at, x in enumerate(weights) if len(x) == 1)
        table = lanes.table([x for at, x in enumerate(weights) if at not in common])
        return partial(self.kernel(loop, lanes, common), table, common=[weights[at] for at in common])

    def weights(self, given: Values) -> Values:
        """The given values that a kernel reads. Those that are array lengths are compiled in instead."""
        lengths = [None] * len(self.sizes.trained) + list(self.sizes.lengths)
        return [x for x, length in zip(given, lengths, strict=True) if length is None]

    def run(self, given: Values, state: Values, data: np.ndarray, emitted: int) -> tuple[Values, Values]:
        return self.forward(Lanes.of([*given, *state, data], self.precision), given, state, data, emitted)[:2]

    def forward(
        self,
        lanes: Lanes,
        given: Values,
        state: Values,
        data: np.ndarray,
        emitted: int,
        recording: bool = False,
    ) -> tuple[Values, Values, np.ndarray]:
        """The last state, the first `emitted` sequences and, if `recording`, the tape."""
        carried = [lanes.pack(x[:, :, None], copy=True)[0] for x in state]
        kernel = self.with_weights(self.loop("forward", emitted, recording), lanes, self.weights(given))
        written, tape, _ = kernel(carried, [lanes.pack(data)], (data.shape[2], lanes.total))
        return [lanes.unpack(x[None])[:, :, 0] for x in carried], [lanes.unpack(x) for x in written], tape


class CompiledSweep:
    """A forward sweep whose tape serves any number of Jacobian products."""

    def __init__(
        self, program: Program, given: Values, state: Values, data: np.ndarray, emitted: int
    ) -> None:
        self._program = program
        self._weights = program.weights(given)
        self._steps = data.shape[2]
        self._lanes = Lanes.of([*given, *state, data], program.precision)
        _, self.sequences, self._tape = program.forward(
            self._lanes, given, state, data, emitted, recording=True
        )

    def push(self, weights: Values, state: Values, data: np.ndarray | None, emitted: int) -> Values:
        """As `Sweep.push`."""
        read = [] if data is None else [data]
        lanes = self._lanes.widened([*weights, *state, *read])
        loop = self._program.loop("push", emitted, bool(read))
        written, _, _ = self._program.with_weights(loop, lanes, [*self._weights, *weights])(
            [lanes.pack(x[:, :, None], derivative=True, copy=True)[0] for x in state],
            [lanes.pack(x, derivative=True) for x in read],
            (self._steps, lanes.total),
            self._tape,
        )
        return [lanes.unpack(x) for x in written]

    def pull(self, sequences: Values, each: bool = False, by_data: bool = False) -> Cotangents:
        """As `Sweep.pull`."""
        program = self._program
        lanes = self._lanes.widened(sequences)
        loop, terms = program.loop("pull", len(sequences), by_data)
        carried = [np.zeros((size, lanes.total), program.precision) for size in program.sizes.state]
        written, _, sums = program.with_weights(loop, lanes, self._weights)(
            carried,
            [lanes.pack(x, derivative=True) for x in sequences],
            (self._steps, lanes.total),
            self._tape,
            lanes.groups(each),
        )
        totals = lanes.totals(sums, each)
        weights = []
        starts = np.cumsum([0, *(left.size * right.size for left, right in loop.summed)])
        for shape, summands in zip(program.sizes.trained, terms, strict=True):
            parts = [
                totals.take(starts[product] + indices, 1).reshape(-1, *shape) for product, indices in summands
            ]
            weights.append(
                sum(parts[1:], parts[0]) if parts else np.zeros((len(totals), *shape), totals.dtype)
            )
        state = [lanes.unpack(x[None])[:, :, 0] for x in carried]
        return Cotangents(state, weights, lanes.unpack(written[0]) if by_data else None)
