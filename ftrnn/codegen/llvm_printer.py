"""Print the IR as LLVM loops, with one window in each SIMD lane."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from ftrnn.codegen.form import Gather, Map, Operation, Product, Vector
from ftrnn.codegen.llvm_functions import write_function
from ftrnn.codegen.llvm_writer import Integer, Place, Writer

# Accumulators in one tile of a matrix product. They fill twelve of AVX2's sixteen registers.
_ACCUMULATORS = 6
# A gather with more strided copies than this uses an index table, which compiles faster than many loops.
_MAX_COPIES = 8

Matrix = tuple[Place, int, int]  # with its row stride and its column stride, in elements


def write_operations(
    code: Writer, operations: Sequence[Operation], place: Callable[[Vector], Place], kept: Collection[Vector]
) -> None:
    """The `kept` results are stored at their places. Others may stay in registers."""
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
    """Loop fusion: schedule the operations in groups, so that maps of one size share a loop."""
    pending = {operation.result: operation for operation in operations}

    def ready(operation: Operation) -> bool:
        return not any(x in pending for x in operation.arguments)

    while pending:
        first = min(filter(ready, pending.values()), key=lambda x: (isinstance(x, Map), x.result.size))
        group = [pending.pop(first.result)]
        for other in list(pending.values()) if isinstance(first, Map) else []:
            if isinstance(other, Map) and other.result.size == first.result.size and ready(other):
                group.append(pending.pop(other.result))
        yield group


def _write_maps(
    code: Writer, maps: list[Map], place: Callable[[Vector], Place], stored: list[Vector]
) -> None:
    def body(index: Integer) -> None:
        values: dict[Vector, str] = {}
        for operation in maps:
            for x in operation.arguments:
                values[x] = values.get(x) or code.load(code.at(place(x), index if x.size > 1 else 0))
            values[operation.result] = write_function(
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
    """A register-tiled matrix product. `sizes` are the rows, the inner length and the columns."""
    rows, inner, columns = sizes
    tallest = min(rows, max(2, _ACCUMULATORS // columns))

    def tile(row: Integer, height: int, column: Integer, width: int) -> None:
        lefts = code.at(left[0], row, left[1])
        rights = code.at(right[0], column, right[2])
        corner = code.at(code.at(result, row, columns), column)
        cells = [code.at(corner, i * columns + j) for i in range(height) for j in range(width)]

        def term(k: Integer, sums: list[str]) -> list[str]:
            these = code.at(lefts, k, left[2])
            those = code.at(rights, k, right[1])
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
        _split_evenly(
            code, columns, _ACCUMULATORS // height, lambda column, width: tile(row, height, column, width)
        )

    _split_evenly(code, rows, tallest, band)


def _split_evenly(code: Writer, length: int, most: int, body: Callable[[Integer, int], None]) -> None:
    """Call `body(start, size)` for parts of nearly equal size, since a small remainder would be slow."""
    parts = -(-length // most)
    size, larger = divmod(length, parts)
    code.each(larger, lambda at: body(code.integer("mul", at, size + 1), size + 1))
    done = larger * (size + 1)
    code.each(parts - larger, lambda at: body(code.integer("add", code.integer("mul", at, size), done), size))


def _write_gather(code: Writer, gather: Gather, place: Callable[[Vector], Place]) -> None:
    result = place(gather.result)
    copies = list(gather.copies())
    if len(copies) <= _MAX_COPIES * len(gather.arguments):
        for copy in copies:
            code.copy(
                code.at(result, copy.to), code.at(place(copy.source), copy.start), copy.length, copy.stride
            )
        return
    owners, places = gather.sources()
    for at, source in enumerate(gather.arguments):
        pairs = np.column_stack([np.flatnonzero(owners == at), places[owners == at]])
        _write_pairs(code, result, place(source), pairs)


def _write_pairs(code: Writer, result: Place, source: Place, pairs: np.ndarray) -> None:
    table = f"@table{len(code.declarations)}"
    kind = f"[{pairs.size} x i64]"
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
