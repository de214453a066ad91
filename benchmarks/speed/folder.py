"""A log beyond memory: write a folder of Parquet files, fit it and score it. The folder is then removed."""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

from benchmarks.harness import Row, isolated
from benchmarks.speed.scale import INPUTS, log_of
from ftrnn import DataWarning, SoftSensor


def write(folder: Path, rows: int, partitions: int) -> None:
    for at in range(partitions):
        (part := folder / f"unit={at:04}").mkdir()
        log = log_of(rows // partitions, at).astype("float32")
        log.to_parquet(part / "part-0.parquet", compression=None, use_dictionary=False)


def fit_and_score(folder: Path, options: Row) -> Row:
    warnings.simplefilter("ignore", DataWarning)
    began = time.process_time()
    model = SoftSensor(INPUTS, ["y"], system_column="unit", **options).fit(folder, jobs=1)
    fitted = time.process_time()
    scores = model.score(folder, jobs=1)
    return {
        "fit, s": fitted - began,
        "score, s": time.process_time() - fitted,
        "scored rows": int(scores["rows"].sum()),
        "median r2": float(scores["r2"].median()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**8, help="of ten columns, at 40 bytes a row")
    parser.add_argument("--partitions", type=int, default=1000)
    parser.add_argument("--updates", type=int, default=80)
    parser.add_argument("--defaults", action="store_true", help="in place of one small member")
    options = parser.parse_args()
    small = {"hidden": 16, "window": 16, "l2": 1e-5, "members": 1, "updates": options.updates}
    with tempfile.TemporaryDirectory(dir=".") as folder:
        write(Path(folder), options.rows, options.partitions)
        print(isolated(fit_and_score, Path(folder), {} if options.defaults else small))


if __name__ == "__main__":
    main()
