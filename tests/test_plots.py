import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ftrnn import plots
from ftrnn.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
NAME = r"$\nosuchcommand{<b>$"  # fails to draw if it is taken for mathtext


def drawn(figure, tmp_path):
    plots.save_figure(figure, tmp_path / "figure.png")
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")
    return figure.axes


def line(axes, label):
    return next(line for line in axes.lines if line.get_label() == label)


def test_history_marks_the_best_validation_on_a_log_scale(tmp_path):
    table = pd.DataFrame(
        {"member": 0, "update": range(4), "training": [4, 3, 2, 1], "validation": [5, None, 2, 3]}
    )
    [axes] = drawn(plots.history(table), tmp_path)
    assert axes.get_yscale() == "log"
    assert line(axes, "best").get_xydata().tolist() == [[2, 2]]
    assert not drawn(plots.history(table[:0]), tmp_path)[0].lines


def test_prediction_shows_the_band_and_residuals_only_where_measured(tmp_path):
    y = np.linspace(0, 1, 100)
    predicted = pd.DataFrame({NAME: y, f"{NAME}_lower": y - 1, f"{NAME}_upper": y + 2, "x_lower": y})
    top, residuals, other = drawn(plots.prediction(predicted, pd.DataFrame({NAME: y + 0.5})), tmp_path)
    assert (top.get_ylabel(), other.get_ylabel()) == (NAME, "x_lower")
    assert_allclose(residuals.lines[0].get_ydata(), 0.5)
    assert_allclose(residuals.collections[0].get_paths()[0].get_extents().intervaly, [-1, 2])


def test_a_long_prediction_is_thinned_and_keeps_its_spikes(tmp_path):
    predicted = pd.DataFrame(
        {"y": np.zeros(100_000)}, pd.date_range("2024", periods=100_000, freq="s", tz="UTC")
    )
    predicted.iloc[[12_345, 54_321, 70_000], 0] = [7, -3, np.inf]
    [axes] = drawn(plots.prediction(predicted), tmp_path)
    y = line(axes, "predicted").get_ydata()
    assert (len(y) <= 4000, y.min(), y.max()) == (True, -3, 7)


def test_a_label_without_neighbours_is_drawn_as_a_dot():
    measured = pd.DataFrame({"y": [np.nan, 5, np.nan, 1, 2, 3]})
    axes = plots.prediction(pd.DataFrame({"y": np.zeros(6)}), measured).axes[0]
    assert [dot for dots in axes.lines if dots.get_marker() == "." for dot in dots.get_ydata()] == [5]


def test_a_diverged_model_does_not_flatten_a_comparison(tmp_path):
    rmse = np.array([2, 1, 1e9, np.nan])
    table = pd.DataFrame(
        {"model": [NAME, *"bcd"], "output": NAME, "rmse": rmse, "low": rmse, "high": 1.1 * rmse}
    )
    [axes] = drawn(plots.comparison(table), tmp_path)
    assert [bar.get_width() for bar in axes.patches[:2]] == [2, 1]
    assert axes.get_xlim()[1] < 5
    assert [text.get_text() for text in axes.texts] == ["2", "1", "1e+09 (off scale)", "no result"]


def test_similarity_has_models_down_and_data_across(tmp_path):
    matrix = pd.DataFrame([[1e-3, 2, np.nan], [3, 4, 5]], index=[NAME, "b"], columns=[NAME, "b", "c"])
    axes = drawn(plots.similarity(matrix), tmp_path)[0]
    assert (axes.get_ylabel(), axes.get_xlabel()) == ("model of", "data of")
    assert {text.get_position(): text.get_text() for text in axes.texts}[1, 0] == "2"


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.png"):
        plots.check_figure_path(tmp_path / "figure.docx")


def test_importing_leaves_pyplot_alone():
    code = "import sys, ftrnn.plots; print('matplotlib.pyplot' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize("rows", [100, 20_000])
def test_lines_and_bands_break_at_a_gap_in_time(rows):
    index = pd.date_range("2024", periods=2 * rows, freq="h").delete(slice(rows // 2, 3 * rows // 2))
    [axes] = plots.prediction(pd.DataFrame({"y": 0.0, "y_lower": -1.0, "y_upper": 1.0}, index)).axes
    x, y = line(axes, "predicted").get_xydata().T
    assert np.diff(x)[~np.isnan(np.diff(y))].max() < 1
    assert len(axes.collections[0].get_paths()) == 2


def test_a_tracked_prediction_marks_readings_and_now(tmp_path):
    measured = pd.DataFrame({"y": np.where(np.isin(np.arange(50), [0, 10, 20, 30]), 1.0, np.nan)})
    top, _ = drawn(plots.prediction(measured.fillna(0), measured, tracked=True), tmp_path)
    assert np.flatnonzero(np.isfinite(line(top, "reading").get_ydata())).tolist() == [0, 10, 20, 30]
    assert line(top, "now").get_xdata()[0] == 30


def test_monitoring_marks_since_when_a_system_has_changed(tmp_path):
    table = pd.DataFrame(
        {"alarm": [True, False], "since": [16, None], "output": NAME, "verdict": "v"}, [NAME, "b"]
    )
    own = pd.DataFrame({"row": [0, 16, 32], "ratio": [0, 3, np.inf], "evidence": [0, 1, 2], "outside": False})
    changed, _, sound, _ = drawn(plots.monitoring(table, pd.concat({NAME: own, "b": own})), tmp_path)
    assert line(changed, "since").get_xdata()[0] == 16
    assert "since" not in [x.get_label() for x in sound.lines]
