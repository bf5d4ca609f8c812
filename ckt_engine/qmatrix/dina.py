"""The DINA model: skill profiles and answer patterns, the likelihood, its fit by EM, a simulator.

A set of KCs, whether a student's profile or an item's row, is numbered by its bits: KC k is 2**k.
"""

from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from ckt_engine.errors import InputError
from ckt_engine.mapping import Responses, StepMap
from ckt_engine.numeric.arrays import Codes, Flags, Floats

TINY = 1e-10
"""Keeps logarithms and ratios finite where a chance or a count reaches zero."""
MAX_KCS = 16
MAX_TABLE = 2**26
"""The most students (or items) times profiles: half a GiB of floats."""


def can_enumerate(answers: Floats, cells: Flags) -> bool:
    """Tell whether a table over all skill profiles is within the limits."""
    return bool(cells.shape[1] <= _most_kcs(answers))


def require_enumerable(method: str, answers: Floats, cells: Flags) -> None:
    """Refuse, before anything large is allocated, a matrix with too many skill profiles."""
    if not can_enumerate(answers, cells):
        students, items = answers.shape
        raise InputError(
            f"{cells.shape[1]} KCs are too many for {method}, which weighs every combination of "
            f"KCs: with {students:,} students and {items:,} items it takes {_most_kcs(answers)}. "
            "Use the method 'alsc', refine one unit at a time, or refine from a tutor log"
        )


def _most_kcs(answers: Floats) -> int:
    return min(MAX_KCS, (MAX_TABLE // max(answers.shape)).bit_length() - 1)


def all_sets(kcs: int) -> Flags:
    """Return every set of KCs as a row, in the order of their numbers."""
    return (np.arange(2**kcs)[:, None] >> np.arange(kcs) & 1).astype(bool)


def numbered(rows: Flags) -> Codes:
    """Return the number of each set of KCs."""
    return np.asarray(rows @ (1 << np.arange(rows.shape[-1])))


def ideal_answers(profiles: Codes, rows: Codes) -> Flags:
    """Return profiles by rows: DINA's ideal answer is right when the profile has all the KCs."""
    return np.asarray(profiles[:, None] & rows == rows)


@attrs.frozen(eq=False)
class Patterns:
    """The distinct rows of a response table. A missing answer is neither right nor wrong."""

    right: Floats
    wrong: Floats
    counts: Floats
    """How many students gave each pattern."""

    @classmethod
    def of(cls, answers: Floats) -> Self:
        right, wrong = answers == 1, answers == 0
        packed = np.ascontiguousarray(np.packbits(np.hstack([right, wrong]), axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, first, counts = np.unique(keys, return_index=True, return_counts=True)
        return cls(right[first].astype(float), wrong[first].astype(float), counts.astype(float))


@attrs.frozen(eq=False)
class Classes:
    """The profiles, grouped by their ideal answers: no response can tell two in a class apart."""

    ideal: Floats
    """Classes by items."""
    of_profile: Codes
    sizes: Codes

    @classmethod
    def of(cls, cells: Flags) -> Self:
        rows = numbered(cells)
        smallest = _smallest_alike(rows, cells.shape[1])
        names, of_profile, sizes = np.unique(smallest, return_inverse=True, return_counts=True)
        return cls(ideal_answers(names, rows).astype(float), of_profile, sizes)

    def sum(self, by_profile: Floats) -> Floats:
        """Add up the rows of a table of profiles, class by class."""
        order = np.argsort(self.of_profile, kind="stable")
        return np.add.reduceat(by_profile[order], np.cumsum(self.sizes) - self.sizes)

    def totals_with(self, totals: Floats) -> Floats:
        """Turn totals by class into totals over the profiles that have each set of KCs.

        Classes run along the first axis. A class's total is shared evenly among its profiles.
        """
        spread = (totals / self.sizes[:, None])[self.of_profile]
        for bit in range(len(spread).bit_length() - 1):
            halves = spread.reshape(-1, 2, 2**bit, totals.shape[1])
            halves[:, 0] += halves[:, 1]
        return np.asarray(spread)


def irrefutable_flips(cells: Flags) -> Flags:
    """Mark the cells whose flip keeps every possible pattern of ideal answers possible.

    With free profile shares, the flipped matrix then fits any answers at least as well.
    """
    rows = numbered(cells)
    irrefutable = np.zeros_like(cells)
    for item, row in enumerate(rows):
        others = _smallest_alike(np.delete(rows, item), cells.shape[1])
        names = np.flatnonzero(others == np.arange(len(others)))
        # A class of the other items may hold profiles that fail this one, pass it, or both.
        options = np.append(row, row ^ (1 << np.arange(cells.shape[1])))
        may_fail = ~ideal_answers(names, options)
        may_pass = others[names[:, None] | options] == names[:, None]
        kept = (may_fail >= may_fail[:, :1]) & (may_pass >= may_pass[:, :1])
        irrefutable[item] = kept.all(axis=0)[1:]
    return irrefutable


def _smallest_alike(rows: Codes, kcs: int) -> Codes:
    """For each profile, the smallest one that answers alike: the KCs of the rows that it covers."""
    smallest = np.zeros(2**kcs, dtype=np.intp)
    smallest[rows] = rows
    for bit in range(kcs):
        halves = smallest.reshape(-1, 2, 2**bit)
        halves[:, 1] |= halves[:, 0]
    return smallest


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
    lacking = random.random((students, kcs)) >= _chances("mastery", mastery, (students, kcs))
    guess, slip = _chances("guess", guess, (items,)), _chances("slip", slip, (items,))
    chance = success_chance(~(lacking @ q.cells.T), guess, slip)
    answers = (random.random(chance.shape) < chance).astype(float)
    answers[random.random(answers.shape) < _chances("missing", missing, ())] = np.nan
    return Responses([f"simulated-{n + 1}" for n in range(students)], q.items, answers)


def _chances(name: str, given: ArrayLike, shape: tuple[int, ...]) -> Floats:
    try:
        chances = np.broadcast_to(np.asarray(given, dtype=float), shape)
    except ValueError:
        raise InputError(f"{name} must be a number, or numbers that fit shape {shape}") from None
    if not ((chances >= 0) & (chances <= 1)).all():
        raise InputError(f"{name} is a chance, so it must lie between 0 and 1")
    return chances
