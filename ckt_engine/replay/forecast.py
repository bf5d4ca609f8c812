"""What the engine would have predicted for any step, just before any row of a traced log."""

from typing import NamedTuple

import numpy as np

from ckt_engine.log import Coded
from ckt_engine.numeric.arrays import Codes, Floats
from ckt_engine.replay.arrays import ArrayRule, as_floats
from ckt_engine.replay.calibrated import familiarity
from ckt_engine.replay.replaying import Replay


class Step(NamedTuple):
    """`problem` is the problem's id."""

    problem: str
    step: str
    kcs: tuple[str, ...]


def forecast(
    replay: Replay, steps: Coded[Step], rows: Codes, times: Floats | None = None
) -> Floats:
    """The chance that each row's student would have got that step right, just before the row.

    `times` take the place of the rows' own.
    """
    entries, effects, rule = replay.entries, replay.effects, ArrayRule(replay.rule, replay.model)
    widths = np.array([len(step.kcs) for step in steps.values], int)[steps.codes]
    predicted, added = np.empty(len(rows)), np.empty(len(rows))
    for width in np.unique(widths).tolist():
        chosen = np.flatnonzero(widths == width)
        alike, before = steps.take(chosen), rows[chosen]
        codes = [[entries.code[kc] for kc in step.kcs] for step in alike.values]
        positions = np.array(codes).T[:, alike.codes]
        kcs = [
            replay.kc_at(kc, before, None if times is None else times[chosen]) for kc in positions
        ]
        singly = map(rule.on_floats.predict, as_floats(kcs)) if rule.fault([width]) else None
        predicted[chosen] = rule.predict(kcs) if singly is None else list(singly)
        if effects is not None:
            latest = entries.latest(positions, before)
            added[chosen] = np.where(latest < 0, 0, effects.kc[latest]).mean(axis=0)
    if effects is None:
        return predicted

    layer, student = effects.layer, entries.student
    offsets = [
        (layer.offset(s.problem, s.step) or 0) + layer.kc_offset(s.kcs) for s in steps.values
    ]
    form = np.where((rows > 0) & (student[rows - 1] == student[rows]), effects.student[rows - 1], 0)
    added += layer.step_effect(familiarity(replay.log, steps.map(lambda step: step[:2]), rows))
    return effects.chance(predicted, added + form + np.array(offsets)[steps.codes])
