import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ftrnn import __version__, load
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
    found = json.loads(ftrnn("compare", *arguments, "--json", "--plot", "compare.png").out)
    shared, alone = (min(x["rmse"] for x in found["table"] if x["shares"] == side) for side in (True, False))
    assert f"has {shared / alone:.3g} times" in found["verdict"]
    assert found["verdict"].startswith("Sharing helps") == (shared <= 0.95 * alone)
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


def test_the_demo_shows_the_ftrnn_beating_a_target_only_rnn(ftrnn):
    outcome = ftrnn("demo", "--jobs", 1)
    alone, factored = (np.array(line.split()[-5:], float) for line in outcome.out.splitlines()[3:5])
    assert outcome.err == ""
    assert (factored < alone / 3).all()


def test_every_command_that_prints_results_prints_json(ftrnn):
    def printed(*arguments):
        return json.loads(ftrnn(*arguments, "--json").out)

    fitted = printed(*FIT, "--updates", 2, "-o", "model")
    assert fitted == {**printed("info", "model"), "saved": "model"}
    assert (fitted["inputs"], fitted["hidden"], len(fitted["systems"])) == (["power", "wind"], 4, 3)
    [adapted] = printed("adapt", "model", "new.csv", "-o", "model")["systems"]
    assert adapted.pop("rmse") == pytest.approx(load("model").expected_errors().rmse["new", "heat"])
    assert adapted.pop("baseline") == pytest.approx(load("model").expected_errors().baseline["new", "heat"])
    assert adapted.pop("ridge") == pytest.approx(load("model").expected_errors().ridge["new", "heat"])
    assert adapted == {"system": "new", "output": "heat", "labels": 60}
    matrix = load("model").similarity({"b": heaters()["b"]})
    alike = printed("similarity", "model", "b.csv")
    assert {(x["model"], x["data"]): x["error"] for x in alike} == pytest.approx(matrix.stack().to_dict())


def test_systems_are_removed_and_renamed_and_the_others_stay(ftrnn, sensor):
    assert ftrnn("rename", "fleet.ftrnn", "c", "east", "-o", "fleet.ftrnn").code == 0
    assert ftrnn("remove", "fleet.ftrnn", "a", "-o", "fleet.ftrnn").code == 0
    edited, log = load("fleet.ftrnn"), heaters()["c"]
    assert edited.systems_ == ["b", "east"]
    pd.testing.assert_frame_equal(
        edited.predict(log, "east", interval=0.9), sensor.predict(log, "c", interval=0.9)
    )
    for model in (edited, sensor):
        model.adapt({"new": log[:30]}, jobs=1)
    pd.testing.assert_frame_equal(edited.predict(log, "new"), sensor.predict(log, "new"))
    for arguments, cause in [
        (("rename", "b", "east"), "taken"),
        (("remove", "b", "east"), "only system"),
        (("remove", "a"), 'no system "a"'),
    ]:
        assert cause in ftrnn(arguments[0], "fleet.ftrnn", *arguments[1:], "-o", "fleet.ftrnn").err


def test_the_version_is_the_packages(ftrnn):
    assert ftrnn("--version").out == f"ftrnn {__version__}\n"
