"""What the engine would have predicted for any step, just before any row of a traced log."""

from typing import NamedTuple

import numpy as np

from ckt_engine.log import Coded, ProblemName
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Floats
from ckt_engine.replay.calibrated import familiarity
from ckt_engine.replay.replaying import Replay


class Step(NamedTuple):
    """A step that could be asked, whether or not it was. `problem` is the problem's id."""

    problem: str
    step: str
    kcs: tuple[str, ...]


def listed_steps(model: Model, problem: ProblemName) -> list[Step]:
    """The steps that the model gives a problem, whether or not a log has them."""
    listed = model.listed_as(*problem)
    return [Step(problem.id, *step) for step in model.problems[listed].items()] if listed else []


def forecast(
    replay: Replay, steps: Coded[Step], rows: Codes, times: Floats | None = None
) -> Floats:
    """The chance that each row's student would have got that step right, just before the row.

    `times` take the place of the rows' own.
    """
    entries, effects = replay.entries, replay.effects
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
        predicted[chosen] = replay.predict(kcs)
        if effects is not None:
            latest = entries.latest(positions, before)
            added[chosen] = np.where(latest < 0, 0, effects.kc[latest]).mean(axis=0)
    if effects is None:
        return predicted

    layer, student = effects.layer, entries.student
    by_kcs = {kcs: layer.kc_offset(kcs) for kcs in {step.kcs for step in steps.values}}
    offsets = [(layer.offset(name, step) or 0) + by_kcs[kcs] for name, step, kcs in steps.values]
    form = np.where((rows > 0) & (student[rows - 1] == student[rows]), effects.student[rows - 1], 0)
    added += layer.step_effect(familiarity(replay.log, steps.map(lambda step: step[:2]), rows))
    return effects.chance(predicted, added + form + np.array(offsets)[steps.codes])
