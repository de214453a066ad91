"""Options that several commands share, declared once as a dataclass."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and hand the command the dataclass."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: x.annotation for name, x in own.items() if is_dataclass(x.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def run(**values: Any) -> None:
        built = {
            name: groups[name](**{key: values.pop(key) for key in keys}) for name, keys in members.items()
        }
        command(**values, **built)

    flat = [x for name, parameter in own.items() for x in members.get(name, {name: parameter}).values()]
    run.__signature__ = inspect.Signature([x.replace(kind=x.KEYWORD_ONLY) for x in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {x.name: x.annotation for x in flat}
    return run
