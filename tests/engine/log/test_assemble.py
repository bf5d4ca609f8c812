"""The vectorised rules for order, servings and retries, against a plain loop."""

import pickle
from collections import Counter
from typing import NamedTuple

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckt_engine.errors import LogError
from ckt_engine.log import Coded, ProblemName, Rows, log_of_rows, order
from ckt_engine.log.rows import FIRST, LATER, NO_VIEW, RIGHT, UNGRADED, UNSTATED, WHOLE_RUN, WRONG


class Row(NamedTuple):
    student: str = "s"
    problem: str = "p"
    step: str = "a"
    outcome: int = RIGHT
    view: int = NO_VIEW
    attempt: int = UNSTATED
    time: float = np.nan
    kcs: tuple = ("k",)
    event_id: str = ""
    unit: str | None = None
    duration: float = np.nan


def rows_of(rows):
    def column(name, kind):
        return np.array([getattr(row, name) for row in rows], kind)

    return Rows(
        student=Coded.of(row.student for row in rows),
        problem=Coded.of(ProblemName(row.problem, row.unit) for row in rows),
        step=Coded.of(row.step for row in rows),
        kcs=Coded.of(row.kcs for row in rows),
        source=Coded.constant("test", len(rows)),
        line=np.arange(len(rows)),
        **{name: column(name, np.int8) for name in ("outcome", "view", "attempt")},
        **{name: column(name, float) for name in ("time", "duration")},
        event_id=column("event_id", "T"),
    )


def log_of(*rows):
    return log_of_rows(rows_of(rows))


def one_by_one(rows):
    """(line, serving) of each of one student's first attempts, with any label for a serving."""
    kept, answered, last, serving, latest = [], set(), None, None, {}
    for line, row in sorted(rows, key=lambda numbered: numbered[1].time):
        graded = row.outcome != UNGRADED
        again = graded and row.view == NO_VIEW and row.step in latest and row.attempt != LATER
        afresh = again and (latest[row.step] == RIGHT or not row.step or row.attempt == FIRST)
        if (row.problem, row.view) != last or afresh or not row.problem:
            serving, latest = (row.problem, row.view) if row.view >= 0 and row.problem else line, {}
        last = row.problem, row.view
        if graded:
            latest[row.step] = row.outcome
            if row.attempt != LATER and not (row.step and (serving, row.step) in answered):
                answered.add((serving, row.step))
                kept.append((line, serving))
    return kept


def by_student(log):
    """Each student's rows, with servings numbered from 0 in order of appearance."""
    students = {}
    for at in range(len(log)):
        rows, numbers = students.setdefault(log.student[at], ([], {}))
        serving = numbers.setdefault(log.serving[at], len(numbers))
        spent = str(log.seconds[log.serving[at]])
        rows.append((log.line[at], serving, log.problem[at], log.kcs[at], spent))
    return {student: rows for student, (rows, _) in students.items()}


ROWS = st.lists(
    st.builds(
        lambda **fields: Row(**fields),  # Given the class, Hypothesis would vary every field.
        student=st.sampled_from("sst"),
        problem=st.sampled_from(["p", "p", "p", "p", "q", ""]),
        step=st.sampled_from(["a", "a", "b", ""]),
        outcome=st.sampled_from([RIGHT, RIGHT, WRONG, WRONG, UNGRADED]),
        view=st.sampled_from([NO_VIEW] * 5 + [WHOLE_RUN, 1, 2]),
        attempt=st.sampled_from([UNSTATED] * 4 + [FIRST, LATER]),
        time=st.sampled_from([0.0, 0.0, 0.0, 5.0, 9.0]),
    ),
    max_size=40,
)


@settings(max_examples=150)
@given(ROWS)
def test_servings_and_retries_match_a_plain_loop(rows):
    log = log_of(*rows)
    found = by_student(log)
    for student in "st":
        kept = one_by_one([(at, row) for at, row in enumerate(rows) if row.student == student])
        labels = list(dict.fromkeys(serving for _, serving in kept))
        expected = [(line, labels.index(serving)) for line, serving in kept]
        assert [row[:2] for row in found.get(student, [])] == expected
    assert len(log) + sum(log.skipped.values()) == len(rows)
    assert sorted(set(log.serving.tolist())) == list(range(len(log.seconds)))


@given(ROWS, st.integers(0, 40))
def test_shards_assembled_from_two_files_give_the_whole_log(rows, cut):
    whole = log_of(*rows)
    files = [rows_of(rows).take(part) for part in (slice(cut), slice(cut, None))]
    shards = []
    for student in "st":
        parts = [file.take(file.student.where(student.__eq__)) for file in files]
        shards.append(log_of_rows(Rows.concatenate(pickle.loads(pickle.dumps(parts)))))
    assert by_student(shards[0]) | by_student(shards[1]) == by_student(whole)
    assert Counter(shards[0].skipped) + Counter(shards[1].skipped) == Counter(whole.skipped)


def test_the_size_of_the_blocks_changes_nothing(monkeypatch):
    pick = np.random.default_rng(0).integers
    rows = [
        Row(f"s{pick(9)}", f"p{pick(2)}", f"{pick(2)}", pick(2), time=pick(99)) for _ in range(300)
    ]
    whole = log_of(*rows)
    monkeypatch.setattr(order, "BLOCK_ROWS", 7)
    assert by_student(log_of(*rows)) == by_student(whole)
    assert log_of(*rows).serving.tolist() == whole.serving.tolist()


def test_a_step_repeats_as_a_retry_after_an_error_and_afresh_after_a_success():
    log = log_of(Row(outcome=WRONG), Row(), Row(), Row(step="b"))
    assert (log.line.tolist(), log.serving.tolist()) == ([0, 2, 3], [0, 1, 1])
    assert log.skipped == {"retry": 1}


def test_a_retry_does_not_stand_in_for_a_first_attempt_that_has_no_kc():
    log = log_of(Row(outcome=WRONG, kcs=()), Row(), Row(step="b")).mapped()
    assert (log.step.tolist(), log.skipped) == (["b"], {"retry": 1, "no KC": 1})


def test_rows_of_one_event_are_one_answer_with_all_their_kcs():
    a, b = Row(kcs=("a",), event_id="7"), Row(kcs=("b",), event_id="7")
    log = log_of(a, Row(problem="q"), b, a, b._replace(student="t"))
    assert log.kcs.tolist() == [("a", "b"), ("k",), ("b",)]
    assert log.event_id.tolist() == ["7", "", "7"]
    assert log.skipped == {"merged into its answer": 1, "duplicate": 1}


def test_rows_of_one_event_must_agree():
    with pytest.raises(LogError, match=r"line 1: event '7' has another outcome in test, line 0"):
        log_of(Row(event_id="7"), Row(event_id="7", outcome=WRONG))


def test_merging_keeps_to_the_limit_on_kcs():
    with pytest.raises(LogError, match="more than 256 KCs"):
        log_of(*(Row(event_id="7", kcs=(str(kc),)) for kc in range(300)))


def test_a_serving_takes_the_gaps_before_its_rows_but_not_the_breaks():
    log = log_of(
        Row(time=0, outcome=WRONG),
        Row(time=20),
        Row(time=50, step="b", kcs=()),
        Row(time=5000, problem="q"),
        Row(time=5007, problem="r"),
    ).mapped()
    np.testing.assert_array_equal(log.seconds, [50, np.nan, 7])


def test_logged_durations_win_over_gaps():
    log = log_of(Row(time=0, duration=3), Row(time=90, step="b", duration=4), Row(time=99))
    assert log.seconds.tolist() == [7, 9]


def test_a_row_without_a_time_stays_behind_the_row_before_it():
    log = log_of(*(Row(problem=str(at), time=t) for at, t in enumerate([np.nan, 9, np.nan, 2])))
    assert log.line.tolist() == [0, 3, 1, 2]


def test_problems_with_one_id_are_one_problem():
    log = log_of(Row(problem="U / P"), Row(problem="P", unit="U", step="b"))
    assert (log.problem.values, log.servings) == ([ProblemName("P", "U")], 1)


def test_scores_placements_and_tags_follow_their_rows():
    tagged = attrs.evolve(
        rows_of([Row(time=2), Row(time=3), Row(step="b", time=1)]),
        score=np.array([0.6, 1, 1]),
        learn=np.array([True, True, False]),
        tags={"arm": Coded.of("xyz")},
    )
    log = log_of_rows(Rows.concatenate([tagged, rows_of([Row(student="t", outcome=WRONG)])]))
    assert log.skipped == {"retry": 1}, "a repeat after less than full marks is a retry"
    assert (log.score.tolist(), log.learn.tolist()) == ([1, 0.6, 0], [False, True, True])
    assert log.tags["arm"].tolist() == ["z", "x", ""]
    rest = log.take(slice(1, None))
    assert (rest.score.tolist(), rest.tags["arm"].values) == ([0.6, 0], ["x", ""])
