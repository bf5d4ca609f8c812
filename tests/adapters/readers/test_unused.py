"""Columns whose titles give them no role, but which would change the result."""

import pytest

from ckt_adapters.readers import read_log
from ckt_engine.errors import LogError

LATE_THEN_EARLY = "2023-09-05 08:00:10", "2023-09-04 08:00:10"


def beside(title, *cells, problems="pqr", correct="011"):
    rows = zip(problems, correct, cells, strict=False)
    return [{"user": "s", "kc": "k", "problem": p, "correct": c, title: x} for p, c, x in rows]


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        ("DateAnswered", LATE_THEN_EARLY),
        ("ServerTimestamp", LATE_THEN_EARLY),
        ("time_done", (1693900000123456, 1693800000123456)),
        ("DateAnswered", (45366, 45365)),
        ("timecreated", (1693900001, 1693800001)),
    ],
)
def test_a_column_that_plainly_holds_the_answers_time_is_used(title, cells):
    log = read_log(beside(title, *cells))
    assert log.correct.tolist() == [True, False]
    assert f"ordered by '{title}'" in log.reading


@pytest.mark.parametrize(
    ("title", "cells", "role"),
    [
        ("Zeitpunkt", LATE_THEN_EARLY, "time"),
        ("updated_at", (1693900001, 1693800001), "time"),
        ("week", (2, 1), "order"),
        ("Session", (3, 1), "order"),
        ("x", (45366.25, 45365.5), "time"),
        ("zeit", (1693900001, 1693800001), "time"),
        ("submission_id", (71, 70), "order"),
        ("TrialIndex", (2, 1), "order"),
        ("id", (9, 8), "order"),
    ],
)
def test_one_that_may_and_would_reorder_the_answers_stops_the_read(title, cells, role):
    rows = beside(title, *cells)
    with pytest.raises(LogError, match=f"--column {role}={title}, .*--ignore {title}$"):
        read_log(rows)
    assert read_log(rows, columns={role: title}).correct.tolist() == [True, False]
    assert read_log(rows, columns={role: ""}).correct.tolist() == [False, True]
    assert read_log(rows, ignore=title).correct.tolist() == [False, True]
    assert read_log(rows, as_is=True).correct.tolist() == [False, True]
    assert len(read_log(rows[::-1])) == 2


@pytest.mark.parametrize("title", ["review_time", "Zeitpunkt", "x"])
def test_dates_that_go_forward_with_the_rows_are_their_time_whatever_the_title(title):
    log = read_log(beside(title, *LATE_THEN_EARLY[::-1]))
    assert log.time[1] - log.time[0] == 86_400


@pytest.mark.parametrize(
    "cells",
    [
        ["2023-09-04"] * 3,
        [""] * 700 + [*LATE_THEN_EARLY],
        [f"2023-09-{day}" for day in range(10, 30)] + ["pending"],
    ],
    ids=["all alike", "blank at first", "one is no date"],
)
def test_dates_that_cannot_be_used_are_asked_about(cells):
    rows = beside("x", *cells, problems=range(999), correct="1" * 999)
    with pytest.raises(LogError, match=r"--column time=x, .*--ignore x"):
        read_log(rows)


def test_dates_that_are_not_the_answers_are_named():
    rows = beside("due_date", *LATE_THEN_EARLY)
    assert "the dates in 'due_date' are not used" in read_log(rows).reading
    assert "due_date" not in read_log(rows, ignore="Due Date").reading


def test_sessions_that_hold_several_answers_are_asked_about_too():
    rows = beside("Session", 2, 2, 1, 1, problems="pqrt", correct="1100")
    with pytest.raises(LogError, match="--column order=Session"):
        read_log(rows)
    assert read_log(rows, columns={"order": "Session"}).line.tolist() == [3, 4, 1, 2]


@pytest.mark.parametrize("ids", [("", 41, 42), (None, "SC-a", "SC-b"), (0, 41, 42)])
def test_the_id_of_a_scaffolding_question_marks_it(ids):
    rows = beside("scaffold_id", *ids, problems="ppp")
    with pytest.raises(LogError, match="--column scaffold=scaffold_id"):
        read_log(rows)
    assert read_log(rows, columns={"scaffold": "scaffold_id"}).skipped == {"scaffolding": 2}


@pytest.mark.parametrize(("day", "clock"), [("AnswerDate", "AnswerTime"), ("Day", "Clock")])
def test_a_clock_goes_with_its_date(day, clock):
    rows = [{**row, day: "2023-09-04"} for row in beside(clock, "10:00:05", "9:30:00")]
    assert read_log(rows).correct.tolist() == [True, False]
    rows = beside(clock, "00:00:35", "00:00:08")
    rows = [{**row, day: f"2023-09-0{at + 1}"} for at, row in enumerate(rows)]
    assert read_log(rows).correct.tolist() == [False, True], "these are durations"


def test_attempts_are_counted_in_a_file_that_has_the_newest_first():
    assert read_log(beside("tries", 2, 1, problems="pp", correct="10")).correct.tolist() == [False]


def test_an_order_is_asked_about_only_where_the_times_tie():
    rows = beside("id", 9, 8)
    days = ["2023-09-04", "2023-09-05"]
    assert len(read_log([{**row, "date": day} for row, day in zip(rows, days, strict=True)])) == 2
    with pytest.raises(LogError, match="--column ties=id"):
        read_log(tied := [{**row, "date": days[0]} for row in rows])
    assert read_log(tied, columns={"ties": "id"}).line.tolist() == [2, 1]


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        ("due_date", LATE_THEN_EARLY),
        ("response_time", (35, 8)),
        ("id", ("b", "a")),
        ("position", (2, 2, 1, 1)),
        ("attempt_count", (3, 1)),
        ("payload", ({"a": 1}, [[2]])),
    ],
)
def test_other_columns_are_left_alone(title, cells):
    log = read_log(beside(title, *cells, problems="pqrt", correct="0111"))
    assert log.line.tolist() == list(range(1, len(cells) + 1))


@pytest.mark.parametrize(
    ("title", "cells"),
    [("tries", (1, 2, 1)), ("attemptIndex", (0, 1, 0)), ("is_first_attempt", (True, False, True))],
)
def test_a_count_of_attempts_marks_the_retries(title, cells):
    rows = beside(title, *cells, problems="ppq", correct="011")
    log = read_log(rows)
    assert (log.line.tolist(), log.skipped) == ([1, 3], {"retry": 1})
    assert f"retries marked by '{title}'" in log.reading
    assert len(read_log(rows, ignore=title, resubmissions=False)) == 3


@pytest.mark.parametrize(
    ("title", "cells", "role"),
    [("is_scaffold", (False, True), "scaffold"), ("isOriginal", (1, 0), "original")],
)
def test_a_scaffold_flag_stops_the_read(title, cells, role):
    rows = beside(title, *cells)
    with pytest.raises(LogError, match=f"--column {role}={title}, .*--scaffolding"):
        read_log(rows)
    log = read_log(rows, columns={role: title})
    assert (log.line.tolist(), log.skipped) == ([1], {"scaffolding": 1})
    assert len(read_log(rows, scaffolding=True)) == 2


def test_a_named_attempt_may_count_from_zero():
    assert read_log(beside("attempt", 0, 1, 0, problems="ppq")).line.tolist() == [1, 3]
    assert len(read_log(beside("attempt", 0, 0, problems="pp"))) == 2
    with pytest.raises(LogError, match="--column attempt=attempt"):
        read_log(beside("attempt", 1, 0, 2, problems="ppp"))


def test_a_drills_count_of_meetings_is_not_taken_for_retries():
    rows = beside("prior_attempts", 0, 0, 1, 1, problems="pqpq", correct="1101")
    with pytest.raises(LogError, match="--column attempt=prior_attempts"):
        read_log(rows)
    assert len(read_log(rows, columns={"attempt": ""})) == 4
    assert len(read_log(rows, columns={"attempt": "prior_attempts"})) == 2


def test_a_kind_of_question_may_say_that_it_is_scaffolding():
    rows = beside("problemType", "main", "Scaffolding")
    with pytest.raises(LogError, match="--column scaffold=problemType"):
        read_log(rows)
    assert read_log(rows, columns={"scaffold": "problemType"}).skipped == {"scaffolding": 1}
    assert len(read_log(beside("problemType", 0, 1, 2))) == 3


def test_a_sessions_start_does_not_hide_the_answers_time_nor_is_it_given_up():
    start = {"start_time": "2023-09-01 07:59:41"}
    rows = [row | start for row in beside("assignment_stamp", *LATE_THEN_EARLY)]
    with pytest.raises(LogError, match=r"time=assignment_stamp, .*--ignore assignment_stamp$"):
        read_log(rows)


def test_a_questions_number_matters_only_where_the_file_is_out_of_time_order():
    rows = beside("problem_number", 2, 1, 3)
    early, late = {"time": "2023-09-04 08:15"}, {"time": "2023-09-04 08:30"}
    assert len(read_log([rows[0] | early, rows[1] | early, rows[2] | late])) == 3
    with pytest.raises(LogError, match="--column ties=problem_number"):
        read_log([rows[2] | late, rows[0] | early, rows[1] | early])


@pytest.mark.parametrize("title", ["answer_id", "ResponseUUID", "id"])
@pytest.mark.parametrize("problem", ["problem", "unrelated"])
def test_rows_for_each_kc_that_share_an_id_are_one_answer(read, title, problem):
    text = f"user,{problem},kc,correct,{title}\ns,p,a,0,1\ns,q,a,1,2\ns,p,b,0,1\nt,p,b,1,1\n"
    assert read(text).kcs.tolist() == [("a", "b"), ("a",), ("b",)]
    assert len(read(text, columns={"event_id": "", "order": ""})) == 4


@pytest.mark.parametrize("name", ["9f-c2", "17", "123456789012345678"])
def test_an_id_that_joins_rows_is_the_events_id_and_a_blank_joins_nothing(read, name):
    log = read(f"user,kc,correct,answer_id\ns,a,0,{name}\ns,b,0,{name}\ns,a,1,\ns,b,1,\n")
    assert log.event_id.tolist() == [name, "", ""]


def test_an_id_that_joins_rows_may_order_the_answers_too(read):
    text = "user,kc,correct,answer_id\ns,a,0,2\ns,b,0,2\ns,a,1,1\ns,b,1,1\n"
    with pytest.raises(LogError, match="--column order=answer_id"):
        read(text)
    assert read(text, columns={"order": "answer_id"}).correct.tolist() == [True, False]


@pytest.mark.parametrize("rows", ["a,0,7 b,1,7", "a,1,7 b,1,7 " + "a,0,7 b,0,7 " * 6])
def test_the_id_of_a_quiz_or_of_a_chosen_option_joins_nothing(read, rows):
    text = "user,kc,correct,answer_id\n" + "".join(f"s,{row}\n" for row in rows.split())
    assert len(read(text)) == len(rows.split())
