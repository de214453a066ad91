import copy
import os
import signal
import socket
import subprocess
import sys
import time

import joblib
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info, threadpool_limits

from ftrnn import parallel
from ftrnn.errors import DataWarning, InputError
from ftrnn.parallel import run_many
from tests.fleets import heaters

ON_LOOPBACK = {
    "host": "127.0.0.1",
    "scheduler_port": 0,
    "dashboard_address": "127.0.0.1:0",
    "silence_logs": 50,
}
MATRIX = np.random.default_rng(0).normal(size=(60, 60))


def portable(function):
    """Have the function pickled by value: workers cannot import this module."""
    function.__module__ = "__main__"
    return function


@portable
def solve(matrix, seed):
    return np.linalg.solve(matrix, np.random.default_rng(seed).normal(size=len(matrix))).tolist()


@portable
def whereabouts(shared, task):
    time.sleep(0.05)
    return os.getpid(), max(pool["num_threads"] for pool in threadpool_info())


@portable
def refuse(shared, task):
    raise InputError(f"task {task} is bad")


EXPECTED = {seed: solve(MATRIX, seed) for seed in range(6)}


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, **ON_LOOPBACK) as cluster:
        yield cluster


def test_one_job_runs_here_on_one_thread():
    with threadpool_limits(2):
        assert list(run_many(whereabouts, None, "ab")) == [(0, (os.getpid(), 1)), (1, (os.getpid(), 1))]


def test_local_workers_give_the_same_results_and_are_reused(two_cores):
    assert dict(run_many(solve, MATRIX, range(6), jobs=2)) == EXPECTED
    seen = {place for _ in range(3) for _, place in run_many(whereabouts, None, range(4), jobs=64)}
    assert len(seen) <= 2
    assert all(pid != os.getpid() and threads == 1 for pid, threads in seen)


def test_tasks_inside_a_task_start_no_more_workers(two_cores):
    [(_, inner)] = run_many(lambda *_: dict(run_many(whereabouts, None, "ab", jobs=2)), None, "a")
    assert set(inner.values()) == {(os.getpid(), 1)}


def test_errors_and_deaths_in_workers_reach_the_caller(two_cores):
    with pytest.raises(InputError, match="is bad"):
        list(run_many(refuse, None, range(2), jobs=2))
    with pytest.raises(InputError, match="fewer --jobs"):
        list(run_many(lambda *_: os._exit(1), None, range(2), jobs=2))
    with pytest.raises(InputError, match="--jobs must be"):
        run_many(solve, MATRIX, range(2), jobs=0)


INTERRUPTED = """
import sys, time, joblib
from ftrnn.parallel import run_many
from tests.fleets import heaters
joblib.cpu_count = lambda: 2
try:
    for _ in run_many(lambda _, seconds: time.sleep(seconds), None, [600, 0], jobs=2):
        print("one worker is idle", flush=True)
except KeyboardInterrupt:
    print("dask" in sys.modules)
"""


def test_ctrl_c_leaves_no_worker_and_no_traceback():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # Now and then, joblib's helper process reports a semaphore that has been removed already.
    pipes["env"] = os.environ | {"PYTHONWARNINGS": "ignore:resource_tracker:UserWarning"}
    with subprocess.Popen([sys.executable, "-c", INTERRUPTED], start_new_session=True, **pipes) as parent:
        parent.stdout.readline()
        workers = psutil.Process(parent.pid).children()
        os.killpg(parent.pid, signal.SIGINT)
        # The pipes close only when the workers, which share them, have gone too.
        assert parent.communicate(timeout=120) == ("False\n", "")
    assert len(workers) >= 2


def test_a_cluster_gives_the_same_results_by_address_or_by_active_client(cluster):
    assert dict(run_many(solve, MATRIX, range(6), scheduler=cluster.scheduler_address)) == EXPECTED
    with Client(cluster) as client:
        pids = set(client.run(os.getpid).values())
        assert {place for _, place in run_many(whereabouts, None, range(8))} <= {(pid, 1) for pid in pids}
        task = (len, "not a Dask task")
        assert list(run_many(lambda shared, task: (shared, task), {"a": task}, [task])) == [
            (0, ({"a": task}, task))
        ]
        with pytest.raises(InputError, match="is bad"):
            list(run_many(refuse, None, range(2)))
    assert {pid for _, (pid, _) in run_many(whereabouts, None, "a")} == {os.getpid()}


def test_shared_data_arrives_once_per_worker(cluster):
    class Stamped:
        def __setstate__(self, state):
            self.arrival = os.getpid(), time.monotonic_ns()

    shared = Stamped()
    shared.arrival = None
    results = run_many(
        lambda own, _: time.sleep(0.1) or own.arrival, shared, range(12), scheduler=cluster.scheduler_address
    )
    arrivals = {arrival for _, arrival in results}
    assert len(arrivals) == len({pid for pid, _ in arrivals})


def test_a_killed_worker_loses_nothing(cluster, tmp_path):
    def die_once(matrix, seed):
        if seed == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return solve(matrix, seed)

    results = list(run_many(die_once, MATRIX, range(6), scheduler=cluster.scheduler_address))
    assert sorted(results) == list(EXPECTED.items())
    assert (tmp_path / "died").exists()


@pytest.mark.parametrize("listening", [False, True])
def test_a_scheduler_that_refuses_or_never_answers_is_an_input_error(monkeypatch, listening):
    monkeypatch.setattr(parallel, "CONNECT_SECONDS", 0.5)
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        if listening:
            own.listen()
        with pytest.raises(InputError, match="cannot reach"):
            list(run_many(solve, MATRIX, range(2), scheduler=f"127.0.0.1:{own.getsockname()[1]}"))


def test_a_fit_on_a_cluster_equals_the_local_one_though_a_worker_is_killed(cluster, sensor, tmp_path):
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        victims = list(client.run(os.getpid).values())[:1]

    def kill_one(done, note):
        if note.startswith("trained") and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    sensor.set_params(members=6, updates=10).fit(heaters(), jobs=1).save(tmp_path / "local")
    sensor.fit(heaters(), scheduler=cluster.scheduler_address, progress=kill_one).save(tmp_path / "remote")
    assert not victims
    assert (tmp_path / "remote").read_bytes() == (tmp_path / "local").read_bytes()


def test_workers_end_with_a_parent_that_is_killed():
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTED], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as parent:
        parent.stdout.readline()
        assert len(psutil.Process(parent.pid).children()) >= 2
        parent.kill()
        parent.communicate(timeout=120)  # the workers share these pipes, and one would sleep for 600 s


def test_a_task_that_keeps_killing_workers_is_one_error(cluster, monkeypatch):
    monkeypatch.setattr(cluster.scheduler, "allowed_failures", 0)
    with pytest.raises(InputError, match="keeps killing Dask workers"):
        list(
            run_many(
                lambda *_: os.kill(os.getpid(), signal.SIGKILL),
                None,
                "a",
                scheduler=cluster.scheduler_address,
            )
        )


@pytest.mark.filterwarnings("ignore:.*has no workers")
def test_a_cluster_without_workers_is_awaited_only_within_the_budget(sensor):
    with LocalCluster(n_workers=0, **ON_LOOPBACK) as empty:
        limited = {"scheduler": empty.scheduler_address, "max_seconds": 2}
        with pytest.raises(InputError, match="did not adapt new within --max-seconds"):
            sensor.adapt({"new": heaters()["a"]}, **limited)
        with pytest.warns(DataWarning, match="time limit"):
            assert sensor.set_params(updates=2).fit(heaters(), **limited).cut_short_


def test_fits_inside_dask_tasks_run_there_though_they_hold_every_thread(sensor):
    @portable
    def predicted(model, logs):
        return model.fit(logs).predict(logs["a"], "a").to_numpy()

    sensor.set_params(updates=3)
    expected = sensor.fit(heaters(), jobs=1).predict(heaters()["a"], "a").to_numpy()
    with Client(processes=False, protocol="tcp", n_workers=1, threads_per_worker=2, **ON_LOOPBACK) as client:
        futures = [client.submit(predicted, copy.deepcopy(sensor), heaters(), pure=False) for _ in range(2)]
        for future in futures:
            np.testing.assert_array_equal(future.result(timeout=300), expected)
