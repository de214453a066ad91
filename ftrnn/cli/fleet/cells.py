"""--cell FILE:NAME, which every fleet command takes. Nothing else makes a command run a user's code."""

import inspect
import runpy
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ftrnn.errors import InputError

_Flag = Annotated[
    str | None,
    Option(metavar="FILE:NAME", help="Your own cell or equations, in a Python file, which is run."),
]
_given: ContextVar[str | None] = ContextVar("cell", default=None)


def with_cell(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flag to a command, within which `given_cell` then has its value."""

    @wraps(command)
    def run(cell: str | None, **values: Any) -> None:
        outside = _given.set(cell)
        try:
            command(**values)
        finally:
            _given.reset(outside)

    flag = inspect.Parameter("cell", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_Flag)
    parameters = [*inspect.signature(command).parameters.values(), flag]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {x.name: x.annotation for x in parameters}
    return run


def given_cell() -> Any:
    """What the flag names, or None."""
    if (text := _given.get()) is None:
        return None
    path, _, name = text.rpartition(":")
    if not path or not name.isidentifier():
        raise InputError(f'--cell takes FILE:NAME, such as plant.py:Tanks, not "{text}".')
    if not Path(path).is_file():
        raise InputError(f"--cell: there is no file {path}.")
    try:
        names = runpy.run_path(path)
    except Exception as error:
        lines = [x.lineno for x in traceback.extract_tb(error.__traceback__) if x.filename == path]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error
    from ftrnn.nn import Equations

    usable = [key for key, x in names.items() if callable(x) or isinstance(x, Equations)]
    if name not in usable:
        raise InputError(f'{path} has no cell or equations named "{name}". It defines: {", ".join(usable)}.')
    return names[name]
