"""The intermediate form as LLVM loops, with a window in each lane."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from ftrnn.codegen.form import Gather, Map, Operation, Product, Vector
from ftrnn.codegen.llvm_functions import applied
from ftrnn.codegen.llvm_writer import Integer, Place, Writer

# These sums fill twelve of x86's sixteen 256-bit registers. The factors need the rest.
_SUMS = 6
# A gather of more runs than this reads a table, which compiles sooner than so many loops.
_MAX_RUNS = 8

Matrix = tuple[Place, int, int]  # with the steps, in elements, from row to row and from column to column


def write_operations(
    code: Writer, operations: Sequence[Operation], place: Callable[[Vector], Place], kept: Collection[Vector]
) -> None:
    """Afterwards the `kept` results lie at their places. Others may never leave the registers."""
    readers = Counter(x for operation in operations for x in operation.arguments)
    for group in _fused(operations):
        match group[0]:
            case Map():
                inside = Counter(x for operation in group for x in operation.arguments)
                stored = [x.result for x in group if x.result in kept or readers[x.result] > inside[x.result]]
                _write_maps(code, group, place, stored)  # type: ignore[arg-type]
            case Product(result, [left, right], inner, transposed) as product:
                steps = (1, inner) if transposed else (product.columns, 1)
                sizes = product.rows, inner, product.columns
                write_product(code, place(result), (place(left), inner, 1), (place(right), *steps), sizes)
            case Gather() as gather:
                _write_gather(code, gather, place)


def _fused(operations: Sequence[Operation]) -> Iterator[list[Operation]]:
    """In an order that brings maps of one size together, so that they share a loop."""
    waiting = {operation.result: operation for operation in operations}

    def ready(operation: Operation) -> bool:
        return not any(x in waiting for x in operation.arguments)

    while waiting:
        first = min(filter(ready, waiting.values()), key=lambda x: (isinstance(x, Map), x.result.size))
        group = [waiting.pop(first.result)]
        for other in list(waiting.values()) if isinstance(first, Map) else []:
            if isinstance(other, Map) and other.result.size == first.result.size and ready(other):
                group.append(waiting.pop(other.result))
        yield group


def _write_maps(
    code: Writer, maps: list[Map], place: Callable[[Vector], Place], stored: list[Vector]
) -> None:
    def body(index: Integer) -> None:
        values: dict[Vector, str] = {}
        for operation in maps:
            for x in operation.arguments:
                values[x] = values.get(x) or code.load(code.at(place(x), index if x.size > 1 else 0))
            values[operation.result] = applied(
                code, operation.function, [values[x] for x in operation.arguments]
            )
        for x in stored:
            code.store(code.at(place(x), index), values[x])

    code.each(maps[0].result.size, body)


def write_product(
    code: Writer,
    result: Place,
    left: Matrix,
    right: Matrix,
    sizes: tuple[int, Integer, int],
    add: bool = False,
) -> None:
    """In tiles whose sums stay in registers. `sizes` are the rows, the inner length and the columns."""
    rows, inner, columns = sizes
    tallest = min(rows, max(2, _SUMS // columns))

    def tile(row: Integer, height: int, column: Integer, width: int) -> None:
        lefts, rights = code.at(left[0], row, left[1]), code.at(right[0], column, right[2])
        corner = code.at(code.at(result, row, columns), column)
        cells = [code.at(corner, i * columns + j) for i in range(height) for j in range(width)]

        def term(k: Integer, sums: list[str]) -> list[str]:
            these, those = code.at(lefts, k, left[2]), code.at(rights, k, right[1])
            xs = [code.load(code.at(these, i, left[1])) for i in range(height)]
            for j in range(width):
                y = code.load(code.at(those, j, right[2]))
                for i, x in enumerate(xs):
                    sums[i * width + j] = code.intrinsic("fmuladd", x, y, sums[i * width + j])
            return sums

        starts = [code.load(cell) if add else "zeroinitializer" for cell in cells]
        for cell, total in zip(cells, code.loop(inner, lambda k, x: term(k, list(x)), starts), strict=True):
            code.store(cell, total)

    def band(row: Integer, height: int) -> None:
        _in_parts(code, columns, _SUMS // height, lambda column, width: tile(row, height, column, width))

    _in_parts(code, rows, tallest, band)


def _in_parts(code: Writer, length: int, most: int, body: Callable[[Integer, int], None]) -> None:
    """`body(start, size)` for parts that are as even as can be, since a small one is slow."""
    parts = -(-length // most)
    size, larger = divmod(length, parts)
    code.each(larger, lambda at: body(code.integer("mul", at, size + 1), size + 1))
    done = larger * (size + 1)
    code.each(parts - larger, lambda at: body(code.integer("add", code.integer("mul", at, size), done), size))


def _write_gather(code: Writer, gather: Gather, place: Callable[[Vector], Place]) -> None:
    result, runs = place(gather.result), list(gather.runs())
    if len(runs) <= _MAX_RUNS * len(gather.arguments):
        for run in runs:
            code.copy(code.at(result, run.to), code.at(place(run.source), run.start), run.length, run.stride)
        return
    owners, places = gather.sources()
    for at, source in enumerate(gather.arguments):
        pairs = np.column_stack([np.flatnonzero(owners == at), places[owners == at]])
        _write_pairs(code, result, place(source), pairs)


def _write_pairs(code: Writer, result: Place, source: Place, pairs: np.ndarray) -> None:
    table, kind = f"@table{len(code.declarations)}", f"[{pairs.size} x i64]"
    code.declarations[f"{table} = private constant {kind} [{', '.join(f'i64 {x}' for x in pairs.flat)}]"] = (
        None
    )

    def entry(pair: Integer, side: int) -> str:
        index = code.integer("add", code.integer("mul", pair, 2), side)
        address = code.value(f"getelementptr {kind}, ptr {table}, i64 0, i64 {index}")
        return code.value(f"load i64, ptr {address}")

    code.each(
        len(pairs),
        lambda i: code.store(code.at(result, entry(i, 0)), code.load(code.at(source, entry(i, 1)))),
    )
