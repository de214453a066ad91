"""One forward pass of a `Loop`, saved for any number of Jacobian products."""

import numpy as np

from ftrnn.graphs.differentiable import Values
from ftrnn.graphs.loop import Loop


def linearise(
    loop: Loop, local: Values, system: np.ndarray, first: np.ndarray, inputs: np.ndarray, hidden: bool = False
) -> "LinearisedLoop":
    return LinearisedLoop(loop, local, system, first, inputs, hidden)


class LinearisedLoop:
    """All values are stacked. `hidden` is a list that holds the hidden units' sequence, or is empty."""

    def __init__(
        self,
        loop: Loop,
        local: Values,
        system: np.ndarray,
        first: np.ndarray,
        inputs: np.ndarray,
        hidden: bool,
    ) -> None:
        self._loop = loop
        self._split = len(loop.start.trained)
        trained, self._saved = loop.expand.linearise(*local, system)
        starting, stepping = loop.givens(trained, local, system)
        self._start = loop.start.linearise(starting, [], first[:, :, None], loop.parts)
        state = [x[:, :, 0] for x in self._start.sequences]
        self._step = loop.step.linearise(stepping, state, inputs, 1 + hidden)
        self.outputs, *self.hidden = self._step.sequences
        self._hidden_shape = (len(self.outputs), state[0].shape[1], *self.outputs.shape[2:])

    def push(
        self,
        tangents: Values,
        hidden: bool = False,
        first: np.ndarray | None = None,
        inputs: np.ndarray | None = None,
    ) -> tuple[np.ndarray, Values]:
        """The tangent of the outputs and, with `hidden`, of the hidden units."""
        weights = self._loop.expand.push(*self._saved, *tangents)
        first = None if first is None else first[:, :, None]
        state = [x[:, :, 0] for x in self._start.push(weights[: self._split], [], first, self._loop.parts)]
        outputs, *units = self._step.push(weights[self._split :], state, inputs, 1 + hidden)
        return outputs, units

    def pull(self, outputs: np.ndarray, hidden: Values = ()) -> Values:
        """The cotangent of each local parameter, summed over the windows of each case."""
        return self._pulled(outputs, hidden)[0]

    def pull_each(self, outputs: np.ndarray, hidden: Values = ()) -> Values:
        """As `pull`, but for each window, with no sum."""
        return self._pulled(outputs, hidden, each=True)[0]

    def pull_with_data(self, outputs: np.ndarray, hidden: Values = ()) -> tuple[Values, Values]:
        """As `pull`, and the cotangents of the first row and of the inputs."""
        parameters, (first, inputs) = self._pulled(outputs, hidden, by_data=True)
        return parameters, [first[:, :, 0], inputs]

    def hidden_shapes(self) -> list[tuple[int, ...]]:
        return [self._hidden_shape]

    def _pulled(
        self, outputs: np.ndarray, hidden: Values, each: bool = False, by_data: bool = False
    ) -> tuple[Values, list]:
        step = self._step.pull([outputs, *hidden], each, by_data)
        start = self._start.pull([x[:, :, None] for x in step.state], each, by_data)
        saved = [x.repeat(outputs.shape[-1], 0) if each and len(x) > 1 else x for x in self._saved]
        return self._loop.expand.pull(*saved, *start.weights, *step.weights), [start.data, step.data]
