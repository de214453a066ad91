"""Choosing words, weighting, dimension, stabiliser and refinement on held-out data."""

from ftrnn.oom.search.candidates import Contest
from ftrnn.oom.search.em import enter_refinements
from ftrnn.oom.search.hmm import enter_hidden_markov_models
from ftrnn.oom.search.settings import refines
from ftrnn.oom.search.sharpening import enter_sharpened_models
from ftrnn.oom.search.spectral import enter_spectral_models


def search(contest: Contest) -> None:
    """Each stage starts from the leader so far, and enters its own candidates."""
    method = contest.settings.method
    if method == "hmm":
        enter_hidden_markov_models(contest)
    else:
        enter_spectral_models(contest)
    if method in ("es", "suffix-es"):
        enter_sharpened_models(contest)
    if refines(contest.settings):
        enter_refinements(contest)
    contest.tune_stabiliser()
