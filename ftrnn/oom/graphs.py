"""Sequential systems and their learners as PyTensor graphs, to differentiate. No stabiliser is applied."""

from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ftrnn.oom.learn.expressions import (
    HankelBlocks,
    SystemGraph,
    spectral,
    weighted_least_squares,
    weighted_total_least_squares,
)
from ftrnn.oom.learn.likelihood import as_process, cross_entropy, recurrence

__all__ = [
    "HankelBlocks",
    "SystemGraph",
    "as_process",
    "cross_entropy",
    "log_likelihood",
    "recurrence",
    "spectral",
    "weighted_least_squares",
    "weighted_total_least_squares",
    "word_function",
]


def word_function(sigma: Any, tau: Any, omega: Any, codes: Any) -> TensorVariable:
    """f(word) = sigma tau_xk ... tau_x1 omega.

    Parameters
    ----------
    sigma : (d,)
        Evaluates a state. This and the other arguments are arrays or variables.
    tau : (letters, d, d)
        One operator for each letter.
    omega : (d,)
        The first state.
    codes : (length,)
        The word, as `SequentialSystem.encode` gives it.
    """
    last, _ = _run(tau, omega, codes, rescale=False)
    return pt.dot(sigma, last)


def log_likelihood(sigma: Any, tau: Any, omega: Any, codes: Any) -> TensorVariable:
    """The natural logarithm of f(word), for words far too long for f itself to be a float.

    Parameters
    ----------
    sigma : (d,)
        Evaluates a state. This and the other arguments are arrays or variables.
    tau : (letters, d, d)
        One operator for each letter.
    omega : (d,)
        The first state.
    codes : (length,)
        The word, as `SequentialSystem.encode` gives it.
    """
    last, scales = _run(tau, omega, codes, rescale=True)
    return pt.log(scales).sum() + pt.log(pt.dot(sigma, last))


def _run(tau: Any, omega: Any, codes: Any, rescale: bool) -> tuple[TensorVariable, TensorVariable]:
    def step(operator: TensorVariable, state: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        moved = pt.specify_shape(operator @ state, state.type.shape)
        scale = pt.sqrt(pt.sum(moved**2))
        return (moved / scale if rescale else moved), scale

    tau, omega = pt.as_tensor(tau), pt.as_tensor(omega)
    # An identity leads, so that the empty word is one step and not a scan of none.
    operators = pt.concatenate([pt.eye(tau.shape[1], dtype=tau.dtype)[None], tau])
    indices = pt.concatenate([[0], pt.as_tensor(codes).astype("int64") + 1])
    states, scales = pytensor.scan(
        lambda index, state, operators: step(operators[index], state),
        sequences=[indices],
        outputs_info=[omega, None],
        non_sequences=[operators],
        return_updates=False,
    )
    return states[-1], scales
