"""One system's new rows as sums over blocks of steps. This stage needs no other system."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d

from ftrnn.data.columns import find_columns, require_columns
from ftrnn.data.episodes import Episode
from ftrnn.data.layout import Layout
from ftrnn.data.span import Span
from ftrnn.errors import DataWarning
from ftrnn.fleet.model.defaults import SHORT_RUN
from ftrnn.fleet.model.free_run import warn_of_cold_start
from ftrnn.fleet.model.system import System
from ftrnn.fleet.track.log import unscreened_episodes
from ftrnn.fleet.track.position import Position, Unseen
from ftrnn.fleet.track.watch import defaults
from ftrnn.fleet.track.watch.residuals import (
    GAIN,
    Carry,
    Residuals,
    direction_count,
    excess,
    first_mode,
    residuals,
)

# A step's place: on the system's clock; its row and its time; and 1 if that clock is the fleet's.
CLOCK, ROW, TIME, SHARED = range(4)
# An output's sums. A score is an error over its expected size. Logged values are in the log's units.
LABELS, SCORES, SQUARES, VARIANCES, LOGGED, LOGGED_SQUARES, MEASURED, MAGNITUDES, ALONG = range(9)
_DAY = 86_400
_FAR = 1e6  # expected errors; it stands in for those of a run that has diverged

Table = TypeVar("Table", "Steps", "Blocks")


class Steps(NamedTuple):
    places: np.ndarray  # (steps, 4)
    scores: np.ndarray  # (steps, outputs); NaN without a label
    measured: np.ndarray  # in the log's units, as the next is
    expected: np.ndarray


class Blocks(NamedTuple):
    places: np.ndarray  # (blocks, 4): of the first step; a block is only shared if it has its last one
    ends: np.ndarray  # (blocks, 4): of the last step
    # (blocks, outputs, sums): from ALONG on, each direction times the score, then itself, then the offset
    sums: np.ndarray
    excess: np.ndarray  # (blocks, inputs): the farthest, where over half of the steps lie outside the range


def joined(parts: Sequence[Table]) -> Table:
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


def part(table: Table, which: Any) -> Table:
    return type(table)(*(x[which] for x in table))


def along(sums: np.ndarray) -> list[np.ndarray]:
    return np.split(sums[..., ALONG:], 3, -1)


def block_steps(layout: Layout) -> int:
    """A day, unless that has very few or very many, since errors that follow the clock then cancel."""
    daily = _DAY / layout.period if layout.period and layout.in_seconds else 0
    return round(daily) if 0.5 <= daily / defaults.BLOCK_STEPS <= 6 else defaults.BLOCK_STEPS


@dataclass(frozen=True)
class Observed:
    """All that is known of a system's rows. Its `steps` and `blocks` may lack the oldest."""

    position: Position
    carry: Carry
    steps: Steps
    blocks: Blocks
    terms: np.ndarray  # (steps, outputs, sums): of the last steps, whose block is still open
    excess: np.ndarray  # (steps, inputs): of the last steps, as far back as they bear on an error
    totals: np.ndarray  # (outputs, sums): over all steps
    outside: np.ndarray  # (2 + inputs,): the steps that were judged, those outside, and each input's
    readings: np.ndarray  # (outputs, 4): the place of each one's last reading
    recordings: list[tuple[int, str | None]] = field(default_factory=list)  # the first row and the name
    skipped: int = 0  # rows of the last call that had been seen

    @classmethod
    def new(cls, system: System) -> "Observed":
        outputs, inputs = len(system.layout.outputs), len(system.layout.inputs)
        sums, places = np.zeros((0, outputs, ALONG + 3 * direction_count(system))), np.zeros((0, 4))
        steps, far = Steps(places, *np.zeros((3, 0, outputs))), np.zeros((0, inputs))
        blocks, unread = Blocks(places, places, sums, far), np.full((outputs, 4), np.nan)
        return cls(Position(), Carry(), steps, blocks, sums, far, sums.sum(0), np.zeros(2 + inputs), unread)


def observe(system: System, tables: Sequence[pd.DataFrame], span: Span, known: Observed | None) -> Observed:
    """Rows outside the `span` only warm the state."""
    seen, layout = known or Observed.new(system), system.layout
    before, steps, blocks, skipped, readings = seen.position, [seen.steps], [seen.blocks], 0, 0
    for table in tables:
        new = before.unseen(table, layout, system.name)
        before.check_style(new, system.name)
        skipped += len(table) - len(new.rows)
        if not len(new.rows) and len(table):
            continue
        judged = span.holds(new.table, layout)
        for at, episode in enumerate(_episodes(system, seen.position.held(new, layout))):
            continued = None if at else seen.position.continued(episode, new.extends, layout)
            for piece in [continued] if continued else system.resumed([episode]):
                places = _places(piece, new, seen.position, layout, continued is not None)
                readings += int(np.isfinite(piece.measured[judged[piece.rows]]).sum())
                counts = judged[places[:, ROW].astype(int) - seen.position.rows]
                seen = _noted(seen, piece, places, counts, is_new=continued is None)
                carry = seen.carry if continued else None
                for found, moved in residuals(system, piece, np.column_stack([places, counts]), carry):
                    seen = _summed(system, replace(seen, carry=moved), found, steps, blocks)
        seen = replace(seen, position=seen.position.past(new))
    scored = seen.totals[:, LABELS].sum() - (known.totals[:, LABELS].sum() if known else 0)
    _warn_of_unjudged(system, tables, readings, scored, known is None)
    return replace(seen, steps=joined(steps), blocks=joined(blocks), skipped=skipped)


def _episodes(system: System, table: pd.DataFrame) -> list[Episode]:
    """None if an input has no value. A column that is absent is still an error."""
    layout, source = system.layout, table.attrs.get("source", system.name)
    found = find_columns(table.columns, needed := [*layout.logged, *layout.outputs], source)
    require_columns(found, list(table.columns), needed, source)
    if empty := [x for x in layout.logged if x not in layout.sum and table.iloc[:, found[x]].isna().all()]:
        message = f"{source} has no value of {', '.join(empty)}, so it cannot be judged."
        warnings.warn(message, DataWarning, stacklevel=4)
        return []
    return unscreened_episodes(system, table, need_outputs=False)


def _places(episode: Episode, new: Unseen, position: Position, layout: Layout, continues: bool) -> np.ndarray:
    """A step without a row takes the next one's."""
    steps = np.arange(len(episode))
    rows = np.searchsorted(episode.steps, steps)
    times = episode.times[rows] - (episode.steps[rows] - steps) * (layout.period or 0)
    # Resampling's bins begin at whole periods. Other stamps may jitter about them.
    on_fleet = np.floor(times[0] / (layout.period or 1) + (1e-6 if layout.resample else 0.25))
    first = position.clock + 1 if continues else np.fmax(on_fleet, position.clock + 1)
    shared = np.abs(first + steps - times / (layout.period or 1)) < 1.5
    return np.column_stack([first + steps, position.rows + episode.rows[rows], times, shared])


def _noted(
    seen: Observed, episode: Episode, places: np.ndarray, counts: np.ndarray, is_new: bool
) -> Observed:
    readings, recordings = seen.readings.copy(), seen.recordings
    for at, column in enumerate(episode.outputs.T):
        if len(read := np.flatnonzero(~np.isnan(column) & counts)):
            readings[at] = places[read[-1]]
    if is_new and episode.recording is not None:
        recordings = [*recordings, (int(places[0, ROW]), episode.recording)]
    position = seen.position.after(episode, int(places[0, CLOCK]))
    return replace(seen, position=position, readings=readings, recordings=recordings)


def _summed(
    system: System, seen: Observed, found: Residuals, steps: list[Steps], blocks: list[Blocks]
) -> Observed:
    """Adds the steps to their list, and the blocks that they close."""
    found = Residuals(*(x[found.places[:, -1] > 0] for x in found))
    if not len(found.places):
        return seen
    size, memory = block_steps(system.layout), system.kind.input_memory(system.model.hyperparameters)
    far, count = np.vstack([seen.excess, excess(system, found.inputs)]), len(found.places)
    distance = np.hypot.reduce(np.abs(far) / system.dynamics.scalings.inputs.spread, 1, initial=0)
    distance = maximum_filter1d(distance, memory + 1, mode="constant", origin=memory // 2)[-count:]
    new, terms = _terms(system, found, distance)
    outside = np.append([count, np.count_nonzero(distance)], np.count_nonzero(far[-count:], 0))
    totals = seen.totals + terms.sum(0)

    terms = np.concatenate([seen.terms, terms])
    steps.append(new)
    places = np.concatenate([x.places[-len(terms) :] for x in steps[-size - 1 :]])[-len(terms) :]
    starts = np.flatnonzero(np.diff(places[:, CLOCK] // size, prepend=-np.inf))
    is_whole = places[-1, CLOCK] % size == size - 1
    if end := len(terms) if is_whole else starts[-1]:
        blocks.append(
            _blocks(places[:end], terms[:end], far[-len(terms) :][:end], starts[starts < end], size)
        )
    return replace(
        seen,
        terms=terms[end:],
        excess=far[-max(size, memory) :],
        totals=totals,
        outside=seen.outside + outside,
    )


def _terms(system: System, found: Residuals, distance: np.ndarray) -> tuple[Steps, np.ndarray]:
    """`distance` is how far the inputs have lately been outside their range, in standard deviations."""
    output_map, known = system.layout.output_map, ~np.isnan(found.measured)
    with np.errstate(all="ignore"):
        measured, expected = output_map.undone(found.measured), output_map.outward(found.predicted)
        sound = np.isfinite(found.predicted + found.spread + expected) & np.isfinite(found.directions).all(-1)
        spread = np.where(sound, found.spread, 1)
        errors = np.where(sound, found.measured - found.predicted, _FAR).clip(-_FAR * spread, _FAR * spread)
        # Out there, a prediction may be off by a share of the output's whole swing. Only the rest counts.
        doubt = defaults.EXTRAPOLATION * distance[:, None] * system.dynamics.scalings.outputs.spread
        scores = np.where(known, (errors - errors.clip(-doubt, doubt)) / spread, np.nan)
        logged = np.where(sound, measured - expected, _FAR)
        # An offset and a sensor's gain are in the log's units.
        logged_spread = output_map.undone(output_map.inward(expected) + spread) - expected
        directions = np.dstack([1 / logged_spread, found.directions / spread[..., None]])
        if not system.measured_states:
            directions[..., GAIN] = expected / logged_spread
        directions[~sound] = 0
        plain = np.dstack(
            [known, scores**2, errors**2, spread**2, logged, logged**2, measured, abs(measured)]
        )
        products = [directions * x for x in (scores[..., None], directions, directions[..., :1])]
    terms = np.where(known[..., None], np.dstack([plain, *products]), 0)
    # A mode moves all states at once, so each output has the evidence of all.
    modes, (pulls, squares, overlaps) = slice(first_mode(system), None), along(terms)
    for x in (pulls, squares):
        x[..., modes] = x[..., modes].sum(1, keepdims=True)
    overlaps[..., modes] = 0
    return Steps(found.places[:, :-1], scores, measured, expected), terms


def _blocks(places: np.ndarray, terms: np.ndarray, far: np.ndarray, starts: np.ndarray, size: int) -> Blocks:
    lengths = np.diff(starts, append=len(terms))
    owners, squares = np.repeat(np.arange(len(starts)), lengths), terms[..., SCORES]
    # A block's largest score counts as its second largest, so that one wild reading raises no alarm.
    padded = np.zeros((len(starts), size + 1, squares.shape[1]))
    padded[owners, np.arange(len(terms)) - starts[owners]] = squares
    second = np.sort(padded, 1)[owners, -2]
    shrink = np.divide(second, squares, out=np.ones_like(second), where=(squares > second) & (second > 0))
    terms = terms.copy()
    terms[..., SCORES] *= shrink
    along(terms)[0][...] *= np.sqrt(shrink)[..., None]
    first, last = places[starts], places[starts + lengths - 1]
    first[:, SHARED] *= last[:, CLOCK] % size == size - 1
    high, low = np.maximum.reduceat(far, starts), np.minimum.reduceat(far, starts)
    mostly = 2 * np.add.reduceat(far != 0, starts, dtype=int) > size
    return Blocks(first, last, np.add.reduceat(terms, starts), mostly * np.where(high > -low, high, low))


def _warn_of_unjudged(
    system: System, tables: Sequence[pd.DataFrame], readings: int, scored: float, is_first: bool
) -> None:
    source = tables[0].attrs.get("source", f"the log of {system.name}")
    if not system.measured_states and readings > 2 * scored:
        warn_of_cold_start(system.model.settling, source, " Those are not judged.")
    elif is_first and readings > 2 * SHORT_RUN * len(system.layout.outputs) and not scored:
        message = f"{source} has no row with a whole state that {SHORT_RUN} more rows follow"
        warnings.warn(f"{message}, so it cannot be judged.", DataWarning, stacklevel=4)
