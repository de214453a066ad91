"""`predict` and `score`."""

import math
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ftrnn.cli.console import Json, records, report, show, show_json, show_table
from ftrnn.cli.grouping import grouped
from ftrnn.cli.oom.flags import File, Model, ReadingFlags, System, SystemColumn
from ftrnn.cli.outputs import STDOUT, Output, check_outputs, destination
from ftrnn.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from ftrnn.oom import Score, SymbolFiles


@grouped
def predict(
    model_path: Model,
    file: File,
    output: Output,
    *,
    system: System = None,
    system_column: SystemColumn = None,
    reading: ReadingFlags,
) -> None:
    """Write each symbol's distribution given those before it; for a language, each string's probability."""
    from ftrnn.cli.oom import tables
    from ftrnn.cli.oom.models import open_with_data
    from ftrnn.data.writing import write_table

    _check_tables([output], [model_path, file])
    model, data = open_with_data(model_path, file, system, system_column, reading)
    with destination(output, "predictions.csv") as path:
        write_table(tables.predictions(model, data), path)


@grouped
def score(
    model_path: Model,
    file: File,
    *,
    system: System = None,
    system_column: SystemColumn = None,
    as_json: Json = False,
    top: Annotated[
        int, Option(metavar="N", min=0, help="List the N most surprising sequences and symbols.")
    ] = 0,
    allow_unknown: Annotated[
        bool, Option("--allow-unknown", help="Score a symbol that training lacked as a most surprising one.")
    ] = False,
    per_sequence: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Write each sequence's loss.")
    ] = None,
    per_symbol: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Write each symbol's surprisal.")
    ] = None,
    reading: ReadingFlags,
) -> None:
    """Print the loss in bits per symbol, and the setback rate."""
    from ftrnn.cli.oom import tables
    from ftrnn.cli.oom.models import open_with_data
    from ftrnn.data.writing import write_table

    _check_tables([per_sequence, per_symbol], [model_path, file])
    model, data = open_with_data(model_path, file, system, system_column, reading)
    result = model.score(data, allow_unknown)
    if result.unknown:
        names = tables.symbol_scores(result, data)["symbol"].iloc[list(result.unknown)].unique().tolist()
        listed = ", ".join(map(repr, names[:5])) + ", ..." * (len(names) > 5)
        report(f"warning: {len(result.unknown):,} of the symbols are unknown to the model: {listed}.")
    with ExitStack() as stack:
        if per_sequence:
            path = stack.enter_context(destination(per_sequence, "sequences.csv"))
            write_table(tables.sequence_scores(result, data), path)
        if per_symbol:
            path = stack.enter_context(destination(per_symbol, "symbols.csv"))
            write_table(tables.in_file_order(tables.symbol_scores(result, data), data), path)
        details = {"systems": tables.system_scores(result, data)} if data.systems else {}
        _show_score(result, details | (_most_surprising(result, data, top) if top else {}), as_json)


def _most_surprising(result: "Score", data: "SymbolFiles", count: int) -> dict[str, "pd.DataFrame"]:
    from ftrnn.cli.oom import tables

    firsts = result.lengths.cumsum() - result.lengths
    places = [firsts[sequence] + position for sequence, position in result.most_surprising_symbols(count)]
    sequences = tables.sequence_scores(result, data).iloc[result.most_surprising_sequences(count)]
    symbols = tables.symbol_scores(result, data).iloc[places]
    return {"most_surprising_sequences": sequences, "most_surprising_symbols": symbols}


def _show_score(result: "Score", details: dict[str, "pd.DataFrame"], as_json: bool) -> None:
    figures = {
        "bits_per_symbol": result.bits_per_symbol,
        "setback_rate": result.setback_rate,
        "log2_probability": float(result.log2_probabilities.sum()),
        "symbols": len(result.surprisals),
        "sequences": len(result.lengths),
        "unknown_symbols": len(result.unknown),
    }
    if as_json:
        lists = {name: records(table) for name, table in details.items()}
        show_json({name: value if math.isfinite(value) else None for name, value in figures.items()} | lists)
        return
    show(f"{result.bits_per_symbol:.4f} bits per symbol; setback rate {result.setback_rate:.1%}")
    show(f"symbols: {figures['symbols']:,}; sequences: {figures['sequences']:,}")
    for name, table in details.items():
        show()
        show(f"{name.replace('_', ' ')}:")
        show_table(list(table), table.itertuples(index=False))


def _check_tables(written: list[Path | None], read: list[Path]) -> None:
    from ftrnn.data.writing import check_table_path

    check_outputs(written, read)
    if written.count(STDOUT) > 1:
        raise InputError("only one table can go to stdout.")
    for path in written:
        if path is not None and path != STDOUT:
            check_table_path(path)
