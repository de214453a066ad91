"""A physical cell, made from differential equations as an engineer writes them."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ftrnn.checks import check_count
from ftrnn.errors import InputError
from ftrnn.nn.mlp import MLP
from ftrnn.nn.parameters import Constant, is_per_system

# A number, a name, or a function whose arguments are names.
Formula: TypeAlias = float | str | Callable[..., Any]
Named: TypeAlias = dict[str, Any]  # each a scalar, or a vector with a value for each window

_MAX_SUBSTEPS = 32  # each is written out in the step's code
_ABOVE_ZERO = 1e-12  # the square root of an empty tank's level has no finite slope


@dataclass(frozen=True)
class LearnedTerm:
    """A small network that adds to some rates whatever the equations miss. It starts at zero.

    Parameters
    ----------
    reads
        The states and inputs that it may depend on, each with its usual `(low, high)`.
    adds
        The states whose rates it corrects, each with the rough size of such a correction.
    units
        The number of its hidden units.
    """

    reads: Mapping[str, tuple[float, float]]
    adds: Mapping[str, float]
    units: int = 6

    def __post_init__(self) -> None:
        check_count("units", self.units, 1, 1000)
        if not (self.reads and self.adds):
            raise InputError("a learned term must read something, and add to some state's rate.")
        for name, (low, high) in self.reads.items():
            if not -math.inf < low < high < math.inf:
                raise InputError(f'the range of "{name}" must be two numbers, with the lower one first.')


@dataclass(frozen=True, eq=False)
class Equations:
    """Differential equations, to give to a `SoftSensor` or a `Simulator` as its `architecture`.

    All values are in the log's units. A *formula* is a number, a name, or a function whose arguments are
    names of states, inputs and constants. With `**rest` it gets them all. It computes with `pytensor.tensor`.

    Parameters
    ----------
    rates
        A function that returns a dict with each state's rate of change, by name.
    constants
        Each name's `Constant`, which is fitted; or a number, which is fixed.
    start
        A formula for each state that the log does not give at a recording's first row. It may read the
        constants and that row: a soft sensor's inputs, or a simulator's measured states.
    outputs
        A formula for each output of a soft sensor that is not itself a state.
    bounds
        `(low, high)` for states that stop there, as a level does at the brim. None is an open end.
    step
        The time from one row to the next, in the rates' unit. Inputs are held for that long.
    substeps
        The fourth-order Runge-Kutta steps in that time. Each should be under the shortest time constant.
    learned
        A `LearnedTerm` that is added to the rates.

    Examples
    --------
    >>> from ftrnn import nn
    >>> def cooling(heat, power, loss):
    ...     return {"heat": power - loss * heat}
    >>> oven = nn.Equations(cooling, {"loss": nn.Constant(0.1, per_system=True)}, start={"heat": 0})
    >>> [x.name for x in oven.cell(["power"], ["heat"]).parameters]
    ['loss']
    """

    rates: Callable[..., Mapping[str, Any]]
    constants: Mapping[str, Constant | float]
    _: KW_ONLY
    start: Mapping[str, Formula] = field(default_factory=dict)
    outputs: Mapping[str, Formula] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    step: float = 1.0
    substeps: int = 1
    learned: LearnedTerm | None = None
    physical: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_count("substeps", self.substeps, 1, _MAX_SUBSTEPS)
        if not (isinstance(self.step, Real) and 0 < self.step < math.inf):
            raise InputError(f"step must be a positive number, not {self.step!r}.")
        for name, value in self.constants.items():
            if not isinstance(value, Constant | Real):
                raise InputError(f'the constant "{name}" must be an nn.Constant or a number, not {value!r}.')
        for name, (low, high) in self.bounds.items():
            if low is not None and high is not None and not low < high:
                raise InputError(f'the bounds of "{name}" must have the lower one first.')

    def cell(
        self,
        inputs: Sequence[str],
        outputs: Sequence[str],
        systems: int = 1,
        rng: np.random.Generator | int = 0,
        *,
        simulator: bool = False,
    ) -> Any:
        """An object with `parameters`, `start` and `step`, for a `Recurrence`. The estimators call this.

        Parameters
        ----------
        inputs, outputs
            The names of the columns.
        systems
            The number of systems in the fleet.
        rng
            The generator, or its seed, of the learned term's first weights.
        simulator
            Whether the outputs are measured states, which a run starts from. Output t is then the state
            after input t. Otherwise it is for the time at which input t sets in.
        """
        return _Cell(self, tuple(inputs), tuple(outputs), systems, rng, simulator)


class _Cell:
    """Its state is a matrix with a column for each of the equations' states."""

    physical = True

    def __init__(
        self,
        equations: Equations,
        inputs: tuple[str, ...],
        outputs: tuple[str, ...],
        systems: int,
        rng: np.random.Generator | int,
        simulator: bool,
    ) -> None:
        self._equations, self._inputs, self._outputs = equations, inputs, outputs
        self._measured = outputs if simulator else ()
        self._states = tuple(dict.fromkeys([*self._measured, *equations.start]))
        self._check_names()
        self._fitted = {
            name: x.parameter(name, systems)
            for name, x in equations.constants.items()
            if isinstance(x, Constant)
        }
        self.parameters = list(self._fitted.values())
        if term := equations.learned:
            self._network = MLP([len(term.reads), term.units, len(term.adds)], rng=rng)
            matrix, bias, readout, _ = self._network.parameters
            # Each unit then bends somewhere within the ranges.
            matrix.set_value(4 * matrix.get_value())
            bias.set_value(np.random.default_rng(rng).uniform(-1, 1, term.units))
            readout.set_value(0 * readout.get_value())
            self.parameters += self._network.parameters

    def start(self, first: TensorVariable, system: TensorVariable) -> TensorVariable:
        known = self._constants(system) | _named(self._measured or self._inputs, first)
        formulas = {**self._equations.start, **{name: name for name in self._measured}}
        return _matrix([_value(formulas[x], known, f'the start of "{x}"') for x in self._states], first)

    def step(
        self, state: TensorVariable, row: TensorVariable, system: TensorVariable
    ) -> tuple[TensorVariable, TensorVariable]:
        held = self._constants(system) | _named(self._inputs, row)
        before = after = self._bounded(_named(self._states, state))
        for _ in range(self._equations.substeps):
            after = self._runge_kutta(after, held)
        known = held | (after if self._measured else before)
        formulas = {} if self._measured else self._equations.outputs
        outputs = [_value(formulas.get(x, x), known, f'the output "{x}"') for x in self._outputs]
        return _matrix(list(after.values()), state), _matrix(outputs, state)

    def _runge_kutta(self, states: Named, held: Named) -> Named:
        length = np.float64(self._equations.step / self._equations.substeps)

        def moved(rates: Named, time: float) -> Named:
            return self._bounded({name: x + time * rates[name] for name, x in states.items()})

        first = self._rates(held | states)
        second = self._rates(held | moved(first, length / 2))
        third = self._rates(held | moved(second, length / 2))
        fourth = self._rates(held | moved(third, length))
        return moved({x: first[x] + 2 * (second[x] + third[x]) + fourth[x] for x in states}, length / 6)

    def _rates(self, known: Named) -> Named:
        rates = _value(self._equations.rates, known, "the rates")
        if not isinstance(rates, Mapping):
            raise InputError("the rates must be a dict, with an entry for each state.")
        if set(rates) != set(self._states):
            raise InputError(
                f"there are rates for {', '.join(rates)}, but the states are {', '.join(self._states)}. "
                "Each state needs a rate, and an entry in `start` unless it is a simulator's column."
            )
        rates = dict(rates)
        if term := self._equations.learned:
            scaled = [(2 * known[x] - (low + high)) / (high - low) for x, (low, high) in term.reads.items()]
            for name, correction in _named(tuple(term.adds), self._network(pt.stack(scaled, 1))).items():
                rates[name] += term.adds[name] * correction
        return rates

    def _bounded(self, states: Named) -> Named:
        for name, (low, high) in self._equations.bounds.items():
            value = states[name] if low is None else pt.maximum(states[name], low or _ABOVE_ZERO)
            states = states | {name: value if high is None else pt.minimum(value, high)}
        return states

    def _constants(self, system: TensorVariable) -> Named:
        values: Named = dict(self._equations.constants)
        for name, parameter in self._fitted.items():
            stored = parameter[system] if is_per_system(parameter) else parameter
            values[name] = pt.exp(stored) if values[name].positive else stored
        return values

    def _check_names(self) -> None:
        equations, term = self._equations, self._equations.learned
        if not self._states:
            raise InputError("the equations have no states. Give each one's first value in `start`.")
        names = [*self._states, *self._inputs, *equations.constants]
        for name in (x for x in names if names.count(x) > 1):
            raise InputError(f'"{name}" names more than one of the states, the inputs and the constants.')
        uses = {
            "`bounds`": (equations.bounds, self._states),
            "the learned term's `adds`": (term.adds if term else (), self._states),
            "the learned term's `reads`": (term.reads if term else (), self._states + self._inputs),
        }
        for user, (used, allowed) in uses.items():
            for name in (x for x in used if x not in allowed):
                raise InputError(f'{user} has "{name}", which is none of: {", ".join(allowed)}.')


def _value(formula: Formula, known: Named, role: str) -> Any:
    if not (isinstance(formula, str) or callable(formula)):
        return formula
    arguments = [] if isinstance(formula, str) else list(inspect.signature(formula).parameters.values())
    needed = [x.name for x in arguments if x.kind is not x.VAR_KEYWORD and x.default is x.empty]
    for name in [formula] if isinstance(formula, str) else needed:
        if name not in known:
            raise InputError(f'"{name}" is needed for {role}, but is none of: {", ".join(known)}.')
    if isinstance(formula, str):
        return known[formula]
    takes_all = any(x.kind is x.VAR_KEYWORD for x in arguments)
    return formula(**(known if takes_all else {x.name: known[x.name] for x in arguments if x.name in known}))


def _named(names: tuple[str, ...], matrix: TensorVariable) -> Named:
    return {name: matrix[:, at] for at, name in enumerate(names)}


def _matrix(columns: list[Any], like: TensorVariable) -> TensorVariable:
    """A scalar is repeated for each window."""
    columns = [pt.as_tensor(np.float64(x) if isinstance(x, Real) else x) for x in columns]
    return pt.stack([x if x.ndim else x + pt.zeros_like(like[:, 0]) for x in columns], 1)
