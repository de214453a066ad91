"""A sequential system's word function and log-likelihood as PyTensor graphs, to differentiate.

The arguments are variables or arrays: `sigma` (d,), `tau` (letters, d, d), `omega` (d,), and `codes`,
the word as `SequentialSystem.encode` gives it. No stabiliser is applied.
"""

from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

__all__ = ["log_likelihood", "word_function"]


def word_function(sigma: Any, tau: Any, omega: Any, codes: Any) -> TensorVariable:
    """f(word) = sigma tau_xk ... tau_x1 omega."""
    last, _ = _run(tau, omega, codes, rescale=False)
    return pt.dot(sigma, last)


def log_likelihood(sigma: Any, tau: Any, omega: Any, codes: Any) -> TensorVariable:
    """The natural logarithm of f(word), for words far too long for f itself to be a float."""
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
