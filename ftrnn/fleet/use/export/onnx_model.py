"""Two ONNX models: the step, with its state in and out, and the start."""

import json
from pathlib import Path

import numpy as np
from onnx import helper

from ftrnn.codegen.form import Routine, Vector
from ftrnn.codegen.onnx_printer import OnnxPrinter
from ftrnn.fleet.use.export.lowered import Lowered, Mapped, start_path

# Those of 2022, which runtimes in plants are likely to read.
_OPSET, _IR_VERSION = 17, 8


def files(lowered: Lowered, path: Path) -> dict[Path, bytes]:
    return {path: _step(lowered), start_path(path): _start(lowered)}


def _start(lowered: Lowered) -> bytes:
    printer = OnnxPrinter(lowered.precision)
    _repeat(printer, _mapped(printer, lowered.of_first, "first"), lowered.first, lowered.members)
    _write(printer, lowered.start)
    _join(printer, lowered.start.results, "state")
    sizes = {"first": lowered.first.size}, {"state": lowered.members * lowered.offsets[-1]}
    return _serialised(printer, lowered, "start", *sizes)


def _step(lowered: Lowered) -> bytes:
    printer, (*stepped, output) = OnnxPrinter(lowered.precision), lowered.step.results
    state = printer.reshaped("state", lowered.members, -1)
    for at, part in zip(lowered.offsets, lowered.parts, strict=False):
        printer.node("Gather", state, printer.integers(at + np.arange(part.size)), axis=1, name=part.name)
    _repeat(printer, "inputs", lowered.row, lowered.members)
    _write(printer, lowered.step)
    _join(printer, stepped, "next_state")
    mean = printer.node("ReduceMean", output.name, axes=[0], keepdims=0)
    printer.node("Identity", _mapped(printer, lowered.outward, mean), name="outputs")
    size = lowered.members * lowered.offsets[-1]
    sizes = {"state": size, "inputs": lowered.row.size}, {"next_state": size, "outputs": output.size}
    return _serialised(printer, lowered, "step", *sizes)


def _mapped(printer: OnnxPrinter, mapped: Mapped, name: str) -> str:
    if not mapped.routine.operations:
        return name
    printer.reshaped(name, 1, -1, name=mapped.given.name)
    _write(printer, mapped.routine)
    return printer.reshaped(mapped.result.name, -1)


def _repeat(printer: OnnxPrinter, name: str, vector: Vector, members: int) -> None:
    if vector.size:
        printer.node("Expand", name, printer.integers([members, vector.size]), name=vector.name)


def _write(printer: OnnxPrinter, routine: Routine) -> None:
    for weight in routine.weights:
        printer.constant(weight.values, weight.name)
    printer.write(routine.operations)


def _join(printer: OnnxPrinter, parts: list[Vector], name: str) -> None:
    printer.reshaped(printer.node("Concat", *(x.name for x in parts), axis=1), -1, name=name)


def _serialised(printer: OnnxPrinter, lowered: Lowered, name: str, *sides: dict[str, int]) -> bytes:
    inputs, outputs = (
        [helper.make_tensor_value_info(x, printer.element, [size]) for x, size in side.items()]
        for side in sides
    )
    model = helper.make_model(
        helper.make_graph(printer.nodes, name, inputs, outputs, printer.constants),
        doc_string=lowered.notes("").strip(),
        producer_name="ftrnn",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    layout, (low, high) = lowered.system.layout, lowered.ranges.tolist()
    facts = {"system": lowered.system.name, "inputs": layout.inputs, "outputs": layout.outputs}
    facts |= {"input_low": low, "input_high": high}
    helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
    return model.SerializeToString()
