"""The multi-layer perceptron."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from pytensor.tensor import TensorVariable

from ftrnn.errors import InputError
from ftrnn.nn import activations, initial
from ftrnn.nn.parameters import Parameter, parameter


class MLP:
    """A multi-layer perceptron. Call it on a matrix with one example a row.

    Parameters
    ----------
    sizes
        The widths of the input, the hidden layers and the output.
    activation, output_activation
        Of the hidden layers and of the last: "tanh", "logistic", "rectifier" or "identity".
    rng
        The generator, or its seed, of the first weights.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        *,
        activation: str = "tanh",
        output_activation: str = "identity",
        rng: np.random.Generator | int = 0,
    ) -> None:
        if len(sizes) < 2 or min(sizes) < 1:
            raise InputError(f"an MLP needs an input and an output size, all positive, not {list(sizes)}.")
        self._sizes = {
            "sizes": [int(x) for x in sizes],
            "activation": activation,
            "output_activation": output_activation,
        }
        rng = np.random.default_rng(rng)
        names = [*[activation] * (len(sizes) - 2), output_activation]
        self._activations = [activations.activation(name) for name in names]
        self._layers = [
            (parameter(initial.dense(*shape, rng), f"matrix{at}"), parameter(np.zeros(shape[1]), f"bias{at}"))
            for at, shape in enumerate(pairwise(sizes))
        ]
        for x in self.parameters:
            x.tag.learned = True  # in a physical cell, these are no constants

    @property
    def parameters(self) -> list[Parameter]:
        """Every trainable array: a matrix and a bias for each layer."""
        return [x for layer in self._layers for x in layer]

    def __call__(self, inputs: TensorVariable) -> TensorVariable:
        for (matrix, bias), activation in zip(self._layers, self._activations, strict=True):
            inputs = activation(inputs @ matrix + bias)
        return inputs
