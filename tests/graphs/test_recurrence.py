"""A recurrence in a user's own graphs, against PyTensor's `scan` and finite differences."""

import pickle

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile import get_mode
from pytensor.gradient import disconnected_grad, pushforward

from ftrnn import InputError, nn
from ftrnn.graphs import compiled, evaluation, piece

RNG = np.random.default_rng(0)
MATRIX = nn.parameter(0.5 * RNG.standard_normal((2, 2)), "matrix")
BIAS = nn.parameter(RNG.standard_normal((3, 2)), "bias", per_system=True)
MEMBERS = RNG.standard_normal((2, 2, 2))
ORDER = pytensor.shared(np.array([1, 0]), "order")


def plain(state, row, system):
    state = pt.tanh(state @ MATRIX + row + BIAS[system])
    return state, state * row


def ensemble(state, row, system):
    moved = pt.tanh((state[None] @ (MEMBERS * MATRIX) + row).mean(0) + BIAS[system])
    return moved, pt.special.softmax(moved, axis=1)


def swapping(state, row, system):
    hidden, before = state
    return (before, pt.sin(hidden @ MATRIX + row)), before + BIAS[system]


def counting(state, row, system):
    hidden, count = state
    return (pt.tanh(hidden @ MATRIX + BIAS[system] * row), count + 1), hidden * count


def exotic(state, row, system):
    state = pt.erf(state @ MATRIX + row[:, ORDER] + BIAS[system])
    return state, state * row


def begun(first, system):
    return first * BIAS[system]


CELLS = {
    "plain": (plain, begun),
    "ensemble": (ensemble, begun),
    "swapping": (swapping, lambda first, _: (first, first**2)),
    "counting": (counting, lambda first, _: (first, pt.ones_like(first, dtype="int64"))),
    "exotic": (exotic, begun),
}
FIRST, INPUTS, SYSTEM = pt.matrix("first"), pt.tensor3("inputs"), pt.lvector("system")
SYMBOLS = [FIRST, INPUTS, SYSTEM]


def function(outputs, inputs=SYMBOLS, mode="FAST_COMPILE", **options):
    return pytensor.function(inputs, outputs, mode, on_unused_input="ignore", **options)


def run_of(name="plain"):
    return nn.Recurrence(*CELLS[name], INPUTS, first=FIRST, system=SYSTEM)


def data(systems=(2, 0, 2, 2, 1), steps=3):
    rng = np.random.default_rng(1)
    return [
        rng.standard_normal((len(systems), 2)),
        rng.standard_normal((len(systems), steps, 2)),
        np.array(systems),
    ]


def looped(name, first, inputs, systems):
    """By PyTensor's own evaluation of one step on one window."""
    trace = run_of(name).trace
    start = function(trace.started, [trace.first, trace.system])
    step = function([*trace.stepped, trace.output], [*trace.state, trace.row, trace.system])
    results = []
    for row, rows, system in zip(first, inputs, systems, strict=True):
        state = start(row[None], system)
        for row in rows:
            *state, output = step(*state, row[None], system)
            results.append([output[0], state[0][0]])
    return np.array(results).swapaxes(0, 1).reshape(2, *inputs.shape[:2], 2)


def along(compiled_function, values, directions, step=1e-6):
    """The change of a function of (first, inputs, system, matrix, bias) by finite differences."""
    up, down = (
        [x if d is None else x + h * d for x, d in zip(values, directions, strict=True)]
        for h in (step, -step)
    )
    return [
        (a - b) / (2 * step) for a, b in zip(compiled_function(*up), compiled_function(*down), strict=True)
    ]


class Moved:
    """Functions that take the parameters as arguments, with a point and a direction for them."""

    def __init__(self, values):
        self.by, free = [FIRST, INPUTS, MATRIX, BIAS], [MATRIX.type(), BIAS.type()]
        self.at = [*values, MATRIX.get_value(), BIAS.get_value()]
        self.directions = [None if x.dtype.kind == "i" else RNG.standard_normal(x.shape) for x in self.at]
        self.tangents = [pt.as_tensor(x) for x in self.directions if x is not None]
        self.function = lambda outputs: function(
            outputs, [*SYMBOLS, *free], givens=dict(zip(self.by[2:], free, strict=True))
        )

    def check(self, values, changes):
        expected = along(self.function(values), self.at, self.directions)
        for result, wanted in zip(self.function(changes)(*self.at), expected, strict=True):
            np.testing.assert_allclose(result, wanted, atol=1e-6)

    def slope(self, cost):
        return sum((x * y).sum() for x, y in zip(pytensor.grad(cost, self.by), self.tangents, strict=True))


@pytest.mark.filterwarnings("ignore:the step uses Erf")
@pytest.mark.parametrize("name", CELLS)
def test_values_gradients_and_the_r_operator(name, monkeypatch):
    if name != "exotic":
        for way in ("interpreted_run", "InterpretedSweep"):
            monkeypatch.setattr(piece, way, None)
    run, moved = run_of(name), Moved(data())
    sequences = [run.outputs, run.hidden]
    np.testing.assert_allclose(function(sequences)(*data()), looped(name, *data()), atol=1e-12)
    cost = pt.sin(run.outputs).sum() + (run.hidden[:, -1] ** 2).sum()
    moved.check([cost, *sequences], [moved.slope(cost), *pushforward(sequences, moved.by, moved.tangents)])


@pytest.mark.parametrize("systems", [[0], [1] * 9, [0] * 7 + [1] * 8, [0, 1, 2] * 3, [0] * 70 + [2]], ids=len)
@pytest.mark.parametrize("steps", [1, 35])
def test_any_mix_of_systems_and_length(systems, steps):
    run, moved = run_of(), Moved(data(systems, steps))
    first, inputs, _ = moved.at[:3]
    state, expected = first * BIAS.get_value()[systems], []
    for row in inputs.swapaxes(0, 1):
        state = np.tanh(state @ MATRIX.get_value() + row + BIAS.get_value()[systems])
        expected.append(state * row)
    np.testing.assert_allclose(function(run.outputs)(*moved.at[:3]), np.stack(expected, 1), atol=1e-12)
    moved.check([run.outputs.mean()], [moved.slope(run.outputs.mean())])


@pytest.mark.parametrize("limit", [compiled.MAX_WEIGHTS, 0], ids=["compiled", "interpreted"])
def test_second_derivatives_by_every_route(limit, monkeypatch):
    monkeypatch.setattr(compiled, "MAX_WEIGHTS", limit)
    run, moved = run_of(), Moved(data())
    slopes = pytensor.grad((run.outputs * run.hidden).sum(), moved.by)
    pushed = pushforward(run.outputs, moved.by, [FIRST, INPUTS, MATRIX**2, BIAS], use_op_pushforward=True)
    direct = pushforward([*slopes, pushed], moved.by, moved.tangents, use_op_pushforward=True)
    costs = [sum(pt.sin(x).sum() for x in slopes), pt.sin(pushed).sum()]
    moved.check([*slopes, pushed, *costs], [*direct, *map(moved.slope, costs)])


def test_the_scans_that_jax_mode_takes_have_the_same_values_and_derivatives():
    run, moved = nn.Recurrence(*CELLS["swapping"], INPUTS, first=FIRST, system=1), Moved(data())
    graphs = [run.outputs, *pytensor.grad((run.outputs * run.hidden).sum(), moved.by)]
    graphs.append(pushforward(run.outputs, moved.by, moved.tangents))
    scans = function(graphs, mode=get_mode("FAST_COMPILE").including("recurrence_as_scan"))
    assert not any("Recurrence" in str(node.op) for node in scans.maker.fgraph.apply_nodes)
    for result, wanted in zip(scans(*data()), function(graphs)(*data()), strict=True):
        np.testing.assert_allclose(result, wanted, atol=1e-12)


def test_a_gradient_that_the_step_cuts_stays_cut():
    run = nn.Recurrence(
        lambda h, x, _: (disconnected_grad(h) + x,) * 2, lambda first, _: first, INPUTS, first=FIRST
    )
    slope = function(pytensor.grad(run.outputs[:, -1].sum(), INPUTS))(*data())
    np.testing.assert_array_equal(slope[0, :, 0], [0, 0, 1])


@pytest.mark.filterwarnings("error:Numba will use object mode")
def test_the_default_mode_runs_one_forward_pass_for_all_derivatives_and_pickles(monkeypatch):
    run, passes, linearise = run_of(), [], evaluation.LinearisedLoop
    graphs = [pytensor.grad(run.outputs.sum(), MATRIX), pushforward(run.outputs, MATRIX, MATRIX)]
    expected = function(graphs)(*data())
    monkeypatch.setattr(evaluation, "LinearisedLoop", lambda *x: passes.append(1) or linearise(*x))
    for result, wanted in zip(function(graphs, mode=None)(*data()), expected, strict=True):
        np.testing.assert_allclose(result, wanted)
    assert len(passes) == 1
    np.testing.assert_allclose(pickle.loads(pickle.dumps(function(graphs)))(*data())[0], expected[0])


def test_one_recurrence_feeds_another_and_itself():
    inner = run_of()
    outer = nn.Recurrence(plain, begun, inner.outputs, first=inner.hidden[:, -1], system=SYSTEM)
    again = pytensor.graph.graph_replace(inner.outputs, {INPUTS: INPUTS[:, ::-1]})
    moved, cost = Moved(data()), (outer.outputs * again).sum()
    moved.check([cost], [moved.slope(cost)])


@pytest.mark.parametrize(
    ("systems", "cause"), [([0, 3, 0, 0, 0], "from 0 to 2"), ([0, 1], "5 windows, but 2")]
)
def test_system_indices_that_do_not_fit_are_named(systems, cause):
    with pytest.raises(InputError, match=cause):
        function(run_of().outputs)(*data()[:2], systems)
