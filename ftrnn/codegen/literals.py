"""Numbers in generated source."""

import textwrap
from collections.abc import Iterable

_NOT_FINITE = {"inf": "np.inf", "-inf": "-np.inf", "nan": "np.nan"}


def numbers(values: Iterable[float]) -> str:
    """Exact literals for NumPy source, separated by commas."""
    return wrapped(_NOT_FINITE.get(text, text) for text in map(repr, map(float, values)))


def wrapped(items: Iterable[str]) -> str:
    return "\n".join(textwrap.wrap(", ".join(items), 100, subsequent_indent="    ", break_on_hyphens=False))
