"""The part of PyTensor's graph rewrites that serves a backend of our own: simplifying and stabilising."""

from collections.abc import Sequence

import pytensor.scalar as ps
from pytensor.compile import optdb
from pytensor.graph import FunctionGraph, Variable
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import ancestors
from pytensor.tensor.special import Softmax

# Fused, in-place and BLAS operations are left out, since they belong to PyTensor's own backends.
_CANCELLING = RewriteDatabaseQuery(
    include=["merge", "useless", "canonicalize", "stabilize", "specialize", "ShapeOpt"],
    exclude=[
        "local_greedy_distributor",
        "local_pow_to_nested_squaring",
        "specialize_matmul_to_batched_dot",
        "cxx_only",  # one of these looks for a BLAS library, and warns where there is none
        "scan",
    ],
)
# The canonizers flatten products, which mixes factors that could be computed once with those that change.
_SIMPLIFYING = _CANCELLING.excluding("local_mul_canonizer", "local_add_canonizer")
# Views such as `disconnected_grad` must stay, and the rewritten log-sum-exp has a gradient that overflows.
_BEFORE_DIFFERENTIATING = RewriteDatabaseQuery(
    include=["merge", "canonicalize", "stabilize"],
    exclude=["local_view_op", "local_log_sum_exp", "local_log_add_exp", "local_greedy_distributor", "scan"],
)


def simplified(
    inputs: Sequence[Variable], outputs: Sequence[Variable], cancel: bool = False
) -> list[Variable]:
    """With `cancel`, factors common to a numerator and its denominator are cancelled too."""
    return _rewritten(inputs, outputs, _CANCELLING if cancel else _SIMPLIFYING)


def stabilised(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> list[Variable]:
    """A graph to differentiate: log(sigmoid(x)), whose gradient is 0 / 0 far out, becomes -softplus(-x)."""
    return _rewritten(inputs, outputs, _BEFORE_DIFFERENTIATING)


def has_unstable_gradient(graphs: Sequence[Variable]) -> bool:
    """Whether it takes the logarithm of, or divides by, something that can saturate or overflow."""
    arguments = [x.owner.inputs[-1] for x in _results_of(graphs, ps.Log, ps.Log1p, ps.TrueDiv, ps.Reciprocal)]
    return bool(_results_of(arguments, ps.Exp, ps.Sigmoid, Softmax))


def may_be_unstable(graphs: Sequence[Variable]) -> bool:
    """Whether any stabilising rewrite could apply to it or to its gradient."""
    return bool(_results_of(graphs, ps.Exp, ps.Log, ps.Log1p)) or has_unstable_gradient(graphs)


def _rewritten(
    inputs: Sequence[Variable], outputs: Sequence[Variable], query: RewriteDatabaseQuery
) -> list[Variable]:
    if not outputs:
        return []
    graph = FunctionGraph(list(inputs), list(outputs), clone=True, copy_inputs=False, copy_orphans=False)
    optdb.query(query).rewrite(graph)
    return list(graph.outputs)


def _results_of(graphs: Sequence[Variable], *ops: type) -> list[Variable]:
    computed = (x for x in ancestors(graphs) if x.owner)
    return [x for x in computed if isinstance(getattr(x.owner.op, "scalar_op", x.owner.op), ops)]
