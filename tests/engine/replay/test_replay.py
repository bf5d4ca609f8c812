import math
from itertools import groupby

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckt_engine import Event, Model, Params, Standard, Tracer
from ckt_engine.errors import InputError, LogError, RuleError, UnknownIdError
from ckt_engine.fit import calibrate
from ckt_engine.log import log_of_events
from ckt_engine.replay import Planned, plan, replay
from ckt_engine.rules import BUILT_IN_RULES
from ckt_engine.testing import strategies
from tests.builders import PUBLISHED, USUAL, forgetful, one_kc_log, random_answers, uneven_answers
from tests.declared_rules import DECLARED_RULES
from tests.synthetic import mixed_log

RULES = [rule() for rule in BUILT_IN_RULES.values()]


class FloatsOnly:
    def predict(self, kcs):
        return min(kc.known for kc in kcs)

    def update(self, kcs, correct):
        return [math.sqrt(kc.known) if correct else max(kc.known - 0.2, 0) for kc in kcs]


class InPlace(Standard):
    def update(self, kcs, correct):
        chance = kcs[0].known
        chance *= 0.5
        return [chance + kc.known / 2 for kc in kcs]


class AcrossStudents(Standard):
    """On arrays, np.mean would average over the whole batch."""

    def predict(self, kcs):
        return np.mean([kc.known for kc in kcs])

    def update(self, kcs, correct):
        return [(known + self.predict(kcs)) / 2 for known in Standard().update(kcs, correct)]


def assert_replay_equals_live(model, rule, answers):
    tracer, live = Tracer(model, rule), []
    answers = sorted(answers, key=lambda answer: answer[0])
    for _, pairs in groupby(answers, key=lambda answer: answer[0]):
        state, events = tracer.start(), [event for _, event in pairs]
        for event in events:
            predicted = tracer.predict(state, event.problem, event.step, time=event.time)
            state, update = tracer.apply(state, event)
            if not update.retry:
                standing = tracer.progress(state)
                live += [
                    (
                        *(predicted, update.before[kc], update.after[kc]),
                        *(state.beliefs[kc].proven, standing[kc].expected, standing[kc].stuck),
                    )
                    for kc in event.kcs
                ]
        assert tracer.rebuild(events) == state
    traced = replay(log_of_events(answers), model, rule)
    columns = traced.calibrated[traced.entries.row], traced.before, traced.after
    columns += traced.proven, traced.expected, traced.stuck
    np.testing.assert_allclose(np.column_stack(columns), live, rtol=0, atol=1e-9)
    return traced


@given(st.data(), st.sampled_from(RULES), st.sampled_from([1, 3, 12]), st.booleans())
def test_replay_equals_the_live_path(data, rule, smallest_round, textbook):
    model = data.draw(strategies.models())
    histories = data.draw(st.lists(strategies.histories(model).filter(len), min_size=1, max_size=8))
    answers = [(f"s{at}", event) for at, events in enumerate(histories) for event in events]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "SMALLEST_ROUND", smallest_round)
        assert_replay_equals_live(model.textbook() if textbook else model, rule, answers)


@pytest.mark.parametrize(
    "rule", [*RULES, FloatsOnly(), InPlace(), AcrossStudents()], ids=lambda r: type(r).__name__
)
def test_a_class_with_retries_replays_as_it_ran_under_any_rule(rule, monkeypatch):
    monkeypatch.setattr(plan, "CHUNK", 16)
    model, answers = random_answers(seed=1, students=40)
    assert_replay_equals_live(model, rule, answers)


@pytest.mark.parametrize("forgets", [False, True])
@pytest.mark.parametrize("rule", [*RULES, *DECLARED_RULES], ids=lambda r: type(r).__name__)
def test_times_scores_memory_and_confirmation_replay_as_they_ran(rule, forgets):
    model, answers = uneven_answers(seed=2, students=30, longest=16)
    model = calibrate(log_of_events(answers), forgetful(model) if forgets else model, rule)
    layer = attrs.evolve(model.calibration, typical=-0.1, longest=(8, 3))
    model = model.evolve(min_success=0.75, calibration=layer)
    traced = assert_replay_equals_live(model, rule, answers)
    assert 0 < np.mean(traced.proven < traced.after) < 1


def test_histories_that_differ_only_in_time_are_traced_apart():
    def student(days):
        return [
            (f"s{days}", Event(f"p{at}", "s", True, ("a",), time=at * days * 86_400))
            for at in range(3)
        ]

    log = log_of_events([answer for days in range(30) for answer in student(days)])
    before = replay(log, forgetful(Model({"a": USUAL}))).before
    assert (np.diff(before[2::3]) < 0).all()


def test_any_kc_can_be_read_at_any_row():
    model, answers = uneven_answers(seed=3)
    traced = replay(log_of_events(answers), forgetful(model), DECLARED_RULES[1])
    found = traced.kc_at(traced.entries.kc, traced.entries.row)
    np.testing.assert_allclose(found.known, traced.before)
    assert found.rating[0] == 0 != found.rating[-1]


def test_shared_errors_earn_no_more_than_errors_alone():
    def history(kcs):
        return log_of_events(("s", Event("p", "s", at == 10, kcs, str(at))) for at in range(11))

    model = Model(default=Params(0.1, 0.1, 0.1, 0.1))
    assert replay(history(("a", "b", "c")), model).after[-3:] == pytest.approx([0.58] * 3, abs=5e-4)
    assert replay(history(("a", "b", "c")), model.textbook()).after[-1] > 0.9


def test_mastery_does_not_stick_at_one():
    traced = replay(one_kc_log(*[[1] * 500 + [0] * 10] * 20), Model(default=USUAL))
    assert traced.after[499] == 1 - 1e-4
    assert traced.proven[-1] < 0.95


def test_errors_never_promote():
    traced = replay(one_kc_log([0] * 20), Model(default=Params(0.3, 0.96, 0.2, 0.1)))
    assert traced.after.min() > 0.95 > traced.proven.max()


def test_histories_that_begin_alike_are_traced_once():
    planned = Planned.of(one_kc_log(*[[1, 0, 1]] * 50, *[[1, 1, 1]] * 50))
    assert len(planned.plan.outcome) == 5


def test_rounds_follow_cells_and_not_positions_in_a_history():
    log, _ = mixed_log([2000] * 3, kcs=100, items=500, widest=1)
    assert len(Planned.of(log).plan.rounds) < 100


def test_the_models_mapping_wins_and_records_name_each_step_and_kc():
    log = log_of_events([("ada", Event("3*4+5", "answer", False, ("other",), unit="u"))])
    add, multiply = replay(log, PUBLISHED).records()
    assert multiply["kc"] == "multiply"
    assert add == {
        **{"student": "ada", "problem": "u / 3*4+5", "step": "answer", "kc": "add", "correct": 0},
        **{
            "predicted": pytest.approx(0.391),
            "calibrated": pytest.approx(0.391),
            "mastered": 1,
            "before": 0.96,
            "after": pytest.approx(0.955, abs=5e-4),
        },
    }


def test_what_cannot_be_traced_is_refused():
    with pytest.raises(UnknownIdError, match=r"line 1: unknown KC 'a'"):
        replay(one_kc_log([1]), PUBLISHED)
    with pytest.raises(LogError, match="no first attempt with a KC"):
        replay(log_of_events([("ada", Event("p", "s", True, ()))]), PUBLISHED)
    with pytest.raises(InputError, match="read_log"):
        replay("log.csv", PUBLISHED)


@pytest.mark.parametrize("students", [1, 40])
def test_a_rule_that_leaves_the_range_is_an_error(students):
    class Doubling(Standard):
        def update(self, kcs, correct):
            return [kc.known * 2 for kc in kcs]

    with pytest.raises(RuleError, match="not a probability"):
        replay(one_kc_log(*[[1, 1]] * students), Model(default=USUAL), Doubling())
