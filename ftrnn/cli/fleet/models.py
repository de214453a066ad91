"""The commands that need only a model file: info, remove, rename and export."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ftrnn.cli.console import Json, records, show, show_json
from ftrnn.cli.fleet.cells import given_cell
from ftrnn.cli.fleet.explaining import explain
from ftrnn.cli.fleet.options import ModelPath, open_model
from ftrnn.cli.outputs import STDOUT, Output, check_outputs, destination
from ftrnn.errors import InputError

if TYPE_CHECKING:
    from ftrnn.fleet.methods import FleetModel


def info(model_path: ModelPath, as_json: Json = False) -> None:
    """Describe a model of any kind."""
    from ftrnn import load

    show_model(load(model_path, given_cell()), as_json)


def remove(
    model_path: ModelPath,
    systems: Annotated[list[str], Argument(metavar="SYSTEM...", help="The names to forget.")],
    output: Output,
    as_json: Json = False,
) -> None:
    """Remove systems from a model. The others' predictions stay as they are."""
    check_outputs([output], [])
    with editing(model_path, output) as (model, save):
        save(model.remove(*systems))
        show_model(model, as_json, saved=output, only=model.systems_)


def rename(
    model_path: ModelPath,
    old: Annotated[str, Argument(metavar="OLD", help="A system's name.")],
    new: Annotated[str, Argument(metavar="NEW", help="Its new name.")],
    output: Output,
    as_json: Json = False,
) -> None:
    """Rename a system of a model."""
    check_outputs([output], [])
    with editing(model_path, output) as (model, save):
        save(model.rename(old, new))
        show_model(model, as_json, saved=output, only=[new])


def export(
    model_path: ModelPath,
    output: Output,
    system: Annotated[str | None, Option(metavar="NAME", help="Needed if the model has several.")] = None,
    file_format: Annotated[
        str | None,
        Option("--format", help="numpy, c, onnx or casadi. Default: by the suffix."),
    ] = None,
    precision: Annotated[str, Option(help="float64, or for c and onnx also float32.")] = "float64",
    track: Annotated[
        bool, Option("--track", help="For a soft sensor in C: add a call for readings.")
    ] = False,
) -> None:
    """Write one system as a NumPy-only Python module, as C99, or for ONNX or CasADi."""
    from ftrnn.fleet.use.export.formats import FORMATS, chosen_format

    chosen = chosen_format(file_format, output)
    if FORMATS[chosen].has_start_file and output == STDOUT:
        raise InputError(f"{chosen} is two files, the step and the start. Give -o a file name.")
    check_outputs([output], [model_path])
    with destination(output, "model") as path:
        model = open_model(model_path)
        _, *beside = model.export(path, system, format=chosen, precision=precision, track=track)
        from ftrnn.fleet.use.export.lowered import input_notes

        for line in input_notes(model._fitted.layout):
            show(line)
        for saved in (output, *beside):
            show(f"saved: {saved}")


@contextmanager
def editing(model_path: Path, output: Path) -> Iterator[tuple["FleetModel", Callable[["FleetModel"], None]]]:
    """Yield the model, and a way to save it that refuses to undo another command's edit."""
    from ftrnn import storage

    with destination(output, "model", binary=True) as path:
        seen = storage.fingerprint(path)

        def save(model: "FleetModel") -> None:
            with storage.unchanged(path, seen):
                model.save(path)

        yield open_model(model_path), save


def show_model(
    model: Any, as_json: bool, saved: Path | None = None, only: Sequence[str] | None = None
) -> None:
    """With `only`, the lines of those systems."""
    facts, ending = dict(model.describe()), {} if saved is None else {"saved": str(saved)}
    if as_json and hasattr(model, "systems_"):
        errors = model.expected_errors()
        general = {
            name: value for name, value in facts.items() if not name.startswith(("system ", "constants"))
        }
        columns = model.columns()
        typed = {"inputs": columns.inputs, "states" if "states" in facts else "outputs": columns.outputs}
        typed |= {"members": int(facts["members"]), **model.chosen_, "cut_short": model.cut_short_}
        systems = records((errors if only is None else errors.loc[list(only)]).reset_index())
        if facts["architecture"] == "physical":
            names = model.systems_ if only is None else only
            typed["constants"] = {name: records(model.parameters(name).reset_index()) for name in names}
        show_json({**general, **typed, "systems": systems, **ending})
    elif as_json:
        show_json(facts | ending)
    else:
        labels = [f"{about} {name}" for name in only or () for about in ("system", "constants of")]
        shown = facts if only is None else {label: facts[label] for label in labels if label in facts}
        for name, value in (shown | ending).items():
            show(f"{name}: {value}")


COMMANDS = (info, explain, remove, rename, export)
