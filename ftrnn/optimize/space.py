"""Parameters as one flat vector: the shared ones, then one block for each system."""

from collections.abc import Collection, Sequence
from copy import copy
from typing import Any

import numpy as np
from pytensor.compile import SharedVariable

from ftrnn.graphs.differentiable import Values


class ParameterSpace:
    """`own` names the parameters whose first axis is the system. Sizes are those of the current values."""

    def __init__(self, parameters: Sequence[SharedVariable], own: Collection[SharedVariable]) -> None:
        self.parameters = list(parameters)
        self.is_own = [parameter in own for parameter in parameters]
        whole = [parameter.get_value(borrow=True).shape for parameter in parameters]
        counts = {shape[0] for shape, is_own in zip(whole, self.is_own, strict=True) if is_own}
        if len(counts) > 1:
            raise ValueError(
                f"the per-system parameters disagree on the number of systems: {sorted(counts)}."
            )
        self.systems = counts.pop() if counts else 0
        # Axes are reversed, as in stacked values, so that slices of the vector need no copy.
        self.shapes = [shape[is_own:][::-1] for shape, is_own in zip(whole, self.is_own, strict=True)]
        self.slices: list[slice] = []
        ends = [0, 0]
        for shape, is_own in zip(self.shapes, self.is_own, strict=True):
            self.slices.append(slice(ends[is_own], ends[is_own] + int(np.prod(shape))))
            ends[is_own] = self.slices[-1].stop
        self.shared_size, self.own_size = ends
        self.local_size = self.shared_size + self.own_size  # all that one example touches
        self.size = self.shared_size + self.systems * self.own_size

    def pooled(self) -> "ParameterSpace":
        """The space of a local vector: one system's parameters, after the shared ones, count as shared."""
        space = copy(self)
        space.slices = [
            slice(x.start + self.shared_size, x.stop + self.shared_size) if is_own else x
            for x, is_own in zip(self.slices, self.is_own, strict=True)
        ]
        space.is_own = [False] * len(self.is_own)
        space.systems = space.own_size = 0
        space.size = space.shared_size = self.local_size
        return space

    def split(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Views of the shared part (1, S) and of the systems' parts (systems, Q)."""
        shared, own = vector[: self.shared_size], vector[self.shared_size :]
        return shared[None], own.reshape(self.systems, self.own_size)

    def pack(self, values: Sequence[np.ndarray]) -> np.ndarray:
        vector = np.empty(self.size)
        for view, value in zip(self.unpack(vector), values, strict=True):
            view[...] = value
        return vector

    def unpack(self, vector: np.ndarray) -> list[np.ndarray]:
        """Views of the vector, one for each parameter in that parameter's shape."""
        return [
            x.transpose(0, *range(x.ndim - 1, 0, -1)) if is_own else x[0, ...].T
            for x, is_own in zip(self._views(*self.split(vector)), self.is_own, strict=True)
        ]

    def local(self, vector: np.ndarray, systems: np.ndarray, precision: Any) -> Values:
        """Stacked values for cases that belong to `systems`."""
        shared, own = self.split(vector)
        return self._views(
            shared.astype(precision), (own[systems] if self.systems else own).astype(precision)
        )

    def rows(self, local: Values, cases: int) -> np.ndarray:
        """Stacked local values as one row a case: (cases, S + Q)."""
        rows = np.empty((cases, self.shared_size + self.own_size), local[0].dtype)
        for view, value in zip(self._views(*np.hsplit(rows, [self.shared_size])), local, strict=True):
            view[...] = value
        return rows

    def add_rows(self, vector: np.ndarray, rows: np.ndarray, systems: np.ndarray) -> None:
        shared, own = self.split(vector)
        shared += rows[:, : self.shared_size].sum(0)
        if self.systems:
            np.add.at(own, systems, rows[:, self.shared_size :].astype(own.dtype))

    def _views(self, *parts: np.ndarray) -> list[np.ndarray]:
        return [
            parts[is_own][:, columns].reshape(len(parts[is_own]), *shape)
            for is_own, columns, shape in zip(self.is_own, self.slices, self.shapes, strict=True)
        ]
