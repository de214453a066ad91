import numpy as np
import pandas as pd
import pytest
from gymnasium.envs.classic_control import CartPoleEnv, Continuous_MountainCarEnv

from ftrnn.data import CartPole, MountainCar, simulate
from ftrnn.errors import InputError


def with_cos_and_sin(state):
    position, velocity, angle, spin = state
    return np.array([position, velocity, np.cos(angle), np.sin(angle), spin])


@pytest.mark.parametrize("length", [0.3, 0.5, 1.0])
def test_cart_pole_steps_like_gymnasium(length):
    rng = np.random.default_rng(0)
    for state, force in zip(rng.uniform(-4, 4, (50, 4)), rng.uniform(-1, 1, 50), strict=True):
        oracle = CartPoleEnv()
        oracle.gravity, oracle.length, oracle.masspole = 9.81, length, length / 10
        oracle.total_mass, oracle.polemass_length = 1 + length / 10, length**2 / 10
        oracle.state, oracle.force_mag = state, force
        oracle.step(1)
        stepped = CartPole(length).step(with_cos_and_sin(state), np.array([force]))
        np.testing.assert_allclose(stepped, with_cos_and_sin(oracle.state), atol=1e-12)


def test_mountain_car_steps_like_gymnasium_up_to_the_left_wall():
    rng = np.random.default_rng(0)
    states = np.vstack([rng.uniform([-1.2, -0.07], [0.5, 0.07], (200, 2)), [[-1.19, -0.05], [-0.6, 0.07]]])
    throttles = np.vstack([rng.uniform(-1, 1, (200, 1)), [[-1.0], [1.0]]])
    oracle, expected = Continuous_MountainCarEnv(), []
    oracle.power = 0.001
    for state, throttle in zip(states, throttles, strict=True):
        oracle.state = state
        expected.append(oracle.step(throttle)[0])
    np.testing.assert_allclose(MountainCar().step(states, throttles), expected, atol=1e-6)


def test_mountain_car_stops_dead_at_the_right_wall():
    assert MountainCar().step(np.array([0.59, 0.05]), np.array([1.0])).tolist() == [0.6, 0.0]


@pytest.mark.parametrize(("position", "velocity", "wall"), [(0.59, 0.05, 0.6), (-1.19, -0.05, -1.2)])
def test_a_wall_without_a_stop_holds_the_position_and_leaves_the_velocity(position, velocity, wall):
    stepped = MountainCar(stops_at_walls=False).step(np.array([position, velocity]), np.array([1.0]))
    np.testing.assert_allclose(stepped, [wall, velocity + 0.001 - 0.0025 * np.cos(3 * position)])


@pytest.mark.parametrize("system", [CartPole(), MountainCar()])
def test_a_row_holds_the_state_and_the_input_that_leads_to_the_next(system):
    logs = simulate(system, 250, np.random.default_rng(0), episode_length=100)
    assert [len(log) for log in logs] == [100, 100, 50]
    for log in logs:
        states, inputs = log[list(system.states)].to_numpy(), log[list(system.inputs)].to_numpy()
        np.testing.assert_allclose(states[1:], system.step(states[:-1], inputs[:-1]), atol=1e-12)
        np.testing.assert_allclose(system.step(states[0], np.zeros(1)), states[0], atol=1e-12)  # at rest


def test_a_walk_is_clipped_and_correlated_and_iid_inputs_are_not():
    walk, iid = (
        simulate(MountainCar(), 3000, np.random.default_rng(0), policy=policy, episode_length=3000)[
            0
        ].throttle
        for policy in ("walk", "iid")
    )
    assert (walk.min(), walk.max()) == (-1, 1)
    assert walk.diff().abs().max() <= 1
    assert walk.autocorr() > 0.6
    assert abs(iid.autocorr()) < 0.1
    assert iid.std() == pytest.approx(3**-0.5, rel=0.05)


def test_noise_is_a_share_of_each_states_spread_and_leaves_the_motion_alone():
    clean, noisy = (
        pd.concat(simulate(CartPole(), 5000, np.random.default_rng(1), noise=n)) for n in (0, 0.1)
    )
    share = (noisy - clean).std() / clean.std()
    np.testing.assert_allclose(share, [0.1] * 5 + [0], rtol=0.05)


@pytest.mark.parametrize("setting", [{"policy": "bang"}, {"episode_length": 0}, {"noise": -1}])
def test_impossible_settings_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        simulate(CartPole(), 10, np.random.default_rng(0), **setting)


def test_impossible_systems_are_refused():
    with pytest.raises(InputError, match="pole_length"):
        CartPole(0)
    with pytest.raises(InputError, match="gravity"):
        MountainCar(-0.0025)
