"""Compile a step in the IR, together with its loop over time, to one native function.

Each window has one SIMD lane, and a *block* is as many windows as a register holds. A block runs through all
its steps before the next begins, so that its state stays in the first-level cache.
"""

import ctypes
import math
import platform
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from ftrnn.codegen.form import Operation, Routine, Vector
from ftrnn.codegen.llvm_printer import write_operations, write_product
from ftrnn.codegen.llvm_writer import REGISTER_BYTES, Integer, Place, Writer
from ftrnn.codegen.native import native_function

# The factors of outer products are buffered for this many steps, and then summed as one matrix product.
_BUFFERED_STEPS = 32
_COUNTS = ("blocks", "steps", "weight_blocks", "tape_blocks", "sum_blocks")
_ARRAYS = ("constants", "scratch", "weights", "tape", "sums")
# x86's flags flush-to-zero and denormals-are-zero. Vanishing gradients pass through the subnormal range,
# where many processors are a hundred times slower.
_FLUSH_TO_ZERO = 0x8040


@dataclass(frozen=True)
class TimeLoop:
    """A step's inputs and results, by their role in the loop. Unused `operations` are dropped."""

    operations: Sequence[Operation]
    weights: list[Vector]  # the same at every step
    carried: list[tuple[Vector, Vector]]  # loop-carried state, before a step and after it
    read: list[Vector]  # from a sequence each
    written: list[Vector]  # to a sequence each
    recorded: list[Vector] = field(default_factory=list)  # written to the tape
    recalled: list[Vector] = field(default_factory=list)  # read from the tape of another loop
    summed: list[tuple[Vector, Vector]] = field(default_factory=list)  # outer products, summed over time
    backwards: bool = False

    @cached_property
    def routine(self) -> Routine:
        factors = [x for pair in self.summed for x in pair]
        results = [*(after for _, after in self.carried), *self.written, *self.recorded, *factors]
        return Routine.of(self.operations, results, set(self.recalled))


def lanes_of(precision: Any) -> int:
    return REGISTER_BYTES // np.dtype(precision).itemsize


def aligned(shape: tuple[int, ...], precision: Any) -> np.ndarray:
    """An empty array that starts on a cache line."""
    memory = np.empty(math.prod(shape) * np.dtype(precision).itemsize + REGISTER_BYTES, np.uint8)
    return np.ndarray(shape, precision, memory, -_address(memory) % REGISTER_BYTES)


def _address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


@cache
def _raise_mmap_threshold() -> None:
    """Freeing one large block makes glibc keep freed memory of up to that size, rather than unmap it.

    Tapes are allocated at every update, and their page faults would cost more than the arithmetic.
    """
    np.empty(2**25 - 2**13, np.uint8)


class Kernel:
    """A compiled `TimeLoop`. If `uniform`, all lanes of a block have the same weights.

    Otherwise the `common` ones still do. They are given apart, and read as scalars.
    """

    def __init__(self, loop: TimeLoop, precision: Any, uniform: bool, common: Sequence[Vector] = ()) -> None:
        _raise_mmap_threshold()
        loop = replace(loop, weights=[x for x in loop.weights if x not in common])
        source = _Source(loop, precision, uniform, common)
        self._common_size = sum(x.size for x in common)
        self._function = native_function(source.text, len(_COUNTS), len(source.pointers))
        self._loop = loop
        self._precision = precision
        self._lanes = lanes_of(precision)
        values = [x.values[0] for x in loop.routine.weights]  # type: ignore[index]
        self._constants = np.concatenate([[], *values]).astype(precision)
        self._scratch = source.scratch_bytes
        self._sums = sum(left.size * right.size for left, right in loop.summed)

    def __call__(
        self,
        weights: np.ndarray,
        carried: Sequence[np.ndarray],
        read: Sequence[np.ndarray],
        shape: tuple[int, int],
        tape: np.ndarray | None = None,
        groups: int = 1,
        common: Sequence[np.ndarray] = (),
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """The written sequences, the tape and the sums, for `shape` = (steps, windows).

        - `weights` are (sets, size), or (blocks, size, lanes). A set serves a run of consecutive blocks.
        - `carried` are (size, windows), and are changed in place. Sequences are (steps, size, windows).
        - The tape is (blocks, steps, size, lanes). One with fewer blocks is read cyclically.
        - The sums are (groups, size, lanes), where each group is a run of consecutive blocks.
        """
        loop = self._loop
        steps, windows = shape
        precision = self._precision
        blocks = windows // self._lanes
        if tape is None:
            tape = aligned((blocks, steps, sum(x.size for x in loop.recorded), self._lanes), precision)
        written = [aligned((steps, x.size, windows), precision) for x in loop.written]
        sums = aligned((groups, self._sums, self._lanes), precision)
        sums[...] = 0
        scratch = aligned((self._scratch,), np.uint8)
        constants = np.concatenate([self._constants, *(x.ravel() for x in common)], dtype=precision)
        arguments = self._arguments(shape, constants, scratch, weights, tape, sums, carried, read, written)
        if steps and blocks:
            self._function(*arguments)
        return written, tape, sums

    def bound_step(
        self,
        weights: np.ndarray,
        carried: Sequence[np.ndarray],
        read: Sequence[np.ndarray],
        written: Sequence[np.ndarray],
        tape: np.ndarray,
    ) -> tuple[list[int], list[np.ndarray]]:
        """For machine code that takes one step in place: this function's address, then its arguments.

        Those point into the given arrays and into the returned ones, which must all be kept.
        """
        scratch = aligned((self._scratch,), np.uint8)
        sums = aligned((1, self._sums, self._lanes), self._precision)
        shape = 1, len(tape) * self._lanes
        arguments = self._arguments(
            shape, self._constants, scratch, weights, tape, sums, carried, read, written
        )
        address = ctypes.cast(self._function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]
        return [address, *arguments], [self._constants, scratch, sums]

    def _arguments(
        self,
        shape: tuple[int, int],
        constants: np.ndarray,
        scratch: np.ndarray,
        weights: np.ndarray,
        tape: np.ndarray,
        sums: np.ndarray,
        carried: Sequence[np.ndarray],
        read: Sequence[np.ndarray],
        written: Sequence[np.ndarray],
    ) -> list[int]:
        """Machine code checks nothing, so every array's shape and type are checked here."""
        loop, (steps, windows) = self._loop, shape
        blocks = windows // self._lanes
        size = sum(x.size for x in loop.weights)
        expected = [
            (len(self._constants) + self._common_size,),
            (len(weights), size) if weights.ndim == 2 else (blocks, size, self._lanes),
            (len(tape), steps, sum(x.size for x in loop.recorded + loop.recalled), self._lanes),
            *((before.size, windows) for before, _ in loop.carried),
            *((steps, x.size, windows) for x in (*loop.read, *loop.written)),
        ]
        for array, wanted in zip(
            [constants, weights, tape, *carried, *read, *written], expected, strict=True
        ):
            if array.shape != wanted or array.dtype != self._precision or not array.flags.c_contiguous:
                raise ValueError(f"the time loop needs an array of the shape {wanted}, not {array.shape}.")
        arrays = [constants, scratch, weights, tape, sums, *carried, *read, *written]
        counts = blocks, steps, blocks // len(weights), len(tape), blocks // len(sums)
        return [*counts, *map(_address, arrays)]


class _Source:
    """The LLVM assembly of a `TimeLoop`, as `text`."""

    def __init__(self, loop: TimeLoop, precision: Any, uniform: bool, common: Sequence[Vector]) -> None:
        self._loop = loop
        self._common = common
        self._code = Writer(precision)
        self._uniform = uniform
        self.scratch_bytes = 0
        roles = {"carried": len(loop.carried), "read": len(loop.read), "written": len(loop.written)}
        self.pointers = [*_ARRAYS, *(f"{role}{at}" for role, x in roles.items() for at in range(x))]
        code = self._code
        self._row_bytes = code.integer("mul", "%blocks", REGISTER_BYTES)
        if code.bits == 32 and platform.machine() in ("x86_64", "AMD64"):
            self._flushing_to_zero()
        else:
            code.each("%blocks", self._block)
        arguments = ", ".join([*(f"i64 %{x}" for x in _COUNTS), *(f"ptr %{x}" for x in self.pointers)])
        head = f"define void @run({arguments}) nounwind {{"
        self.text = "\n".join([*code.declarations, head, *code.lines, "ret void", "}"])

    def _flushing_to_zero(self) -> None:
        code, cell = self._code, self._scratch(1)
        code.declarations |= {f"declare void @llvm.x86.sse.{x}mxcsr(ptr)": None for x in ("st", "ld")}
        code.lines.append(f"call void @llvm.x86.sse.stmxcsr(ptr {cell.base})")
        before = code.value(f"load i32, ptr {cell.base}")

        def assign(value: str) -> None:
            code.lines += [
                f"store i32 {value}, ptr {cell.base}",
                f"call void @llvm.x86.sse.ldmxcsr(ptr {cell.base})",
            ]

        assign(code.value(f"or i32 {before}, {_FLUSH_TO_ZERO}"))
        code.each("%blocks", self._block)
        assign(before)

    def _scratch(self, size: int) -> Place:
        self.scratch_bytes += size * REGISTER_BYTES
        return Place("%scratch", offset=self.scratch_bytes - size * REGISTER_BYTES)

    def _record(self, start: Place, index: Integer, vectors: Sequence[Vector]) -> dict[Vector, Place]:
        """The vectors' places in record `index` of an array of records, with one field for each vector."""
        offsets = np.cumsum([0, *(x.size for x in vectors)]).tolist()
        item = self._code.at(start, index, offsets[-1])
        return {x: self._code.at(item, offset) for x, offset in zip(vectors, offsets, strict=False)}

    def _lanes(self, pointer: str, block: Integer, step: Integer = 0, size: int = 0) -> Place:
        """A block's part of an array whose last axis is the windows."""
        return self._code.at(
            Place(self._code.moved(pointer, block, REGISTER_BYTES), self._row_bytes), step, size
        )

    def _block(self, block: Integer) -> None:
        code, loop = self._code, self._loop
        numbers = Place("%constants", code.precision.itemsize, uniform=True)
        weights = replace(numbers, base="%weights") if self._uniform else Place("%weights")
        fixed = self._record(numbers, 0, [*loop.routine.weights, *self._common])
        fixed |= self._record(weights, code.integer("udiv", block, "%weight_blocks"), loop.weights)
        state = [self._scratch(before.size) for before, _ in loop.carried]
        outside = [self._lanes(f"%carried{at}", block) for at in range(len(state))]
        for inner, outer, (before, _) in zip(state, outside, loop.carried, strict=True):
            code.copy(inner, outer, before.size)
        taped = code.integer("mul", code.integer("urem", block, "%tape_blocks"), "%steps")
        group = code.integer("udiv", block, "%sum_blocks")
        code.each("%steps", lambda count: self._step(block, count, taped, group, fixed, state))
        for inner, outer, (before, _) in zip(state, outside, loop.carried, strict=True):
            code.copy(outer, inner, before.size)

    def _step(
        self,
        block: Integer,
        count: Integer,
        taped: Integer,
        group: Integer,
        fixed: dict[Vector, Place],
        state: list[Place],
    ) -> None:
        code, loop = self._code, self._loop
        remaining = code.integer("sub", code.integer("sub", "%steps", 1), count)
        time = remaining if loop.backwards else count
        tape = self._record(Place("%tape"), code.integer("add", taped, time), loop.recorded + loop.recalled)
        if loop.recalled:  # the hardware prefetcher misses this access pattern
            size = sum(x.size for x in loop.recalled)
            next_record = code.at(tape[loop.recalled[0]], -size if loop.backwards else size)
            code.each(size, lambda at: code.prefetch(code.at(next_record, at)))
        factors = list(dict.fromkeys(x for pair in loop.summed for x in pair))
        buffer = self._scratch(_BUFFERED_STEPS * sum(x.size for x in factors))
        slot = code.integer("urem", count, _BUFFERED_STEPS)

        # To save a copy, each vector is computed or loaded directly into the first of its destinations.
        destinations = [
            *(tape.items() if loop.recorded else []),
            *self._record(buffer, slot, factors).items(),
        ]
        destinations += [(after, place) for (_, after), place in zip(loop.carried, state, strict=True)]
        places = dict(reversed(destinations)) | fixed | (tape if loop.recalled else {})
        destinations += [
            (x, self._lanes(f"%written{at}", block, time, x.size)) for at, x in enumerate(loop.written)
        ]

        def place(vector: Vector) -> Place:
            places[vector] = places.get(vector) or self._scratch(vector.size)
            return places[vector]

        fetched = [(before, place) for (before, _), place in zip(loop.carried, state, strict=True)]
        fetched += [(x, self._lanes(f"%read{at}", block, time, x.size)) for at, x in enumerate(loop.read)]
        for vector, source in fetched:
            if places.get(vector) in state:  # that would overwrite a part of the state not yet read
                del places[vector]
            code.copy(place(vector), source, vector.size)
        write_operations(code, loop.routine.operations, place, set(loop.routine.results))
        for vector, target in destinations:
            if place(vector) != target:
                code.copy(target, place(vector), vector.size)
        if factors:
            room = code.integer("sub", _BUFFERED_STEPS - 1, slot)
            full_or_last = code.integer("icmp eq", code.integer("mul", room, remaining), 0)
            code.when(full_or_last, lambda: self._sum(buffer, factors, code.integer("add", slot, 1), group))

    def _sum(self, buffer: Place, factors: list[Vector], steps: Integer, group: Integer) -> None:
        places = self._record(buffer, 0, factors)
        width = sum(x.size for x in factors)
        totals = [Vector("sum", left.size * right.size) for left, right in self._loop.summed]
        sums = self._record(Place("%sums"), group, totals).values()
        for (left, right), total in zip(self._loop.summed, sums, strict=True):
            matrices = (places[left], 1, width), (places[right], width, 1)
            write_product(self._code, total, *matrices, (left.size, steps, right.size), add=True)
