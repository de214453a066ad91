"""Files as instruments and historians write them give the clean table, or an error that says what to do."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from ftrnn import DataWarning, InputError
from ftrnn.data import read_table
from tests.plant import plant

pytestmark = pytest.mark.filterwarnings("error")
LOG = plant(200)
SIGNALS = ["flow", "heat", "temp"]
HEADER, *ROWS = LOG.to_csv(index=False, lineterminator="\n").splitlines()
BARE = [row.partition(",")[2] for row in ROWS]


@pytest.fixture
def read(tmp_path):
    def read(lines, **options):
        (tmp_path / "log.txt").write_text("\n".join(lines) + "\n", "utf-8")
        return read_table(tmp_path / "log.txt", **{"numbers": SIGNALS, **options})

    return read


def tabbed(lines):
    return [line.replace(",", "\t") for line in lines]


@pytest.mark.parametrize(
    ("lines", "report"),
    [
        (
            ['"TOA5","site"', HEADER, "TS,l/s,kW,degC", ",Avg,Avg,Smp", *ROWS],
            r"line 3 \(and 1 other\).*units",
        ),
        ([*(f"setting {n} : {n}" for n in range(300)), *tabbed([HEADER, *ROWS])], None),
        ([" flow   heat  temp", *(" " + row.replace(",", "   ") + " " for row in BARE)], None),
        (["# flow heat temp", *(row.replace(",", " ") for row in BARE)], None),
        (tabbed([HEADER + ",Comment", *ROWS]), "no cell for the last column"),
        (tabbed([HEADER + ",Comment", ROWS[0] + ",start", *ROWS[1:]]), "no cell for the last column"),
        ([HEADER, *ROWS, "", "flow: volume flow", "Exported by a tool, today"], "line 203.*a note"),
        ([HEADER, *ROWS, ",,,", "200 rows selected,,,"], "line 203.*a note"),
        ([HEADER, *ROWS[:100], HEADER, *ROWS[100:]], "line 102 repeats the header"),
        (['"time', '(local)",flow,heat,temp', *ROWS], None),
        (["flow,flow,temp,temp", HEADER, *ROWS], None),
    ],
)
def test_what_surrounds_the_data_is_skipped_and_reported(read, lines, report):
    with pytest.warns(DataWarning, match=report) if report else warnings.catch_warnings():
        assert_array_equal(read(lines), LOG[SIGNALS])


def test_a_quoted_line_break_in_the_first_name_is_a_blank(read):
    assert_array_equal(read(['"time', '(s)",flow,heat,temp', *ROWS], time="time (s)").iloc[:, 0], LOG.time)


def test_a_note_between_rows_is_an_error(read):
    with pytest.raises(InputError, match="line 52 does not match"):
        read([HEADER, *ROWS[:50], "paused", *ROWS[50:]])


@pytest.mark.parametrize("separator", [",", ";", " "])
def test_a_file_without_a_header_takes_names(read, separator):
    lines = [row.replace(",", separator) for row in BARE]
    with pytest.raises(InputError, match=r"has no header.*--names"):
        read(lines)
    assert_array_equal(read(lines, names=SIGNALS), LOG[SIGNALS])
    with pytest.raises(InputError, match="no row of 4 values"):
        read(lines, names=["time", *SIGNALS])


def test_a_workbook_without_a_header_takes_names(tmp_path):
    LOG.to_excel(tmp_path / "log.xlsx", header=False, index=False)
    with pytest.raises(InputError, match="--names"):
        read_table(tmp_path / "log.xlsx", numbers=SIGNALS)
    assert_array_equal(read_table(tmp_path / "log.xlsx", numbers=SIGNALS, names=list(LOG)), LOG[SIGNALS])


def test_status_words_of_all_columns_are_counted_in_one_error(read):
    dirty = LOG.astype(dict.fromkeys(SIGNALS, object))
    dirty.loc[[3, 9], "flow"], dirty.loc[5, "heat"], dirty.loc[7, "temp"] = "Bad", "#DIV/0!", "<38"
    lines = dirty.to_csv(index=False).splitlines()
    with pytest.raises(InputError, match=r'"Bad" \(2\), "#DIV/0!" \(1\), "<38" \(1\). Give --missing'):
        read(lines)
    found = read(lines, missing=["BAD", "#DIV/0!", "<38"])
    assert_array_equal(found, LOG[SIGNALS].where(dirty[SIGNALS] == LOG[SIGNALS]))


def test_a_numeric_code_is_missing_in_any_spelling(read):
    found = read(
        ["u;v", "-9999;1,5", "-9999,00;-999,9", "2,5;3"], numbers=["u", "v"], missing=[-9999, "-999.9"]
    )
    assert_array_equal(found, [[np.nan, 1.5], [np.nan, np.nan], [2.5, 3]])


def test_on_and_off_are_a_switch_but_not_among_measurements(read):
    assert read(["u,n", "On,1", "OFF,2", "on,3"], numbers=["u"]).u.tolist() == [1, 0, 1]
    with pytest.raises(InputError, match=r'"Off" \(1\). Give --missing'):
        read(["u,n", "45.5,1", "Off,2", "46,3"], numbers=["u"])
    with pytest.raises(InputError, match=r'modes \("standby", "heating"\), code them as columns of 0 and 1'):
        read(["u,n", "standby,1", "heating,2"], numbers=["u"])


@pytest.mark.parametrize("order", ["time", "tag"])
def test_a_reading_in_each_row_is_named_and_read_by_its_flags(read, order):
    long = LOG.assign(state="idle").melt("time", var_name="tag").sort_values(order, kind="stable")
    lines = long[["tag", "time", "value"]].replace({"tag": {"heat": "HEAT"}}).to_csv(index=False).splitlines()
    with pytest.raises(InputError, match=r'values of the column "tag".*--tag-column.*--value-column'):
        read(lines, time="time")
    tags = {"time": "time", "tag_column": "tag", "value_column": "value"}
    pd.testing.assert_frame_equal(read(lines, **tags), LOG, check_dtype=False)
    with pytest.raises(InputError, match=r'in its tags.*no column "speed"'):
        read(lines, **tags, numbers=["speed"])


def test_errors_name_the_way_to_reach_an_awkward_column(read):
    lines = ["# Export", '# ,"Flow, mean",heat,temp', *ROWS]
    with pytest.raises(InputError, match='--rename "Flow, mean=NAME"'):
        read(lines, numbers=["Flow", "mean"])
    with pytest.raises(InputError, match='--time-column ""'):
        read(lines, numbers=["heat"], time="time")
    found = read(lines, time="", rename={"Flow, mean": "flow"})
    pd.testing.assert_frame_equal(found.rename(columns={"": "time"}), LOG, check_dtype=False)


def stamped(stamps):
    return [HEADER, *(f"{stamp},{rest}" for stamp, rest in zip(stamps, BARE, strict=False))]


@pytest.mark.parametrize("zone", ["UTC+02:00", " GMT+0200", " UTC+2", " GMT+0200 (Central European Time)"])
def test_an_offset_after_utc_is_ahead_of_it(read, zone):
    found = read(stamped(LOG.time.astype(str) + zone), time="time").time
    assert_array_equal(found.dt.tz_convert(None), LOG.time - pd.Timedelta(hours=2))


@pytest.mark.parametrize(
    ("stamp", "cause"),
    [
        ("2024-03-13 24:10", "not a valid date"),
        ("2024-10-25 00:00:00 CEST", "zone by an abbreviation"),
        ("Fri Oct 25 00:00:00 CEST 2024", "zone by an abbreviation"),
        ("10/25/2024 1:00 PM EST", "zone by an abbreviation"),
        ("0d 00:10:00.00", "days beside a clock"),
        ("08:10", "--time-column DATE,TIME"),
    ],
)
def test_a_stamp_that_no_pattern_reads_names_its_cause(read, stamp, cause):
    with pytest.raises(InputError, match=cause):
        read(stamped([stamp]), time="time")


@pytest.mark.parametrize(
    ("pattern", "times"),
    [
        ("%M:%S.%f", pd.date_range("2024-01-01 00:58", periods=200, freq="1s")),
        ("%b-%y", pd.date_range("1995", periods=200, freq="MS")),
        ("%Y%m%d:%H%M", LOG.time.array),
    ],
)
def test_a_stamp_that_a_pattern_reads_offers_the_flag(read, pattern, times):
    lines = stamped(times.strftime(pattern))
    with pytest.raises(InputError, match="--time-format"):
        read(lines, time="time")
    assert_array_equal(np.diff(read(lines, time="time", time_format=pattern).time), np.diff(times))
    with pytest.raises(InputError, match='does not fit --time-format "%d/%m"'):
        read(lines, time="time", time_format="%d/%m")


def test_a_pattern_needs_no_year(read):
    lines = stamped(LOG.time.dt.strftime("%d/%m %H:%M:%S"))
    assert_array_equal(
        np.diff(read(lines, time="time", time_format="%d/%m %H:%M:%S").time), np.diff(LOG.time)
    )


@pytest.mark.parametrize("clock", ["%H:%M", "%H:%M:%S", "%I:%M %p"])
def test_a_date_and_a_time_in_two_columns_are_one_stamp(read, clock):
    lines = ["Date,Time,flow,heat,temp", *stamped(LOG.time.dt.strftime(f"%d.%m.%Y,{clock}"))[1:]]
    assert_array_equal(read(lines, time="Date,Time")["Date,Time"], LOG.time)


def test_a_workbooks_typed_date_and_time_are_one_stamp(tmp_path):
    LOG.assign(day=LOG.time.dt.normalize(), time=LOG.time.dt.time).to_excel(tmp_path / "log.xlsx")
    assert_array_equal(read_table(tmp_path / "log.xlsx", time="day,time")["day,time"], LOG.time)


def test_the_other_columns_settle_the_decimal_mark_of_numeric_stamps(read):
    assert read(["t;u", "1,000;0,5", "1,250;2"], numbers=["u"], time="t").t.tolist() == [1, 1.25]


def test_a_file_that_runs_backwards_is_reported_unless_its_stamps_are_read(read):
    with pytest.warns(DataWarning, match='runs backwards in "time".*--time-column "time"'):
        read([HEADER, *ROWS[::-1]])
    assert len(read([HEADER, *ROWS[::-1]], time="time")) == len(read([HEADER, *ROWS])) == 200


@pytest.mark.parametrize(
    ("spelling", "options", "year"),
    [("%Y-%m-%d %H:%M", {}, 2024), (" %m/%d  %H:%M:%S", {"time_format": "%m/%d %H:%M:%S"}, 1900)],
)
def test_the_hour_24_is_the_next_midnight(read, spelling, options, year):
    ends = LOG.time + pd.Timedelta("10min")
    at_midnight = ends == ends.dt.normalize()
    texts = ends.dt.strftime(spelling).mask(
        at_midnight, LOG.time.dt.strftime(spelling.replace("%H:%M", "24:00"))
    )
    assert at_midnight.sum() == 1
    assert_array_equal(
        read(stamped(texts), time="time", **options).time, ends - pd.DateOffset(years=2024 - year)
    )


@pytest.mark.parametrize("start", ["2023-12-31 12:00", "2024-02-28 12:00", "2023-02-28 12:00"])
def test_dates_without_a_year_run_through_new_year_and_february(read, start):
    texts = pd.Series(pd.date_range(start, periods=len(LOG), freq="10min").strftime("%m/%d %H:%M"))
    found = read(stamped(texts), time="time", time_format="%m/%d %H:%M").time
    assert (found.diff()[1:] == pd.Timedelta("10min")).all()


@pytest.mark.parametrize("below", ["10d,8s,8s,8s", ",1000 m3,10^3 W,degC"])
def test_a_row_of_types_is_skipped_as_a_row_of_units_is(read, below):
    with pytest.warns(DataWarning, match="line 2 is taken for units"):
        assert_array_equal(read([HEADER, below, *ROWS], time="time")[SIGNALS], LOG[SIGNALS])


@pytest.mark.parametrize("time", [None, "time"])
@pytest.mark.parametrize(
    ("header", "sample", "summary"),
    [
        (f",,record,{HEADER}", ",,7,{}", ",1,run,5:00:00,15.59,9.32,45.8"),
        (HEADER, "{}", "Daily mean,15.59,9.32,45.8"),
        (f"note,{HEADER}", ",{}", "Subtotal,,1500,900,4500"),
    ],
)
def test_summaries_among_the_samples_are_left_out_and_named(read, header, sample, summary, time):
    lines = [
        line for at, row in enumerate(ROWS) for line in [summary] * (at % 40 == 2) + [sample.format(row)]
    ]
    with pytest.warns(DataWarning, match=r"line 4 \(and 4 others\) is a row of another kind"):
        assert_array_equal(read([header, *lines], time=time)[SIGNALS], LOG[SIGNALS])


def test_a_status_word_in_an_unused_column_is_no_summary(read):
    lines = [f"{'Bad' if at % 9 == 0 else at},{row}" for at, row in enumerate(ROWS)]
    assert_array_equal(read([f"spare,{HEADER}", *lines]), LOG[SIGNALS])


def test_an_annotated_long_table_is_advised_by_its_header(read):
    notes = [
        "#group,false,false,false,true",
        "#datatype,long,dateTime:RFC3339,double,string",
        "#default,_result,,,",
    ]
    rows = [f",0,{x.time},{x.value},{x.variable}" for x in LOG.melt("time").itertuples()]
    lines = [*notes, ",table,time,_value,_field", *rows]
    with pytest.raises(InputError, match='--tag-column "_field"'):
        read(lines, time="time")
    assert_array_equal(
        read(lines, time="time", tag_column="_field", value_column="_value")[SIGNALS], LOG[SIGNALS]
    )
