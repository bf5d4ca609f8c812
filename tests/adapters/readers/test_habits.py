"""What only the rows can show: a row for each KC, duplicates and resubmissions."""

import random

import pytest

from ckt_adapters.readers import read_log

TIMED = "user,problem,skill,correct,time\n"
AT = "2024-05-06 09:30:"


def test_rows_that_differ_only_in_their_kc_are_one_answer(read):
    by_skill = f"s,p,a,0,{AT}01\ns,q,a,1,{AT}01\ns,p,a,1,{AT}09\ns,p,b,0,{AT}01\ns,p,b,1,{AT}09\n"
    log = read(TIMED + by_skill)
    assert log.kcs.tolist() == [("a", "b"), ("a",), ("a", "b")]
    assert log.skipped == {"merged into its answer": 2}


def test_parts_of_a_problem_that_are_graded_apart_stay_apart(read):
    assert (
        len(read(TIMED + f"s,p,a,0,{AT}01\ns,p,b,1,{AT}01\nt,p,a,1,{AT}05\nt,p,b,1,{AT}05\n")) == 4
    )


@pytest.mark.parametrize(("shared", "steps"), [(True, 40), (False, 80)])
def test_without_times_it_takes_many_rows_that_agree(shared, steps):
    draw, rows = random.Random(1), []
    for problem in range(40):
        first, second = draw.random() < 0.5, draw.random() < 0.5
        for kc, correct in (("a", first), ("b", first if shared else second)):
            rows.append({"user": "s", "problem": problem, "kc": kc, "correct": correct})
    assert len(read_log(rows)) == steps


def test_an_overlap_of_two_exports_counts_once(save):
    rows = [f"s,{problem},a,1,{AT}0{problem}\n" for problem in range(3)]
    log = read_log([save(TIMED + "".join(rows[:2]), "1.csv"), save(TIMED + "".join(rows[1:]))])
    assert (len(log), log.skipped) == (3, {"duplicate": 1})


@pytest.mark.parametrize("time", ["2024-05-06", "2024-05-06 00:00:00", "5/26/24 9:30", "0", "3"])
def test_a_coarse_clock_makes_no_duplicates(read, time):
    assert len(read(TIMED + f"s,p,a,1,{time}\n" * 2)) == 2


def submissions(*outcomes):
    return [{"user": "s", "problem": p, "kc": "k", "score": score} for p, score in outcomes]


def test_problems_that_repeat_only_after_errors_are_resubmitted():
    log = read_log(submissions(("p", 0), ("p", 0.7), ("q", 1), ("p", 1), ("r", 0)))
    assert (log.line.tolist(), log.skipped) == ([1, 3, 5], {"retry": 2})
    assert "retries marked by a repeat of a problem after an error" in log.reading


def test_in_a_drill_every_row_counts():
    assert len(read_log(submissions(("p", 0), ("p", 1), ("q", 1), ("p", 1), ("q", 0)))) == 5


def test_a_problem_that_only_ever_comes_back_later_is_served_again():
    assert len(read_log(submissions(("p", 0), ("q", 1), ("p", 1)))) == 3


def test_a_rare_resubmission_after_a_success_does_not_make_a_drill():
    rows = [(problem, score) for problem in range(30) for score in (0, 1)]
    assert read_log(submissions(*rows, (29, 1))).skipped == {"retry": 30}


@pytest.mark.parametrize("column", ["date", "order", "unrelated"])
def test_an_answers_rows_need_not_be_adjacent_or_share_an_order(column):
    answers = [(kc, problem) for kc in "ab" for problem in range(12)]
    rows = [
        {"user": "s", "problem": problem, "kc": kc, "correct": problem % 2}
        | {column: "2024-05-06" if column == "date" else row}
        for row, (kc, problem) in enumerate(answers)
    ]
    assert read_log(rows).kcs.tolist() == [("a", "b")] * 12


def test_too_few_rows_that_agree_get_a_note(read):
    log = read("user,problem,skill,correct\ns,p,a,1\ns,p,b,1\n")
    assert len(log) == 2
    assert "differ only in their KCs" in log.reading


def test_a_pass_mark_does_not_hide_resubmissions_for_a_better_score():
    rows = submissions(("p", 20), ("p", 70), ("p", 100), ("q", 60), ("q", 100))
    assert read_log(rows, pass_mark=50).correct.tolist() == [False, True]


def test_a_drill_in_which_nobody_has_full_marks_is_still_a_drill():
    assert len(read_log(submissions(*[("p", 0.3), ("p", 0.9)] * 15))) == 30


@pytest.mark.parametrize(
    ("early", "late"),
    [
        (f"{AT}00", "2024-05-06 09:31:00"),
        ("16/05/2024 9:30:00", "16/05/2024 9:31:00"),
        (1714987800, 1714987860),
        (20240506093000, 20240506093100),
    ],
)
def test_a_clock_that_runs_by_minutes_makes_no_duplicates(read, early, late):
    assert len(read(TIMED + "".join(f"s,p,a,1,{time}\n" for time in (early, early, late)))) == 3


@pytest.mark.parametrize("seconds", [("00", "00"), ("00", "00", "17")])
def test_a_duplicate_may_fall_on_a_whole_minute(read, seconds):
    log = read(TIMED + "".join(f"s,p,a,1,{AT}{second}\n" for second in seconds))
    assert log.skipped == {"duplicate": 1}
