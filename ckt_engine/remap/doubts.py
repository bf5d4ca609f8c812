"""Where a log cannot tell one mapping from another."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from ckt_engine.errors import listed
from ckt_engine.numeric.arrays import Flags
from ckt_engine.refinement import Ambiguity
from ckt_engine.remap.options import Options
from ckt_engine.remap.steps import Edits, StepLog

MIN_STUDENTS = 20
"""A step that fewer have answered is not weighed."""

_CLOSE = 2.0  # Nats: a likelihood ratio under about 7 decides nothing.
_PLAUSIBLE = 0.1
_NOTABLE_SPREAD = 0.3


def ambiguities(data: StepLog, edits: Edits, weights: Mapping[int, Options]) -> list[Ambiguity]:
    """Edits that may well be right, and KCs that a step does as well without. Likeliest first."""
    found = []
    for step, weighed in weights.items():
        now = edits.get(step, data.given[step])
        # A set's first listing is the one without a stand-in.
        evidence = dict(zip(weighed.options[::-1], weighed.evidence[::-1], strict=True))
        for kc in sorted(set().union(*weighed.options)):
            chance = abs((kc in now) - weighed.chance_needed(kc))
            spare = evidence.get(now - {kc}, -np.inf) > evidence.get(now, np.inf) - _CLOSE
            if chance >= _PLAUSIBLE or (kc in now and spare):
                edit = Ambiguity(data.steps[step].item, kc, "drop" if kc in now else "add")
                found.append((chance, edit))
    return [edit for _, edit in sorted(found, key=lambda pair: -pair[0])]


def notes(data: StepLog, edits: Edits, weighed: Flags, spread: float) -> Iterator[str]:
    if (rare := ~weighed & ~data.mixed).any():
        yield (
            f"Not weighed, since fewer than {MIN_STUDENTS} students answered them: "
            f"{rare.sum():,} of {len(rare):,} steps, with {rare[data.number].sum():,} of "
            f"{len(data.log):,} answers."
        )
    if data.mixed.any():
        yield (
            f"Not weighed, since their KCs differ between rows: {data.mixed.sum():,} steps. A "
            "model file leaves them to the log, and the other exports give all their KCs."
        )
    if spread >= _NOTABLE_SPREAD:
        yield (
            f"Steps differ in difficulty beyond what their KCs explain (by {spread} in log-odds), "
            "so a step's being hard or easy counted for little, and all evidence was discounted."
        )
    for group in _inseparable(data, edits):
        yield f"These KCs only occur together, so no answer tells them apart: {listed(group)}."
    left = set().union(*(edits.get(step, kcs) for step, kcs in enumerate(data.given)))
    if lost := sorted(set().union(*data.given) - left):
        yield f"With every change made, no step of the log needs {listed(lost)}."


def _inseparable(data: StepLog, edits: Edits) -> list[list[str]]:
    steps_of: dict[str, list[int]] = defaultdict(list)
    for step, given in enumerate(data.given):
        for kc in edits.get(step, given):
            steps_of[kc].append(step)
    alike: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for kc, steps in sorted(steps_of.items()):
        alike[tuple(steps)].append(kc)
    return [group for group in alike.values() if len(group) > 1]
