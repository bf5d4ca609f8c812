from collections import Counter, defaultdict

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
from ckt_engine.audit import audit, history, ranking
from ckt_engine.errors import UnknownIdError
from ckt_engine.log import log_of_events, shards
from ckt_engine.selectors import BUILT_IN_SELECTORS
from tests.builders import PUBLISHED, USUAL, one_kc_log, random_answers

THRASHING = log_of_events(
    ("ada", Event(problem, "answer", correct, (), time=1e9 + 30 * at))
    for at, (problem, correct) in enumerate([("3*4+5", False), *[("6+3", True)] * 3, ("4*8", True)])
)


def by_the_definitions(model, rule, answers, repeats):
    """The audit's counts from the live engine, one answer at a time."""
    engine, counts, seen, had = Engine(model, rule), Counter(), set(), defaultdict(set)
    problems = {name: Problem.of(name, steps) for name, steps in model.problems.items()}
    units, needless, practised, left = defaultdict(set), set(), defaultdict(set), {}
    for _, event in answers:
        units[event.unit].add(event.problem)
    for student, event in answers:
        serving, mastered = (
            (student, event.unit, event.problem, event.view),
            engine.mastered(student),
        )
        if serving not in seen:
            seen.add(serving)
            standing = Student(student, engine.mastery(student), mastered, {}, None)
            rivals = units[event.unit] - (set() if repeats else had[student, event.unit])
            rivals = [problems[name] for name in rivals if problems[name].kcs - mastered]
            if problems[event.problem].kcs <= mastered:
                needless.add(serving)
            else:
                for name in ranking.SELECTORS:
                    score = BUILT_IN_SELECTORS[name]().score
                    own = score(problems[event.problem], standing)
                    counts[name] += all(score(rival, standing) <= own for rival in rivals)
            had[student, event.unit].add(event.problem)
        if not engine.observe(student, *event[:3], view=event.view, unit=event.unit).retry:
            now = engine.mastered(student)
            counts["relapses"] += len(mastered - now) * (len(event.kcs) > 1 and not event.correct)
            practised[student, event.unit].update(event.kcs)
            left[student, event.unit] = practised[student, event.unit] - now
    counts["left"] = len({student for (student, _), kcs in left.items() if kcs})
    return needless, counts


@pytest.mark.parametrize(("seed", "repeats"), [(0, False), (1, True), (2, False), (3, True)])
def test_the_audit_agrees_with_its_definitions_on_the_live_engine(seed, repeats):
    model, answers = random_answers(seed, longest=120, units=("u", "v"))
    found, needless = audit(log_of_events(answers), model, repeats=repeats), {}
    for name, rule in {"standard": Standard(), "conjunctive": Conjunctive()}.items():
        needless[name], counts = by_the_definitions(model, rule, answers, repeats)
        own = found.rules[name]
        assert own.unnecessary == len(needless[name]) > 0
        assert (own.relapses, own.left_unmastered) == (counts["relapses"], counts["left"])
        assert own.ranked_first == {key: counts[key] / found.problems for key in ranking.SELECTORS}
    assert found.blame_caused == len(needless["conjunctive"] - needless["standard"]) > 0


def test_the_published_example_wastes_two_problems_through_blame():
    found = audit(THRASHING, PUBLISHED)
    assert [rule.unnecessary for rule in found.rules.values()] == [1, 3]
    assert [rule.relapses for rule in found.rules.values()] == [1, 0]
    assert (found.blame_caused, found.blame_caused_seconds) == (2, 60)
    assert (found.by_kc[0]["kc"], found.by_kc[0]["wrongly_blamed"]) == ("add", 2)
    assert [(row["problem"], row["blame_caused"]) for row in found.by_step] == [("3*4+5", 2)]
    assert found.by_problem[0]["problem"] == "6+3"
    assert found.finding.startswith("3 of 5 problems served (60.0%")


def test_a_history_marks_the_needless_problems():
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
    found, textbook = audit(log, model), audit(log, model.textbook())
    assert found.textbook["blame_caused"] == textbook.blame_caused
    assert found.textbook["rules"]["standard"]["relapses"] == textbook.rules["standard"].relapses
    for row in found.by_threshold:
        other = audit(log, model.evolve(threshold=row["threshold"]))
        assert row["unnecessary_conjunctive"] == other.rules["conjunctive"].unnecessary


def test_dividing_a_log_into_shards_changes_nothing_even_in_a_sampled_ranking(monkeypatch):
    model, answers = random_answers(6, longest=120, units=("u", "v"))
    log = log_of_events(answers)
    monkeypatch.setattr(ranking, "BUDGET", 5000)
    monkeypatch.setattr(ranking, "FEWEST_RANKED", 10)
    whole = audit(log, model)
    assert whole.ranked < whole.problems == audit(log, model, rank_all=True).ranked
    monkeypatch.setattr(shards, "SHARD_STEPS", 150)
    assert audit(log, model).to_dict() == whole.to_dict()


def test_without_shared_steps_times_or_a_second_student_the_audit_says_so():
    found = audit(one_kc_log([1] * 6), Model(default=USUAL))
    assert "cannot differ" in found.finding
    assert (found.seconds, found.share_intervals["unnecessary"]) == (None, None)


def test_failing_the_needless_problems_brings_a_caution():
    model = Model(default=USUAL)
    assert audit(one_kc_log([1] * 12), model).caution is None
    assert "mastery too early" in audit(one_kc_log([1] * 6 + [0, 1] * 5), model).caution
