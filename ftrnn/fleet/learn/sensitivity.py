"""One system's errors, and their Jacobian by its own parameters, with the shared ones frozen."""

import numpy as np

from ftrnn.data.windows import Windows
from ftrnn.fleet.model.dynamics import ANY_SYSTEM, FittedStep
from ftrnn.fleet.model.linear import Linear
from ftrnn.graphs.linearised import linearise
from ftrnn.graphs.stacked import stack, stepping

_MAX_ENTRIES = 30_000_000  # of the Jacobian
_PUSHED_STEPS = 400_000  # at once, over all directions


class Sensitivity:
    """`member` is an ensemble of one, and `windows` are of one system. About `most_steps` of them are used.

    Errors are standardised. For the loss ln cosh they are bent so that half their square is that loss.
    """

    def __init__(self, member: FittedStep, windows: Windows, loss: str, most_steps: int) -> None:
        self._member, self._bend = member, _BENDS[loss]
        entries = member.spec.outputs * member.weights.own.shape[2]
        most = max(1, min(most_steps, _MAX_ENTRIES // entries) // windows.steps)
        chosen = np.linspace(0, len(windows) - 1, min(most, len(windows))).round().astype(int)
        self._data = [np.ascontiguousarray(stack(x(chosen)[None])) for x in (windows.first, windows.inputs)]
        window, step, output = np.nonzero(windows.mask(chosen))
        rows = windows.rows(chosen)[window, step]
        order = np.argsort(rows, kind="stable")
        self._rows, self._places = rows[order], (output[order], step[order], window[order])
        self._measured = windows.outputs(chosen)[window, step, output][order]
        self._spreads = member.scalings.outputs.spread[output[order]]
        self.weight = windows.record.labelled.sum() / windows.label_counts[chosen].sum()
        self._directions = max(1, _PUSHED_STEPS // (len(chosen) * windows.steps))

    def squares(self, own: np.ndarray) -> float:
        with stepping():
            errors, _ = self._errors(self._member.loop.outputs(*self._arguments(own)))
            return float(self.weight * (errors @ errors))

    def linear(self, own: np.ndarray) -> Linear:
        """Forward mode: each direction of the parameters is a case of the stack."""
        with stepping():
            run = linearise(self._member.loop, *self._arguments(own))
            columns = []
            for units in np.array_split(np.eye(len(own)), -(-len(own) // self._directions)):
                tangents = [np.ascontiguousarray(stack(x)) for x in self._member.weights.split(units)]
                columns.append(run.push(tangents)[0][:, *self._places])
            errors, slopes = self._errors(run.outputs)
            jacobian = np.ascontiguousarray((np.concatenate(columns) * (slopes / self._spreads)).T)
        outputs, steps, _ = self._places
        return Linear(own, errors, jacobian, self._rows, outputs, steps + 1, self.weight)

    def _errors(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._bend((self._measured - outputs[0][self._places]) / self._spreads)

    def _arguments(self, own: np.ndarray) -> tuple:
        return self._member.local(own[None, None]), ANY_SYSTEM, *self._data


def _straight(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return errors, np.ones_like(errors)


def _log_cosh_root(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The signed root of 2 ln cosh, and its slope."""
    size = np.maximum(np.abs(errors), 1e-8)
    root = np.sqrt(2 * (np.log1p(2 * np.sinh(np.minimum(size, 20) / 2) ** 2) + np.maximum(size - 20, 0)))
    return errors * root / size, np.tanh(size) / root


_BENDS = {"squared": _straight, "log_cosh": _log_cosh_root}
