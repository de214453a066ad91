import copy
import os
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from ftrnn import Simulator, SoftSensor
from ftrnn.cli import main
from tests.fleets import QUICK, heaters, springs

os.environ.setdefault("FTRNN_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache" / "loops"))
# A background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _one_blas_thread():
    with threadpool_limits(1):
        yield


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def ftrnn(capsys):
    """Run the command in this process: `ftrnn("info", path)`."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return Outcome(exit_.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def _fitted():
    return {
        "sensor": SoftSensor(["power", "wind"], ["heat"], **QUICK).fit(heaters(), jobs=1),
        "simulator": Simulator(["force"], ["x", "v"], **QUICK).fit(springs(), jobs=1),
    }


@pytest.fixture
def sensor(_fitted):
    return copy.deepcopy(_fitted["sensor"])


@pytest.fixture
def simulator(_fitted):
    return copy.deepcopy(_fitted["simulator"])
