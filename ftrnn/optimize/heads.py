"""A model that is an expression of one recurrence, such as its last outputs: the loop, and then a *head*."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.tensor import TensorVariable

from ftrnn.graphs.dependence import shared_variables
from ftrnn.graphs.differentiable import Differentiable, Values
from ftrnn.graphs.linearised import LinearisedLoop
from ftrnn.optimize.batches import Tile
from ftrnn.optimize.passes import Linearised, RecurrentPass, one_example_a_case


class HeadPass:
    """`graphs` are the model's output, and any hidden units of the user's choice.

    They read the problem's inputs, shared variables, and `sequences`: placeholders for the loop's outputs
    and maybe its hidden units.
    """

    def __init__(
        self,
        loop: RecurrentPass,
        sequences: Sequence[TensorVariable],
        inputs: Sequence[TensorVariable],
        graphs: Sequence[TensorVariable],
        varying: Sequence[SharedVariable],
        fixed: Sequence[SharedVariable],
        precision: Any,
    ) -> None:
        self.own, self._loop, self._hidden = loop.own, loop, len(sequences) > 1
        read, local = shared_variables(graphs), [*varying, *fixed]
        self._read = [at for at, x in enumerate(local) if x in read]
        self._trained = [at for at in self._read if at < len(varying)]
        given = [local[at] for at in self._read]
        count = len(self._trained)
        self._head = Differentiable(
            [*sequences, *given[:count]], [*given[count:], *inputs], graphs, precision
        )

    def outputs(self, local: Values, tile: Tile) -> np.ndarray:
        sequences = self._loop.sequences(local, tile, self._hidden)
        return self._head.value(*sequences, *(local[at] for at in self._read), *tile.data)[0]

    def linearise(self, local: Values, tile: Tile) -> Linearised:
        run = self._loop.linearise(local, tile, self._hidden)
        return _LinearisedHead(run, self._head, [local[at] for at in self._read], self._trained, tile.data)

    def linearise_tangent(self, local: Values, tile: Tile) -> Linearised:
        raise NotImplementedError("second derivatives go through the whole graph.")


class _LinearisedHead:
    def __init__(
        self, run: LinearisedLoop, head: Differentiable, given: Values, trained: list[int], data: Values
    ) -> None:
        self._run, self._head, self._given, self._trained, self._data = run, head, given, trained, data
        self._sequences = [run.outputs, *run.hidden]
        (self.outputs, *self._chosen), self._saved = head.linearise(*self._sequences, *given, *data)

    def push(self, tangents: Values, hidden: bool = False) -> tuple[np.ndarray, Values]:
        outputs, units = self._run.push(tangents, bool(self._run.hidden) or (hidden and not self._chosen))
        changes = [outputs, *units][: len(self._sequences)]
        outputs, *chosen = self._head.push(*self._saved, *changes, *(tangents[at] for at in self._trained))
        return outputs, (chosen or units) if hidden else []

    def pull(self, outputs: np.ndarray, hidden: Values = ()) -> Values:
        pulled = self._head.pull(*self._saved, *self._cotangents(outputs, hidden))
        return self._through_loop(self._run.pull, pulled[: len(self._sequences)], pulled, hidden)

    def pull_each(self, outputs: np.ndarray, hidden: Values = ()) -> Values:
        alone = [
            *map(one_example_a_case, self._sequences),
            *self._given,
            *map(one_example_a_case, self._data),
        ]
        cotangents = map(one_example_a_case, self._cotangents(outputs, hidden))
        pulled = self._head.pull(*self._head.linearise(*alone)[1], *cotangents)
        cases, examples = len(outputs), outputs.shape[-1]
        together = [
            np.moveaxis(
                np.broadcast_to(x, (cases * examples, *x.shape[1:])).reshape(cases, examples, *x.shape[1:3]),
                1,
                -1,
            )
            for x in pulled[: len(self._sequences)]
        ]
        return self._through_loop(self._run.pull_each, together, pulled, hidden)

    def hidden_shapes(self) -> list[tuple[int, ...]]:
        return [x.shape for x in self._chosen] or self._run.hidden_shapes()

    def _cotangents(self, outputs: np.ndarray, hidden: Values) -> Values:
        return [outputs, *(hidden or map(np.zeros_like, self._chosen))][: 1 + len(self._chosen)]

    def _through_loop(self, pull: Any, sequences: Values, of_head: Values, hidden: Values) -> Values:
        units = [*sequences[1:], *(() if self._chosen else hidden)]
        local = list(pull(sequences[0], [sum(units)] if units else []))
        for at, term in zip(self._trained, of_head[len(sequences) :], strict=True):
            local[at] = local[at] + term
        return local
