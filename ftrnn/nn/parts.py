"""A cell's state is one matrix or several. A cell that wraps another should not have to ask which."""

from typing import Any

from pytensor.tensor import TensorVariable

from ftrnn.graphs.trace import parts_of


class InParts:
    """The same cell, with a state that is always a tuple."""

    def __init__(self, cell: Any) -> None:
        self._cell = cell

    def start(self, first: TensorVariable, system: TensorVariable) -> tuple[TensorVariable, ...]:
        state = self._cell.start(first, system)
        self._has_parts = isinstance(state, tuple | list)
        return tuple(parts_of(state))

    def step(self, parts: tuple, row: TensorVariable, system: TensorVariable) -> tuple[tuple, TensorVariable]:
        state, output = self._cell.step(parts if self._has_parts else parts[0], row, system)
        return tuple(parts_of(state)), output
