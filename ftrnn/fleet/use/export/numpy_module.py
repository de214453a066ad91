"""A Python module that needs only NumPy."""

from pathlib import Path

from ftrnn.codegen.literals import numbers
from ftrnn.codegen.numpy_printer import numpy_lines
from ftrnn.fleet.use.export.lowered import Lowered, Mapped, constants_of, indented

_MODULE = '''"""A {kind} exported by ftrnn. It needs only NumPy. Values are in the log's units.

    state = start(first)  # the first row's {first}
    state, outputs = step(state, inputs)  # for every row, the first included
    status(state)  # of that step: 0, or a sum of the flags below
{notes}"""

import numpy as np

SYSTEM = {system}
INPUTS = {inputs}
OUTPUTS = {outputs}
MEMBERS = {members}
# The range of each input that the system was fitted on.
INPUT_LOW = np.array([{low}])
INPUT_HIGH = np.array([{high}])

HELD = 1  # an input was wild or not finite, and its last good value was used
OUT_OF_RANGE = 2  # an input lies outside that range
NO_OUTPUT = 4  # an output is not finite

_STARTS_FROM_INPUTS = {starts_from_inputs}
_WILD_BELOW = np.array([{wild_below}])
_WILD_ABOVE = np.array([{wild_above}])

{constants}


def _start(first):
    x = np.tile(first, (MEMBERS, 1))
{start}
    return [{started}]


def _step(parts, inputs):
    [{parts}] = parts
    x = np.tile(inputs, (MEMBERS, 1))
{step}
    return [{stepped}], _to_log_units({output}.mean(0))


def _to_model_scale(first):
{of_first}


def _to_log_units(outputs):
{outward}


def _are_good(inputs):
    return (_WILD_BELOW <= inputs) & (inputs <= _WILD_ABOVE)


def start(first):
    first = _to_model_scale(np.asarray(first, float))
    first = np.where(_are_good(first) if _STARTS_FROM_INPUTS else np.isfinite(first), first, np.nan)
    held = first if _STARTS_FROM_INPUTS else np.full(len(INPUTS), np.nan)
    return [*_start(first), held, np.array([NO_OUTPUT * np.isnan(first).any()])]


def step(state, inputs):
    *parts, held, _ = state
    inputs = np.asarray(inputs, float)
    good = _are_good(inputs)
    held, outputs = np.where(good, inputs, held), np.full(len(OUTPUTS), np.nan)
    if not np.isnan(held).any():
        if _STARTS_FROM_INPUTS and status(state) & NO_OUTPUT:
            parts = _start(held)
        parts, outputs = _step(parts, held)
    flags = HELD * (~good).any() + OUT_OF_RANGE * ((held < INPUT_LOW) | (held > INPUT_HIGH)).any()
    return [*parts, held, np.array([flags + NO_OUTPUT * (~np.isfinite(outputs)).any()])], outputs


def status(state):
    return int(state[-1][0])


def run(first, inputs):
    """The outputs of one step for each row of `inputs`."""
    state, outputs = start(first), np.empty((len(inputs), len(OUTPUTS)))
    for t, row in enumerate(np.asarray(inputs, float)):
        state, outputs[t] = step(state, row)
    return outputs
'''


def files(lowered: Lowered, path: Path) -> dict[Path, bytes]:
    layout, (*stepped, output) = lowered.system.layout, lowered.step.results
    constants = [
        f"{x.name} = np.array([{numbers(values.flat)}]).reshape(MEMBERS, -1)" for x, values in lowered.weights
    ]
    source = _MODULE.format(
        **lowered.wording,
        notes=lowered.notes(""),
        system=ascii(lowered.system.name),
        inputs=ascii(layout.inputs),
        outputs=ascii(layout.outputs),
        low=numbers(lowered.ranges[0]),
        high=numbers(lowered.ranges[1]),
        wild_below=numbers(lowered.wild_limits[0]),
        wild_above=numbers(lowered.wild_limits[1]),
        starts_from_inputs=lowered.starts_from_inputs,
        constants="\n".join(constants),
        start=indented(numpy_lines(lowered.start.operations), 4),
        started=", ".join(x.name for x in lowered.start.results),
        parts=", ".join(x.name for x in lowered.parts),
        step=indented(numpy_lines(lowered.step.operations), 4),
        stepped=", ".join(x.name for x in stepped),
        output=output.name,
        of_first=_body(lowered.of_first, "first"),
        outward=_body(lowered.outward, "outputs"),
    )
    return {path: source.encode("ascii")}


def _body(mapped: Mapped, argument: str) -> str:
    if not mapped.routine.operations:
        return f"    return {argument}"
    lines = [f"{x.name} = np.array([[{numbers(values.flat)}]])" for x, values in constants_of(mapped.routine)]
    lines += [f"{mapped.given.name} = {argument}[None]", *numpy_lines(mapped.routine.operations)]
    return indented([*lines, f"return {mapped.result.name}[0]"], 4)
