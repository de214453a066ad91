from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ftrnn.errors import InputError
from ftrnn.oom import FrequentWords, WordsOfLength
from ftrnn.oom.data.policy import estimated_propensities, known_propensities
from ftrnn.oom.stages import Corpus, estimate_hankel
from tests.oom.sources import draw, reactive, truth

texts = st.lists(st.text("abc", max_size=25), max_size=4).map(lambda some: [*some, "abcabba", ""])


def windows(texts, length):
    return [text[at : at + length] for text in texts for at in range(len(text) - length + 1)]


def spelt(corpus, words):
    """The marker, which stands before a sequence, is "^"."""
    return [
        "".join([*(x or "$" for x in corpus.alphabet.letters), "^"][code] for code in word) for word in words
    ]


def assert_blocks(hankel, pasts, futures, f, atol=1e-12):
    letters = [letter or "$" for letter in hankel.letters]
    assert_allclose(hankel.block, [[f(x + y) for x in pasts] for y in futures], atol=atol)
    for code, z in enumerate(letters):
        expected = [[f(x + z + y) for x in pasts] for y in futures]
        assert_allclose(hankel.shifted(code).toarray(), expected, atol=atol)
    assert_allclose(hankel.past_values, [f(x) for x in pasts], atol=atol)


@given(texts, st.sampled_from([WordsOfLength(1), WordsOfLength(2), FrequentWords(12)]))
def test_stationary_blocks_are_shares_of_windows_that_cross_no_boundary(texts, words):
    corpus = Corpus.of(texts)

    def share(word):
        found = windows(texts, len(word))
        return found.count(word) / max(len(found), 1)

    pasts, futures = (spelt(corpus, side) for side in words.select(corpus))
    assert_blocks(estimate_hankel(corpus, words), pasts, futures, share)


@given(texts)
def test_a_language_counts_as_its_strings_laid_end_to_end(strings):
    corpus, words = Corpus.of(strings, "language"), FrequentWords(15, max_length=3)
    ring = "".join(string + "$" for string in strings)

    def share(word):
        return sum((ring * 3).startswith(word, at) for at in range(len(ring))) / len(ring)

    pasts, futures = ([w.replace("^", "$") for w in spelt(corpus, side)] for side in words.select(corpus))
    hankel = estimate_hankel(corpus, words)
    assert_blocks(hankel, pasts, futures, share)
    assert_allclose(hankel.start_values, [share("$" + y) / share("$") for y in futures])


@given(texts, st.integers(1, 30))
def test_the_frequent_words_are_the_most_frequent(texts, count):
    corpus = Corpus.of([*texts, "abc" * 60])
    texts = [*texts, "abc" * 60]
    counts = Counter(word for length in (1, 2, 3) for word in windows(texts, length))
    empty, *chosen = spelt(corpus, FrequentWords(count, max_length=3).select(corpus)[1])
    assert empty == ""
    assert [counts[word] for word in chosen] == [times for _, times in counts.most_common(count - 1)]


def test_runs_from_the_start_estimate_the_process_and_stopping_is_not_held_against_it():
    corpus, words = Corpus.of(draw("runs", 200_000, 0), "runs"), FrequentWords(8, from_start=True)
    pasts, futures = ([w.lstrip("^") for w in spelt(corpus, side)] for side in words.select(corpus))
    hankel, system = estimate_hankel(corpus, words), truth("runs").system
    expected = [[system(x + y) / system(x) for x in pasts] for y in futures]
    assert_allclose(hankel.block / hankel.past_values, expected, atol=0.03)
    assert_allclose(hankel.start_values, [system(y) for y in futures], atol=0.015)


@pytest.fixture(scope="module")
def reactive_corpus():
    return Corpus.of(truth("controlled").simulate(30_000, 0, reactive), "controlled")


@pytest.mark.parametrize("known", [True, False])
def test_a_reactive_policy_does_not_bias_the_estimate(reactive_corpus, known):
    corpus = reactive_corpus
    if known:
        corpus = replace(corpus, propensities=known_propensities(corpus, reactive))
    hankel = estimate_hankel(corpus, FrequentWords(21, max_length=2))
    twice = hankel.futures.index((("listen", "hear-left"),) * 2)
    after_opening = FrequentWords(21, max_length=2).select(corpus)[0].index((2,))
    estimate = hankel.block[twice, after_opening] / hankel.past_values[after_opening]
    assert estimate == pytest.approx(0.5 * (0.85**2 + 0.15**2), abs=0.02)


def test_the_estimated_policy_is_close_to_the_true_one(reactive_corpus):
    true = known_propensities(reactive_corpus, reactive)
    assert_allclose(estimated_propensities(reactive_corpus)[2:], true[2:], atol=0.03)


def test_a_policy_that_rules_out_the_data_is_refused(reactive_corpus):
    with pytest.raises(InputError, match=r"probability 0\.0 to the action 'open'"):
        known_propensities(reactive_corpus, lambda history: {"listen": 1.0})


def test_long_words_over_a_wide_alphabet_do_not_overflow():
    cycle = np.tile(np.arange(40), 5)
    hankel = estimate_hankel(Corpus.of(cycle), WordsOfLength(20))
    assert hankel.block.shape == (40, 40)
    assert np.count_nonzero(hankel.block) == 40
