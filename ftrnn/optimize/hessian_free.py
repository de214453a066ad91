"""The training loop: updates, validation, early stopping, and keeping the best parameters."""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np
from pytensor.compile import SharedVariable

from ftrnn.graphs.stacked import stepping
from ftrnn.optimize.batches import Column
from ftrnn.optimize.objective import Objective
from ftrnn.optimize.problem import Problem
from ftrnn.optimize.result import Result, Stop, Update
from ftrnn.optimize.settings import Settings
from ftrnn.optimize.update import State, Updater

MAX_DAMPING = 1e12
# Batches grow after this many updates without a better validation score.
_STALL = 6


class HessianFree:
    """Trains `parameters`, any of a problem's shared variables; the others stay as they are."""

    def __init__(
        self, problem: Problem, parameters: Sequence[SharedVariable], settings: Settings | None = None
    ) -> None:
        self.problem, self.settings = problem, settings or Settings()
        self.parameters = list(dict.fromkeys(parameters))
        if not self.parameters or not all(isinstance(x, SharedVariable) for x in self.parameters):
            raise ValueError("parameters must be one or more `pytensor.shared` variables.")

    def fit(
        self,
        training: Sequence[Column],
        validation: Sequence[Column] | None = None,
        *,
        rng: np.random.Generator | int = 0,
        callback: Callable[[Update], bool | None] | None = None,
        max_seconds: float = math.inf,
    ) -> Result:
        """Fit to `training`, one array for each input of the problem, and keep the best parameters.

        They are kept however the fit ends, Ctrl-C included. `callback` sees every update, with the
        parameters at that update's values, and stops the fit by returning True.
        """
        began, settings, rng = time.monotonic(), self.settings, np.random.default_rng(rng)
        objective = Objective(self.problem, self.parameters, settings.precision)
        examples = objective.examples(training)
        held_out = examples if validation is None else objective.examples(validation)
        judged = list(held_out.draw(settings.validation_batch, rng))
        updater = Updater(objective, examples, settings, rng)

        def score(vector: np.ndarray) -> float:
            penalty = objective.penalty(vector).value(vector) if validation is None else 0.0
            value = objective.loss(vector, judged) + penalty
            return value if math.isfinite(value) else math.inf

        def assign(vector: np.ndarray) -> None:
            for parameter, value in zip(self.parameters, objective.space.unpack(vector), strict=True):
                parameter.set_value(np.array(value, parameter.dtype, order="C"))

        state = State(objective.space.pack([x.get_value() for x in self.parameters]), settings.damping)
        best = (math.inf, 0, state.parameters)
        history: list[Update] = []
        stop: Stop | None = None
        grown_at = 0
        try:
            with stepping():
                best = (score(state.parameters), 0, state.parameters)
                while stop is None:
                    state = updater.update(state)
                    update = Update(
                        number=len(history) + 1,
                        validation=score(state.parameters),
                        seconds=time.monotonic() - began,
                        training=state.value,
                        damping=state.damping,
                        cg_steps=state.cg_steps,
                        step_length=state.step_length,
                        batch=updater.batch,
                    )
                    history.append(update)
                    if update.validation < best[0]:
                        best = (update.validation, update.number, state.parameters)
                    if update.number - max(best[1], grown_at) >= _STALL and updater.grow():
                        grown_at = update.number
                    stop = self._reason(state, update, update.number - best[1], max_seconds)
                    if callback is not None:
                        assign(state.parameters)
                        stop = Stop.CALLBACK if callback(update) else stop
        except KeyboardInterrupt:
            stop = Stop.INTERRUPTED
        except FloatingPointError:
            stop = Stop.NOT_FINITE
        finally:
            assign(best[2])
        return Result(stop, best[1], best[0], tuple(history))

    def _reason(self, state: State, update: Update, stalled: int, max_seconds: float) -> Stop | None:
        reasons = {
            Stop.CONVERGED: state.stationary,
            Stop.DAMPING_OVERFLOW: state.damping > MAX_DAMPING,
            Stop.NO_IMPROVEMENT: stalled >= self.settings.patience,
            Stop.MAX_UPDATES: update.number >= self.settings.max_updates,
            Stop.TIME_LIMIT: update.seconds >= max_seconds,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)
