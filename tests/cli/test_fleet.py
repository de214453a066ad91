import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ftrnn import load
from tests.fleets import NOISE, QUICK_FLAGS, heater, heaters, springs

COLUMNS = ["--inputs", "power,wind", "--outputs", "heat"]
FIT = ["fit", "a.csv", "b.csv", "c.csv", *COLUMNS, *QUICK_FLAGS]
PNG = b"\x89PNG"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, sensor):
    monkeypatch.chdir(tmp_path)
    for name, log in {**heaters(), "new": heater(1.7, 60, 5)}.items():
        log.to_csv(f"{name}.csv", index=False)
    sensor.save("fleet.ftrnn")
    return tmp_path


def started(*arguments, **environment):
    command = [sys.executable, "-m", "ftrnn", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | environment, start_new_session=True, **pipes)


def after_a_checkpoint(process):
    while not list(Path().glob("model.checkpoints/[!.]*")):
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)
    return process


def test_fit_adapt_predict_and_score(ftrnn):
    fit = ftrnn(*FIT, "-o", "model", "--plot", "fit.png")
    assert (fit.code, fit.err, fit.out.splitlines()[1].split()) == (0, "", ["a", "1", "600"])
    assert ftrnn("adapt", "model", "new.csv", "-o", "model").code == 0
    assert "system new: 60 labels" in ftrnn("info", "model").out
    heater(1.7, 300, 6).to_csv("later.csv", index=False)
    [scores] = json.loads(ftrnn("score", "model", "new=later.csv", "--json").out)
    assert scores["rmse"] < 2 * NOISE
    ftrnn(
        "predict",
        "model",
        "later.csv",
        "--system",
        "new",
        "--interval",
        0.9,
        "-o",
        "out.csv",
        "--plot",
        "out.png",
    )
    written = pd.read_csv("out.csv")
    assert list(written) == ["heat", "heat_lower", "heat_upper", "warmup"]
    errors = (written.heat - pd.read_csv("later.csv").heat)[~written.warmup]
    assert np.sqrt((errors**2).mean()) == pytest.approx(scores["rmse"])
    assert Path("fit.png").read_bytes()[:4] == Path("out.png").read_bytes()[:4] == PNG
    assert not Path("model.checkpoints").exists()


def test_a_simulator_of_one_system_needs_no_name(ftrnn):
    springs()["a"].to_parquet("spring.parquet")
    springs()["a"].rename(columns={"x": "position"}).to_csv("other.csv")
    ftrnn("fit", "spring.parquet", "--inputs", "force", "--states", "x,v", *QUICK_FLAGS, "-o", "model")
    ftrnn("predict", "model", "other.csv", "--rename", "position=x", "--horizon", 5, "-o", "out.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet("out.parquet"), load("model").predict(springs()["a"], horizon=5)
    )


def test_a_long_table_with_time_stamps_keeps_its_row_order(ftrnn):
    clock = pd.date_range("2024-03-01", periods=600, freq="10s")
    table = pd.concat([log.assign(unit=f"={name}", at=clock) for name, log in heaters().items()])
    table.sort_values("at", kind="stable").to_csv("long.csv", index=False)
    ftrnn(
        "fit",
        "long.csv",
        "--system-column",
        "unit",
        "--time-column",
        "at",
        *COLUMNS,
        *QUICK_FLAGS,
        "-o",
        "model",
    )
    assert ftrnn("predict", "model", "long.csv", "--system-column", "unit", "-o", "out.csv").code == 0
    written, logged = pd.read_csv("out.csv"), pd.read_csv("long.csv")
    assert written.unit[:3].tolist() == ["'=a", "'=b", "'=c"]
    assert (written.heat - logged.heat).std() < 2 * NOISE

    fast = (
        heaters()["a"]
        .loc[np.arange(1200) // 2]
        .assign(at=pd.date_range("2024-03-01", periods=1200, freq="5s"))
    )
    fast.to_csv("fast.csv", index=False)
    refused = ftrnn("predict", "model", "fast.csv", "--system", "=a", "-o", "out.csv")
    assert (refused.code, "--resample 10" in refused.err) == (2, True)
    ftrnn("predict", "model", "fast.csv", "--system", "=a", "--resample", "10s", "-o", "out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv").heat[::2], written.heat[::3])


def test_compare_similarity_and_export(ftrnn):
    arguments = [
        "a.csv",
        "c.csv",
        "new.csv",
        "--target",
        "new",
        *COLUMNS,
        *QUICK_FLAGS,
        "--updates",
        3,
        "--seeds",
        1,
    ]
    assert "Sharing" in ftrnn("compare", *arguments, "--plot", "compare.png").out.splitlines()[-1]
    assert (
        len(ftrnn("similarity", "fleet.ftrnn", "a.csv", "new.csv", "--plot", "alike.png").out.splitlines())
        == 4
    )
    assert Path("compare.png").read_bytes()[:4] == Path("alike.png").read_bytes()[:4] == PNG
    ftrnn("export", "fleet.ftrnn", "--system", "b", "-o", "unit.c")
    assert "void unit_step(" in Path("unit.c").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "a.csv", "--inputs", "powr", "--outputs", "heat"], 'no column "powr" (closest: "power")'),
        (["fit", "text.csv", *COLUMNS], '"broken"'),
        (["fit", "short.csv", *COLUMNS], "too few rows"),
        (["fit", "a.csv", "--inputs", "power"], "--outputs"),
        (["fit", "a.csv", *COLUMNS, "--weight", "a"], "NAME=NUMBER"),
        (["fit", "a.csv", *COLUMNS, "--plot", "fit.doc"], ".png"),
        (["fit", "kept.csv", *COLUMNS], "also reads"),
        (["predict", "fleet.ftrnn", "new.csv"], "the model has: a, b, c"),
        (["predict", "fleet.ftrnn", "a.csv", "--system", "z"], 'no system "z"'),
        (["predict", "torn.ftrnn", "a.csv"], "damaged"),
        (["adapt", "a.csv", "new.csv"], "not an ftrnn model"),
        (["export", "fleet.ftrnn", "--system", "a", "--format", "rust"], "rust"),
    ],
)
def test_bad_input_gives_one_message_and_overwrites_nothing(ftrnn, folder, arguments, cause):
    Path("kept.csv").write_text("precious")
    Path("torn.ftrnn").write_bytes(Path("fleet.ftrnn").read_bytes()[:-99])
    log = heaters()["a"]
    log[:5].to_csv("short.csv")
    log.astype(object).mask(log > 3, "broken").to_csv("text.csv")
    before, outcome = sorted(folder.iterdir()), ftrnn(*arguments, "-o", "kept.csv")
    [message] = outcome.err.splitlines()
    assert (outcome.code, cause in message) == (2, True), message
    assert (Path("kept.csv").read_text(), sorted(folder.iterdir())) == ("precious", before)


def test_after_kill_9_resume_gives_the_same_file(ftrnn):
    fit = [*FIT, "--members", 8]
    after_a_checkpoint(process := started(*fit, "-o", "model")).kill()
    process.communicate()
    assert not Path("model").exists()
    assert ftrnn(*fit, "-o", "model", "--resume").err == ""
    ftrnn(*fit, "-o", "whole")
    assert Path("model").read_bytes() == Path("whole").read_bytes()


def test_ctrl_c_with_workers_saves_the_best_model():
    process = after_a_checkpoint(started(*FIT, "--members", 500, "--jobs", 2, "-o", "model"))
    time.sleep(1)
    os.killpg(process.pid, signal.SIGINT)
    _, err = process.communicate()
    assert (process.returncode, "Traceback" in err, load("model").cut_short_) == (130, False, True)


def test_workers_need_no_compile_cache_no_home_and_no_compiler(folder):
    (folder / "file").touch()  # nothing can be made under it, whoever runs the tests
    home = {"HOME": str(folder / "file" / "home"), "PATH": "", "XDG_CACHE_HOME": "", "PYTENSOR_FLAGS": ""}
    process = started(*FIT, "--jobs", 2, "-o", "model", **home)
    assert (process.communicate()[1], process.returncode) == ("", 0)


def test_the_demo_shows_the_ftrnn_beating_a_target_only_rnn(ftrnn):
    outcome = ftrnn("demo", "--jobs", 1)
    alone, factored = (np.array(line.split()[-5:], float) for line in outcome.out.splitlines()[3:5])
    assert outcome.err == ""
    assert (factored < alone / 3).all()
