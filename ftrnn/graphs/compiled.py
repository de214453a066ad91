"""A step compiled by Numba with its loop over time, for one long stream.

Under `scan`, every operation of every step allocates its result, which costs more than a small network's
arithmetic. The lowered step works in arrays that are made once.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ftrnn.graphs.dialects import element, numba_lines
from ftrnn.graphs.differentiable import Values
from ftrnn.graphs.loop import Piece
from ftrnn.graphs.lowering import Routine, Vector, lower
from ftrnn.graphs.stacked import stack


def routine_of(piece: Piece, given: Values, arguments: list[Vector], members: int, prefix: str) -> Routine:
    """`arguments` are the parts of the state and then the data."""
    variables = dict(zip(piece.arguments, arguments, strict=True))
    weights = dict(zip(piece.weights, map(stack, given), strict=True))
    return lower(piece.graphs, variables, weights, members, prefix)


def compiled_run(
    step: Piece, given: Values, widths: list[int], members: int
) -> Callable[[Values, np.ndarray], tuple[Values, np.ndarray]]:
    """As `Loop.run` for these weights. `widths` are those of the state's parts and of a row."""
    *parts, row = (Vector(f"part{at}", width) for at, width in enumerate(widths))
    routine = routine_of(step, given, [*parts, row], members, "v")
    *stepped, output = routine.results
    weights = [np.ascontiguousarray(x.values) for x in routine.weights]
    kernel = _jitted(_source(routine, parts, row, stepped, output))

    def run(state: Values, inputs: np.ndarray) -> tuple[Values, np.ndarray]:
        rows = np.ascontiguousarray(stack(inputs)[0])
        states = [np.array(stack(np.broadcast_to(x, (members, *x.shape[1:]))), order="C") for x in state]
        outputs = np.empty((members, *rows.shape[:2], output.size))
        kernel(rows, outputs, *states, *weights)
        return [stack(x) for x in states], stack(outputs)

    return run


def _source(routine: Routine, parts: list[Vector], row: Vector, stepped: list[Vector], output: Vector) -> str:
    def copy(to: str, vector: Vector) -> str:
        return f"for i in range({vector.size}): {to}i] = {element(vector, 'i')}"

    arguments = ["rows", "outputs", *(f"{x.name}s" for x in parts), *(x.name for x in routine.weights)]
    made = [*parts, row, *(operation.result for operation in routine.operations)]
    each_step = [
        f"for i in range({row.size}): {row.name}[i] = rows[w, t, i]",
        *(f"for i in range({x.size}): {x.name}[i] = {x.name}s[m, w, i]" for x in parts),
        *numba_lines(routine.operations),
        *(copy(f"{x.name}s[m, w, ", new) for x, new in zip(parts, stepped, strict=True)),
        copy("outputs[m, w, t, ", output),
    ]
    return "\n".join(
        [
            f"def run({', '.join(arguments)}):",
            *(f"    {x.name} = np.empty({x.size})" for x in made),
            "    for m, w, t in np.ndindex(outputs.shape[:3]):",
            *(f"        {line}" for line in each_step),
        ]
    )


@lru_cache(maxsize=16)
def _jitted(source: str) -> Any:
    import numba

    scope: dict[str, Any] = {"np": np}
    exec(source, scope)  # the source holds generated names and sizes only
    return numba.njit(scope["run"], error_model="numpy", fastmath={"contract", "reassoc"})
