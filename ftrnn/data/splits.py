"""Block validation: whole stretches of rows are held out, because neighbouring rows are nearly copies."""

import numpy as np

from ftrnn.data.record import Record

FOLDS = 5
# More blocks cover more operating conditions; longer ones keep validation rows far from training rows.
MAX_BLOCKS_PER_FOLD = 4
_SAME_LENGTH = 0.03


def block_folds(record: Record, min_block: int) -> np.ndarray:
    """The fold of each row. Each system's labelled rows are dealt to the folds in equal blocks, in order."""
    folds = np.empty(len(record), np.int8)
    starts = np.flatnonzero(np.diff(record.systems, prepend=-1))
    ends = np.append(starts[1:], len(record))
    # Folds are staggered, so that none takes the same part of every system's life. But logs of one length
    # are likely of one period, and a held-out day is only new if it is held out of them all.
    shifts = 2 * np.unique(np.log(ends - starts) // _SAME_LENGTH, return_inverse=True)[1]
    for start, end, shift in zip(starts, ends, shifts, strict=True):
        labelled = record.labelled[start:end]
        before, count = np.cumsum(labelled) - labelled, max(int(labelled.sum()), 1)
        blocks = FOLDS * int(np.clip(count // (FOLDS * min_block), 1, MAX_BLOCKS_PER_FOLD))
        folds[start:end] = (np.minimum(before * blocks // count, blocks - 1) + shift) % FOLDS
    return folds
