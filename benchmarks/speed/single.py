"""One system: default ftrnn beside jax-sysid, with settings made by hand, on the cascaded tanks.

jax-sysid pins an old JAX and SciPy, so install it in an environment of its own.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Row, show, timed
from benchmarks.real import datasets
from ftrnn import SoftSensor


def ours(case: datasets.Case, seed: int) -> Row:
    model = SoftSensor(case.inputs, case.outputs, seed=seed)
    _, seconds = timed(model.fit, case.target, jobs=1)
    return {"seconds": seconds, "rmse": datasets.rmse(case, [model.predict(case.test[0])])}


def theirs(case: datasets.Case, seed: int) -> Row:
    """The residual state-space model of its documentation: linear, plus a layer of tanh units."""
    import jax
    import jax.numpy as jnp
    from jax_sysid.models import Model

    states, units, rng = 4, 10, np.random.default_rng(seed)
    shapes = [(states, 1), (1, states), (units, states), (units, 1), (units,), (states, units)]
    start = [0.5 * np.eye(states), *(0.1 * rng.standard_normal(shape) for shape in shapes)]

    @jax.jit
    def advance(x: jax.Array, u: jax.Array, weights: list) -> jax.Array:
        a, b, _, from_state, from_input, bias, back = weights
        return a @ x + b @ u + back @ jnp.tanh(from_state @ x + from_input @ u + bias)

    [log], [test] = case.target, case.test
    scaled, mean, spread = (log - log.mean()) / log.std(), log.mean(), log.std()
    model = Model(states, 1, 1, state_fcn=advance, output_fcn=jax.jit(lambda x, u, weights: weights[2] @ x))
    model.init(params=start)
    model.loss(rho_x0=1e-4, rho_th=1e-4)
    model.optimization(adam_epochs=1000, lbfgs_epochs=2000, iprint=-1)
    _, seconds = timed(model.fit, scaled[["y"]].to_numpy(), scaled[["u"]].to_numpy())
    predicted, _ = model.predict(model.x0, ((test - mean) / spread)[["u"]].to_numpy())
    rmse = datasets.rmse(case, [np.asarray(predicted) * spread["y"] + mean["y"]])
    return {"seconds": seconds, "rmse": rmse}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    case = datasets.load("cascaded-tanks", parser.parse_args().data_folder)
    tools = {"jax-sysid": theirs, "ftrnn": ours}
    show(pd.DataFrame({"tool": name, **fit(case, seed)} for name, fit in tools.items() for seed in range(3)))


if __name__ == "__main__":
    main()
