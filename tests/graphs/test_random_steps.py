"""Random steps against PyTensor's `scan`, and their exports against `predict`.

Each round uses every operation once. `FTRNN_TEST_ROUNDS=10` tries more than the first.
"""

import os
from functools import cache

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile import Mode
from pytensor.gradient import pushforward
from pytensor.graph.traversal import ancestors
from pytensor.link.vm import VMLinker

from ftrnn import SoftSensor, nn
from ftrnn.codegen import elementwise
from ftrnn.graphs import compiled
from tests.fleet.test_export import run_c, run_casadi, run_numpy, run_onnx
from tests.graphs.random_steps import OPERATIONS, SYSTEMS, RandomStep, deal, random_cell

pytestmark = pytest.mark.filterwarnings("error:.*cannot be compiled", "ignore::RuntimeWarning")
ROUNDS = range(int(os.environ.get("FTRNN_TEST_ROUNDS", 1)))
STEPS, CELLS = 12, 6  # in a round
RECURRENT = {"rtol": 1e-6, "atol": 1e-9}  # a steep step amplifies rounding errors at each of 35 steps
UNREWRITTEN = Mode(VMLinker(use_cloop=False, c_thunks=False), None)


@pytest.fixture(autouse=True)
def _inner_graphs_in_python():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


class Case:
    """A random step with random data, and the values and gradients that `scan` gives."""

    def __init__(self, seed, hand):
        rng = np.random.default_rng([seed, hand])
        self.cell = cell = RandomStep(deal(STEPS, seed)[hand], rng.choice([1, 2, 3, 7]), rng)
        windows, steps = [(1, 35), (9, 4), (33, 1), (17, 3)][rng.integers(4)]
        ordinary = rng.uniform(-3, 3, (windows, steps, cell.width))
        self.data = [
            np.dstack([ordinary, cell.awkward(rng, windows, steps)]),
            rng.integers(0, SYSTEMS, windows),
        ]
        self.symbols = inputs, system = [pt.dtensor3("inputs"), pt.lvector("system")]
        self.by = [inputs, *cell.parameters]
        self.cotangents = [
            rng.standard_normal((windows, steps, cell.width * x)) for x in (len(cell.names), 1)
        ]
        self.tangents = [
            rng.standard_normal(np.shape(x)) for x in [self.data[0], *(x.get_value() for x in self.by[1:])]
        ]
        hidden, outputs = pytensor.scan(
            lambda row, state: cell.step(state, row, system, reference=True),
            inputs.swapaxes(0, 1),
            [cell.start(inputs[:, 0], system), None],
            mode=UNREWRITTEN,
            return_updates=False,
        )
        self.expected = self.evaluate([outputs.swapaxes(0, 1), hidden.swapaxes(0, 1)])

    def evaluate(self, sequences, *more):
        gradients = pytensor.grad(
            None, self.by, known_grads=dict(zip(sequences, map(pt.as_tensor, self.cotangents), strict=True))
        )
        return pytensor.function(self.symbols, [*sequences, *gradients, *more], UNREWRITTEN)(*self.data)


def mismatches(names, found, expected, counted, **tolerances):
    """A line for each name whose block of columns differs, with one example."""
    wrong = counted & ~np.isclose(found, expected, equal_nan=True, **tolerances)
    blocks = zip(names, *(np.split(x, len(names), -1) for x in (wrong, found, expected)), strict=True)
    return [f"{name}: {x[at][0]}, not {y[at][0]}" for name, at, x, y in blocks if at.any()]


@pytest.mark.parametrize("hand", range(STEPS))
@pytest.mark.parametrize("seed", ROUNDS)
def test_values_and_derivatives_equal_those_of_scan(seed, hand, monkeypatch):
    case = Case(seed, hand)
    check(case)
    if (seed + hand) % 3 == 0:  # the loop in NumPy too, for a third of the steps
        monkeypatch.setattr(compiled, "MAX_WEIGHTS", -1)
        check(case)


def check(case):
    cell, (inputs, system) = case.cell, case.symbols
    run = nn.Recurrence(cell.step, cell.start, inputs, system=system)
    pushed = pushforward(run.hidden, case.by, list(map(pt.as_tensor, case.tangents)), use_op_pushforward=True)
    outputs, hidden, by_inputs, *by_weights, pushed = case.evaluate([run.outputs, run.hidden], pushed)
    scan_outputs, scan_hidden, scan_by_inputs, *scan_by_weights = case.expected

    # PyTensor's rewrites may turn a NaN, such as 0 * inf, into a number, and so may the compiler's.
    faults = mismatches(cell.names, outputs, scan_outputs, ~np.isnan(scan_outputs), rtol=1e-9, atol=1e-290)
    names = [f"gradient of {x}" for x in ["the state", *np.repeat(cell.names, 2)]]
    faults += mismatches(names, by_inputs, scan_by_inputs, np.isfinite(scan_by_inputs), **RECURRENT)
    assert not faults, "\n".join(faults)
    for found, expected in zip([hidden, *by_weights], [scan_hidden, *scan_by_weights], strict=True):
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(found, expected, strict=True, err_msg=str(cell.names), **RECURRENT)

    # u . J v equals J' u . v, where the awkward columns play no part.
    products = [(x * v).sum() for x, v in zip(scan_by_weights, case.tangents[1:], strict=True)]
    products.append((scan_by_inputs * case.tangents[0])[..., : cell.width].sum())
    assert (case.cotangents[1] * pushed).sum() == pytest.approx(sum(products), rel=RECURRENT["rtol"]), (
        cell.names
    )


@cache
def fitted(seed, hand):
    names, rng = deal(CELLS, seed)[hand], np.random.default_rng([seed, hand])
    log = pd.DataFrame(rng.uniform(-1, 1, (150, 3)), columns=["u", "v", "y"])
    sizes = {"hidden": 2, "window": 4, "l2": 0, "members": 2, "updates": 1}
    model = SoftSensor(["u", "v"], ["y"], architecture=random_cell(names, seed), **sizes).fit(
        {"a": log}, jobs=1
    )
    return names, model, log[["u", "v"]].to_numpy(), model.predict(log).to_numpy()


@pytest.mark.parametrize("run", [run_numpy, run_c, run_onnx, run_casadi])
@pytest.mark.parametrize("hand", range(CELLS))
@pytest.mark.parametrize("seed", ROUNDS)
def test_every_export_equals_predict(seed, hand, run, tmp_path):
    names, model, inputs, expected = fitted(seed, hand)
    assert np.isfinite(expected).all()
    found, _ = run(model, "a", tmp_path, inputs[0], inputs)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9, err_msg=str(names))


def test_the_steps_are_drawn_from_every_elementwise_function_that_the_compiler_takes():
    graphs = [x.build(pt.dmatrix(), pt.dmatrix()) for x in OPERATIONS.values()]
    used = {type(getattr(x.owner.op, "scalar_op", None)).__name__ for x in ancestors(graphs) if x.owner}
    assert not {*elementwise.PRIMITIVES, *elementwise._COMPOSED, *elementwise._LOGICAL} - used
