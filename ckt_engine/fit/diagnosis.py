"""What a user should know about each fitted KC before teaching with it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ckt_engine.fit.search import Found
from ckt_engine.fit.space import Space, settling_point
from ckt_engine.model import PARAMETERS, Model
from ckt_engine.numeric.arrays import Codes
from ckt_engine.replay import Planned

FEWEST_STEPS = 50
FEWEST_STUDENTS = 10
_NEAR_LOW, _NEAR_HIGH = 0.01, 0.02  # As shares of the range between a parameter's bounds.

LITTLE_DATA = "little data"
ONE_OUTCOME = "every answer alike"
ON_A_BOUND = "on a bound"
NO_LEARNING = "no sign of learning"
UNSAFE = "unsafe as bounded"


def evidence(planned: Planned) -> Codes:
    """For each KC of a shard, its numbers of steps, students and right answers."""
    entries, size = planned.entries, len(planned.entries.kcs)
    chosen = slice(None), entries.previous < 0, planned.log.correct[entries.row]
    return np.array([np.bincount(entries.kc[rows], minlength=size) for rows in chosen]).T


def diagnose(
    model: Model, kcs: list[str], counts: Codes, found: Found, space: Space
) -> tuple[list[dict[str, Any]], list[dict[str, str]]]:
    """A record for each KC, and one for each warning."""
    records, warnings = [], []
    ceiling = space.ceiling(found.values)
    for at, (kc, (steps, students, correct)) in enumerate(zip(kcs, counts.tolist(), strict=True)):
        params = {name: getattr(model.kcs[kc], name) for name in PARAMETERS}
        record = {
            "kc": kc,
            "steps": steps,
            "students": students,
            "success": correct / steps,
            **params,
        }
        bounds = dict(zip(PARAMETERS, zip(space.low[at], ceiling[at], strict=True), strict=True))
        concerns = [
            *_about_data(record, found.information[at, 1, 1], bounds["learn"]),
            *_about_values(record, bounds, model.threshold),
        ]
        warnings += [{"kc": kc, "kind": kind, "detail": detail} for kind, detail in concerns]
        records.append(record)
    return records, warnings


def _about_data(
    kc: dict[str, Any], information: float, learn_bounds: tuple[float, float]
) -> Iterator[tuple[str, str]]:
    if kc["steps"] < FEWEST_STEPS or kc["students"] < FEWEST_STUDENTS:
        yield LITTLE_DATA, f"steps {kc['steps']}, students {kc['students']}"
    elif kc["success"] in (0, 1):
        yield ONE_OUTCOME, f"all {kc['steps']} answers were {'right' if kc['success'] else 'wrong'}"
    elif learn_bounds[0] < learn_bounds[1]:
        within_two_errors_of_zero = kc["learn"] * information**0.5 < 2
        if kc["learn"] < 0.01 or within_two_errors_of_zero:
            yield NO_LEARNING, f"learn is {kc['learn']:.3f}, too small to tell from none"


def _about_values(
    kc: dict[str, Any], bounds: dict[str, tuple[float, float]], threshold: float
) -> Iterator[tuple[str, str]]:
    for name, (low, high) in bounds.items():
        share = (kc[name] - low) / (high - low) if high > low else 0.5
        if share > 1 - _NEAR_HIGH or (share < _NEAR_LOW and name != "learn"):
            bound = high if share > 0.5 else low
            yield ON_A_BOUND, f"{name} is {kc[name]:.3f}, and its bound is {bound:.3f}"
    if kc["prior"] >= threshold:
        yield UNSAFE, f"a prior of {kc['prior']:.3f} is mastery before any answer"
    if settling_point(kc["learn"], kc["guess"], kc["slip"]) >= threshold:
        yield UNSAFE, f"with learn at {kc['learn']:.3f}, no run of errors undoes mastery"
