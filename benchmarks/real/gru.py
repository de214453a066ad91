"""A gated recurrent unit (Cho et al., 2014) in jitted JAX, trained by Adam with a cosine schedule."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np
import optax

Weights = dict[str, jax.Array]

_BATCH = 64
_CHECKPOINT_UPDATES = 100
_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())


@dataclass(frozen=True)
class Log:
    inputs: np.ndarray  # (rows, inputs)
    labels: np.ndarray  # (rows, outputs), NaN where there is none


class Windows:
    """Draws windows that have a label after their warm-up, equally often from each system."""

    def __init__(self, systems: list[list[Log]], length: int, warm_up: int) -> None:
        self.length, self.warm_up = length, warm_up
        self.inputs = np.vstack([log.inputs for logs in systems for log in logs]).astype(np.float32)
        self.labels = np.vstack([log.labels for logs in systems for log in logs]).astype(np.float32)
        self.starts, offset = [], 0
        for logs in systems:
            starts = []
            for log in logs:
                seen = np.append(0, np.cumsum(~np.isnan(log.labels).all(axis=1)))
                first = np.arange(len(log.labels) - length + 1)
                starts.append(offset + first[seen[first + length] > seen[first + warm_up]])
                offset += len(log.labels)
            self.starts.append(np.concatenate(starts))

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        counts = np.bincount(rng.integers(len(self.starts), size=_BATCH), minlength=len(self.starts))
        starts = np.concatenate([rng.choice(own, n) for own, n in zip(self.starts, counts, strict=True)])
        rows = np.arange(self.length)[:, None] + starts
        labels = self.labels[rows]
        labels[: self.warm_up] = np.nan
        return self.inputs[rows], labels


def initial(inputs: int, units: int, outputs: int, rng: np.random.Generator) -> Weights:
    shapes = {
        "input": (inputs, 3 * units),
        "recurrent": (units, 3 * units),
        "bias": (3 * units,),
        "output": (units, outputs),
        "offset": (outputs,),
    }
    return {name: jnp.asarray(rng.uniform(-1, 1, shape) / math.sqrt(units)) for name, shape in shapes.items()}


def train(
    weights: Weights, windows: Windows, updates: int, rng: np.random.Generator, rate: float = 1e-2
) -> Weights:
    *_, weights = _descend(weights, windows, np.arange(updates) / updates, rng, rate)
    return weights


def train_for(
    weights: Weights, windows: Windows, seconds: float, rng: np.random.Generator
) -> Iterator[tuple[int, Weights]]:
    """Yield (updates, weights) until `seconds` have passed, the caller's validation included."""
    started = time.monotonic()

    def clock() -> Iterator[float]:
        yield 0.0
        while (done := (time.monotonic() - started) / seconds) < 1:
            yield done

    updates = enumerate(_descend(weights, windows, clock(), rng, 1e-2), 1)
    while stretch := list(islice(updates, _CHECKPOINT_UPDATES)):
        yield stretch[-1]


def predict(weights: Weights, inputs: np.ndarray) -> np.ndarray:
    return np.asarray(_run(weights, inputs[:, None].astype(np.float32)), np.float64)[:, 0]


def _descend(
    weights: Weights, windows: Windows, progress: Iterable[float], rng: np.random.Generator, rate: float
) -> Iterator[Weights]:
    moments = _ADAM.init(weights)
    for done in progress:
        step = rate * (1 + math.cos(math.pi * done)) / 2
        weights, moments = jax.block_until_ready(_update(weights, moments, *windows.draw(rng), step))
        yield weights


@jax.jit
def _run(weights: Weights, inputs: jax.Array) -> jax.Array:
    """(time, batch, inputs) -> (time, batch, outputs), from a zero state."""

    def step(state: jax.Array, drive: jax.Array) -> tuple[jax.Array, jax.Array]:
        keep_in, reset_in, new_in = jnp.split(drive, 3, axis=-1)
        keep_back, reset_back, new_back = jnp.split(state @ weights["recurrent"], 3, axis=-1)
        keep, reset = jax.nn.sigmoid(keep_in + keep_back), jax.nn.sigmoid(reset_in + reset_back)
        state = keep * state + (1 - keep) * jnp.tanh(new_in + reset * new_back)
        return state, state

    first = jnp.zeros((inputs.shape[1], len(weights["output"])))
    _, states = jax.lax.scan(step, first, inputs @ weights["input"] + weights["bias"])
    return states @ weights["output"] + weights["offset"]


@jax.jit
def _update(
    weights: Weights, moments: optax.OptState, inputs: jax.Array, labels: jax.Array, step: float
) -> tuple[Weights, optax.OptState]:
    def loss(weights: Weights) -> jax.Array:
        known = ~jnp.isnan(labels)
        return jnp.sum(known * (_run(weights, inputs) - jnp.nan_to_num(labels)) ** 2) / known.sum()

    direction, moments = _ADAM.update(jax.grad(loss)(weights), moments)
    return jax.tree.map(lambda weight, change: weight - step * change, weights, direction), moments
