"""Probabilistic automata and POMDPs as sequential systems."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ftrnn.errors import InputError
from ftrnn.oom.alphabet import Alphabet, Symbol
from ftrnn.oom.limits import require_operator_room
from ftrnn.oom.system import SequentialSystem, frozen_array

# Published models round their probabilities to a few digits.
ROUNDING = 1e-3


def distributions(name: str, values: object, shape: tuple[int, ...]) -> np.ndarray:
    """Check an array whose last axis holds distributions, and take the rounding out of their sums."""
    array = frozen_array(name, values)
    if array.shape != shape or not array.size:
        raise InputError(f"{name} needs the shape {shape}, with no size 0, not {array.shape}.")
    totals = array.sum(axis=-1, keepdims=True)
    wrong = (abs(totals[..., 0] - 1) > ROUNDING) | (array < 0).any(axis=-1)
    if wrong.any():
        where = tuple(np.argwhere(wrong)[0].tolist())
        raise InputError(
            f"{name}{list(where) if where else ''} must be probabilities that sum to 1. "
            f"Their sum is {array[where].sum():.6g}, and the least is {array[where].min():.6g}."
        )
    return frozen_array(name, array / totals)


def pfa_system(
    start: np.ndarray, stop: np.ndarray, moves: np.ndarray, symbols: Sequence[Symbol] | None = None
) -> SequentialSystem:
    """The language of a probabilistic automaton, as a system.

    Parameters
    ----------
    start : ndarray (states,)
        The distribution of the first state.
    stop : ndarray (states,)
        The probability that the string ends in each state.
    moves : ndarray (states, symbols, states)
        `moves[i, z, j]` is the probability in state i of emitting z and going to j.
    symbols : sequence, optional
        Their names. The default is 0, 1, and so on.
    """
    start, stop, moves = (
        frozen_array("start", start),
        frozen_array("stop", stop),
        frozen_array("moves", moves),
    )
    states = start.size
    if moves.shape[::2] != (states, states) or moves.ndim != 3 or stop.shape != (states,):
        raise InputError("start and stop need the shape (states,), and moves (states, symbols, states).")
    choices = np.column_stack([stop, moves.reshape(states, -1)])
    unreachable = (start == 0) & ~moves.any(axis=(0, 1))
    choices[unreachable] = np.eye(1, choices.shape[1])
    choices = distributions("the choices of state ", choices, choices.shape)
    tau = choices[:, 1:].reshape(moves.shape).transpose(1, 2, 0)
    alphabet = tuple(range(len(tau)) if symbols is None else symbols)
    return SequentialSystem(alphabet, choices[:, 0], tau, distributions("start", start, (states,)))


@dataclass(frozen=True, eq=False)
class Pomdp:
    """The dynamics of a POMDP: an action moves the state, and the new state is then observed.

    Parameters
    ----------
    states : tuple
        Their names.
    actions : tuple
        Their names.
    observations : tuple
        Their names.
    start : ndarray (states,)
        The distribution of the first state.
    transitions : ndarray (actions, states, states)
        `[a, i]` is the distribution of the state after action a in state i.
    emissions : ndarray (actions, states, observations)
        `[a, j]` is the distribution of the observation when action a has led to state j.
    """

    states: tuple[Symbol, ...]
    actions: tuple[Symbol, ...]
    observations: tuple[Symbol, ...]
    start: np.ndarray
    transitions: np.ndarray
    emissions: np.ndarray

    def __post_init__(self) -> None:
        s, a, o = len(self.states), len(self.actions), len(self.observations)
        for name, shape in (("start", (s,)), ("transitions", (a, s, s)), ("emissions", (a, s, o))):
            object.__setattr__(self, name, distributions(name, getattr(self, name), shape))

    def system(self) -> SequentialSystem:
        """The IO-OOM over (action, observation) pairs. Its normalised state is the belief."""
        letters, d = Alphabet("controlled", self.observations, self.actions).letters, len(self.states)
        require_operator_room(len(letters), d)
        tau = np.einsum("ajo,aij->aoji", self.emissions, self.transitions).reshape(-1, d, d)
        return SequentialSystem(letters, np.ones(d), tau, self.start)
