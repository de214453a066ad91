"""Opening a model of one source of symbols or of several, and reading its files."""

from dataclasses import asdict
from pathlib import Path

from ftrnn import storage
from ftrnn.cli.oom.flags import ReadingFlags
from ftrnn.errors import InputError, ModelFileError
from ftrnn.oom import SequenceFleet, SequenceModel, SymbolFiles
from ftrnn.oom.model_file import FLEET_KIND
from ftrnn.oom.sharing.sources import warn_of_other_systems

_NO_SYSTEMS = "is one model, with no systems. For a model of each system, fit with --system-column."


def open_model(path: Path) -> SequenceModel | SequenceFleet:
    stored = storage.read(path)
    if stored.kind not in ("oom", FLEET_KIND):
        raise ModelFileError(f"{path} holds a {stored.kind!r} model, not a model of symbol sequences.")
    with storage.interpreting(path):
        return (SequenceFleet if stored.kind == FLEET_KIND else SequenceModel).from_stored(stored)


def open_fleet(path: Path) -> SequenceFleet:
    if not isinstance(model := open_model(path), SequenceFleet):
        raise InputError(f"{path} {_NO_SYSTEMS}")
    return model


def open_with_data(
    path: Path, file: Path, system: str | None, system_column: str | None, reading: ReadingFlags
) -> tuple[SequenceModel | SequenceFleet, SymbolFiles]:
    """With `system`, the model is that system's, whichever systems the file names."""
    model = open_model(path) if system is None and not system_column else open_fleet(path)
    data = model.read(file, system_column=system_column, **asdict(reading))
    if isinstance(model, SequenceFleet) and system is not None:
        model = model[system]
        warn_of_other_systems(data, system)
    return model, data
