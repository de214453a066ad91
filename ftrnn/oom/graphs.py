"""Sequential systems and their learners as PyTensor graphs, to differentiate. No stabiliser is applied."""

from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ftrnn import nn
from ftrnn.errors import InputError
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
    codes : (length,) or (words, length)
        The word, as `SequentialSystem.encode` gives it. A matrix holds a word a row, padded with -1, and
        gives a value for each. Train on such a matrix: mapping over the words is hundreds of times slower.
    """
    last, _ = _run(tau, omega, codes, rescale=False)
    return pt.dot(last, sigma)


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
    codes : (length,) or (words, length)
        The word, as `SequentialSystem.encode` gives it. A matrix holds a word a row, padded with -1, and
        gives a value for each. Train on such a matrix: mapping over the words is hundreds of times slower.
    """
    last, scales = _run(tau, omega, codes, rescale=True)
    return pt.log(scales).sum(axis=-1) + pt.log(pt.dot(last, sigma))


def _run(tau: Any, omega: Any, codes: Any, rescale: bool) -> tuple[TensorVariable, TensorVariable]:
    """The last state of each word, and the length of its state after each step."""
    tau, omega, codes = pt.as_tensor(tau), pt.as_tensor(omega), pt.as_tensor(codes)
    if codes.ndim not in (1, 2):
        raise InputError(f"codes must be one word, or a matrix with a word a row, not {codes.ndim} axes.")
    # An identity leads, so that the empty word is one step and not a loop of none. It also serves padding.
    operators = pt.concatenate([pt.eye(tau.shape[1], dtype=tau.dtype)[None], tau])
    leading = pt.zeros((*codes.shape[:-1], 1), "int64")
    indices = pt.concatenate([leading, codes.astype("int64") + 1], axis=-1)
    return (_scan_one if codes.ndim == 1 else _run_rows)(operators, omega, indices, rescale)


def _scan_one(
    operators: TensorVariable, omega: TensorVariable, indices: TensorVariable, rescale: bool
) -> tuple[TensorVariable, TensorVariable]:
    """A `Recurrence` is made for batches. On one word, a `scan` is many times faster."""

    def step(index: TensorVariable, state: TensorVariable, operators: TensorVariable) -> tuple[Any, Any]:
        moved = pt.specify_shape(operators[index] @ state, state.type.shape)
        scale = pt.sqrt(pt.sum(moved**2))
        return (moved / scale if rescale else moved), scale

    states, scales = pytensor.scan(
        step, sequences=[indices], outputs_info=[omega, None], non_sequences=[operators], return_updates=False
    )
    return states[-1], scales


def _run_rows(
    operators: TensorVariable, omega: TensorVariable, indices: TensorVariable, rescale: bool
) -> tuple[TensorVariable, TensorVariable]:
    def start(first: TensorVariable, system: TensorVariable) -> TensorVariable:
        return pt.ones((first.shape[0], 1), omega.dtype) * omega

    def step(state: TensorVariable, row: TensorVariable, system: TensorVariable) -> tuple[Any, Any]:
        # One product with all operators, since looking one up is slow to differentiate in a large system.
        by_letter = pt.tensordot(state, operators, axes=[[1], [2]])
        moved = (pt.eq(row[:, 0, None], pt.arange(operators.shape[0]))[:, :, None] * by_letter).sum(axis=1)
        scale = pt.sqrt((moved**2).sum(axis=1, keepdims=True))
        return (moved / scale if rescale else moved), scale

    run = nn.Recurrence(step, start, indices[:, :, None])
    return run.hidden[:, -1], run.outputs[:, :, 0]
