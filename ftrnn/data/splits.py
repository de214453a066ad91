"""Block validation: whole stretches of rows are held out, because neighbouring rows are nearly copies."""

import numpy as np

from ftrnn.data.record import Record

FOLDS = 5
# More blocks cover more operating conditions; longer ones keep validation rows far from training rows.
MAX_BLOCKS_PER_FOLD = 4


def block_folds(record: Record, min_block: int) -> np.ndarray:
    """The fold of each row. Each system's labelled rows are dealt to the folds in equal blocks, in order."""
    folds = np.empty(len(record), np.int8)
    starts = np.flatnonzero(np.diff(record.systems, prepend=-1))
    for system, (start, end) in enumerate(zip(starts, [*starts[1:], len(record)], strict=True)):
        labelled = record.labelled[start:end]
        before, count = np.cumsum(labelled) - labelled, max(int(labelled.sum()), 1)
        blocks = FOLDS * int(np.clip(count // (FOLDS * min_block), 1, MAX_BLOCKS_PER_FOLD))
        # Staggered, so that a fold does not take the same part of every system's life.
        folds[start:end] = (np.minimum(before * blocks // count, blocks - 1) + 2 * system) % FOLDS
    return folds
