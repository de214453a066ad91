import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ftrnn import InputError, ModelFileError, SoftSensor, load, nn, storage
from ftrnn.optimize import Settings
from tests.cells import Gated
from tests.fleets import QUICK, heater, heaters, spring

RELEASED = Path(__file__).parent / "format-1"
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
    pd.testing.assert_frame_equal(
        load(tmp_path / "model", Gated).predict(LOG, "new"), model.predict(LOG, "new")
    )


@pytest.mark.parametrize("kind", ["soft-sensor", "simulator"])
def test_a_model_of_format_1_still_predicts_and_adapts(kind):
    model, log = load(RELEASED / f"{kind}.ftrnn"), pd.read_csv(RELEASED / f"{kind}.csv")
    expected = log.filter(like="expected ").rename(columns=lambda name: name.removeprefix("expected "))
    pd.testing.assert_frame_equal(model.predict(log, "new", interval=0.9), expected, rtol=1e-8)
    assert model.adapt({"newer": log}, jobs=1).score(log, "newer")["r2"].min() > 0.9


def paths(value, path=()):
    yield path
    if isinstance(value, dict):
        for key, item in value.items():
            yield from paths(item, (*path, key))


@pytest.mark.filterwarnings("ignore::ftrnn.DataWarning")
@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_altered_entry_is_refused_or_harmless(tmp_path, data):
    stored = storage.read(RELEASED / "soft-sensor.ftrnn")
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
