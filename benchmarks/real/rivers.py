"""CAMELS-US by the protocol of Kratzert et al. (2019): the Nash-Sutcliffe efficiency of each basin."""

import argparse
import time
import warnings
from pathlib import Path

import pandas as pd

from benchmarks.harness import RESULTS, peak_gigabytes, show
from ftrnn import DataWarning, InputError, SoftSensor

INPUTS = ("prcp", "srad", "tmax", "tmin", "vp")
# Each period has a year of inputs before it, then its first day and its last. The test is the earlier one.
TRAINING = ("1998-10-01", "1999-10-01", "2008-09-30")
TEST = ("1988-10-01", "1989-10-01", "1999-09-30")
_SHARES = (0.05, 0.25, 0.5, 0.75, 0.95)


def basins(data_folder: Path, every: int) -> dict[str, pd.DataFrame]:
    paths = sorted((data_folder / "camels_us").glob("*.csv.gz"))[::every]
    if not paths:
        raise InputError(f"{data_folder / 'camels_us'} has no .csv.gz files.")
    return {path.name.removesuffix(".csv.gz"): pd.read_csv(path, index_col="date") for path in paths}


def period(log: pd.DataFrame, days: tuple[str, str, str]) -> pd.DataFrame:
    warm, first, last = days
    log = log.loc[warm:last]
    return log.assign(q=log["q"].where(log.index >= first)).reset_index(drop=True)


def efficiency(model: SoftSensor, name: str, log: pd.DataFrame) -> float:
    errors = model.predict(log[list(INPUTS)], name)["q"].clip(lower=0) - log["q"]
    return 1 - (errors**2).mean() / log["q"].var(ddof=0)


def distribution(values: pd.Series) -> dict[str, float]:
    quantiles = {f"{share:.0%}": values.quantile(share) for share in _SHARES}
    return {"basins": len(values), **quantiles, "mean": values.mean(), "below 0": (values < 0).sum()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--every", type=int, default=1, help="4 takes every fourth basin")
    parser.add_argument("--unlabelled", action="store_true", help="a quarter get only their descriptors")
    parser.add_argument("--architecture", default="default")
    parser.add_argument("--members", type=int, default=5)
    parser.add_argument("--l2", type=float)
    for name in ("hidden", "window", "memory", "updates"):
        parser.add_argument(f"--{name}", type=int)
    options = vars(parser.parse_args())
    folder, every, unlabelled = (options.pop(name) for name in ("data_folder", "every", "unlabelled"))
    warnings.simplefilter("ignore", DataWarning)  # the test has floods and droughts that the training lacks

    logs = basins(folder, every)
    descriptors = pd.read_csv(folder / "camels_us/descriptors.csv", dtype={"unit": str}).set_index("unit")
    new = list(logs)[1::4] if unlabelled else []
    training = {name: period(log, TRAINING) for name, log in logs.items() if name not in new}
    RESULTS.mkdir(exist_ok=True)
    model, began = SoftSensor(INPUTS, ["q"], transform={"q": "sqrt"}, **options), time.process_time()

    def progress(share: float, note: str) -> None:
        print(f"{time.process_time() - began:6.0f} s  {note}", flush=True)

    model.fit(
        training,
        descriptors=descriptors.loc[list(logs)],
        jobs=1,
        checkpoints=RESULTS / "rivers",
        progress=progress,
    )
    print(f"fit: {time.process_time() - began:.0f} s of processor time, {peak_gigabytes():.2f} GB")
    print(model.chosen_, flush=True)
    found = pd.Series({name: efficiency(model, name, period(log, TEST)) for name, log in logs.items()})
    found.rename_axis("basin").rename("efficiency").to_csv(RESULTS / "rivers.csv")
    groups = {"with labels": found.drop(new), "without": found[new]}
    show(pd.DataFrame({label: distribution(x) for label, x in groups.items() if len(x)}).T)


if __name__ == "__main__":
    main()
