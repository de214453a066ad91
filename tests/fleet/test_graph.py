import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from ftrnn import InputError, SoftSensor
from tests.cells import Gated
from tests.fleets import QUICK, heater, heaters, spring

HEATERS, SPRINGS = ([make(1.5, 12, seed) for seed in (8, 9)] for make in (heater, spring))


def stacked(logs, columns):
    return np.array([log[columns].to_numpy() for log in logs])


def slopes(function, point):
    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    return np.reshape([(function(point + h) - function(point - h)) / 2e-6 for h in steps], point.shape)


@pytest.mark.parametrize("own_cell", [False, True])
def test_a_sensors_graph_equals_predict_and_its_gradient_finite_differences(sensor, own_cell):
    if own_cell:
        sensor = SoftSensor(
            sensor.inputs, ["heat"], architecture=Gated, **{**QUICK, "members": 1, "updates": 2}
        ).fit(heaters())
    inputs, values = pt.tensor3(), stacked(HEATERS, sensor.inputs)
    outputs = sensor.graph("b")(inputs)
    found, gradient = pytensor.function(
        [inputs], [outputs, pytensor.grad((outputs**2).sum(), inputs)], "FAST_COMPILE" if own_cell else None
    )(values)
    np.testing.assert_allclose(found, [sensor.predict(log, "b") for log in HEATERS], atol=1e-10)

    def cost(point):
        return sum(
            (sensor.predict(log.assign(power=x[:, 0], wind=x[:, 1]), "b") ** 2).sum().item()
            for log, x in zip(HEATERS, point, strict=True)
        )

    np.testing.assert_allclose(gradient, slopes(cost, values), atol=1e-5)


def test_a_simulators_graph_equals_predict_and_its_gradients_finite_differences(simulator):
    first, inputs = pt.matrix(), pt.tensor3()
    states = simulator.graph("c")(first, inputs)
    run = pytensor.function(
        [first, inputs], [states, *pytensor.grad(states[:, -1].sum(), [first, inputs])], "FAST_COMPILE"
    )
    start, forces = stacked(SPRINGS, ["x", "v"])[:, 3], stacked(SPRINGS, ["force"])[:, 3:-1]
    expected = [simulator.predict(log[3:], "c")[1:] for log in SPRINGS]
    simulator.adapt({"c": SPRINGS[0]})
    found, by_start, by_forces = run(start, forces)
    np.testing.assert_allclose(found, expected, atol=1e-10)
    np.testing.assert_allclose(by_start, slopes(lambda x: run(x, forces)[0][:, -1].sum(), start), atol=1e-7)
    np.testing.assert_allclose(by_forces, slopes(lambda x: run(start, x)[0][:, -1].sum(), forces), atol=1e-7)


def test_inputs_of_another_shape_are_refused(sensor):
    for wrong in (pt.matrix(), np.zeros((1, 5, 1))):
        with pytest.raises(InputError, match=r"\(windows, steps, 2\).*power, wind"):
            sensor.graph("a")(wrong)
