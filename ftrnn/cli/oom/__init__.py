"""`ftrnn oom`: models of symbol sequences."""

import json
import math
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from ftrnn.cli.console import progress_bar, report, show, show_table
from ftrnn.errors import InputError

if TYPE_CHECKING:
    from ftrnn.cli.oom.files import SymbolFiles
    from ftrnn.oom import SequenceLearner

app = typer.Typer(help="Models of symbol sequences.", no_args_is_help=True, rich_markup_mode=None)

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Symbol files, gzipped or not.")]
File = Annotated[Path, Argument(metavar="FILE", help="A symbol file, gzipped or not.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file from `ftrnn oom fit`.")]
Format = Annotated[
    str | None,
    Option(
        "--format", help="text, tokens, fasta, pautomac or csv. Default: the model's, or by the file's name."
    ),
]
Kind = Annotated[str | None, Option(help="stationary, runs, language or controlled. Default: by the format.")]
Solver = Annotated[str, Option(help="ls (least squares) or tls (total least squares).")]
Dimension = Annotated[
    str | None,
    Option(metavar="D", help="A number, or 'threshold': one fit, no search. Default: by held-out loss."),
]
Words = Annotated[int | None, Option(metavar="N", help="Use the N most frequent words.")]
WordLength = Annotated[int | None, Option(metavar="L", help="Use all words of length L.")]
EventColumn = Annotated[str | None, Option(help="CSV: the symbol or observation. Default: event.")]
CaseColumn = Annotated[
    str | None, Option(help="CSV: which sequence a row is in. Default: case, if there is one.")
]
ActionColumn = Annotated[str | None, Option(help="CSV: the action taken before each observation.")]
Encoding = Annotated[str, Option(help="The text encoding of the files.")]
Seed = Annotated[int, Option(min=0, help="Seed of all random choices.")]
Jobs = Annotated[int | None, Option(min=1, help="Threads for linear algebra. Default: all cores.")]
MaxSeconds = Annotated[float | None, Option(help="Stop about then, and keep the best model so far.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
_METHODS = "spectral, weighted, mlpca, es, suffix-es or hmm."


@app.command()
def fit(
    files: Files,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    file_format: Format = None,
    kind: Kind = None,
    method: Annotated[str | None, Option(help=f"{_METHODS} Default: spectral or weighted, refined.")] = None,
    solver: Solver = "ls",
    dimension: Dimension = None,
    words: Words = None,
    word_length: WordLength = None,
    refine: Annotated[
        bool | None,
        Option(help="Try EM from the spectral model. Default: unless a method or dimension is given."),
    ] = None,
    rounds: Annotated[int, Option(help="Rounds of es and suffix-es.")] = 5,
    symbol: Annotated[
        list[str] | None, Option(help="Allow a symbol that the files lack. Repeatable.")
    ] = None,
    action: Annotated[
        list[str] | None, Option(help="Allow an action that the files lack. Repeatable.")
    ] = None,
    event_column: EventColumn = None,
    case_column: CaseColumn = None,
    action_column: ActionColumn = None,
    encoding: Encoding = "utf-8",
    plot: Annotated[
        Path | None, Option(help="Draw the spectrum and the validation curves: .png, .svg, .pdf.")
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    max_seconds: MaxSeconds = None,
) -> None:
    """Learn a model from symbol files."""
    began = time.monotonic()
    from threadpoolctl import threadpool_limits

    from ftrnn.cli.oom.files import read_training_files
    from ftrnn.cli.oom.output import check_outputs

    check_outputs(files, output, plot)
    if plot:
        from ftrnn.oom.plots import plot_fit
        from ftrnn.plots import check_figure_path, save_figure

        check_figure_path(plot)
    data = read_training_files(files, file_format, kind, (event_column, case_column, action_column), encoding)
    data = data.declaring(symbol or [], action or [])
    options = {"method": method, "solver": solver, "refine": refine, "rounds": rounds, "seed": seed}
    learner = _learner(data, dimension, words, word_length, max_seconds, began, options)
    with threadpool_limits(jobs), progress_bar("fitting") as advance:
        model = replace(learner.fit(data.corpus(), progress=advance), layout=data.layout)
    model.save(output)
    for name, value in model.describe():
        show(f"{name:<14}{value}")
    if plot:
        save_figure(plot_fit(model), plot)


@app.command()
def predict(
    model_path: Model,
    file: File,
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.csv", help="The table to write.")],
    file_format: Format = None,
    event_column: EventColumn = None,
    case_column: CaseColumn = None,
    action_column: ActionColumn = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Write each symbol's distribution given those before it; for a language, each string's probability."""
    from ftrnn.cli.oom.files import read_for_model
    from ftrnn.cli.oom.output import check_tables, write_predictions
    from ftrnn.oom import SequenceModel

    check_tables([model_path, file], output)
    model = SequenceModel.load(model_path)
    data = read_for_model(model, file, file_format, (event_column, case_column, action_column), encoding)
    write_predictions(model, data, output)


@app.command()
def score(
    model_path: Model,
    file: File,
    as_json: Json = False,
    per_sequence: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Write each sequence's loss.")
    ] = None,
    per_symbol: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Write each symbol's surprisal.")
    ] = None,
    file_format: Format = None,
    event_column: EventColumn = None,
    case_column: CaseColumn = None,
    action_column: ActionColumn = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Print the loss in bits per symbol, and the setback rate."""
    from ftrnn.cli.oom.files import read_for_model
    from ftrnn.cli.oom.output import check_tables, write_sequence_scores, write_symbol_scores
    from ftrnn.oom import SequenceModel

    check_tables([model_path, file], per_sequence, per_symbol)
    model = SequenceModel.load(model_path)
    data = read_for_model(model, file, file_format, (event_column, case_column, action_column), encoding)
    result = model.score(data.corpus())
    if per_sequence:
        write_sequence_scores(result, data, per_sequence)
    if per_symbol:
        write_symbol_scores(result, data, per_symbol)
    figures = {
        "bits_per_symbol": result.bits_per_symbol,
        "setback_rate": result.setback_rate,
        "log2_probability": float(result.log2_probabilities.sum()),
        "symbols": len(result.surprisals),
        "sequences": len(result.lengths),
    }
    if as_json:
        show(json.dumps({name: value if math.isfinite(value) else None for name, value in figures.items()}))
        return
    show(f"{result.bits_per_symbol:.4f} bits per symbol; setback rate {result.setback_rate:.1%}")
    show(f"symbols: {figures['symbols']:,}; sequences: {figures['sequences']:,}")


@app.command()
def sample(
    model_path: Model,
    length: Annotated[
        int | None, Option(min=0, help="How many symbols, or steps with random actions.")
    ] = None,
    count: Annotated[int, Option(min=0, help="How many sequences, or whole strings of a language.")] = 1,
    actions: Annotated[
        str | None, Option(metavar="A,B,...", help="The actions to take, if controlled.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Print random sequences from a model."""
    from ftrnn.cli.oom.output import draw_samples, print_samples
    from ftrnn.oom import SequenceModel

    model = SequenceModel.load(model_path)
    print_samples(model, draw_samples(model, length, count, actions, seed))


@app.command()
def compare(
    files: Files,
    file_format: Format = None,
    kind: Kind = None,
    method: Annotated[list[str] | None, Option(help=f"default, {_METHODS} Repeatable. Default: all.")] = None,
    solver: Solver = "ls",
    dimension: Dimension = None,
    words: Words = None,
    word_length: WordLength = None,
    event_column: EventColumn = None,
    case_column: CaseColumn = None,
    action_column: ActionColumn = None,
    encoding: Encoding = "utf-8",
    as_json: Json = False,
    seed: Seed = 0,
    jobs: Jobs = None,
    max_seconds: MaxSeconds = None,
) -> None:
    """Rank the learners and a smoothed n-gram on a part of the data that none of them sees."""
    began = time.monotonic()
    from threadpoolctl import threadpool_limits

    from ftrnn import oom
    from ftrnn.cli.oom.files import read_training_files

    data = read_training_files(files, file_format, kind, (event_column, case_column, action_column), encoding)
    learner = _learner(
        data, dimension, words, word_length, max_seconds, began, {"solver": solver, "seed": seed}
    )
    methods: Any = [None if name == "default" else name for name in method] if method else None
    with threadpool_limits(jobs), progress_bar("comparing") as advance:
        ranking = oom.compare(data.corpus(), learner, methods, advance)
    if as_json:
        show(json.dumps([asdict(contender) for contender in ranking]))
        return
    rows = [
        (
            c.name,
            c.size,
            f"{c.test_bits:.4f}",
            "" if c.setback_rate is None else f"{c.setback_rate:.1%}",
            f"{c.seconds:.1f}",
        )
        for c in ranking
    ]
    show_table(("model", "size", "test bits per symbol", "setback rate", "seconds"), rows)


def _learner(
    data: "SymbolFiles",
    dimension: str | None,
    words: int | None,
    word_length: int | None,
    max_seconds: float | None,
    began: float,
    options: dict[str, Any],
) -> "SequenceLearner":
    from ftrnn.oom import FrequentWords, SequenceLearner, WordsOfLength

    if words is not None and word_length is not None:
        raise InputError("give --words or --word-length, not both.")
    if words is not None:
        options["words"] = FrequentWords(words)
    elif word_length is not None:
        options["words"] = WordsOfLength(word_length)
    options["dimension"] = int(dimension) if dimension and dimension.isdecimal() else dimension
    learner = SequenceLearner(kind=data.kind, max_seconds=max_seconds, **options)
    symbols = sum(map(len, data.sequences))
    report(
        f"read {data.layout.format} as {data.kind}; symbols: {symbols:,}; sequences: {len(data.sequences):,}"
    )
    if max_seconds is None:
        return learner
    return replace(learner, max_seconds=max(max_seconds - (time.monotonic() - began), 1e-3))
