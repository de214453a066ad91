"""Finished networks, stored under all that determines them, so that a fit can resume where it was killed."""

import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from pytensor.graph import Constant
from pytensor.graph.traversal import ancestors

import ftrnn
from ftrnn import storage
from ftrnn.errors import ModelFileError
from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.training import Task, Trained
from ftrnn.fleet.model.network import Ensemble, NetworkSpec
from ftrnn.optimize import Stop

_KIND = "checkpoint"


class Checkpoints:
    """Without `resume` they are only written."""

    def __init__(self, folder: storage.StrPath, spec: NetworkSpec, data: Dataset, resume: bool) -> None:
        self._folder, self._spec, self._resume, record = Path(folder), spec, resume, data.record
        self._digest = hashlib.sha256(repr((code_version(), data.kind.name, record.inputs.shape)).encode())
        for array in (record.inputs, record.outputs, record.bounds, record.episode_systems, data.weights):
            self._digest.update(np.ascontiguousarray(array).data)
        if data.mapped:
            self._digest.update(data.mapped.digest)
        if data.inside is not None:
            self._digest.update(data.inside.tobytes())

    def get(self, task: Task) -> Trained | None:
        """A missing or damaged one is simply trained again."""
        if not self._resume:
            return None
        try:
            stored = storage.read(path := self._path(task))
            with storage.interpreting(path):
                facts, arrays = stored.description, stored.arrays
                own = tuple(facts["per_system"])
                weights = Ensemble(tuple(arrays[f"weights/{at}"] for at in range(len(own))), own)
                errors, history = arrays["errors"], arrays["history"]
                return Trained(task, weights, Stop[facts["stop"]], errors, facts["diverged"], history)
        except ModelFileError:
            return None

    def put(self, trained: Trained) -> None:
        facts = {"stop": trained.stop.name, "diverged": trained.diverged}
        arrays = {f"weights/{at}": array for at, array in enumerate(trained.weights.arrays)}
        stored = storage.Stored(
            _KIND,
            {**facts, "per_system": trained.weights.is_own},
            {**arrays, "history": trained.history, "errors": trained.errors},
        )
        self._folder.mkdir(parents=True, exist_ok=True)
        storage.write(self._path(trained.task), stored)

    def _path(self, task: Task) -> Path:
        digest = self._digest.copy()
        for part in (repr(task).encode(), *_description(self._spec.sized(task.hyperparameters))):
            digest.update(part)
        return self._folder / f"{digest.hexdigest()[:32]}.{_KIND}"


@cache
def code_version() -> str:
    """The version's number stays the same while a checkout changes, so the source is hashed."""
    sources = sorted(Path(ftrnn.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _description(spec: NetworkSpec) -> Iterator[bytes]:
    """A network's graph, constants and first weights. A cell's name says nothing of an edit to it."""
    variables = list(ancestors(spec.network.run.trace.graphs))
    numbers = {variable: at for at, variable in enumerate(variables)}
    for x in variables:
        made = x.owner and (str(x.owner.op), x.index, [numbers[source] for source in x.owner.inputs])
        yield repr((str(x.type), made)).encode()
        if isinstance(x, Constant):
            yield repr(np.asarray(x.data).tolist()).encode()
    for values in Ensemble.of(spec.build(2, np.random.default_rng(0)).parameters).arrays:
        yield values.tobytes()


def discard(folder: Path) -> None:
    """Remove checkpoints, half-written ones too, and their folder unless it holds anything else."""
    if folder.is_dir():
        for path in folder.glob(f"*.{_KIND}"):
            path.unlink()
        if not any(folder.iterdir()):
            folder.rmdir()
