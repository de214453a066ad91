"""SOAP (Vyas et al., 2024): Adam in the eigenvectors of each array's row and column second moments."""

from typing import Any

import jax
import jax.numpy as jnp
import optax


def scale_by_soap(
    momentum: float = 0.95, decay: float = 0.99, refresh: int = 10
) -> optax.GradientTransformation:
    """A vector is rotated too. The bases take a step of QR iteration every `refresh` updates."""

    def start(x: jax.Array) -> dict[str, Any]:
        sides = [jnp.eye(length, dtype=x.dtype) for length in x.shape]
        return {"mean": 0 * x, "square": 0 * x, "moments": [0 * side for side in sides], "bases": sides}

    def init(values: dict[str, jax.Array]) -> tuple:
        return jnp.zeros((), jnp.int32), {name: start(x) for name, x in values.items()}

    def rotated(x: jax.Array, bases: list[jax.Array], back: bool = False) -> jax.Array:
        for basis in bases:  # each product moves the first axis to the end
            x = jnp.tensordot(x, basis.T if back else basis, (0, 0))
        return x

    def accumulated(slope: jax.Array, state: dict[str, Any]) -> dict[str, Any]:
        flats = (jnp.moveaxis(slope, axis, 0).reshape(length, -1) for axis, length in enumerate(slope.shape))
        return state | {
            "mean": momentum * state["mean"] + (1 - momentum) * slope,
            "square": decay * state["square"] + (1 - decay) * rotated(slope, state["bases"]) ** 2,
            "moments": [
                decay * x + (1 - decay) * y @ y.T for x, y in zip(state["moments"], flats, strict=True)
            ],
        }

    def refreshed(state: dict[str, Any]) -> dict[str, Any]:
        square, bases = state["square"], []
        for axis, (moment, basis) in enumerate(zip(state["moments"], state["bases"], strict=True)):
            moved = moment @ basis
            order = jnp.argsort(-(basis * moved).sum(0))
            square = jnp.take(square, order, axis)
            bases.append(jnp.linalg.qr(moved[:, order])[0])
        return state | {"square": square, "bases": bases}

    def update(slopes: dict[str, jax.Array], whole: tuple, _: Any = None) -> tuple:
        count = (whole[0] + 1).astype(jnp.float32)
        states = {name: accumulated(slopes[name], state) for name, state in whole[1].items()}

        def change(state: dict[str, Any]) -> jax.Array:
            mean = rotated(state["mean"], state["bases"]) / (1 - momentum**count)
            return rotated(
                mean / (jnp.sqrt(state["square"] / (1 - decay**count)) + 1e-8), state["bases"], back=True
            )

        changes = {name: change(state) for name, state in states.items()}
        states = jax.lax.cond(
            count % refresh == 0, lambda: {name: refreshed(x) for name, x in states.items()}, lambda: states
        )
        return changes, (whole[0] + 1, states)

    return optax.GradientTransformation(init, update)
