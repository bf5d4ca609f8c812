import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckt_engine import Conjunctive, Event, Model, Params, Reset, Standard
from ckt_engine.errors import InputError, UnknownIdError
from ckt_engine.exact import Joint, drift
from ckt_engine.selectors import Random
from ckt_engine.simulate import Classroom, demo_model

USUAL = Params(0.3, 0.1, 0.2, 0.1)
KCS = {"a": USUAL, "b": Params(0.6, 0.3, 0.1, 0.2), "c": Params(0.1, 0.2, 0.3, 0.05)}
ANSWERS = st.tuples(st.sets(st.sampled_from("abc"), min_size=1).map(sorted), st.booleans())


def by_enumeration(history):
    """Sum over when each KC was learnt: before the first answer, after one, or never."""
    total, known = 0, dict.fromkeys(KCS, 0)
    for moments in itertools.product([*range(len(history) + 1), math.inf], repeat=len(KCS)):
        learnt = dict(zip(KCS, moments, strict=True))
        chance = math.prod(p.prior if learnt[kc] == 0 else 1 - p.prior for kc, p in KCS.items())
        for at, (kcs, correct) in enumerate(history, 1):
            right = math.prod(1 - KCS[k].slip if learnt[k] < at else KCS[k].guess for k in kcs)
            chance *= right if correct else 1 - right
            for kc, params in KCS.items():
                learn = params.learn if kc in kcs else 0
                chance *= learn if learnt[kc] == at else 1 - learn if learnt[kc] > at else 1
        total += chance
        known = {kc: known[kc] + chance * (learnt[kc] < math.inf) for kc in KCS}
    return total, {kc: chance / total for kc, chance in known.items()}


@given(st.lists(ANSWERS, max_size=4))
def test_the_joint_equals_a_sum_over_all_learning_histories(history):
    joint, likelihood = Joint.start(KCS), 1
    for kcs, correct in history:
        likelihood *= joint.predict(kcs) if correct else 1 - joint.predict(kcs)
        joint = joint.after(kcs, correct)
    expected_likelihood, expected = by_enumeration(history)
    assert likelihood == pytest.approx(expected_likelihood)
    assert joint.mastery() == pytest.approx(expected)


def test_proving_one_kc_shifts_an_earlier_error_onto_the_other():
    after_error = Joint.start(KCS).after(["a", "b"], False)
    before = after_error.mastery()
    assert after_error.after(["a"], True).mastery()["b"] < before["b"] - 0.01
    assert after_error.mastery() == before


def test_a_dozen_kcs_can_be_traced_and_too_many_are_refused():
    names = [f"k{number}" for number in range(17)]
    joint = Joint.start(dict.fromkeys(names[:12], USUAL)).after(names[:12], True)
    assert list(joint.mastery().values()) == pytest.approx([0.692683] * 12)
    with pytest.raises(InputError, match="from 1 to 16 KCs, not 17"):
        Joint.start(dict.fromkeys(names, USUAL))


def test_an_unknown_kc_or_an_impossible_answer_is_refused():
    with pytest.raises(UnknownIdError, match="'d'"):
        Joint.start(KCS).after(["d"], True)
    with pytest.raises(InputError, match="impossible"):
        Joint.start({"a": Params(1, 0, 0, 0)}).after(["a"], False)


def test_nothing_drifts_while_steps_have_one_kc_and_retries_are_not_counted():
    events = [Event("p", "s", at % 3 > 0, ("abc"[at % 2],), str(at // 2)) for at in range(40)]
    found = drift(Model(KCS), [("ada", event) for event in events])
    assert found.steps == 20
    assert found.worst == pytest.approx(0, abs=1e-9)


def test_time_scores_and_placement_answers_are_traced_exactly_too():
    model = Model(default=Params(0.3, 0.1, 0.2, 0.1, forget=0.3), forget_speed=2)
    events = [
        Event(
            "p",
            "s",
            at % 4 > 1,
            ("ab"[at % 3 > 0],),
            str(at),
            time=at * 50_000 % 170_000 + at * 9_000,
        )
        for at in range(12)
    ]
    events[0], events[2] = events[0]._replace(learn=False), events[2]._replace(score=0.6)
    found = drift(model, [("ada", event) for event in events])
    assert (found.worst, found.prediction) == pytest.approx((0, 0), abs=1e-9)


def test_an_override_is_refused():
    with pytest.raises(InputError, match="'ada' has an override"):
        drift(Model(KCS), [("ada", Reset(("a",)))])


def test_conjunctive_tracing_drifts_but_far_less_than_standard():
    answers = list(Classroom(demo_model(), students=15).answers(Conjunctive(), Random()))
    conjunctive, standard = drift(demo_model(), answers), drift(demo_model(), answers, Standard())
    assert 0.001 < conjunctive.mean < standard.mean / 4
    assert standard.bias < -0.05
