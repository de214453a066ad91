import numpy as np
import pytensor.tensor as pt
import pytest
from scipy.integrate import solve_ivp

from ftrnn import InputError, nn

FORCE = np.sin(np.arange(20))[None, :, None]


def pendulum(angle, spin, force, length, friction):
    return {"angle": spin, "spin": force - 9.81 / length * np.sin(angle) - friction * spin}


def swinging(**changes):
    constants = {"length": nn.Constant(2.0, positive=True, per_system=True), "friction": nn.Constant(0.3)}
    options = {"rates": pendulum, "constants": constants, "start": {"angle": 1, "spin": 0}, "step": 0.2}
    return nn.Equations(**options | changes)


def run(cell, first=None):
    inputs = pt.dtensor3()
    outputs = nn.Recurrence(cell.step, cell.start, inputs, first=first).outputs
    return outputs.eval({inputs: FORCE}, mode="FAST_COMPILE")[0]


@pytest.fixture(scope="module")
def exact():
    states = [[1, 0]]
    for force in FORCE.ravel():
        slopes = lambda _, x, force=force: [*pendulum(*x, force, 2.0, 0.3).values()]  # noqa: E731
        states.append(solve_ivp(slopes, (0, 0.2), states[-1], rtol=1e-11, atol=1e-12).y[:, -1])
    return np.array(states)


def test_substeps_approach_scipys_solution_at_the_fourth_order(exact):
    cells = (swinging(substeps=n).cell(["force"], ["angle", "spin"], simulator=True) for n in (1, 2))
    coarse, fine = (np.abs(run(cell, exact[:1]) - exact[1:]).max() for cell in cells)
    assert fine < 3e-4
    assert coarse / fine == pytest.approx(16, rel=0.15)


def test_a_sensors_outputs_are_formulas_of_the_state_before_each_input(exact):
    equations = swinging(outputs={"height": lambda angle, length: -length * pt.cos(angle), "push": "force"})
    expected = np.column_stack([-2 * np.cos(exact[:-1, 0]), exact[:-1, 1], FORCE.ravel()])
    np.testing.assert_allclose(
        run(equations.cell(["force"], ["height", "spin", "push"])), expected, atol=5e-3
    )


def test_a_state_stops_at_its_bounds_and_leaves_them_again():
    tank = nn.Equations(lambda force: {"level": force}, {}, start={"level": 0}, bounds={"level": (0, 1)})
    expected = [0.0]
    for force in FORCE.ravel()[:-1]:
        expected.append(np.clip(expected[-1] + force, 0, 1))
    np.testing.assert_allclose(run(tank.cell(["force"], ["level"])).ravel(), expected, atol=1e-9)


def test_a_learned_term_starts_at_zero_and_adds_to_its_rates_only():
    term = nn.LearnedTerm({"force": (-1, 1)}, {"b": 0.5}, units=2)
    cell = nn.Equations(lambda: {"a": 1, "b": 0}, {}, start={"a": 0, "b": 0}, learned=term)
    cell = cell.cell(["force"], ["a", "b"])
    np.testing.assert_allclose(run(cell), np.outer(np.arange(20), [1, 0]), atol=1e-12)
    cell.parameters[-1].set_value(np.array([2.0]))
    np.testing.assert_allclose(run(cell), np.outer(np.arange(20), [1, 1]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rates": lambda angel: {}}, '"angel" is needed for the rates, but is none of: length, friction'),
        ({"rates": lambda spin: {"angle": spin}}, "rates for angle, but the states are angle, spin"),
        ({"rates": lambda spin: [spin, 0]}, "must be a dict"),
        ({"start": {}}, "no states"),
        ({"start": {"angle": "tilt", "spin": 0}}, '"tilt" is needed for the start of "angle"'),
        ({"constants": {"force": 1}}, '"force" names more than one'),
        ({"constants": {"length": "2"}}, "must be an nn.Constant or a number"),
        ({"bounds": {"height": (0, 1)}}, '`bounds` has "height"'),
        ({"bounds": {"angle": (1, 0)}}, "lower one first"),
        ({"learned": nn.LearnedTerm({"wind": (0, 1)}, {"spin": 1})}, '`reads` has "wind"'),
        ({"step": 0}, "step must be a positive"),
        ({"substeps": 1000}, "substeps must be"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        run(swinging(**changes).cell(["force"], ["angle"]))


@pytest.mark.parametrize("given", [{"value": 0, "positive": True}, {"value": np.nan}, {"value": 1, "std": 0}])
def test_an_impossible_constant_is_refused(given):
    with pytest.raises(InputError, match="a constant's"):
        nn.Constant(**given)
