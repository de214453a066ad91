"""Two saved CasADi functions: the step, and the start."""

import tempfile
from pathlib import Path

import casadi
from casadi import SX

from ftrnn.codegen.casadi_printer import casadi_results
from ftrnn.fleet.use.export.lowered import Lowered, Mapped, start_path


def files(lowered: Lowered, path: Path) -> dict[Path, bytes]:
    return {path: _saved(_step(lowered)), start_path(path): _saved(_start(lowered))}


def _start(lowered: Lowered) -> casadi.Function:
    first = SX.sym("first", lowered.first.size)
    given = {lowered.first: _mapped(lowered.of_first, first)}
    parts = [x for m in range(lowered.members) for x in casadi_results(lowered.start, given, m)]
    return casadi.Function("start", [first], [casadi.densify(casadi.vertcat(*parts))], ["first"], ["state"])


def _step(lowered: Lowered) -> casadi.Function:
    width = lowered.offsets[-1]
    state, inputs = SX.sym("state", lowered.members * width), SX.sym("inputs", lowered.row.size)
    stepped, outputs = [], []
    for member, own in enumerate(casadi.vertsplit(state, width)):
        arguments = dict(zip(lowered.parts, casadi.vertsplit(own, lowered.offsets), strict=True))
        *parts, output = casadi_results(lowered.step, arguments | {lowered.row: inputs}, member)
        stepped.extend(parts)
        outputs.append(output)
    mean = _mapped(lowered.outward, sum(outputs[1:], outputs[0]) / lowered.members)
    results = [casadi.densify(x) for x in (casadi.vertcat(*stepped), mean)]
    return casadi.Function("step", [state, inputs], results, ["state", "inputs"], ["next_state", "outputs"])


def _mapped(mapped: Mapped, values: SX) -> SX:
    return casadi_results(mapped.routine, {mapped.given: values}, 0)[0]


def _saved(function: casadi.Function) -> bytes:
    """Through a file, since `Function.load` reads what `save` writes."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "function")
        function.save(str(path))
        return path.read_bytes()
