"""One system's errors, and their Jacobian by its own parameters, with the shared ones frozen."""

from dataclasses import dataclass

import numpy as np

from ftrnn.data.record import Record
from ftrnn.data.windows import Windows
from ftrnn.fleet.learn.held_out import evenly
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.dynamics import Dynamics
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.hyperparameters import Hyperparameters
from ftrnn.fleet.model.linear import Linear

_MAX_ENTRIES = 30_000_000  # of the Jacobian


@dataclass(frozen=True)
class SharedPart:
    """All that fitting own parameters needs of a model."""

    dynamics: Dynamics
    hyperparameters: Hyperparameters
    loss: str
    output_weights: np.ndarray | float = 1.0  # on the squared errors

    @classmethod
    def of(cls, model: Model) -> "SharedPart":
        return cls(model.dynamics, model.hyperparameters, model.loss, model.output_weights)

    def sensitivity(
        self, record: Record, member: int, sliding: bool, most_steps: int = defaults.ADAPT_SAMPLE
    ) -> "Sensitivity":
        kind, frame = self.dynamics.spec.kind, self.hyperparameters.adaptation_frame
        tiled = not (sliding and record.labelled.sum() * frame.length <= kind.sliding_steps)
        windows = kind.windows(self.dynamics.widened(record), np.ones(len(record), bool), frame, tiled)
        spreads = self.dynamics.scalings.outputs.spread / np.sqrt(self.output_weights)
        return Sensitivity(self.dynamics.of_windows.member(member), windows, spreads, self.loss, most_steps)


class Sensitivity:
    """`member` is an ensemble of one, and `windows` are of one system. About `most_steps` of them are used.

    Errors are divided by the outputs' `spreads`. For the loss ln cosh they are bent so that half their
    square is that loss.
    """

    def __init__(
        self, member: Dynamics, windows: Windows, spreads: np.ndarray, loss: str, most_steps: int
    ) -> None:
        self._member, self._bend = member, _BENDS[loss]
        entries = member.spec.outputs * member.weights.own.shape[2]
        most = min(most_steps, _MAX_ENTRIES // entries) // windows.steps
        chosen = evenly(len(windows), most)
        self._windows = windows.first(chosen), windows.inputs(chosen)
        places = np.nonzero(windows.mask(chosen))
        rows = windows.rows(chosen)[places[:2]]
        order = np.argsort(rows, kind="stable")
        self._rows, self._places = rows[order], tuple(x[order] for x in places)
        self._measured = windows.outputs(chosen)[self._places]
        self._first_spreads = spreads[: len(spreads) * member.spec.kind.lead]
        self._spreads = spreads[self._places[2]]
        self.weight = windows.record.labelled.sum() / windows.label_counts[chosen].sum()

    @property
    def outputs(self) -> np.ndarray:
        """The output of each label."""
        return self._places[2]

    @property
    def steps(self) -> np.ndarray:
        """The step of its window that each label is at."""
        return self._places[1]

    def errors(self, own: np.ndarray) -> np.ndarray:
        outputs, _ = self._member.jacobian(own, *self._windows, np.zeros((0, len(own))), places=self._places)
        with np.errstate(all="ignore"):
            return self._bend((self._measured - outputs) / self._spreads)[0]

    def squares(self, own: np.ndarray) -> float:
        errors = self.errors(own)
        with np.errstate(all="ignore"):
            return float(self.weight * (errors @ errors))

    def by_first_states(self, own: np.ndarray) -> np.ndarray:
        """(labels, measured states): the slopes by their window's first states, all over `spreads`."""
        if not (count := len(self._first_spreads)):
            return np.zeros((len(self._rows), 0))
        directions = np.zeros((count, len(own))), np.diag(self._first_spreads)
        _, slopes = self._member.jacobian(own, *self._windows, *directions, places=self._places)
        return slopes / self._spreads[:, None]

    def linear(self, own: np.ndarray) -> Linear:
        outputs, jacobian = self._member.jacobian(own, *self._windows, np.eye(len(own)), places=self._places)
        with np.errstate(all="ignore"):
            errors, slopes = self._bend((self._measured - outputs) / self._spreads)
            jacobian *= (slopes / self._spreads)[:, None]
        _, steps, columns = self._places
        return Linear(own, errors, jacobian, self._rows, columns, steps + 1, self.weight)


def _straight(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return errors, np.ones_like(errors)


def _log_cosh_root(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The signed root of 2 ln cosh, and its slope."""
    size = np.maximum(np.abs(errors), 1e-8)
    root = np.sqrt(2 * (np.log1p(2 * np.sinh(np.minimum(size, 20) / 2) ** 2) + np.maximum(size - 20, 0)))
    return errors * root / size, np.tanh(size) / root


_BENDS = {"squared": _straight, "log_cosh": _log_cosh_root}
