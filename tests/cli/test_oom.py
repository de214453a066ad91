import gzip
import io
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ftrnn import storage
from ftrnn.cli import main
from ftrnn.oom import SequenceModel
from ftrnn.oom.search.state import Search
from tests.oom.sources import draw, excess, few_restarts, truth

RUNS = [run for run in draw("runs", 3000, 0) if run]
EVENTS = pd.DataFrame([(f"c{n}", t, x) for n, run in enumerate(RUNS) for t, x in enumerate(run)])
EVENTS = EVENTS.set_axis(["case", "step", "event"], axis=1).sort_values("step", kind="stable")
LOG = EVENTS.to_csv(index=False)
TEXT = "".join(draw("stationary", 3000, 0)[0])
STRINGS = [["ab".index(x) for x in string] for string in draw("language", 3000, 0)]
FILES = {
    "text.txt": TEXT,
    "genome.fasta": f">one\n{TEXT[:2000]}\n>two\n{TEXT[2000:]}\n",
    "runs.tokens": "".join(" ".join(run) + "\n" for run in RUNS),
    "1.pautomac.train": f"{len(STRINGS)} 2\n"
    + "".join(" ".join(map(str, [len(s), *s])) + "\n" for s in STRINGS),
    "log.csv": LOG,
    "steps.csv": pd.DataFrame(draw("controlled", 3000, 0)[0], columns=["do", "event"]).to_csv(index=False),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    with few_restarts():
        yield tmp_path


@pytest.fixture
def oom(ftrnn):
    def run(line, code=0):
        outcome = ftrnn("oom", *line.split())
        assert outcome.code == code, outcome.err
        return outcome

    return run


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        ("text.txt", "stationary"),
        ("runs.tokens", "runs"),
        ("log.csv", "runs"),
        ("steps.csv --action-column do", "controlled"),
    ],
)
def test_the_default_fit_learns_the_source(oom, arguments, kind):
    printed = oom(f"fit {arguments} -o model").out
    model = SequenceModel.load("model")
    assert model.alphabet.kind == kind
    assert excess(model, kind) < 0.05  # 0.3 for a model with no state, unless controlled
    assert "setback rate" in printed


@pytest.mark.parametrize("name", FILES)
def test_a_model_remembers_its_format_and_reads_it_gzipped(oom, files, name):
    oom(f"fit {name} --dimension 2 -o model" + " --action-column do" * (name == "steps.csv"))
    (files / "other.gz").write_bytes(gzip.compress(FILES[name].encode()))
    figures = json.loads(oom("score model other.gz --json").out)
    assert figures == json.loads(oom(f"score model {name} --json").out)
    assert figures["bits_per_symbol"] == pytest.approx(-figures["log2_probability"] / figures["symbols"])
    assert 0.9 < figures["bits_per_symbol"] < np.log2(3)


def test_predictions_and_scores_of_interleaved_cases_keep_the_files_order(oom):
    truth("runs").save("model")
    oom("predict model log.csv --format csv -o out.csv")
    oom("score model log.csv --format csv --per-symbol symbols.csv --per-sequence cases.csv")
    predicted, symbols, cases = map(pd.read_csv, ("out.csv", "symbols.csv", "cases.csv"))
    expected = truth("runs").predict(RUNS)[EVENTS.index]
    assert list(predicted) == ["a", "b", "c"]
    assert_allclose(predicted, expected)
    assert symbols["sequence"].tolist() == EVENTS["case"].tolist()
    assert_allclose(2 ** -symbols["bits"], expected[np.arange(len(EVENTS)), EVENTS["event"].map("abc".index)])
    assert_allclose(2 ** cases["log2_probability"], list(map(truth("runs").system, RUNS)))


def test_a_language_gets_a_row_for_each_string_the_empty_one_included(oom, files):
    truth("language").save("model")
    (files / "strings").write_text("a b\n\nb\n")
    oom("predict model strings --format tokens -o out.csv")
    expected = list(map(truth("language").system, ["ab", "", "b"]))
    assert_allclose(2 ** pd.read_csv("out.csv")["log2_probability"], expected)


def test_integer_symbols_of_a_pautomac_model_match_a_file_of_tokens(oom, files):
    oom("fit 1.pautomac.train --dimension 2 -o model")
    (files / "strings").write_text("0 1\n")
    figures = json.loads(oom("score model strings --format tokens --json").out)
    assert 2 ** figures["log2_probability"] == pytest.approx(truth("language").system("ab"), abs=0.02)


@pytest.mark.parametrize(
    "saved",
    [
        LOG.replace(",", ";"),
        LOG.replace(",", "\t"),
        LOG.replace(",", ", "),
        "\ufeff" + LOG.replace("\n", "\r\n"),
        "Export of line 4\n\n" + LOG,
        LOG.replace("case,step,event", "Case , Step , EVENT"),
        LOG.replace("\n", "\n\n", 20),
        LOG.replace("\n", ",\n"),
    ],
    ids=["semicolons", "tabs", "blanks", "windows", "title", "letter case", "empty rows", "trailing commas"],
)
def test_an_event_log_as_people_save_it_gives_the_clean_model(oom, files, saved):
    (files / "saved.csv").write_text(saved, newline="")
    oom("fit log.csv --dimension 3 -o clean")
    oom("fit saved.csv --dimension 3 -o saved")
    assert (files / "saved").read_bytes() == (files / "clean").read_bytes()


def test_a_workbook_gives_the_clean_model(oom, files):
    EVENTS.to_excel("log.xlsx", index=False)
    oom("fit log.csv --dimension 3 -o clean")
    oom("fit log.xlsx --dimension 3 -o saved")
    assert (files / "saved").read_bytes() == (files / "clean").read_bytes()


def test_events_that_look_like_numbers_or_gaps_stay_text(oom, files):
    (files / "odd.csv").write_text("case,event\n" + "1,NA\n1,007\n1,7\n1,7.0\n" * 9)
    oom("fit odd.csv --dimension 1 -o model")
    assert SequenceModel.load("model").alphabet.symbols == ("007", "7", "7.0", "NA")


@pytest.mark.parametrize("slip", ["CAFÉ", "cafe\u0301", "café."])
def test_symbols_that_look_alike_stay_apart_with_a_warning(oom, files, slip):
    (files / "slip.tokens").write_text(f"café tea {slip}\n" * 9, "utf-8")
    assert "look alike" in oom("fit slip.tokens --dimension 1 -o model").err
    assert len(SequenceModel.load("model").alphabet.symbols) == 3
    assert "warning" not in oom("fit runs.tokens --dimension 1 -o model").err


def test_a_stray_last_line_in_a_language_is_pointed_out(oom, files):
    (files / "strings.tokens").write_text("a b\n" * 9 + "\n")
    assert "the empty string" in oom("fit strings.tokens --kind language --dimension 1 -o model").err


def test_users_names_stay_text_in_tables_and_on_the_terminal(oom, files):
    (files / "odd.csv").write_text("case,event\n" + "@me,=1+1\n@me,\x1b[31mred\n" * 30)
    assert "\x1b" not in oom("fit odd.csv --dimension 1 -o model").out
    oom("predict model odd.csv -o out.csv")
    oom("score model odd.csv --per-symbol symbols.csv")
    assert "'=1+1" in pd.read_csv("out.csv")
    assert pd.read_csv("symbols.csv").loc[0, ["sequence", "symbol"]].tolist() == ["'@me", "'=1+1"]
    assert set(pd.read_csv(io.StringIO(oom("sample model --length 50").out))["event"]) == {
        "'=1+1",
        "\x1b[31mred",
    }


def test_an_unseen_symbol_is_an_error_unless_declared(oom, files):
    (files / "new.txt").write_text("abz")
    oom("fit text.txt --dimension 3 -o model")
    assert "new.txt: the symbol 'z' at position 3" in oom("score model new.txt", code=2).err
    oom("fit text.txt --dimension 3 --symbol z -o model")
    assert 3 < json.loads(oom("score model new.txt --json").out)["bits_per_symbol"] < 10


def test_a_final_line_break_that_training_lacked_is_ignored(oom, files):
    (files / "new.txt").write_text(TEXT + "\n")
    oom("fit text.txt --dimension 3 -o model")
    assert oom("score model new.txt").out == oom("score model text.txt").out


def test_samples_have_the_asked_shape_and_follow_the_seed(oom):
    for kind in ("stationary", "language", "controlled"):
        truth(kind).save(kind)
    line = oom("sample stationary --length 40").out
    assert line == "".join(truth("stationary").sample(40, 0)) + "\n"
    assert line != oom("sample stationary --length 40 --seed 1").out
    assert oom("sample language --count 7").out.count("\n") == 7
    steps = pd.read_csv(io.StringIO(oom("sample controlled --actions open,listen").out))
    assert steps["action"].tolist() == ["open", "listen"]


def test_compare_prints_every_learner_and_the_ngram(oom):
    ranking = json.loads(oom("compare text.txt --dimension 3 --json").out)
    names = {"default", "spectral", "weighted", "mlpca", "es", "suffix-es", "hmm", "Kneser-Ney n-gram"}
    assert {row["name"] for row in ranking} == names
    assert all(1 < row["test_bits"] < np.log2(3) for row in ranking)
    assert len(oom("compare text.txt --method weighted").out.splitlines()) == 3


def test_the_plot_shows_the_spectrum_and_the_validation_curves(oom, files):
    oom("fit text.txt --method weighted -o model --plot fit.svg")
    picture = (files / "fit.svg").read_text()
    assert "Spectrum of the Hankel matrix" in picture
    assert "Validation curves" in picture


def test_a_fit_out_of_time_says_so_and_saves_its_model(oom):
    assert "cut short" in oom("fit text.txt --max-seconds 0.000001 -o model").err
    assert SequenceModel.load("model").report.cut_short


def test_a_log_that_runs_backwards_gives_the_clean_scores_with_its_time_column(oom, files):
    EVENTS[::-1].to_csv("backwards.csv", index=False)
    oom("fit log.csv --dimension 3 -o clean")
    assert 'ordered by "step"' in oom("fit backwards.csv --time-column step --dimension 3 -o model").err
    forwards = pd.read_csv(io.StringIO(oom("predict clean log.csv -o -").out))
    backwards = pd.read_csv(io.StringIO(oom("predict model backwards.csv -o -").out))
    assert_allclose(backwards[::-1], forwards, atol=1e-9)
    assert not (files / "-").exists()


def test_score_lists_the_most_surprising_cases_and_events_unknown_ones_first(oom, files):
    oom("fit log.csv --dimension 3 -o model")
    (files / "new.csv").write_text("case,event\nfine,a\nodd,a\nfine,a\nodd,fraud\nodd,b\n")
    assert "--allow-unknown" in oom("score model new.csv", code=2).err
    outcome = oom("score model new.csv --allow-unknown --top 1 --json")
    figures = json.loads(outcome.out)
    floor = pytest.approx(-np.log2(SequenceModel.load("model").stabiliser.floor))
    assert figures["most_surprising_symbols"] == [
        {"sequence": "odd", "position": 2, "symbol": "fraud", "bits": floor}
    ]
    assert [row["sequence"] for row in figures["most_surprising_sequences"]] == ["odd"]
    assert figures["unknown_symbols"] == 1
    assert "unknown to the model: 'fraud'" in outcome.err
    assert "fraud" in oom("score model new.csv --allow-unknown --top 1").out.splitlines()[-1]


def test_a_table_on_stdout_stands_alone(oom):
    truth("runs").save("model")
    outcome = oom("score model log.csv --per-sequence -")
    assert_allclose(
        2 ** pd.read_csv(io.StringIO(outcome.out))["log2_probability"], list(map(truth("runs").system, RUNS))
    )
    assert "bits per symbol" in outcome.err


def test_fit_and_sample_print_json(oom):
    summary = json.loads(oom("fit log.csv --dimension 3 --jobs -1 --json -o model").out)
    assert [summary[name] for name in ("kind", "symbols", "dimension")] == ["runs", ["a", "b", "c"], 3]
    assert (summary["training_symbols"], summary["layout"]["case_column"]) == (len(EVENTS), "case")
    assert json.loads(oom("sample model --length 9 --json").out) == [SequenceModel.load("model").sample(9, 0)]


def test_a_model_on_stdout_is_the_file_alone(files, capfdbinary):
    with pytest.raises(SystemExit):
        main(["oom", "fit", "log.csv", "--dimension", "3", "-o", "-"])
    assert (
        SequenceModel.from_stored(storage.from_bytes(content := capfdbinary.readouterr().out)).dimension == 3
    )
    assert content.startswith(b"PK")
    assert not (files / "-").exists()


def test_a_reader_that_has_gone_does_not_lose_the_model(files, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        with pytest.raises(SystemExit) as exit_:
            main(["oom", "fit", "log.csv", "--dimension", "3", "-o", "model"])
    assert (exit_.value.code or 0, SequenceModel.load("model").dimension) == (0, 3)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_the_best_model_so_far_and_ends_a_comparison(oom, monkeypatch, stop):
    monkeypatch.setattr(Search, "note", lambda _, text: "dimension 3" in text and signal.raise_signal(stop))
    assert "cut short" in oom("fit log.csv -o model", code=130).err
    ranking = json.loads(oom("compare log.csv --json").out)
    assert SequenceModel.load("model").dimension == 3
    assert {row["name"] for row in ranking} == {"default", "Kneser-Ney n-gram"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit missing.txt -o new", "no file missing.txt"),
        ("fit text.txt -o text.txt", "also reads or writes it"),
        ("fit text.txt -o nowhere/new", "does not exist"),
        ("fit text.txt -o new --plot fit.doc", "cannot draw"),
        ("fit text.txt log.csv -o new", "--format"),
        ("fit text.txt --dimension many -o new", "dimension must be"),
        ("fit text.txt --words 9 --word-length 2 -o new", "not both"),
        ("fit text.txt --kind controlled -o new", "--action-column"),
        ("fit log.csv --event-column activity -o new", "activity"),
        ("fit log.csv --event-column case -o new", "different columns"),
        ("fit text.txt --format text --time-column t -o new", "format csv"),
        ("fit text.txt --jobs 0 -o new", "-1 for every core"),
        ("score model text.txt --per-sequence - --per-symbol -", "only one table"),
        ("score text.txt text.txt", "not an ftrnn model"),
        ("score model text.txt --per-sequence new --per-symbol out.xlsx", "cannot write"),
        ("sample model", "--length"),
        ("sample model --length 9 --actions a", "controlled models"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(oom, files, line, message):
    truth("stationary").save("model")
    assert message in oom(line, code=2).err
    assert not (files / "new").exists()
    assert (files / "text.txt").read_text() == TEXT


def test_the_commands_module_imports_no_numerical_library():
    script = "import sys, ftrnn.cli.oom; print(*{'numpy', 'pandas', 'pytensor'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
