import pytest

from tests.test_docs import examples


def test_the_manuals_example_infers_an_input_through_a_fitted_graph():
    pytest.importorskip("pymc")
    exec(compile(examples("pymc.md", "python"), "the manual", "exec"), {})
