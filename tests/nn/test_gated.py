import numpy as np
import pytensor.tensor as pt
import pytest
from scipy.special import expit

from ftrnn import nn


def gru(hidden, memory, recalled, driven):
    (old_reset, old_keep, old), (reset, keep, new) = np.split(recalled, 3), np.split(driven, 3)
    keep = expit(old_keep + keep)
    return keep * hidden + (1 - keep) * np.tanh(expit(old_reset + reset) * old + new), memory


def lstm(hidden, memory, recalled, driven):
    admit, keep, show, fresh = np.split(recalled + driven, 4)
    memory = expit(keep) * memory + expit(admit) * np.tanh(fresh)
    return expit(show) * np.tanh(memory), memory


@pytest.mark.parametrize(("kind", "equations"), [(nn.GRU, gru), (nn.LSTM, lstm)])
def test_a_factored_cell_follows_its_equations(kind, equations):
    rng, inputs, system = np.random.default_rng(0), pt.tensor3(), pt.lvector()
    net = kind(2, 1, 3, 2, transition=nn.Factored(2), bias=nn.PerSystem())
    for parameter in net.parameters:
        parameter.set_value(rng.standard_normal(parameter.get_value().shape))
    into, gains, out, drive, bias, readout, offset = (x.get_value() for x in net.parameters)
    data = rng.standard_normal((2, 4, 2))
    outputs = net(inputs, system).outputs.eval({inputs: data, system: [1, 0]}, mode="FAST_COMPILE")
    for own, rows, results in zip([1, 0], data, outputs, strict=True):
        hidden = memory = np.zeros(3)
        for row, result in zip(rows, results, strict=True):
            hidden, memory = equations(
                hidden, memory, hidden @ into * gains[own] @ out, row @ drive + bias[own]
            )
            np.testing.assert_allclose(result, hidden @ readout + offset)
