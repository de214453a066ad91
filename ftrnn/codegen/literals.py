"""Numbers in a spelling that Python and C share."""

import textwrap
from collections.abc import Iterable

# The two have no names for these in common, but both let a product overflow.
_NOT_FINITE = {"inf": "1e308*10", "-inf": "-1e308*10", "nan": "1e308*10*0"}


def numbers(values: Iterable[float]) -> str:
    """Exactly, with commas between them."""
    spelled = ", ".join(_NOT_FINITE.get(text, text) for text in map(repr, map(float, values)))
    return "\n".join(textwrap.wrap(spelled, 100, subsequent_indent="    ", break_on_hyphens=False))
