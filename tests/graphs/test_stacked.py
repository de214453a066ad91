import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from ftrnn.graphs.differentiable import Differentiable
from ftrnn.graphs.stacked import stack

GRAPHS = {
    "product": lambda x, w: pt.tanh(x @ w),
    "logistic": lambda x, w: pt.sigmoid(x @ w) * pt.softplus(x @ w),
    "slices": lambda x, w: x[:, 1:] @ w[1:] + x[:, 0, None] * w[0],
    "join": lambda x, w: pt.concatenate([x, pt.exp(x @ w)], 1),
    "sums": lambda x, w: (x @ w).sum(1, keepdims=True) * x.mean(0),
    "softmax": lambda x, w: pt.special.softmax(x @ w, axis=1),
    "reshape": lambda x, w: (x @ w).reshape((-1, 1)) ** 2,
    "switch": lambda x, w: pt.where(x > 0, x, 0.1 * x) @ w,
    "set": lambda x, w: pt.set_subtensor(x[:, 0], (x @ w)[:, 1]),
    "take": lambda x, w: x @ w[[2, 0, 0]],
}


@pytest.mark.parametrize("name", GRAPHS)
def test_values_and_derivatives_match_pytensor_and_finite_differences(name):
    x, w, rng = pt.matrix(), pt.matrix(), np.random.default_rng(0)
    graph = GRAPHS[name](x, w)
    oracle = pytensor.function([x, w], graph, mode="FAST_COMPILE")
    values, tangents = ([rng.standard_normal((2, 4, 3)), rng.standard_normal((2, 3, 2))] for _ in range(2))

    def moved(by):
        return np.array(
            [
                oracle(*(v[case] + by * t[case] for v, t in zip(values, tangents, strict=True)))
                for case in range(2)
            ]
        )

    function = Differentiable([x, w], [], [graph], np.float64)
    (outputs,), saved = function.linearise(*map(stack, values))
    np.testing.assert_allclose(stack(outputs), moved(0), atol=1e-12)
    (pushed,) = function.push(*saved, *map(stack, tangents))
    np.testing.assert_allclose(stack(pushed), (moved(1e-6) - moved(-1e-6)) / 2e-6, atol=1e-6)
    cotangent = rng.standard_normal(outputs.shape)
    pulled = function.pull(*saved, cotangent)
    along = sum((stack(p) * t).sum() for p, t in zip(pulled, tangents, strict=True))
    assert along == pytest.approx((cotangent * pushed).sum())


def test_inputs_that_have_the_same_gradient_each_keep_their_tangent():
    a, b = pt.vector(), pt.vector()
    function, ones = Differentiable([a, b], [], [a + b], np.float64), np.ones((1, 2))
    _, saved = function.linearise(ones, ones)
    np.testing.assert_array_equal(function.push(*saved, ones, 10 * ones)[0], 11 * ones)


def test_single_precision_stays_single():
    x = pt.matrix()
    function = Differentiable([x], [], [pt.tanh(0.5 * x + np.ones(3)) / x.shape[0]], np.float32)
    (outputs,), saved = function.linearise(np.ones((1, 3, 2), np.float32))
    assert outputs.dtype == function.pull(*saved, outputs)[0].dtype == np.float32
