from datetime import datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ftrnn.data.stamps import dates_of
from ftrnn.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


def parse(cells, day_first=None):
    return dates_of(pd.Series(cells, name="t"), "log", day_first).tolist()


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M", "%Y/%m/%d %H:%M", "%Y%m%dT%H%M%S", "%Y-%m-%d %H:%M:%S,%f"),
        *("%d.%m.%Y %H:%M", "%d/%m/%y %H:%M", "%d-%m-%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%m/%d/%y, %I:%M %p"),
        *("%d %b %Y %H:%M", "%d-%b-%y %H:%M", "%B %d, %Y %H:%M", "%a %b %d %H:%M:%S %Y"),
    ],
)
@given(st.lists(st.datetimes(datetime(1990, 1, 1), datetime(2040, 1, 1)), max_size=4))
def test_usual_spellings_give_the_same_dates(spelling, dates):
    dates = [date.replace(second=0, microsecond=0) for date in [*dates, datetime(2024, 1, 31)]]
    assert parse([date.strftime(spelling) for date in dates]) == dates


def test_an_open_order_of_day_and_month_takes_a_flag():
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(InputError, match=r'row 1: "01/02/2024".*--day-first or --month-first'):
        parse(cells)
    assert parse(cells, day_first=True)[1] == datetime(2024, 2, 1)
    assert parse(cells, day_first=False)[1] == datetime(2024, 1, 2)


def test_offsets_carry_a_log_across_a_change_of_clocks():
    summer, winter = parse(["2024-10-27T02:30:00+02:00", "2024-10-27T02:30:00+01:00"])
    assert winter - summer == pd.Timedelta(hours=1)


def test_times_of_day_run_on_past_midnight():
    before, missing, after = parse(["23:59:59.5", "", "00:00:00"])
    assert after - before == pd.Timedelta(seconds=0.5)
    assert pd.isna(missing)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["13/01/2024", "01/13/2024"], "cannot have the day first"),
        (["2024-01-01", "2024-02-30"], "not a valid date"),
        (["2024-01-01", "2024-13-01"], "not a valid date"),
        (["2024-01-01", "24-01-31"], "could start with the year"),
        (["2024-01-01", "now"], "not a number, a date"),
        (["2024-01-01", "12:30"], "--time-format"),
        (["2024-01-01 10:00Z", "2024-01-01 11:00"], "no time zone"),
    ],
)
def test_a_stamp_that_does_not_fit_is_named(cells, message):
    with pytest.raises(InputError, match=f'row 1: "{cells[1]}".*{message}'):
        parse(cells)
