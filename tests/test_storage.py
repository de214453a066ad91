import io
import json
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ftrnn import storage
from ftrnn.errors import InputError, ModelFileError

ARRAYS = {"weights": np.arange(6.0).reshape(2, 3).T, "a/count": np.array(3), "none": np.empty((0, 2), bool)}
MODEL = storage.Stored("sensor", {"inputs": ["Größe"], "period": None}, ARRAYS)
DOCUMENT = {"format": "ftrnn", "version": 1, "kind": "sensor", "arrays": ["weights"], "description": {}}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("storage") / "model"
    storage.write(path, MODEL)
    return path


def assert_is_the_model(stored):
    assert (stored.kind, stored.description, list(stored.arrays)) == (
        MODEL.kind,
        MODEL.description,
        list(ARRAYS),
    )
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(stored.arrays[name], array, strict=True)


def archive(path, document=DOCUMENT, **arrays):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("model.json", json.dumps(document))
        for name, content in arrays.items():
            file.writestr(f"{name}.npy", content)
    return path


def test_a_model_comes_back_and_equal_models_give_equal_files(whole, tmp_path):
    assert_is_the_model(storage.read(whole))
    storage.write(tmp_path / "again", storage.read(whole))
    assert (tmp_path / "again").read_bytes() == whole.read_bytes()


@given(st.data())
def test_a_truncated_file_is_refused(whole, data):
    content, cut = whole.read_bytes(), whole.with_name("cut")
    cut.write_bytes(content[: data.draw(st.integers(0, len(content) - 1))])
    with pytest.raises(ModelFileError, match="damaged"):
        storage.read(cut)


def test_a_flipped_bit_in_any_byte_is_refused_or_harmless(whole):
    flipped = whole.with_name("flipped")
    for position, bit in enumerate(np.random.default_rng(0).integers(8, size=whole.stat().st_size).tolist()):
        content = bytearray(whole.read_bytes())
        content[position] ^= 1 << bit
        flipped.write_bytes(content)
        try:
            stored = storage.read(flipped)
        except ModelFileError:
            continue
        assert_is_the_model(stored)


def test_foreign_files_are_refused(tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(MODEL.description))
    np.savez(tmp_path / "arrays.npz", x=np.zeros(2))
    documents = [[], {**DOCUMENT, "format": "keras"}, {**DOCUMENT, "version": "one"}]
    others = [archive(tmp_path / str(at), document) for at, document in enumerate(documents)]
    for path in [tmp_path / "pickle", tmp_path / "arrays.npz", *others]:
        with pytest.raises(ModelFileError, match="not an ftrnn model"):
            storage.read(path)
    with pytest.raises(ModelFileError, match="no model file"):
        storage.read(tmp_path / "absent")


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    with pytest.raises(ModelFileError, match="Upgrade"):
        storage.read(archive(tmp_path / "model", {**DOCUMENT, "version": storage.FORMAT_VERSION + 1}))


@pytest.mark.parametrize(("descr", "shape"), [("<f8", (10**9, 10**9)), ("|O", (1,))])
def test_an_absurd_or_pickled_array_is_refused(tmp_path, descr, shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": descr, "fortran_order": False, "shape": shape})
    with pytest.raises(ModelFileError, match="does not hold the numbers"):
        storage.read(archive(tmp_path / "model", weights=header.getvalue() + bytes(8)))


def test_an_absurd_unpacked_size_is_refused(tmp_path):
    with zipfile.ZipFile(archive(tmp_path / "model", weights=b""), "a") as file:
        file.writestr("more.npy", b"")
        file.getinfo("more.npy").file_size = 2**50
    with pytest.raises(ModelFileError, match="the limits are"):
        storage.read(tmp_path / "model")


def test_a_failed_write_leaves_the_old_model_whole(tmp_path):
    storage.write(tmp_path / "model", MODEL)
    with pytest.raises(ValueError, match="pickle"):
        storage.write(tmp_path / "model", storage.Stored("other", {}, {"x": np.array([{}])}))
    assert_is_the_model(storage.read(tmp_path / "model"))
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_an_unusable_path_is_named(tmp_path):
    for path, message in [(tmp_path, "is a folder"), (tmp_path / "absent" / "model", "does not exist")]:
        with pytest.raises(InputError, match=message):
            storage.write(path, MODEL)


def test_rivals_that_each_remove_the_lock_file_still_take_turns(tmp_path):
    counter = tmp_path / "counter"
    counter.write_text("0")

    def count(_):
        with storage._locked(tmp_path / "lock"):
            counter.write_text(str(int(counter.read_text()) + 1))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(count, range(100)))
    assert (counter.read_text(), list(tmp_path.iterdir())) == ("100", [counter])
