import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ftrnn.data.record import Record
from ftrnn.data.scaling import Scaling
from ftrnn.data.splits import FOLDS, block_folds
from ftrnn.data.windows import Frame, SensorWindows, SimulatorWindows


@st.composite
def records(draw):
    """Every value is its own row's number."""
    lengths = draw(st.lists(st.integers(1, 40), min_size=1, max_size=4))
    rows = np.arange(float(sum(lengths)))[:, None]
    missing = np.random.default_rng(draw(st.integers(0, 99))).random(rows.shape) < draw(
        st.sampled_from([0, 0.3])
    )
    return Record(
        rows, np.where(missing, np.nan, rows), np.cumsum([0, *lengths]), np.arange(len(lengths)) // 2
    )


@given(records(), st.integers(1, 12), st.integers(0, 5), st.booleans(), st.booleans())
def test_windows_stay_in_their_episode_and_read_no_held_out_label(record, length, warmup, simulator, tiled):
    training = block_folds(record, 3) != 0
    windows = (SimulatorWindows if simulator else SensorWindows)(
        record, training, Frame(length, 0 if simulator else warmup), tiled
    )
    parts = (windows.first, windows.inputs, windows.outputs, windows.mask)
    first, inputs, targets, mask = (part(np.arange(len(windows))) for part in parts)
    read = np.concatenate([first[:, None], inputs], 1).astype(int)
    assert (record.episode_of(read) == record.episode_of(read[:, :1])).all()
    np.testing.assert_array_equal(targets[mask > 0], inputs[mask > 0] + simulator)
    scored = targets[mask > 0].astype(int)
    assert training[scored].all()
    assert not simulator or training[read].all()
    assert not tiled or len(set(scored)) == len(scored)
    assert simulator or set(scored) == set(np.flatnonzero(training & record.labelled))
    np.testing.assert_array_equal(windows.label_counts, mask.sum((1, 2)))


def test_every_system_gives_each_fold_an_equal_share_in_few_blocks():
    rows = np.zeros((11_000, 1))
    record = Record(rows, rows, np.array([0, 10_000, 11_000]), np.array([0, 1]))
    folds = block_folds(record, 200)
    assert [record.per_system(folds == fold).tolist() for fold in range(FOLDS)] == [[2000, 200]] * FOLDS
    assert np.count_nonzero(np.diff(folds)) < 25


def test_scaling_reads_only_the_flagged_rows_and_leaves_a_constant_at_zero():
    values = np.array([[1, 7], [3, 7], [np.nan, 7], [1e9, 0]])
    scaling = Scaling.of(values, np.array([True, True, True, False]))
    np.testing.assert_array_equal(scaling.apply(values[:2]), [[-1, 0], [1, 0]])
