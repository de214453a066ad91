"""Fitted systems as one symbolic cell, for a user's own recurrence."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.raise_op import Assert
from pytensor.tensor import TensorVariable

from ftrnn.data.scaling import Scaling, Scalings
from ftrnn.errors import InputError
from ftrnn.fleet.model.dynamics import scaled
from ftrnn.fleet.model.physical import in_pytensor
from ftrnn.fleet.model.system import System


class FittedCell:
    """What `cell` returns. Values are matrices with a row for each window, in the log's units.

    Their columns are in the model's order. The state is a tuple of such matrices.

    Parameters
    ----------
    systems
        Those that were named.
    """

    def __init__(self, systems: Sequence[System]) -> None:
        dynamics, self._layout, self._kind = systems[0].dynamics, systems[0].layout, systems[0].kind
        self._is_single = len(systems) == 1
        self._cell = dynamics.mean_cell(np.concatenate([x.own for x in systems], 1))
        self._inputs = Scaling(*map(pytensor.shared, vars(dynamics.scalings.inputs).values()))
        outputs = zip(*(vars(x.dynamics.scalings.outputs).values() for x in systems), strict=True)
        self._outputs = [pytensor.shared(np.array(x)) for x in outputs]

    def start(self, first: Any, system: Any = 0) -> tuple[TensorVariable, ...]:
        """The state before the first step.

        Parameters
        ----------
        first
            A simulator's first states, or a soft sensor's first inputs.
        system
            An index into the names, if there are several.
        """
        layout, (start, _), index = self._layout, *self._of(system)
        first = checked_tensor(
            first, "the first row", ("windows",), self._kind.first_of(layout.inputs, layout.outputs)
        )
        return start(layout.output_map.inward(first, in_pytensor) if self._kind.lead else first, index)

    def step(self, state: Any, inputs: Any, system: Any = 0) -> tuple[tuple, TensorVariable]:
        """The next state and the outputs. A simulator's outputs are its states after these inputs.

        Parameters
        ----------
        state
            As `start` or the last step gave it.
        inputs
            Those of one step.
        system
            As for `start`.
        """
        (_, step), index = self._of(system)
        state, outputs = step(
            tuple(state), checked_tensor(inputs, "a step's inputs", ("windows",), self._layout.inputs), index
        )
        return state, self._layout.output_map.outward(outputs, in_pytensor)

    def _of(self, system: Any) -> tuple[Any, TensorVariable]:
        index = pt.as_tensor(np.int64(0) if self._is_single else system)
        scalings = Scalings(self._inputs, Scaling(*(x[index] for x in self._outputs)))
        return scaled(self._cell, self._kind, scalings), index


def checked_tensor(value: Any, what: str, axes: tuple[str, ...], columns: Sequence[str]) -> TensorVariable:
    tensor = pt.as_tensor(value).astype("float64")
    if tensor.ndim != len(axes) + 1 or tensor.type.shape[-1] not in (None, len(columns)):
        raise InputError(
            f"{what} must have the shape ({', '.join(axes)}, {len(columns)}), not {tensor.type.shape}. "
            f"The columns are: {', '.join(columns)}."
        )
    # One column would otherwise be broadcast to all of them, in silence.
    return Assert(f"{what} must have {len(columns)} columns")(tensor, pt.eq(tensor.shape[-1], len(columns)))
