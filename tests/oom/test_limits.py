import gzip
import tracemalloc

import numpy as np
import pytest

from ftrnn.errors import InputError
from ftrnn.oom import (
    FrequentWords,
    SequenceLearner,
    SequenceModel,
    WordsOfLength,
    drawing,
    limits,
    pfa_system,
    read_pautomac_model,
    read_pomdp,
    read_tokens,
)
from tests.oom.sources import truth

RANDOM = np.random.default_rng(0).integers(2000, size=30_000)


def fit(data=RANDOM, **settings):
    return lambda: SequenceLearner(**settings).fit(data)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (fit(np.arange(70_000)), "70,000 letters.*Merge rare symbols"),
        (fit(words=WordsOfLength(2)), "words of length 2 occur.*--word-length"),
        (fit(np.arange(30_000), words=FrequentWords(4096)), "GiB.*--words"),
        (fit(method="hmm", dimension=1000), "GiB.*--dimension"),
        (fit(dimension=4000), "GiB.*--dimension"),
        (lambda: FrequentWords(10**6), "--words.*8,192"),
        (lambda: truth("runs").sample(10**12), "50,000,000"),
        (lambda: truth("runs").forecast(10**12), "50,000,000"),
        (lambda: truth("controlled").simulate(10**12), "50,000,000"),
    ],
)
def test_too_large_a_request_is_refused_before_it_is_allocated(attempt, message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            attempt()
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    (path := tmp_path / "long.gz").write_bytes(gzip.compress(b"a " * 501))
    with pytest.raises(InputError, match="limit of 1,000 bytes"):
        read_tokens(path)


@pytest.mark.parametrize(
    ("reader", "text"),
    [
        (read_pomdp, "states: 60000\nactions: 60000\nobservations: 2\nT: * identity"),
        (read_pautomac_model, "I: (state)\n(999999999) 1.0"),
    ],
)
def test_a_file_that_declares_absurd_sizes_is_refused(tmp_path, reader, text):
    (path := tmp_path / "huge").write_text(text)
    with pytest.raises(InputError, match="limit is 1 GiB"):
        reader(path)


def test_strings_that_hardly_ever_end_stop_at_the_limit(monkeypatch):
    monkeypatch.setattr(drawing, "MAX_SAMPLE", 5000)
    endless = SequenceModel.from_system(pfa_system([1], [1e-9], [[[1 - 1e-9]]]), "language")
    with pytest.raises(InputError, match="over 5,000 symbols"):
        endless.sample_strings(1, 0)
