import itertools
import json
import random

import attrs
import pytest

from ckt_adapters.files import load_model
from ckt_engine import Conjunctive, Engine, Lesson, Model, Parameter, Params, Standard
from ckt_engine.errors import InputError, RuleError
from ckt_engine.fit import calibrate
from ckt_engine.log import log_of_events
from ckt_engine.selectors import ExpectedGain, FewestUnmastered, MaximizeUnmastered, Random
from ckt_engine.simulate import Classroom, Independent, demo_model, simulate
from ckt_engine.simulate.runs import Run, means_of, share_of
from ckt_engine.simulate.simulation import USUAL_RULES
from tests.declared_rules import Counts

POLICY = Conjunctive(), FewestUnmastered()


def drill(params):
    return Model({"a": params}, {"p": {"s": ["a"]}})


def one_run(model, learner="independent", **settings):
    rule, selector = POLICY
    return simulate(model, [rule], [selector], learner, baseline=False, **settings).runs[0]


@pytest.mark.parametrize(
    ("learner", "selector", "students", "standard", "conjunctive"),
    [
        ("independent", FewestUnmastered(), 150, 62.3, 32.4),
        ("independent", MaximizeUnmastered(), 200, 18.2, 15.6),
        ("gradual", FewestUnmastered(), 150, 62.8, 37.8),
        ("gradual", MaximizeUnmastered(), 30, 183.1, 176.4),
    ],
)
def test_problems_served_match_a_separate_calculation(
    reference_data, learner, selector, students, standard, conjunctive
):
    model = load_model(reference_data / "fading.json").textbook()
    found = simulate(
        model, selectors=[selector], learners=learner, students=students, baseline=False
    )
    served = [run.problems.mean for run in found.runs]
    assert served == pytest.approx([standard, conjunctive], rel=0.1)


def test_textbook_figures_are_those_of_the_first_release():
    found = simulate(demo_model().textbook(), learners="forgetful", students=3, baseline=False)
    assert [round(3 * run.problems.mean) for run in found.runs] == [121, 91, 50, 35, 74, 61]


def test_on_the_demo_standard_tracing_wastes_more():
    found = simulate(
        demo_model(), USUAL_RULES, [FewestUnmastered()], "gradual", baseline=False, students=10
    )
    standard, conjunctive = found.runs
    assert standard.wasted.mean > 1.2 * conjunctive.wasted.mean
    assert conjunctive.answers_saved.low > 0


def test_under_the_defaults_weak_students_finish_and_guessers_master_little():
    policy = [Conjunctive()], [ExpectedGain()]
    found = simulate(demo_model(), *policy, ["weak", "guesser"], baseline=False, students=8)
    weak, guesser = found.runs
    assert (weak.unfinished.mean, guesser.unfinished.mean, guesser.stuck.mean) == (0, 1, 1)
    assert weak.warnings == guesser.warnings == []
    assert found.to_dict()["ranking"][0]["answers"] == weak.answers.mean


def scripted(answers):
    class Scripted(Independent):
        def __init__(self, truth, seed):
            super().__init__(truth, seed)
            self.left = iter(answers)

        def attempt(self, problem, step, kcs):
            return next(self.left, "1") == "1"

    return [Scripted]


def test_what_a_student_lives_through_is_counted():
    model = drill(Params(0.3, 0.1, 0.2, 0.1))
    run = one_run(model, scripted("1000100"), students=1, max_problems=7, problems_per_day=3)
    counts = (
        run.answers,
        run.repeats,
        run.twice_running,
        run.most_of_one,
        run.errors_running,
        run.days,
    )
    assert [count.mean for count in counts] == [7, 6, 6, 7, 3, 3]
    assert run.stuck.mean == 0


def test_a_stuck_student_goes_home_and_finishes_the_next_day():
    classroom = Classroom(drill(Params(0.3, 0.1, 0.2, 0.1)), students=1)
    [outcome] = classroom.outcomes(*POLICY, *scripted("00000"))
    hours = [(b.time - a.time) // 3600 for a, b in itertools.pairwise(outcome.answers)]
    assert hours[:6] == [0, 0, 0, 0, 23, 0]
    assert (outcome.figures["stuck"], outcome.stopped_by) == (True, None)


def course(**more):
    problems = {f"{kc}{n}": {"s": [kc]} for kc in "abcd" for n in range(9)}
    lessons = {kc: Lesson(tuple(it for it in problems if it[0] == kc), {}) for kc in "abcd"}
    return Model({}, problems, default=Params(0.3, 0.2, 0.2, 0.1, **more), lessons=lessons)


def test_lessons_are_taught_in_the_order_given():
    classroom = Classroom(course(), students=1, lessons=["c", "a"])
    [outcome] = classroom.outcomes(*POLICY, *scripted(""))
    assert ("".join(it.problem[0] for it in outcome.answers), outcome.stopped_by) == (
        "cccaaa",
        None,
    )


def test_over_a_term_a_finished_student_comes_back_for_reviews_that_space_out():
    classroom = Classroom(course(forget=0.2), students=1, lesson="a", review=True, days=365)
    [outcome] = classroom.outcomes(*POLICY, *scripted(""))
    gaps = [b.time - a.time for a, b in itertools.pairwise(outcome.answers[2:])]
    assert (gaps, outcome.stopped_by) == (sorted(gaps), None)
    assert 3 <= len(gaps) <= 15


def test_a_student_who_lapses_in_a_late_review_has_still_finished():
    model = drill(Params(0.3, 0.1, 0.2, 0.1, forget=2))
    run = one_run(model, scripted("111" + "0" * 20), students=1, review=True, days=3)
    assert (run.errors_running.mean > 0, run.unfinished.mean) == (True, 0)


def test_placement_spares_those_who_know_the_course():
    model = course().evolve(prerequisites={"b": ["a"], "c": ["b"], "d": ["c"]})
    truth = Model(default=Params(1, 0, 0, 0))
    taught, placed = (one_run(model, truth=truth, students=1, placement=on) for on in (False, True))
    assert (placed.credited.mean, placed.problems.mean, placed.unfinished.mean) == (1, 0, 0)
    assert 0 < placed.answers.mean < taught.answers.mean


def test_the_limit_grows_with_the_course_unless_it_is_textbook():
    assert [Classroom(it).limit for it in (demo_model(), demo_model().textbook())] == [350, 200]


def test_students_who_know_everything_waste_every_problem():
    run = one_run(drill(Params(0.3, 0.1, 0.2, 0.1)), truth=drill(Params(1, 0, 0, 0)), students=5)
    assert run.problems == run.wasted == (3, 3, 3)
    assert run.false_mastery.mean == run.unfinished.mean == 0
    assert run.false_mastery.high > 0


def test_lucky_guessers_end_in_false_mastery():
    run = one_run(drill(Params(0.3, 0.1, 0.2, 0.1)), truth=drill(Params(0, 0, 0.9, 0)), students=5)
    assert (run.false_mastery.mean, run.wasted.mean, run.unfinished.mean) == (1, 0, 0)


@pytest.mark.parametrize(
    ("settings", "served", "why"),
    [({}, 200, "limit"), ({"max_problems": 7}, 7, "limit"), ({"repeats": False}, 1, "exhausted")],
)
def test_students_who_never_learn_are_unfinished_when_the_problems_end(settings, served, why):
    run = one_run(drill(Params(0, 0, 0, 0)), students=2, **settings)
    assert (run.problems.mean, run.unfinished.mean, run.stopped_by) == (served, 1, why)
    assert (run.success.mean, run.warnings) == (0, ["unfinished"])


class GivesUpWhenStuck:
    def score(self, problem, student):
        return None if problem.kcs & student.stuck else 0


def test_a_student_whose_problems_are_all_declined_is_unfinished():
    found = simulate(
        drill(Params(0, 0, 0, 0)),
        [Conjunctive()],
        [GivesUpWhenStuck()],
        "gradual",
        students=2,
        baseline=False,
    )
    assert (found.runs[0].problems.mean, found.runs[0].stopped_by) == (5, "declined")
    assert "had every problem declined" in found.recommendation.risks[1]


def test_prerequisites_come_first_and_one_that_is_not_taught_blocks():
    model = Model(
        default=Params(0.3, 0.3, 0.2, 0.05),
        problems={"first": {"s": ["a"]}, "second": {"s": ["b"]}},
        prerequisites={"b": ["a"]},
        lessons={"later": Lesson(("second",), {})},
    )
    for outcome in Classroom(model, students=10).outcomes(*POLICY):
        served = [answer.problem for answer in outcome.answers]
        assert (served, outcome.stopped_by) == (sorted(served), None)
    run = one_run(model, lesson="later", students=2)
    assert (run.problems.mean, run.success, run.stopped_by) == (0, None, "blocked")


def test_the_success_rate_is_the_share_of_all_steps_answered_rightly():
    answers = [event for _, event in Classroom(demo_model(), students=5).answers(*POLICY)]
    run = one_run(demo_model(), students=5)
    assert run.steps.mean == len(answers) / 5
    assert run.success.low < sum(e.correct for e in answers) / len(answers) == run.success.mean


class Witness:
    """It notes all that a rule can be shown."""

    parameters = {"pace": Parameter(0.1, 0, 1)}  # noqa: RUF012
    memory = {"credit": 0.0}  # noqa: RUF012
    reads = ("elapsed", "score")

    def __init__(self):
        self.seen = []

    def predict(self, kcs):
        return 0.5

    def remember(self, kcs, correct):
        self.seen += kcs
        return [{"credit": kc.credit + kc.score} for kc in kcs]

    def update(self, kcs, correct):
        return [kc.known for kc in kcs]


def test_a_rule_is_shown_its_parameters_its_memory_the_scores_and_the_nights():
    class HalfRight(Independent):
        def attempt(self, problem, step, kcs):
            return 0.5

    rule, model = Witness(), drill(Params(0.3, 0.1, 0.2, 0.1, pace=0.7))
    classroom = Classroom(model, students=1, max_problems=5, problems_per_day=2)
    list(classroom.outcomes(rule, FewestUnmastered(), HalfRight))
    assert [(kc.pace, kc.credit, round(kc.elapsed)) for kc in rule.seen] == [
        *[(0.7, 0, 0), (0.7, 0.5, 0), (0.7, 1, 1), (0.7, 1.5, 0), (0.7, 2, 1)]
    ]


def test_review_lowers_false_mastery_for_students_who_forget():
    model = Model(
        default=Params(0.3, 0.3, 0.2, 0.05, forget=0.4), problems={kc: {"s": [kc]} for kc in "abcd"}
    )
    without, reviewed = (
        one_run(model, "forgetful", students=20, review=on, days=10) for on in (False, True)
    )
    assert reviewed.false_mastery.mean < without.false_mastery.low
    assert reviewed.problems.mean > without.problems.mean


def test_a_student_who_has_mastered_all_and_is_still_reviewing_has_finished():
    tutor, truth = drill(Params(0.3, 0.1, 0.2, 0.1, forget=2)), drill(Params(1, 0, 0, 0))
    run = one_run(tutor, truth=truth, students=1, review=True, problems_per_day=3, max_problems=3)
    assert (run.problems.mean, run.unfinished.mean) == (3, 0)


def test_a_note_names_the_rules_that_the_models_layer_was_not_fitted_for():
    log = log_of_events(Classroom(demo_model(), students=15).answers(*POLICY))
    [note] = simulate(calibrate(log, demo_model()), students=1, max_problems=1).notes
    assert note.startswith("Under 'standard', mastery is confirmed only by")


def test_students_drawn_from_a_plug_ins_fit_get_a_note():
    model, few = demo_model().evolve(rule="mine:PFA"), {"students": 1, "max_problems": 1}
    assert "may not have estimated" in simulate(model, **few).notes[0]
    assert simulate(model, truth=demo_model(), **few).notes == ()


def test_the_best_policy_is_the_quickest_that_harms_no_learner():
    policy = demo_model().textbook(), [Conjunctive()], [MaximizeUnmastered(), FewestUnmastered()]
    both = simulate(*policy, ["independent", "gradual"], students=4, baseline=False)
    assert both.recommendation.selector == "fewest-unmastered"
    assert "unfinished" in both.to_dict()["ranking"][-1]["warnings"]
    one = simulate(*policy, ["independent"], students=40, baseline=False)
    assert one.recommendation.selector == "maximize-unmastered"
    assert not any("Its lead" in risk for risk in one.recommendation.risks)


def test_a_policy_that_lets_guessers_through_is_not_safe():
    model = drill(Params(0.3, 0.3, 0.2, 0.1)).textbook()
    found = simulate(model, [Conjunctive()], [Random()], ["strong", "guesser"], students=20)
    assert found.to_dict()["ranking"][0]["warnings"] == ["guessing"]
    assert found.recommendation.advice.startswith("No policy tried is safe")


@pytest.mark.parametrize(("students", "safe"), [(1, False), (72, False), (73, True)])
def test_it_takes_enough_students_to_call_a_policy_safe(students, safe):
    model, truth = drill(Params(0.3, 0.3, 0.2, 0.1)), drill(Params(1, 0, 0, 0))
    found = simulate(model, [Conjunctive()], [Random()], "gradual", students=students, truth=truth)
    assert found.recommendation.safe == ("safely" in found.recommendation.advice) == safe


def test_a_recommendation_says_when_its_lead_may_be_luck():
    selectors = {"one": Random(1), "another": Random(2)}
    found = simulate(demo_model(), [Conjunctive()], selectors, "strong", students=8, baseline=False)
    assert any("Its lead over" in risk for risk in found.recommendation.risks)


def test_where_all_policies_tie_the_defaults_are_recommended_and_it_says_so():
    best = simulate(drill(Params(0.3, 0.3, 0.1, 0.05)), learners="weak", students=2).recommendation
    assert (best.selector, best.rule) == ("expected-gain", "conjunctive")
    assert any("It ties with" in risk for risk in best.risks)
    assert not any("Its lead over" in risk for risk in best.risks)


def test_policies_are_ranked_by_answers_and_not_by_problems():
    long = {str(step): ["a"] for step in range(30)}
    model = Model(
        {"a": Params(0.3, 0.3, 0.1, 0.05)}, {"long": long} | {it: {"s": ["a"]} for it in "xyz"}
    )
    selectors = [MaximizeUnmastered(), ExpectedGain()]
    found = simulate(model, [Conjunctive()], selectors, scripted(""), students=1, baseline=False)
    best, other = found.to_dict()["ranking"]
    assert best["answers"] < other["answers"]
    assert best["problems"] > other["problems"]


def test_one_false_master_rules_out_no_more_than_none_would():
    [one] = Classroom(demo_model(), students=1, max_problems=1).outcomes(*POLICY)
    taught = [one._replace(figures=one.figures | {"false_mastery": 0.1}), *[one] * 9]
    run = Run.of(taught, taught, learner="l", selector="s", rule="r", learns=True)
    assert run.false_mastery == pytest.approx((0.01, 0, share_of(0, 10).high))


def test_a_rule_whose_own_parameters_were_never_fitted_gets_a_note():
    few = {"students": 1, "max_problems": 1}
    [note] = simulate(demo_model(), {"counts": Counts()}, **few).notes
    assert "not fitted under 'counts'" in note
    assert simulate(drill(Params(0.3, 0.3, 0.1, 0.05, gain=0.5)), [Counts()], **few).notes == ()


@pytest.mark.parametrize("answer", [None, "yes", 1.5, float("nan")])
def test_a_learner_that_gives_no_answer_is_named(answer):
    class Mute(Independent):
        def attempt(self, problem, step, kcs):
            return answer

    with pytest.raises(RuleError, match="learner Mute answered"):
        one_run(demo_model(), [Mute])


def test_mastery_on_the_last_allowed_problem_is_a_finish():
    tutor, truth = drill(Params(0.3, 0.1, 0.2, 0.1)), drill(Params(1, 0, 0, 0))
    assert one_run(tutor, truth=truth, students=1, max_problems=3).unfinished.mean == 0


def test_runs_share_their_random_numbers():
    # With one KC the rules are equal, so any difference would be luck.
    found = simulate(drill(Params(0.3, 0.1, 0.2, 0.1)), learners="independent", students=8)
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
            assert engine.select(student, time=event.time).problem == event.problem
        assert before is None or before.time < event.time
        assert not engine.observe(
            student, event.problem, event.step, event.correct, view=event.view, time=event.time
        ).retry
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
        ({"problems_per_day": 0}, "problems a day"),
        ({"days": 0}, "number of days"),
        ({"lessons": []}, "lessons is empty"),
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
