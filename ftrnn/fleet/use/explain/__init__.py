"""Does a model make physical sense? Its step responses, and with a log, its residuals and feedback."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ftrnn.checks import check_count
from ftrnn.data.display import as_html
from ftrnn.data.episodes import episodes_of
from ftrnn.errors import InputError
from ftrnn.fleet.model.system import System
from ftrnn.fleet.use.explain import cautions
from ftrnn.fleet.use.explain.importance import importances
from ftrnn.fleet.use.explain.point import operating_point, point_names
from ftrnn.fleet.use.explain.residuals import COLUMNS, residual_correlations
from ftrnn.fleet.use.explain.responses import Responses, step_responses
from ftrnn.fleet.use.explain.shapes import Shape, shape_of
from ftrnn.fleet.use.explain.ties import ties

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STEPS = (8, 100_000)


@dataclass(frozen=True)
class Explanation:
    """How one system's model behaves at an operating point. A figure that does not apply is NaN.

    Parameters
    ----------
    system
        Its name.
    operating_point
        The value of each input, and of each state that a simulator starts from.
    time_unit
        Of all times but lags: ``"s"``, the name of a time column of plain numbers, or ``"steps"``.
    effects
        A row for each ``output`` and ``input``, the most important input first: its ``importance``, a share;
        the static ``gain``, with the members' standard deviation ``gain_spread``; ``dead_time``;
        ``time_constant``; and either ``second_time_constant`` or the ``period`` of a damped swing.
    responses
        For each ``output``, ``input`` and ``time``: the ``response`` to a unit step, and its ``spread``.
    residuals
        For each ``output``, ``signal`` and ``lag`` in steps: the ``correlation`` of the output's residual
        with that signal so much earlier, and the size that ``chance`` hardly exceeds. The signal is an input,
        or, under the output's name, the residual itself. Empty without a log.
    warnings
        Reasons not to take the responses for physics.
    """

    system: str
    operating_point: dict[str, float]
    time_unit: str
    effects: pd.DataFrame
    responses: pd.DataFrame
    residuals: pd.DataFrame
    warnings: list[str]

    def figure(self) -> "Figure":
        """The step responses, and below them the residuals' correlations."""
        from ftrnn.fleet.use.explain.figure import figure  # Matplotlib is slow to import

        return figure(self.effects, self.responses, self.residuals, self.time_unit)

    def _repr_html_(self) -> str:
        return as_html({"system": self.system, "effects": self.effects, "warnings": " ".join(self.warnings)})


def explain(
    system: System, tables: Sequence[pd.DataFrame], at: Mapping[str, float], steps: int | None
) -> Explanation:
    layout = system.layout
    if not layout.inputs:
        raise InputError("this model has no inputs, so it has no step response to explain.")
    if steps is not None:
        check_count("steps", steps, *_STEPS)
    episodes = [
        x for table in tables for x in episodes_of(table, layout, system.name, seen=system.model.seen)
    ]
    point, period = operating_point(system, episodes, at), layout.period or 1.0
    state = layout.output_map.undone(point.first) if system.measured_states else np.zeros(0)
    with np.errstate(all="ignore"):  # a run that diverges counts as one that does not settle
        responses = step_responses(system, point, steps)
        shares = importances(system, point, episodes)
        # A tied input's own response means nothing, so it draws no other caution.
        tied, free_shares = ties(episodes), shares.copy()
        free_shares[:, [at for tie in tied for at in tie.inputs]] = 0
        return Explanation(
            system.name,
            dict(zip(point_names(system), [*point.inputs.tolist(), *state.tolist()], strict=True)),
            "s" if layout.in_seconds else layout.time_column or "steps",
            _effects(system, responses, shares, period),
            _curves(system, responses, period),
            residual_correlations(system, episodes) if episodes else pd.DataFrame(columns=COLUMNS),
            [
                *cautions.of_ties(system, tied, responses),
                *cautions.of_inverse_responses(system, responses, free_shares),
                *cautions.of_feedback(system, episodes),
                *cautions.of_signs(system, point, responses, free_shares),
                *cautions.of_ranges(system, point),
                *cautions.of_settling(system, responses),
            ],
        )


def _effects(system: System, responses: Responses, shares: np.ndarray, period: float) -> pd.DataFrame:
    mean, settled, rows = responses.mean, responses.settled, []
    gains, spreads = (np.where(settled, x[..., -1], np.nan) for x in (mean, responses.spread))
    clear = settled & (responses.peaks > responses.floors)
    for output, name in enumerate(system.layout.outputs):
        for at in np.argsort(-shares[output], kind="stable"):
            shape = shape_of(mean[output, at]) if clear[output, at] else Shape()
            row = {"output": name, "input": system.layout.inputs[at], "importance": shares[output, at]}
            row |= {"gain": gains[output, at], "gain_spread": spreads[output, at]}
            rows.append(row | {key: period * steps for key, steps in asdict(shape).items()})
    return pd.DataFrame(rows)


def _curves(system: System, responses: Responses, period: float) -> pd.DataFrame:
    axes = system.layout.outputs, system.layout.inputs, period * np.arange(responses.steps)
    index = pd.MultiIndex.from_product(axes, names=["output", "input", "time"])
    values = {"response": responses.mean.ravel(), "spread": responses.spread.ravel()}
    return pd.DataFrame(values, index).reset_index()
