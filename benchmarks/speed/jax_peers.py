"""The same networks in jitted JAX, with Adam, SOAP and L-BFGS-B. Weights are expanded once a system."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from scipy.optimize import minimize

from benchmarks.speed.cases import Case, Values
from benchmarks.speed.soap import scale_by_soap
from ftrnn import nn

SCHEDULES: dict[str, Callable[[float], float]] = {
    "cosine": lambda done: 0.5 + 0.5 * math.cos(math.pi * done),
    "exponential": lambda done: 0.003**done,
}
DIRECTIONS = {"Adam": optax.scale_by_adam, "SOAP": scale_by_soap}


@dataclass
class Run:
    """Snapshots at growing intervals, to be judged after the processor's clock has stopped."""

    compile_seconds: float
    seconds: list[float] = field(default_factory=list)
    snapshots: list[Values] = field(default_factory=list)
    began: float = field(default_factory=time.process_time)

    @property
    def elapsed(self) -> float:
        return time.process_time() - self.began

    def note(self, values: Callable[[], Values], last: bool = False) -> None:
        if last or not self.seconds or self.elapsed > 1.1 * self.seconds[-1] + 0.02:
            self.snapshots.append(jax.tree.map(np.array, values()))
            self.seconds.append(self.elapsed)


def by_system(data: list[np.ndarray]) -> list[jax.Array]:
    """(systems, windows, ...)."""
    return [jnp.asarray(x.reshape(data[-1].max() + 1, -1, *x.shape[1:]), jnp.float32) for x in data[:-1]]


def outputs_of(case: Case) -> Callable[[Values, jax.Array, jax.Array], jax.Array]:
    axes = {p.name: 0 if nn.is_per_system(p) else None for p in case.net.parameters}
    return jax.vmap(_simulator if isinstance(case.net, nn.Simulator) else _sensor, (axes, 0, 0))


def _simulator(w: Values, first: jax.Array, inputs: jax.Array) -> jax.Array:
    transition, drive = (
        w[f"{name}.into_factors"] * w[f"{name}.gains"] @ w[f"{name}.from_factors"]
        for name in ("transition", "drive")
    )

    def step(hidden: jax.Array, row: jax.Array) -> tuple[jax.Array, jax.Array]:
        hidden = jnp.tanh(hidden @ transition + row @ drive + w["bias"])
        return hidden, hidden

    _, hidden = jax.lax.scan(step, jnp.tanh(first @ w["start"] + w["start_bias"]), inputs.swapaxes(0, 1))
    return (hidden @ w["readout"] + w["offset"]).swapaxes(0, 1)


def _sensor(w: Values, first: jax.Array, inputs: jax.Array) -> jax.Array:
    drive, direct = (w["input_gains"][:, None] * w[name] for name in ("drive", "direct"))
    rates = jax.nn.sigmoid(w["rates"])

    def step(hidden: jax.Array, row: jax.Array) -> tuple[jax.Array, jax.Array]:
        hidden = hidden + rates * (jnp.tanh(hidden @ w["transition"] + row @ drive + w["bias"]) - hidden)
        return hidden, hidden

    start = jnp.tanh(first @ (drive + w["start"]) + w["bias"] + w["start_bias"])
    _, hidden = jax.lax.scan(step, start, inputs.swapaxes(0, 1))
    return (hidden @ (w["readout"] * w["output_gains"])).swapaxes(0, 1) + inputs @ direct + w["offset"]


def loss_of(case: Case) -> Callable[[Values, list[jax.Array]], jax.Array]:
    outputs, decayed = outputs_of(case), [x.name for x in case.decayed if case.l2]

    def loss(values: Values, data: list[jax.Array]) -> jax.Array:
        first, inputs, targets, mask = data
        return 0.5 * (mask * (outputs(values, first, inputs) - targets) ** 2).sum((2, 3)).mean()

    ours = case.errors([case.values])[0] * case.validation[3].sum((1, 2)).mean() / 2
    np.testing.assert_allclose(loss(case.values, by_system(case.validation)), ours, rtol=1e-3)
    return lambda values, data: loss(values, data) + case.l2 * sum((values[x] ** 2).sum() for x in decayed)


class Descent:
    """By one of the `DIRECTIONS`, on clipped gradients of random batches."""

    def __init__(self, case: Case, method: str) -> None:
        self._direction = direction = optax.chain(optax.clip_by_global_norm(1.0), DIRECTIONS[method]())
        self._case, self._data, loss = case, by_system(case.training), loss_of(case)
        # Many updates in one call, so that Python costs nothing.
        updates = max(1, 1000 // case.training[1].shape[1])

        @partial(jax.jit, static_argnames="batch")
        def advance(state: tuple, data: list[jax.Array], rate: float, batch: int) -> tuple:
            def update(state: tuple, _: None) -> tuple[tuple, None]:
                values, moments, key = state
                key, draw = jax.random.split(key)
                chosen = jax.random.randint(draw, (-(-batch // len(data[0])),), 0, data[0].shape[1])
                change, moments = direction.update(
                    jax.grad(loss)(values, [x[:, chosen] for x in data]), moments
                )
                return (jax.tree.map(lambda x, step: x - rate * step, values, change), moments, key), None

            return jax.lax.scan(update, state, length=updates)[0]

        self._advance = advance

    def run(self, seconds: float, rate: float, batch: int, schedule: str) -> Run:
        values, began = jax.tree.map(jnp.float32, self._case.values), time.process_time()
        state = values, self._direction.init(values), jax.random.key(0)
        jax.block_until_ready(self._advance(state, self._data, 0.0, batch))
        run = Run(time.process_time() - began)
        while run.elapsed < seconds:
            now = rate * SCHEDULES[schedule](run.elapsed / seconds)
            state = jax.block_until_ready(self._advance(state, self._data, now, batch))
            run.note(lambda: state[0], last=run.elapsed >= seconds)  # noqa: B023
        return run


def lbfgs(case: Case, seconds: float) -> Run:
    start, unravel = ravel_pytree(jax.tree.map(jnp.float32, case.values))
    loss, data, began = loss_of(case), by_system(case.training), time.process_time()
    slope = jax.jit(jax.value_and_grad(lambda vector, data: loss(unravel(vector), data)))
    jax.block_until_ready(slope(start, data))
    run = Run(time.process_time() - began)

    def evaluate(vector: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = slope(vector.astype(np.float32), data)
        return float(value), np.array(gradient, float)

    def after_step(vector: np.ndarray) -> None:
        run.note(lambda: unravel(vector))
        if run.elapsed >= seconds:
            raise StopIteration

    options = {"maxcor": 50, "maxiter": 10**9, "maxfun": 10**9, "ftol": 0, "gtol": 0}
    vector = np.array(start, float)
    while run.elapsed < seconds:  # rounding can fail a line search; it then starts again from there
        vector = minimize(
            evaluate, vector, method="L-BFGS-B", jac=True, callback=after_step, options=options
        ).x
    run.note(lambda: unravel(vector), last=True)
    return run
