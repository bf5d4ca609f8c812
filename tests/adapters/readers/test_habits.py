"""What only the rows can show: a row for each KC, duplicates and resubmissions."""

import random

import pytest

from ckt_adapters.readers import read_log
from ckt_engine.errors import LogError

TIMED = "user,problem,skill,correct,time\n"
AT = "2024-05-06 09:30:"


def test_rows_that_differ_only_in_their_kc_are_one_answer(read):
    by_skill = f"s,p,a,0,{AT}01\ns,q,a,1,{AT}01\ns,p,a,1,{AT}09\ns,p,b,0,{AT}01\ns,p,b,1,{AT}09\n"
    log = read(TIMED + by_skill)
    assert log.kcs.tolist() == [("a", "b"), ("a",), ("a", "b")]
    assert log.skipped == {"merged into its answer": 2}


def test_parts_of_a_problem_that_are_graded_apart_stay_apart_once_many_show_it(read):
    agree, differ = (f"{{0}},p,a,{first},{AT}01\n{{0}},p,b,1,{AT}01\n" for first in (1, 0))
    few = TIMED + agree.format("t") + differ.format("s")
    with pytest.raises(LogError, match=r"--row-per-kc yes, .*--row-per-kc no"):
        read(few)
    assert [len(read(few, row_per_kc=stated)) for stated in (True, False)] == [3, 4]
    assert len(read(few + "".join(map(differ.format, range(12))))) == 28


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
    log = read_log(submissions(("p", 0), ("p", 0.7), ("p", 1), ("q", 1), ("r", 0)))
    assert (log.line.tolist(), log.skipped) == ([1, 4, 5], {"retry": 2})
    assert "retries marked by a repeat of a problem after an error" in log.reading


def test_in_a_drill_every_row_counts():
    assert len(read_log(submissions(("p", 0), *[("p", 1), ("q", 1)] * 7))) == 15


@pytest.mark.parametrize(
    "rows",
    [
        [("p", 0), ("p", 1), ("q", 1), ("q", 1)],
        [("p", 0), ("p", 0), ("q", 1), ("p", 1)],
        [("p", 0.3), ("p", 0.9)] * 15,
    ],
    ids=["also after a success", "also later", "nobody has full marks"],
)
def test_repeats_that_could_be_either_are_asked_about(rows):
    rows = submissions(*rows)
    with pytest.raises(LogError, match=r"--resubmissions yes, .*--resubmissions no"):
        read_log(rows)
    assert read_log(rows, resubmissions=True).skipped["retry"] > 0
    assert len(read_log(rows, resubmissions=False)) == len(read_log(rows, as_is=True)) == len(rows)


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


def test_a_duplicate_may_fall_on_a_whole_minute_if_the_clock_plainly_has_seconds(read):
    lines = [f"s,p{second},a,1,{AT}{second:02}\n" for second in (0, *range(12))]
    assert read(TIMED + "".join(lines)).skipped == {"duplicate": 1}
    with pytest.raises(LogError, match="--duplicates yes"):
        read(few := TIMED + "".join(lines[:3]))
    assert [len(read(few, duplicates=stated)) for stated in (True, False)] == [2, 3]


def drawn_rows(draw, student, count, titles):
    """Rows that are so alike that every judgement finds some sign in them."""
    cells = {
        "problem": "ppq",
        "kc": ["1", "1", "2", "1;2"],
        "score": [0, 1, 1],
        "time": [AT + "00", AT + "07", AT + "07"],
        "tries": [0, 1, 1, 2],
        "answer_id": "xy",
        "order": [1, 2, 3],
    }
    return [{"user": student} | {t: draw.choice(cells[t]) for t in titles} for _ in range(count)]


def test_a_few_rows_by_another_student_never_change_a_students_answers_unasked():
    def first_students(rows):
        try:
            log = read_log(rows)
        except LogError:
            return None
        found = zip(log.student.tolist(), log.line.tolist(), log.kcs.tolist(), strict=True)
        return [answer for answer in found if answer[0] == "ann"]

    draw, compared = random.Random(3), 0
    for _ in range(150):
        more = draw.sample(["time", "tries", "answer_id", "order"], draw.randint(0, 2))
        titles = ["problem", "kc", "score", *more]
        ann = drawn_rows(draw, "ann", draw.randint(2, 5), titles)
        bob = drawn_rows(draw, "bob", draw.randint(1, 3), titles)
        if (alone := first_students(ann)) and (beside := first_students(ann + bob)):
            compared += 1
            assert alone == beside, ann + bob
    assert compared > 30


@pytest.mark.parametrize(("kc", "option"), [("a", "duplicates"), ("b", "row_per_kc")])
def test_an_id_that_only_other_rows_reveal_does_not_part_twins_unasked(read, kc, option):
    others = "".join(f"t,q{second},a,1,{AT}{second},{second}\n" for second in range(10, 22))
    text = f"{TIMED.strip()},answer_id\ns,p,a,1,{AT}07,1\ns,p,{kc},1,{AT}07,2\n{others}"
    assert len(read(text)) == 13
    text += f"u,p,a,0,{AT}09,3\nu,p,b,0,{AT}09,3\n"
    with pytest.raises(LogError, match=f"--{option.replace('_', '-')} yes"):
        read(text)
    assert [len(read(text, **{option: stated})) for stated in (True, False)] == [14, 15]
    assert len(read(text, columns={"event_id": "answer_id"})) == 15
