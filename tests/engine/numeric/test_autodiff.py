import math

import numpy as np
import pytest

from ckt_engine import where
from ckt_engine.numeric.autodiff import Var, gradients, jacobian

X, Y = np.array([0.2, 0.6, 0.9]), np.array([0.7, 0.3, 0.4])


def accumulated(x, y):
    total = x * 1
    total *= y
    total += x
    return total


FORMULAS = {
    "arithmetic": lambda x, y: (1 - x) * y / (x + 2 * y) - (-x) + (+y),
    "reflected": lambda x, y: 1 / x + Y * y - np.float64(2) * x,
    "powers": lambda x, y: x**y + x**2 + 2**y + np.square(y) + np.sqrt(x),
    "logs": lambda x, y: np.log(x) * np.exp(y) + np.log1p(x) * np.expm1(y) + np.tanh(x * y),
    "kinks": lambda x, y: np.minimum(x, y) * np.maximum(x, 0.5) + abs(x - y) + np.clip(x, 0.3, 0.8),
    "named bounds": lambda x, y: np.clip(x, a_min=0.3, a_max=0.8) * np.clip(y, max=0.5),
    "one bound": lambda x, y: np.clip(x, y, None),
    "where": lambda x, y: where(x < y, x * y, 0.5) + where(x >= 0.5, 1.0, y),
    "where on a plain bool": lambda x, y: np.where(True, x, y) + np.where(False, x, y) ** 2,
    "shared parts": lambda x, y: math.prod([x * y] * 3) + sum([x, x * y, x]),
    "in place": accumulated,
}


@pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
def test_values_and_gradients_match_plain_arrays(formula):
    x, y, h = Var(X), Var(Y), 1e-6
    result = formula(x, y)
    in_x, in_y = gradients([(result, np.ones(3))], [x, y])
    assert result.value == pytest.approx(formula(X, Y))
    assert in_x == pytest.approx((formula(X + h, Y) - formula(X - h, Y)) / (2 * h), abs=1e-7)
    assert in_y == pytest.approx((formula(X, Y + h) - formula(X, Y - h)) / (2 * h), abs=1e-7)


def test_seeds_weigh_outputs_even_when_one_feeds_another():
    x = Var(X)
    square = x * x
    [slope] = gradients([(square, 2.0), (square * x, Y), (x, 1.0), (0.5, 1.0)], [x])
    assert slope == pytest.approx(4 * X + 3 * X**2 * Y + 1)


def test_an_unused_input_has_a_zero_gradient():
    x, y = Var(X), Var(Y)
    assert gradients([(x * 2, np.ones(3))], [y])[0].tolist() == [0, 0, 0]


def test_a_long_chain_needs_no_recursion():
    x = Var(X)
    assert gradients([(sum([x] * 5000), np.ones(3))], [x])[0].tolist() == [5000] * 3


@pytest.mark.parametrize("use", [bool, float, math.exp, np.sin, np.sum])
def test_what_would_lose_the_gradient_is_refused(use):
    with pytest.raises(TypeError):
        use(Var(X))


@pytest.mark.parametrize("width", [1, 2, 40])
def test_a_jacobian_goes_through_hubs_and_so_grows_with_the_width(width):
    inputs = [Var(column) for column in np.random.default_rng(0).uniform(0.8, 1, (width, 3))]
    whole = math.prod(np.sqrt(x) for x in inputs)
    outputs = [whole / x + x * x for x in inputs] + [inputs[0], 1.0]
    rows = jacobian(outputs, inputs)
    assert sum(map(len, rows)) <= 3 * width + 1
    hubs = list(enumerate(rows[len(outputs) :], width))
    for output, row in zip(outputs, rows, strict=False):
        for at, expected in enumerate(gradients([(output, 1.0)], inputs)):
            found = row.get(at, 0) + sum(row.get(hub, 0) * inner[at] for hub, inner in hubs)
            np.testing.assert_allclose(found, expected)
