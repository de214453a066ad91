"""Tables as a notebook shows them."""

from collections.abc import Mapping
from html import escape

import pandas as pd

_MOST_ROWS = 60


def as_html(parts: Mapping[str, pd.DataFrame | str]) -> str:
    """Each under its title, unless it is empty. Users' names stay text, to the browser and to MathJax."""
    found = []
    with pd.option_context("display.max_colwidth", None):
        for title, part in parts.items():
            if isinstance(part, str) and part:
                found.append(f"<p><b>{escape(title)}:</b> {escape(part)}</p>")
            elif len(part):
                table = part.to_html(max_rows=_MOST_ROWS, na_rep="", float_format="{:.4g}".format, border=0)
                found.append(f"<p><b>{escape(title)}</b></p>{table}")
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(found)}</div>'
