"""Going past the spectral estimate: EM on a probabilistic automaton, and where it starts."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import kmeans2, vq

from ftrnn.oom.alphabet import Alphabet
from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.filtering import Filter, Stabiliser
from ftrnn.oom.learn.assembly import assemble
from ftrnn.oom.learn.expectation import Expectation
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.system import SequentialSystem, Word

_CLUSTERED_POSITIONS = 2**15
_CLUSTERING_FUTURES = 96
_SPREAD = 0.3
_PRIOR_VISITS = 0.1
_NEGLIGIBLE_STATE = 1e-5
_BATCH, _RATE, _MOST_STEPS = 2000, 0.7, 4000


@dataclass(frozen=True, eq=False)
class Automaton:
    """In state i, given its action, the letter z comes and the state becomes j with `moves[z, i, j]`."""

    start: np.ndarray
    moves: np.ndarray
    occupancy: np.ndarray

    def model(self, alphabet: Alphabet, stabiliser: Stabiliser | None) -> SequenceModel:
        start = self.occupancy if alphabet.kind == "stationary" else self.start
        process = SequentialSystem(alphabet.letters, np.ones(len(start)), self.moves.mT, start)
        return assemble(alphabet, process, self.occupancy, stabiliser)


def spectral_start(
    model: SequenceModel, futures: tuple[Word, ...], corpus: Corpus, states: int, rng: np.random.Generator
) -> Automaton:
    """Cluster the model's states along the data by what they predict, and count moves between clusters."""
    codes, outcomes = corpus.codes[:_CLUSTERED_POSITIONS], corpus.alphabet.outcomes
    trace = Filter(model.process, outcomes, model.typical_state, model.stabiliser).run(codes, states=True)
    # Square roots make the distance Hellinger's, and clipping keeps a wild state from getting a cluster.
    points = np.sqrt(np.clip(trace.states @ model.process.tests(futures[:_CLUSTERING_FUTURES]).T, 0, 1))
    points += 1e-3 * rng.standard_normal(points.shape)  # so that spare clusters split a repeated state
    at = np.flatnonzero(codes[:-1] != corpus.marker)
    labels = vq(points, _cluster_centres(points[at], states, rng))[0]
    counts = np.zeros((corpus.marker, states, states))
    np.add.at(counts, (codes[at], labels[at], labels[at + 1]), 1)
    firsts = np.bincount(labels[1:][codes[:-1] == corpus.marker], minlength=states)
    # EM cannot revive a move of probability 0, so a share of each is spread over all destinations.
    counts += _SPREAD * counts.sum(axis=2, keepdims=True) * rng.dirichlet(np.ones(states), counts.shape[:2])
    return _maximise(counts, firsts + _SPREAD * firsts.mean(), outcomes, _average_visit(counts, outcomes, 10))


def loosened(automaton: Automaton, rng: np.random.Generator) -> Automaton:
    """A start from a deterministic automaton, which EM could not leave as it is.

    A share of each move is spread at random, mostly over the states to which its letter leads anywhere.
    """
    moves, states = automaton.moves, len(automaton.start)
    elsewhere = 0.9 * _normalised(moves.sum(axis=1, keepdims=True), 1) + 0.1 / states
    elsewhere = elsewhere * rng.dirichlet(np.ones(states), moves.shape[:2])
    elsewhere *= moves.sum(axis=2, keepdims=True) / elsewhere.sum(axis=2, keepdims=True)
    start = (1 - _SPREAD) * automaton.start + _SPREAD / states
    return Automaton(start, (1 - _SPREAD) * moves + _SPREAD * elsewhere, automaton.occupancy)


def expectation_maximisation(
    automaton: Automaton, corpus: Corpus, shrink: float = 0.0, back_off: bool = False
) -> Iterator[Automaton]:
    """An endless series of automata, one for each pass over the data.

    Steps are lengthened while the likelihood rises (Salakhutdinov and Roweis's adaptive over-relaxation).
    `shrink` takes about that much off each expected count, which prunes moves that only fit noise.
    `back_off` smooths as an n-gram does, for data in which rare moves keep turning up.
    """
    expect, outcomes = Expectation(corpus), corpus.alphabet.outcomes
    plain, stride, best = automaton, 1.0, -np.inf
    while True:
        expected = expect(automaton.start, automaton.moves, _NEGLIGIBLE_STATE)
        if stride > 1 and not expected.log_likelihood >= best:
            automaton, stride = plain, 1.0
        else:
            counts = expected.moves**2 / (expected.moves + shrink) if shrink else expected.moves
            prior = (
                _backing_off(counts, outcomes)
                if back_off
                else _average_visit(counts, outcomes, _PRIOR_VISITS)
            )
            plain, best = _maximise(counts, expected.firsts, outcomes, prior), expected.log_likelihood
            stride = min(1.3 * stride, 16.0)
            moves = plain.moves * np.clip(plain.moves / automaton.moves, 0.5, 2) ** (stride - 1)
            automaton = Automaton(plain.start, _normalised(moves, outcomes), plain.occupancy)
        yield plain


def stepwise(
    automaton: Automaton, corpus: Corpus, passes: int, rng: np.random.Generator
) -> Iterator[Automaton]:
    """EM that steps after each small batch (Liang and Klein), with the automaton after each pass.

    It crosses plateaus far sooner than whole passes do, and its noise shakes off poor optima. In the last
    quarter the steps shrink, until they average over all the data. Little data gets no pass at all.
    """
    # A batch's E-step should outweigh the M-step, whose cost grows with the alphabet.
    count = corpus.size // max(_BATCH, 200 * corpus.marker, 2**16 // len(automaton.start) ** 2)
    if count < 4:
        return
    outcomes = corpus.alphabet.outcomes
    batches = [Expectation(batch) for batch in corpus.batches(count, rng)]
    passes = min(passes, max(_MOST_STEPS // count, 4))
    rates = np.full(passes * count, _RATE)
    rates[-len(rates) // 4 :] = np.geomspace(_RATE, 1 / count, -(-len(rates) // 4))
    rates[0], moves, firsts = 1, np.zeros_like(automaton.moves), np.zeros_like(automaton.start)
    for pass_rates in rates.reshape(passes, count):
        for expect, rate in zip(batches, pass_rates, strict=True):
            expected = expect(automaton.start, automaton.moves, _NEGLIGIBLE_STATE)
            moves += rate * (count * expected.moves - moves)
            firsts += rate * (count * expected.firsts - firsts)
            automaton = _maximise(moves, firsts, outcomes, _average_visit(moves, outcomes, _PRIOR_VISITS))
        yield automaton


def mixture(parts: Sequence[Automaton], shares: Sequence[float]) -> Automaton:
    """Each sequence comes from one of the parts, picked at random with these probabilities."""
    bounds = np.cumsum([0, *(len(part.start) for part in parts)])
    moves = np.zeros((len(parts[0].moves), bounds[-1], bounds[-1]))
    for part, own in zip(parts, map(slice, bounds, bounds[1:]), strict=True):
        moves[:, own, own] = part.moves
    by_state = np.repeat(shares, np.diff(bounds))
    start, occupancy = np.concatenate([[part.start, part.occupancy] for part in parts], axis=1) * by_state
    return Automaton(start, moves, occupancy)


def _maximise(counts: np.ndarray, firsts: np.ndarray, outcomes: int, prior: np.ndarray) -> Automaton:
    """`prior` (letters, 1, to) is added to each state's counts, so that nothing is ruled out."""
    occupancy = _occupancy(counts)
    return Automaton(
        (firsts + occupancy) / (firsts.sum() + 1), _normalised(counts + prior, outcomes), occupancy
    )


def _average_visit(counts: np.ndarray, outcomes: int, visits: float) -> np.ndarray:
    """Extra visits that are spent like an average one."""
    return visits * _normalised(counts.sum(axis=(1, 2), keepdims=True) + 0.1, outcomes) * _occupancy(counts)


def _backing_off(counts: np.ndarray, outcomes: int) -> np.ndarray:
    """One extra visit, on which a letter leads where it usually does, so a surprise does not lose the state.

    As in Kneser-Ney smoothing, a letter counts once for each state that it follows.
    """
    destinations = _normalised(counts.sum(axis=1, keepdims=True) + 0.1 * _occupancy(counts), 1)
    followed = np.minimum(counts.sum(axis=2), 1).sum(axis=1) + 0.5
    return _normalised(followed[:, None, None] * destinations, outcomes)


def _occupancy(counts: np.ndarray) -> np.ndarray:
    visits = counts.sum(axis=(0, 2)) + 1e-3
    return visits / visits.sum()


def _normalised(moves: np.ndarray, outcomes: int) -> np.ndarray:
    by_action = moves.reshape(-1, outcomes, *moves.shape[1:])
    return (by_action / by_action.sum(axis=(1, 3), keepdims=True)).reshape(moves.shape)


def _cluster_centres(points: np.ndarray, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """k-means++. SciPy's own seeding takes time quadratic in the number of clusters."""
    norms, distances, seeds = np.sum(points**2, axis=1), np.full(len(points), 1e9), []
    for _ in range(clusters):
        seeds.append(rng.choice(len(points), p=distances / distances.sum()))
        distances = np.clip(norms - 2 * points @ points[seeds[-1]] + norms[seeds[-1]], 1e-12, distances)
    with warnings.catch_warnings(action="ignore"):  # an empty cluster is just a spare state
        return kmeans2(points, points[seeds], minit="matrix", check_finite=False)[0]
