import numpy as np
import pytensor.tensor as pt
import pytest
from scipy.special import log_softmax

from ftrnn import nn


def value(graph):
    return graph.eval(mode="FAST_COMPILE")


@pytest.mark.parametrize(
    ("loss", "cost"), [(nn.squared_error, lambda e: e**2 / 2), (nn.log_cosh, lambda e: np.log(np.cosh(e)))]
)
def test_losses_sum_over_labels_with_a_weight_for_each_example(loss, cost):
    outputs, target = np.random.default_rng(0).standard_normal((2, 2, 3, 2))
    target[0, 1, 0] = np.nan
    got = loss(pt.as_tensor(target), pt.as_tensor(1.0 * ~np.isnan(target)), np.array([2.0, 0.5]))(outputs)
    np.testing.assert_allclose(value(got), [2, 0.5] * np.nansum(cost(outputs - target), (1, 2)))


def test_a_mask_does_not_hide_a_diverged_prediction():
    loss = nn.squared_error(pt.as_tensor([[np.nan, 1.0]]), pt.as_tensor([[0.0, 1.0]]))
    with np.errstate(invalid="ignore"):
        assert not np.isfinite(value(loss(pt.as_tensor([[np.inf, 1.0]]))))


def test_l1_and_l2():
    parameters = [nn.parameter(np.array([1, -2]), "a"), nn.parameter(np.array([[3]]), "b")]
    assert (value(nn.l1(parameters)), value(nn.l2(parameters))) == (6, 14)


def test_the_asymmetric_penalty_moves_only_the_target():
    gains = nn.parameter(np.array([[1.0], [3.0], [7.0]]), "gains", per_system=True)
    penalty = nn.asymmetric([gains], sources=[1, 1, 0], targets=[0, 0, 0.5])
    assert value(penalty) == pytest.approx(0.5 * (7 - 2) ** 2)
    np.testing.assert_allclose(value(pt.grad(penalty, gains)), [[0], [0], [5]])


@pytest.mark.parametrize("numbered", [True, False])
def test_cross_entropy_is_the_masked_negative_log_probability(numbered):
    logits = np.array([[[0.0, 1.0, 900.0], [1.0, 2.0, 3.0]], [[0.5, -1.0, 0.0], [0.0, 0.0, 0.0]]])
    classes, mask = np.array([[1, 2], [0, -1]]), np.array([[1.0, 0.5], [1.0, 0.0]])
    loss = nn.cross_entropy(
        classes if numbered else np.eye(3)[classes], pt.as_tensor(mask), pt.as_tensor([1.0, 2.0])
    )
    chosen = np.take_along_axis(log_softmax(logits, -1), classes[..., None], -1)[..., 0]
    np.testing.assert_allclose(
        loss(pt.as_tensor(logits)).eval(mode="FAST_COMPILE"), -(mask * chosen).sum(1) * [1, 2]
    )


def test_a_number_that_is_no_class_gives_nan():
    losses = nn.cross_entropy(np.array([1, 2]))(pt.zeros((2, 2))).eval(mode="FAST_COMPILE")
    np.testing.assert_allclose(losses, [np.log(2), np.nan])
