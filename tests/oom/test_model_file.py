import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ftrnn import storage
from ftrnn.errors import ModelFileError
from ftrnn.oom import FileLayout, SequenceLearner, SequenceModel, SequentialSystem
from tests.oom.sources import KINDS, draw, fitted

SAVED = Path(__file__).with_name("saved")
EXPECTED = json.loads((SAVED / "expected.json").read_text())

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.parametrize("kind", KINDS)
def test_models_saved_in_format_1_still_predict_the_same(kind):
    model, expected = SequenceModel.load(SAVED / f"{kind}.model"), EXPECTED[kind]
    assert model.alphabet.kind == kind
    assert_allclose(model.predict(expected["sequences"]), expected["predictions"], rtol=1e-8)


def test_a_model_saved_in_format_2_keeps_its_operators_and_layout():
    # In state i of a ring, "a" has the chance 0.1 + 0.8 i / 300 and goes up; "b" goes down.
    model = SequenceModel.load(SAVED / "format-2.model")
    assert_allclose(model.predict("abba")[:, 0], 0.1 + 0.8 * np.array([0, 1, 0, 299]) / 300)
    assert model.layout == FileLayout("csv", case_column="case", time_column="at", day_first=True)


@pytest.mark.parametrize("kind", KINDS)
def test_saving_and_pickling_keep_everything(kind, tmp_path):
    data = draw(kind, 500, 0)
    model = fitted(kind, "weighted")
    model.save(tmp_path / "model")
    for again in (SequenceModel.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(again.predict(data), model.predict(data))
        assert (again.describe(), again.report) == (model.describe(), model.report)


def test_operators_that_are_mostly_zero_make_a_small_file_in_format_2(tmp_path):
    shift = np.roll(np.eye(300), 1, axis=0)
    ring = SequentialSystem("ab", np.ones(300), [0.25 * shift, 0.75 * shift.T], np.eye(300)[0])
    SequenceModel.from_system(ring).save(tmp_path / "ring")
    fitted("runs", "weighted").save(tmp_path / "dense")
    assert (tmp_path / "ring").stat().st_size < ring.tau.nbytes / 50
    assert_array_equal(SequenceModel.load(tmp_path / "ring").system.tau, ring.tau)
    assert [storage.read(tmp_path / name).version for name in ("ring", "dense")] == [2, 1]


def test_integer_and_string_symbols_stay_apart(tmp_path):
    SequenceLearner(dimension=1).fit([np.int8(1), "1", 1, 2] * 9).save(tmp_path / "model")
    assert SequenceModel.load(tmp_path / "model").alphabet.symbols == (1, 2, "1")


def test_another_kind_of_model_is_refused(tmp_path):
    storage.write(tmp_path / "model", storage.Stored("sensor", {}, {}))
    with pytest.raises(ModelFileError, match="'sensor' model"):
        SequenceModel.load(tmp_path / "model")


@settings(max_examples=200)
@given(st.sampled_from(KINDS), st.data())
def test_a_tampered_file_is_refused_or_gives_a_working_model(kind, data):
    stored = storage.read(SAVED / f"{kind}.model")
    description, arrays = copy.deepcopy(stored.description), dict(stored.arrays)
    if data.draw(st.integers(0, 3)):
        part = description[data.draw(st.sampled_from(sorted(description)))]
        part[data.draw(st.sampled_from(sorted(part)))] = data.draw(json_values)
    else:
        name = data.draw(st.sampled_from(sorted(arrays)))
        array = arrays[name]
        arrays[name] = data.draw(
            st.sampled_from([array[1:], array[None], 0 * array, 1e300 * array, array * np.nan])
        )
    content = storage.to_bytes(storage.Stored("oom", description, arrays))
    try:
        with storage.interpreting("the file"):
            model = SequenceModel.from_stored(storage.from_bytes(content))
    except ModelFileError:
        return
    assert all(isinstance(text, str) for row in model.describe() for text in row)
    assert_allclose(model.predict([list(model.alphabet.codes) * 2]).sum(axis=1), 1)
