"""C99 that needs only libm, with a header that also serves C++."""

import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from ftrnn.codegen.c_printer import REALS, CPrinter, c_numbers
from ftrnn.codegen.form import Vector
from ftrnn.errors import DataWarning
from ftrnn.fleet.use.export.formats import C_SOURCES
from ftrnn.fleet.use.export.lowered import Lowered, Mapped, constants_of, indented

if TYPE_CHECKING:
    from ftrnn.fleet.use.export.c_tracking import Tracking

_HEADER_MARK = "/* A header written by ftrnn export, which will replace it. */\n"

# The source repeats this, so that it compiles without the header.
_INTERFACE = """/* A {kind} exported by ftrnn, in C99. Link with -lm. Values are in the log's units.
 *
 *     {real} state[{upper}_STATE], outputs[{upper}_OUTPUTS];
 *     {name}_start(state, first);           the first row's {first}
 *     {name}_step(state, inputs, outputs);  for every row, the first included
 *     {name}_status(state);                 of that step: 0, or a sum of the flags below
{notes} */
#ifndef {upper}_FTRNN_H
#define {upper}_FTRNN_H

#define {upper}_INPUTS {input_count}
#define {upper}_OUTPUTS {output_count}
#define {upper}_STATE {state_size}

#define {upper}_HELD 1         /* an input was wild or not finite, and its last good value was used */
#define {upper}_OUT_OF_RANGE 2 /* an input lies outside the range that the system was fitted on */
#define {upper}_NO_OUTPUT 4    /* an output is not finite */

#ifdef __cplusplus
extern "C" {{
#endif

extern const char *const {name}_system;
extern const char *const {name}_inputs[];
extern const char *const {name}_outputs[];
extern const {real} {name}_input_low[];
extern const {real} {name}_input_high[];

void {name}_start({real} *state, const {real} *first);
void {name}_step({real} *state, const {real} *inputs, {real} *outputs);
int {name}_status(const {real} *state);
{filter_interface}
#ifdef __cplusplus
}}
#endif
#endif
"""

# Every name outside a function starts with the model's, so that it meets no other model's and no macro.
_DEFINITIONS = """
#ifndef {upper}_FTRNN_C
#define {upper}_FTRNN_C

#include <math.h>

/* Each list ends with a 0. */
const char *const {name}_system = {system};
const char *const {name}_inputs[] = {{{inputs}}};
const char *const {name}_outputs[] = {{{outputs}}};
const {real} {name}_input_low[] = {{{low}}};
const {real} {name}_input_high[] = {{{high}}};
static const {real} {name}_wild_below[] = {{{wild_below}}};
static const {real} {name}_wild_above[] = {{{wild_above}}};

{constants}
{maps}
static int {name}_is_good({real} value, int input)
{{
    return isfinite(value) && value >= {name}_wild_below[input] && value <= {name}_wild_above[input];
}}

static void {name}_start_members({real} *state, const {real} *x)
{{
    (void)x;
    for (int m = 0; m < {members}; m++, state += {width}) {{
{start}
    }}
}}

static void {name}_step_members({real} *state, const {real} *x, {real} each[][{upper}_OUTPUTS])
{{
    (void)x;
    for (int m = 0; m < {members}; m++, state += {width}) {{
{step}
    }}
}}
{filter_definitions}
/* The members' states are followed by the last good inputs. The status comes last. */
int {name}_status(const {real} *state)
{{
    return (int)state[{upper}_STATE - 1];
}}

void {name}_start({real} *state, const {real} *first)
{{
    {real} known[{first_count}], *held = state + {members} * {width};
    int status = 0;
    for (int i = 0; i < {first_count}; i++) known[i] = first[i];
{map_first}    for (int i = 0; i < {first_count}; i++) {{
        if (!{first_is_good}) known[i] = ({real})NAN;
        if (isnan(known[i])) status = {upper}_NO_OUTPUT;
    }}
    for (int i = 0; i < {upper}_INPUTS; i++) held[i] = {first_held};
    {name}_start_members(state, known);
{filter_start}    state[{upper}_STATE - 1] = ({real})status;
}}

void {name}_step({real} *state, const {real} *inputs, {real} *outputs)
{{
    {real} each[{members}][{upper}_OUTPUTS], *held = state + {members} * {width};
    int status = 0, ready = 1;
    for (int i = 0; i < {upper}_INPUTS; i++) {{
        if ({name}_is_good(inputs[i], i)) held[i] = inputs[i];
        else status |= {upper}_HELD;
        if (isnan(held[i])) ready = 0;
        else if (held[i] < {name}_input_low[i] || held[i] > {name}_input_high[i])
            status |= {upper}_OUT_OF_RANGE;
    }}
{restart}    if (ready) {name}_step_members(state, held, each);
    for (int i = 0; i < {upper}_OUTPUTS; i++) {{
        {real} sum = 0;
        for (int m = 0; ready && m < {averaged}; m++) sum += each[m][i];
        outputs[i] = ready ? sum / {averaged} : ({real})NAN;
    }}
{filter_step}{map_outputs}    for (int i = 0; i < {upper}_OUTPUTS; i++)
        if (!isfinite(outputs[i])) status |= {upper}_NO_OUTPUT;
    state[{upper}_STATE - 1] = ({real})status;
}}
#endif
"""
_MAP = """
static void {function}({real} *values)
{{
    const int m = 0;
    {real} {given}[{size}];
    for (int i = 0; i < {size}; i++) {given}[i] = values[i];
{lines}
    for (int i = 0; i < {size}; i++) values[i] = {result};
}}
"""
_FILTER_PIECES = ("filter_interface", "filter_definitions", "filter_start", "filter_step")
_RESTART = "    if (ready && ({name}_status(state) & {upper}_NO_OUTPUT)) {name}_start_members(state, held);\n"


def files(lowered: Lowered, path: Path, tracking: "Tracking | None" = None) -> dict[Path, bytes]:
    """A path that is a header itself gets the whole source, for one translation unit to include."""
    fields = _fields(lowered, path.stem, tracking)
    fields |= tracking.code(fields) if tracking else dict.fromkeys(_FILTER_PIECES, "")
    interface, header = _INTERFACE.format(**fields), path.with_suffix(".h")
    texts = {path: interface + _DEFINITIONS.format(**fields)}
    if path.suffix.lower() in C_SOURCES and _may_replace(header):
        texts[header] = _HEADER_MARK + interface
    return {target: text.encode("ascii") for target, text in texts.items()}


def _may_replace(header: Path) -> bool:
    if header.exists() and not header.read_text("latin-1").startswith(_HEADER_MARK):
        message = f"{header} is left as it is, since it is not a header of ftrnn's. Move it away to get one."
        warnings.warn(message, DataWarning, stacklevel=5)
        return False
    return True


def _fields(lowered: Lowered, stem: str, tracking: "Tracking | None") -> dict[str, object]:
    layout, name, real = lowered.system.layout, _prefix(stem), REALS[lowered.precision]
    (*stepped, output), offsets = lowered.step.results, lowered.offsets
    c = CPrinter(real, f"{name}_")

    def stored(vectors: list[Vector]) -> list[str]:
        pairs = zip(offsets, vectors, strict=False)
        return [
            f"for (int i = 0; i < {x.size}; i++) state[{at} + i] = {c.element(x, 'i')};" for at, x in pairs
        ]

    loaded = [
        f"{real} {x.name}[{x.size}];\nfor (int i = 0; i < {x.size}; i++) {x.name}[i] = state[{at} + i];"
        for at, x in zip(offsets, lowered.parts, strict=False)
    ]
    given = f"for (int i = 0; i < {output.size}; i++) each[m][i] = {c.element(output, 'i')};"
    filter_at = offsets[-1] * lowered.members + len(layout.inputs)
    constants = []
    # A function that is never called would draw a compiler's warning.
    ways = {
        "to_model_scale": lowered.inward if tracking else lowered.of_first,
        "to_log_units": lowered.outward,
    }
    ways = {way: x for way, x in ways.items() if x.routine.operations}

    def call(way: str, values: str) -> str:
        return f"    {name}_{way}({values});\n" * (way in ways)

    for x, values in [*lowered.weights, *constants_of(*(x.routine for x in ways.values()))]:
        rows = ",\n".join(f"    {{{c_numbers(row, real)}}}" for row in values)
        constants.append(f"static const {real} {c.name(x)}[][{x.size}] = {{\n{rows}}};")
    return lowered.wording | {
        "notes": lowered.notes(" * "),
        "name": name,
        "upper": name.upper(),
        "real": real,
        "input_count": len(layout.inputs),
        "output_count": len(layout.outputs),
        "first_count": lowered.first.size,
        "width": offsets[-1],
        "state_size": filter_at + (tracking.state_size if tracking else 0) + 1,
        "filter_at": filter_at,
        "averaged": len(tracking.system.own) if tracking else lowered.members,
        "system": _c_string(lowered.system.name),
        "inputs": ", ".join([*map(_c_string, layout.inputs), "0"]),
        "outputs": ", ".join([*map(_c_string, layout.outputs), "0"]),
        "low": c_numbers([*lowered.ranges[0], 0], real),
        "high": c_numbers([*lowered.ranges[1], 0], real),
        "wild_below": c_numbers([*lowered.wild_limits[0], 0], real),
        "wild_above": c_numbers([*lowered.wild_limits[1], 0], real),
        "first_is_good": f"{name}_is_good(known[i], i)"
        if lowered.starts_from_inputs
        else "isfinite(known[i])",
        "constants": "\n".join(constants),
        "maps": "".join(_map(c, f"{name}_{way}", x) for way, x in ways.items()),
        "map_first": call("to_model_scale", "known") * (not lowered.starts_from_inputs),
        "map_readings": call("to_model_scale", "known"),
        "map_outputs": call("to_log_units", "outputs"),
        "first_held": "known[i]" if lowered.starts_from_inputs else f"({real})NAN",
        "restart": _RESTART.format(name=name, upper=name.upper()) * lowered.starts_from_inputs,
        "start": indented([*c.lines(lowered.start.operations), *stored(lowered.start.results)], 8),
        "step": indented([*loaded, *c.lines(lowered.step.operations), *stored(stepped), given], 8),
    }


def _map(c: CPrinter, function: str, mapped: Mapped) -> str:
    return _MAP.format(
        function=function,
        real=c.real,
        given=mapped.given.name,
        size=mapped.given.size,
        lines=indented(c.lines(mapped.routine.operations), 4),
        result=c.element(mapped.result, "i"),
    )


def _prefix(stem: str) -> str:
    """Public names start with the file's stem, so that several models link into one program."""
    if re.fullmatch(r"[A-Za-z]\w*", stem, re.ASCII):
        return stem
    return "model_" + re.sub(r"\W", "_", stem, flags=re.ASCII)


def _c_string(text: str) -> str:
    """Octal for all but the plainest characters: no quote, trigraph or line break can end the string."""
    plain = re.compile(rb"[\w .,:()-]")
    data = [bytes([byte]) for byte in text.encode(errors="backslashreplace")]
    return '"' + "".join(x.decode() if plain.match(x) else f"\\{x[0]:03o}" for x in data) + '"'
