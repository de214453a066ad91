"""What `monitor` found, as one HTML file that needs no network."""

from base64 import b64encode
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from plotly.offline import get_plotlyjs

from ftrnn.fleet.track.watch.findings import VERDICTS
from ftrnn.storage import StrPath, replacing


def write_report(
    table: pd.DataFrame, changes: pd.DataFrame, trends: pd.DataFrame, series: pd.DataFrame, path: StrPath
) -> None:
    """The page draws one system at a time, from columns that it decodes once."""
    names, texts = table.index, changes.groupby(level=0)["text"].agg(list)
    place = "time" if "time" in series and series["time"].dtype.kind in "Mf" else "row"
    is_dated = place == "time" and series["time"].dtype.kind == "M"
    marks = {"since": changes.get("since"), "until": changes.get("until")}
    if place == "time":
        ends = {"since": "time", "until": "until_time"}
        marks = {key: changes.get(x, pd.Series(dtype=str)) for key, x in ends.items()}
        # The axis shows the log's own wall clock, whatever the reader's zone.
        marks = {key: x.str.replace(r"[+-]\d\d:\d\d$", "", regex=True) for key, x in marks.items()}
    data = {
        "axis": "date" if is_dated else place,
        "systems": table[["output", "kind"]].to_json(orient="values"),
        "changes": changes[["output", "text"]]
        .assign(system=names.get_indexer(changes.index), **{key: np.array(x) for key, x in marks.items()})
        .to_json(orient="records"),
        "series": _packed(series, names, ["output"], place, ["measured", "expected"]),
        "trends": _packed(trends, names, ["output", "kind"], place, ["size", "error"]),
    }
    counts = table["verdict"].value_counts()
    folder = files(__package__)
    page = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    ).from_string(folder.joinpath("report.html").read_text("utf-8"))
    text = page.render(
        rows=[
            row | {"changes": texts.get(row["system"], [])} for row in table.reset_index().to_dict("records")
        ],
        counts={verdict: counts[verdict] for verdict in VERDICTS if verdict in counts},
        latest=f"{series['time'].max():%Y-%m-%d %H:%M}" if is_dated else None,
        number=lambda x: "" if pd.isna(x) else f"{x:.3g}",
        data=data,
        plotly=get_plotlyjs(),
        script=folder.joinpath("report.js").read_text("utf-8"),
    )
    with replacing(path) as scratch:
        scratch.write_text(text, "utf-8", "backslashreplace")


def _packed(table: pd.DataFrame, names: pd.Index, keys: list[str], place: str, values: list[str]) -> Any:
    """Each run of rows of one system and key, as its number, the keys and its ends; and columns as bytes."""
    if table.empty:
        return {"runs": [], "columns": {}}
    labels = table[keys].assign(system=names.get_indexer(table.index))
    starts = np.flatnonzero(labels.ne(labels.shift()).any(axis=1))
    runs = labels.iloc[starts].assign(start=starts, end=np.append(starts[1:], len(table)))
    x = table[place]
    if x.dtype.kind == "M":
        x = (x.dt.tz_localize(None) - pd.Timestamp(0)).dt.total_seconds() * 1000
    columns = {"x": x.to_numpy("<f8")} | {name: _short(table[name].to_numpy(float)) for name in values}
    return {
        "runs": runs.to_dict("records"),
        "columns": {name: [x.itemsize, b64encode(x.tobytes()).decode()] for name, x in columns.items()},
    }


def _short(values: np.ndarray) -> np.ndarray:
    """In single precision, unless that would flatten a small swing on a large level."""
    known = values[np.isfinite(values)]
    is_fine = not len(known) or np.abs(known).max() < min(1e4 * np.ptp(known), 1e38)
    return values.astype("<f4" if is_fine else "<f8")
