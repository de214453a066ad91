"""Add systems to a model, or replace their own fit, and learn the prior that this needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ftrnn.data.record import Record
from ftrnn.data.scaling import Scaling
from ftrnn.data.windows import Framing, Windows
from ftrnn.errors import InputError
from ftrnn.fleet import adaptation, prior
from ftrnn.fleet.calibration import blended
from ftrnn.fleet.dataset import Dataset
from ftrnn.fleet.freerun import horizon_bins
from ftrnn.fleet.limits import MAX_OWN_PARAMETERS
from ftrnn.fleet.model import Model, SystemFacts
from ftrnn.fleet.network import Blueprint, Weights
from ftrnn.fleet.sensitivity import Sensitivity
from ftrnn.fleet.training import Recipe
from ftrnn.fleet.workshop import Resources

_REHEARSED_SOURCES = 8
_REHEARSALS = 16  # pairs of a source and a member
_SLIDING_STEPS = 10_000


@dataclass(frozen=True)
class _Frozen:
    """All that fitting own parameters needs of a model."""

    blueprint: Blueprint
    scalings: tuple[Scaling, Scaling]
    recipe: Recipe
    weights: Weights

    def sensitivity(self, record: Record, member: int, sliding: bool) -> Sensitivity:
        labels, recipe, simulator = int(record.labelled.sum()), self.recipe, self.blueprint.simulator
        # A soft sensor is judged in free run, so it gets longer to forget its start than in training.
        framing = Framing(recipe.window, 2 * recipe.warmup, simulator)
        # Each start is a fresh draw of the measurement noise, which a short log needs to average out.
        tiled = not (sliding and simulator and labels * recipe.window <= _SLIDING_STEPS)
        windows = Windows(record, np.ones(len(record), bool), framing, self.scalings, tiled)
        return Sensitivity(self.blueprint.network, self.weights.members([member]), windows, labels)


def rehearse(
    blueprint: Blueprint, recipe: Recipe, weights: Weights, data: Dataset, resources: Resources
) -> np.ndarray | None:
    """The table of `prior.summarise`. It takes two sources at least."""
    sources = np.flatnonzero(~data.is_target)
    if len(sources) < 2 or not 0 < weights.own.shape[2] <= prior.MAX_REHEARSED:
        return None
    chosen = sources[np.linspace(0, len(sources) - 1, min(len(sources), _REHEARSED_SOURCES)).astype(int)]
    members = range(min(len(weights), _REHEARSALS // len(chosen)))
    job = _Frozen(blueprint, data.scalings, recipe, weights), sources
    tasks = [(member, source, data.record.of_system(source)) for member in members for source in chosen]
    with resources.map(_rehearse, job, tasks) as finished:
        return prior.summarise([table for _, table in sorted(finished, key=lambda pair: pair[0])])


def _rehearse(job: tuple[_Frozen, np.ndarray], task: tuple[int, int, Record]) -> np.ndarray:
    (frozen, sources), (member, source, record) = job, task
    own = frozen.weights.own[member]
    linear = frozen.sensitivity(record, member, sliding=False).linear(own[source])
    return prior.rehearse(linear, own[sources[sources != source]], np.random.default_rng([member, source]))


def cross_validated_pull(
    blueprint: Blueprint, recipe: Recipe, pilot: Weights, noise: float, data: Dataset, resources: Resources
) -> float:
    """The asymmetric penalty: the median over targets of the best spherical prior's pull."""
    table = rehearse(blueprint, recipe, pilot, data, resources)
    frozen, own = _Frozen(blueprint, data.scalings, recipe, pilot), pilot.own[0]
    spread, pulls = prior.Spread.of(own[~data.is_target]), []
    for target in np.flatnonzero(data.is_target & (data.labels > 0))[:_REHEARSED_SOURCES]:
        linear = frozen.sensitivity(data.record.of_system(target), 0, sliding=True).linear(own[target])
        expected = None if table is None else prior.expected_errors(table, linear.rows)[:1]
        pulls.append(prior.PULLS[adaptation.choose(linear, spread, expected, noise)[1]])
    return float(np.quantile(pulls, 0.5, method="higher"))


def adapted(model: Model, records: dict[str, Record], shrink: bool, seed: int, resources: Resources) -> Model:
    """Every other system keeps its parameters and its bands exactly."""
    size = model.weights.own.shape[2]
    if not size:
        raise InputError("this architecture has no parameters per system, so there is nothing to adapt.")
    if size > MAX_OWN_PARAMETERS:
        raise InputError(f"a system has {size:,} own parameters; adapt takes up to {MAX_OWN_PARAMETERS:,}.")
    own = dict(zip(model.systems, model.weights.own.swapaxes(0, 1), strict=True))
    systems, results = dict(model.systems), {}
    with resources.map(
        _adapt, (model, shrink, seed, resources.deadline(0.9)), [*records.items()]
    ) as finished:
        for at, result in finished:
            results[at] = result
            resources.report(len(results) / len(records), "adapting")
    for at, name in enumerate(records):
        own[name], systems[name], _ = results[at]
    weights = model.weights.with_own(np.stack(list(own.values()), 1))
    cut_short = model.cut_short or any(late for *_, late in results.values())
    return replace(model, weights=weights, systems=systems, cut_short=cut_short)


def _adapt(
    job: tuple[Model, bool, int, float], task: tuple[str, Record]
) -> tuple[np.ndarray, SystemFacts, bool]:
    (model, shrink, seed, deadline), (name, record) = job, task
    frozen, fits = _Frozen(model.blueprint, model.scalings, model.recipe, model.weights), []
    for member, sources in enumerate(model.sources):
        system, rng = frozen.sensitivity(record, member, sliding=True), np.random.default_rng([seed, member])
        try:
            fits.append(
                adaptation.adapt(system, sources, model.rehearsed, model.noise, shrink, rng, deadline)
            )
        except (FloatingPointError, np.linalg.LinAlgError) as error:
            raise InputError(f"the model diverges on the log of {name}. Check its columns' units.") from error
    labels = int(record.labelled.sum())
    deviations = np.array([fit.deviations for fit in fits])
    facts = SystemFacts(labels, input_ranges(record), _error_ratio(model, fits, labels), deviations)
    return np.array([fit.own for fit in fits]), facts, any(fit.cut_short for fit in fits)


def _error_ratio(model: Model, fits: Sequence[adaptation.Adapted], labels: int) -> np.ndarray:
    linear, fleet = fits[0].linear, model.calibration.squared_errors
    errors = np.mean([fit.held_out for fit in fits], 0)
    bins = horizon_bins(linear.ahead) * model.blueprint.simulator
    totals, usual = (
        np.bincount(linear.outputs, x, fleet.shape[1]) for x in (errors**2, fleet[bins, linear.outputs])
    )
    own = np.divide(totals, usual, out=np.ones_like(totals), where=usual > 0)
    # A few rows seldom hold the hard cases, so small errors on them prove less than large ones.
    return np.maximum(own, blended(own, min(labels, 200), fits[0].inflation))


def input_ranges(record: Record) -> np.ndarray:
    seen = record.labelled[:, None]
    return np.array(
        [record.inputs.min(0, initial=np.inf, where=seen), record.inputs.max(0, initial=-np.inf, where=seen)]
    )
