"""Cells to numbers: decimal points and commas, thousands separators and missing values."""

from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ftrnn.data.columns import listed, quoted, refuse_cells

TEXT = "string[pyarrow]"
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "null", "none")
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " '\u00a0\u2009\u202f\u2019"
_ASK = "Give --decimal . or --decimal , to name the decimal mark."


def numbers_of(
    columns: Sequence[pd.Series],
    source: str,
    decimal: str | None = None,
    missing: Sequence[object] = (),
    *,
    point_is_usual: bool = True,
) -> list[np.ndarray]:
    """Each column as finite float64 values, with NaN where one is missing. They may share its memory.

    Text in all the columns together settles the decimal mark, unless `decimal` does.
    Where nothing does, 1.234 is a fraction if `point_is_usual`, and 1,234 is always an error.
    """
    codes = gap_codes(missing)
    if all(is_numeric(column) for column in columns):  # passes over text are slow even where there is none
        return [_numbers(column, np.empty(0), codes, source) for column in columns]
    texts = [text_cells(column) for column in columns]
    if missing:
        texts = [text.mask(is_missing(text, missing), "") for text in texts]
    decimal = decimal or _decimal_mark(texts, source, point_is_usual)
    parsed = [_plain(text) if decimal == "." else None for text in texts]
    _refuse_words([text for text, values in zip(texts, parsed, strict=True) if values is None], source)
    return [
        _numbers(column, _parse(text, decimal, source) if values is None else values, codes, source)
        for column, text, values in zip(columns, texts, parsed, strict=True)
    ]


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "biuf"


def text_cells(column: pd.Series) -> pd.Series:
    """The cells that hold text."""
    return column[_is_text(column)].astype(TEXT)


def gap_words(missing: Sequence[object] = ()) -> set[str]:
    return {*MISSING, *(str(word).strip().lower() for word in missing)}


def is_missing(text: pd.Series, missing: Sequence[object] = ()) -> pd.Series:
    return text.str.strip().str.lower().isin(gap_words(missing))


def is_numeral(text: pd.Series) -> pd.Series:
    tidy = _tidy(text)
    return _fits(tidy, ".") | _fits(tidy, ",")


def gap_codes(missing: Sequence[object]) -> np.ndarray:
    """The numbers that stand for a gap, with NaN for each word."""
    if not missing:
        return np.empty(0)
    spelled = pd.Series(missing, dtype=object).str.replace(",", ".")
    return pd.to_numeric(spelled, errors="coerce").to_numpy(float)


def _is_text(column: pd.Series) -> np.ndarray:
    if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype):
        return np.fromiter((isinstance(cell, str) for cell in column), bool, len(column))
    if pd.api.types.is_string_dtype(column.dtype):
        return column.notna().to_numpy()
    return np.zeros(len(column), bool)


def _numbers(column: pd.Series, from_text: np.ndarray, codes: np.ndarray, source: str) -> np.ndarray:
    if is_numeric(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
    else:
        is_text = _is_text(column)
        is_typed = ~is_text & column.notna().to_numpy()
        typed = column[is_typed]
        foreign = np.array([not isinstance(cell, Real | Decimal | np.bool_) for cell in typed], bool)
        refuse_cells(typed, foreign, source, "is not a number.")
        values = np.full(len(column), np.nan)
        values[is_typed], values[is_text] = typed.to_numpy(object), from_text
    for code in codes:  # a code such as -999.9 may have been stored in single precision
        values = np.where(np.isclose(values, code, rtol=1e-7, atol=0), np.nan, values)
    refuse_cells(column, np.isinf(values), source, "is not finite. Empty the cell, or give it as --missing.")
    return values


def _refuse_words(texts: Sequence[pd.Series], source: str) -> None:
    """One error for all the columns, so that one more run is enough."""
    words = [text[~is_missing(text) & ~is_numeral(text)] for text in texts]
    for text, found in zip(texts, words, strict=True):
        if 1 < len(found) == (~is_missing(text)).sum():
            modes = listed(map(quoted, found.unique()))
            problem = (
                f"is not a number. If the column holds modes ({modes}), code them as columns of 0 and 1."
            )
            refuse_cells(found, found.notna(), source, problem)
    if words := [found for found in words if len(found)]:
        counts = pd.concat(words).str.strip().value_counts()
        shown = listed((f"{quoted(word)} ({count:,})" for word, count in counts.items()), 20)
        problem = (
            f"is not a number. Words among the numbers: {shown}. Give --missing WORD for each gap's word."
        )
        refuse_cells(words[0], words[0].notna(), source, problem)


def _plain(text: pd.Series) -> np.ndarray | None:
    try:  # Arrow rounds correctly, so every spelling of a number gives the same bits
        return np.asarray(pa.array(text.mask(text == "")).cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _parse(text: pd.Series, decimal: str, source: str) -> Any:
    tidy = _tidy(text)
    missing = is_missing(tidy)
    refuse_cells(text, ~missing & ~_fits(tidy, decimal), source, f'does not use "{decimal}" as decimal mark.')
    ungrouped = tidy.str.replace(f"[{_OTHER_MARK[decimal]}{_SPACERS}]", "", regex=True)
    return _plain(ungrouped.str.replace(",", ".").str.removeprefix("+").mask(missing, ""))


def _tidy(text: pd.Series) -> pd.Series:
    text = text.str.strip().str.lower().str.replace("\u2212", "-")
    # Among measurements, "Off" is a status and not a zero.
    is_switch = text.isin(["on", "off", "true", "false", "0", "1", *MISSING]).all()
    ones, zeros = (["true", "on"], ["false", "off"]) if is_switch else (["true"], ["false"])
    return text.mask(text.isin(ones), "1").mask(text.isin(zeros), "0")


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
