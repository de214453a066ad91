"""A folder of Parquet files gives what the same tables give in memory."""

import shutil

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from ftrnn import DataWarning, InputError, SoftSensor, load
from ftrnn.data import thinning
from ftrnn.fleet import partitioned
from tests.fleets import NOISE, QUICK, heater
from tests.test_parallel import ON_LOOPBACK

pytestmark = pytest.mark.filterwarnings("ignore:.*was fitted on")
LOGS = {name: heater(1 + 0.4 * at, 400, at) for at, name in enumerate(["007", "a/b", "c"])}
LONG = pd.concat(x.assign(unit=name) for name, x in LOGS.items())


def estimator():
    return SoftSensor(["power", "wind"], ["heat"], system_column="unit", **QUICK | {"members": 1})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    LONG.to_parquet(path := tmp_path_factory.mktemp("folder") / "logs", index=False, partition_cols=["unit"])
    (path / "_SUCCESS").touch()
    return path


@pytest.fixture(scope="module")
def saved(folder):
    estimator().fit(folder, jobs=1).save(path := folder.parent / "model")
    return path


def test_fitting_and_every_use_equal_those_in_memory(folder, saved):
    model = load(saved)
    pd.testing.assert_frame_equal(model.score(folder, jobs=1), estimator().fit(LONG, jobs=1).score(LOGS))
    pd.testing.assert_frame_equal(model.predict(folder, jobs=1), model.predict(LOGS))
    pd.testing.assert_frame_equal(model.monitor(folder, jobs=1).table, model.monitor(LOGS).table)
    one, other = (load(saved).remove("c").adapt(x, jobs=1) for x in (folder, LOGS))
    assert one.adapted_ == other.adapted_ == [*LOGS]
    pd.testing.assert_frame_equal(one.predict(LOGS, interval=0.9), other.predict(LOGS, interval=0.9))


def test_files_that_mix_systems_are_taken_apart_in_the_order_of_their_numbers(saved, tmp_path):
    parts = {2: LONG[LONG.index < 150], 10: LONG[LONG.index >= 150]}
    for number, part in parts.items():
        part.astype({"unit": "category"}).to_parquet(tmp_path / f"day-{number}.parquet", index=False)
    (tmp_path / "notes.txt").touch()
    with pytest.warns(DataWarning, match="and not notes.txt"):
        found = load(saved).predict(tmp_path, jobs=1)
    expected = load(saved).predict({name: [x[:150], x[150:]] for name, x in LOGS.items()})
    np.testing.assert_array_equal(found, expected)


def test_a_long_log_is_fitted_on_stretches_and_remembered_whole(folder, monkeypatch):
    monkeypatch.setattr(thinning, "_CELLS", 0)
    monkeypatch.setattr(thinning, "_LEAST_STEPS", 240)
    model = estimator().fit(folder, jobs=1)
    assert all(120 <= x.labels <= 240 for x in model._model.systems.values())
    assert model.score(folder, jobs=1)["rmse"].max() < 3 * NOISE
    past = model._model.systems["c"].bookmark.past
    np.testing.assert_array_equal(past.inputs[-1], LOGS["c"][["power", "wind"]].iloc[-1])
    with pytest.warns(DataWarning, match="passed over 400 labels"):
        assert model.adapt(folder, update=True, jobs=1).adapted_ == []


def test_two_dask_workers_give_the_result_of_one_process(folder, saved):
    model = load(saved)
    with LocalCluster(
        n_workers=2, threads_per_worker=1, processes=False, protocol="tcp", **ON_LOOPBACK
    ) as cluster:
        found = model.score(folder, scheduler=cluster.scheduler_address)
    pd.testing.assert_frame_equal(found, model.score(folder, jobs=1), check_exact=True)


def test_files_that_no_worker_can_see_are_read_by_the_caller(folder, saved, monkeypatch):
    monkeypatch.setattr(partitioned, "_where_seen", lambda *_: None)
    pd.testing.assert_frame_equal(load(saved).score(folder, jobs=1), load(saved).score(LOGS))


@pytest.mark.parametrize(("name", "read"), [("out.csv.gz", pd.read_csv), ("out.parquet", pd.read_parquet)])
def test_the_command_writes_the_systems_as_one_table(ftrnn, folder, saved, tmp_path, name, read):
    assert "wrote 1,200 rows" in ftrnn("predict", saved, folder, "--jobs", 1, "-o", tmp_path / name).out
    written = read(tmp_path / name)
    assert written.unit.tolist() == LONG.unit.tolist()
    np.testing.assert_allclose(written.heat, load(saved).predict(LOGS).heat)
    assert "wrote 400 rows" in ftrnn("predict", saved, f"c={folder / 'unit=c'}", "-o", tmp_path / name).out


@pytest.mark.parametrize("damage", [lambda x: x[:-20], lambda x: x[:4] + bytes(2000) + x[2004:]])
def test_a_damaged_file_is_named_and_leaves_nothing_behind(ftrnn, folder, saved, tmp_path, damage):
    [path] = (shutil.copytree(folder, tmp_path / "logs") / "unit=c").iterdir()
    path.write_bytes(damage(path.read_bytes()))
    outcome = ftrnn("predict", saved, tmp_path / "logs", "--jobs", 1, "-o", tmp_path / "out.csv")
    assert outcome.code == 2
    assert f"{path} is damaged" in outcome.err
    assert [x.name for x in tmp_path.iterdir()] == ["logs"]
    outcome = ftrnn("score", saved, tmp_path / "logs", "--jobs", 1, "--skip-unusable")
    assert 'skipped system "c"' in outcome.err
    assert "a/b" in outcome.out


def test_a_full_disk_is_one_error_and_keeps_the_old_file(ftrnn, folder, saved, tmp_path):
    resource = pytest.importorskip("resource")
    (path := tmp_path / "out.parquet").write_text("old")
    load(saved).predict(LOGS)  # so that nothing is left to compile and to cache
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, usual[1]))
    try:
        outcome = ftrnn("predict", saved, folder, "--jobs", 1, "-o", path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert "cannot write" in outcome.err
    assert [x.read_text() for x in tmp_path.iterdir()] == ["old"]


def test_a_folder_that_cannot_serve_says_why(saved, tmp_path):
    with pytest.raises(InputError, match="without Parquet files"):
        load(saved).score(tmp_path)
    LOGS["c"].to_parquet(tmp_path / "c.parquet")
    with pytest.raises(InputError, match='has no column "unit"'):
        load(saved).score(tmp_path)
    pd.testing.assert_frame_equal(load(saved).score(tmp_path, "c"), load(saved).score(LOGS["c"], "c"))
