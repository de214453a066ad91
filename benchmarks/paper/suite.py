"""Run both papers' experiments, redraw their figures and judge their claims."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.harness import RESULTS, Journal, Row
from benchmarks.paper import bible, doubts, multitask, penalty, transfer, turbine
from benchmarks.paper.effort import CHECK, PROFILES
from benchmarks.paper.report import markdown
from ftrnn import InputError
from ftrnn.parallel import run_many

SIMULATED, REAL = (multitask, penalty, transfer), (turbine, bible)


@dataclass(frozen=True)
class Runner:
    journal: Journal
    data_folder: Path | None
    jobs: int
    scheduler: str | None

    def __call__(self, fits: Sequence[tuple[Row, Any]]) -> pd.DataFrame:
        """A row for each fit and system that it was tested on, indexed by the fit."""
        missing = [*dict.fromkeys(fit for _, fit in fits if repr(fit) not in self.journal.rows)]
        finished = run_many(_run, self.data_folder, missing, jobs=self.jobs, scheduler=self.scheduler)
        for done, (at, row) in enumerate(finished, 1):
            self.journal.put(repr(missing[at]), row)
            print(
                f"{done} of {len(missing)} fits", end="\r" if done < len(missing) else "\n", file=sys.stderr
            )
        rows = [
            {"tested": getattr(fit, "tested", [0]), **labels, **self.journal.rows[repr(fit)]}
            for labels, fit in fits
        ]
        return (
            pd.DataFrame(rows)
            .explode(["tested", "errors"])
            .rename(columns={"errors": "error"})
            .infer_objects()
        )


def _run(data_folder: Path | None, fit: Any) -> Row:
    return fit.run(data_folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path, nargs="?", help="without it, only the simulations are run")
    parser.add_argument("--profile", choices=PROFILES, default="quick")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="workers need this checkout and the data folder"
    )
    options = parser.parse_args()
    effort, folder = PROFILES[options.profile], RESULTS / f"paper-{options.profile}"
    run = Runner(Journal("paper"), options.data_folder, options.jobs, options.scheduler)
    folder.mkdir(exist_ok=True)
    claims, checks = [], []
    for experiment in (*SIMULATED, *(REAL if options.data_folder else ())):
        findings = experiment.findings(run, effort)
        claims += [(x.number, x.paper, x.ours, "yes" if x.reproduced else "no") for x in findings.claims]
        for name, figure in findings.figures.items():
            figure.savefig(folder / f"paper-{name}.png", dpi=80)
        for name, fits in experiment.checked(effort).items() if options.profile == "standard" else ():
            both = (
                run([({}, cell[0]) for cell in (fits, experiment.checked(CHECK)[name])])
                .groupby(level=0)
                .first()
            )
            checks.append(
                (
                    name,
                    *(
                        f"{x.error:.2g} after {x.updates} updates, {x.seconds:.0f} s"
                        for x in both.itertuples()
                    ),
                )
            )
    text = markdown(["claim", "the paper", "ours (lowest to highest restart)", "reproduced"], claims)
    if checks:
        text += "\n" + markdown(["cell, first restart", "default optimiser", "thesis preset"], checks)
    if options.profile == "standard":
        text += "".join(f"\n{table}" for table in doubts.tables(run, effort, bool(options.data_folder)))
    (folder / "claims.md").write_text(text)
    print(text)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"error: {error}")
