import json
import random

import attrs
import pytest

from ckt_adapters.files import load_model
from ckt_engine import Conjunctive, Engine, Lesson, Model, Params, Standard
from ckt_engine.errors import InputError, RuleError
from ckt_engine.selectors import FewestUnmastered, MaximizeUnmastered
from ckt_engine.simulate import Classroom, demo_model, simulate
from ckt_engine.simulate.estimates import means_of, share_of
from ckt_engine.simulate.learners import Learner

POLICY = Conjunctive(), FewestUnmastered()


def drill(params):
    return Model({"a": params}, {"p": {"s": ["a"]}})


def one_run(model, learner="independent", **settings):
    rule, selector = POLICY
    return simulate(model, [rule], [selector], learner, baseline=False, **settings).runs[0]


@pytest.mark.parametrize(
    ("learner", "selector", "students", "standard", "conjunctive"),
    [
        ("independent", FewestUnmastered(), 400, 62.3, 32.4),
        ("independent", MaximizeUnmastered(), 200, 18.2, 15.6),
        ("gradual", FewestUnmastered(), 400, 62.8, 37.8),
        ("gradual", MaximizeUnmastered(), 80, 183.1, 176.4),
    ],
)
def test_problems_served_match_a_separate_calculation(
    reference_data, learner, selector, students, standard, conjunctive
):
    model = load_model(reference_data / "fading.json")
    found = simulate(
        model, selectors=[selector], learners=learner, students=students, baseline=False
    )
    served = [run.problems.mean for run in found.runs]
    assert served == pytest.approx([standard, conjunctive], rel=0.1)


def test_on_the_demo_standard_tracing_thrashes_and_the_learners_disagree_on_selectors():
    found = simulate(demo_model(), students=12)
    assert len(found.runs) == 12
    assert found.run("standard").wasted.mean > 1.5 * found.run("conjunctive").wasted.mean
    assert found.run("conjunctive").problems_saved.low > 0
    for learner, best in [("independent", "maximize-unmastered"), ("gradual", "fewest-unmastered")]:
        runs = [r for r in found.runs if r.learner == learner and r.selector != "random"]
        assert min(runs, key=lambda run: run.problems.mean).selector == best


def test_a_learner_follows_its_parameters():
    truth = drill(Params(prior=0.3, learn=0.25, guess=0.2, slip=0.1))
    learners = [Learner("independent", truth, seed) for seed in range(4000)]
    for known in (0.3, 0.475, 0.60625):
        assert sum(each.knows("a") for each in learners) / 4000 == pytest.approx(known, abs=0.025)
        right = sum(each.attempt(["a"]) for each in learners) / 4000
        assert right == pytest.approx(0.2 + 0.7 * known, abs=0.025)


def test_a_gradual_learner_learns_nothing_from_two_unknown_kcs():
    truth = Model(default=Params(prior=0, learn=1, guess=0, slip=0))
    for kind, answers in [("independent", [False, True]), ("gradual", [False, False])]:
        learner = Learner(kind, truth, 0)
        assert [learner.attempt("ab"), learner.attempt("ab")] == answers
    assert [learner.attempt("a"), learner.attempt("ab"), learner.attempt("ab")] == [0, 0, 1]


def test_students_who_know_everything_waste_every_problem():
    run = one_run(drill(Params(0.3, 0.1, 0.2, 0.1)), truth=drill(Params(1, 0, 0, 0)), students=5)
    assert run.problems == run.wasted == (3, 3, 3)
    assert run.false_mastery.mean == run.unfinished.mean == 0
    assert run.false_mastery.high > 0


def test_lucky_guessers_end_in_false_mastery():
    run = one_run(drill(Params(0.3, 0.1, 0.2, 0.1)), truth=drill(Params(0, 0, 0.9, 0)), students=5)
    assert (run.false_mastery.mean, run.wasted.mean, run.unfinished.mean) == (1, 0, 0)


@pytest.mark.parametrize(
    ("settings", "served"), [({}, 200), ({"max_problems": 7}, 7), ({"repeats": False}, 1)]
)
def test_students_who_never_learn_are_unfinished_when_the_problems_end(settings, served):
    run = one_run(drill(Params(0, 0, 0, 0)), students=2, **settings)
    assert (run.problems.mean, run.unfinished.mean) == (served, 1)


def test_mastery_on_the_last_allowed_problem_is_a_finish():
    tutor, truth = drill(Params(0.3, 0.1, 0.2, 0.1)), drill(Params(1, 0, 0, 0))
    assert one_run(tutor, truth=truth, students=1, max_problems=3).unfinished.mean == 0


def test_runs_share_their_random_numbers():
    # With one KC the rules are equal, so any difference would be luck.
    found = simulate(drill(Params(0.3, 0.1, 0.2, 0.1)), students=20)
    assert len({run.problems for run in found.runs}) == 1
    assert found.run("conjunctive").problems_saved == (0, 0, 0)


def test_the_seed_alone_decides_the_students():
    def answers(**settings):
        return list(Classroom(demo_model(), **settings).answers(*POLICY))

    outside = random.getstate()
    small, large = answers(students=2), answers(students=3)
    assert small == large[: len(small)] != answers(students=2, seed=1)
    assert random.getstate() == outside


def test_the_answers_are_what_an_engine_would_have_served():
    engine = Engine(demo_model(), *POLICY, repeats=True)
    last = {}
    for student, event in Classroom(demo_model(), students=3).answers(*POLICY):
        before = last.get(student)
        if before is None or before.view != event.view:
            assert engine.select(student).problem == event.problem
        assert before is None or before.time < event.time
        assert not engine.observe(student, *event[:3], view=event.view).retry
        last[student] = event
    assert {engine.select(student).status for student in last} == {"mastered"}


def test_a_lesson_limits_the_problems():
    problem, kc = "drill: simplify 6/8", "simplify"
    model = demo_model().evolve(lessons={"first": Lesson((problem,), {kc: 0.8})})
    answers = Classroom(model, students=5, lesson="first").answers(*POLICY)
    assert {event.problem for _, event in answers} == {problem}


def test_two_rules_of_one_class_are_told_apart_and_the_result_is_plain_data():
    found = simulate(demo_model(), [Standard(), Standard()], students=1, max_problems=2)
    runs = json.loads(json.dumps(found.to_dict(), allow_nan=False))["runs"]
    assert [run["rule"] for run in runs[:2]] == ["standard", "standard #2"]
    assert (runs[0]["problems"], runs[0]["intervals"]["problems"]) == (2, [None, None])


def test_intervals_match_the_textbook():
    assert means_of([0, 2] * 50)[0] == pytest.approx((1, 0.804, 1.196), abs=0.03)
    assert share_of(0, 100) == pytest.approx((0, 0, 0.0370), abs=1e-4)
    assert share_of(50, 100) == pytest.approx((0.5, 0.4038, 0.5962), abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": attrs.evolve(demo_model(), problems={})}, "no problems to serve"),
        ({"students": 0}, "number of students"),
        ({"max_problems": 10**9}, "number of problems"),
        ({"learners": ["fast"]}, "unknown learner 'fast'"),
        ({"learners": []}, "no learners"),
        ({"rules": []}, "no rules"),
        ({"rules": Standard()}, "must be a list"),
        ({"lesson": "first"}, "unknown lesson"),
        ({"truth": drill(Params(0, 0, 0, 0))}, "true parameters: unknown KC"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        simulate(**{"model": demo_model(), **settings})


def test_a_class_in_place_of_a_rule_is_refused():
    with pytest.raises(RuleError, match="pass an instance"):
        simulate(demo_model(), [Standard])
