"""One system of a model as source code, generated from the step's graph."""

import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ftrnn.codegen.c_printer import c_lines, element
from ftrnn.codegen.form import Routine, Vector
from ftrnn.codegen.literals import numbers
from ftrnn.codegen.numpy_printer import numpy_lines
from ftrnn.errors import InputError
from ftrnn.fleet.model import Model
from ftrnn.graphs.loop import routine_of
from ftrnn.storage import StrPath, replacing

_NUMPY = '''"""A {kind} exported by ftrnn. It needs only NumPy. Values are in the log's units.

    state = start(first)  # the first row's {first}
    state, outputs = step(state, inputs)  # for every row, the first included
"""

import numpy as np

SYSTEM = {system}
INPUTS = {inputs}
OUTPUTS = {outputs}
MEMBERS = {members}

{constants}


def start(first):
    x = np.tile((np.asarray(first, float) - _{side}_MEAN) / _{side}_SPREAD, (MEMBERS, 1))
{start}
    return [{started}]


def step(state, inputs):
    [{parts}] = state
    x = np.tile((np.asarray(inputs, float) - _INPUT_MEAN) / _INPUT_SPREAD, (MEMBERS, 1))
{step}
    return [{stepped}], {output}.mean(0) * _OUTPUT_SPREAD + _OUTPUT_MEAN


def run(first, inputs):
    """The outputs of one step for each row of `inputs`."""
    state, outputs = start(first), np.empty((len(inputs), len(OUTPUTS)))
    for t, row in enumerate(np.asarray(inputs, float)):
        state, outputs[t] = step(state, row)
    return outputs
'''

_C = """/* A {kind} exported by ftrnn, in C99. Link with -lm. Values are in the log's units.
 *
 *     double state[{upper}_STATE], outputs[{upper}_OUTPUTS];
 *     {name}_start(state, first);           the first row's {first}
 *     {name}_step(state, inputs, outputs);  for every row, the first included
 */
#include <math.h>

#define {upper}_INPUTS {input_count}
#define {upper}_OUTPUTS {output_count}
#define {upper}_STATE {state_size}

const char *const {name}_system = {system};
const char *const {name}_inputs[] = {{{inputs}}};
const char *const {name}_outputs[] = {{{outputs}}};

{constants}

void {name}_start(double *state, const double *first)
{{
    double x[{first_count}];
    for (int i = 0; i < {first_count}; i++) x[i] = (first[i] - {side}_mean[i]) / {side}_spread[i];
    (void)x;
    for (int m = 0; m < {members}; m++, state += {width}) {{
{start}
    }}
}}

void {name}_step(double *state, const double *inputs, double *outputs)
{{
    double x[{input_count} + 1], sum[{output_count}] = {{0}};
    for (int i = 0; i < {input_count}; i++) x[i] = (inputs[i] - input_mean[i]) / input_spread[i];
    (void)x;
    for (int m = 0; m < {members}; m++, state += {width}) {{
{step}
    }}
    for (int i = 0; i < {output_count}; i++)
        outputs[i] = sum[i] / {members} * output_spread[i] + output_mean[i];
}}
"""


@dataclass(frozen=True)
class _Lowered:
    model: Model
    system: str
    start: Routine
    parts: list[Vector]
    step: Routine

    @property
    def scalings(self) -> dict[str, np.ndarray]:
        sides = zip(("input", "output"), self.model.scalings, strict=True)
        return {f"{side}_{name}": values for side, scaling in sides for name, values in vars(scaling).items()}

    @property
    def weights(self) -> list[tuple[Vector, np.ndarray]]:
        return [(x, x.values) for x in [*self.start.weights, *self.step.weights] if x.values is not None]

    @property
    def wording(self) -> dict[str, object]:
        simulator = self.model.blueprint.simulator
        kind, first = ("simulator", "state") if simulator else ("soft sensor", "inputs")
        return {"kind": kind, "first": first, "members": len(self.model.weights)}


def export(model: Model, system: str, format: str, path: StrPath) -> None:
    if format not in ("numpy", "c"):
        raise InputError(f'the format must be "numpy" or "c", not {format!r}.')
    blueprint, members = model.blueprint, len(model.weights)
    loop, given = blueprint.network.loop, (model.weights.local(model.own_of(system)), np.zeros(1, np.int64))
    first = Vector("x", blueprint.outputs if blueprint.simulator else blueprint.inputs)
    start = routine_of(loop.start, loop.start.given(*given), [first], members, "a")
    parts = [Vector(f"state{at}", x.size) for at, x in enumerate(start.results)]
    step = routine_of(
        loop.step, loop.step.given(*given), [*parts, Vector("x", blueprint.inputs)], members, "b"
    )
    lowered = _Lowered(model, system, start, parts, step)
    source = _numpy(lowered) if format == "numpy" else _c(lowered, Path(path).stem)
    with replacing(path) as scratch:
        scratch.write_text(source, "ascii")


def _numpy(lowered: _Lowered) -> str:
    layout, (*stepped, output) = lowered.model.layout, lowered.step.results
    constants = [
        *(f"_{name.upper()} = np.array([{numbers(x)}])" for name, x in lowered.scalings.items()),
        *(
            f"{x.name} = np.array([{numbers(values.flat)}]).reshape(MEMBERS, -1)"
            for x, values in lowered.weights
        ),
    ]
    return _NUMPY.format(
        **lowered.wording,
        system=ascii(lowered.system),
        inputs=ascii(layout.inputs),
        outputs=ascii(layout.targets),
        constants="\n".join(constants),
        side="OUTPUT" if lowered.model.blueprint.simulator else "INPUT",
        start=_indented(numpy_lines(lowered.start.operations), 4),
        started=", ".join(x.name for x in lowered.start.results),
        parts=", ".join(x.name for x in lowered.parts),
        step=_indented(numpy_lines(lowered.step.operations), 4),
        stepped=", ".join(x.name for x in stepped),
        output=output.name,
    )


def _c(lowered: _Lowered, stem: str) -> str:
    """Public names start with the file's stem, so that several models link into one program."""
    blueprint, layout = lowered.model.blueprint, lowered.model.layout
    name = (
        stem
        if re.fullmatch(r"[A-Za-z]\w*", stem, re.ASCII)
        else "model_" + re.sub(r"\W", "_", stem, flags=re.ASCII)
    )
    offsets = np.cumsum([0, *(x.size for x in lowered.parts)]).tolist()
    *stepped, output = lowered.step.results

    def stored(vectors: list[Vector]) -> list[str]:
        pairs = zip(offsets, vectors, strict=False)
        return [f"for (int i = 0; i < {x.size}; i++) state[{at} + i] = {element(x, 'i')};" for at, x in pairs]

    loaded = [
        f"double {x.name}[{x.size}];\nfor (int i = 0; i < {x.size}; i++) {x.name}[i] = state[{at} + i];"
        for at, x in zip(offsets, lowered.parts, strict=False)
    ]
    summed = f"for (int i = 0; i < {output.size}; i++) sum[i] += {element(output, 'i')};"
    constants = [
        f"static const double {key}[] = {{{numbers(x) or 1}}};" for key, x in lowered.scalings.items()
    ]
    for x, values in lowered.weights:
        rows = ",\n".join(f"    {{{numbers(row)}}}" for row in values)
        constants.append(f"static const double {x.name}[][{x.size}] = {{\n{rows}}};")
    return _C.format(
        **lowered.wording,
        name=name,
        upper=name.upper(),
        input_count=blueprint.inputs,
        output_count=blueprint.outputs,
        first_count=blueprint.outputs if blueprint.simulator else blueprint.inputs,
        width=offsets[-1],
        state_size=offsets[-1] * len(lowered.model.weights),
        system=_c_string(lowered.system),
        inputs=", ".join([*map(_c_string, layout.inputs), "0"]),
        outputs=", ".join([*map(_c_string, layout.targets), "0"]),
        constants="\n".join(constants),
        side="output" if blueprint.simulator else "input",
        start=_indented([*c_lines(lowered.start.operations), *stored(lowered.start.results)], 8),
        step=_indented([*loaded, *c_lines(lowered.step.operations), *stored(stepped), summed], 8),
    )


def _c_string(text: str) -> str:
    """Octal for all but the plainest characters: no quote, trigraph or line break can end the string."""
    plain = re.compile(rb"[\w .,:()-]")
    data = [bytes([byte]) for byte in text.encode(errors="backslashreplace")]
    return '"' + "".join(x.decode() if plain.match(x) else f"\\{x[0]:03o}" for x in data) + '"'


def _indented(lines: Iterable[str], depth: int) -> str:
    return textwrap.indent("\n".join(lines), " " * depth)
