"""Rows that lie among a log's samples and are none: subtotals, and the headings of nested reports."""

import re

import numpy as np
import pandas as pd

from ftrnn.data.numerals import TEXT, is_missing

SUMMARY = re.compile(r"(?:(?:grand )?totals?|sum|average|mean):?", re.IGNORECASE)

_SUMMARY_WORD = r"(?i)\b(?:(?:sub-?)?totals?|sum|summary|average|avg|mean|min(?:imum)?|max(?:imum)?)\b"


def other_kinds(leading: pd.DataFrame) -> np.ndarray:
    """Flag such rows, from the table's columns up to the first one that has a name.

    They have a word in that column, where most rows have a number, a stamp or nothing. And either the word
    names a summary, or the row starts further left than most do.
    """
    *margin, first = (leading[name].astype(TEXT).fillna("") for name in leading)
    is_word = first.str.match(r"\s*[^\W\d]").to_numpy(bool, copy=True)
    if not is_word.any():
        return is_word
    is_word &= ~is_missing(first).to_numpy(bool)
    if 2 * is_word.sum() >= len(first):
        return np.zeros(len(first), bool)
    marked = first.str.contains(_SUMMARY_WORD).to_numpy(bool, copy=True)
    for column in margin:
        filled = (column.str.strip() != "").to_numpy(bool)
        marked |= filled & ~filled[~is_word].any()
    return is_word & marked
