from collections import Counter

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from ckt_engine import Conjunctive, Engine, Standard
from ckt_engine.evaluate.stopping import Policy, Practice
from ckt_engine.fit import calibrate
from ckt_engine.log import log_of_events
from tests.builders import forgetful, random_answers, uneven_answers

SETTINGS = st.sampled_from([0.8, 0.9, 0.95]), st.sampled_from([0.0, 0.6, 0.8])
POLICIES = st.builds(Policy, *SETTINGS, st.just(0), st.booleans())


def skipped_live(log, passes, observe):
    """A tutor's loop: it chooses as each serving opens, and hears only what it does not skip."""
    skips = {}
    for row, serving in enumerate(log.serving.tolist()):
        if serving not in skips:
            skips[serving] = passes(log.student[row], log.problem[row].name, row)
        if not skips[serving]:
            observe(log.student[row], row)
    return [skips[serving] for serving in log.serving.tolist()]


@settings(max_examples=20, phases=[Phase.generate])
@given(st.integers(0, 10**6), POLICIES, st.sampled_from([Conjunctive(), Standard()]), st.data())
def test_each_policy_skips_what_a_loop_over_the_live_engine_skips(seed, policy, rule, data):
    uneven, fitted = data.draw(st.booleans()), data.draw(st.booleans())
    model, answers = (uneven_answers if uneven else random_answers)(seed, students=8, longest=120)
    log, model = log_of_events(answers), forgetful(model) if uneven else model
    model = calibrate(log, model, rule) if fitted else model
    engine = Engine(model.evolve(threshold=policy.threshold, min_success=policy.min_success), rule)

    def time(row):
        return None if np.isnan(log.time[row]) else log.time[row]

    def passes(student, problem, row):
        if policy.skippable:
            return engine.skippable(student, problem, time=time(row))
        return engine.mastered(student) >= set().union(*model.problems[problem].values())

    def observe(student, row):
        engine.observe(
            student,
            log.problem[row].name,
            log.step[row],
            score=float(log.credit[row]),
            view=int(log.serving[row]),
            time=time(row),
            learn=log.learn is None or bool(log.learn[row]),
        )

    found = Practice.of(log, model).skipped(policy, model, rule)
    assert found.tolist() == skipped_live(log, passes, observe)


@pytest.mark.parametrize("count", [3, 4, 5])
def test_so_many_in_a_row_start_again_after_any_error_that_is_seen(count):
    model, answers = random_answers(count, longest=200)
    log, runs = log_of_events(answers), Counter()

    def passes(student, problem, _):
        needs = set().union(*model.problems[problem].values())
        return all(runs[student, kc] >= count for kc in needs)

    def observe(student, row):
        for kc in log.kcs[row]:
            runs[student, kc] = (runs[student, kc] + 1) * log.correct[row]

    found = Practice.of(log, model).skipped(Policy(in_a_row=count), model, Conjunctive())
    assert found.any()
    assert found.tolist() == skipped_live(log, passes, observe)
