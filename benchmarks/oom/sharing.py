"""Sources of symbols that share, beside one pooled model and a model of each source alone."""

import argparse
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import Row, show
from benchmarks.oom.harness import tabulate, timed
from ftrnn import DataWarning
from ftrnn.oom import HiddenMarkovModel, SequenceLearner, SequenceModel, read_events

DIFFERENCES = ("symbols", "transitions", "unrelated")
GROUPINGS = ("responsible", "channel")
FITTED, NEW = 8, 4  # simulated sources
LEARNT, TESTED = 400, 10_000  # symbols of each
_STATES, _SYMBOLS, _CONCENTRATION = 4, "abcdef", 0.3
_TEST_SHARE = 0.2

Logs = Mapping[str, list[Any]]  # each source's sequences


def simulated_sources(difference: str, count: int, rng: np.random.Generator) -> list[HiddenMarkovModel]:
    """One random HMM with log-normal gains on its symbols or on its transitions, or HMMs drawn apart."""

    def drawn() -> HiddenMarkovModel:
        return HiddenMarkovModel.random(_STATES, _SYMBOLS, rng, _CONCENTRATION)

    def scaled(rows: np.ndarray, spread: float, shape: tuple[int, ...]) -> np.ndarray:
        rows = rows * rng.lognormal(0, spread, shape)
        return rows / rows.sum(axis=1, keepdims=True)

    base = drawn()
    if difference == "symbols":
        return [replace(base, emissions=scaled(base.emissions, 0.6, (len(_SYMBOLS),))) for _ in range(count)]
    if difference == "transitions":
        shape = base.transitions.shape
        return [replace(base, transitions=scaled(base.transitions, 1.0, shape)) for _ in range(count)]
    return [drawn() for _ in range(count)]


def simulated(difference: str, seed: int) -> Iterator[Row]:
    """A row for the sources that are fitted together, and one for those that are adapted afterwards."""
    rng = np.random.default_rng(seed)
    sources = {f"s{n}": x for n, x in enumerate(simulated_sources(difference, FITTED + NEW, rng))}
    truths = {name: SequenceModel.from_system(x.system()) for name, x in sources.items()}
    training, test = (
        {name: [x.sample(size, rng)] for name, x in truths.items()} for size in (LEARNT, TESTED)
    )
    old, new = (_only(training, names) for names in (list(sources)[:FITTED], list(sources)[FITTED:]))
    learner = SequenceLearner(symbols=_SYMBOLS, seed=seed)
    fleet, fit_seconds = timed(learner.fit, old)
    fleet, adapt_seconds = timed(fleet.adapt, new, seed=seed)
    pooled = learner.fit(_pooled(old))
    for case, logs, seconds in (
        (difference, old, fit_seconds),
        (f"{difference}, adapted", new, adapt_seconds),
    ):
        tested = _only(test, list(logs))
        losses = _losses(learner, fleet, pooled, logs, tested)
        yield {"case": case, "seed": seed, "true": _bits(truths, tested), **losses, "seconds": seconds}


def receipt(folder: Path, grouping: str, seed: int) -> Row:
    """A fifth of the cases is the test. A source with no other case is scored by the fleet's pooled model."""
    log = read_events(folder / "event_logs/receipt.csv.gz")
    owners = pd.read_csv(folder / "event_logs/receipt_cases.csv", index_col=0, dtype=str)[f"case:{grouping}"]
    is_tested = np.random.default_rng(seed).permutation(len(log)) < _TEST_SHARE * len(log)
    training, test = dict[str, list[Any]](), dict[str, list[Any]]()
    for case, owner, tested in zip(log, owners[log.cases], is_tested, strict=True):
        (test if tested else training).setdefault(owner, []).append(case)
    learner = SequenceLearner(kind="runs", symbols=sorted({x for case in log for x in case}), seed=seed)
    fleet, seconds = timed(learner.fit, training)
    losses = _losses(learner, fleet, learner.fit(_pooled(training)), training, test)
    return {"case": grouping, "seed": seed, "true": np.nan, **losses, "seconds": seconds}


def experiment(
    folder: Path | None, cases: Sequence[str] = DIFFERENCES + GROUPINGS, seeds: Sequence[int] = range(5)
) -> Iterator[Row]:
    for case in cases:
        for seed in seeds:
            if case in DIFFERENCES:
                yield from simulated(case, seed)
            elif folder is not None:
                yield receipt(folder, case, seed)


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """Means over the seeds, and the ratio to the better of pooled and alone with its range over the seeds."""
    losses = ["sharing", "pooled", "alone"]
    excess = table[losses].sub(table["true"], axis=0)
    by_excess = table["case"].str.partition(",")[0].isin(DIFFERENCES[:2])
    judged = excess.where(by_excess, table[losses])
    means = judged.groupby(table["case"], sort=False).mean()
    ratios = (judged["sharing"] / judged[losses[1:]].min(axis=1)).groupby(table["case"])
    return means.assign(
        measure=by_excess.groupby(table["case"]).first().map({True: "excess bits", False: "bits"}),
        ratio=means["sharing"] / means[losses[1:]].min(axis=1),
        lowest=ratios.min(),
        highest=ratios.max(),
        seconds=table.groupby("case")["seconds"].median(),
    )


def _losses(learner: SequenceLearner, fleet: Any, pooled: SequenceModel, training: Logs, test: Logs) -> Row:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # a source may have too little to hold some out
        alone = {name: learner.fit(training[name]) if name in training else pooled for name in test}
    choices = pd.Series([fleet.members[name].choice for name in training]).value_counts()
    return {
        "sharing": _bits({name: fleet[name] if name in training else fleet.pooled for name in test}, test),
        "pooled": _bits(dict.fromkeys(test, pooled), test),
        "alone": _bits(alone, test),
        "choices": ", ".join(f"{count} {choice}" for choice, count in choices.items()),
    }


def _bits(models: Mapping[str, SequenceModel], test: Logs) -> float:
    return float(np.concatenate([models[name].score(x).surprisals for name, x in test.items()]).mean())


def _only(logs: Logs, names: Sequence[str]) -> Logs:
    return {name: logs[name] for name in names}


def _pooled(logs: Logs) -> list[Any]:
    return [sequence for sequences in logs.values() for sequence in sequences]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks oom-sharing", description=__doc__)
    parser.add_argument("data_folder", type=Path, nargs="?", help="without it, only the simulations are run")
    parser.add_argument(
        "--cases", nargs="+", choices=DIFFERENCES + GROUPINGS, default=DIFFERENCES + GROUPINGS
    )
    parser.add_argument("--seeds", type=int, default=5, help="how many")
    options = parser.parse_args()
    if options.data_folder is None and not set(options.cases) & set(DIFFERENCES):
        parser.error("the receipt log needs the data folder")
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    show(summary(tabulate("sharing", experiment(options.data_folder, options.cases, range(options.seeds)))))


if __name__ == "__main__":
    main()
