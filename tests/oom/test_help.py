import doctest

import pytest

from ftrnn import oom
from ftrnn.oom import graphs, plots, stages

PUBLIC = {name: getattr(module, name) for module in (oom, stages, graphs, plots) for name in module.__all__}


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in PUBLIC[name].__doc__])
def test_the_examples_give_what_they_show(name):
    (example,) = doctest.DocTestFinder(recurse=False).find(PUBLIC[name], name, globs={})
    assert doctest.DocTestRunner().run(example).failed == 0
