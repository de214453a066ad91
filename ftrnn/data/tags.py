"""Historians' long tables, with one reading in each row, as a column for each signal."""

from collections.abc import Sequence

import pandas as pd

from ftrnn.data.columns import find_columns, loosely, refuse_cells, require_columns
from ftrnn.data.numerals import numbers_of
from ftrnn.data.options import ReadOptions
from ftrnn.data.stamps import stamps_of
from ftrnn.errors import InputError


def widened(
    table: pd.DataFrame,
    needed: Sequence[str],
    optional: Sequence[str],
    keys: Sequence[str],
    time: str | None,
    source: str,
    options: ReadOptions,
    point_is_usual: bool = True,
) -> pd.DataFrame:
    """A row for each stamp and each value of the columns `keys`, in time order."""
    if time is None:
        raise InputError("--tag-column needs --time-column, to tell which readings belong together.")
    names = [str(options.tag_column), str(options.value_column)]
    found = find_columns(table.columns, names, source)
    require_columns(found, list(table.columns), names, source)
    codes, tags = table.iloc[:, found[names[0]]].astype(str).str.strip().factorize()
    # Spellings of one tag are one signal, unless the names that are asked for tell them apart.
    wanted, renamed = [*needed, *optional], {loosely(old): new for old, new in options.rename.items()}
    tags = [renamed.get(loosely(tag), tag) for tag in tags]
    meant = {loosely(name): name for name in wanted}
    signals = pd.Series(
        [tag if tag in wanted else meant.get(loosely(tag)) for tag in tags] + [None], dtype=object
    )
    present = {name: at for at, name in signals.dropna().items()}
    require_columns(present, tags, needed, f'{source}, in its tags ("{names[0]}"),')
    signal = signals.to_numpy()[codes]
    table, signal = table[pd.notna(signal)], signal[pd.notna(signal)]
    stamps = stamps_of(table, time, source, options)
    refuse_cells(stamps.rename(time), stamps.isna(), source, "is no time stamp.")
    cells = [table.iloc[:, found[names[1]]][signal == name].rename(name) for name in present]
    long = pd.DataFrame({time: stamps.array, **{key: table[key].array for key in keys}}).assign(
        _signal=signal, _value=0.0
    )
    for name, values in zip(
        present,
        numbers_of(cells, source, options.decimal, options.missing, point_is_usual=point_is_usual),
        strict=True,
    ):
        long.loc[signal == name, "_value"] = values
    # A stamp that comes again gets a row of its own, to be reported like any repeated stamp.
    long["_repeat"] = long.groupby([time, *keys, "_signal"], dropna=False).cumcount()
    wide = long.pivot(index=[time, *keys, "_repeat"], columns="_signal", values="_value")
    return wide.reset_index().drop(columns="_repeat").rename_axis(columns=None)
