"""One system's errors, and their Jacobian by its own parameters, with the shared ones frozen."""

from dataclasses import dataclass

import numpy as np

from ftrnn.data.windows import Windows
from ftrnn.fleet.network import Network, Weights
from ftrnn.graphs.linearised import linearise
from ftrnn.graphs.stacked import stack, stepping

_MAX_STEPS = 60_000  # a longer log is sampled by evenly spaced windows
_MAX_ENTRIES = 30_000_000  # of the Jacobian
_PUSHED_STEPS = 400_000  # at once, over all directions


@dataclass(frozen=True)
class Linear:
    """errors - jacobian @ (own - at), with one row for each label, in time order."""

    at: np.ndarray
    errors: np.ndarray
    jacobian: np.ndarray
    rows: np.ndarray  # of the record
    outputs: np.ndarray
    ahead: np.ndarray  # steps from the window's start
    weight: float  # that makes sums count each of the log's labels once

    def normal_equations(self, chosen: np.ndarray | slice, centre: np.ndarray) -> "Quadratic":
        jacobian = self.jacobian[chosen]
        errors = self.errors[chosen] - jacobian @ (centre - self.at)
        sums = (jacobian.T @ jacobian, errors @ jacobian, errors @ errors)
        return Quadratic(*(self.weight * x for x in sums))


@dataclass(frozen=True)
class Quadratic:
    """The sum of squared errors after a move from some centre."""

    gram: np.ndarray
    moment: np.ndarray
    squares: float

    def __sub__(self, other: "Quadratic") -> "Quadratic":
        return Quadratic(self.gram - other.gram, self.moment - other.moment, self.squares - other.squares)

    def __call__(self, moves: np.ndarray) -> np.ndarray:
        value = self.squares + ((moves @ self.gram - 2 * self.moment) * moves).sum(-1)
        return np.maximum(value, 1e-12 * self.squares + 1e-300)


class Sensitivity:
    """`windows` are of one system and hold `labels` labelled rows; `member` is an ensemble of one."""

    def __init__(self, network: Network, member: Weights, windows: Windows, labels: int) -> None:
        self._loop, self._member = network.loop, member
        entries = windows.record.targets.shape[1] * member.own.shape[2]
        most = max(1, min(_MAX_STEPS, _MAX_ENTRIES // entries) // windows.steps)
        chosen = np.linspace(0, len(windows) - 1, min(most, len(windows))).round().astype(int)
        self._data = [np.ascontiguousarray(stack(x(chosen)[None])) for x in (windows.first, windows.inputs)]
        window, step, output = np.nonzero(windows.mask(chosen))
        rows = windows.rows(chosen)[window, step]
        order = np.argsort(rows, kind="stable")
        self._rows, self._places = rows[order], (output[order], step[order], window[order])
        self._measured = windows.targets(chosen)[window, step, output][order]
        self.weight = labels / windows.label_counts[chosen].sum()
        self._directions = max(1, _PUSHED_STEPS // (len(chosen) * windows.steps))

    def squares(self, own: np.ndarray) -> float:
        with stepping():
            errors = self._measured - self._loop.outputs(*self._arguments(own))[0][self._places]
            return float(self.weight * (errors @ errors))

    def linear(self, own: np.ndarray) -> Linear:
        """Forward mode: each direction of the parameters is a case of the stack."""
        with stepping():
            run = linearise(self._loop, *self._arguments(own))
            columns = []
            for units in np.array_split(np.eye(len(own)), -(-len(own) // self._directions)):
                pushed, _ = run.push([np.ascontiguousarray(stack(x)) for x in self._member.split(units)])
                columns.append(pushed[:, *self._places])
        outputs, steps, _ = self._places
        errors = self._measured - run.outputs[0][self._places]
        jacobian = np.ascontiguousarray(np.concatenate(columns).T)
        return Linear(own, errors, jacobian, self._rows, outputs, steps + 1, self.weight)

    def _arguments(self, own: np.ndarray) -> tuple:
        return self._member.local(own[None, None]), np.zeros(1, np.int64), *self._data
