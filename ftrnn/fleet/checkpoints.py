"""Finished networks, stored under what determines them, so that a fit can resume where it was killed."""

import hashlib
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from ftrnn import storage
from ftrnn.errors import ModelFileError
from ftrnn.fleet.dataset import Dataset
from ftrnn.fleet.network import Blueprint, Weights
from ftrnn.fleet.training import Task, Trained
from ftrnn.nn import Architecture
from ftrnn.optimize import Stop

_KIND = "checkpoint"


class Checkpoints:
    def __init__(self, folder: storage.StrPath, blueprint: Blueprint, data: Dataset) -> None:
        self._folder = Path(folder)
        design, record = blueprint.architecture, data.record
        cell = (
            design.to_json() if isinstance(design, Architecture) else getattr(design, "__qualname__", design)
        )
        self._digest = hashlib.sha256(repr((cell, data.simulator, record.inputs.shape)).encode())
        for array in (record.inputs, record.targets, record.bounds, record.episode_systems, data.weights):
            self._digest.update(np.ascontiguousarray(array).data)

    def get(self, task: Task) -> Trained | None:
        """A missing or damaged one is simply trained again."""
        try:
            stored = storage.read(self._path(task))
            with storage.interpreting(self._path(task)):
                facts, arrays = stored.description, stored.arrays
                own = tuple(facts["per_system"])
                weights = Weights(tuple(arrays[f"weights/{at}"] for at in range(len(own))), own)
                return Trained(
                    weights, Stop[facts["stop"]], arrays["log_errors"], facts["diverged"], arrays["history"]
                )
        except ModelFileError:
            return None

    def put(self, task: Task, trained: Trained) -> None:
        facts = {"stop": trained.stop.name, "diverged": trained.diverged}
        arrays = {f"weights/{at}": array for at, array in enumerate(trained.weights.arrays)}
        stored = storage.Stored(
            _KIND,
            {**facts, "per_system": trained.weights.is_own},
            {**arrays, "history": trained.history, "log_errors": trained.log_errors},
        )
        self._folder.mkdir(parents=True, exist_ok=True)
        storage.write(self._path(task), stored)

    def _path(self, task: Task) -> Path:
        digest = self._digest.copy()
        digest.update(repr(replace(task, deadline=math.inf)).encode())
        return self._folder / f"{digest.hexdigest()[:32]}.{_KIND}"


def discard(folder: Path) -> None:
    """Remove checkpoints, half-written ones too, and their folder unless it holds anything else."""
    if folder.is_dir():
        for path in folder.glob(f"*.{_KIND}"):
            path.unlink()
        if not any(folder.iterdir()):
            folder.rmdir()
