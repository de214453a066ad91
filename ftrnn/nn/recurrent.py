"""The two recurrent networks: the soft sensor and the simulator."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ftrnn.errors import InputError
from ftrnn.graphs.recurrence import Recurrence, State
from ftrnn.nn import initial
from ftrnn.nn.activations import activation
from ftrnn.nn.architecture import Architecture
from ftrnn.nn.parameters import Parameter
from ftrnn.nn.weights import PerSystem, Shared, Weight, WeightKind

Matrices = dict[str, TensorVariable]

# A standardised state moves little in one step; this keeps the weights that predict the move near 1.
_INCREMENT_SCALE = 0.1
_SHORTEST_MEMORY = 0.2  # steps


def check_sizes(**sizes: int) -> dict[str, int]:
    """A network may have no inputs or actions, but needs everything else."""
    for name, size in sizes.items():
        if not isinstance(size, Integral) or size < (name not in ("inputs", "actions")):
            raise InputError(f"{name} must be a positive whole number.")
    return {name: int(size) for name, size in sizes.items()}


class _Network:
    def __init__(
        self, inputs: int, outputs: int, hidden: int, systems: int, design: Architecture, rng: Any
    ) -> None:
        self.architecture = design
        self.weights: dict[str, Weight] = {}
        self._systems, self._rng = systems, np.random.default_rng(rng)
        self._add("transition", design.transition, initial.recurrent(hidden, self._rng, design.radius))
        self._add("drive", design.drive, initial.dense(inputs, hidden, self._rng))
        self._add("bias", design.bias, np.zeros(hidden))
        self._add("readout", design.readout, initial.dense(hidden, outputs, self._rng))
        self._add("offset", design.offset, np.zeros(outputs))
        if design.direct is not None:
            self._add("direct", design.direct, 0.1 * initial.dense(inputs, outputs, self._rng))
        if design.memory:
            self._add("rates", Shared(), -np.log(np.geomspace(_SHORTEST_MEMORY, design.memory, hidden)))
        if design.gains:
            self._add("input_gains", PerSystem(), np.ones(inputs))
            self._add("output_gains", PerSystem(), np.ones(outputs))

    @property
    def parameters(self) -> list[Parameter]:
        """Every trainable array."""
        return [x for weight in self.weights.values() for x in weight.parameters]

    def _add(self, name: str, kind: WeightKind, value: np.ndarray) -> None:
        self.weights[name] = kind.build(name, value, self._systems, self._rng)

    def _matrices(self, system: TensorVariable) -> Matrices:
        """One system's weights, with its gains folded in so that they cost nothing per step."""
        matrices = {name: weight(system) for name, weight in self.weights.items()}
        if self.architecture.gains:
            for name in {"drive", "direct"}.intersection(matrices):
                matrices[name] = matrices["input_gains"][:, None] * matrices[name]
            matrices["readout"] = matrices["readout"] * matrices["output_gains"]
        return matrices

    def _cell(self, hidden: TensorVariable, row: TensorVariable, w: Matrices) -> tuple[State, TensorVariable]:
        design = self.architecture
        fresh = activation(design.activation)(hidden @ w["transition"] + row @ w["drive"] + w["bias"])
        hidden = hidden + pt.sigmoid(w["rates"]) * (fresh - hidden) if design.memory else fresh
        output = hidden @ w["readout"] + w["offset"]
        if design.direct is not None:
            output += row @ w["direct"]
        return hidden, activation(design.output_activation)(output)


class Sensor(_Network):
    """A recurrent network that gives outputs from inputs alone (thesis eq. 5.1).

    Parameters
    ----------
    inputs, outputs
        The numbers of columns.
    hidden
        The number of units.
    systems
        The number of systems in the fleet.
    architecture
        What the network is made of. The default is the thesis's plain RNN.
    rng
        The generator, or its seed, of the first weights.
    **changes
        Fields of the `architecture` to replace, such as `transition=Factored(4)`.

    Examples
    --------
    >>> import pytensor.tensor as pt
    >>> from ftrnn import nn
    >>> net = nn.Sensor(inputs=3, outputs=1, hidden=8, systems=5, transition=nn.Factored(4))
    >>> run = net(pt.tensor3("inputs"), pt.lvector("system"))
    >>> [x.name for x in net.parameters if nn.is_per_system(x)]
    ['transition.gains']
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        hidden: int,
        systems: int = 1,
        architecture: Architecture = Architecture(),
        rng: np.random.Generator | int = 0,
        **changes: Any,
    ) -> None:
        design = replace(architecture, **changes)
        if design.increments:
            raise InputError("a soft sensor has no logged state, so it cannot predict increments.")
        self._sizes = check_sizes(inputs=inputs, outputs=outputs, hidden=hidden, systems=systems)
        super().__init__(inputs, outputs, hidden, systems, design, rng)
        if design.learned_start:
            self._add("start", design.start, np.zeros((inputs, hidden)))
            self._add("start_bias", Shared(), np.zeros(hidden))

    def __call__(self, inputs: TensorVariable, system: TensorVariable | int = 0) -> Recurrence:
        """Run the network. Output t belongs to input t.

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
        w = self._matrices(system)
        if not self.architecture.learned_start:
            return pt.zeros((first.shape[0], w["bias"].shape[0]))
        # It is learned as a change to where the first inputs would drive the units.
        driven = first @ (w["drive"] + w["start"]) + (w["bias"] + w["start_bias"])
        return activation(self.architecture.activation)(driven)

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
        return self._cell(state, row, self._matrices(system))


class Simulator(_Network):
    """A recurrent network that gives a system's states from its first state and its actions (thesis eq. 4.1).

    Parameters
    ----------
    states, actions
        The numbers of columns.
    hidden
        The number of units.
    systems
        The number of systems in the fleet.
    architecture
        What the network is made of. The default is the thesis's plain RNN.
    rng
        The generator, or its seed, of the first weights.
    **changes
        Fields of the `architecture` to replace, such as `transition=Factored(4)`.
    """

    def __init__(
        self,
        states: int,
        actions: int,
        hidden: int,
        systems: int = 1,
        architecture: Architecture = Architecture(),
        rng: np.random.Generator | int = 0,
        **changes: Any,
    ) -> None:
        design = replace(architecture, **changes)
        self._sizes = check_sizes(states=states, actions=actions, hidden=hidden, systems=systems)
        super().__init__(states * design.increments + actions, states, hidden, systems, design, rng)
        self._add("start", design.start, initial.dense(states, hidden, self._rng))
        self._add("start_bias", Shared(), np.zeros(hidden))

    def __call__(
        self, first_state: TensorVariable, actions: TensorVariable, system: TensorVariable | int = 0
    ) -> Recurrence:
        """Run the network. Output t is the state after action t.

        Parameters
        ----------
        first_state
            Of the shape (windows, states).
        actions
            Of the shape (windows, steps, actions).
        system
            The system's index: one for all windows, or one for each.
        """
        return Recurrence(self.step, self.start, actions, first=first_state, system=system)

    def start(self, first: TensorVariable, system: TensorVariable) -> State:
        """The state before the first step, as `Recurrence` asks for it.

        Parameters
        ----------
        first
            The first row of each window.
        system
            The system's index.
        """
        w = self._matrices(system)
        hidden = activation(self.architecture.activation)(first @ w["start"] + w["start_bias"])
        return (hidden, first) if self.architecture.increments else hidden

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
        w = self._matrices(system)
        if not self.architecture.increments:
            return self._cell(state, row, w)
        hidden, logged = state
        hidden, change = self._cell(hidden, pt.concatenate([logged, row], 1), w)
        logged = logged + _INCREMENT_SCALE * change
        return (hidden, logged), logged
