import numpy as np
from sklearn.linear_model import LogisticRegression

from ckt_engine.fit.regression import Design, regress
from ckt_engine.log.shards import LocalShards
from ckt_engine.numeric.arrays import logistic


def test_weights_and_offsets_over_shards_are_those_of_a_ridge_regression():
    random = np.random.default_rng(0)
    inputs, group = random.normal(size=(2, 600)), random.integers(7, size=600)
    correct = random.random(600) < logistic(inputs[0] + group / 3 - 1)
    halves = slice(200), slice(200, None)
    designs = [Design.of(inputs[:, rows], correct[rows], group[rows], 7) for rows in halves]
    found = regress(LocalShards(designs), np.zeros(9), np.ones(9))
    peer = LogisticRegression(fit_intercept=False, solver="newton-cholesky", tol=1e-9)
    peer.fit(np.column_stack([*inputs, np.eye(7)[group]]), correct)
    np.testing.assert_allclose(found, peer.coef_[0], atol=5e-3)
