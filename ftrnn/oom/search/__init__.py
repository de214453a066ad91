"""Choosing words, weighting, dimension, stabiliser and refinement on held-out data."""

from ftrnn.oom.search.hmm import enter_hidden_markov_models
from ftrnn.oom.search.refinement import enter_refinements
from ftrnn.oom.search.settings import refines
from ftrnn.oom.search.sharpening import enter_sharpened_models
from ftrnn.oom.search.spectral import enter_spectral_models
from ftrnn.oom.search.stabiliser import tune_stabiliser
from ftrnn.oom.search.state import Search


def run_stages(search: Search) -> None:
    """Each stage starts from the leader so far, and enters its own candidates."""
    method = search.settings.method
    if method == "hmm":
        enter_hidden_markov_models(search)
    else:
        enter_spectral_models(search)
    tune_stabiliser(search)
    if method in ("es", "suffix-es"):
        enter_sharpened_models(search)
    if refines(search.settings):
        enter_refinements(search)
    search.settle()
    tune_stabiliser(search)
