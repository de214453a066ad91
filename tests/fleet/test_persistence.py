import copy
import lzma
import pickle
import pickletools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ftrnn import InputError, ModelFileError, SoftSensor, load, nn, storage
from ftrnn.fleet.model import default_noise, defaults
from ftrnn.fleet.use.stream import Stream
from ftrnn.optimize import Settings
from tests.cells import Gated
from tests.fleets import QUICK, heater, heaters, spring

HERE = Path(__file__).parent
FORMATS = ["format-1", "format-2"]
LOG = heater(1.4, 50, 9)


def test_a_loaded_model_predicts_and_adapts_exactly_as_before(sensor, simulator, tmp_path):
    for model, log in ((sensor, LOG), (simulator, spring(1.2, 50, 9))):
        model.save(tmp_path / "model")
        loaded = load(tmp_path / "model")
        assert (loaded.get_params(), loaded.describe()) == (model.get_params(), model.describe())
        first, second = (
            x.adapt({"new": log}, jobs=1).predict(log, "new", interval=0.8) for x in (model, loaded)
        )
        pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_options_given_as_objects_or_numpy_values_are_saved(tmp_path):
    options = {"architecture": nn.Architecture(readout=nn.Factored(1)), "optimizer": Settings(cg_steps=3)}
    options |= {**QUICK, "updates": np.int64(1)}
    SoftSensor(pd.Index(["power"]), "heat", **options).fit(LOG, jobs=1).save(tmp_path / "model")
    assert load(tmp_path / "model").get_params().items() >= options.items()


def test_a_users_cell_loads_only_with_its_code(tmp_path):
    model = SoftSensor(["power", "wind"], ["heat"], architecture=Gated, **QUICK).fit(heaters(), jobs=1)
    model.adapt({"new": LOG}, jobs=1).save(tmp_path / "model")
    with pytest.raises(ModelFileError, match="architecture="):
        load(tmp_path / "model")
    for opened in (load(tmp_path / "model", Gated), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(opened.predict(LOG, "new"), model.predict(LOG, "new"))


def sample(folder, kind, suffix):
    path = HERE / folder / f"{kind}.{suffix}"
    return load(path) if suffix == "ftrnn" else pickle.loads(path.read_bytes()), pd.read_csv(
        path.with_suffix(".csv")
    )


@pytest.mark.parametrize("suffix", ["ftrnn", "pickle"])
@pytest.mark.parametrize("kind", ["soft-sensor", "simulator"])
@pytest.mark.parametrize("folder", FORMATS)
def test_a_saved_model_of_each_format_opens_whole_and_predicts_as_before(folder, kind, suffix, tmp_path):
    model, log = sample(folder, kind, suffix)
    expected = log.filter(like="expected ").rename(columns=lambda name: name.removeprefix("expected "))
    model.save(tmp_path / "again")
    for opened in (model, load(tmp_path / "again")):
        pd.testing.assert_frame_equal(opened.predict(log, "new", interval=0.9), expected, rtol=1e-8)
        assert (opened.systems_, opened.updates, len(opened.history_) > 20) == ([*"abc", "new"], 25, True)
    assert storage.read(tmp_path / "again").description["sources"] == [*"abc"]
    assert model.adapt({"newer": log}, jobs=1).score(log, "newer")["r2"].min() > 0.9


def test_a_saved_model_with_every_extension_predicts_as_before_and_tracks_as_well():
    model, log = sample("format-2", "extended", "ftrnn")
    extensions = storage.read(HERE / "format-2" / "extended.ftrnn").description["extensions"]
    assert extensions == ["units", "linear states", "descriptors", "noise model"]
    np.testing.assert_allclose(model.predict(log, "new", interval=0.9), log.filter(like="new: "), rtol=1e-7)
    [output], before = model.columns().outputs, log.filter(like="c: ").iloc[:, 0]
    errors = [np.std(x - log[output]) for x in (model.predict(log, "c", track=True)[output], before)]
    assert errors[0] < 1.05 * errors[1]


@pytest.mark.parametrize("kind", ["soft-sensor", "simulator"])
@pytest.mark.parametrize("way", ["free", "bands", "tracked", "delayed"])
def test_a_stream_that_a_release_pickled_goes_on(kind, way):
    """Each has stepped 20 rows of a log, and comes with what that release gave for the rest."""
    content, expected = pickle.loads(lzma.decompress((HERE / "format-2" / "streams.xz").read_bytes()))[
        kind, way
    ]
    stream, log = pickle.loads(content), pd.read_csv(HERE / "format-2" / f"{kind}.csv")
    found, expected = (
        pd.DataFrame([stream.step(row) for row in log[20:].to_dict("records")]),
        pd.DataFrame(expected),
    )
    if way in ("free", "bands"):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-8)
        return
    # Tracking may improve, so it has only to go on from the same estimate. A new stream would be further off.
    lead, outputs = int(kind == "simulator"), [x for x in expected if x in log]
    fresh = Stream(stream._system, None, None, True, 3 * (way == "delayed"))
    afresh = pd.DataFrame([fresh.step(row) for row in log[20:].to_dict("records")])
    gaps = [(x - expected)[outputs][3 * lead : 6].abs().mean().mean() for x in (found, afresh)]
    assert gaps[0] < 0.05 * gaps[1]
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_a_pickled_stream_holds_the_modes_that_it_tracks(monkeypatch):
    """Those of a default noise model are eigenvectors, whose signs differ between machines."""
    model, log = sample("format-2", "soft-sensor", "ftrnn")
    stream, rows, modes = (
        model.stream("new", track=True),
        log.to_dict("records"),
        default_noise.principal_modes,
    )
    for row in rows[:20]:
        stream.step(row)
    content = pickle.dumps(stream)
    monkeypatch.setattr(default_noise, "principal_modes", lambda *arguments: -modes(*arguments))
    assert pickle.loads(content).step(rows[20]) == stream.step(rows[20])


def test_other_objects_pickled_by_the_first_release_load():
    unfitted, jacobians = pickle.loads((HERE / "format-1" / "others.pickle").read_bytes())
    assert unfitted.get_params() == SoftSensor(["a"], ["b"], hidden=3).get_params()
    simulator, _ = sample("format-1", "simulator", "ftrnn")
    np.testing.assert_allclose(
        jacobians.B, simulator.stream([0.1, 0.2], "new").jacobians([0.5]).B, atol=1e-12
    )


@pytest.mark.parametrize("folder", FORMATS)
def test_a_saved_model_does_not_depend_on_todays_grids(folder, monkeypatch):
    def adapted():
        model, log = sample(folder, "simulator", "ftrnn")
        return model.adapt({"newer": log}, jobs=1).predict(log, "newer", interval=0.9)

    before = adapted()
    for name in ("PULLS", "ISOTROPIES", "TRIAL_COUNTS", "TRIAL_SPACINGS", "LEVELS", "HORIZONS"):
        monkeypatch.setattr(defaults, name, getattr(defaults, name)[1:])
    pd.testing.assert_frame_equal(adapted(), before, check_exact=True)


def test_a_pickle_names_no_private_class_and_keeps_changed_options(sensor):
    content = pickle.dumps(sensor.set_params(hidden=99))
    texts = {text for _, text, _ in pickletools.genops(content) if isinstance(text, str)}
    assert {text for text in texts if text.startswith(("ftrnn", "pandas"))} == {"ftrnn.fleet.estimators"}
    assert (pickle.loads(content).hidden, pickle.loads(content).chosen_["hidden"]) == (99, 4)


def test_a_model_with_an_extension_of_a_later_release_is_refused(tmp_path):
    stored = storage.read(HERE / "format-2" / "simulator.ftrnn")
    storage.write(
        tmp_path / "model", replace(stored, description={**stored.description, "extensions": ["gears"]})
    )
    with pytest.raises(ModelFileError, match="gears, which needs a later ftrnn"):
        load(tmp_path / "model")


def test_every_system_has_a_covariance_that_its_draws_follow(sensor, tmp_path):
    sensor.adapt({"few": LOG[:15], "more": LOG}, jobs=1).save(tmp_path / "model")
    arrays = storage.read(tmp_path / "model").arrays
    covariances, draws = arrays["posterior/covariances"], arrays["systems/deviations"][3:]
    assert arrays["posterior/systems"].tolist() == [0, 1, 2, 3, 4]
    whitened = np.linalg.solve(np.linalg.cholesky(covariances[3:]), draws.swapaxes(-1, -2))
    assert whitened.std() == pytest.approx(1, abs=0.25)


def paths(value, path=()):
    yield path
    if isinstance(value, dict):
        for key, item in value.items():
            yield from paths(item, (*path, key))


@pytest.mark.filterwarnings("ignore::ftrnn.DataWarning")
@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_altered_entry_is_refused_or_harmless(tmp_path, data):
    stored = storage.read(HERE / data.draw(st.sampled_from(FORMATS)) / "soft-sensor.ftrnn")
    description, arrays = copy.deepcopy(stored.description), dict(stored.arrays)
    if data.draw(st.booleans()):
        *parents, key = data.draw(st.sampled_from(list(paths(description))[1:]))
        holder = description
        for parent in parents:
            holder = holder[parent]
        absurd = {"kind": "factored", "rank": 10**9}
        holder[key] = data.draw(st.sampled_from([None, -1, 10**12, 0.5, "x", [], ["a", "a"], {}, absurd]))
    else:
        name = data.draw(st.sampled_from(sorted(arrays)))
        arrays[name] = data.draw(
            st.sampled_from([arrays[name][:-1], arrays[name][None], arrays[name] * np.nan])
        )
    storage.write(tmp_path / "model", replace(stored, description=description, arrays=arrays))
    try:
        model = load(tmp_path / "model")
        model.describe()
        predicted = model.predict(LOG, "a", interval=0.9)
    except InputError:
        return
    assert np.isfinite(predicted).all(axis=None)
