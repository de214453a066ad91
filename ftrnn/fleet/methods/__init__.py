"""What a soft sensor and a simulator both do."""

from ftrnn.fleet.methods.describing import Describing
from ftrnn.fleet.methods.learning import Learning
from ftrnn.fleet.methods.physics import Physics
from ftrnn.fleet.methods.predicting import Predicting


class FleetModel(Learning, Predicting, Describing, Physics):
    """The base of `SoftSensor` and `Simulator`."""
