import os
import re
import shutil
import subprocess
from html import escape

import pytest

from tests.fleets import heater, stamped

pytestmark = pytest.mark.filterwarnings("ignore::ftrnn.DataWarning")
MARKUP = "</script><img src=x onerror=document.title='run'><b>{{ 6 * 7 }}"
CHROMIUM = shutil.which("chromium")
# It zooms the upper plot, and writes down what both plots then show.
PROBE = """<script>
Plotly.relayout("series", { "xaxis.range": ["2024-01-10", "2024-01-12"] }).then(() => {
  const [series, trend] = ["series", "trend"].map(byId);
  const shown = [series.data[0].x[30], series.data[0].y[30].toFixed(3), series.layout.shapes[0].x0];
  document.body.dataset.shown = [...shown, ...trend.layout.xaxis.range].join("|");
});
</script>"""


@pytest.fixture
def reported(sensor, tmp_path):
    log = stamped(heater(1.4, 720, 1))
    log.loc[480:, "heat"] *= 0.7
    model = sensor.rename("b", MARKUP).with_reading(time_column="time", resample="1h")
    found = model.monitor({"a": stamped(heater(1.0, 720, 2)), MARKUP: log, "c": log.assign(heat=None)})
    found.report(tmp_path / "report.html")
    return found, log, tmp_path / "report.html"


def test_names_stay_text_in_the_page_and_in_a_notebook(reported):
    found, _, path = reported
    for page in (path.read_text("utf-8"), found._repr_html_()):
        assert "<img src=x" not in page
        assert "&lt;b&gt;{{ 6 * 7 }}" in page
        assert "heat: gain -30 % since 2024-01-21" in page


@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH")
def test_a_browser_draws_the_worst_system_on_dates_and_zooms_both_plots(reported, tmp_path):
    _, log, path = reported
    path.write_text(path.read_text("utf-8") + PROBE, "utf-8")
    quiet = "gpu", "quic", "background-networking", "component-update", "sync"
    flags = ["--headless", "--no-first-run", *(f"--disable-{x}" for x in quiet), "--virtual-time-budget=5000"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)  # root has no sandbox
    command = [CHROMIUM, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", path.as_uri()]
    environment = os.environ | {"TZ": "Asia/Tokyo"}
    page = subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment).stdout
    shown = re.search(r'<body data-shown="(.*?)"', page)[1].split("|")
    assert shown == [
        *("2024-01-02T06:00:00.000", f"{log.heat[30]:.3f}", "2024-01-21 00:00:00"),
        *("2024-01-10", "2024-01-12"),
    ]
    assert f'<h2 id="name">{escape(MARKUP, quote=False)}: changed</h2>' in page
    assert re.findall(r'<td><span class="verdict" data-verdict="(.*?)"', page) == [
        "changed",
        "no data",
        "as usual",
    ]
    assert "<title>Fleet report" in page
