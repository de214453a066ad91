"""The cart-pole and the mountain car of Spieckermann (2015), section 2.8, driven by random inputs."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from ftrnn.errors import InputError


@dataclass(frozen=True)
class CartPole:
    """A frictionless pole on a cart: Florian's (2007) equations, stepped by Euler's method.

    Units are SI. The pole starts upright and at rest.

    Parameters
    ----------
    pole_length
        From the hinge to the pole's centre of mass.
    pole_mass
        By default a tenth of that length.
    cart_mass
        Without the pole.
    gravity
        Its acceleration.
    period
        The length of one step.
    """

    pole_length: float = 0.5
    pole_mass: float | None = None
    cart_mass: float = 1.0
    gravity: float = 9.81
    period: float = 0.02

    states: ClassVar[tuple[str, ...]] = ("position", "velocity", "cos", "sin", "angular_velocity")
    inputs: ClassVar[tuple[str, ...]] = ("force",)
    first_state: ClassVar[tuple[float, ...]] = (0.0, 0.0, 1.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"a cart-pole's {name} must be positive, not {value}.")

    def step(self, state: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """The next state.

        Parameters
        ----------
        state, inputs
            Arrays of the shapes (..., 5) and (..., 1).
        """
        position, velocity, cos, sin, spin = np.moveaxis(state, -1, 0)
        length = self.pole_length
        pole_mass = length / 10 if self.pole_mass is None else self.pole_mass
        pole_share = pole_mass / (self.cart_mass + pole_mass)

        push = inputs[..., 0] / (self.cart_mass + pole_mass) + pole_share * length * spin**2 * sin
        angular_acceleration = (self.gravity * sin - cos * push) / (length * (4 / 3 - pole_share * cos**2))
        acceleration = push - pole_share * length * angular_acceleration * cos

        angle = np.arctan2(sin, cos) + self.period * spin
        cart = position + self.period * velocity, velocity + self.period * acceleration
        pole = np.cos(angle), np.sin(angle), spin + self.period * angular_acceleration
        return np.stack([*cart, *pole], axis=-1)


@dataclass(frozen=True)
class MountainCar:
    """An underpowered car that starts at rest in a valley between two walls.

    Parameters
    ----------
    gravity
        The change of velocity in one step on the steepest slope.
    power
        The change of velocity in one step at full throttle.
    stops_at_walls
        Whether a wall sets the velocity to zero. If not, it only holds the position: the thesis's
        equation 2.31 has no reset.
    """

    gravity: float = 0.0025
    power: float = 0.001
    stops_at_walls: bool = True

    states: ClassVar[tuple[str, ...]] = ("position", "velocity")
    inputs: ClassVar[tuple[str, ...]] = ("throttle",)
    first_state: ClassVar[tuple[float, ...]] = (-math.pi / 6, 0.0)
    _WALLS: ClassVar[tuple[float, float]] = (-1.2, 0.6)
    _TOP_SPEED: ClassVar[float] = 0.07

    def __post_init__(self) -> None:
        for name, value in (("gravity", self.gravity), ("power", self.power)):
            if not 0 < value < math.inf:
                raise InputError(f"a mountain car's {name} must be positive, not {value}.")

    def step(self, state: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """The next state.

        Parameters
        ----------
        state, inputs
            Arrays of the shapes (..., 2) and (..., 1).
        """
        position, velocity = np.moveaxis(state, -1, 0)
        velocity = velocity + self.power * inputs[..., 0] - self.gravity * np.cos(3 * position)
        velocity = np.clip(velocity, -self._TOP_SPEED, self._TOP_SPEED)
        unhindered = position + velocity
        position = np.clip(unhindered, *self._WALLS)
        if self.stops_at_walls:
            velocity = np.where(position == unhindered, velocity, 0.0)
        return np.stack([position, velocity], axis=-1)


def simulate(
    system: CartPole | MountainCar,
    rows: int,
    rng: np.random.Generator,
    *,
    policy: Literal["walk", "iid"] = "walk",
    episode_length: int = 500,
    noise: float = 0.0,
) -> list[pd.DataFrame]:
    """Log a system under random inputs, a table for each reset. Row t holds the state and the input at t.

    Parameters
    ----------
    system
        A `CartPole` or a `MountainCar`.
    rows
        In all the tables together.
    rng
        The source of the inputs and the noise.
    policy
        ``"iid"`` for inputs that are uniform on [-1, 1], or ``"walk"`` for a clipped walk of such steps.
    episode_length
        The rows between resets.
    noise
        Gaussian measurement noise, as a share of each state's standard deviation.
    """
    if policy not in ("walk", "iid"):
        raise InputError(f'the policy must be "walk" or "iid", not {policy!r}.')
    if rows < 1 or episode_length < 1:
        raise InputError(f"rows and episode_length must be at least 1, not {rows} and {episode_length}.")
    if not 0 <= noise < math.inf:
        raise InputError(f"noise must be zero or positive, not {noise}.")

    length = min(rows, episode_length)
    inputs = rng.uniform(-1, 1, (math.ceil(rows / length), length, len(system.inputs)))
    states = np.tile(system.first_state, (len(inputs), length, 1))
    for t in range(1, length):
        states[:, t] = system.step(states[:, t - 1], inputs[:, t - 1])
        if policy == "walk":
            inputs[:, t] = np.clip(inputs[:, t - 1] + inputs[:, t], -1, 1)
    if noise:
        states += noise * states.std(axis=(0, 1)) * rng.standard_normal(states.shape)

    log = np.concatenate(np.concatenate([states, inputs], axis=-1))[:rows]
    columns = [*system.states, *system.inputs]
    return [pd.DataFrame(log[start : start + length], columns=columns) for start in range(0, rows, length)]
