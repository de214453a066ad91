"""The training loop: updates, validation, early stopping, and keeping the best parameters."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from pytensor.compile import SharedVariable

from ftrnn.graphs.stacked import stepping
from ftrnn.optimize.batches import Column
from ftrnn.optimize.objective import Objective, OutOfTimeError, checked_parameters
from ftrnn.optimize.problem import Problem
from ftrnn.optimize.result import Result, Stop, Update
from ftrnn.optimize.settings import Settings
from ftrnn.optimize.update import State, Updater

MAX_DAMPING = 1e12
# Batches grow after this many updates without a better validation score.
_STALL = 6
# The running mean spans about this share of the updates so far. A score costs a tenth of an update, so the
# mean and the last parameters are compared only now and then.
_MEAN_SPAN, _COMPARED_EVERY = 0.15, 4
# In so many first updates the damping is still finding its level, so a worse score is no sign of noise.
_SETTLING = 16
# However late it is, the first update has these seconds, so that a small model never goes untrained.
_FIRST_UPDATE_SECONDS = 2.0


class HessianFree:
    """The Hessian-free optimiser: damped Gauss-Newton steps, each solved for by conjugate gradients.

    Parameters
    ----------
    problem
        What to minimise.
    parameters
        The problem's shared variables to train. The others stay as they are.
    settings
        By default, `Settings()`.

    Examples
    --------
    >>> import numpy as np, pytensor.tensor as pt
    >>> from ftrnn import nn
    >>> from ftrnn.optimize import HessianFree, Problem
    >>> x, y, rate = pt.vector("x"), pt.vector("y"), nn.parameter(np.array(1.0), "rate")
    >>> problem = Problem([x, y], pt.exp(-rate * x), nn.squared_error(y))
    >>> times = np.linspace(0, 5, 20)
    >>> result = HessianFree(problem, [rate]).fit([times, np.exp(-0.3 * times)])
    >>> round(float(rate.get_value()), 6)
    0.3
    """

    def __init__(
        self, problem: Problem, parameters: Sequence[SharedVariable], settings: Settings | None = None
    ) -> None:
        self.problem, self.settings = problem, settings or Settings()
        self.parameters = checked_parameters(parameters)

    def fit(
        self,
        training: Sequence[Column],
        validation: Sequence[Column] | None = None,
        *,
        rng: np.random.Generator | int = 0,
        callback: Callable[[Update], bool | None] | None = None,
        max_seconds: float = math.inf,
    ) -> Result:
        """Train, and leave the parameters at their best however the fit ends, Ctrl-C included.

        Parameters
        ----------
        training
            One array for each input of the problem, with one example a row.
        validation
            Held-out data of the same form, which decides what is best and when to stop. Without it, the
            cost on the training data does.
        rng
            The generator, or its seed, that draws the batches.
        callback
            Sees every `Update`, with the parameters at that update's values. It stops the fit by
            returning True.
        max_seconds
            The time limit. An update that is under way by then is given up.

        Returns
        -------
        Result
            Why the fit stopped, and its history.
        """
        fit = _Fit(self, training, validation, np.random.default_rng(rng), max_seconds)
        stop: Stop | None = None
        try:
            with stepping():
                fit.judge_start()
                while stop is None:
                    stop = fit.advance()
                    if callback is not None:
                        fit.assign(fit.scored)
                        stop = Stop.CALLBACK if callback(fit.history[-1]) else stop
        except KeyboardInterrupt:
            stop = Stop.INTERRUPTED
        except FloatingPointError:
            stop = Stop.NOT_FINITE
        except OutOfTimeError:
            stop = Stop.TIME_LIMIT
        finally:
            fit.assign(fit.best[2])
        return Result(stop, fit.best[1], fit.best[0], tuple(fit.history))


class _Fit:
    def __init__(
        self,
        optimizer: HessianFree,
        training: Sequence[Column],
        validation: Sequence[Column] | None,
        rng: np.random.Generator,
        max_seconds: float,
    ) -> None:
        self._optimizer, self._training, self._validation, self._rng = optimizer, training, validation, rng
        self._began = time.monotonic()
        self._deadline = self._began + max_seconds
        self._prepare(optimizer.settings)
        self._objective.deadline = max(self._deadline, time.monotonic() + _FIRST_UPDATE_SECONDS)
        start = self._objective.space.pack([x.get_value() for x in optimizer.parameters])
        self.state = State(start, optimizer.settings.damping)
        self.best = (math.inf, 0, start)  # the score, the update and the parameters
        self.scored = self._mean = start  # the parameters that the last score is of, and their running mean
        self._mean_leads = self._mean_led = False  # at the last comparison, and the one before
        self.history: list[Update] = []
        self._grown_at = self._widened_at = 0

    def _prepare(self, settings: Settings) -> None:
        optimizer, second = self._optimizer, settings.curvature == "hessian"
        self._settings = settings
        self._objective = Objective(optimizer.problem, optimizer.parameters, settings.precision, second)
        self._examples = self._objective.examples(self._training)
        held_out = self._examples if self._validation is None else self._objective.examples(self._validation)
        self._judged = list(held_out.draw(settings.validation_batch, self._rng))
        self._updater = Updater(self._objective, self._examples, settings, self._rng)

    def assign(self, vector: np.ndarray) -> None:
        for parameter, value in zip(
            self._optimizer.parameters, self._objective.space.unpack(vector), strict=True
        ):
            parameter.set_value(np.array(value, parameter.dtype, order="C"))

    def judge_start(self) -> None:
        self.best = (self._score(self.best[2]), *self.best[1:])

    def advance(self) -> Stop | None:
        self.state = state = self._updater.update(self.state, self._mean_leads or self._mean_led)
        score, self.scored = self._leader(state.parameters)
        update = Update(
            number=len(self.history) + 1,
            validation=score,
            seconds=time.monotonic() - self._began,
            training=state.value,
            damping=state.damping,
            cg_steps=state.cg_steps,
            step_length=state.step_length,
            batch=self._updater.batch,
        )
        self.history.append(update)
        if update.validation < self.best[0]:
            self.best = (update.validation, update.number, self.scored)
        stall = max(_STALL, self._mean_leads * _MEAN_SPAN * update.number)  # a mean shows a gain that late
        if update.number - max(self.best[1], self._grown_at) >= stall and self._updater.grow():
            self._grown_at = update.number
        stop = self._stalled(update)
        if stop is not None and self._rounding_may_explain(stop):
            self._widen()
            stop = None
        self._objective.deadline = self._deadline
        if stop is None and update.number >= self._settings.max_updates:
            return Stop.MAX_UPDATES
        return stop or (Stop.TIME_LIMIT if time.monotonic() >= self._deadline else None)

    def _leader(self, last: np.ndarray) -> tuple[float, np.ndarray]:
        """The `last` parameters or their running mean (Polyak and Juditsky, 1992), after their score."""
        number = len(self.history) + 1
        self._mean = self._mean + (last - self._mean) / (1 + _MEAN_SPAN * (number - 1))
        if not self._settings.averaging or self._updater.batch == len(self._examples):
            self._mean_leads = self._mean_led = False
        elif number >= _SETTLING and number % _COMPARED_EVERY == 0:
            of_last, of_mean = self._score(last), self._score(self._mean)
            self._mean_led, self._mean_leads = self._mean_leads, of_mean < of_last
            return (of_mean, self._mean) if self._mean_leads else (of_last, last)
        # The mean moves slowly, so its last score stands until the next comparison.
        return (self.history[-1].validation, self.scored) if self._mean_leads else (self._score(last), last)

    def _score(self, vector: np.ndarray) -> float:
        penalty = self._objective.penalty(vector).value(vector) if self._validation is None else 0.0
        value = self._objective.loss(vector, self._judged) + penalty
        return value if math.isfinite(value) else math.inf

    def _stalled(self, update: Update) -> Stop | None:
        reasons = {
            Stop.CONVERGED: self.state.stationary,
            Stop.DAMPING_OVERFLOW: self.state.damping > MAX_DAMPING,
            Stop.NO_IMPROVEMENT: update.number - max(self.best[1], self._widened_at)
            >= self._settings.patience,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    def _rounding_may_explain(self, stop: Stop) -> bool:
        """Sampled batches and held-out data stall for other reasons."""
        exact = self._validation is None and self._updater.batch == len(self._examples)
        return self._settings.precision == "float32" and (stop is Stop.CONVERGED or exact)

    def _widen(self) -> None:
        """Go on in double precision."""
        self._prepare(replace(self._settings, precision="float64", gradient_batch=self._updater.batch))
        self.state = State(self.state.parameters, min(self.state.damping, self._settings.damping))
        self._widened_at = len(self.history)
        self.judge_start()
