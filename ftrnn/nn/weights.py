"""A weight is an expression of parameters and a system's index: shared, per system, or factored."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
from pytensor.tensor import TensorVariable

from ftrnn.errors import InputError
from ftrnn.nn.initial import spectral_radius
from ftrnn.nn.parameters import Parameter, is_per_system, parameter

MAX_RANK = 2048


@dataclass(frozen=True)
class PlainWeight:
    values: Parameter

    @property
    def parameters(self) -> list[Parameter]:
        return [self.values]

    def __call__(self, system: TensorVariable) -> TensorVariable:
        return self.values[system] if is_per_system(self.values) else self.values


@dataclass(frozen=True)
class FactoredWeight:
    """One matrix per system, tied by a rank-F PARAFAC decomposition."""

    into_factors: Parameter  # (inputs, F), shared
    gains: Parameter  # (systems, F), system-specific
    from_factors: Parameter  # (F, outputs), shared

    @property
    def parameters(self) -> list[Parameter]:
        return [self.into_factors, self.gains, self.from_factors]

    def __call__(self, system: TensorVariable) -> TensorVariable:
        return (self.into_factors * self.gains[system]) @ self.from_factors


Weight = PlainWeight | FactoredWeight


@dataclass(frozen=True)
class Shared:
    """One array for the whole fleet."""

    def build(self, name: str, value: np.ndarray, systems: int, rng: np.random.Generator) -> Weight:
        """Make a weight of this kind: call it with a system's index for that system's array.

        Parameters
        ----------
        name
            Of its parameters.
        value
            The array that every system starts at.
        systems
            Their number.
        rng
            For any random start.
        """
        return PlainWeight(parameter(value, name))


@dataclass(frozen=True)
class PerSystem:
    """A whole array for each system: the full tensor, or for a bias the thesis's RNN+ID."""

    def build(self, name: str, value: np.ndarray, systems: int, rng: np.random.Generator) -> Weight:
        """Make a weight of this kind: call it with a system's index for that system's array.

        Parameters
        ----------
        name
            Of its parameters.
        value
            The array that every system starts at.
        systems
            Their number.
        rng
            For any random start.
        """
        return PlainWeight(parameter(np.repeat(value[None], systems, 0), name, per_system=True))


@dataclass(frozen=True)
class Factored:
    """One matrix for each system, A diag(g) B: the factors A and B are shared, and the gains g are its own.

    Parameters
    ----------
    rank
        The number of gains. By default, the length of the matrix's shorter side.
    """

    rank: int | None = None

    def __post_init__(self) -> None:
        if self.rank is not None and not (isinstance(self.rank, Integral) and 1 <= self.rank <= MAX_RANK):
            raise InputError(f"the rank must be a whole number from 1 to {MAX_RANK:,}, not {self.rank!r}.")

    def build(self, name: str, value: np.ndarray, systems: int, rng: np.random.Generator) -> Weight:
        """Make a weight of this kind. With too low a rank for `value`, it starts at a projection.

        Parameters
        ----------
        name
            Of its parameters.
        value
            The array that every system starts at.
        systems
            Their number.
        rng
            For any random start.
        """
        if value.ndim != 2:
            raise InputError(f"{name} is not a matrix, so it cannot be factored.")
        inputs, outputs = value.shape
        rank = self.rank or max(min(inputs, outputs), 1)
        side = max(min(inputs, outputs), rank)
        basis = np.linalg.qr(rng.standard_normal((side, side)))[0][: min(inputs, outputs), :rank]
        into, out_of = (basis, basis.T @ value) if inputs <= outputs else (value @ basis, basis.T)
        strength = spectral_radius if inputs == outputs else np.linalg.norm
        if value.any() and (reached := strength(into @ out_of)):
            out_of = out_of * strength(value) / reached
        return FactoredWeight(
            parameter(into, f"{name}.into_factors"),
            parameter(np.ones((systems, rank)), f"{name}.gains", per_system=True),
            parameter(out_of, f"{name}.from_factors"),
        )


WeightKind = Shared | PerSystem | Factored
