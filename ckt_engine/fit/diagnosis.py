"""What a user should know about each fitted KC before teaching with it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ckt_engine.declarations import calibration_for
from ckt_engine.fit.samples import Samples
from ckt_engine.fit.search import Search
from ckt_engine.fit.space import settling_point
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Floats
from ckt_engine.replay import Planned
from ckt_engine.replay.trace import FORGET, SHARED
from ckt_engine.rules import Rule

FEWEST_STEPS = 50
FEWEST_STUDENTS = 10
_NEAR_LOW, _NEAR_HIGH = 0.01, 0.02  # As shares of the range between a parameter's bounds.
_SLOWEST_LEARNING = 0.03
FEW = 0.25
LOW_THRESHOLD = 0.8
OUT_OF_REACH = (
    "if K is a chance of success, as under a logistic rule, lower the threshold "
    f"(--threshold {LOW_THRESHOLD})"
)

LITTLE_DATA = "little data"
ONE_OUTCOME = "every answer alike"
ON_A_BOUND = "on a bound"
NO_LEARNING = "no sign of learning"
UNSAFE = "unsafe as bounded"
SELDOM_CONFIRMED = "seldom confirmed"
SELDOM_REACHED = "threshold seldom reached"
NEW_KC = "new to the model"

Concerns = Iterator[tuple[str, str]]


def diagnose(
    start: Model, model: Model, search: Search, samples: Samples
) -> tuple[list[dict[str, Any]], list[dict[str, str]]]:
    """A record for each KC, and one for each warning."""
    space, rule, kcs = search.objective.space, search.objective.rule.rule, samples.census.kcs
    counts = sum(samples.whole.pieces.each(_evidence), np.zeros((len(kcs), 3)))
    masters = np.zeros((len(kcs), 3), int)
    if model.min_success and calibration_for(model, rule):
        count = partial(_masters, model=model, rule=rule, thresholds=space.thresholds)
        masters = sum(samples.handy.pieces.each(count), masters)
    records, warnings = [], []
    ceiling, intervals = space.ceiling(search.point.values), search.intervals().round(6).tolist()
    for at, (kc, (steps, students, credit)) in enumerate(zip(kcs, counts.tolist(), strict=True)):
        ends = zip(space.names, space.low[at], ceiling[at], strict=True)
        bounds = {name: (low, high) for name, low, high in ends if name not in SHARED}
        record: dict[str, Any] = {"kc": kc, "steps": int(steps), "students": int(students)}
        record["success"] = credit / steps
        record |= {name: getattr(model.kcs[kc], name) for name in bounds}
        ranges = dict(zip(space.names, intervals[at], strict=True))
        record["intervals"] = {name: ranges[name] for name in bounds}
        information = dict(zip(space.names, search.information[at].diagonal(), strict=True))
        concerns = [
            *_about_data(record, information.get("learn", 0), bounds.get("learn", (0, 0))),
            *_about_values(record, bounds, space.thresholds[at]),
            *_about_masters(*masters[at]),
        ]
        if start.kcs and not start.default and kc not in start.kcs:
            concerns.append((NEW_KC, "the starting model refused this name: check its spelling"))
        warnings += [{"kc": kc, "kind": kind, "detail": detail} for kind, detail in concerns]
        records.append(record)
    return records, warnings


def _evidence(planned: Planned) -> Floats:
    """For each KC, its numbers of steps and students, and the credit that they earned."""
    entries, size = planned.entries, len(planned.entries.kcs)
    amounts = None, entries.previous < 0, planned.log.credit[entries.row]
    return np.array([np.bincount(entries.kc, each, size) for each in amounts], float).T


def _masters(planned: Planned, model: Model, rule: Rule, thresholds: Floats) -> Codes:
    """For each KC, the students whose K ever comes near its threshold, those in whom it gets
    there, and those who are ever confirmed."""
    replay, entries = planned.replay(model, rule), planned.entries
    opens = np.flatnonzero(entries.previous[entries.by_cell] < 0)
    kc = entries.kc[entries.by_cell[opens]]
    known, proven = (
        np.maximum.reduceat(x[entries.by_cell], opens) for x in (replay.after, replay.proven)
    )
    stages = known >= LOW_THRESHOLD, known >= thresholds[kc], proven >= thresholds[kc]
    return np.array([np.bincount(kc[cells], None, len(entries.kcs)) for cells in stages]).T


def _about_data(
    kc: dict[str, Any], information: float, learn_bounds: tuple[float, float]
) -> Concerns:
    if kc["steps"] < FEWEST_STEPS or kc["students"] < FEWEST_STUDENTS:
        yield LITTLE_DATA, f"steps {kc['steps']}, students {kc['students']}"
    elif kc["success"] in (0, 1):
        yield ONE_OUTCOME, f"all {kc['steps']} answers were {'right' if kc['success'] else 'wrong'}"
    elif learn_bounds[0] < learn_bounds[1]:
        two_errors = 2 / max(information, 1e-9) ** 0.5
        if kc["learn"] + two_errors < _SLOWEST_LEARNING:
            yield NO_LEARNING, f"learn is {kc['learn']:.3f}, and surely under {_SLOWEST_LEARNING}"
        elif kc["learn"] < two_errors:
            yield LITTLE_DATA, f"learn is {kc['learn']:.3f}, but too uncertain to tell from none"


def _about_values(
    kc: dict[str, Any], bounds: dict[str, tuple[float, float]], threshold: float
) -> Concerns:
    for name, (low, high) in bounds.items():
        share = (kc[name] - low) / (high - low) if high > low else 0.5
        if share > 1 - _NEAR_HIGH or (share < _NEAR_LOW and name not in ("learn", FORGET)):
            bound = high if share > 0.5 else low
            yield ON_A_BOUND, f"{name} is {kc[name]:.3f}, and its bound is {bound:.3f}"
    if kc.get("prior", 0) >= threshold:
        yield UNSAFE, f"a prior of {kc['prior']:.3f} is mastery before any answer"
    if settling_point(*(kc.get(name, 0) for name in ("learn", "guess", "slip"))) >= threshold:
        yield UNSAFE, f"with learn at {kc['learn']:.3f}, no run of errors undoes mastery"


def _about_masters(near: int, reached: int, confirmed: int) -> Concerns:
    if near >= FEWEST_STUDENTS and reached < FEW * near:
        yield SELDOM_REACHED, f"{reached} of the {near} students at {LOW_THRESHOLD}: {OUT_OF_REACH}"
    if reached >= FEWEST_STUDENTS and confirmed < FEW * reached:
        found = f"for {confirmed} of {reached} students at the threshold"
        yield SELDOM_CONFIRMED, f"{found}: it may hide several KCs"
