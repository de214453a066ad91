"""One Gauss-Newton product, beside jitted JAX that is also linearised once and in single precision."""

import argparse
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from benchmarks.harness import Row, least_seconds, show
from benchmarks.speed import cases, jax_peers
from ftrnn.optimize import curvature_operator

_WINDOWS = 5000


def measure(name: str, peak_rate: float) -> Row:
    case, rng = cases.load(name, 0), np.random.default_rng(0)
    data, parameters = [x[:: len(x) // _WINDOWS] for x in case.training], case.net.parameters
    direction = {x.name: rng.standard_normal(x.get_value().shape) for x in parameters}
    vector = np.concatenate([x.ravel() for x in direction.values()])
    ours = curvature_operator(case.problem, parameters, data, precision="float32")

    (first, inputs, _, mask), outputs = jax_peers.by_system(data), jax_peers.outputs_of(case)
    values, tangent = jax.tree.map(jnp.float32, (case.values, direction))
    _, push = jax.linearize(lambda values: outputs(values, first, inputs), values)

    @jax.jit
    def theirs(push: Callable, tangent: cases.Values, mask: jax.Array) -> cases.Values:
        return jax.linear_transpose(push, tangent)(mask * push(tangent) / _WINDOWS)[0]

    expected = np.concatenate([theirs(push, tangent, mask)[x.name].ravel() for x in parameters])
    np.testing.assert_allclose(ours @ vector, expected, atol=1e-3 * np.abs(expected).max())
    works = (lambda: ours @ vector), (lambda: jax.block_until_ready(theirs(push, tangent, mask)))
    # In turns, so that a busy moment meets both.
    seconds, peer = np.min([[least_seconds(work, 5) for work in works] for _ in range(20)], 0)
    hidden, (_, steps, states) = len(case.values["bias"]), data[2].shape
    # Each way, two products with the transition and with the read-out and one with the drive.
    operations = 2 * 2 * _WINDOWS * steps * hidden * (2 * hidden + 2 * states + 1)
    times = {"ftrnn ms": 1e3 * seconds, "JAX ms": 1e3 * peer, "ratio": peer / seconds}
    return {"case": name, **times, "share of matmul rate": operations / seconds / peak_rate}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    matrix = np.ones((1024, 1024), np.float32)
    rate = 2 * 1024**3 / least_seconds(lambda: matrix @ matrix, 20)
    print(f"float32 matrix multiplication: {rate / 1e9:.0f} GFLOP/s")
    show(pd.DataFrame(measure(name, rate) for name in cases.SIMULATED).set_index("case"))


if __name__ == "__main__":
    main()
