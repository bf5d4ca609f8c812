"""Timelines and curricula: what an audit's page needs beyond the counts."""

from collections import Counter

import pytest

from ckt_engine import Event, Model
from ckt_engine.audit import audit, history, timelines, with_problems
from ckt_engine.audit.history import KCS, PROBLEMS
from ckt_engine.audit.problems import LESSON_PROBLEMS, MOST_AFFECTED
from ckt_engine.errors import UnknownIdError
from ckt_engine.log import log_of_events
from ckt_engine.log.shards import LocalShards
from tests.builders import PUBLISHED, USUAL, random_answers


@pytest.fixture(scope="module")
def sample():
    model, answers = random_answers(3, students=12, longest=150, units=("u", "v"))
    return log_of_events(answers), model


def served(*problems):
    """One student's answers to the published example's problems, as (problem, correct)."""
    return log_of_events(
        ("ada", Event(name, "answer", correct, PUBLISHED.problems[name]["answer"], str(view)))
        for view, (name, correct) in enumerate(problems)
    )


def test_shards_give_what_the_whole_log_gives_even_if_one_is_empty(sample):
    log, model = sample
    shards = LocalShards([log.take(log.student.codes % 3 == part) for part in (2, 3, 0, 1)])
    students, found = ["student 5", "student 0"], audit(log, model)
    bare = model.evolve(problems={})
    assert timelines(shards, model, students) == timelines(log, model, students)
    assert with_problems(shards, bare, found) == with_problems(log, bare, found)


def test_a_timeline_follows_the_published_example():
    log = served(("3*4+5", False), ("6+3", True), ("6+3", True))
    [timeline] = timelines(log, PUBLISHED, ["ada"])
    assert [row["blame_caused"] for row in timeline.servings] == [False, True, True]
    add, multiply = timeline.tracks
    assert add.known["standard"] == pytest.approx([0.96, 0.700, 0.938, 0.990], abs=5e-4)
    assert multiply.known["conjunctive"] == pytest.approx([0.3, 0.297, 0.297, 0.297], abs=5e-4)
    assert (add.right, add.wrong, multiply.wrong) == ([0, 1, 1], [1, 0, 0], [1, 0, 0])


def test_timelines_agree_with_histories(sample):
    for timeline in timelines(*sample, sample[0].student.values):
        whole = history(*sample, timeline.student).servings
        for at, row in enumerate(timeline.servings):
            same = whole[row["number"] - 1]
            assert (row["problem"], row["blame_caused"]) == (same.problem, same.blame_caused)
            assert row["right"] == sum(answer.correct for answer in same.answers)
            for track in timeline.tracks:
                for rule, change in same.kcs.get(track.kc, {}).items():
                    assert track.known[rule][at] == pytest.approx(change.before)


def test_under_a_fit_a_timelines_lines_marks_and_shading_are_all_the_judges(sample):
    found = audit(sample[0], selectors={})
    shaded = 0
    for timeline in timelines(sample[0], found.basis, sample[0].student.values):
        whole = history(sample[0], found.basis, timeline.student).servings
        for at, row in enumerate(timeline.servings):
            judged = whole[row["number"] - 1].judged
            shaded += row["skippable"]
            for track in (track for track in timeline.tracks if track.kc in judged):
                assert track.known["conjunctive"][at] == pytest.approx(judged[track.kc].before)
                assert track.mastered[at] == judged[track.kc].mastered_before >= row["skippable"]
    assert shaded


def test_a_stuck_students_timeline_has_their_problems_on_that_kc():
    log = served(*[("4*8", False), ("6+3", True)] * 12)
    [timeline] = timelines(log, PUBLISHED, ["ada"], ["multiply"])
    assert [row["number"] for row in timeline.servings] == list(range(1, 24, 2))
    [track] = timeline.tracks
    assert (track.kc, track.stuck[4], track.stuck[-1]) == ("multiply", False, True)
    assert history(log, PUBLISHED, "ada").servings[-2].stuck == ["multiply"]
    with pytest.raises(UnknownIdError, match="no step on 'divide'"):
        timelines(log, PUBLISHED, ["ada"], ["divide"])


def test_a_long_history_is_cut_to_its_blame_and_the_error_before_it():
    quiet = [("4*8", False)] * 100
    log = served(*quiet, ("3*4+5", False), ("6+3", True), ("6+3", True), *quiet)
    [timeline] = timelines(log, PUBLISHED, ["ada"])
    assert len(timeline.servings) == PROBLEMS
    shown = {row["number"]: row["problem"] for row in timeline.servings}
    assert [shown[number] for number in (101, 102, 103)] == ["3*4+5", "6+3", "6+3"]


def test_a_timeline_counts_the_kcs_that_it_leaves_out():
    log = log_of_events(("ada", Event(f"p{n}", "a", True, (f"k{n}",))) for n in range(KCS + 3))
    [timeline] = timelines(log, Model(default=USUAL), ["ada"])
    assert (len(timeline.tracks), timeline.kcs_left_out) == (KCS, 3)


def test_a_timeline_of_an_unknown_student_is_refused(sample):
    with pytest.raises(UnknownIdError, match="nobody"):
        timelines(*sample, ["student 1", "nobody"])


def test_the_findings_by_unit_and_kc_add_up_to_those_by_kc(sample):
    found = audit(*sample)
    for key in "wrongly_blamed", "unnecessary_conjunctive":
        sums = Counter()
        for row in found.by_unit_and_kc:
            sums[row["kc"]] += row[key]
        assert +sums == {row["kc"]: row[key] for row in found.by_kc if row[key]} != {}


def test_an_audit_names_a_guilty_steps_kcs_and_how_its_victims_were_answered():
    found = audit(served(("3*4+5", False), ("6+3", True), ("6+3", False)), PUBLISHED)
    assert found.by_step[0]["kcs"] == ["add", "multiply"]
    assert (found.blame_caused, found.blame_caused_success) == (2, 0.5)


def test_a_problem_gets_its_usual_steps_and_listed_ones_are_kept():
    paths = {"ada": ["x", "y"], "bo": ["x", "y"], "cy": ["x", "detour"]}
    answers = [
        (who, Event(problem, step, True, (step,), "1", "u"))
        for who, steps in paths.items()
        for problem in ("new", "listed")
        for step in steps
    ]
    log, model = log_of_events(answers), Model({}, {"listed": {"x": ["own"]}}, default=USUAL)
    saved = with_problems(log, model, audit(log, model))
    assert saved.problems == {"listed": {"x": ("own",)}, "u / new": {"x": ("x",), "y": ("y",)}}
    assert saved.lessons["u"].problems == ("listed", "u / new")


def test_the_most_affected_lesson_is_small_and_has_both_ends_of_the_blame():
    common = [("bo", Event(f"p{n % 50}", "a", False, ("multiply",), str(n))) for n in range(150)]
    error = Event("hard", "a", False, ("add", "multiply"))
    log = log_of_events([*common, ("ada", error), ("ada", Event("easy", "a", True, ("add",)))])
    lesson = with_problems(log, PUBLISHED, audit(log, PUBLISHED)).lessons[MOST_AFFECTED]
    assert len(lesson.problems) == LESSON_PROBLEMS
    assert lesson.problems[:2] == ("easy", "hard")


def test_the_most_affected_lesson_is_where_the_blame_is_and_not_merely_the_most_practice():
    drills = [Event("drill", "a", True, ("add",), str(n), unit="plain") for n in range(9)]
    blamed = [
        Event("hard", "a", False, ("add", "multiply"), unit="mixed"),
        Event("easy", "a", True, ("add",), unit="mixed"),
    ]
    log = log_of_events([*(("bo", one) for one in drills), *(("ada", one) for one in blamed)])
    found = audit(log, PUBLISHED)
    assert found.by_unit[0]["unit"] == "plain"
    lessons = with_problems(log, PUBLISHED, found).lessons
    assert set(lessons[MOST_AFFECTED].problems) == set(lessons["mixed"].problems)
