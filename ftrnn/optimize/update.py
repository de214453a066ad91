"""One update of Algorithm 2.1 in Spieckermann (2015), after Martens and Sutskever (2012)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ftrnn.optimize.batches import Examples
from ftrnn.optimize.curvature import Linearisation, streamed_gradient
from ftrnn.optimize.objective import Objective, Penalty
from ftrnn.optimize.preconditioners import Sketch, diagonal_inverse, sketch_for
from ftrnn.optimize.settings import Settings
from ftrnn.optimize.solver import Iterate, Operator, Solution, conjugate_gradient
from ftrnn.optimize.steps import backtrack, levenberg_marquardt, line_search

MIN_DAMPING = 1e-12
# A dense sketch leaves little for conjugate gradients to mend. A rough one leaves more.
_CG_STEPS, _ROUGH_CG_STEPS = 2, 4
# The share of a step that is taken on noisy batches.
_RELAXATION = 0.5
# The sketch is a running mean: each update draws a share of the rows it wants, and gives them this weight.
_SKETCH_RENEWAL = 0.35
_SKETCH_DRAW = 0.5
# A small model wants few rows, which would miss rare events. It draws this share of the batch, up to a limit.
_BATCH_DRAW, _MAX_BATCH_DRAW = 0.2, 500
# The curvature changes fast in the first updates. Later, a costly sketch serves up to so many.
_FRESH_SKETCHES, _SKETCH_USES, _ROUGH_SKETCH_USES = 5, 3, 5


@dataclass(frozen=True)
class State:
    parameters: np.ndarray
    damping: float
    direction: np.ndarray | None = None  # CG's last solution
    value: float = math.nan
    cg_steps: int = 0
    step_length: float = 0.0
    stationary: bool = False


class Updater:
    def __init__(
        self, objective: Objective, training: Examples, settings: Settings, rng: np.random.Generator
    ) -> None:
        self._objective, self._training, self._settings, self._rng = objective, training, settings, rng
        self._sketch: Sketch | None = None
        self._scale = 1.0
        self._inverse: Operator | None = None
        self._updates = self._sketched_at = 0

    @property
    def batch(self) -> int:
        return self._grown(self._settings.gradient_batch)

    def grow(self) -> bool:
        """Enlarge the batches. False if they cannot grow."""
        before = self.batch
        self._scale *= self._settings.batch_growth
        return self.batch > before

    def _grown(self, size: int | None) -> int:
        if size is None:
            return len(self._training)
        return min(round(size * self._scale), max(size, self._settings.max_batch), len(self._training))

    def update(self, state: State, noisy: bool = False) -> State:
        """The next state. Raises FloatingPointError where the derivatives are not finite.

        If batches are `noisy`, a step that is exact for one of them is of no use to the others.
        """
        objective, settings, at = self._objective, self._settings, state.parameters
        batch = list(self._training.draw(self.batch, self._rng))
        if settings.curvature_batch is None:
            model = Linearisation(objective, at, batch)
            loss, gradient = model.gradient()
        else:
            tiles = self._training.draw(self._grown(settings.curvature_batch), self._rng)
            model = Linearisation(objective, at, tiles)
            loss, gradient = streamed_gradient(objective, at, batch)
        penalty = objective.penalty(at)
        before, gradient = loss + penalty.value(at), gradient + penalty.gradient
        if not (math.isfinite(before) and np.isfinite(gradient).all()):
            raise FloatingPointError

        undamped = model.hessian if settings.curvature == "hessian" else model.gauss_newton
        structural = state.damping * settings.structural_damping

        def curvature(vector: np.ndarray) -> np.ndarray:
            return undamped(vector, structural) + penalty.product(vector) + state.damping * vector

        def along(vector: np.ndarray) -> float:
            if settings.curvature == "hessian":
                return float(vector @ curvature(vector))
            rest = penalty.product(vector) + state.damping * vector
            return model.gauss_newton_along(vector, structural) + float(vector @ rest)

        def value_after(step: np.ndarray) -> float:
            value = objective.loss(at + step, batch) + penalty.value(at + step)
            return value if math.isfinite(value) else math.inf

        precondition = self._preconditioner(model, penalty, state)
        solve = partial(conjugate_gradient, curvature, precondition=precondition, curvature_along=along)
        start = None if state.direction is None else settings.warm_start * state.direction
        steps = settings.cg_steps or (
            _ROUGH_CG_STEPS if self._sketch and self._sketch.is_rough else _CG_STEPS
        )
        solution = solve(-gradient, max_steps=steps, start=start, min_progress=settings.cg_min_progress)
        if not solution.finite:
            raise FloatingPointError
        last = solution.iterates[-1]
        if noisy:
            # The quadratic is least at a CG iterate, so its value part of the way there is known.
            chosen = Iterate(_RELAXATION * last.point, _RELAXATION * (2 - _RELAXATION) * last.value)
            step = chosen.point
            after = value_after(step)
        elif settings.geodesic:
            chosen = backtrack(solution.iterates, value_after)[0] if settings.backtracking else last
            step = _accelerated(chosen.point, model, solve)
            after = value_after(step)
        else:
            chosen, after = backtrack(solution.iterates if settings.backtracking else [last], value_after)
            step = chosen.point
        ratio = (after - before) / chosen.value if chosen.value < 0 else -math.inf
        damping = max(levenberg_marquardt(state.damping, ratio, settings.damping_factor), MIN_DAMPING)
        length, after = line_search(
            step, value_after, before, after, float(gradient @ step), settings.line_search_shrink
        )
        # No step can be told from none once the promised reduction is below the loss's rounding error.
        unresolved = 0 < -chosen.value <= np.finfo(settings.precision).eps * abs(before) or not gradient.any()
        stationary = unresolved and self.batch == len(self._training) and state.damping <= settings.damping
        moved = at + length * step if length else at
        return State(moved, damping, last.point, after, solution.steps, length, stationary)

    def _preconditioner(self, model: Linearisation, penalty: Penalty, state: State) -> Operator:
        if self._settings.preconditioner == "none":
            return lambda vector: vector
        self._updates += 1
        if self._inverse is not None and not self._sketch_is_due(state):
            return self._inverse
        # One random probe gives the diagonal of a diagonal matrix exactly, and penalties mostly are.
        diagonal = state.damping + np.abs(
            penalty.product(self._rng.choice([-1.0, 1.0], len(state.parameters)))
        )
        if self._settings.preconditioner == "diagonal":
            return diagonal_inverse(model.squared_gradients(), diagonal)
        renewal = 1.0 if self._sketch is None else _SKETCH_RENEWAL
        self._sketch = self._sketch or sketch_for(
            self._objective.space, self._objective.in_time, dense=self._settings.preconditioner == "sketch"
        )
        tiles = self._training.draw(self._sketch_rows(self._sketch), self._rng, sketch=True)
        probed = Linearisation(self._objective, state.parameters, tiles)
        self._sketch.absorb(
            probed.sketch(self._rng, state.damping * self._settings.structural_damping), renewal
        )
        try:
            self._inverse, self._sketched_at = self._sketch.inverse(diagonal), self._updates
        except np.linalg.LinAlgError as error:
            raise FloatingPointError from error
        return self._inverse

    def _sketch_rows(self, sketch: Sketch) -> int:
        return int(max(sketch.rows_wanted * _SKETCH_DRAW, min(self.batch * _BATCH_DRAW, _MAX_BATCH_DRAW)))

    def _sketch_is_due(self, state: State) -> bool:
        """One that costs as much as the rest of an update serves several, for as long as their steps hold."""
        if self._sketch is None or self._updates <= _FRESH_SKETCHES or state.step_length < 1:
            return True
        if self._sketch.is_rough:
            return self._updates - self._sketched_at >= _ROUGH_SKETCH_USES
        rows, size, steps = (
            self._sketch_rows(self._sketch),
            self._objective.space.local_size,
            self._training.steps,
        )
        # In multiplications by each parameter: its passes through time, its Gram matrix and its factors.
        cost = 3 * rows * steps + size * (rows + size / 1.5) / 2
        return self._updates - self._sketched_at >= min(
            round(1 + 2 * cost / (15 * self.batch * steps)), _SKETCH_USES
        )


def _accelerated(step: np.ndarray, model: Linearisation, solve: Callable[..., Solution]) -> np.ndarray:
    """Bend the step to follow the outputs' curving (geodesic acceleration; Transtrum and Sethna, 2012)."""
    solution = solve(-model.bend(step), max_steps=1)
    correction = solution.point
    small = solution.finite and np.linalg.norm(correction) <= 0.75 * np.linalg.norm(step)
    return step + correction if small else step
