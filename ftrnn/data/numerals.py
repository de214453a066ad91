"""Cells to numbers: decimal points and commas, thousands separators and missing values."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa

from ftrnn.data.columns import refuse_cells

TEXT = "string[pyarrow]"
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "null", "none")
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " '\u00a0\u2009\u202f\u2019"
_ASK = "Give --decimal . or --decimal , to name the decimal mark."


def numbers_of(
    columns: Sequence[pd.Series], source: str, decimal: str | None = None, *, point_is_usual: bool = True
) -> list[np.ndarray]:
    """Each column as finite float64 values, with NaN where one is missing. They may share its memory.

    Text in all the columns together settles the decimal mark, unless `decimal` does.
    Where nothing does, 1.234 is a fraction if `point_is_usual`, and 1,234 is always an error.
    """
    texts = [text_cells(column) for column in columns]
    decimal = decimal or _decimal_mark(texts, source, point_is_usual)
    return [_numbers(column, text, decimal, source) for column, text in zip(columns, texts, strict=True)]


def text_cells(column: pd.Series) -> pd.Series:
    """The cells that hold text."""
    return column[_is_text(column)].astype(TEXT)


def is_missing(text: pd.Series) -> pd.Series:
    return text.str.strip().str.lower().isin(MISSING)


def is_numeral(text: pd.Series) -> pd.Series:
    tidy = _tidy(text)
    return _fits(tidy, ".") | _fits(tidy, ",")


def _is_text(column: pd.Series) -> np.ndarray:
    if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype):
        return np.fromiter((isinstance(cell, str) for cell in column), bool, len(column))
    if pd.api.types.is_string_dtype(column.dtype):
        return column.notna().to_numpy()
    return np.zeros(len(column), bool)


def _numbers(column: pd.Series, text: pd.Series, decimal: str, source: str) -> np.ndarray:
    if column.dtype.kind in "biuf":
        values = column.to_numpy(np.float64, na_value=np.nan)
    else:
        is_text = _is_text(column)
        is_typed = ~is_text & column.notna().to_numpy()
        typed = column[is_typed]
        foreign = np.array([not isinstance(cell, Real | Decimal | np.bool_) for cell in typed], bool)
        refuse_cells(typed, foreign, source, "is not a number.")
        values = np.full(len(column), np.nan)
        values[is_typed] = typed.to_numpy(object)
        values[is_text] = _parse(text, decimal, source)
    refuse_cells(column, np.isinf(values), source, "is not finite. Leave the cell empty if it has no value.")
    return values


def _parse(text: pd.Series, decimal: str, source: str) -> np.ndarray:
    if decimal == ".":
        with suppress(pa.ArrowInvalid):  # plain numbers need no tidying
            return _cast(text.mask(text == ""))
    tidy = _tidy(text)
    missing = is_missing(tidy)
    refuse_cells(text, ~missing & ~is_numeral(tidy), source, "is not a number. Correct it or leave it empty.")
    refuse_cells(text, ~missing & ~_fits(tidy, decimal), source, f'does not use "{decimal}" as decimal mark.')
    ungrouped = tidy.str.replace(f"[{_OTHER_MARK[decimal]}{_SPACERS}]", "", regex=True)
    return _cast(ungrouped.str.replace(",", ".").str.removeprefix("+").mask(missing))


def _cast(text: pd.Series) -> np.ndarray:
    # Arrow rounds correctly, so every spelling of a number gives the same bits.
    return np.asarray(pa.array(text).cast(pa.float64()))


def _tidy(text: pd.Series) -> pd.Series:
    text = text.str.strip().str.lower().str.replace("\u2212", "-")
    return text.mask(text == "true", "1").mask(text == "false", "0")


def _fits(text: pd.Series, decimal: str) -> pd.Series:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[decimal]}{_SPACERS}][0-9]{{3}})+"
    plain = f"(?:[0-9]+[{decimal}]?[0-9]*|[{decimal}][0-9]+)(?:e[+-]?[0-9]+)?"
    return text.str.fullmatch(f"(?:[+-]?(?:{grouped}(?:[{decimal}][0-9]*)?|{plain}))").astype(bool)


def _decimal_mark(texts: Sequence[pd.Series], source: str, point_is_usual: bool) -> str:
    if point_is_usual and not any(text.str.contains(",", regex=False).any() for text in texts):
        return "."
    tidied = [_tidy(text) for text in texts]
    fits = [{mark: _fits(tidy, mark) for mark in ".,"} for tidy in tidied]
    proofs = {
        mark: sum((fit[mark] & ~fit[other]).sum() for fit in fits) for mark, other in _OTHER_MARK.items()
    }
    decimal = max(proofs, key=lambda mark: proofs[mark])
    for text, fit in zip(texts, fits, strict=True):
        # 1,234 means thousands only beside the likes of 1,234.5, and a fraction only beside the likes of 1,5.
        grouped = text.str.contains(_OTHER_MARK[decimal], regex=False) & fit[decimal]
        open_to_both = fit["."] & fit[","]
        if not (grouped & ~open_to_both).any():
            refuse_cells(text, grouped, source, f"could be a fraction or thousands. {_ASK}")
        if not proofs[decimal] and not point_is_usual:
            pointed = open_to_both & text.str.contains(".", regex=False)
            refuse_cells(text, pointed, source, f"could be a fraction or thousands. {_ASK}")
    return decimal
