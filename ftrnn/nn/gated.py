"""Gated recurrent networks. Their weights may be shared, per system or factored, as any other."""

from typing import ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ftrnn.graphs.recurrence import Recurrence, State
from ftrnn.graphs.trace import parts_of
from ftrnn.nn import initial
from ftrnn.nn.architecture import Architecture
from ftrnn.nn.parameters import Parameter
from ftrnn.nn.recurrent import check_sizes
from ftrnn.nn.weights import Shared, WeightKind


class _Gated:
    """The gates' matrices lie side by side, so that one product serves them all."""

    _FIRST_BIASES: ClassVar[tuple[float, ...]]  # of each gate

    def __init__(
        self,
        inputs: int,
        outputs: int,
        hidden: int,
        systems: int = 1,
        rng: np.random.Generator | int = 0,
        *,
        transition: WeightKind = Shared(),
        drive: WeightKind = Shared(),
        bias: WeightKind = Shared(),
        readout: WeightKind = Shared(),
        offset: WeightKind = Shared(),
    ) -> None:
        self._sizes = check_sizes(inputs=inputs, outputs=outputs, hidden=hidden, systems=systems)
        self.architecture = Architecture(
            transition=transition, drive=drive, bias=bias, readout=readout, offset=offset
        )
        rng, width = np.random.default_rng(rng), hidden * len(self._FIRST_BIASES)
        values = {
            "transition": initial.dense(hidden, width, rng),
            "drive": initial.dense(inputs, width, rng),
            "bias": np.repeat(self._FIRST_BIASES, hidden),
            "readout": initial.dense(hidden, outputs, rng),
            "offset": np.zeros(outputs),
        }
        self.weights = {
            name: getattr(self.architecture, name).build(name, x, systems, rng) for name, x in values.items()
        }

    @property
    def parameters(self) -> list[Parameter]:
        """Every trainable array."""
        return [x for weight in self.weights.values() for x in weight.parameters]

    def __call__(self, inputs: TensorVariable, system: TensorVariable | int = 0) -> Recurrence:
        """Run the network from a state of zeros. Output t belongs to input t.

        Parameters
        ----------
        inputs
            Of the shape (windows, steps, inputs).
        system
            The system's index: one for all windows, or one for each.
        """
        return Recurrence(self.step, self.start, inputs, system=system)

    def start(self, first: TensorVariable, system: TensorVariable) -> State:
        """The state before the first step, as `Recurrence` asks for it.

        Parameters
        ----------
        first
            The first row of each window.
        system
            The system's index.
        """
        return pt.zeros((first.shape[0], self._sizes["hidden"]))

    def step(self, state: State, row: TensorVariable, system: TensorVariable) -> tuple[State, TensorVariable]:
        """The next state and the output, as `Recurrence` asks for them.

        Parameters
        ----------
        state
            As `start` or the last step gave it.
        row
            One step's inputs, with a row for each window.
        system
            The system's index.
        """
        w = {name: weight(system) for name, weight in self.weights.items()}
        state = self._moved(state, parts_of(state)[0] @ w["transition"], row @ w["drive"] + w["bias"])
        return state, parts_of(state)[0] @ w["readout"] + w["offset"]

    def _moved(self, state: State, recalled: TensorVariable, driven: TensorVariable) -> State:
        raise NotImplementedError

    def _gates(self, joined: TensorVariable) -> list[TensorVariable]:
        units = self._sizes["hidden"]
        return [joined[:, at * units : (at + 1) * units] for at in range(len(self._FIRST_BIASES))]


class GRU(_Gated):
    """Gated recurrent units (Cho et al., 2014), with a linear read-out.

        reset, keep = logistic(h W + x U + b)
        h <- keep * h + (1 - keep) * tanh(reset * (h W) + x U + b)

    Each of the three has its own columns of W, U and b.
    The class is also an `architecture` for the estimators.

    Parameters
    ----------
    inputs, outputs
        The numbers of columns.
    hidden
        The number of units.
    systems
        The number of systems in the fleet.
    rng
        The generator, or its seed, of the first weights.
    transition, drive, bias, readout, offset
        `Shared()`, `PerSystem()` or, for the matrices, `Factored(rank)`.

    Examples
    --------
    >>> import pytensor.tensor as pt
    >>> from ftrnn import nn
    >>> net = nn.GRU(2, 1, hidden=8, systems=3, transition=nn.Factored(4))
    >>> net(pt.tensor3("inputs"), pt.lvector("system")).outputs.ndim
    3
    """

    _FIRST_BIASES = (0.0, 0.0, 0.0)

    def _moved(self, state: State, recalled: TensorVariable, driven: TensorVariable) -> State:
        old, new = self._gates(recalled), self._gates(driven)
        reset, keep = pt.sigmoid(old[0] + new[0]), pt.sigmoid(old[1] + new[1])
        fresh = pt.tanh(reset * old[2] + new[2])
        return fresh + keep * (state - fresh)


class LSTM(_Gated):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997) with a forget gate, and a linear read-out.

        admit, keep, show = logistic(h W + x U + b)
        c <- keep * c + admit * tanh(h W + x U + b)
        h <- show * tanh(c)

    Each of the four has its own columns of W, U and b.
    The class is also an `architecture` for the estimators.

    Parameters
    ----------
    inputs, outputs
        The numbers of columns.
    hidden
        The number of units.
    systems
        The number of systems in the fleet.
    rng
        The generator, or its seed, of the first weights.
    transition, drive, bias, readout, offset
        `Shared()`, `PerSystem()` or, for the matrices, `Factored(rank)`.
    """

    _FIRST_BIASES = (0.0, 1.0, 0.0, 0.0)  # the memory starts by keeping most of itself

    def start(self, first: TensorVariable, system: TensorVariable) -> State:
        """The hidden units and the memory before the first step, as `Recurrence` asks for them.

        Parameters
        ----------
        first
            The first row of each window.
        system
            The system's index.
        """
        return super().start(first, system), super().start(first, system)

    def _moved(self, state: State, recalled: TensorVariable, driven: TensorVariable) -> State:
        *gates, fresh = self._gates(recalled + driven)
        admit, keep, show = map(pt.sigmoid, gates)
        memory = keep * state[1] + admit * pt.tanh(fresh)
        return show * pt.tanh(memory), memory
