"""Descriptors inside the network: while it trains, each own parameter is a plane in them plus a departure.

The plane's slopes are shared, so the other shared weights learn to make use of what descriptors can tell.
Afterwards the two parts are added up, and the network is like any other.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ftrnn import nn
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.network import LOSSES, Network
from ftrnn.nn.parts import InParts
from ftrnn.optimize import Problem


class DescribedNetwork:
    """It trains the `network`'s own variables, whose own parameters then hold the departures."""

    def __init__(self, network: Network, loss: str) -> None:
        self._cell, self._table = InParts(network.cell), pytensor.shared(np.zeros((2, 2)), "descriptors")
        self._slopes = {x: nn.parameter(np.zeros((2,) * x.ndim), f"{x.name}.slopes") for x in network.own}
        self.parameters = [*network.parameters, *self._slopes.values()]
        plain = network.problem(loss)
        first, inputs, outputs, mask, system = plain.inputs
        run = nn.Recurrence(self._step, self._start, inputs, first=first, system=system)
        penalty = plain.penalty + defaults.SLOPE_PULL * network.pulls.mean() * nn.l2(self._slopes.values())
        self.problem = Problem(plain.inputs, run, LOSSES[loss](outputs, mask), penalty=penalty)

    def take_apart(self, table: np.ndarray) -> None:
        """Move into the plane what it explains of the own parameters. `table` has a row for each system."""
        self._table.set_value(table)
        for own, slopes in self._slopes.items():
            values = own.get_value()
            slopes.set_value(np.tensordot(np.linalg.pinv(table, 1e-3), values - values.mean(0), 1))
        self._add_plane(-1)

    def put_together(self) -> None:
        self._add_plane(1)

    def _add_plane(self, sign: int) -> None:
        for own, slopes in self._slopes.items():
            own.set_value(
                own.get_value() + sign * np.tensordot(self._table.get_value(), slopes.get_value(), 1)
            )

    def _start(self, first: TensorVariable, system: TensorVariable) -> tuple[TensorVariable, ...]:
        return tuple(self._described(self._cell.start(first, system), system))

    def _step(
        self, state: tuple, row: TensorVariable, system: TensorVariable
    ) -> tuple[tuple, TensorVariable]:
        state, outputs = self._cell.step(state, row, system)
        *parts, outputs = self._described([*state, outputs], system)
        return tuple(parts), outputs

    def _described(self, graphs: Sequence[TensorVariable], system: TensorVariable) -> list[TensorVariable]:
        """With the plane added wherever they read `parameter[system]`."""
        whole = {
            own: own[system] + (pt.shape_padright(self._table[system], own.ndim - 1) * slopes).sum(0)
            for own, slopes in self._slopes.items()
        }
        reads = [x for x in ancestors(graphs) if x.owner and x.owner.inputs and x.owner.inputs[0] in whole]
        return clone_replace(list(graphs), {x: whole[x.owner.inputs[0]] for x in reads})


_derived = lru_cache(maxsize=32)(DescribedNetwork)


@contextmanager
def to_train(network: Network, loss: str, table: np.ndarray | None) -> Iterator[tuple[Problem, list[Any]]]:
    """The problem and its parameters, with the descriptors of the `table` inside if there is one."""
    if table is None:
        yield network.problem(loss), network.parameters
        return
    described = _derived(network, loss)
    described.take_apart(table)
    yield described.problem, described.parameters
    described.put_together()
