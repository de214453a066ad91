"""A sequential system as a recurrent network, so that the fleet's optimiser can train it."""

from collections.abc import Callable
from typing import Any

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ftrnn import nn

_TINY = 1e-12
RULED_OUT = -100.0  # far below any logit of `recurrence`


def as_process(sigma: Any, tau: Any, actions: int = 1) -> TensorVariable:
    """The nearest operators whose predictions sum to 1, so that sigma sum(tau_z) = sigma.

    An optimiser that trains `tau` through this expression always holds a process.

    Parameters
    ----------
    sigma : (d,)
        Evaluates a state.
    tau : (letters, d, d)
        Any operators.
    actions : int
        For a controlled system, the number of actions. The letters of each are adjacent.
    """
    sigma, tau = pt.as_tensor(sigma), pt.as_tensor(tau)
    readout, outcomes = (sigma[:, None] * tau).sum(axis=1), tau.shape[0] // actions
    missing = sigma - (rivals(tau.shape[0], actions)[:, :, None] * readout).sum(axis=1)
    return tau + (sigma / (sigma**2).sum() / outcomes.astype(sigma.dtype))[:, None] * missing[:, None, :]


def recurrence(
    sigma: Any, tau: Any, omega: Any, codes: Any, floor: float = 1e-4, system: Any = 0
) -> nn.Recurrence:
    """The system run along windows of letters. Each output is the logits of the letter at that step.

    A learnt system may predict a negative number, whose logarithm would stop an optimiser. Here a
    prediction p counts as (p + sqrt(p^2 + 4 floor^2)) / 2, and the state keeps a length of 1.

    Parameters
    ----------
    sigma : (d,)
        Evaluates a state. This and the next two are arrays, or expressions of the parameters to train.
    tau : (letters, d, d), or a function
        One operator for each letter. Where systems differ, a function from a system's index to its own.
    omega : (d,)
        The state at the start of each window.
    codes : integer variable (windows, steps)
        The letters, as `SequentialSystem.encode` numbers them.
    floor : float
        Predictions that are well above it stay as they are.
    system : integer variable (windows,), optional
        The index of each window's system.
    """
    sigma, omega = pt.as_tensor(sigma), pt.as_tensor(omega)

    def start(first: TensorVariable, system: TensorVariable) -> TensorVariable:
        return pt.ones((first.shape[0], 1), omega.dtype) * omega

    def step(state: TensorVariable, row: TensorVariable, system: TensorVariable) -> tuple[Any, Any]:
        operators = pt.as_tensor(tau(system) if callable(tau) else tau)
        readout = (sigma[:, None] * operators).sum(axis=1)
        total = (state * sigma).sum(axis=1, keepdims=True)
        predictions = state @ readout.T * total / (total**2 + _TINY)
        moved = (operators[row[:, 0]] * state[:, None, :]).sum(axis=2)
        length = pt.sqrt((moved**2).sum(axis=1, keepdims=True) + _TINY)
        return moved / length, pt.arcsinh(predictions / (2 * floor))

    return nn.Recurrence(step, start, pt.as_tensor(codes)[:, :, None], system=system)


def cross_entropy(
    codes: Any, mask: Any = None, actions: int = 1
) -> Callable[[TensorVariable], TensorVariable]:
    """The loss of a `recurrence`: minus the normalised log-likelihood of each window, in nats.

    Parameters
    ----------
    codes : integer variable (windows, steps)
        The letters that came.
    mask : variable (windows, steps), optional
        0 at steps that do not count, such as padding.
    actions : int
        For a controlled system, the number of actions. A letter competes only with those of its action.
    """

    among_all = nn.cross_entropy(codes, None if mask is None else pt.as_tensor(mask))

    def among_rivals(logits: TensorVariable) -> TensorVariable:
        return among_all(pt.where(rivals(logits.shape[2], actions)[codes], logits, RULED_OUT))

    return among_all if actions == 1 else among_rivals


def rivals(letters: TensorVariable, actions: int) -> TensorVariable:
    """[i, j] is 1 where two letters have one action."""
    action = pt.arange(letters) // (letters // actions)
    return pt.eq(action[:, None], action)
