"""The file that carries a daily job's memory from run to run. Like a model file, it has no pickle."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ftrnn import storage
from ftrnn.errors import InputError, ModelFileError
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.system import System

# One system's values by name. Arrays are packed, and the rest must suit JSON.
Values: TypeAlias = dict[str, Any]


class StateFile:
    """`systems` is read when it is made, and written by `save`. A missing file has none."""

    def __init__(self, path: storage.StrPath, job: str, model: Model) -> None:
        """`job` is the command, with those of its flags that shape the state."""
        storage.check_writable(path)
        if storage.is_stream(path):
            raise InputError(f"the state is read and replaced, so {path} must be a plain file.")
        self.path, self._job, self._model = path, job, _digest(model)
        self._fingerprint = storage.fingerprint(path)
        self.systems: dict[str, Values] = {}
        self.skipped: Counter[str] = Counter()  # each system's rows that had been seen
        if Path(path).exists():
            with self.interpreting():
                stored = storage.read(path)
                if stored.kind != "state":
                    raise ValueError("it holds a model")
                found = stored.description["job"], stored.description["model"]
                self.systems = _unpacked(stored.arrays)
            self._check(*found)

    def save(self) -> None:
        """Whole or not at all, and not over what another run has written meanwhile."""
        with storage.unchanged(self.path, self._fingerprint):
            storage.write(self.path, self._packed())

    @contextmanager
    def interpreting(self) -> Iterator[None]:
        try:
            with storage.interpreting(self.path):
                yield
        except ModelFileError as error:
            raise InputError(
                f"{self.path} is damaged or is not a state file ({error.__cause__ or error}). "
                "Restore it; or remove it, and give the earlier logs again."
            ) from error

    def read(self, name: str, build: Callable[[Values], Any]) -> Any:
        """None for a system that it lacks."""
        with self.interpreting():
            return build(self.systems[name]) if name in self.systems else None

    def _packed(self) -> storage.Stored:
        """A thousand systems' arrays are a few members of the archive, and not many thousand."""
        plain: dict[str, Values] = {}
        parts: dict[str, list[np.ndarray]] = {}
        for name, values in self.systems.items():
            arrays = {key: x for key, x in values.items() if isinstance(x, np.ndarray)}
            plain[name] = {key: x for key, x in values.items() if key not in arrays}
            plain[name]["shapes"] = {key: x.shape for key, x in arrays.items()}
            for key, array in arrays.items():
                parts.setdefault(key, []).append(array.ravel())
        # As bytes, since the document takes neither NaN nor so many megabytes.
        text = np.frombuffer(json.dumps(plain).encode(), np.uint8)
        arrays = {key: np.concatenate(x, dtype=float) for key, x in parts.items()}
        return storage.Stored(
            "state", {"job": self._job, "model": self._model}, {"systems": text, **arrays}, 3
        )

    def _check(self, job: str, model: str) -> None:
        if job != self._job:
            raise InputError(f"{self.path} is the state of `{job}`, not of `{self._job}`. Give each its own.")
        if model != self._model:
            raise InputError(
                f"{self.path} is the state of another model. A state goes on after adapt, but not after "
                "a new fit. Give a new state file."
            )


def _unpacked(arrays: Mapping[str, np.ndarray]) -> dict[str, Values]:
    systems, used = json.loads(arrays["systems"].tobytes()), dict.fromkeys(arrays, 0)
    for values in systems.values():
        for key, shape in values.pop("shapes").items():
            start = used[key]
            used[key] += math.prod(shape)
            values[key] = arrays[key][start : used[key]].reshape(shape)
    return systems


def prefixed(prefix: str, values: Mapping[str, Any]) -> Values:
    return {f"{prefix}/{key}": x for key, x in values.items()}


def under(prefix: str, values: Values) -> Values:
    return {key[len(prefix) + 1 :]: x for key, x in values.items() if key.startswith(f"{prefix}/")}


def fit_digest(system: System) -> str:
    """It changes when the system is adapted."""
    return hashlib.sha256(system.own.tobytes()).hexdigest()[:16]


def _digest(model: Model) -> str:
    """Of all that `adapt` leaves as it is."""
    columns = json.dumps([model.layout.inputs, model.layout.outputs]).encode()
    return hashlib.sha256(
        b"".join([columns, *(x.tobytes() for x in model.dynamics.weights.shared)])
    ).hexdigest()
