"""A cell as a user would write it: gated, with slices and two parts of state, and no derivative code."""

import numpy as np
import pytensor.tensor as pt

from ftrnn import nn


class Gated:
    def __init__(self, inputs, outputs, hidden, systems, rng):
        self.hidden = hidden
        self.gates = nn.parameter(0.3 * rng.standard_normal((inputs + hidden, 3 * hidden)), "gates")
        self.bias = nn.parameter(np.zeros((systems, 3 * hidden)), "bias", per_system=True)
        self.readout = nn.parameter(0.3 * rng.standard_normal((hidden, outputs)), "readout")
        self.parameters = [self.gates, self.bias, self.readout]

    def start(self, first, system):
        return pt.zeros((first.shape[0], self.hidden)), pt.zeros((first.shape[0], self.hidden))

    def step(self, state, row, system):
        (hidden, memory), n = state, self.hidden
        driven = pt.concatenate([row, hidden], 1) @ self.gates + self.bias[system]
        keep, show, fresh = pt.sigmoid(driven[:, :n]), pt.sigmoid(driven[:, n : 2 * n]), driven[:, 2 * n :]
        memory = keep * memory + (1 - keep) * pt.tanh(fresh)
        return (show * memory, memory), (show * memory) @ self.readout
