import math

import numpy as np
import pytest

from benchmarks.qmatrix_data import load, read_table
from ckt_engine.errors import InputError
from ckt_engine.qmatrix import fit_dina, simulate_dina
from ckt_engine.qmatrix.dina import all_sets


@pytest.mark.parametrize(
    ("matrix", "log_likelihood"),
    [
        ("fraction11_qm1", -2737.5873),
        ("fraction11_qm2", -2686.7048),
        ("fraction11_qm3", -2705.2814),
        ("ecpe_q", -42841.4909),
        ("fraction20_q", -4402.2877),
    ],
)
def test_the_fit_matches_the_r_package_cdm(reference_data, matrix, log_likelihood):
    fit = fit_dina(*load(reference_data, matrix))
    items, _, expected = read_table(reference_data, f"reference/din_{matrix}_items")
    errors = np.abs(np.column_stack([fit.guess, fit.slip]) - expected)
    if matrix == "fraction11_qm2":
        errors[items.index("H03"), 0] = 0  # That guess is not identified.
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=0.01)
    assert errors.max() < 0.005


def test_the_fit_recovers_simulated_parameters_through_missing_answers(truth):
    guess, slip = np.linspace(0.05, 0.3, 10), np.linspace(0.25, 0.1, 10)
    responses = simulate_dina(
        truth, 12_000, guess=guess, slip=slip, mastery=[0.4, 0.6, 0.8], missing=0.25
    )
    fit = fit_dina(responses, truth, tolerance=1e-3)
    assert np.isnan(responses.answers).mean() == pytest.approx(0.25, abs=0.01)
    assert fit.guess == pytest.approx(guess, abs=0.04)
    assert fit.slip == pytest.approx(slip, abs=0.04)
    assert fit.profile_shares @ all_sets(3) == pytest.approx([0.4, 0.6, 0.8], abs=0.03)


def test_the_likelihood_is_the_plain_sum_over_profiles(truth):
    responses = simulate_dina(truth, 30, missing=0.3)
    fit = fit_dina(responses, truth, max_iterations=3)

    def chance(answers, profile):
        success = np.where((profile >= truth.cells).all(axis=1), 1 - fit.slip, fit.guess)
        return success[answers == 1].prod() * (1 - success)[answers == 0].prod()

    expected = sum(
        math.log(fit.profile_shares @ [chance(answers, profile) for profile in all_sets(3)])
        for answers in responses.answers
    )
    assert not fit.converged
    assert fit.log_likelihood == pytest.approx(expected)


def test_a_seed_fixes_the_simulation(truth):
    assert simulate_dina(truth, 20, seed=3) == simulate_dina(truth, 20, seed=3)
    assert simulate_dina(truth, 20, seed=3) != simulate_dina(truth, 20, seed=4)


@pytest.mark.parametrize("setting", [{"guess": 1.5}, {"slip": [0.1, 0.2]}, {"missing": -1}])
def test_an_impossible_simulation_names_the_setting(truth, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        simulate_dina(truth, 5, **setting)
