"""A long Gauss-Newton product, `predict` and `similarity`, beside another version of ftrnn."""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.harness import HERE, show
from benchmarks.speed.trees import measured_in

_FAILED_CELLS = ("B0041", "B0050", "B0052")
_RUNS, _STREAM_ROWS = (2, 12), 30_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("other", type=Path, help="a checkout of an older version")
    options = parser.parse_args()
    tables = {x.name[:5]: pd.read_csv(x) for x in sorted(options.data_folder.glob("nasa_cells/B*.csv*"))}
    logs = {
        name: [run for _, run in table[table["run"].between(*_RUNS)].groupby("run")]
        for name, table in tables.items()
        if name not in _FAILED_CELLS
    }
    print(f"{len(logs)} cells, {sum(len(x) for each in logs.values() for x in each):,} rows")
    with tempfile.TemporaryDirectory() as folder:
        path, columns = str(Path(folder, "model")), (["current", "ah", "ambient"], ["voltage", "temperature"])
        measured_in(options.other, "save_briefly_fitted", *columns, logs, path)
        seconds = {
            side: measured_in(tree, "long_product")
            | measured_in(tree, "using", path, logs, _STREAM_ROWS)
            | measured_in(tree, "long_stream")
            for side, tree in {"other": options.other, "this": HERE}.items()
        }
    show(pd.DataFrame(seconds).assign(sooner=lambda table: table["other"] / table["this"]))


if __name__ == "__main__":
    main()
