"""Block validation: whole stretches of rows are held out, because neighbouring rows are nearly copies."""

import numpy as np

from ftrnn.data.record import Record

FOLDS = 5
LATEST = 0  # the fold that follows all others, as a model's use does
# More blocks cover more operating conditions; longer ones keep validation rows far from training rows.
MAX_BLOCKS_PER_FOLD = 4
_SAME_LENGTH = 0.03


def block_folds(record: Record, min_block: int) -> np.ndarray:
    """The fold of each row. `LATEST` has the last fifth of each system's labels.

    The earlier ones are dealt to the other folds in blocks. A recording that fits in a fold is not cut.
    """
    folds = np.empty(len(record), np.int8)
    episodes = np.flatnonzero(np.diff(record.episode_systems, prepend=-1, append=-1))
    # Folds are staggered, so that none takes the same part of every system's life. But logs of one length
    # are likely of one period, and a held-out day is only new if it is held out of them all.
    lengths = np.diff(record.bounds[episodes])
    shifts = np.unique(np.log(lengths) // _SAME_LENGTH, return_inverse=True)[1]
    for first, last, shift in zip(episodes[:-1], episodes[1:], shifts, strict=True):
        bounds = record.bounds[first : last + 1]
        rows = slice(bounds[0], bounds[-1])
        places, count = _places(record.labelled[rows], bounds - bounds[0])
        per_fold = int(np.clip(count // (FOLDS * min_block), 1, MAX_BLOCKS_PER_FOLD))
        blocks = places * FOLDS * per_fold // count
        turns = shift + np.cumsum(np.diff(blocks, prepend=blocks[0]) > 0)
        folds[rows] = np.where(blocks >= (FOLDS - 1) * per_fold, LATEST, 1 + turns % (FOLDS - 1))
    return folds


def _places(labelled: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, int]:
    """The labels before each row of a system, or before the middle of a short recording; and all labels."""
    before, count = np.cumsum(labelled) - labelled, max(int(labelled.sum()), 1)
    sizes, lengths = np.add.reduceat(labelled, bounds[:-1], dtype=int), np.diff(bounds)
    middles = before[bounds[:-1]] + sizes // 2
    return np.where(np.repeat(FOLDS * sizes <= count, lengths), middles.repeat(lengths), before), count
