"""A problem's graphs, cut up and differentiated for the optimiser."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.gradient import DisconnectedGrad, grad
from pytensor.graph import Constant, clone_replace, graph_replace
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.scan.op import Scan
from pytensor.tensor import TensorVariable
from pytensor.tensor.blockwise import Blockwise

from ftrnn.errors import DataWarning
from ftrnn.graphs.dependence import refuse_randomness, shared_variables
from ftrnn.graphs.differentiable import Differentiable
from ftrnn.graphs.ops import RecurrenceOp, RunRecurrence
from ftrnn.graphs.recurrence import Recurrence
from ftrnn.graphs.trace import own_rows
from ftrnn.optimize.heads import HeadPass
from ftrnn.optimize.passes import GraphPass, ModelPass, RecurrentPass, Unrolled

if TYPE_CHECKING:
    from ftrnn.optimize.problem import Problem


class Derived:
    """A problem's functions and their derivatives by `parameters`; the model's `second` ones if asked for."""

    def __init__(
        self, problem: "Problem", parameters: list[SharedVariable], precision: Any, second: bool
    ) -> None:
        self._problem, self._parameters, self._precision = problem, parameters, precision
        self.system: int | TensorVariable = 0
        self.model, graphs, outputs = self._model(second)

        shares = pt.dvector("shares")
        losses = problem._losses(outputs)
        refuse_randomness([*graphs, losses, problem.penalty], "the problem")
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

    def _model(self, second: bool) -> tuple[ModelPass, list[TensorVariable], TensorVariable]:
        """The fastest pass that serves, the graphs that it runs, and a placeholder for its outputs."""
        problem, model = self._problem, self._problem.model
        if isinstance(model, Recurrence) and problem.hidden is None:
            run = Unrolled(model.trace, model.system, model.first, model.inputs)
            if _loops(problem, run):
                return self._recurrent(run, []), run.trace.graphs, pt.tensor3(dtype=run.trace.output.dtype)
        graphs = [problem._outputs, *([] if problem.hidden is None else [problem.hidden])]
        refuse_randomness(graphs, "the problem")
        _check_inputs(graphs, problem.inputs)
        if (found := self._around_loop(graphs, second)) is not None:
            return found, graphs, graphs[0].type()
        if isinstance(model, Recurrence) and problem.hidden is None:
            graphs.append(model.hidden)
        _warn_of_mapped_loops(graphs)
        self.model_constants = self._constants(graphs)
        whole = GraphPass(problem.inputs, graphs, self._parameters, self.model_constants, self._precision)
        return whole, graphs, graphs[0].type()

    def _around_loop(self, graphs: list[TensorVariable], second: bool) -> ModelPass | None:
        """For graphs that hold just one recurrence."""
        nodes = {x.owner for x in ancestors(graphs) if x.owner and isinstance(x.owner.op, RecurrenceOp)}
        if len(nodes) != 1 or not isinstance((node := nodes.pop()).op, RunRecurrence):
            return None
        evaluation = node.op.evaluation
        trace = evaluation.trace.replaced(dict(zip(evaluation.parameters, node.inputs[3:], strict=True)))
        run = Unrolled(trace, *node.inputs[:3])
        if not _loops(self._problem, run):
            return None
        if graphs == node.outputs[:1]:
            return self._recurrent(run, [])
        sequences = node.outputs[: 1 + (node.outputs[1] in set(ancestors(graphs)))]
        placeholders = [x.type() for x in sequences]
        head = clone_replace(graphs, dict(zip(sequences, placeholders, strict=True)))
        if second or not own_rows(trace).keys().isdisjoint(shared_variables(head)):
            return None
        loop, inputs = self._recurrent(run, head), self._problem.inputs
        return HeadPass(
            loop, placeholders, inputs, head, self._parameters, self.model_constants, self._precision
        )

    def _recurrent(self, run: Unrolled, head: list[TensorVariable]) -> RecurrentPass:
        self.model_constants = self._constants([*run.trace.graphs, *head])
        self.system = int(run.system.data) if isinstance(run.system, Constant) else run.system
        return RecurrentPass(
            self._problem.inputs, run, self._parameters, self.model_constants, self._precision
        )

    def _constants(self, graphs: Sequence[TensorVariable]) -> list[SharedVariable]:
        return [x for x in shared_variables(graphs) if x not in self._parameters]


def _free(graphs: Sequence[TensorVariable]) -> set[TensorVariable]:
    return {x for x in graph_inputs(graphs) if not isinstance(x, Constant | SharedVariable)}


def _check_inputs(graphs: Sequence[TensorVariable], inputs: Sequence[TensorVariable]) -> None:
    if missing := _free(graphs) - set(inputs):
        raise ValueError(f"the problem's inputs lack {', '.join(sorted(map(str, missing)))}.")


def _warn_of_mapped_loops(graphs: Sequence[TensorVariable]) -> None:
    ops = [x.owner.op for x in ancestors(graphs) if x.owner]
    mapped = [op.core_op for op in ops if isinstance(op, Blockwise)]
    mapped += [node.op for op in ops if isinstance(op, Scan) for node in op.fgraph.apply_nodes]
    if any(isinstance(op, Scan | RecurrenceOp) for op in mapped):
        message = (
            "the model maps a loop over its examples, so an update may take minutes or fail. Run them as "
            "one batch: use nn.Recurrence, or give oom.graphs.log_likelihood a matrix with a word a row."
        )
        warnings.warn(message, DataWarning, stacklevel=2)


def _loops(problem: "Problem", run: Unrolled) -> bool:
    """Whether the step alone carries all the derivatives, and examples can be grouped by system."""
    data = [run.first, run.inputs]
    return (
        (run.system in problem.inputs or (isinstance(run.system, Constant) and run.system.ndim == 0))
        and not shared_variables(data)
        and _free(data) <= set(problem.inputs)
        and all(isinstance(x, SharedVariable) for x in run.trace.parameters)
    )


def _anchored(penalty: TensorVariable, anchors: dict[SharedVariable, TensorVariable]) -> TensorVariable:
    held = [x for x in ancestors([penalty]) if x.owner and isinstance(x.owner.op, DisconnectedGrad)]
    if not held:
        return penalty
    return graph_replace(penalty, dict(zip(held, clone_replace(held, anchors), strict=True)), strict=False)
