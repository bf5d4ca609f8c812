import numpy as np
import pytest

from ckt_engine import Conjunctive, Standard
from ckt_engine.errors import RuleError
from ckt_engine.fit import fit
from ckt_engine.fit.likelihood import Local, terms
from ckt_engine.fit.samples import Samples
from ckt_engine.fit.search import Objective
from ckt_engine.fit.space import FORGETTING, USUAL, Space
from ckt_engine.log import log_of_events
from ckt_engine.progress import silent
from ckt_engine.replay import Planned, replay
from ckt_engine.replay.trace import ArrayRule, parameters_of
from ckt_engine.rules import BUILT_IN_RULES, Forgets
from tests.builders import forgetful, one_kc_log, uneven_answers
from tests.declared_rules import DECLARED_RULES, Counts, Rusty
from tests.synthetic import mixed_log

LOG, MODEL = mixed_log([12] * 30 + [150], kcs=4, items=12)
RULES = [rule() for rule in BUILT_IN_RULES.values()]


def differences(function, point, step=1e-6):
    nudges = np.eye(point.size).reshape(-1, *point.shape) * step
    slopes = [(function(point + nudge) - function(point - nudge)) / (2 * step) for nudge in nudges]
    return np.array(slopes).reshape(*point.shape, *np.shape(slopes[0]))


def terms_of(log, model, rule, **options):
    parameters = parameters_of(model, log.kc_names, rule)
    return terms(Planned.of(log), parameters, ArrayRule(rule, model), [*parameters], **options)


def assert_exact_gradient(log, model, rule):
    """Along a random direction for each parameter."""
    planned, checked = Planned.of(log), ArrayRule(rule, model)
    columns = parameters_of(model, log.kc_names, rule)
    for name, gradient in zip(columns, terms_of(log, model, rule).gradient.T, strict=True):
        direction = np.random.default_rng(0).normal(size=len(gradient))

        def loss(distance, name=name, direction=direction):
            moved = columns | {name: columns[name] + distance * direction}
            return terms(planned, moved, checked, []).loss

        expected = differences(loss, np.zeros(1))[0]
        assert gradient @ direction == pytest.approx(expected, rel=1e-5, abs=1e-5), name


@pytest.mark.parametrize("margin", [1e-4, 0.2])
@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_gradients_match_finite_differences_also_at_the_margin(rule, margin):
    low = MODEL.kcs["k0000"].to_dict() | {"prior": 0.1}  # Which the wide margin holds.
    model = MODEL.evolve(kcs={**MODEL.kcs, "k0000": low}, margin=margin, threshold=0.7)
    highest = replay(LOG, model, rule).after.max()
    assert highest == 1 - margin or isinstance(rule, Forgets)  # Its lapses keep K off the top.
    assert_exact_gradient(LOG, model, rule)


@pytest.mark.parametrize("rule", [Conjunctive(), *DECLARED_RULES], ids=lambda r: type(r).__name__)
def test_gradients_are_exact_through_time_scores_and_memory(rule):
    model, answers = uneven_answers(seed=0, longest=20)
    assert_exact_gradient(log_of_events(answers), forgetful(model), rule)


@pytest.mark.parametrize("name", ["conjunctive", "noisy-and"])
def test_the_derivatives_of_wide_steps_are_exact_and_grow_with_the_width_alone(name):
    (log, model), rule = mixed_log([6] * 8, kcs=16, items=2, widest=16), BUILT_IN_RULES[name]()
    assert_exact_gradient(log, model, rule)
    trace = Planned.of(log).trace(parameters_of(model, log.kc_names, rule), ArrayRule(rule, model))
    widest = Local.of(trace, trace.plan.blocks[-1], [], trace.values.size)
    assert widest.width > 10
    assert sum(map(len, widest.rows)) <= 4 * widest.width


def test_the_loss_is_that_of_the_replayed_predictions():
    predicted = replay(LOG, MODEL).predicted
    expected = -np.log(np.where(LOG.correct, predicted, 1 - predicted)).sum()
    assert terms_of(LOG, MODEL, Conjunctive()).loss == pytest.approx(expected)


def test_the_penalised_objective_has_an_exact_gradient_too():
    model, answers = uneven_answers(seed=0, students=10, longest=20)
    samples = Samples.of(log_of_events(answers), model)
    bounds = {"slip": (0, 0.2), ("k1", "guess"): (0.25, 0.25)}
    space = Space.of(USUAL | FORGETTING, samples.census.kcs, [0.95] * 7, bounds)
    objective = Objective(space, ArrayRule(Conjunctive(), model), {})
    free, direction = np.random.default_rng(0).normal(size=(2, 6, 7))
    free[:, -2:], direction[:, -2:] = 0.3, 0.7  # All KCs share the speed and the spacing.

    def at(distance):
        return objective.at(free + distance * direction, samples.whole, silent, curvature=False)

    expected = differences(lambda distance: at(distance).objective, np.zeros(1))[0]
    assert np.vdot(at(0).gradient, direction) == pytest.approx(expected, rel=1e-5)


def test_on_single_kc_steps_the_curvature_is_the_fisher_information():
    log, model = mixed_log([20] * 30, kcs=1, items=1, widest=1)
    params = model.kcs["k0000"].to_dict()

    def predicted(point):
        return replay(
            log, model.evolve(kcs={"k0000": dict(zip(params, point, strict=True))})
        ).predicted

    values = np.array([*params.values()])
    slopes, chance = differences(predicted, values), predicted(values)
    found = terms_of(log, model, Standard(), curvature=True).curvature[0]
    np.testing.assert_allclose(found, slopes / (chance * (1 - chance)) @ slopes.T, rtol=1e-5)


def test_the_parameters_in_use_are_found_from_the_rules_own_code():
    log = one_kc_log([0, 1, 1])
    assert list(fit(log, Counts()).pooled) == ["ease", "gain", "loss"]
    assert list(fit(log, Rusty()).pooled) == [*USUAL, "rust"]


def test_a_rule_that_declares_no_arrays_is_never_given_one():
    class OnFloats(Standard):
        arrays = False

        def update(self, kcs, correct):
            assert type(kcs[0].known) is float
            return super().update(kcs, correct)

    log, truth = mixed_log([10] * 40, kcs=3, items=9)
    assert replay(log, truth, OnFloats()).after == pytest.approx(
        replay(log, truth, Standard()).after
    )
    with pytest.raises(RuleError, match="declares `arrays = False`"):
        fit(log, OnFloats())


def test_a_rule_that_branches_with_if_is_told_to_use_where():
    class Branching(Standard):
        def update(self, kcs, correct):
            return [kc.known if kc.known > 0.5 else kc.learn for kc in kcs]

    with pytest.raises(RuleError, match=r"ckt_engine\.where"):
        fit(LOG, Branching())


def test_a_rule_that_would_average_over_students_is_not_fitted():
    class Leaky(Standard):
        def predict(self, kcs):
            return np.mean([kc.known for kc in kcs])

    with pytest.raises(RuleError, match="other values than on floats"):
        fit(LOG, Leaky())
