"""A folder of Parquet files gives what the same tables give in memory."""

import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from ftrnn import DataWarning, InputError, SoftSensor, load
from ftrnn.data import thinning
from ftrnn.data.mapped import MappedRows
from ftrnn.data.record import Record
from ftrnn.fleet import partitioned
from ftrnn.fleet.learn import trainer
from ftrnn.fleet.model import defaults
from ftrnn.parallel import Workers
from tests.fleets import NOISE, QUICK, heater
from tests.test_parallel import ON_LOOPBACK

pytestmark = pytest.mark.filterwarnings("ignore:.*was fitted on")
LOGS = {name: heater(1 + 0.4 * at, 400, at) for at, name in enumerate(["007", "a/b", "c"])}
LONG = pd.concat(x.assign(unit=name) for name, x in LOGS.items())


def estimator():
    return SoftSensor(["power", "wind"], ["heat"], system_column="unit", **QUICK | {"members": 1})


@contextmanager
def files_of_at_most(size):
    resource = pytest.importorskip("resource")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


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


@pytest.fixture
def scratch(monkeypatch, tmp_path):
    """Makes the logs too long to hold. Gives the folder for scratch files."""
    monkeypatch.setattr(thinning, "_CELLS", 0)
    monkeypatch.setattr(thinning, "_LEAST_STEPS", 240)
    monkeypatch.setattr(defaults, "DRAWN_UPDATES", 10)
    (path := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(path))
    return path


def test_drawn_stretches_are_whole_ones_of_that_system_and_reach_all():
    rows, rng = np.arange(60.0).reshape(20, 3), np.random.default_rng(0)
    with MappedRows.scratch() as mapped:
        for name, x in (("a", -rows), ("b", rows)):
            mapped.add(name, Record(x[:, :2], x[:, 2:], np.array([0, 4, 10, 15, 20]), np.zeros(4, int)))
        draws = [mapped.drawn("b", 8, rng)[0] for _ in range(10)]
        assert mapped.drawn("c", 8, rng) == []
    assert {len(x.bounds) for x in draws} == {3}
    found = {y.tobytes() for x in draws for y in np.split(np.hstack([x.inputs, x.outputs]), x.bounds[1:-1])}
    assert found == {x.tobytes() for x in np.split(rows, [4, 10, 15])}
    assert not mapped.path.parent.exists()


@pytest.mark.filterwarnings("ignore:.*no better than")
def test_members_learn_what_only_the_mapped_rows_show(scratch, tmp_path, monkeypatch):
    """In the sample, the valve opens only on held-out rows. The systems get units of their own."""
    logs = {name: heater(1, 1200, at).assign(unit=name) for at, name in enumerate("abc")}
    for at, log in enumerate(logs.values()):
        log["valve"] = 1.0 * (log.index % 20 < 10) * ((log.index < 1000) | (log.index > 1160))
        log["heat"] = (log["heat"] + log["valve"]) * 10**at
    pd.concat(logs.values()).to_parquet(path := tmp_path / "logs", index=False, partition_cols=["unit"])

    def last_rows(episodes, *rest, **seed):
        cut = thinning.thinned([episodes[0].part(0, 1000)], *rest, **seed)
        return thinning.Thinned([episodes[0].part(1000, 1200)], 0, cut.sample + cut.others)

    def error():
        options = QUICK | {"members": 1, "updates": 60}
        model = SoftSensor(["power", "wind", "valve"], ["heat"], system_column="unit", **options)
        model.fit(path, jobs=1)
        return (model.score(path, jobs=1)["rmse"] / [1, 10, 100]).max()

    monkeypatch.setattr("ftrnn.fleet.logs.thinned", last_rows)
    with_mapped = error()
    monkeypatch.setattr(MappedRows, "add", lambda *_: None)
    assert with_mapped < error() / 3
    assert not any(scratch.iterdir())


def test_members_that_no_worker_can_map_are_trained_by_the_caller(folder, scratch, monkeypatch):
    expected, run = estimator().fit(folder, jobs=1).predict(LOGS), Workers.map

    def elsewhere(workers, function, job, tasks, deadline):
        if function is trainer._train_in_time:
            job = job[0], replace(job[1], mapped=replace(job[1].mapped, path=scratch / "none")), job[2]
        return run(workers, function, job, tasks, deadline)

    monkeypatch.setattr(Workers, "map", elsewhere)
    pd.testing.assert_frame_equal(estimator().fit(folder, jobs=1).predict(LOGS), expected)


def test_a_full_scratch_disk_is_one_error_and_leaves_nothing(folder, saved, scratch):
    with files_of_at_most(1000), pytest.raises(InputError, match=r"cannot write the scratch file.*TMPDIR"):
        estimator().fit(folder, jobs=1)
    assert not any(scratch.iterdir())


def test_a_long_log_is_fitted_on_stretches_and_remembered_whole(folder, scratch):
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
    (path := tmp_path / "out.parquet").write_text("old")
    load(saved).predict(LOGS)  # so that nothing is left to compile and to cache
    with files_of_at_most(5000):
        outcome = ftrnn("predict", saved, folder, "--jobs", 1, "-o", path)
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
