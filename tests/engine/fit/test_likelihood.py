import numpy as np
import pytest

from ckt_engine import Conjunctive, Standard
from ckt_engine.errors import RuleError
from ckt_engine.fit.likelihood import Likelihood
from ckt_engine.fit.search import Objective
from ckt_engine.fit.space import Space
from ckt_engine.log.shards import LocalShards
from ckt_engine.replay import Planned, replay
from ckt_engine.replay.forward import Parameters
from ckt_engine.rules import BUILT_IN_RULES
from tests.synthetic import mixed_log

LOG, MODEL = mixed_log([12] * 30 + [150], kcs=4, items=12)
PLANNED = Planned.of(LOG)
VALUES = np.array(Parameters.of(MODEL, LOG.kc_names))


def differences(function, point, step=1e-6):
    nudges = np.eye(point.size).reshape(-1, *point.shape) * step
    slopes = [(function(point + nudge) - function(point - nudge)) / (2 * step) for nudge in nudges]
    return np.array(slopes).reshape(*point.shape, *np.shape(slopes[0]))


@pytest.mark.parametrize("margin", [1e-4, 0.2])
@pytest.mark.parametrize("rule", BUILT_IN_RULES)
def test_gradients_match_finite_differences_also_at_the_margin(rule, margin):
    rule, values = BUILT_IN_RULES[rule](), VALUES.copy()
    values[0, 0] = 0.1  # A prior that the wide margin holds.
    assert (replay(LOG, MODEL.evolve(margin=margin, threshold=0.7), rule).after == 1 - margin).any()
    likelihood = Likelihood(PLANNED, rule, margin)
    expected = differences(lambda point: likelihood.terms(Parameters(*point)).loss, values)
    found = likelihood.terms(Parameters(*values)).gradient.T
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def test_the_loss_is_that_of_the_replayed_predictions():
    predicted = replay(LOG, MODEL).predicted
    expected = -np.log(np.where(LOG.correct, predicted, 1 - predicted)).sum()
    found = Likelihood(PLANNED, Conjunctive(), 1e-4).terms(Parameters(*VALUES))
    assert found.loss == pytest.approx(expected)


def test_the_penalised_objective_has_an_exact_gradient_too():
    space = Space.of(LOG.kc_names, 0.95, {"slip": (0, 0.2)}, {("k0001", "guess"): 0.25})
    objective = Objective(LocalShards([Likelihood(PLANNED, Conjunctive(), 1e-4)]), space)
    free = np.random.default_rng(0).normal(size=(4, 4))
    expected = differences(lambda point: objective.at(point).objective, free)
    np.testing.assert_allclose(objective.at(free).gradient, expected, rtol=1e-5, atol=1e-5)


def test_on_single_kc_steps_the_curvature_is_the_fisher_information():
    log, model = mixed_log([20] * 30, kcs=1, items=1, widest=1)
    values = np.array(Parameters.of(model, log.kc_names))

    def predicted(point):
        params = dict(zip(Parameters._fields, point[:, 0], strict=True))
        return replay(log, model.evolve(kcs={"k0000": params})).predicted

    slopes, chance = differences(predicted, values)[:, 0], predicted(values)
    terms = Likelihood(Planned.of(log), Standard(), 1e-4).terms(Parameters(*values), curvature=True)
    expected = slopes / (chance * (1 - chance)) @ slopes.T
    np.testing.assert_allclose(terms.curvature[0], expected, rtol=1e-5)


def test_a_rule_that_branches_with_if_is_told_to_use_where():
    class Branching(Standard):
        def update(self, kcs, correct):
            return [kc.known if kc.known > 0.5 else kc.learn for kc in kcs]

    with pytest.raises(RuleError, match=r"ckt_engine\.where"):
        Likelihood(PLANNED, Branching(), 1e-4).terms(Parameters(*VALUES))


def test_a_rule_that_would_average_over_students_is_not_fitted():
    class Leaky(Standard):
        def predict(self, kcs):
            return np.mean([kc.known for kc in kcs])

    with pytest.raises(RuleError, match="other values than on floats"):
        Likelihood(PLANNED, Leaky(), 1e-4)
