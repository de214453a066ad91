"""A fit is judged as it is used, hedges between close settings, and has bands that follow the level."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from ftrnn import SoftSensor, load
from ftrnn.data.record import Record
from ftrnn.data.scaling import Scaling, Scalings
from ftrnn.data.splits import FOLDS, LATEST, block_folds
from ftrnn.fleet.learn import trainer
from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.padding import largest, padded
from ftrnn.fleet.learn.training import Task, free_run_errors, train
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.dynamics import Dynamics
from ftrnn.fleet.model.hyperparameters import Hyperparameters
from ftrnn.fleet.model.kinds import SENSOR, SIMULATOR
from ftrnn.fleet.model.network import Ensemble, NetworkSpec
from tests.fleets import NOISE, QUICK, heater


def record_of(*lengths):
    rows = np.zeros((sum(lengths), 1))
    return Record(rows, rows, np.cumsum([0, *lengths]), np.zeros(len(lengths), int))


def test_the_pilots_fold_is_the_last_fifth_of_the_labels():
    record = record_of(6000)
    record.outputs[5000:] = np.nan
    np.testing.assert_array_equal(block_folds(record, 200) == LATEST, np.arange(6000) >= 4000)


@pytest.mark.parametrize("lengths", [[500] * 5, [470] * 11, [950] * 5 + [250], [30] * 70])
def test_short_recordings_are_held_out_whole_and_no_fold_is_empty(lengths):
    folds = block_folds(record := record_of(*lengths), 200)
    assert set(np.flatnonzero(np.diff(folds)) + 1) <= set(record.bounds)
    assert set(folds) == set(range(FOLDS))
    assert folds[-1] == LATEST


@pytest.mark.parametrize(
    ("kind", "name"), [(SENSOR, "default"), (SENSOR, "tensor"), (SIMULATOR, "default"), (SIMULATOR, "ftrnn")]
)
def test_a_padded_member_computes_what_it_did(kind, name):
    rng, spec = np.random.default_rng(0), NetworkSpec(kind.architecture(name), kind, 2, 2)
    small, signals = Hyperparameters(3, 8, 4, 0, 1, 1), 2 * (kind is SENSOR)
    whole = spec.sized(largest([small, replace(small, hidden=5, factored=name == "default")]), signals)
    weights = Ensemble.of(spec.sized(small).build(2, rng).parameters)
    weights = replace(weights, arrays=tuple(x + 0.2 * rng.standard_normal(x.shape) for x in weights.arrays))
    inputs = rng.standard_normal((2, 6, 2 + signals))

    def run(spec, weights):
        given = inputs[..., : spec.inputs + spec.signals]
        scalings = Scalings(*(Scaling(np.zeros(x), np.ones(x)) for x in (given.shape[2], 2)))
        dynamics = Dynamics(replace(spec, inputs=given.shape[2], signals=0), scalings, weights)
        return dynamics.run_each(weights.own, given[:, 0], given)

    grown = padded(weights, spec.sized(small), whole)
    np.testing.assert_allclose(run(whole, grown), run(spec.sized(small), weights), atol=1e-12)


def test_a_slow_state_is_not_taken_to_tell_the_time():
    """The output drifts of itself, and so do the inputs. Their slow means would fit that drift."""
    rng, rows = np.random.default_rng(0), 15_000
    walks = lfilter([0.01], [1, -0.9999], rng.standard_normal((rows, 7)), 0)
    inputs = rng.standard_normal((rows, 6)) * 3 + walks[:, :6]
    outputs = (0.3 * inputs[:, 0] + walks[:, 6])[:, None]
    record = Record(inputs, outputs, np.array([0, rows]), np.zeros(1, int))
    assert Dataset.of(record, {"one": 1.0}, SENSOR).linear_fit.memory() <= 300


def test_sources_that_drift_are_predicted_from_their_recent_labels(monkeypatch):
    def drifting(gain, seed):
        log = heater(gain, 2200, seed)
        return log.assign(heat=log.heat + (gain - 1.5) * log.index / 2000)

    def error():
        model = SoftSensor(["power", "wind"], ["heat"], **QUICK)
        model.fit({name: x[:2000] for name, x in logs.items()}, jobs=1)
        return model.score({name: x[2000:] for name, x in logs.items()})["rmse"].mean()

    logs = {"a": drifting(1.0, 0), "b": drifting(2.0, 1)}
    recent = error()
    monkeypatch.setattr(defaults, "FORGETTING", (0.0,))
    assert recent < 0.7 * error()


def test_a_noisy_output_does_not_drown_a_precise_one():
    """A new system's gain shows in both, and its few labels of the precise one must decide it."""

    def both(gain, rows, seed):
        log = heater(gain, rows, seed)
        return log.assign(rough=log.heat + np.random.default_rng(seed + 9).standard_normal(rows))

    model = SoftSensor(["power", "wind"], ["heat", "rough"], **QUICK)
    model.fit({str(gain): both(gain, 600, at) for at, gain in enumerate((1.0, 1.4, 2.0))}, jobs=1)
    weights = model._model.output_weights
    assert weights[0] / weights[1] == pytest.approx(SENSOR.most_output_weight)
    model.adapt({"new": both(1.7, 40, 5)}, jobs=1)
    found, expected = model.score(both(1.7, 600, 6), "new")["rmse"], model.expected_errors()["rmse"]["new"]
    assert found["heat"] < 2.5 * NOISE
    np.testing.assert_allclose(found, expected, rtol=0.6)


def solar(days, seed):
    rng, hours = np.random.default_rng(seed), np.arange(24 * days)
    sun = (800 * np.sin(2 * np.pi * (hours - 6) / 24)).clip(0) * rng.uniform(0.4, 1, days).repeat(24)
    return pd.DataFrame(
        {"sun": sun, "power": sun / 200 + (0.01 + sun / 2000) * rng.standard_normal(len(sun))}
    )


@pytest.fixture(scope="module")
def array(tmp_path_factory):
    path = tmp_path_factory.mktemp("solar") / "model"
    SoftSensor(["sun"], ["power"], **{**QUICK, "members": 5}).fit(solar(60, 0), jobs=1).save(path)
    return load(path)


@pytest.mark.parametrize("track", [False, True])
def test_bands_hold_their_share_by_night_and_in_bright_sun(array, track):
    log = solar(100, 1)
    bands = array.predict(log, interval=0.9, track=track)
    inside = log.power.between(bands.power_lower, bands.power_upper)
    assert 0.8 < inside[log.sun > 450].mean() < 0.97
    assert 0.8 < inside[log.sun < 1].mean() < 0.99
    stream = array.stream(interval=0.9, track=track)
    rows = (log if track else log[["sun"]])[:30].to_dict("records")
    np.testing.assert_allclose(pd.DataFrame(map(stream.step, rows)), bands[:30], atol=1e-9)


def test_tracked_bands_allow_for_a_days_correction_that_lingers_at_night(array):
    log = solar(40, 1)
    log["power"] += (log.sun > 0) * np.random.default_rng(2).normal(0, 0.1, 40).repeat(24)
    bands = array.predict(log, interval=0.9, track=True)
    evening = log.index % 24 == 19
    assert log.power.between(bands.power_lower, bands.power_upper)[evening].mean() > 0.8


def errors_by_frame(inputs, outputs, frames):
    """Of one network, when it is judged as if it had these windows and warm-ups."""
    record = Record(inputs[:, None], outputs[:, None], np.array([0, len(inputs)]), np.zeros(1, int))
    data, chosen = Dataset.of(record, {"a": 1.0}, SENSOR), Hyperparameters(6, 48, 96, 1e-6, 1, 1)
    spec, task = NetworkSpec(SENSOR.architecture("default"), SENSOR, 1, 1), Task(chosen, LATEST, (0,), 40)
    dynamics = data.dynamics(spec, chosen, train(spec, data, task).weights)
    tasks = (replace(task, hyperparameters=replace(chosen, window=x, warmup=y)) for x, y in frames)
    return [free_run_errors(dynamics, data, x)[0].item() for x in tasks]


def test_a_window_that_is_too_short_to_settle_counts_against_a_pilot():
    force = np.random.default_rng(0).standard_normal(3000)
    short, long, longer = errors_by_frame(
        force, lfilter([1], [1, -1.6, 0.9], force), [(16, 8), (144, 144), (432, 216)]
    )
    assert short > 1.5 * long
    assert long == pytest.approx(longer, rel=0.02)


def test_all_windows_are_judged_on_the_same_sample_of_a_long_log(monkeypatch):
    monkeypatch.setattr(defaults, "FREE_RUN_STEPS", 1500)
    signal, noise = np.random.default_rng(0).standard_normal((2, 6000))
    louder = noise * np.geomspace(1e-8, 10, 6000)
    short, long = errors_by_frame(signal, signal + louder, [(48, 96), (432, 216)])
    assert short == pytest.approx(long, rel=0.01)


def test_the_best_window_is_tried_with_linear_states_and_without(monkeypatch):
    pilots, log = [], heater(1, 3000, 0)
    monkeypatch.setattr(trainer, "train", lambda *job: pilots.append(job[2].hyperparameters) or train(*job))
    log["heat"] += 10 * log["wind"].ewm(com=100, adjust=False).mean()
    model = SoftSensor(["power", "wind"], ["heat"], hidden=4, l2=1e-5, members=1, updates=10).fit(log, jobs=1)
    assert {x.memory > 0 for x in pilots if x.window == model.chosen_["window"]} == {False, True}


def test_a_worker_judges_a_pilot_as_the_caller_does():
    force = np.random.default_rng(0).standard_normal((1000, 1))
    record = Record(force, lfilter([1], [1, -1.6, 0.9], force, 0), np.array([0, 1000]), np.zeros(1, int))
    data, spec = (
        Dataset.of(record, {"a": 1.0}, SENSOR),
        NetworkSpec(SENSOR.architecture("default"), SENSOR, 1, 1),
    )
    task = Task(Hyperparameters(6, 16, 8, 1e-6, 1, 1), LATEST, (0,), 10)
    sent = pickle.loads(pickle.dumps(data))
    assert train(spec, sent, task).errors == train(spec, data, task).errors
