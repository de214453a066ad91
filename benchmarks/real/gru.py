"""A gated recurrent unit (Cho et al., 2014) in jitted JAX, trained by Adam with a cosine schedule."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax

Weights = dict[str, jax.Array]

_BATCH, _RATE = 64, 1e-2
_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())
_PIECE = 512  # rows predicted in one call, so that logs of any length share one compiled function


@dataclass(frozen=True)
class Log:
    inputs: np.ndarray  # (rows, inputs)
    labels: np.ndarray  # (rows,), NaN where there is none


class Windows:
    """Draws windows that score a label, equally often from each system. None crosses the end of a log."""

    def __init__(self, systems: list[list[Log]], length: int, warm_up: int) -> None:
        self._steps, self._spans, offset = np.arange(warm_up + length), [], 0
        self.inputs = np.vstack([log.inputs for logs in systems for log in logs]).astype(np.float32)
        self._labels = np.concatenate([log.labels for logs in systems for log in logs]).astype(np.float32)
        for logs in systems:
            spans = []
            for log in logs:
                seen, first = (
                    np.append(0, np.cumsum(~np.isnan(log.labels))),
                    np.arange(1 - length, len(log.labels)),
                )
                first, end = np.maximum(first, 0), np.minimum(first + length, len(log.labels))
                spans.append(
                    offset
                    + np.transpose([np.maximum(first - warm_up, 0), first, end])[seen[end] > seen[first]]
                )
                offset += len(log.labels)
            self._spans.append(np.concatenate(spans))

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        counts = np.bincount(rng.integers(len(self._spans), size=_BATCH), minlength=len(self._spans))
        drawn = [own[rng.integers(len(own), size=n)] for own, n in zip(self._spans, counts, strict=True)]
        start, first, end = np.concatenate(drawn).T
        rows = self._steps[:, None] + start
        within = np.minimum(rows, end - 1)
        return self.inputs[within], np.where((rows >= first) & (rows < end), self._labels[within], np.nan)


def trained(windows: Windows, units: int, penalty: float, steps: int, rng: np.random.Generator) -> Weights:
    gates = 3 * units
    shapes = {"input": (windows.inputs.shape[1], gates), "recurrent": (units, gates), "bias": (gates,)}
    shapes |= {"output": (units, 1), "offset": (1,)}
    weights = {
        name: jnp.asarray(rng.uniform(-1, 1, shape) / math.sqrt(units)) for name, shape in shapes.items()
    }
    moments = _ADAM.init(weights)
    for step in range(steps):
        rate = _RATE * (1 + math.cos(math.pi * step / steps)) / 2
        weights, moments = _update(weights, moments, *windows.draw(rng), penalty, rate)
    return weights


def predict(weights: Weights, inputs: np.ndarray) -> np.ndarray:
    padded = np.pad(inputs.astype(np.float32), ((0, -len(inputs) % _PIECE), (0, 0)))
    state, outputs = jnp.zeros((1, len(weights["output"]))), []
    for piece in padded.reshape(-1, _PIECE, 1, inputs.shape[1]):
        state, found = _run(weights, state, piece)
        outputs.append(found)
    return np.concatenate(outputs, dtype=float)[: len(inputs), 0]


@jax.jit
def _run(weights: Weights, first: jax.Array, inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
    """From (time, batch, inputs): the last state, and (time, batch) outputs."""

    def step(state: jax.Array, drive: jax.Array) -> tuple[jax.Array, jax.Array]:
        keep_in, reset_in, new_in = jnp.split(drive, 3, axis=-1)
        keep_back, reset_back, new_back = jnp.split(state @ weights["recurrent"], 3, axis=-1)
        keep, reset = jax.nn.sigmoid(keep_in + keep_back), jax.nn.sigmoid(reset_in + reset_back)
        state = keep * state + (1 - keep) * jnp.tanh(new_in + reset * new_back)
        return state, state

    last, states = jax.lax.scan(step, first, inputs @ weights["input"] + weights["bias"])
    return last, (states @ weights["output"] + weights["offset"])[..., 0]


@jax.jit
def _update(
    weights: Weights,
    moments: optax.OptState,
    inputs: jax.Array,
    labels: jax.Array,
    penalty: float,
    rate: float,
) -> tuple[Weights, optax.OptState]:
    def loss(weights: Weights) -> jax.Array:
        known, first = ~jnp.isnan(labels), jnp.zeros((_BATCH, len(weights["output"])))
        squares = jnp.sum(known * (_run(weights, first, inputs)[1] - jnp.nan_to_num(labels)) ** 2)
        return squares / (2 * known.sum()) + penalty * sum(
            jnp.sum(x**2) for x in weights.values() if x.ndim > 1
        )

    direction, moments = _ADAM.update(jax.grad(loss)(weights), moments)
    return jax.tree.map(lambda weight, change: weight - rate * change, weights, direction), moments
