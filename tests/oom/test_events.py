import gzip
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

from ftrnn import text
from ftrnn.errors import DataWarning, InputError
from ftrnn.oom import SequenceLearner, SequenceModel, read_events, read_symbols

CASES = {"c1": ["open", "read", "close"], "c2": ["open", "write", "write", "close"]}
TIMES = pd.date_range("2024-03-01 23:40", periods=7, freq="670min")
LOG = pd.DataFrame({"case": ["c1", "c2", "c1", "c2", "c2", "c1", "c2"], "time": TIMES})
LOG.insert(1, "event", ["open", "open", "read", "write", "write", "close", "close"])
XES = {"case": "case:concept:name", "event": "concept:name", "time": "time:timestamp"}
pytestmark = pytest.mark.filterwarnings("error::ftrnn.errors.DataWarning")


@pytest.fixture
def saved(tmp_path):
    def save(table, name="log.csv"):
        path = tmp_path / name
        if name.endswith(".xlsx"):
            table.to_excel(path, index=False)
        elif name.endswith(".parquet"):
            table.to_parquet(path)
        else:
            path.write_text(table if isinstance(table, str) else table.to_csv(index=False), "utf-8")
        return path

    return save


def cases(data):
    return dict(zip(data.cases, data, strict=True))


def test_a_log_is_decoded_once_and_acts_as_a_list_of_its_cases(saved, monkeypatch):
    checked, check = [], text.check_file
    monkeypatch.setattr(text, "check_file", lambda path: checked.append(check(path)))
    data = read_events(saved(LOG))
    assert (list(data), data.cases, data.rows.tolist()) == (
        [*CASES.values()],
        [*CASES],
        [0, 2, 5, 1, 3, 4, 6],
    )
    assert len(checked) == 1


@pytest.mark.parametrize(
    ("stamps", "options"),
    [
        (TIMES, {}),
        (TIMES.strftime("%d/%m/%Y %H:%M"), {"day_first": True}),
        (TIMES.strftime("%H.%M on %d %m %Y"), {"time_format": "%H.%M on %d %m %Y"}),
        (TIMES.as_unit("ms").astype("int64"), {"time_unit": "ms"}),
        ([1, 2, 9, 10, 11, 100, 101], {}),
        (
            [
                t.tz_localize("UTC").tz_convert(f"Etc/GMT{12 - 24 * (n % 2):+}").isoformat()
                for n, t in enumerate(TIMES)
            ],
            {},
        ),
    ],
    ids=["iso", "day first", "pattern", "milliseconds", "numbers", "zones"],
)
def test_a_time_column_orders_each_case_and_the_model_remembers_how(saved, tmp_path, stamps, options):
    log = LOG.assign(time=stamps)
    data = read_events(saved(log[::-1]), time_column="time", **options)
    assert cases(data) == CASES
    SequenceLearner(kind="runs", dimension=1).fit(data).save(tmp_path / "model")
    model = pickle.loads(pickle.dumps(SequenceModel.load(tmp_path / "model")))
    assert cases(model.read(saved(log.iloc[[3, 6, 0, 5, 1, 4, 2]], "other.txt"))) == CASES


def test_a_date_and_a_time_may_be_two_columns(saved):
    log = LOG[::-1].assign(day=lambda log: log.time.dt.date, time=lambda log: log.time.dt.time)
    data = read_events(saved(log), time_column="day,time")
    assert cases(data) == cases(SequenceLearner(dimension=1).fit(data).read(saved(log))) == CASES


@pytest.mark.parametrize("name", ["log.csv", "log.xlsx", "log.parquet"])
def test_xes_names_need_no_arguments(saved, name):
    assert cases(read_symbols(saved(LOG[::-1].rename(columns=XES), name))) == CASES


def test_an_empty_time_column_keeps_the_files_order(saved):
    with pytest.warns(DataWarning, match="runs backwards"):
        data = read_events(saved(LOG[::-1].rename(columns=XES)), time_column="")
    assert cases(data)["c1"] == ["close", "read", "open"]


def test_cases_that_run_backwards_draw_a_warning_without_the_time_column(saved):
    with pytest.warns(DataWarning, match='backwards in "time" at 5 of 5 steps.*--time-column "time"'):
        read_events(saved(LOG[::-1].sort_values("case", kind="stable")))


def test_equal_stamps_follow_the_direction_of_the_file(saved):
    log = LOG.assign(time=[0, 0, 0, 0, 1, 1, 2])
    assert cases(read_events(saved(log), time_column="time")) == CASES
    with pytest.warns(DataWarning, match="2 events share their time.*bottom up"):
        assert cases(read_events(saved(log[::-1]), time_column="time")) == CASES


def test_a_file_without_the_remembered_time_column_is_read_in_order_with_a_warning(saved):
    model = SequenceLearner(dimension=1).fit(read_events(saved(LOG), time_column="time"))
    with pytest.warns(DataWarning, match='no column "time"'):
        assert cases(model.read(saved(LOG[["case", "event"]]))) == CASES


def test_the_encoding_is_remembered_and_can_be_changed(saved, tmp_path):
    log = LOG.replace("read", "prüfen").to_csv(index=False)
    (tmp_path / "old.csv.gz").write_bytes(gzip.compress(log.encode("cp1252")))
    model = SequenceLearner(dimension=1).fit(read_events(tmp_path / "old.csv.gz", encoding="cp1252"))
    assert (
        model.read(tmp_path / "old.csv.gz")[0][1]
        == model.read(saved(log), encoding="utf-8")[0][1]
        == "prüfen"
    )


def test_a_name_that_another_program_encodes_differently_is_the_models_symbol(saved):
    model = SequenceLearner(dimension=1).fit([["café", "no\xa0break"] * 9])
    assert list(model.read(saved("case,event\n1,cafe\u0301\n1,no\xa0break\n"))) == [["café", "no\xa0break"]]


def test_unseen_blanks_and_a_repeated_header_make_no_cases_of_their_own(saved):
    assert (
        cases(read_events(saved(LOG.assign(case=LOG.case.str.cat(["", "\xa0", " ", "", "", "\u200b", ""])))))
        == CASES
    )
    with pytest.warns(DataWarning, match="repeats the header"):
        assert cases(read_events(saved(LOG[:3].to_csv(index=False) + LOG[3:].to_csv(index=False)))) == CASES


def test_cases_that_recur_in_another_file_draw_a_warning(saved):
    with pytest.warns(DataWarning, match="2 case names recur"):
        assert len(read_events([saved(LOG[:3]), saved(LOG[3:], "later.csv")])) == 4


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (
            LOG.assign(time=LOG.time.where(LOG.index != 4)),
            {"time_column": "time"},
            '"time" is empty in row 4',
        ),
        (LOG.assign(time=TIMES.strftime("%d/%m/%Y")), {"time_column": "time"}, "--day-first"),
        (LOG.assign(time="soon").rename(columns=XES), {}, 'give --time-column ""'),
        (LOG, {"time_column": "stamp"}, 'no column "stamp"'),
        (LOG, {"time_column": "event", "event_column": "event"}, "different columns"),
        (LOG.rename(columns={"event": "activity"}), {}, "--event-column"),
        (LOG.rename(columns=str.title).set_axis(["id", "activity", "at"], axis=1), {}, "--event-column"),
        (LOG, {"colour": "red"}, "'colour' is not a way to read files"),
    ],
)
def test_a_log_that_cannot_be_read_names_the_cause(saved, log, options, message):
    with pytest.raises(InputError, match=message):
        read_symbols(saved(log), **options)


@pytest.mark.parametrize("name", ["events.xes", "events.XES.gz", "reads.fastq", "genome.gb", "log.json"])
def test_a_known_format_that_is_not_read_is_refused_unless_the_format_is_given(saved, name):
    with pytest.raises(InputError, match=r"is not a format of ftrnn oom.*--format"):
        read_symbols(saved("<log/>", name))
    if not name.endswith(".gz"):
        assert list(read_symbols(saved("<log/>", name), "text")) == ["<log/>"]


def test_the_name_gives_the_format_and_an_assumed_one_is_stated(saved):
    assert list(read_symbols(saved(">gene\nacgt\n", "genes.ffn"))) == ["ACGT"]
    tabs, traces = saved(LOG.to_csv(index=False, sep="\t"), "events.txt"), saved("5 22 11\n", "traces")
    for path in (tabs, traces):
        with pytest.warns(DataWarning, match="is read as text.*--format"):
            read_symbols(path)
    assert cases(read_symbols(tabs, "csv")) == CASES
    assert list(read_symbols(traces, "tokens")) == [["5", "22", "11"]]


def test_an_unknown_event_is_named_with_its_row_in_the_file(saved):
    model = SequenceLearner(dimension=1).fit(read_events(saved(LOG), time_column="time"))
    data = model.read(saved(LOG[::-1].replace("read", "shred")))
    with pytest.raises(InputError, match=r"log.csv, row 4 .*'shred' at position 2.*--allow-unknown"):
        model.score(data)
    with warnings.catch_warnings(action="error"):
        assert np.isfinite(model.score(data, allow_unknown=True).bits_per_symbol)


LIFECYCLE = "lifecycle:transition"
OVERLAPPING = pd.DataFrame({"case": "c1", "event": ["pay", "ship", "pay", "ship", "close"]})
OVERLAPPING[LIFECYCLE] = ["start", "START", "complete", "COMPLETE", ""]
JOINED = ["pay+start", "ship+start", "pay", "ship", "close"]


@pytest.mark.parametrize("name", ["log.csv", "log.parquet", "log.xlsx"])
def test_the_start_and_the_end_of_an_activity_are_two_symbols(saved, name):
    with pytest.warns(DataWarning, match="each transition .* but complete is joined to its event"):
        assert list(read_events(saved(OVERLAPPING, name))) == [JOINED]


def test_a_lifecycle_column_can_be_named_or_ignored(saved):
    renamed = saved(OVERLAPPING.rename(columns={LIFECYCLE: "phase"}), "renamed.csv")
    assert list(read_events(renamed, lifecycle_column="phase")) == [JOINED]
    assert list(read_events(saved(OVERLAPPING), lifecycle_column="")) == [OVERLAPPING.event.tolist()]


def test_a_log_of_complete_events_is_read_as_if_it_had_no_lifecycle_even_beside_another(saved):
    complete = saved(OVERLAPPING[2:].assign(case="c0"), "complete.csv")
    assert (list(data := read_events(complete)), data.layout.lifecycle_column) == ([JOINED[2:]], None)
    with pytest.warns(DataWarning, match="joined"):
        both = read_events([complete, saved(OVERLAPPING)])
    assert (list(both), both.layout.lifecycle_column) == ([JOINED[2:], JOINED], LIFECYCLE)


@pytest.mark.filterwarnings("ignore:.*too few to hold some out")
def test_a_model_reads_transitions_as_its_training_log_was_read_and_says_when_a_log_differs(saved):
    log, plain = saved(OVERLAPPING), saved(OVERLAPPING.drop(columns=LIFECYCLE), "plain.csv")
    learner = SequenceLearner(kind="runs", dimension=1)
    joining = pickle.loads(pickle.dumps(learner.fit(read_events(log, lifecycle_column=LIFECYCLE))))
    assert list(joining.read(log)) == [JOINED]
    with pytest.warns(DataWarning, match=f'no column "{LIFECYCLE}"'):
        joining.read(plain)
    with pytest.warns(DataWarning, match="the model was fitted without them"):
        assert list(learner.fit(read_events(plain)).read(log)) == [OVERLAPPING.event.tolist()]
