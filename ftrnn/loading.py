"""Open a model file of any kind."""

from collections.abc import Callable
from typing import Any

from ftrnn import storage


def load(path: storage.StrPath, architecture: Callable[..., Any] | None = None) -> Any:
    """A `SoftSensor`, a `Simulator` or an `oom.SequenceModel`. `architecture` builds a cell of your own."""
    stored = storage.read(path)
    with storage.interpreting(path):
        if stored.kind == "oom":
            from ftrnn.oom import SequenceModel

            return SequenceModel.from_stored(stored)
        from ftrnn.fleet import estimators, persistence

        kinds: dict[str, type[estimators.FleetModel]] = {
            persistence.SENSOR: estimators.SoftSensor,
            persistence.SIMULATOR: estimators.Simulator,
        }
        if stored.kind not in kinds:
            raise ValueError(f"it holds a {stored.kind}")
        return kinds[stored.kind].from_stored(stored, architecture)
