"""Numbers that describe a system give it a model before its first label."""

import numpy as np
import pandas as pd
import pytest

from ftrnn import DataWarning, InputError, SoftSensor, load
from ftrnn.data import ReadOptions
from ftrnn.data.descriptors import descriptor_table
from ftrnn.fleet.model.descriptors import Regression
from tests.fleets import NOISE, QUICK, heater

pytestmark = pytest.mark.filterwarnings("ignore:.*was fitted on")
GAINS = {"a": 1.0, "b": 1.2, "c": 1.4, "d": 1.7, "e": 2.0, "new": 1.9}
UNITS = pd.DataFrame(
    {"unit": [*GAINS], "paint": [3, 9, 1, 7, 4, 8], "rating": [50 * x for x in GAINS.values()]}
)
FLEET = {name: heater(GAINS[name], 300, at) for at, name in enumerate("abcde")}
TEST = heater(1.9, 500, 9)


def estimator():
    return SoftSensor(["power", "wind"], ["heat"], **{**QUICK, "hidden": 6})


def error(model, system="new", log=TEST):
    return model.score(log, system)["rmse"].item()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("described") / "model"
    estimator().fit(FLEET, descriptors=UNITS[:5], jobs=1).save(path)
    return path


def test_a_row_alone_gives_a_model_with_bands_and_changes_no_other(saved):
    model = load(saved).adapt(descriptors=UNITS)
    assert model.adapted_ == ["new"]
    assert dict(model.describe())["descriptors"] == "paint (no help), rating"
    assert error(model) < 2 * NOISE < 0.2 * error(model, "c")
    bands = model.predict(TEST, "new", interval=0.9)
    assert 0.7 < TEST.heat.between(bands.heat_lower, bands.heat_upper).mean() < 0.999
    pd.testing.assert_frame_equal(model.predict(TEST, "a"), load(saved).predict(TEST, "a"), check_exact=True)


def test_the_row_is_remembered_and_serves_where_the_labels_say_nothing(saved, tmp_path):
    idle = heater(0.0, 40, 1)  # without power, its gain cannot be seen
    few = {"new": idle.assign(power=0.0, heat=idle.heat + 2 * 1.9)}
    load(saved).adapt(descriptors=UNITS).save(tmp_path / "model")
    described = error(load(tmp_path / "model").adapt(few, jobs=1))
    assert described == pytest.approx(error(load(saved).adapt(few, descriptors=UNITS, jobs=1)))
    assert described < min(2 * NOISE, error(load(saved).adapt(few, jobs=1)))


def test_many_labels_overrule_a_wrong_row(saved):
    model = load(saved).adapt({"new": heater(1.1, 600, 1)}, descriptors=UNITS, jobs=1)
    assert error(model, log=heater(1.1, 500, 9)) < 1.5 * NOISE


def test_useless_descriptors_change_nothing(saved):
    few = {"new": heater(1.9, 30, 1)}
    with pytest.warns(DataWarning, match="tell nothing"):
        model = estimator().fit(FLEET, descriptors=UNITS[["unit", "paint"]], jobs=1)
    assert error(model.adapt(few, jobs=1)) == pytest.approx(error(load(saved).adapt(few, jobs=1)))


def test_level_and_size_follow_the_rating():
    def sized(rating, seed):
        log = heater(1.0, 300, seed)
        return log.assign(heat=100 * rating + np.exp(rating / 4) * log.heat)

    ratings = pd.DataFrame({"rating": [1, 2, 3, 5, 6, 4]}, [*GAINS])
    logs = {name: sized(ratings.rating[name], at) for at, name in enumerate("abcde")}
    model = estimator().fit(logs, descriptors=ratings, jobs=1)
    assert model.score(sized(4, 9), "new")["r2"].item() > 0.9


def first_miss(points, values):
    """What a refit on the others fails to predict of the first value, which is 2."""
    kernel = np.outer(points, points) + 10 * np.exp(-((points[:, None] - points) ** 2) / 18) + 1e6
    return 2 - kernel[0, 1:] @ np.linalg.solve(kernel[1:, 1:] + 1e-4 * np.eye(len(points) - 1), values[1:])


def test_the_regression_leaves_sources_out_as_refitting_does_and_seldom_takes_up_noise():
    rng = np.random.default_rng(0)
    lengths = np.linspace(0.5, 0.9, 6)[:, None]
    fitted = Regression.fit(lengths, 1 / lengths, 1 / lengths)
    assert fitted(np.array([0.65])) == pytest.approx(1 / 0.65, rel=0.01)
    assert fitted.misses[0] == pytest.approx(first_miss(fitted.points[:, 0], 1 / lengths), rel=1e-3)
    draws = rng.standard_normal((60, 2, 6, 1))
    assert np.mean([Regression.fit(x, y, y).scale.any() for x, y in draws]) < 0.2


def test_a_source_that_is_tried_leaves_no_trace_in_the_misses_of_the_others():
    lengths = np.linspace(0.5, 0.9, 6)[:, None]
    values = 1 / lengths
    fitted, moved = Regression.fit(lengths, values, values), values + np.eye(6)[2][:, None]
    assert fitted.misses_without(2, moved) == pytest.approx(fitted.misses_without(2, values))
    points, kept = np.delete(fitted.points, 2), np.delete(values, 2)
    assert fitted.misses_without(2, values)[0] == pytest.approx(first_miss(points, kept), rel=1e-3)


def test_a_trend_is_taken_up_from_four_unevenly_spaced_sources():
    rng, celsius = np.random.default_rng(0), np.array([[25.0], [10], [0], [-10]])
    draws = np.exp(-celsius / 12) * np.ones(20) + 0.25 * rng.standard_normal((20, 4, 20))
    assert all(Regression.fit(celsius, y, y).scale.any() for y in draws)


def test_the_commands_take_a_file_as_a_spreadsheet_saves_it(ftrnn, saved, tmp_path):
    (units := tmp_path / "units.csv").write_text(
        "Our units\nSite: North\nRevision: 3\n\nName;RATING;Paint\nnew ;95,0;8\n\n"
    )
    assert "system new: 0 labels" in ftrnn("adapt", saved, "--descriptors", units, "-o", tmp_path / "new").out
    assert error(load(tmp_path / "new")) == error(load(saved).adapt(descriptors=UNITS))
    assert "give a log, or --descriptors" in ftrnn("adapt", saved, "-o", tmp_path / "none").err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,1\nb,2\n", "needs a header"),
        ("unit,size\na,1\na,2\n", 'several rows for "a"'),
        ("unit,size,size\na,1,2\n", "two columns of one name"),
        ("unit,size\na,1\nb,\nc,3\n", "line 3"),
        ("unit,size\na,1\nb,large\n", '"large"'),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    (path := tmp_path / "units.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        descriptor_table(path, ReadOptions())


def test_what_is_missing_is_named(sensor, saved):
    with pytest.raises(InputError, match="no row for e"):
        estimator().fit(FLEET, descriptors=UNITS[:4])
    with pytest.raises(InputError, match="fitted without descriptors"):
        sensor.adapt(descriptors=UNITS)
    with pytest.raises(InputError, match='no column "rating"'):
        load(saved).adapt(descriptors=UNITS[["unit", "paint"]])
    with pytest.warns(DataWarning, match="no row for other"):
        load(saved).adapt({"other": TEST}, descriptors=UNITS, jobs=1)


@pytest.mark.parametrize("rating", [0.095, 95_000])
def test_a_descriptor_on_another_scale_draws_a_warning_and_an_honest_error(saved, rating):
    with pytest.warns(DataWarning, match=f'"rating" is {rating} for new, far outside the sources. 50 to 100'):
        model = load(saved).adapt(descriptors=UNITS[5:].assign(rating=rating))
    assert 1 / 3 < model.expected_errors().rmse["new"].item() / error(model) < 3
