"""Reasons not to take a model's responses for physics, in words."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from ftrnn.data.columns import listed
from ftrnn.data.episodes import Episode
from ftrnn.fleet.model.system import System
from ftrnn.fleet.use.explain.feedback import feedbacks
from ftrnn.fleet.use.explain.point import OperatingPoint
from ftrnn.fleet.use.explain.responses import Responses, held_runs
from ftrnn.fleet.use.explain.ties import Tie

_WRONG_WAY = 0.1  # of the gain
_IMPORTANT = 0.15
_LEVELS = 5  # across an input's range
_REVERSAL = 0.2  # the lesser of the output's rise and fall across that range, over the greater


def of_ties(system: System, tied: Sequence[Tie], responses: Responses) -> Iterator[str]:
    names, gains = system.layout.inputs, np.where(responses.settled, responses.mean[..., -1], np.nan)
    for tie in tied:
        others = np.flatnonzero(tie.slopes)
        terms = [f'{tie.slopes[at]:.4g} "{names[at]}"' for at in others] + [f"{tie.offset:.4g}"] * bool(
            tie.offset
        )
        joint = [
            f'{gain:.3g} from "{names[at]}" to "{output}"'
            for at in others
            for output, gain in zip(
                system.layout.outputs, gains[:, at] + tie.slopes[at] * gains[:, tie.input], strict=True
            )
            if np.isfinite(gain)
        ]
        yield (
            f'"{names[tie.input]}" is {" + ".join(terms).replace("+ -", "- ")} in this log. If it was so in '
            f"training too, only their joint gain is known{': ' * bool(joint)}{listed(joint, 6)}. "
            "Their separate gains mean nothing: leave one input out, or log a test in which they move apart."
        )


def of_inverse_responses(system: System, responses: Responses, importances: np.ndarray) -> Iterator[str]:
    """Of responses that first move against their gain."""
    for output, at in np.argwhere(responses.settled & (importances > _IMPORTANT)):
        curve = responses.mean[output, at]
        toward = np.sign(curve[-1]) * curve
        lowest, size = int(toward.argmin()), abs(curve[-1])
        if (
            -toward[lowest] > _WRONG_WAY * size > toward[: lowest + 1].max()
            and size > responses.floors[output, at]
        ):
            yield (
                f'after a step in "{system.layout.inputs[at]}", "{system.layout.outputs[output]}" first '
                f"moves the wrong way, to {curve[lowest]:.2g} for each unit, and then settles at "
                f"{curve[-1]:.3g}. Such an inverse response limits how fast a controller can be."
            )


def of_feedback(system: System, episodes: Sequence[Episode]) -> Iterator[str]:
    for found in feedbacks(episodes) if episodes else ():
        if found.input >= len(system.layout.logged):  # a clock follows nothing
            continue
        cause, effect = system.layout.inputs[found.input], system.layout.outputs[found.output]
        yield (
            f'"{cause}" seems to follow "{effect}", whose past foretells {found.share:.0%} of its moves. If '
            "a controller or an operator sets it from that output, or both follow something unlogged, the "
            "model's response to it may be wrong, even in sign. Log a test in which it moves independently."
        )


def of_signs(
    system: System, point: OperatingPoint, responses: Responses, importances: np.ndarray
) -> Iterator[str]:
    """Of important inputs whose effect has no one direction."""
    gains, ranges = responses.members[..., -1], system.facts.ranges
    for output, at in np.argwhere(responses.settled & (importances > _IMPORTANT)):
        levels = np.tile(point.inputs, (_LEVELS, 1))
        levels[:, at] = np.linspace(ranges[0, at], ranges[1, at], _LEVELS)
        moves = np.diff(held_runs(system, point, levels, responses.steps)[..., -1, output].mean(0))
        rise, fall = moves.clip(min=0).sum(), -moves.clip(max=0).sum()
        if min(rise, fall) > _REVERSAL * max(rise, fall):
            ends = (levels[x : x + 2, at] for x in (moves.argmax(), moves.argmin()))
            up, down = (f"between {low:.3g} and {high:.3g}" for low, high in ends)
            doubt = f"raises it {up}, but lowers it {down}"
        elif gains[:, output, at].min() < 0 < gains[:, output, at].max():
            doubt = "raises it in some members, and lowers it in others"
        else:
            continue
        yield (
            f'"{system.layout.inputs[at]}" matters for "{system.layout.outputs[output]}". It {doubt}. Unless '
            "the plant does so, the input may follow that output or stand in for a cause that is not logged."
        )


def of_ranges(system: System, point: OperatingPoint) -> Iterator[str]:
    for name, value, low, high in zip(system.layout.inputs, point.inputs, *system.facts.ranges, strict=True):
        if low == high:
            logs = f"the training logs of {system.name}"
            yield f'"{name}" never moved in {logs}, so they cannot show its effect.'
        elif not low <= value <= high:
            yield f'"{name}" is at {value:.5g}, but {system.name} was fitted on {low:.5g} to {high:.5g}.'


def of_settling(system: System, responses: Responses) -> Iterator[str]:
    pairs = [f"{output} to {name}" for output, name in product(system.layout.outputs, system.layout.inputs)]
    if moving := np.compress(~responses.settled.ravel(), pairs).tolist():
        yield (
            f"these responses have not settled after {responses.steps:,} steps, and so have no "
            f"gain: {listed(moving)}. The model is unstable, integrates, or needs more --steps."
        )
