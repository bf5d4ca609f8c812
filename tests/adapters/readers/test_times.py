from datetime import UTC, datetime

import pytest

from ckt_adapters.readers import read_log
from ckt_engine.errors import LogError

MOMENT = datetime(2024, 3, 14, 13, 30, tzinfo=UTC).timestamp()


def timed(*times):
    return "student;kcs;correct;time\n" + "".join(f"s;k;1;{time}\n" for time in times)


@pytest.mark.parametrize(
    "spelling",
    [
        *("2024-03-14 13:30:00.0", "2024-03-14T13:30Z", "2024-03-14T08:30:00-05:00"),
        *("2024-03-14 13:30:00 UTC", "2024/3/14 15:30 +0200", "Thu, 14 Mar 2024 13:30:00 GMT"),
        *("3/14/24 13:30", "14/03/2024 1:30 PM", "14.03.2024 13:30:00,0", "14-Mar-24 1:30pm"),
        "March 14th, 2024 at 1:30 p.m.",
        *("1710423000", "1710423000,0", "1710423000000", "1710423000000000000", "45365.5625"),
        *("202403141330", "20240314133000", "20240314133000000", "20240314T133000"),
    ],
)
def test_every_spelling_of_a_time_gives_the_same_moment(read, spelling):
    assert read(timed(spelling)).time[0] == MOMENT


def test_twelve_at_night_comes_before_twelve_at_noon(read):
    log = read(timed("3/14/24 12:05 PM", "3/14/24 1:00 AM", "3/14/24 12:05 AM"))
    assert log.line.tolist() == [4, 3, 2]


def test_the_clock_may_have_a_column_of_its_own(read):
    assert read("student,kcs,correct,Date,Time\ns,k,1,14/03/2024,13:30\n").time[0] == MOMENT


def test_one_late_date_settles_the_order_of_the_whole_column(read):
    log = read(timed("01/02/2024", *["02/01/2024"] * 3000, "13/02/2024"))
    assert log.line[-2:].tolist() == [2, 3003]


@pytest.mark.parametrize(
    "times",
    [
        ("01/02/2024", "02/01/2024"),
        ("01/02/2024 23:59", "02/02/2024 00:01"),
        ("01/02/2024", "01/03/2024"),
        ("01/02/2024", "", "01/03/2024"),
    ],
)
def test_a_date_order_that_would_change_the_time_between_answers_must_be_given(read, times):
    with pytest.raises(LogError, match=r"line \d: .*--dates day-first"):
        read(timed(*times))
    assert len(read(timed(*times), dates="day-first")) == len(times)


def test_the_given_date_order_is_followed(read):
    log = timed("01/02/2024", "02/01/2024")
    assert read(log, dates="day-first").line.tolist() == [3, 2]
    assert read(log, dates="month-first").line.tolist() == [2, 3]


def test_a_date_order_that_changes_nothing_is_not_asked_for(read):
    assert read(timed("01/02/2024 10:01", "01/02/2024 10:00")).line.tolist() == [3, 2]


def test_the_date_order_can_matter_between_files(save):
    files = [save(timed("01/02/2024"), "a.csv"), save(timed("02/01/2024"), "b.csv")]
    with pytest.raises(LogError, match="--dates"):
        read_log(files)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["5", "yesterday"], "line 3: cannot read the time 'yesterday'"),
        (["31/31/2024"], "line 2: cannot read the time"),
        (["13/01/2024", "01/13/2024"], "line 2 .* not month-first, and line 3 .* not day-first"),
        (["50240314133000"], "line 2: the time 50240314133000 is not a Unix time"),
        (["20240313", "20240314", "20241315"], "line 4: .* 20241315 is no date .*--time-unit"),
        (["13032024"], "line 2: .* year first"),
    ],
)
def test_a_time_that_cannot_be_read_is_named(read, times, message):
    with pytest.raises(LogError, match=message):
        read(timed(*times))


def test_an_empty_column_is_no_times_at_all(read):
    assert read(timed("", "NA")).seconds is None


@pytest.mark.parametrize("title", ["time", "date", "answered_on"])
def test_a_date_without_separators_is_a_date(read, title):
    log = read(timed("20240401", "", "20240331").replace("time", title))
    assert log.time[1] - log.time[0] == 86_400


def test_numbers_that_only_happen_to_spell_a_date_stay_numbers(read):
    assert read(timed("0", "5000", "20240313")).time[2] == 20240313
    assert read(timed("20240313"), time_unit="s").time[0] == 20240313
