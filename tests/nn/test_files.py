import doctest
import pickle
from pathlib import Path

import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor import scalar

from ftrnn import InputError, ModelFileError, nn, optimize
from tests.cells import Gated

NETS = {
    "sensor": lambda: nn.Sensor(
        2, 1, 3, 2, rng=1, transition=nn.Factored(2), memory=4.0, activation="logistic"
    ),
    "simulator": lambda: nn.Simulator(2, 0, 3, 2, nn.Architecture.named("default", simulator=True), rng=1),
    "gru": lambda: nn.GRU(2, 1, 3, 2, rng=1, drive=nn.Factored()),
    "lstm": lambda: nn.LSTM(2, 1, 3, 2, rng=1, bias=nn.PerSystem()),
    "mlp": lambda: nn.MLP([2, 3, 1], activation="rectifier", rng=1),
}
DATA = np.linspace(-1, 1, 12).reshape(2, 3, 2)


def outputs(net):
    if isinstance(net, nn.MLP):
        return net(pt.as_tensor(DATA[0])).eval(mode="FAST_COMPILE")
    run = net(DATA[:, 0], DATA[:, :, :0], 1) if isinstance(net, nn.Simulator) else net(DATA, 1)
    return run.outputs.eval(mode="FAST_COMPILE")


@pytest.mark.parametrize("name", NETS)
def test_a_saved_network_opens_with_the_same_outputs(name, tmp_path):
    net = NETS[name]()
    nn.save(net, tmp_path / "net")
    np.testing.assert_array_equal(outputs(nn.load(tmp_path / "net")), outputs(net))


def test_a_class_of_your_own_is_loaded_into_one_of_the_same_shapes(tmp_path):
    saved, fresh, wider = (
        Gated(1, 1, hidden, 2, np.random.default_rng(seed)) for seed, hidden in enumerate([2, 2, 3])
    )
    nn.save(saved, tmp_path / "net")
    np.testing.assert_array_equal(nn.load(tmp_path / "net", fresh).gates.get_value(), saved.gates.get_value())
    for into, cause in [
        (None, "pass it as `into`"),
        (wider, r"\('gates', \(3, 6\)\).*\('gates', \(4, 9\)\)"),
    ]:
        with pytest.raises(InputError, match=cause):
            nn.load(tmp_path / "net", into)


def test_another_file_is_refused(tmp_path):
    (tmp_path / "net").write_text("no network")
    with pytest.raises(ModelFileError, match="damaged"):
        nn.load(tmp_path / "net")


def test_the_first_releases_network_loads_under_any_pytensor():
    net, expected = pickle.loads(Path(__file__).with_name("release-0.1-network.pickle").read_bytes())
    np.testing.assert_allclose(outputs(net), expected, atol=1e-12)


@pytest.mark.skipif(not hasattr(scalar, "upcast_out"), reason="this PyTensor cannot read 3.0's expressions")
def test_the_first_releases_pickles_still_load_and_train():
    """It holds a sensor, its outputs on DATA by the release, a recurrence, settings and a result."""
    net, expected, (x, y, run), settings, result = pickle.loads(
        Path(__file__).with_name("release-0.1.pickle").read_bytes()
    )
    np.testing.assert_allclose(outputs(net), expected, atol=1e-12)
    problem = optimize.Problem([x, y], run, nn.squared_error(y))
    again = optimize.HessianFree(problem, net.parameters, settings).fit([DATA, DATA[..., :1]])
    assert again.validation < result.validation


@pytest.mark.parametrize("package", [nn, optimize])
def test_every_public_name_has_help_whose_examples_hold(package):
    runner = doctest.DocTestRunner()
    for name in package.__all__:
        assert len(getattr(package, name).__doc__) > 20, name
        for example in doctest.DocTestFinder().find(getattr(package, name), name, globs={}):
            runner.run(example)
    assert (runner.failures, runner.tries > 5) == (0, True)
