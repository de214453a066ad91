"""`fit`, `adapt` and `compare`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from ftrnn.budget import Budget, Progress
from ftrnn.checks import check_jobs
from ftrnn.cli.console import INTERRUPTED, Json, progress_bar, report, show, show_json, show_table
from ftrnn.cli.grouping import grouped
from ftrnn.cli.oom.flags import File, Files, Model, ReadingFlags, Seed, SystemColumn
from ftrnn.cli.outputs import Output, Plot, check_outputs, check_plot, destination
from ftrnn.errors import InputError

if TYPE_CHECKING:
    from ftrnn.oom import SequenceFleet, SequenceLearner, SequenceModel, SymbolFiles

Kind = Annotated[str | None, Option(help="stationary, runs, language or controlled. Default: by the format.")]
Solver = Annotated[str, Option(help="ls (least squares) or tls (total least squares).")]
Dimension = Annotated[
    str | None,
    Option(metavar="D", help="A number, or 'threshold': one fit, no search. Default: by held-out loss."),
]
Words = Annotated[int | None, Option(metavar="N", help="Use the N most frequent words.")]
WordLength = Annotated[int | None, Option(metavar="L", help="Use all words of length L.")]
Refine = Annotated[
    bool | None,
    Option(help="Also try an n-gram, EM and Hessian-free steps. Default: with no method or dimension."),
]
Declared = Annotated[
    list[str] | None, Option(metavar="NAME", help="Allow one that the files lack. Repeatable.")
]
Jobs = Annotated[int, Option(help="Threads for linear algebra; -1 is every core.")]
MaxSeconds = Annotated[float | None, Option(help="Stop about then, and keep the best model so far.")]
_METHODS = "spectral, weighted, mlpca, es, suffix-es or hmm."


@grouped
def fit(
    files: Files,
    output: Output,
    *,
    system_column: Annotated[
        str | None, Option(metavar="COLUMN", help="CSV: the row's system. Each system then gets a model.")
    ] = None,
    kind: Kind = None,
    method: Annotated[str | None, Option(help=f"{_METHODS} Default: spectral or weighted, refined.")] = None,
    solver: Solver = "ls",
    dimension: Dimension = None,
    words: Words = None,
    word_length: WordLength = None,
    refine: Refine = None,
    rounds: Annotated[int, Option(help="Rounds of es and suffix-es.")] = 5,
    symbol: Declared = None,
    action: Declared = None,
    plot: Plot = None,
    as_json: Json = False,
    seed: Seed = 0,
    jobs: Jobs = -1,
    max_seconds: MaxSeconds = None,
    reading: ReadingFlags,
) -> None:
    """Learn a model from symbol files. --plot draws the spectrum and the validation curves."""
    budget = Budget(max_seconds)
    check_jobs(jobs)
    check_outputs([output, plot], files)
    check_plot(plot)
    with destination(output, "sequences.model", binary=True) as path:
        data = _read(files, kind, reading, system_column)
        if symbol or action:
            data = data.declaring(symbol or (), action or ())
        settings = {"method": method, "solver": solver, "refine": refine, "rounds": rounds, "seed": seed}
        learner = _learner(data, dimension, words, word_length, budget, settings)
        with _working("fitting", jobs) as advance:
            model = learner.fit(data, progress=advance)
        model.save(path)
        if data.systems is None:
            _show_fit(model, as_json)
        else:
            _show_fleet(model, as_json)
    if plot:
        from ftrnn.oom.plots import plot_fit
        from ftrnn.plots import save_figure

        save_figure(plot_fit(model if data.systems is None else model.pooled), plot)
    if model.report and model.report.interrupted:
        raise Exit(INTERRUPTED)


@grouped
def adapt(
    model_path: Model,
    file: File,
    output: Output,
    *,
    system: Annotated[
        str | None, Option(metavar="NAME", help="The system that the whole file is of.")
    ] = None,
    system_column: SystemColumn = None,
    as_json: Json = False,
    seed: Seed = 0,
    jobs: Jobs = -1,
    reading: ReadingFlags,
) -> None:
    """Add systems to a model of several, each from its own data alone. A known one is learnt afresh."""
    check_jobs(jobs)
    check_outputs([output], [file])
    from ftrnn import storage
    from ftrnn.cli.oom.models import open_fleet

    with destination(output, "sequences.model", binary=True) as path:
        seen, fleet = storage.fingerprint(path), open_fleet(model_path)
        data = fleet.read(file, system_column=system_column, **asdict(reading))
        with _working("adapting", jobs) as advance:
            adapted = fleet.adapt(data, system=system, seed=seed, progress=advance)
        with storage.unchanged(path, seen):
            adapted.save(path)
        _show_fleet(adapted, as_json, only=dict.fromkeys([system] if system else data.systems or ()))


@grouped
def compare(
    files: Files,
    *,
    kind: Kind = None,
    method: Annotated[list[str] | None, Option(help=f"default, {_METHODS} Repeatable. Default: all.")] = None,
    solver: Solver = "ls",
    dimension: Dimension = None,
    words: Words = None,
    word_length: WordLength = None,
    as_json: Json = False,
    seed: Seed = 0,
    jobs: Jobs = -1,
    max_seconds: MaxSeconds = None,
    reading: ReadingFlags,
) -> None:
    """Rank the learners and a smoothed n-gram on a part of the data that none of them sees."""
    budget = Budget(max_seconds)
    check_jobs(jobs)
    from ftrnn import oom

    data = _read(files, kind, reading)
    learner = _learner(data, dimension, words, word_length, budget, {"solver": solver, "seed": seed})
    methods: Any = [None if name == "default" else name for name in method] if method else None
    with _working("comparing", jobs) as advance:
        ranking = oom.compare(data, learner, methods, advance)
    if as_json:
        show_json([asdict(each) for each in ranking])
        return
    rows = [
        (
            each.name,
            each.size,
            f"{each.test_bits:.4f}",
            "" if each.setback_rate is None else f"{each.setback_rate:.1%}",
            f"{each.seconds:.1f}",
        )
        for each in ranking
    ]
    show_table(("model", "size", "test bits per symbol", "setback rate", "seconds"), rows)


def _read(files: Files, kind: Any, reading: ReadingFlags, system_column: str | None = None) -> "SymbolFiles":
    from ftrnn.oom import read_symbols

    data = read_symbols(files, kind=kind, system_column=system_column, **asdict(reading))
    ordered = f', ordered by "{data.layout.time_column}"' if data.layout.time_column else ""
    counts = f"symbols: {sum(map(len, data)):,}; sequences: {len(data):,}"
    counts += f"; systems: {len(set(data.systems)):,}" if data.systems else ""
    report(f"read {data.layout.format} as {data.kind}{ordered}; {counts}")
    return data


def _learner(
    data: "SymbolFiles",
    dimension: str | None,
    words: int | None,
    word_length: int | None,
    budget: Budget,
    settings: dict[str, Any],
) -> "SequenceLearner":
    from ftrnn.oom import FrequentWords, SequenceLearner, WordsOfLength

    if words is not None and word_length is not None:
        raise InputError("give --words or --word-length, not both.")
    if words is not None:
        settings["words"] = FrequentWords(words)
    elif word_length is not None:
        settings["words"] = WordsOfLength(word_length)
    settings["dimension"] = int(dimension) if dimension and dimension.isdecimal() else dimension
    return SequenceLearner(kind=data.kind, max_seconds=budget.remaining, **settings)


@contextmanager
def _working(title: str, jobs: int) -> Iterator[Progress]:
    from threadpoolctl import threadpool_limits

    with threadpool_limits(None if jobs == -1 else jobs), progress_bar(title) as advance:
        yield advance


def _show_fit(model: "SequenceModel", as_json: bool) -> None:
    if not as_json:
        for name, value in model.describe():
            show(f"{name:<14}{value}")
        return
    parts: dict[str, Any] = {"stabiliser": model.stabiliser, "layout": model.layout, "report": model.report}
    details = {name: asdict(part) for name, part in parts.items()}
    show_json({**asdict(model.alphabet), "dimension": model.dimension, **details.pop("report"), **details})


def _show_fleet(fleet: "SequenceFleet", as_json: bool, only: Iterable[str] | None = None) -> None:
    """With `only`, the lines of those systems."""
    if as_json:
        members = {name: fleet.members[name] for name in only or fleet}
        systems = [{"system": name, "choice": x.choice, "symbols": x.symbols} for name, x in members.items()]
        show_json({**asdict(fleet.alphabet), **asdict(fleet.report), "systems": systems})
        return
    facts = dict(fleet.describe())
    for name in facts if only is None else (f"system {system}" for system in only):
        show(f"{name:<13} {facts[name]}")
