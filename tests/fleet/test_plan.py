"""What makes a fit cheap must leave it honest."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from ftrnn import SoftSensor
from ftrnn.cli.console import Pace
from ftrnn.data.windows import Frame
from ftrnn.fleet.learn import trainer
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.hyperparameters import Hyperparameters
from tests.fleets import heater, heaters


@pytest.fixture(scope="module")
def fitted():
    """Every network that a fit trains, and its progress. One of its penalties is far too strong."""
    networks, shares, train = [], [], trainer.train
    model = SoftSensor(["power", "wind"], ["heat"], hidden=4, window=12, members=3, updates=50)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "train", lambda *task: networks.append(train(*task)) or networks[-1])
        plan = replace(defaults.SENSOR_PLAN, l2s=(1e-5, 0.1, 2e-5))
        patch.setattr("ftrnn.fleet.model.kinds.SensorKind.plan", plan)
        model.fit(heaters(), jobs=1, progress=lambda share, _: shares.append(share))
    return networks, shares


def test_members_take_turns_among_close_pilots_and_never_take_a_poor_one(fitted):
    (one, poor, other, *members), _ = fitted
    assert poor.error > 1.5 * max(one.error, other.error)
    best, second = (x.task.hyperparameters.l2 for x in sorted([one, other], key=lambda x: x.error))
    assert [x.task.hyperparameters.l2 for x in members] == [best, second, best]


def test_only_the_member_of_the_pilots_fold_goes_on_from_it(fitted):
    pilot, (first, *others) = min(fitted[0][:3], key=lambda x: x.error), fitted[0][3:]
    assert first.task.start is pilot
    assert first.task.fold == pilot.task.fold
    np.testing.assert_array_equal(first.history[: len(pilot.history)], pilot.history)
    assert len(pilot.history) < len(first.history) <= 50
    assert [(x.task.fold, x.task.start) for x in others] == [(1, None), (2, None)]


def test_progress_rises_in_even_steps(fitted):
    strides = np.diff([*fitted[1], 1])
    assert -1e-9 < strides.min() <= strides.max() < 0.25


@pytest.mark.parametrize(
    ("window", "labels", "systems", "batch"),
    [
        (16, 10**5, 1, 496),
        (16, 10**5, 12, 576),
        (16, 10**5, 1000, 1000),
        (144, 10**5, 5, 80),
        (144, 800, 1, 16),
    ],
)
def test_batches_fit_the_data_and_fill_whole_blocks(window, labels, systems, batch):
    settings = Hyperparameters(16, window, 8, 0, 1, 1).optimizer(100, Frame(window), labels, systems)
    assert settings.gradient_batch == batch


def test_the_bar_moves_between_reports_and_tells_the_time_left():
    now = [0.0]
    pace, seen = Pace(lambda: now[0]), []
    for now[0], report in [(5, 0), (10, 0.1), (15, 0), (60, 0), (70, 0.15)]:
        pace.note(report)
        seen.append((round(pace.done, 3), pace.left))
    assert seen[:3] == [(0, ""), (0.1, "about 1:30 left"), (0.15, "about 1:25 left")]
    assert seen[3:] == [(0.2, "about 4:00 left"), (0.2, "about 4:40 left")]


def test_the_search_can_choose_a_factored_transition():
    """The systems ring at different frequencies, which gains on the inputs and outputs cannot express."""
    rng, logs = np.random.default_rng(0), {}
    for turn in (0.3, 0.9, 1.5, 2.1):
        drive = rng.standard_normal(1500)
        ringing = lfilter([1], [1, -1.6 * np.cos(turn), 0.64], drive)
        logs[str(turn)] = pd.DataFrame({"u": drive, "y": ringing / ringing.std()})
    model = SoftSensor(["u"], ["y"], window=16, l2=1e-6, members=1, updates=40).fit(logs, jobs=1)
    assert dict(model.describe())["transition"] == "factored"
    assert model.score(logs)["r2"].min() > 0.95


@pytest.mark.parametrize(
    ("options", "factor"), [({}, 1), ({"architecture": "pooled"}, 10), ({"pull": 1.0}, 10)]
)
def test_a_target_is_upsampled_unless_the_default_adapts_it_afterwards(options, factor, monkeypatch):
    def stop(trainer, *_):
        raise StopIteration(trainer.data.weights)

    monkeypatch.setattr("ftrnn.fleet.learn.pipeline.fit", stop)
    with pytest.raises(StopIteration) as stopped:
        SoftSensor(["power"], ["heat"], **options).fit({"a": heater(1, 600, 0), "new": heater(2, 60, 1)})
    source, target = stopped.value.value
    assert target / source == pytest.approx(factor)
