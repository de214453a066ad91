"""What to minimise, as graphs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.gradient import DisconnectedGrad, grad
from pytensor.graph import Constant, clone_replace, graph_replace
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor import TensorVariable

from ftrnn.graphs.dependence import shared_variables
from ftrnn.graphs.differentiable import Differentiable
from ftrnn.graphs.recurrence import Recurrence
from ftrnn.optimize.passes import GraphPass, ModelPass, RecurrentPass

Loss = Callable[[TensorVariable], TensorVariable]


class Problem:
    """The mean over examples of `loss(model's outputs)`, plus `penalty`.

    `inputs` are the symbolic data, each with one example a row. `model` is a `Recurrence` or any
    expression with one example a row. `loss` maps its outputs to one value per example, and should be
    convex in them. `hidden` is what structural damping holds still; a recurrence brings its own.
    Shared variables that are not trained are read at the start of each fit.
    """

    def __init__(
        self,
        inputs: Sequence[TensorVariable],
        model: Recurrence | TensorVariable,
        loss: Loss,
        *,
        penalty: TensorVariable | None = None,
        hidden: TensorVariable | None = None,
    ) -> None:
        self.inputs, self.model, self.loss, self.hidden = list(inputs), model, loss, hidden
        self.penalty = pt.as_tensor(0.0 if penalty is None else penalty)
        if self.penalty.ndim:
            raise ValueError("the penalty must be a scalar.")
        if not self.inputs or any(x.ndim == 0 for x in self.inputs):
            raise ValueError(
                "a problem needs inputs with one example a row; use a shared variable for scalars."
            )
        self._derived: dict[tuple, Derived] = {}

    def _derive(self, parameters: Sequence[SharedVariable], precision: Any) -> "Derived":
        """Derived once for a set of parameters, whatever their sizes are then or later."""
        key = (*parameters, np.dtype(precision).name)
        if key not in self._derived:
            self._derived[key] = Derived(self, list(parameters), precision)
        return self._derived[key]


class Derived:
    """A problem's functions and their derivatives with respect to `parameters`."""

    def __init__(self, problem: Problem, parameters: list[SharedVariable], precision: Any) -> None:
        self._problem, self._parameters = problem, parameters
        model = problem.model
        self.system: int | TensorVariable = 0
        self.model: ModelPass
        if isinstance(model, Recurrence) and _loops(problem, model):
            self.model_constants = self._constants(model.trace.graphs)
            self.model = RecurrentPass(problem.inputs, model, parameters, self.model_constants, precision)
            self.system = int(model.system.data) if isinstance(model.system, Constant) else model.system
            graphs, outputs = model.trace.graphs, pt.tensor3(dtype=model.trace.output.dtype)
        else:
            graphs = self._whole_graphs()
            _check_inputs(graphs, problem.inputs)
            self.model_constants = self._constants(graphs)
            self.model = GraphPass(problem.inputs, graphs, parameters, self.model_constants, precision)
            outputs = graphs[0].type()

        shares = pt.vector("shares")
        losses = self._losses(outputs)
        _check_inputs([losses, problem.penalty], [*problem.inputs, outputs])
        if not set(shared_variables([losses])).isdisjoint(parameters):
            raise ValueError(
                "the loss reads a trained parameter; move that term into the model or the penalty."
            )
        if unused := set(parameters) - set(shared_variables([*graphs, problem.penalty])):
            raise ValueError(f"the problem does not depend on {', '.join(sorted(map(str, unused)))}.")
        self.loss_constants = self._constants([losses])
        data = [*self.loss_constants, *problem.inputs]
        self.losses = Differentiable([], [outputs, *data], [losses], precision)
        slope = grad((losses * shares).sum(), outputs)
        self.loss_slope = Differentiable([outputs], [*data, shares], [slope], precision)

        # What the penalty holds constant stays at the point where the update began, in the line search too.
        anchors = [parameter.type() for parameter in parameters]
        penalty = _anchored(problem.penalty, dict(zip(parameters, anchors, strict=True)))
        self.penalty_constants = self._constants([penalty])
        given = [*anchors, *self.penalty_constants]
        self.penalty = Differentiable([], [*parameters, *given], [penalty], np.float64)
        slopes = grad(penalty.astype("float64"), parameters, disconnected_inputs="ignore")
        self.penalty_slope = Differentiable(parameters, given, slopes, np.float64)

    def _whole_graphs(self) -> list[TensorVariable]:
        model, hidden = self._problem.model, self._problem.hidden
        if isinstance(model, Recurrence):
            return [model.outputs, model.hidden if hidden is None else hidden]
        return [model] if hidden is None else [model, hidden]

    def _losses(self, outputs: TensorVariable) -> TensorVariable:
        losses = self._problem.loss(outputs)
        if losses.ndim == 0:
            raise ValueError("the loss must give one value per example, not their sum or mean.")
        return losses.sum(tuple(range(1, losses.ndim))) if losses.ndim > 1 else losses

    def _constants(self, graphs: Sequence[TensorVariable]) -> list[SharedVariable]:
        return [x for x in shared_variables(graphs) if x not in self._parameters]


def _free(graphs: Sequence[TensorVariable]) -> set[TensorVariable]:
    return {x for x in graph_inputs(graphs) if not isinstance(x, Constant | SharedVariable)}


def _check_inputs(graphs: Sequence[TensorVariable], inputs: Sequence[TensorVariable]) -> None:
    if missing := _free(graphs) - set(inputs):
        raise ValueError(f"the problem's inputs lack {', '.join(sorted(map(str, missing)))}.")


def _loops(problem: Problem, run: Recurrence) -> bool:
    """Whether the step alone carries all the derivatives, and examples can be grouped by system."""
    trace, data = run.trace, [run.first, run.inputs]
    return (
        problem.hidden is None
        and (run.system in problem.inputs or (isinstance(run.system, Constant) and run.system.ndim == 0))
        and not shared_variables(data)
        and _free(data) <= set(problem.inputs)
        and _free(trace.graphs) <= {trace.system, trace.first, trace.row, *trace.state}
    )


def _anchored(penalty: TensorVariable, anchors: dict[SharedVariable, TensorVariable]) -> TensorVariable:
    held = [x for x in ancestors([penalty]) if x.owner and isinstance(x.owner.op, DisconnectedGrad)]
    if not held:
        return penalty
    return graph_replace(penalty, dict(zip(held, clone_replace(held, anchors), strict=True)), strict=False)
