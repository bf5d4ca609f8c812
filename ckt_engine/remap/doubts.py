"""Where a log cannot tell one mapping from another."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from ckt_engine.errors import listed
from ckt_engine.mapping import Ambiguity, Step, StepMap
from ckt_engine.numeric.arrays import Flags
from ckt_engine.remap.step_log import Edits, StepLog
from ckt_engine.remap.weighing import Options

MIN_STUDENTS = 20
"""A step that fewer have answered is not weighed."""

_CLOSE = 2.0  # Nats: a likelihood ratio under about 7 decides nothing.
_PLAUSIBLE = 0.1
_NOTABLE_SPREAD = 0.3
_MOST_GROUPS = 10


def ambiguities(data: StepLog, edits: Edits, weighed: Mapping[int, Options]) -> list[Ambiguity]:
    """Edits that may well be right, and KCs that a step does as well without. Likeliest first."""
    found = []
    for step, options in weighed.items():
        now = edits.get(step, data.given[step])
        # A set's first listing is the one without a stand-in.
        evidence = dict(zip(options.sets[::-1], options.evidence[::-1], strict=True))
        for kc in sorted(set().union(*options.sets)):
            chance = abs((kc in now) - options.chance_needed(kc))
            spare = evidence.get(now - {kc}, -np.inf) > evidence.get(now, np.inf) - _CLOSE
            if chance >= _PLAUSIBLE or (kc in now and spare):
                edit = Ambiguity(data.steps[step].item, kc, "drop" if kc in now else "add")
                found.append((chance, edit))
    return [edit for _, edit in sorted(found, key=lambda pair: -pair[0])]


def on_inputs(
    data: StepLog, weighed: Flags, factors: Collection[str], varying: Collection[str]
) -> Iterator[str]:
    if (rare := ~weighed & ~data.mixed).any():
        yield (
            f"No KC was added to or dropped from steps that fewer than {MIN_STUDENTS} students "
            f"answered: {rare.sum():,} of {len(rare):,} steps, with "
            f"{rare[data.number].sum():,} of {len(data.log):,} answers."
        )
    if data.mixed.any():
        yield (
            f"Not weighed, since their KCs differ between rows or the mapping lacks them: "
            f"{data.mixed.sum():,} steps. They keep their KCs, and take every side of a split."
        )
    if factors:
        yield f"Factors tried: {listed(factors, 30)}."
    if varying:
        yield f"Not factors, since they vary within a step: {listed(varying, 30)}."


def on_spread(spread: float) -> Iterator[str]:
    if spread >= _NOTABLE_SPREAD:
        yield (
            f"Steps differ in difficulty beyond what their KCs explain (by {spread} in log-odds), "
            "so the evidence for adding or dropping a KC was discounted."
        )


def on_splits(open_ended: Collection[str], *, crowded: bool) -> Iterator[str]:
    if open_ended:
        yield (
            "Not split, since new steps keep turning up for them, and a step that the model does "
            f"not list would need every side: {listed(open_ended, 5)}."
        )
    if crowded:
        yield "More KCs may need a split than one search proposes: refine the result for others."


def on_result(given: StepMap, refined: StepMap) -> Iterator[str]:
    steps_of: dict[str, list[Step]] = defaultdict(list)
    for step, kcs in refined.needs.items():
        for kc in kcs:
            steps_of[kc].append(step)
    alike: dict[tuple[Step, ...], list[str]] = defaultdict(list)
    for kc, steps in sorted(steps_of.items()):
        alike[tuple(steps)].append(kc)
    for group in [group for group in alike.values() if len(group) > 1][:_MOST_GROUPS]:
        yield f"These KCs only occur together, so no answer tells them apart: {listed(group)}."
    if lost := sorted(set().union(*given.needs.values()).difference(steps_of, refined.renamed)):
        yield f"With every change made, no step needs {listed(lost)}."
