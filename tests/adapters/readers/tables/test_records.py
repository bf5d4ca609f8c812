import io
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, time, timedelta

import numpy as np
import pytest

from ckt_adapters.readers import read_log
from ckt_adapters.readers.tables import json_values
from ckt_engine.errors import LogError

RECORD = {"student": "s", "kcs": ["a"], "correct": True}
LINE = json.dumps(RECORD) + "\n"


def test_a_frame_is_left_untouched_and_its_gaps_are_blank():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(
        {
            "user_id": [7, 7, 8],
            "skill_id": [1, None, 2],
            "correct": pd.array([True, False, None], "boolean"),
            "time": pd.to_datetime(["2024-01-01 10:01", None, "2024-01-01 10:00"]),
        }
    ).set_index("user_id")
    before = frame.copy()
    log = read_log(frame)
    assert (log.student.tolist(), log.kcs.tolist()) == (["7", "7"], [("1",), ()])
    assert log.skipped == {"no outcome": 1}
    pd.testing.assert_frame_equal(frame, before)


def test_a_frame_keeps_an_exports_repeated_kc_columns():
    pd = pytest.importorskip("pandas")
    export = "Anon Student Id,Problem Name,Step Name,Outcome,KC (m),KC (m)\ns,p,x,OK,a,b\n"
    assert read_log(pd.read_csv(io.StringIO(export))).kcs[0] == ("a", "b")


def test_the_rows_of_a_query_are_records():
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        log = read_log(database.execute("select 's' student, 'a~~b' kcs, 1 correct"))
    assert log.kcs[0] == ("a", "b")


def test_names_in_records_are_taken_as_they_are():
    log = read_log([{**RECORD, "student": " '=s", "kcs": ["a~~b", " c"]}])
    assert (log.student[0], log.kcs[0]) == (" '=s", (" c", "a~~b"))


def test_a_key_that_first_appears_late_is_used(read):
    late = json.dumps({**RECORD, "problem": "p", "attempt": 2})
    log = read(LINE * 3000 + late)
    assert (len(log), log.line[-1], log.skipped) == (3000, 3000, {"retry": 1})


def test_records_that_keep_adding_keys_are_refused():
    with pytest.raises(LogError, match="at most 2,000 different keys"):
        read_log({**RECORD, f"key {at}": 1} for at in range(10**6))


def test_a_long_array_is_read_piece_by_piece(read, monkeypatch):
    monkeypatch.setattr(json_values, "MAX_OBJECT", 1000)
    assert read(json.dumps([RECORD] * 2000, indent=0)).line[-1] == 2 + 7 * 1999
    with pytest.raises(LogError, match="line 2: one JSON object may have at most 1,000"):
        read(LINE + json.dumps({**RECORD, "note": "x" * 5000}))


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('{"student": "s",', "not valid JSON"),
        ('{"student": "s", "student": "t"}', "appears twice"),
        ("7", "expected a JSON object"),
        ('{"note": ' + "[" * 64 + "]" * 64 + "}", "the limit is 64 levels"),
        ('{"note": ' + "[" * 100_000, "the limit is 64 levels"),
        (json.dumps({**RECORD, "student": "\ud800"}), "not valid"),
        (json.dumps({**RECORD, "kcs": [["a"]]}), "'kcs'.*neither one value nor a list of names"),
    ],
    ids=range(7),
)
def test_a_bad_json_line_is_named(read, second, message):
    with pytest.raises(LogError, match=f"line 2: .*{message}"):
        read(LINE + second)


@pytest.mark.parametrize("source", [7, None, b"log.csv", {"student": ["s"]}, [7], []])
def test_what_is_no_log_is_refused(source):
    with pytest.raises(LogError):
        read_log(source)


def frames(**columns):
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    frame = pd.DataFrame({"student": "s", "kcs": "k", **columns})
    return frame, frame.convert_dtypes(), pl.from_pandas(frame), pl.from_pandas(frame).to_arrow()


def test_a_32_bit_score_is_the_number_that_it_shows():
    for frame in frames(score=np.array([0.7, 0.6], np.float32)):
        assert read_log(frame, pass_mark=0.7).correct.tolist() == [True, False]


@pytest.mark.parametrize(
    "clock",
    ["09:30", time(9, 30), timedelta(hours=9.5), datetime(1899, 12, 31, 9, 30)],
    ids=lambda clock: type(clock).__name__,
)
def test_parsed_dates_go_with_the_clock_beside_them(clock):
    for frame in frames(correct=1, date=[datetime(2024, 3, 4)], time=[clock]):
        assert read_log(frame).time[0] == datetime(2024, 3, 4, 9, 30, tzinfo=UTC).timestamp()
