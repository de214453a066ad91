"""Many independent tasks: in this process, in local workers, or on a Dask cluster."""

import asyncio
import logging
import math
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import joblib
import scipy.linalg  # noqa: F401 (its BLAS can be limited only once it is loaded)
from threadpoolctl import threadpool_limits

from ftrnn.budget import Deadline
from ftrnn.checks import check_jobs
from ftrnn.errors import DataWarning, InputError, SpeedWarning

CONNECT_SECONDS = 5

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

_inside_a_task = ContextVar("inside_a_task", default=False)
# Compiled graphs keep their buffers between calls, so the threads of one Dask worker take turns.
_turn = threading.Lock()


def run_many(
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Iterable[Task],
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    deadline: Deadline = Deadline(),
) -> Iterator[tuple[int, Result]]:
    """Yield `(i, function(shared, tasks[i]))` as each task finishes. Closing the iterator cancels the rest.

    A `scheduler` address or an active Dask client takes the work. Otherwise up to `jobs` local processes do
    (-1: one per core), and they stay for the next call. Inside a Dask task, that task does it all.

    Every task gets one BLAS thread, so that its result does not depend on where it ran. `function` must not
    change `shared`. A cluster's results are awaited only until the `deadline`, since it may have no worker;
    tasks must watch the clock themselves.
    """
    check_jobs(jobs)
    work, tasks = partial(function, shared), list(tasks)
    if tasks and not _inside_a_task.get():
        if _inside_a_dask_task():  # tasks of its own could wait for ever for the thread that it holds
            return (_run_in_turn(index, task, work) for index, task in enumerate(tasks))
        if scheduler is not None or _active_client() is not None:
            return _on_cluster(work, tasks, scheduler, deadline)
        workers = joblib.cpu_count() if jobs == -1 else min(jobs, joblib.cpu_count())
        if workers > 1 and len(tasks) > 1:
            return _in_workers(work, tasks, workers)
    return (_run(index, task, work) for index, task in enumerate(tasks))


@dataclass(frozen=True)
class Workers:
    """Where tasks run, as for `run_many`."""

    jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        check_jobs(self.jobs)

    def map(
        self, function: Callable[[Any, Any], Any], shared: Any, tasks: Iterable[Any], deadline: Deadline
    ) -> closing[Any]:
        results: Any = run_many(
            function, shared, tasks, jobs=self.jobs, scheduler=self.scheduler, deadline=deadline
        )
        return closing(results)


def _run(index: int, task: Task, work: Callable[[Task], Result]) -> tuple[int, Result]:
    outside = _inside_a_task.set(True)
    try:
        with threadpool_limits(1):
            return index, work(task)
    finally:
        _inside_a_task.reset(outside)


def _in_workers(
    work: Callable[[Task], Result], tasks: list[Task], workers: int
) -> Iterator[tuple[int, Result]]:
    # No memory maps: their read-only arrays are another type to Numba, and would compile again.
    following = {"initializer": _start_worker, "initargs": (os.getpid(),)}
    with joblib.parallel_config("loky", inner_max_num_threads=1, max_nbytes=None, **following):
        pool = joblib.Parallel(workers, batch_size=1, return_as="generator_unordered")
    with _children_ignoring_interrupts():
        results = pool(joblib.delayed(_run)(index, task, work) for index, task in enumerate(tasks))
    try:
        for result in results:  # noqa: UP028 ("yield from" would close it before the warning is silenced)
            yield result
    except BrokenExecutor as error:
        raise InputError("a worker process died, perhaps for lack of memory. Try fewer --jobs.") from error
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib counts the tasks that it cancels
            results.close()


@contextmanager
def _children_ignoring_interrupts() -> Iterator[None]:
    """Ctrl-C and SIGTERM often reach a whole process group. Workers leave them to us, and we stop them."""
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            if threading.current_thread() is threading.main_thread() and signal.getsignal(number) is not None:
                stack.callback(signal.signal, number, signal.signal(number, signal.SIG_IGN))
        yield


def _start_worker(parent: int) -> None:
    # The parent runs the same loops, and warns once for all.
    warnings.simplefilter("ignore", SpeedWarning)
    _follow_parent(parent)


def _follow_parent(parent: int) -> None:
    """A worker ends with its parent, even one that is killed. POSIX then gives it another."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def _on_cluster(
    work: Callable[[Task], Result], tasks: list[Task], address: str | None, deadline: Deadline
) -> Iterator[tuple[int, Result]]:
    try:
        import cloudpickle
        import distributed
    except ImportError:
        raise InputError('--scheduler needs Dask: pip install "dask[distributed]"') from None

    with ExitStack() as stack:
        client = _active_client() if address is None else _connect(address)
        if address is not None:
            stack.callback(_close_quietly, client)
        # Scattered data dies with its workers. As a task's result, the scheduler can supply it again.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            sent = client.submit(cloudpickle.loads, cloudpickle.dumps(work), pure=False)
        # Inside a partial, a task that is a tuple or a string is not taken for part of Dask's graph.
        futures = [
            client.submit(partial(_run_in_turn, i, task), sent, pure=False) for i, task in enumerate(tasks)
        ]
        timeout = None if math.isinf(deadline.at) else max(deadline.seconds_left, 1e-3)
        try:
            for future in distributed.as_completed(futures, loop=client.loop, timeout=timeout):
                yield future.result()
                future.release()
        except TimeoutError:
            if not deadline.passed:
                raise
        except distributed.KilledWorker as error:
            raise InputError(
                "a task keeps killing Dask workers, perhaps for lack of memory. See the workers' logs."
            ) from error
        except CancelledError as error:
            raise InputError("the Dask scheduler went away or cancelled the work.") from error
        finally:
            for future in [*futures, sent]:
                future.release()


def _run_in_turn(index: int, task: Task, work: Callable[[Task], Result]) -> tuple[int, Result]:
    with _turn:
        return _run(index, task, work)


def _connect(address: str) -> Any:
    from distributed import Client, Security
    from distributed.comm import connect

    async def shake_hands() -> None:
        connecting = connect(address, CONNECT_SECONDS, **Security().get_connection_args("client"))
        await (await asyncio.wait_for(connecting, CONNECT_SECONDS)).close()

    try:
        # A client would wait for ever on a port that accepts and stays silent, such as the dashboard's.
        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already runs an event loop
            thread.submit(asyncio.run, shake_hands()).result()
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # another service's greeting can fail to parse in any way
        reason = str(error) or "no answer"
        raise InputError(f'cannot reach a Dask scheduler at "{address}" ({reason}).') from error
    if not client.nthreads():
        warnings.warn(
            f"the Dask scheduler at {address} has no workers; waiting for one.", DataWarning, stacklevel=2
        )
    return client


def _close_quietly(client: Any) -> None:
    """A client that is trying to reach a lost scheduler logs a traceback when it is closed."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        client.close()
    finally:
        logging.disable(level)


def _active_client() -> Any:
    """A client can exist only if its owner has imported Dask, which is slow to import."""
    try:
        return sys.modules["distributed"].default_client()
    except (KeyError, ValueError):
        return None


def _inside_a_dask_task() -> bool:
    try:
        return sys.modules["distributed"].get_worker() is not None
    except (KeyError, ValueError):
        return False
