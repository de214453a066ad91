"""Every public name explains each of its parameters."""

import inspect
import re
from enum import Enum
from functools import cached_property
from importlib import import_module

import pytest

from ftrnn.fleet.base import Columns
from ftrnn.fleet.comparison import Comparison
from ftrnn.fleet.track.monitor import Monitoring
from ftrnn.fleet.use.explain import Explanation
from ftrnn.fleet.use.stream import Jacobians, Stream

MODULES = ["", ".data", ".nn", ".optimize", ".plots", ".oom", ".oom.graphs", ".oom.plots", ".oom.stages"]


def public_names():
    modules = [import_module(f"ftrnn{name}") for name in MODULES]
    exported = [getattr(module, name) for module in modules for name in module.__all__]
    for item in dict.fromkeys(
        [*filter(callable, exported), Columns, Comparison, Explanation, Jacobians, Monitoring, Stream]
    ):
        if item.__module__.startswith("ftrnn"):
            yield item
            members = inspect.getmembers(item, inspect.isroutine) if inspect.isclass(item) else []
            yield from (
                x
                for name, x in members
                if name[0] != "_"
                and not isinstance(x, cached_property)
                and str(getattr(x, "__module__", "")).startswith("ftrnn")
            )


@pytest.mark.parametrize("item", dict.fromkeys(public_names()), ids=lambda item: item.__qualname__)
def test_a_docstring_explains_each_parameter(item):
    text = inspect.getdoc(item)
    assert text
    # Users do not construct these.
    if item is not Stream and not (inspect.isclass(item) and issubclass(item, Exception | Enum)):
        # mkdocstrings sees no signature in a named tuple, so its fields are attributes.
        title = "Attributes" if inspect.isclass(item) and issubclass(item, tuple) else "Parameters"
        section = text.partition(f"{title}\n----------\n")[2]
        headings = re.findall(r"^(\S[^:\n]*).*\n    \S", section, re.MULTILINE)
        explained = {name.strip(" *") for heading in headings for name in heading.split(",")}
        assert set(inspect.signature(item).parameters) - {"self"} <= explained
