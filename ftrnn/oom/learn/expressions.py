"""The learners as PyTensor expressions, from Hankel blocks and weights to (sigma, tau, omega).

Each has two steps. A characteriser C comes from the SVD of the weighted Hankel matrix, and gives the
coordinates A = C F and A_z = C F_z. A solver then finds the operators with tau_z A = A_z.
"""

from typing import Any, NamedTuple

import pytensor.tensor as pt
from pytensor import sparse
from pytensor.sparse.variable import SparseVariable
from pytensor.tensor import TensorVariable

from ftrnn.oom.learn.hankel import Hankel
from ftrnn.oom.learn.linear_algebra import leading_vectors, pseudo_inverse


class HankelBlocks(NamedTuple):
    """The values of a word function f that a learner needs. Each is an array or a variable.

    Attributes
    ----------
    block : (futures, pasts)
        F[y, x] = f(xy).
    shifted : (letters, futures, pasts)
        F_z[y, x] = f(xzy). A sparse variable holds the transposed blocks, one below another.
    past_values : (pasts,)
        f(x).
    start_values : (futures,)
        f(y), from the start of a sequence.
    """

    block: Any
    shifted: Any
    past_values: Any
    start_values: Any

    @classmethod
    def of(cls, hankel: Hankel) -> "HankelBlocks":
        """The blocks of an estimate, as dense arrays.

        Parameters
        ----------
        hankel : stages.Hankel
            From `stages.estimate_hankel` or `stages.Hankel.exact`.
        """
        return cls(hankel.block, hankel.dense_shifted(), hankel.past_values, hankel.start_values)


class SystemGraph(NamedTuple):
    """A sequential system as three expressions, in the order that `word_function` takes them.

    Attributes
    ----------
    sigma : (d,)
        Evaluates a state.
    tau : (letters, d, d)
        One operator for each letter.
    omega : (d,)
        The first state.
    """

    sigma: TensorVariable
    tau: TensorVariable
    omega: TensorVariable


def spectral(blocks: HankelBlocks, dimension: Any) -> SystemGraph:
    """Plain spectral learning: with F = U S V', C is U_d' and Q is V_d.

    Parameters
    ----------
    blocks : HankelBlocks
        The estimates to learn from.
    dimension : int or variable
        The system's dimension d, at most the rank of F.
    """
    rows, columns = (pt.ones_like(pt.as_tensor(x)) for x in (blocks.start_values, blocks.past_values))
    return weighted_least_squares(blocks, dimension, rows, columns)


def weighted_least_squares(blocks: HankelBlocks, dimension: Any, rows: Any, columns: Any) -> SystemGraph:
    """Weighted spectral learning: C from the SVD of D_Y F D_X, then a regression of A_z D_X on A D_X.

    Parameters
    ----------
    blocks : HankelBlocks
        The estimates to learn from.
    dimension : int or variable
        The system's dimension d, at most the rank of F.
    rows : (futures,)
        The diagonal of D_Y, such as `stages.Weights.inverse_deviations(hankel).rows`.
    columns : (pasts,)
        The diagonal of D_X.
    """
    return solve_least_squares(blocks, characteriser(blocks.block, dimension, rows, columns), columns)


def weighted_total_least_squares(
    blocks: HankelBlocks, dimension: Any, rows: Any, columns: Any, block_weights: Any, lambda_: Any = 1.0
) -> SystemGraph:
    """Weighted TLS: the same C, then one SVD of the stack [lambda A; w_1 A_1; ...; w_n A_n; f_X] D_X.

    Parameters
    ----------
    blocks : HankelBlocks
        The estimates to learn from.
    dimension : int or variable
        The system's dimension d, at most the rank of F.
    rows : (futures,)
        The diagonal of D_Y.
    columns : (pasts,)
        The diagonal of D_X.
    block_weights : (letters,)
        The weight w_z of each block A_z. Thon and Jaeger use f(z), which is `hankel.letter_values`.
    lambda_ : float or variable
        The weight of A. As it grows, the result becomes that of weighted least squares.

    Examples
    --------
    >>> import pytensor.tensor as pt
    >>> from ftrnn.oom import WordsOfLength, graphs, stages
    >>> hankel = stages.estimate_hankel(stages.Corpus.of("abbabaabbb" * 20), WordsOfLength(2))
    >>> weights, trust = stages.Weights.inverse_deviations(hankel), pt.dscalar("lambda")
    >>> system = graphs.weighted_total_least_squares(
    ...     graphs.HankelBlocks.of(hankel), 2, weights.rows, weights.columns, hankel.letter_values, trust
    ... )
    >>> slope = pt.grad(system.sigma @ system.tau[0] @ system.omega, trust)  # of f("a"), by lambda
    """
    c = characteriser(blocks.block, dimension, rows, columns)
    return solve_total_least_squares(blocks, c, columns, block_weights, lambda_)


def characteriser(block: Any, dimension: Any, rows: Any, columns: Any) -> TensorVariable:
    """C = U_d' D_Y, where D_Y F D_X = U S V'."""
    return leading_vectors(pt.as_tensor(rows)[:, None] * block * columns, dimension).T * rows


def solve_least_squares(blocks: HankelBlocks, c: Any, columns: Any) -> SystemGraph:
    return _system(blocks, c, _shifted_coordinates(blocks, c), regression(pt.dot(c, blocks.block), columns))


def solve_total_least_squares(
    blocks: HankelBlocks, c: Any, columns: Any, block_weights: Any, lambda_: Any
) -> SystemGraph:
    """The slides' U_z U^-1 equals the learning equations with Q = D_X V_d, which divide by no weight."""
    a, shifted = pt.dot(c, blocks.block), _shifted_coordinates(blocks, c)
    weighted = (pt.as_tensor(block_weights)[:, None, None] * shifted).reshape((-1, a.shape[1]))
    stack = pt.concatenate([lambda_ * a, weighted, pt.as_tensor(blocks.past_values)[None]]) * columns
    q = pt.as_tensor(columns)[:, None] * leading_vectors(stack.T, a.shape[0])
    return _system(blocks, c, shifted, right_inverse(a, q))


def solve_learning_equations(blocks: HankelBlocks, c: Any, q: Any) -> SystemGraph:
    return _system(blocks, c, _shifted_coordinates(blocks, c), right_inverse(pt.dot(c, blocks.block), q))


def regression(coordinates: TensorVariable, columns: Any) -> TensorVariable:
    """G = D_X (A D_X)^+, with which the learning equations are a weighted regression."""
    return pt.as_tensor(columns)[:, None] * pseudo_inverse(coordinates * columns)


def right_inverse(coordinates: TensorVariable, q: Any) -> TensorVariable:
    """G = Q (A Q)^-1."""
    return pt.dot(q, pseudo_inverse(pt.dot(coordinates, q)))


def _system(blocks: HankelBlocks, c: Any, shifted: TensorVariable, g: TensorVariable) -> SystemGraph:
    """sigma = f_X G, tau_z = A_z G and omega = C f_Y."""
    return SystemGraph(pt.dot(blocks.past_values, g), pt.dot(shifted, g), pt.dot(c, blocks.start_values))


def _shifted_coordinates(blocks: HankelBlocks, c: Any) -> TensorVariable:
    """A_z = C F_z, as (letters, d, pasts)."""
    c = pt.as_tensor(c)
    if isinstance(blocks.shifted, SparseVariable):
        return sparse.structured_dot(blocks.shifted, c.T).reshape((-1, blocks.block.shape[1], c.shape[0])).mT
    return pt.dot(pt.as_tensor(blocks.shifted).mT, c.T).mT
