"""Units' activation functions, by name."""

from collections.abc import Callable

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ftrnn.errors import InputError

Activation = Callable[[TensorVariable], TensorVariable]

_ACTIVATIONS: dict[str, Activation] = {
    "tanh": pt.tanh,
    "logistic": pt.sigmoid,
    "rectifier": lambda x: pt.maximum(x, 0),
    "identity": lambda x: x,
}


def activation(name: str) -> Activation:
    if name not in _ACTIVATIONS:
        raise InputError(f"there is no activation {name!r}. Choose from: {', '.join(_ACTIVATIONS)}.")
    return _ACTIVATIONS[name]
