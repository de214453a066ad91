"""Reading the named columns of a table file."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ftrnn.data.files import file_body
from ftrnn.data.header import Wanted
from ftrnn.data.numerals import TEXT, numbers_of
from ftrnn.data.options import ReadOptions
from ftrnn.data.screening import warn_if_backwards
from ftrnn.data.stamps import holds_numbers, stamps_of
from ftrnn.data.tags import widened
from ftrnn.data.timing import LONGEST_BRIDGE
from ftrnn.errors import DataWarning, InputError
from ftrnn.storage import StrPath


def read_table(
    path: StrPath,
    *,
    numbers: Sequence[str] = (),
    text: Sequence[str] = (),
    optional: Sequence[str] = (),
    optional_text: Sequence[str] = (),
    time: str | None = None,
    options: ReadOptions = ReadOptions(),
    **changes: Any,
) -> pd.DataFrame:
    """Read columns by name from CSV or TSV (gzipped or not), Parquet or xlsx. Rows count from 0.

    Parameters
    ----------
    path
        The file.
    numbers, text
        Columns to read as floats, with NaN for missing values, and columns to read verbatim.
    optional, optional_text
        Columns of each kind to read if the file has them.
    time
        The column of time stamps, or two as ``"DATE,TIME"``. It comes back as floats, dates or durations.
    options
        What the file leaves open.
    **changes
        Fields of `options` to replace, such as ``missing=[-9999]``.

    Examples
    --------
    ``read_table("unit-1.csv", numbers=["AT", "NOX"], time="stamp", decimal=",")``
    """
    source, options = str(path), replace(options, **changes)
    texts, values = [*text, *optional_text], [*numbers, *optional]
    if both := set(texts) & {*values, time}:
        raise InputError(f'column "{min(both)}" cannot be read both as text and as numbers or times.')
    if not texts and not values and time is None:
        raise InputError(f"name the columns to read from {source}.")
    needed, spare = [*text, *numbers], [*optional_text, *optional]
    if options.tag_column is not None:
        needed, spare = [*text, options.tag_column, str(options.value_column)], [*optional_text]
    has_values = bool(values) or time is not None
    body = file_body(path, Wanted(source, time, needed, spare, options, has_values))
    table, texts = body.table, [name for name in texts if name in body.table]
    if not len(table):
        raise InputError(f"{source} has a header but no rows.")
    if time is None:
        warn_if_backwards(body.unread, source)
        table = _without_spacing(table, np.array(body.empty_lines, int), source, keep_outages=not texts)
    table = table.assign(**{name: table[name].astype(TEXT).fillna("").astype(str) for name in texts})
    point = body.separator != ";"
    if options.tag_column is not None:
        table = widened(table, numbers, optional, texts, time, source, options, point)
    else:
        counts = time in table and not options.time_format and holds_numbers(table[time])
        columns = [table[name] for name in table if name in values or (counts and name == time)]
        found = numbers_of(columns, source, options.decimal, options.missing, point_is_usual=point)
        table = table.assign(**{column.name: x for column, x in zip(columns, found, strict=True)})
        if time is not None:
            table[time] = stamps_of(table, time, source, options)
    order = dict.fromkeys([time, *text, *numbers, *optional_text, *optional])
    result = table[[name for name in order if name in table]].reset_index(drop=True)
    result.attrs["source"] = source
    return result


def _without_spacing(table: pd.DataFrame, empty: np.ndarray, source: str, keep_outages: bool) -> pd.DataFrame:
    """With no stamps to tell, a few empty rows are spacing, and many are samples that were not logged."""
    empty = empty[(empty > table.index[0]) & (empty < table.index[-1])]
    run = np.cumsum(np.diff(empty, prepend=-1) > 1)
    outage = (np.bincount(run)[run] > LONGEST_BRIDGE) & keep_outages
    if len(skipped := empty[~outage]):
        message = f"{source}: empty rows are skipped ({len(skipped):,}, from line {skipped[0]})."
        warnings.warn(f"{message} Write NA for a missing sample.", DataWarning, stacklevel=3)
    return table.reindex(table.index.union(empty[outage]).rename(table.index.name)) if outage.any() else table
