import math
from collections import Counter, defaultdict
from functools import partial

import pytest

from ckt_engine import (
    BlameHardest,
    Conjunctive,
    Engine,
    Event,
    Model,
    Problem,
    Standard,
    Student,
)
from ckt_engine.audit import Basis, audit, counting, history, ranking
from ckt_engine.errors import RuleError, UnknownIdError
from ckt_engine.log import log_of_events, shards
from tests.builders import PUBLISHED, USUAL, one_kc_log, random_answers
from tests.declared_rules import Counts

THRASHING = log_of_events(
    ("ada", Event(problem, "answer", correct, (), time=1e9 + 30 * at))
    for at, (problem, correct) in enumerate([("3*4+5", False), *[("6+3", True)] * 3, ("4*8", True)])
)


class Picky:
    """Looks at all that a student offers, and declines some problems."""

    def score(self, problem, student):
        if problem.id.endswith("0") or problem.kcs & student.stuck:
            return None
        hardest = min(student.predict(problem.id, step) for step in problem.steps)
        tried = sum(student.attempts.get(kc, 0) for kc in problem.kcs)
        return round(hardest - 0.1 * student.served.get(problem.id, 0) - 0.01 * tried, 6)


def by_the_definitions(model, rule, answers, selectors, repeats):
    """The audit's counts from the live engine, one answer at a time, with mastery by K alone."""
    engine, counts, seen, had = Engine(model, rule), Counter(), set(), defaultdict(Counter)
    problems = {name: Problem.of(name, steps) for name, steps in model.problems.items()}
    units, unnecessary, practised, left = defaultdict(set), set(), defaultdict(set), {}
    at_first = frozenset(kc for kc, own in model.kcs.items() if own.prior >= model.threshold)
    masters = defaultdict(lambda: at_first)
    for _, event in answers:
        units[event.unit].add(event.problem)
    for student, event in answers:
        serving = student, event.unit, event.problem, event.view
        mastered, served = masters[student], had[student, event.unit]
        if serving not in seen:
            seen.add(serving)
            progress = engine.progress(student)
            standing = Student(
                student,
                engine.mastery(student),
                mastered,
                served,
                partial(engine.predict, student),
                attempts={kc: own.attempts for kc, own in progress.items()},
                stuck={kc for kc, own in progress.items() if own.stuck},
            )
            waiting = {kc for kc, first in model.prerequisites.items() if set(first) - mastered}
            eligible = {
                name
                for name in units[event.unit]
                - (set() if repeats else set(served) - {event.problem})
                if (new := problems[name].kcs - mastered) and not new & waiting
            }
            if problems[event.problem].kcs <= mastered:
                unnecessary.add(serving)
            for name, selector in selectors.items():
                scores = {one: selector.score(problems[one], standing) for one in eligible}
                if (own := scores.get(event.problem)) is not None:
                    counts[name] += all(score is None or score <= own for score in scores.values())
            served[event.problem] += 1
        if not engine.observe(student, *event[:3], view=event.view, unit=event.unit).retry:
            over = {kc for kc, known in engine.mastery(student).items() if known >= model.threshold}
            gained = over & set(event.kcs) if event.correct or model.promote_on_error else set()
            now = masters[student] = mastered - (set(event.kcs) - over) | gained
            counts["relapses"] += len(mastered - now) * (len(event.kcs) > 1 and not event.correct)
            practised[student, event.unit].update(event.kcs)
            left[student, event.unit] = practised[student, event.unit] - now
    counts["left"] = len({student for (student, _), kcs in left.items() if kcs})
    return unnecessary, counts


@pytest.mark.parametrize(
    ("seed", "repeats", "selectors", "prerequisites"),
    [
        (0, False, ranking.SELECTORS, {}),
        (1, True, ranking.SELECTORS, {"k1": ["k2"], "k3": ["k1", "k5"]}),
        (2, False, ranking.SELECTORS, {"k0": ["k4"]}),
        (3, True, {"picky": Picky()}, {}),
    ],
)
def test_the_audit_agrees_with_its_definitions_on_the_live_engine(
    seed, repeats, selectors, prerequisites
):
    model, answers = random_answers(seed, students=8, longest=120, units=("u", "v"))
    model, unnecessary = model.evolve(prerequisites=prerequisites), {}
    if "picky" in selectors:  # It asks who is stuck, and only a textbook engine goes by K alone.
        model = model.textbook()
    found = audit(log_of_events(answers), model, selectors=selectors, repeats=repeats)
    for name, rule in {"standard": Standard(), "conjunctive": Conjunctive()}.items():
        unnecessary[name], counts = by_the_definitions(model, rule, answers, selectors, repeats)
        own = found.rules[name]
        assert own.unnecessary == len(unnecessary[name]) > 0
        assert (own.relapses, own.left_unmastered) == (counts["relapses"], counts["left"])
        assert own.ranked_first == {key: counts[key] / found.problems for key in selectors}
        assert all(own.ranked_first.values())
    assert found.blame_caused == len(unnecessary["conjunctive"] - unnecessary["standard"]) > 0


def test_a_rule_with_parameters_and_memory_of_its_own_is_counted_and_ranked_as_live():
    model, answers = random_answers(8, students=3, longest=120)
    model, selectors = model.textbook().evolve(threshold=0.7), {"picky": Picky()}
    found = audit(log_of_events(answers), model, rules=[Counts()], selectors=selectors)
    unnecessary, counts = by_the_definitions(model, Counts(), answers, selectors, repeats=False)
    *_, own = found.rules.values()
    assert own.unnecessary == len(unnecessary) > 0
    assert own.ranked_first["picky"] == counts["picky"] / found.problems > 0


def test_a_selector_that_scores_nan_is_refused():
    class Broken:
        def score(self, problem, student):
            return math.nan

    with pytest.raises(RuleError, match="no NaN"):
        audit(THRASHING, PUBLISHED, selectors={"broken": Broken()})


def test_partial_credit_on_a_shared_step_can_be_what_equal_blame_came_from():
    answers = [Event("3*4+5", "answer", True, (), score=0.6), Event("6+3", "answer", True, ())]
    found = audit(log_of_events(("ada", event) for event in answers), PUBLISHED)
    assert [(row["problem"], row["blame_caused"]) for row in found.by_step] == [("3*4+5", 1)]


def test_the_kc_that_students_lack_is_not_listed_as_wrongly_blamed():
    problems = [("3*4+5", False), ("6+3", True), *[("3*4+5", True)] * 2] + [("4*8", True)] * 2
    log = log_of_events(
        ("ada", Event(problem, "answer", correct, (), str(view)))
        for view, (problem, correct) in enumerate(problems)
    )
    found = audit(log, PUBLISHED)
    assert [row["kc"] for row in found.by_kc if row["usually_at_fault"]] == ["multiply"]
    assert [row["kc"] for row in found.wrongly_blamed] == ["add"]


def test_the_published_example_wastes_two_problems_through_blame():
    found = audit(THRASHING, PUBLISHED)
    assert [rule.unnecessary for rule in found.rules.values()] == [1, 3]
    assert [rule.relapses for rule in found.rules.values()] == [1, 0]
    assert (found.blame_caused, found.blame_caused_seconds) == (2, 60)
    assert (found.by_kc[0]["kc"], found.by_kc[0]["wrongly_blamed"]) == ("add", 2)
    assert [(row["problem"], row["blame_caused"]) for row in found.by_step] == [("3*4+5", 2)]
    assert found.by_problem[0]["problem"] == "6+3"
    assert "3 of 5 problems served (60.0%" in found.finding


def test_a_history_marks_the_unnecessary_problems():
    servings = history(THRASHING, PUBLISHED, "ada").servings
    assert [served.blame_caused for served in servings] == [False, True, True, False, False]
    after = {rule: change.after for rule, change in servings[0].kcs["add"].items()}
    assert after == pytest.approx({"standard": 0.7, "conjunctive": 0.955}, abs=5e-4)
    with pytest.raises(UnknownIdError, match="'Ada'"):
        history(THRASHING, PUBLISHED, "Ada")


def test_a_step_that_the_model_lists_but_the_log_lacks_still_makes_a_serving_necessary():
    log = log_of_events([("ada", Event("p", "first", True, ("add",)))])
    longer = PUBLISHED.evolve(problems={"p": {"second": ["multiply"]}})
    assert audit(log, PUBLISHED).rules["standard"].unnecessary == 1
    assert audit(log, longer).rules["standard"].unnecessary == 0


def test_the_tables_add_up_to_the_totals():
    model, answers = random_answers(4, longest=120, units=("u", "v"))
    found = audit(log_of_events(answers), model, rules=[BlameHardest()])
    for table in found.by_student, found.by_problem, found.by_unit:
        assert sum(row["blame_caused"] for row in table) == found.blame_caused
        for name, rule in found.rules.items():
            assert sum(row[f"unnecessary_{name}"] for row in table) == rule.unnecessary
            assert sum(row[f"unnecessary_{name}_seconds"] for row in table) == rule.seconds
    for table in found.by_kc, found.by_step:
        assert sum(row["relapses_standard"] for row in table) == found.rules["standard"].relapses
    low, high = found.share_intervals["blame_caused"]
    assert low < found.blame_caused / found.problems < high


def test_the_other_thresholds_and_the_textbook_line_equal_audits_of_their_own():
    model, answers = random_answers(5, longest=120)
    log = log_of_events(answers)
    found, textbook = (audit(log, Basis(one), selectors={}) for one in (model, model.textbook()))
    assert found.textbook["blame_caused"] == textbook.blame_caused
    assert found.textbook["rules"]["standard"]["relapses"] == textbook.rules["standard"].relapses
    for row in found.by_threshold:
        other = audit(log, Basis(model.evolve(threshold=row["threshold"])), selectors={})
        assert row["unnecessary_conjunctive"] == other.rules["conjunctive"].unnecessary


def test_dividing_a_log_into_shards_changes_nothing_even_in_a_sampled_ranking(monkeypatch):
    model, answers = random_answers(6, longest=120, units=("u", "v"))
    log = log_of_events(
        (who, e._replace(correct=e.correct and "k0" not in e.kcs)) for who, e in answers
    )
    monkeypatch.setattr(ranking, "BUDGET", 5000)
    monkeypatch.setattr(ranking, "FEWEST_RANKED", 10)
    monkeypatch.setattr(counting, "MOST_STUCK_PAIRS", 5)
    whole = audit(log, model)
    assert len(whole.stuck_pairs) == 5 < whole.stuck
    assert whole.ranked < whole.problems == audit(log, model, rank_all=True).ranked
    monkeypatch.setattr(shards, "SHARD_STEPS", 150)
    assert audit(log, model).to_dict() == whole.to_dict()


def test_without_shared_steps_times_or_a_second_student_the_audit_says_so():
    found = audit(one_kc_log([1] * 6), Model(default=USUAL))
    assert "blame" not in found.finding
    for lack in "no times", "no units", "cannot differ":
        assert lack in " ".join(found.limits)
    assert (found.seconds, found.share_intervals["unnecessary"]) == (None, None)


def test_failing_the_unnecessary_problems_brings_a_caution():
    model = Model(default=USUAL)
    assert audit(one_kc_log([1] * 12), model).caution is None
    assert "mastery too early" in audit(one_kc_log([1] * 6 + [0, 1] * 5), model).caution
