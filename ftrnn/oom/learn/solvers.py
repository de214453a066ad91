"""From a characteriser C to a system. Given a PyTensor variable, each solver returns its graph instead."""

from itertools import chain
from typing import Any

import numpy as np
from pytensor.graph import Variable

from ftrnn.errors import InputError
from ftrnn.oom.learn import equations, expressions
from ftrnn.oom.learn.expressions import HankelBlocks
from ftrnn.oom.learn.hankel import Hankel, Weights
from ftrnn.oom.limits import require_operator_room
from ftrnn.oom.system import SequentialSystem

# A graph holds every A_z at once. Past this many numbers, the same equations are solved letter by letter.
MOST_IN_ONE_GRAPH = 2**21


def learning_equations(hankel: Hankel, c: Any, q: Any) -> Any:
    """tau_z = C F_z Q (C F Q)^-1, for any C and Q that make C F Q invertible.

    Parameters
    ----------
    hankel : Hankel
        The blocks F and F_z.
    c : ndarray or variable (d, futures)
        The characteriser.
    q : ndarray or variable (pasts, d)
        Combines the columns of F.

    Returns
    -------
    SequentialSystem
        Or a `graphs.SystemGraph`, if C or Q is a variable.
    """
    if is_symbolic(c, q):
        return expressions.solve_learning_equations(HankelBlocks.of(hankel), c, q)
    if c.shape[1:] + q.shape != (*hankel.block.shape, len(c)):
        rows, columns = hankel.block.shape
        raise InputError(f"C and Q need shapes (d, {rows}) and ({columns}, d), not {c.shape} and {q.shape}.")
    if fits_one_graph(hankel, c):
        return equations.run(expressions.solve_learning_equations, hankel, c, q)
    return letter_by_letter(hankel, c, equations.right_inverse(c @ hankel.block, q))


def least_squares(hankel: Hankel, c: Any, weights: Weights) -> Any:
    """Solve tau_z C F = C F_z by regression, with weighted columns.

    Parameters
    ----------
    hankel : Hankel
        The blocks F and F_z.
    c : ndarray or variable (d, futures)
        The characteriser, such as `subspace.characteriser(d)`.
    weights : Weights
        Only its `columns` are used.

    Returns
    -------
    SequentialSystem
        Or a `graphs.SystemGraph`, if C or the weights are variables.
    """
    if is_symbolic(c, weights.columns):
        return expressions.solve_least_squares(HankelBlocks.of(hankel), c, weights.columns)
    if fits_one_graph(hankel, c):
        return equations.run(expressions.solve_least_squares, hankel, c, weights.columns)
    return letter_by_letter(hankel, c, equations.regression(c @ hankel.block, weights.columns))


def total_least_squares(
    hankel: Hankel, c: Any, weights: Weights, block_weights: Any = None, lambda_: Any = 1.0
) -> Any:
    """Solve tau_z A = A_z allowing errors on both sides, by one SVD of [lambda A; w_z A_z; f_X] D_X.

    A is C F, and A_z is C F_z. A large stack is folded by QR as it grows, which gives the same system.

    Parameters
    ----------
    hankel : Hankel
        The blocks F and F_z.
    c : ndarray or variable (d, futures)
        The characteriser, such as `subspace.characteriser(d)`.
    weights : Weights
        Only its `columns` are used.
    block_weights : ndarray or variable (letters,), optional
        The weights w_z. The default, f(z), keeps the many noisy blocks from outvoting A.
    lambda_ : float or variable
        The weight of A.

    Returns
    -------
    SequentialSystem
        Or a `graphs.SystemGraph`, if any argument is a variable.
    """
    block_weights = hankel.letter_values if block_weights is None else block_weights
    arguments = (c, weights.columns, block_weights, lambda_)
    if is_symbolic(*arguments):
        return expressions.solve_total_least_squares(HankelBlocks.of(hankel), *arguments)
    if np.shape(block_weights) != (len(hankel.letters),):
        raise InputError(f"block_weights needs one number for each of the {len(hankel.letters)} letters.")
    if fits_one_graph(hankel, c):
        return equations.run(expressions.solve_total_least_squares, hankel, *arguments)
    a = c @ hankel.block
    shifted = (weight * (c @ hankel.shifted(code)) for code, weight in enumerate(block_weights))
    blocks = chain([lambda_ * a], shifted, [hankel.past_values[None]])
    _, right = equations.stacked_svd(block * weights.columns for block in blocks)
    return letter_by_letter(
        hankel, c, equations.right_inverse(a, weights.columns[:, None] * right[: len(c)].T)
    )


def error_controlling(
    hankel: Hankel, c: np.ndarray, max_rounds: int = 1000, tolerance: float = 1e-12
) -> SequentialSystem:
    """Zhao, Jaeger and Thon's iteration Q = (C F)^+, C = (F Q)^+. It converges to spectral learning.

    Parameters
    ----------
    hankel : Hankel
        The blocks F and F_z.
    c : ndarray (d, futures)
        The first characteriser.
    max_rounds : int
        The most iterations.
    tolerance : float
        It stops when C changes by less than this share of its norm.
    """
    refuse_variables("error_controlling", c)
    q = equations.pseudo_inverse(c @ hankel.block)
    for _ in range(max_rounds):
        previous, c = c, equations.pseudo_inverse(hankel.block @ q)
        q = equations.pseudo_inverse(c @ hankel.block)
        if np.linalg.norm(c - previous) <= tolerance * np.linalg.norm(c):
            break
    return learning_equations(hankel, c, q)


def fits_one_graph(hankel: Hankel, c: np.ndarray) -> bool:
    """Operators past the limit are refused here, before either way of solving begins."""
    require_operator_room(len(hankel.letters), len(c))
    return len(hankel.letters) * len(c) * hankel.block.shape[1] <= MOST_IN_ONE_GRAPH


def letter_by_letter(hankel: Hankel, c: np.ndarray, g: np.ndarray) -> SequentialSystem:
    """tau_z = C F_z G, in the precision of G, over just the futures that ever follow z."""
    tau = np.empty((len(hankel.letters), len(c), len(c)), g.dtype)
    by_future, g = np.ascontiguousarray(c.T, g.dtype), np.ascontiguousarray(g)
    for code in range(len(tau)):
        shifted = hankel.shifted(code).astype(g.dtype)
        following = np.flatnonzero(np.diff(shifted.indptr))
        tau[code] = by_future[following].T @ (shifted[following] @ g)
    return SequentialSystem(hankel.letters, hankel.past_values @ g, tau, c @ hankel.start_values)


def is_symbolic(*values: Any) -> bool:
    return any(isinstance(value, Variable) for value in values)


def refuse_variables(stage: str, *values: Any) -> None:
    if is_symbolic(*values):
        raise InputError(f"{stage} takes arrays. For a learner of variables, use ftrnn.oom.graphs.")
