"""Running a method on a test: to refine its Q-matrix, or to score the method itself."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import compress, cycle
from types import MappingProxyType

import attrs
import numpy as np

from ckt_engine.errors import InputError, listed, shown
from ckt_engine.mapping import (
    Action,
    Ambiguity,
    Evidence,
    Lock,
    Locks,
    MapChange,
    QMatrix,
    Refinement,
    Responses,
    StepMap,
)
from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.progress import Progress, silent
from ckt_engine.qmatrix.auto import Auto
from ckt_engine.qmatrix.classics import Alsc
from ckt_engine.qmatrix.dina import can_enumerate, irrefutable_flips, simulate_dina
from ckt_engine.qmatrix.refiner import Proposal, Refiner, Task, ask
from ckt_engine.qmatrix.trees import CLASSICS, Boosted, Tree, flipped

_SIMULATED_STUDENTS = 400

METHODS: Mapping[str, Refiner] = MappingProxyType(
    {each.name: each for each in (Auto(), *CLASSICS, Tree(), Boosted())}
)


def refine(
    responses: Responses,
    q: StepMap,
    method: str | Refiner | None = None,
    *,
    locked: Iterable[Lock] = (),
    min_confidence: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Refinement:
    """`ckt_engine.refinement.refine` for a test alone. That function describes the arguments.

    A Q-matrix must have just the items answered. Any other mapping may have more.
    """
    check_seed(seed)
    if not isinstance(responses, Responses):
        raise InputError(f"expected Responses, not {shown(responses)}: see ckt_engine.refinement")
    refiner, given = _refiner(method or Auto.name, min_confidence), q
    whole = isinstance(q, QMatrix) or len(q.items) == len(responses.items)
    q, locks = q if whole else q.only(responses.items), Locks.of(locked, given)
    answers = responses.aligned_with(q)
    unanswered = np.asarray(np.isnan(answers).all(axis=0))
    task = Task(answers, q.cells, locks.cells(q) | unanswered[:, None], seed, progress)
    if stuck := list(compress(q.items, np.asarray((task.locked & ~q.cells).all(axis=1)))):
        raise InputError(
            f"{listed(stuck)}: no KC is given, and none can be chosen for an item that nobody "
            "answered or whose cells are all locked. Give it a KC, unlock a cell, or remove it"
        )
    proposal = ask(refiner, task)
    notes = proposal.notes
    if left := list(compress(q.items, unanswered)):
        notes += (f"Left as given, since nobody answered: {listed(left)}.",)
    found = tuple(_changes(q, task, proposal)), tuple(_ambiguities(q, task, proposal)), notes
    steps = int(np.isfinite(answers).sum())
    return Refinement(refiner.name, given, *found, students=len(answers), steps=steps)


def check_seed(seed: object) -> None:
    if not isinstance(seed, int) or not 0 <= seed < 2**32:
        raise InputError(f"the seed must be a whole number from 0 to 2**32 - 1, not {shown(seed)}")


def _refiner(method: str | Refiner, min_confidence: float | None = None) -> Refiner:
    """Return the refiner of that name, or the refiner itself."""
    if min_confidence is not None:
        if method != Auto.name:
            raise InputError("a least confidence is for auto and tracer", option="min_confidence")
        return Auto(min_confidence)
    if isinstance(method, str) and method in METHODS:
        return METHODS[method]
    if isinstance(method, Refiner) and not isinstance(method, type):
        return method
    raise InputError(
        f"no method {method!r}: use one of {', '.join(METHODS)}, "
        "or an object with a name and a propose(task) method"
    )


def _changes(q: StepMap, task: Task, proposal: Proposal) -> Iterator[MapChange]:
    changed = np.argwhere(proposal.cells != q.cells)
    voters = CLASSICS if can_enumerate(task.answers, q.cells) else (Alsc(),)
    votes = {voter.name: ask(voter, task).cells != q.cells for voter in voters if len(changed)}
    for item, kc in changed:
        figures = proposal.confidence, proposal.held_out_gain
        confidence, gain = (None if each is None else float(each[item, kc]) for each in figures)
        agreeing = {name: bool(vote[item, kc]) for name, vote in votes.items()}
        reason = _reason(task.answers, proposal.cells, item, kc)
        evidence = Evidence(confidence, agreeing, gain, reason)
        yield MapChange(q.items[item], q.kcs[kc], "drop" if q.cells[item, kc] else "add", evidence)


def _reason(answers: Floats, cells: Flags, item: int, kc: int) -> str | None:
    others = answers[:, cells[:, kc] & (np.arange(len(cells)) != item)]
    told = np.isfinite(others).any(axis=1) & np.isfinite(answers[:, item])
    if not told.any():
        return None
    standing, right = np.nanmean(others[told], axis=1), answers[told, item]
    low = standing < standing.mean()
    if not low.any() or low.all():
        return None
    return (
        "Students below the average on the other items that need this KC were right here "
        f"{right[low].mean():.0%} of the time, and the others {right[~low].mean():.0%}."
    )


def _ambiguities(q: StepMap, task: Task, proposal: Proposal) -> Iterator[Ambiguity]:
    cells = proposal.cells
    structural = irrefutable_flips(cells) if can_enumerate(task.answers, cells) else cells & False
    undecided = structural if proposal.undecided is None else structural | proposal.undecided
    for item, kc in np.argwhere(undecided & ~task.locked):
        action: Action = "drop" if cells[item, kc] else "add"
        yield Ambiguity(q.items[item], q.kcs[kc], action, bool(structural[item, kc]))


@attrs.frozen
class Score:
    """Means over the runs. Read `wrong_left` first: doing nothing leaves 1."""

    recall: float
    """The share of flipped cells that were restored."""
    precision: float
    """The paper's name for the share of other cells that were left alone."""
    wrong_left: float
    changed_when_right: float
    """How many cells were changed in the matrix that had no flip."""
    false_alarms: float
    """The share of those runs that changed anything."""

    @property
    def f(self) -> float:
        """The harmonic mean of recall and precision."""
        total = self.recall + self.precision
        return 2 * self.recall * self.precision / total if total else 0.0


def score_refiner(
    method: str | Refiner, trusted: StepMap, responses: Responses | None = None, *, seed: int = 0
) -> Score:
    """Score on the `responses`, or else on a newly simulated class for each flip.

    A run's task holds the answers and the flipped matrix, and nothing that tells which cell it was.
    """
    refiner, truth = _refiner(method), trusted.cells
    random = np.random.default_rng(seed)
    flips = random.permutation(truth.size).tolist()
    seeds = random.integers(2**32, size=truth.size).tolist()
    simulated = (simulate_dina(trusted, _SIMULATED_STUDENTS, seed=each) for each in seeds)
    classes = [responses] if responses else list(simulated)

    def faults(answered: Responses, cells: Flags) -> Flags:
        task = Task(answered.aligned_with(trusted), cells, seed=seed)
        return np.asarray(ask(refiner, task).cells != truth).ravel()

    left = np.array([faults(each, flipped(truth, at)) for at, each in zip(flips, cycle(classes))])
    # These runs show the refiner the trusted matrix, so they come last.
    spoilt = np.array([faults(each, truth.copy()).sum() for each in classes])
    missed = left[np.arange(truth.size), flips]
    return Score(
        recall=float(1 - missed.mean()),
        precision=float(1 - (left.sum(axis=1) - missed).mean() / max(truth.size - 1, 1)),
        wrong_left=float(left.sum(axis=1).mean()),
        changed_when_right=float(spoilt.mean()),
        false_alarms=float((spoilt > 0).mean()),
    )
