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
from ftrnn.fleet.use.step import ANY_SYSTEM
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
    x = np.tile(np.asarray(first, float), (MEMBERS, 1))
{start}
    return [{started}]


def step(state, inputs):
    [{parts}] = state
    x = np.tile(np.asarray(inputs, float), (MEMBERS, 1))
{step}
    return [{stepped}], {output}.mean(0)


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
    const double *x = first;
    (void)x;
    for (int m = 0; m < {members}; m++, state += {width}) {{
{start}
    }}
}}

void {name}_step(double *state, const double *inputs, double *outputs)
{{
    const double *x = inputs;
    double sum[{output_count}] = {{0}};
    (void)x;
    for (int m = 0; m < {members}; m++, state += {width}) {{
{step}
    }}
    for (int i = 0; i < {output_count}; i++) outputs[i] = sum[i] / {members};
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
    def weights(self) -> list[tuple[Vector, np.ndarray]]:
        return [(x, x.values) for x in [*self.start.weights, *self.step.weights] if x.values is not None]

    @property
    def wording(self) -> dict[str, object]:
        kind, members = self.model.kind, len(self.model.step.weights)
        return {"kind": kind.title, "first": kind.first_of("inputs", "state"), "members": members}


def export(model: Model, system: str, format: str, path: StrPath) -> None:
    if format not in ("numpy", "c"):
        raise InputError(f'the format must be "numpy" or "c", not {format!r}.')
    spec, members = model.step.spec, len(model.step.weights)
    loop, given = model.step.loop, (model.step.local(model.own_of(system)), ANY_SYSTEM)
    first = Vector("x", model.kind.first_of(spec.inputs, spec.outputs))
    start = routine_of(loop.start, loop.start.given(*given), [first], members, "a")
    parts = [Vector(f"state{at}", x.size) for at, x in enumerate(start.results)]
    step = routine_of(loop.step, loop.step.given(*given), [*parts, Vector("x", spec.inputs)], members, "b")
    lowered = _Lowered(model, system, start, parts, step)
    source = _numpy(lowered) if format == "numpy" else _c(lowered, Path(path).stem)
    with replacing(path) as scratch:
        scratch.write_text(source, "ascii")


def _numpy(lowered: _Lowered) -> str:
    layout, (*stepped, output) = lowered.model.layout, lowered.step.results
    constants = [
        f"{x.name} = np.array([{numbers(values.flat)}]).reshape(MEMBERS, -1)" for x, values in lowered.weights
    ]
    return _NUMPY.format(
        **lowered.wording,
        system=ascii(lowered.system),
        inputs=ascii(layout.inputs),
        outputs=ascii(layout.outputs),
        constants="\n".join(constants),
        start=_indented(numpy_lines(lowered.start.operations), 4),
        started=", ".join(x.name for x in lowered.start.results),
        parts=", ".join(x.name for x in lowered.parts),
        step=_indented(numpy_lines(lowered.step.operations), 4),
        stepped=", ".join(x.name for x in stepped),
        output=output.name,
    )


def _c(lowered: _Lowered, stem: str) -> str:
    """Public names start with the file's stem, so that several models link into one program."""
    spec, layout = lowered.model.step.spec, lowered.model.layout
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
    constants = []
    for x, values in lowered.weights:
        rows = ",\n".join(f"    {{{numbers(row)}}}" for row in values)
        constants.append(f"static const double {x.name}[][{x.size}] = {{\n{rows}}};")
    return _C.format(
        **lowered.wording,
        name=name,
        upper=name.upper(),
        input_count=spec.inputs,
        output_count=spec.outputs,
        width=offsets[-1],
        state_size=offsets[-1] * len(lowered.model.step.weights),
        system=_c_string(lowered.system),
        inputs=", ".join([*map(_c_string, layout.inputs), "0"]),
        outputs=", ".join([*map(_c_string, layout.outputs), "0"]),
        constants="\n".join(constants),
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
