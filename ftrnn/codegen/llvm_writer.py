"""Write LLVM assembly in which every float is a vector register of independent SIMD lanes."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

# One cache line. Where the processor's registers are narrower, LLVM splits each of ours into several,
# and one load of a weight then serves them all.
REGISTER_BYTES = 64

Integer = int | str  # a literal, or the name of a value


@dataclass(frozen=True)
class Place:
    """A vector's location in memory, in bytes. If `uniform`, an element is a scalar that all lanes share."""

    base: str
    stride: Integer = REGISTER_BYTES
    offset: int = 0
    uniform: bool = False


class Writer:
    """Collects one function's body, and the declarations that it needs."""

    def __init__(self, precision: Any) -> None:
        self.precision = np.dtype(precision)
        self.lanes = REGISTER_BYTES // self.precision.itemsize
        self.bits = 8 * self.precision.itemsize
        self.scalar = "float" if self.bits == 32 else "double"
        self.register = f"<{self.lanes} x {self.scalar}>"
        self.lines = ["entry:"]
        self.declarations: dict[str, None] = {}  # an ordered set
        self._names, self._block = count(), "entry"

    def value(self, instruction: str) -> str:
        name = f"%v{next(self._names)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def integer(self, operation: str, left: Integer, right: Integer) -> Integer:
        if isinstance(left, int) and isinstance(right, int) and operation in ("add", "mul"):
            return left + right if operation == "add" else left * right
        return self.value(f"{operation} i64 {left}, {right}")

    def moved(self, pointer: str, by: Integer, times: Integer = 1) -> str:
        by = by if times == 1 else self.integer("mul", by, times)
        return pointer if by == 0 else self.value(f"getelementptr i8, ptr {pointer}, i64 {by}")

    def at(self, place: Place, index: Integer, step: int = 1) -> Place:
        """The same vector, from its element `index * step` on."""
        stride = self.integer("mul", place.stride, step)
        if isinstance(index, int) and isinstance(stride, int):
            return replace(place, offset=place.offset + index * stride)
        return replace(place, base=self.moved(place.base, index, stride))

    def load(self, place: Place) -> str:
        kind = self.scalar if place.uniform else self.register
        loaded = self.value(f"load {kind}, {self._pointer(place)}")
        if not place.uniform:
            return loaded
        first = self.value(f"insertelement {self.register} undef, {kind} {loaded}, i32 0")
        everywhere = f"<{self.lanes} x i32> zeroinitializer"
        return self.value(f"shufflevector {self.register} {first}, {self.register} undef, {everywhere}")

    def store(self, place: Place, value: str) -> None:
        self.lines.append(f"store {self.register} {value}, {self._pointer(place)}")

    def copy(self, to: Place, source: Place, length: int, stride: int = 1) -> None:
        self.each(length, lambda i: self.store(self.at(to, i), self.load(self.at(source, i, stride))))

    def prefetch(self, place: Place) -> None:
        self.declarations["declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"] = None
        self.lines.append(
            f"call void @llvm.prefetch.p0(ptr {self.moved(place.base, place.offset)}, i32 0, i32 3, i32 1)"
        )

    def number(self, value: float) -> str:
        bits = struct.pack(">d", float(self.precision.type(value))).hex()
        return f"<{', '.join([f'{self.scalar} 0x{bits}'] * self.lanes)}>"

    def call(self, function: str, kind: str, *arguments: str) -> str:
        self.declarations[f"declare {kind} @{function}({', '.join([kind] * len(arguments))})"] = None
        return self.value(f"call {kind} @{function}({', '.join(f'{kind} {x}' for x in arguments)})")

    def intrinsic(self, name: str, *arguments: str) -> str:
        return self.call(f"llvm.{name}.v{self.lanes}f{self.bits}", self.register, *arguments)

    def each(self, times: Integer, body: Callable[[Integer], object]) -> None:
        self.loop(times, lambda index, _: (body(index), [])[1], [])

    def loop(
        self, times: Integer, body: Callable[[Integer, list[str]], list[str]], registers: Sequence[str]
    ) -> list[str]:
        """`registers = body(index, registers)`, for each index. A run-time count must be at least 1."""
        if isinstance(times, int) and times <= 2:
            for at in range(times):
                registers = body(at, list(registers))
            return list(registers)
        before = self._block
        head = f"loop{next(self._names)}"
        index, *held = (f"%{head}.{at}" for at in range(1 + len(registers)))
        self._begin(head, f"br label %{head}")
        start = len(self.lines)
        results = body(index, held)
        following = self.integer("add", index, 1)
        done = self.integer("icmp eq", following, times)
        joins = [(index, "i64", 0, following)]
        joins += [(x, self.register, *pair) for x, *pair in zip(held, registers, results, strict=True)]  # type: ignore[misc]
        self.lines[start:start] = [
            f"{name} = phi {kind} [{first}, %{before}], [{then}, %{self._block}]"
            for name, kind, first, then in joins
        ]
        self._begin(f"{head}.end", f"br i1 {done}, label %{head}.end, label %{head}")
        return results

    def when(self, condition: Integer, body: Callable[[], object]) -> None:
        label = f"then{next(self._names)}"
        self._begin(label, f"br i1 {condition}, label %{label}, label %{label}.end")
        body()
        self._begin(f"{label}.end", f"br label %{label}.end")

    def _begin(self, block: str, jump: str) -> None:
        self.lines += [jump, f"{block}:"]
        self._block = block

    def _pointer(self, place: Place) -> str:
        return f"ptr {self.moved(place.base, place.offset)}, align {self.precision.itemsize}"
