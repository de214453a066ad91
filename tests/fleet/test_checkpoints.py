import pytensor.tensor as pt
import pytest

from ftrnn import SoftSensor
from ftrnn.fleet.learn import checkpoints, trainer
from tests.cells import Gated
from tests.fleets import heaters


def cell(activation=pt.tanh, gain=1.0, first_weights=1.0):
    """Every one has the same name, as an edited class would."""

    class Edited(Gated):
        def __init__(self, *sizes):
            super().__init__(*sizes)
            self.gates.set_value(first_weights * self.gates.get_value())

        def step(self, state, row, system):
            return super().step(state, gain * activation(row), system)

    return Edited


@pytest.fixture
def trainings(tmp_path, monkeypatch):
    """How many networks a fit trains, beside the checkpoints of an earlier one."""
    original = trainer.train

    def fit(architecture, **options):
        trained = []
        monkeypatch.setattr(trainer, "train", lambda *job: trained.append(1) or original(*job))
        model = SoftSensor(
            ["power"], ["heat"], architecture=architecture, hidden=2, window=4, l2=0, members=1, updates=1
        )
        model.fit(heaters()["a"], jobs=1, checkpoints=tmp_path, **options)
        return len(trained)

    return fit


def test_only_the_same_cell_and_the_same_code_resume(trainings, monkeypatch):
    first = cell()
    whole = trainings(first)
    assert whole > 0 == trainings(cell())
    assert trainings(first, resume=False) == whole
    for edit in ({"activation": pt.sin}, {"gain": 2.0}, {"first_weights": 0.5}):
        assert trainings(cell(**edit)) == whole, edit
    monkeypatch.setattr(checkpoints, "code_version", lambda: "later")
    assert trainings(first) == whole
