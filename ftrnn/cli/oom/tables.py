"""Predictions and scores as tables."""

import numpy as np
import pandas as pd

from ftrnn.oom import Score, SequenceFleet, SequenceModel, SymbolFiles


def predictions(model: SequenceModel | SequenceFleet, data: SymbolFiles) -> pd.DataFrame:
    if model.alphabet.kind == "language":
        return pd.DataFrame({"log2_probability": model.score(data).log2_probabilities})
    return in_file_order(
        pd.DataFrame(model.predict(data), columns=list(map(str, model.alphabet.symbols))), data
    )


def sequence_scores(score: Score, data: SymbolFiles) -> pd.DataFrame:
    log2 = score.log2_probabilities
    figures = {"log2_probability": log2, "bits_per_symbol": 0.0 - log2 / np.maximum(score.lengths, 1)}
    return pd.DataFrame({**_names(data), "symbols": score.lengths, **figures})


def symbol_scores(score: Score, data: SymbolFiles) -> pd.DataFrame:
    """In a language, each string has one more row, with no symbol, for its end."""
    ending = [""] * (data.kind == "language")
    symbols = [x[1] if isinstance(x, tuple) else x for sequence in data for x in (*sequence, *ending)]
    positions = np.arange(len(symbols)) - np.repeat(score.lengths.cumsum() - score.lengths, score.lengths) + 1
    columns = {"position": positions, "symbol": list(map(str, symbols)), "bits": score.surprisals}
    return pd.DataFrame({name: np.repeat(x, score.lengths) for name, x in _names(data).items()} | columns)


def system_scores(score: Score, data: SymbolFiles) -> pd.DataFrame:
    totals = sequence_scores(score, data).groupby("system", sort=False)[["symbols", "log2_probability"]].sum()
    return totals.assign(bits_per_symbol=0.0 - totals["log2_probability"] / totals["symbols"]).reset_index()


def in_file_order(table: pd.DataFrame, data: SymbolFiles) -> pd.DataFrame:
    """A table with a row for each event of a log, beside which it can then be pasted."""
    return table if data.rows is None or data.kind == "language" else table.iloc[np.argsort(data.rows)]


def _names(data: SymbolFiles) -> dict[str, np.ndarray]:
    """The columns that tell which sequence a row is of."""
    cases = np.arange(1, len(data) + 1) if data.cases is None else np.array(data.cases, dtype=object)
    systems = {} if data.systems is None else {"system": np.array(data.systems, dtype=object)}
    return {**systems, "sequence": cases}
