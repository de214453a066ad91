"""The stages of learning, to combine: counts, words, Hankel blocks, weights, subspace and solver."""

from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.learn.counting import estimate_hankel
from ftrnn.oom.learn.element_weighted import ElementWeighted
from ftrnn.oom.learn.hankel import Hankel, Weights
from ftrnn.oom.learn.ngram import best_ngram
from ftrnn.oom.learn.sharpening import SuffixPasts, sharpen, sharpen_by_suffixes
from ftrnn.oom.learn.solvers import error_controlling, learning_equations, least_squares, total_least_squares
from ftrnn.oom.learn.spectral import Spectral, Subspace

__all__ = [
    "Corpus",
    "ElementWeighted",
    "Hankel",
    "Spectral",
    "Subspace",
    "SuffixPasts",
    "Weights",
    "best_ngram",
    "error_controlling",
    "estimate_hankel",
    "learning_equations",
    "least_squares",
    "sharpen",
    "sharpen_by_suffixes",
    "total_least_squares",
]
