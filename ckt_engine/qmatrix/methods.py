"""Run a method on a test, and attach the evidence to what it proposes."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from ckt_engine.errors import InputError, listed
from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.progress import Progress
from ckt_engine.qmatrix.alsc import Alsc
from ckt_engine.qmatrix.auto import Auto
from ckt_engine.qmatrix.ensemble import CLASSICS, Boosted, Tree
from ckt_engine.qmatrix.profiles import can_enumerate, irrefutable_flips
from ckt_engine.qmatrix.protocol import Proposal, Refiner, Task, ask
from ckt_engine.refinement import (
    TRACER,
    Ambiguity,
    Change,
    Evidence,
    Locks,
    QMatrix,
    Refinement,
    Responses,
    StepMap,
)

METHODS: Mapping[str, Refiner] = MappingProxyType(
    {each.name: each for each in (Auto(), *CLASSICS, Tree(), Boosted())}
)


def refine_test(
    responses: Responses,
    mapping: StepMap,
    refiner: Refiner,
    locks: Locks,
    seed: int,
    progress: Progress,
) -> Refinement:
    """A Q-matrix must have just the items answered. Any other mapping may have more."""
    whole = isinstance(mapping, QMatrix) or len(mapping.items) == len(responses.items)
    q = mapping if whole else mapping.only(responses.items)
    answers = responses.aligned_with(q)
    unanswered = np.asarray(np.isnan(answers).all(axis=0))
    task = Task(answers, q.cells, locks.cells(q) | unanswered[:, None], seed, progress)
    if stuck := _items(q, np.asarray((task.locked & ~q.cells).all(axis=1))):
        raise InputError(
            f"{listed(stuck)}: no KC is given, and none can be chosen for an item that nobody "
            "answered or whose cells are all locked. Give it a KC, unlock a cell, or remove it"
        )
    proposal = ask(refiner, task)
    notes = proposal.notes
    if unanswered.any():
        notes += (f"Left as given, since nobody answered: {listed(_items(q, unanswered))}.",)
    changes, ambiguities = _changes(q, task, proposal), _ambiguities(q, task, proposal)
    students, steps = len(answers), int(np.isfinite(answers).sum())
    return Refinement(
        refiner.name, mapping, changes, ambiguities, notes, students=students, steps=steps
    )


def find_refiner(method: str | Refiner, min_confidence: float | None = None) -> Refiner:
    """Return the refiner of that name, or the refiner itself."""
    if min_confidence is not None:
        if method != Auto.name:
            raise InputError(
                f"a least confidence is for {Auto.name} and {TRACER} alone", option="min_confidence"
            )
        return Auto(min_confidence)
    if isinstance(method, str) and method in METHODS:
        return METHODS[method]
    if isinstance(method, Refiner) and not isinstance(method, type):
        return method
    raise InputError(
        f"no method {method!r}: use one of {', '.join(METHODS)}, "
        "or an object with a name and a propose(task) method"
    )


def _changes(q: StepMap, task: Task, proposal: Proposal) -> tuple[Change, ...]:
    changed = proposal.cells != q.cells
    if not changed.any():
        return ()
    voters = CLASSICS if can_enumerate(task.answers, q.cells) else (Alsc(),)
    votes = {voter.name: ask(voter, task).cells != q.cells for voter in voters}
    return tuple(
        Change(
            q.items[item],
            q.kcs[kc],
            "drop" if q.cells[item, kc] else "add",
            Evidence(
                confidence=_figure(proposal.confidence, item, kc),
                votes={name: bool(vote[item, kc]) for name, vote in votes.items()},
                held_out_gain=_figure(proposal.held_out_gain, item, kc),
                reason=_reason(task.answers, proposal.cells, item, kc),
            ),
        )
        for item, kc in np.argwhere(changed)
    )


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


def _ambiguities(q: StepMap, task: Task, proposal: Proposal) -> tuple[Ambiguity, ...]:
    cells = proposal.cells
    structural = np.zeros_like(cells)
    if can_enumerate(task.answers, cells):
        structural = irrefutable_flips(cells)
    undecided = structural if proposal.undecided is None else structural | proposal.undecided
    return tuple(
        Ambiguity(
            q.items[item],
            q.kcs[kc],
            "drop" if cells[item, kc] else "add",
            bool(structural[item, kc]),
        )
        for item, kc in np.argwhere(undecided & ~task.locked)
    )


def _figure(figures: Floats | None, item: int, kc: int) -> float | None:
    return None if figures is None else float(figures[item, kc])


def _items(q: StepMap, chosen: Flags) -> list[str]:
    return [q.items[row] for row in np.flatnonzero(chosen)]
