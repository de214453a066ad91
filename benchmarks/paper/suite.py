"""Run both papers' experiments, redraw their figures and judge their claims."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from benchmarks.harness import RESULTS, Journal
from benchmarks.paper import bible, multitask, penalty, transfer, turbine
from benchmarks.paper.effort import PROFILES, Effort
from benchmarks.paper.report import headline_table, quoted_table, spread_table, verdict_table
from benchmarks.paper.runner import Labelled, Runner
from benchmarks.paper.verdicts import paired
from ftrnn import InputError

SIMULATED, REAL = (multitask, penalty, transfer), (turbine, bible)


def planned(experiments: Sequence[ModuleType], effort: Effort) -> list[Labelled]:
    """One draw after another, so that a killed run leaves whole draws."""
    return [
        (labels | {"draw": draw}, task)
        for draw in range(effort.draws)
        for experiment in experiments
        for labels, task in experiment.fits(effort, draw)
    ]


def report(experiments: Sequence[ModuleType], effort: Effort, runner: Runner, folder: Path) -> str:
    """The verdicts, then the numbers of each experiment. They go into `folder`, with the figures."""
    runner.complete(planned(experiments, effort))
    folder.mkdir(parents=True, exist_ok=True)
    claims, quoted, tables = [], [], []
    for experiment in experiments:
        table = runner.table(planned([experiment], effort))
        findings = experiment.findings(table)
        claims += [replace(x, tested=x.tested and not table.stopped.any()) for x in findings.claims]
        quoted += findings.quoted
        tables += findings.tables
        for name, figure in findings.figures.items():
            figure.savefig(folder / f"paper-{name}.png", dpi=90)
    text = "\n".join([verdict_table(claims), headline_table(claims), quoted_table(quoted), *tables])
    (folder / "claims.md").write_text(text)
    return text


def one_cell(model: str, simulation: str, windows: int, effort: Effort, runner: Runner) -> str:
    """The results of one model at one size of section 4.4."""
    wanted = {
        "model": model,
        "simulation": simulation,
        "windows": windows,
        "upsampled": True,
        "judged": False,
    }
    fits = [
        (labels, task) for labels, task in planned([multitask], effort) if wanted.items() <= labels.items()
    ]
    if not fits:
        raise InputError(f"{effort.name} has no such cell. Try: --cell RNN cart-pole 156")
    runner.complete(fits)
    table = runner.table(fits)
    kept = paired(table, ["model"]).set_axis(["test error"], axis=1)
    kept = kept.assign(**{name: paired(table, ["model"], name)[model] for name in ("updates", "seconds")})
    return spread_table(f"{simulation} {model} at {windows:,}", {effort.name: kept})


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks paper", description=__doc__)
    parser.add_argument("data_folder", type=Path, nargs="?", help="without it, only the simulations are run")
    parser.add_argument("--profile", choices=PROFILES, default="quick")
    parser.add_argument(
        "--cell",
        nargs=3,
        metavar=("MODEL", "SIMULATION", "WINDOWS"),
        help="run only this cell of section 4.4",
    )
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one for each core")
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="workers need this checkout and the data folder"
    )
    options = parser.parse_args(arguments)
    if options.jobs < 1 and options.jobs != -1:
        parser.error("--jobs must be at least 1, or -1 for every core")
    if options.cell and not options.cell[2].isdecimal():
        parser.error("the WINDOWS of --cell must be a whole number")
    if options.data_folder and not options.data_folder.is_dir():
        parser.error(f"{options.data_folder} is not a folder")
    effort = PROFILES[options.profile]
    runner = Runner(Journal("paper"), options.data_folder, options.jobs, options.scheduler)
    if options.cell:
        model, simulation, windows = options.cell
        print(one_cell(model, simulation, int(windows), effort, runner))
    else:
        experiments = SIMULATED + REAL if options.data_folder else SIMULATED
        print(report(experiments, effort, runner, RESULTS / f"paper-{effort.name}"))


if __name__ == "__main__":
    main()
