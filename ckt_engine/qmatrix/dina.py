"""The DINA model: its likelihood, its fit by EM, and a simulator."""

import attrs
import numpy as np
from numpy.typing import ArrayLike

from ckt_engine.errors import InputError
from ckt_engine.mapping import Responses, StepMap
from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.qmatrix.profiles import Classes, Patterns, require_enumerable

TINY = 1e-10
"""Keeps logarithms and ratios finite where a chance or a count reaches zero."""


@attrs.frozen(eq=False)
class DinaFit:
    """A guess and a slip per item, in the Q-matrix's order, and the share of each profile."""

    guess: Floats
    slip: Floats
    profile_shares: Floats
    """Profile p has KC k when bit k of p is set. Profiles that answer alike share evenly."""
    log_likelihood: float
    iterations: int
    converged: bool


def fit_dina(
    responses: Responses, q: StepMap, *, tolerance: float = 1e-7, max_iterations: int = 5000
) -> DinaFit:
    """Fit DINA with free profile shares, until an iteration gains less than `tolerance` nats."""
    answers = responses.aligned_with(q)
    require_enumerable("DINA", answers, q.cells)
    if max_iterations < 1:
        raise InputError(f"max_iterations is {max_iterations}, but must be at least 1")
    return run_em(Patterns.of(answers), Classes.of(q.cells), tolerance, max_iterations)[0]


def run_em(
    patterns: Patterns, classes: Classes, tolerance: float, max_iterations: int
) -> tuple[DinaFit, Floats]:
    """Return the fit, and the expected number of students by pattern and class."""
    guess = slip = np.full(classes.ideal.shape[1], 0.2)
    shares = classes.sizes / classes.sizes.sum()
    previous, iterations = -np.inf, 0
    while True:
        students, log_likelihoods = posterior(patterns, classes.ideal, guess, slip, shares)
        students *= patterns.counts[:, None]
        log_likelihood = float(patterns.counts @ log_likelihoods)
        converged = log_likelihood - previous < tolerance
        if converged or iterations == max_iterations:
            spread = (shares / classes.sizes)[classes.of_profile]
            return DinaFit(guess, slip, spread, log_likelihood, iterations, converged), students
        able = students @ classes.ideal
        unable = np.maximum(patterns.counts[:, None] - able, 0)
        guess = _rate(unable, patterns.right, patterns.wrong)
        slip = _rate(able, patterns.wrong, patterns.right)
        shares = students.sum(axis=0) / patterns.counts.sum()
        previous, iterations = log_likelihood, iterations + 1


def _rate(students: Floats, hits: Floats, misses: Floats) -> Floats:
    hit, missed = (np.einsum("pi,pi->i", students, each) + TINY for each in (hits, misses))
    return np.asarray(np.minimum(hit / (hit + missed), 1 - TINY))


def success_chance(ideal: Floats | Flags, guess: Floats, slip: Floats) -> Floats:
    """Return the chance of a right answer, from the ideal answer or the chance of that."""
    return guess + ideal * (1 - slip - guess)


def posterior(
    patterns: Patterns, ideal: Floats, guess: Floats, slip: Floats, shares: Floats
) -> tuple[Floats, Floats]:
    """Return each pattern's chances of coming from each class, and its log-likelihood."""
    if_unable = patterns.right @ np.log(guess) + patterns.wrong @ np.log1p(-guess)
    for_able = patterns.right * np.log((1 - slip) / guess)
    for_able += patterns.wrong * np.log(slip / (1 - guess))
    # Classes by patterns is the largest table here: it is worked in place, and along its rows.
    joint = ideal @ for_able.T
    joint += np.log(np.maximum(shares, 1e-300))[:, None]
    peak = joint.max(axis=0)
    joint -= peak
    np.exp(joint, out=joint)
    total = joint.sum(axis=0)
    joint /= total
    return joint.T, if_unable + peak + np.log(total)


def simulate_dina(
    q: StepMap,
    students: int,
    *,
    guess: ArrayLike = 0.2,
    slip: ArrayLike = 0.2,
    mastery: ArrayLike = 0.5,
    missing: float = 0.0,
    seed: int = 0,
) -> Responses:
    """Simulate a class. `guess` and `slip` are one number, or one per item.

    `mastery` is the chance of having a KC: one number, one per KC, or a row per student, which is
    how to make skills go together. `missing` is the chance that an answer is left out.
    """
    if students < 1:
        raise InputError(f"cannot simulate {students} students: ask for at least 1")
    items, kcs = q.cells.shape
    random = np.random.default_rng(seed)
    answers = draw_answers(
        q.cells,
        _chances("mastery", mastery, (students, kcs)),
        _chances("guess", guess, (items,)),
        _chances("slip", slip, (items,)),
        random,
    )
    answers[random.random(answers.shape) < _chances("missing", missing, ())] = np.nan
    return Responses([f"simulated-{n + 1}" for n in range(students)], q.items, answers)


def draw_answers(
    cells: Flags, mastery: Floats, guess: Floats, slip: Floats, random: np.random.Generator
) -> Floats:
    """Draw each student's KCs from a row of `mastery`, and then the answers."""
    lacking = random.random(mastery.shape) >= mastery
    chance = success_chance(~(lacking @ cells.T), guess, slip)
    return (random.random(chance.shape) < chance).astype(float)


def _chances(name: str, given: ArrayLike, shape: tuple[int, ...]) -> Floats:
    try:
        chances = np.broadcast_to(np.asarray(given, dtype=float), shape)
    except ValueError:
        raise InputError(f"{name} must be a number, or numbers that fit shape {shape}") from None
    if not ((chances >= 0) & (chances <= 1)).all():
        raise InputError(f"{name} is a chance, so it must lie between 0 and 1")
    return chances
