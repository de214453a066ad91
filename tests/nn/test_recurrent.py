import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from ftrnn import InputError, nn
from ftrnn.optimize import HessianFree, Problem, Settings

THESIS = ["rnn", "naive", "rnn+id", "tensor", "ftrnn", "linear"]
SYSTEMS = np.array([2, 0, 1, 2])


def scrambled(net, rng):
    for parameter in net.parameters:
        parameter.set_value(0.5 * rng.standard_normal(parameter.get_value().shape))
    return {parameter.name: parameter.get_value() for parameter in net.parameters}


def weight(values, name, system, axes):
    if f"{name}.gains" in values:
        gains = np.diag(values[f"{name}.gains"][system])
        return values[f"{name}.into_factors"] @ gains @ values[f"{name}.from_factors"]
    return values[name][system] if values[name].ndim > axes else values[name]


def by_the_equations(values, hidden, inputs, system, unit):
    outputs = []
    for row in inputs:
        driven = hidden @ weight(values, "transition", system, 2) + row @ weight(values, "drive", system, 2)
        hidden = unit(driven + weight(values, "bias", system, 1))
        outputs.append(hidden @ values["readout"] + values["offset"])
    return outputs


@pytest.mark.parametrize("simulator", [False, True])
@pytest.mark.parametrize("name", THESIS)
def test_each_variant_follows_the_thesis_equations(name, simulator):
    rng, design = np.random.default_rng(0), nn.Architecture.named(name, simulator=simulator)
    first, inputs, system = pt.matrix(), pt.tensor3(), pt.lvector()
    net = nn.Simulator(3, 2, 4, 3, design) if simulator else nn.Sensor(2, 3, 4, 3, design)
    run = net(first, inputs, system) if simulator else net(inputs, system)
    values, unit = scrambled(net, rng), (lambda x: x) if name == "linear" else np.tanh
    states, actions = rng.standard_normal((4, 3)), rng.standard_normal((4, 5, 2))
    hidden = unit(states @ values["start"] + values["start_bias"]) if simulator else np.zeros((4, 4))
    expected = [by_the_equations(values, *case, unit) for case in zip(hidden, actions, SYSTEMS, strict=True)]
    function = pytensor.function(
        [first, inputs, system], run.outputs, "FAST_COMPILE", on_unused_input="ignore"
    )
    np.testing.assert_allclose(function(states, actions, SYSTEMS), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "unit"), [("logistic", lambda x: 1 / (1 + np.exp(-x))), ("rectifier", lambda x: x * (x > 0))]
)
def test_units_and_the_output_activation(name, unit):
    rng, inputs = np.random.default_rng(1), pt.tensor3()
    net = nn.Sensor(2, 1, 3, activation=name, output_activation="tanh")
    values, data = scrambled(net, rng), rng.standard_normal((1, 4, 2))
    outputs = net(inputs).outputs.eval({inputs: data}, mode="FAST_COMPILE")
    np.testing.assert_allclose(outputs[0], np.tanh(by_the_equations(values, np.zeros(3), data[0], 0, unit)))


@pytest.mark.parametrize("mode", [None, "JAX"])
def test_a_whole_model_compiles_in_the_default_mode_and_under_jax(mode):
    if mode:
        pytest.importorskip("jax")
    rng, (first, inputs, system) = np.random.default_rng(2), (pt.matrix(), pt.tensor3(), pt.lvector())
    net = nn.Simulator(3, 2, 4, 3, transition=nn.Factored(2), drive=nn.Factored())
    values = scrambled(net, rng)
    states, actions = rng.standard_normal((4, 3)), rng.standard_normal((4, 5, 2))
    hidden = np.tanh(states @ values["start"] + values["start_bias"])
    expected = [
        by_the_equations(values, *case, np.tanh) for case in zip(hidden, actions, SYSTEMS, strict=True)
    ]
    function = pytensor.function([first, inputs, system], net(first, inputs, system).outputs, mode)
    np.testing.assert_allclose(function(states, actions, SYSTEMS), expected, atol=1e-10)


@pytest.mark.parametrize("kind", [nn.Shared(), nn.PerSystem(), nn.Factored(), nn.Factored(3), nn.Factored(9)])
def test_the_transition_starts_at_the_given_spectral_radius(kind):
    net = nn.Sensor(2, 1, 6, 2, transition=kind, radius=1.1)
    matrix = net.weights["transition"](pt.as_tensor(1)).eval(mode="FAST_COMPILE")
    assert np.abs(np.linalg.eigvals(matrix)).max() == pytest.approx(1.1)


def test_an_architecture_survives_json():
    design = nn.Architecture(readout=nn.Factored(2), bias=nn.PerSystem(), direct=nn.Shared(), memory=3.0)
    assert nn.Architecture.from_json(design.to_json()) == design


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"bias": nn.Factored()}, "not a matrix"), ({"activation": "gelu"}, "gelu"), ({"drive": 3}, "drive")],
)
def test_impossible_choices_are_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        nn.Sensor(2, 1, 3, **changes)


@pytest.mark.parametrize("simulator", [False, True])
def test_a_network_trains_and_predicts_where_floats_are_single_by_default(simulator):
    rng, design = (
        np.random.default_rng(0),
        nn.Architecture.named("default" if simulator else "rnn", simulator=simulator),
    )
    x = rng.standard_normal((200, 4, 1)).astype("float32")
    with pytensor.config.change_flags(floatX="float32"):
        inputs, targets = pt.tensor3s(2)
        net = (nn.Simulator if simulator else nn.Sensor)(1, 1, 4, 1, design)
        run = net(0 * inputs[:, 0], inputs) if simulator else net(inputs)
        problem = Problem(
            [inputs, targets], run, nn.squared_error(targets), penalty=1e-8 * nn.l2(net.parameters)
        )
        HessianFree(problem, net.parameters, Settings(max_updates=30)).fit([x, 0.1 * x.cumsum(1)])
        outputs = run.outputs.eval({inputs: x}, mode="FAST_COMPILE")
    assert np.std(outputs - 0.1 * x.cumsum(1)) < 0.02
