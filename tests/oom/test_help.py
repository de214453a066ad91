import doctest
import inspect
import re

import pytest

from ftrnn import oom
from ftrnn.oom import graphs, plots, stages

PUBLIC = {name: getattr(module, name) for module in (oom, stages, graphs, plots) for name in module.__all__}


def documented(thing):
    """The thing and, of a class, its own public methods and properties."""
    yield thing
    for name in vars(thing) if inspect.isclass(thing) else ():
        member = getattr(thing, name, None)
        if not name.startswith("_") and (inspect.isroutine(member) or isinstance(member, property)):
            yield member


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_explains_each_parameter(name):
    for part in documented(PUBLIC[name]):
        text = inspect.getdoc(part)
        assert text, part
        if inspect.isclass(part) or inspect.isfunction(part) or inspect.ismethod(part):
            headings = re.findall(r"^\**(\w[\w, ]*?)(?: : .*)?\n    \S", text.partition("\n---")[2], re.M)
            assert set(inspect.signature(part).parameters) - {"self"} <= set(
                ", ".join(headings).split(", ")
            ), part


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in PUBLIC[name].__doc__])
def test_the_examples_give_what_they_show(name):
    (example,) = doctest.DocTestFinder(recurse=False).find(PUBLIC[name], name, globs={})
    assert doctest.DocTestRunner().run(example).failed == 0
