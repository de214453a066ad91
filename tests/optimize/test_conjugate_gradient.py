import numpy as np
import pytest

from ftrnn.optimize.solver import Iterate, conjugate_gradient
from ftrnn.optimize.steps import backtrack, levenberg_marquardt, line_search

ROOT = np.random.default_rng(0).standard_normal((40, 40))
MATRIX, TARGET = ROOT @ ROOT.T + np.eye(40), np.arange(40.0)
SOLUTION = np.linalg.solve(MATRIX, TARGET)


def test_it_reaches_the_dense_solution_and_knows_the_quadratic_at_each_kept_iterate():
    iterates = conjugate_gradient(MATRIX.dot, TARGET, np.copy, 100).iterates
    np.testing.assert_allclose(iterates[-1].point, SOLUTION, atol=1e-8)
    for x in iterates:
        assert x.value == pytest.approx(x.point @ MATRIX @ x.point / 2 - TARGET @ x.point)


@pytest.mark.parametrize(("precondition", "start"), [(np.linalg.inv(MATRIX).dot, None), (np.copy, SOLUTION)])
def test_an_exact_preconditioner_or_warm_start_needs_one_step(precondition, start):
    solution = conjugate_gradient(MATRIX.dot, TARGET, precondition, 1, start)
    np.testing.assert_allclose(solution.iterates[-1].point, SOLUTION, atol=1e-8)


def test_martens_rule_stops_once_progress_is_slow():
    solution = conjugate_gradient(MATRIX.dot, TARGET, np.copy, 500, min_progress=5e-4)
    assert 10 < solution.steps < 50
    assert solution.iterates[-1].value == pytest.approx(-TARGET @ SOLUTION / 2, rel=5e-3)


def test_nan_and_negative_curvature_end_it_at_a_finite_point():
    broken = conjugate_gradient(lambda x: x * np.nan, TARGET, np.copy, 5)
    concave = conjugate_gradient(np.negative, TARGET, np.copy, 5)
    assert (broken.finite, concave.finite) == (False, True)
    assert not broken.iterates[-1].point.any()
    assert not concave.iterates[-1].point.any()


def test_backtracking_goes_back_while_the_true_objective_improves():
    values = {0: 1.0, 1: 5.0, 2: 3.0, 3: 4.0, 4: np.inf}
    best, value = backtrack([Iterate(at, 0.0) for at in values], values.get)
    assert (best.point, value) == (2, 3.0)


def test_the_damping_rule_has_martens_thresholds():
    assert [levenberg_marquardt(3.0, ratio, 1.5) for ratio in (np.nan, 0.2, 0.5, 0.8)] == [4.5, 4.5, 3.0, 2.0]


def test_the_line_search_shortens_an_overshoot_and_refuses_an_ascent():
    assert line_search(4.0, lambda x: (x - 1) ** 2, 1.0, 9.0, -8.0, 0.5) == (0.25, 0.0)
    assert line_search(-4.0, lambda x: (x - 1) ** 2, 1.0, 25.0, 8.0, 0.5) == (0.0, 1.0)
