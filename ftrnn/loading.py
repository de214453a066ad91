"""Open a model file of any kind."""

from typing import Any

from ftrnn import storage


def load(path: storage.StrPath, architecture: Any = None) -> Any:
    """Open a model file of any release: a `SoftSensor`, a `Simulator`, or a model of `oom`.

    Parameters
    ----------
    path
        The file. It holds no code, so opening it runs none.
    architecture
        For a model with a cell of your own: its `nn.Equations`, or the function or class that builds it.

    Examples
    --------
    ```python
    ftrnn.load("fleet.ftrnn").predict(log, "unit-3")
    ```
    """
    stored = storage.read(path)
    with storage.interpreting(path):
        if stored.kind in ("oom", "oom-fleet"):
            from ftrnn.oom import SequenceFleet, SequenceModel

            return (SequenceModel if stored.kind == "oom" else SequenceFleet).from_stored(stored)
        from ftrnn.fleet.estimators import Simulator, SoftSensor
        from ftrnn.fleet.model.kinds import SENSOR, SIMULATOR

        if stored.kind not in (SENSOR.name, SIMULATOR.name):
            raise ValueError(f"it holds a {stored.kind}")
        return (SoftSensor if stored.kind == SENSOR.name else Simulator).from_stored(stored, architecture)
