"""Tables of predictions and scores, and printed samples."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ftrnn.checks import check_count
from ftrnn.cli.console import plain
from ftrnn.cli.oom.files import SymbolFiles, usual_layout
from ftrnn.data.writing import check_table_path, write_table
from ftrnn.errors import InputError
from ftrnn.oom import SequenceModel
from ftrnn.oom.limits import MAX_SAMPLE
from ftrnn.oom.model import Score
from ftrnn.storage import check_writable


def check_outputs(inputs: Sequence[Path], *outputs: Path | None) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file in use."""
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        check_writable(path)
        if path.resolve() in taken:
            raise InputError(f"{path} is already named in this command. Give the output another name.")
        taken.add(path.resolve())


def check_tables(inputs: Sequence[Path], *tables: Path | None) -> None:
    check_outputs(inputs, *tables)
    for path in filter(None, tables):
        check_table_path(path)


def write_predictions(model: SequenceModel, data: SymbolFiles, path: Path) -> None:
    if model.alphabet.kind == "language":
        table = pd.DataFrame({"log2_probability": model.score(data.corpus()).log2_probabilities})
    else:
        table = pd.DataFrame(model.predict(data.corpus()), columns=list(map(str, model.alphabet.symbols)))
        table = _in_file_order(table, data)
    write_table(table, path)


def write_sequence_scores(score: Score, data: SymbolFiles, path: Path) -> None:
    log2 = score.log2_probabilities
    figures = {"log2_probability": log2, "bits_per_symbol": 0.0 - log2 / np.maximum(score.lengths, 1)}
    write_table(pd.DataFrame({"sequence": _names(data), "symbols": score.lengths, **figures}), path)


def write_symbol_scores(score: Score, data: SymbolFiles, path: Path) -> None:
    """In a language, each string has one more row, with no symbol, for its end."""
    ending = [""] * (data.kind == "language")
    symbols = [
        x[1] if isinstance(x, tuple) else x for sequence in data.sequences for x in (*sequence, *ending)
    ]
    positions = np.arange(len(symbols)) - np.repeat(score.lengths.cumsum() - score.lengths, score.lengths) + 1
    columns = {"position": positions, "symbol": list(map(str, symbols)), "bits": score.surprisals}
    table = pd.DataFrame({"sequence": np.repeat(_names(data), score.lengths), **columns})
    write_table(table if ending else _in_file_order(table, data), path)


def draw_samples(
    model: SequenceModel, length: int | None, count: int, actions: str | None, seed: int
) -> list[Any]:
    kind, rng = model.alphabet.kind, np.random.default_rng(seed)
    if actions is not None and kind != "controlled":
        raise InputError(f"--actions is for controlled models, and this one's kind is {kind}.")
    if kind == "language":
        if length is not None:
            raise InputError("a language's strings choose their own length. Give --count, not --length.")
        return model.sample_strings(count, rng)
    if actions is not None:
        spelt = {str(action): action for action in model.alphabet.actions}
        plan = [spelt.get(name.strip(), name) for name in actions.split(",")]
        if length not in (None, len(plan)):
            raise InputError(f"--length is {length}, but --actions lists {len(plan)}. Give one of them.")
        length = len(plan)
    if length is None:
        raise InputError("say how many symbols to draw, with --length.")
    check_count("--length times --count", max(length, 1) * count, 0, MAX_SAMPLE)
    if kind == "controlled":
        return [model.simulate(length if actions is None else plan, rng) for _ in range(count)]
    return [model.sample(length, rng) for _ in range(count)]


def print_samples(model: SequenceModel, samples: list[Any]) -> None:
    """One sequence a line or, for a model of an event log, a table with that log's columns."""
    layout = usual_layout(model)
    if layout.format == "csv":
        steps = [
            (case, *x) if isinstance(x, tuple) else (case, x)
            for case, xs in enumerate(samples, 1)
            for x in xs
        ]
        names = [layout.case_column or "case", *filter(None, [layout.action_column]), layout.event_column]
        table = pd.DataFrame(steps, columns=names)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "sample.csv")
            write_table(table if layout.case_column or len(samples) > 1 else table.iloc[:, 1:], path)
            text = path.read_text("utf-8")
    else:
        separator = "" if layout.format in ("text", "fasta") else " "
        text = "".join(separator.join(map(str, symbols)) + "\n" for symbols in samples)
    # A file gets the symbols as they are; a terminal must not obey them.
    sys.stdout.write("\n".join(map(plain, text.split("\n"))) if sys.stdout.isatty() else text)


def _names(data: SymbolFiles) -> np.ndarray:
    return np.arange(1, len(data.sequences) + 1) if data.cases is None else np.array(data.cases, dtype=object)


def _in_file_order(table: pd.DataFrame, data: SymbolFiles) -> pd.DataFrame:
    return table if data.rows is None else table.iloc[np.argsort(data.rows)]
