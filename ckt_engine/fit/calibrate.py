"""Fitting the calibration layer: a logistic regression with shrunk offsets for steps and KCs."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from itertools import chain, count

import attrs
import numpy as np

from ckt_engine.calibration import INPUTS, SUREST, Calibration, Familiarity
from ckt_engine.declarations import calibration_for, rule_for, rule_identity
from ckt_engine.fit.regression import Design, Shares, regress
from ckt_engine.fit.samples import Sample, Samples
from ckt_engine.log import Coded, Log
from ckt_engine.log.shards import Shards, summed
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Floats, log_odds, narrowed, pairs
from ckt_engine.progress import Progress, silent
from ckt_engine.replay import Planned
from ckt_engine.replay.calibrated import Effects, familiarity, inputs
from ckt_engine.rules import Rule

_PENALTY = 2.0  # On the weights and the KCs' offsets, toward the tracer's own prediction.
_STEP_VARIANCES = 0.01, 4.0
_FEWEST_MASTERED = 100  # Steps. With fewer, all that the layer says of masters is extrapolated.
_TYPICAL_PENALTY = 25.0
_HARDEST_TYPICAL = -0.18
"""A larger shortfall comes mostly from the time between answers, which practice cannot mend."""


def calibrate(
    log: Log | Shards[Log], model: Model, rule: Rule | None = None, *, progress: Progress = silent
) -> Model:
    """The model with a layer fitted to this log, and its parameters as they are."""
    return with_layer(Samples.of(log, model), model, rule_for(model, rule), progress)


def with_layer(samples: Samples, model: Model, rule: Rule, progress: Progress) -> Model:
    """Fit the layer over the model's predictions. How far steps differ is learnt from the log.

    The features are weighed on a sample. If the whole log is larger, it then fits the offsets
    and a factor for all the features together, so that little is kept for each of its steps.
    What the log does not practise keeps the offsets of the model's earlier layer.
    """
    sample, whole, kcs = samples.handy, samples.whole, samples.census.kcs
    steps = sorted(set(chain.from_iterable(samples.logs.each(_steps))))
    design = partial(
        _design, model=model, rule=rule, steps={step: at for at, step in enumerate(steps)}
    )
    passes = count(1)

    def fitted(designs: Shards[Design], lean: Floats, start: Floats | None = None) -> Floats:
        precision = np.full(len(lean) + len(kcs) + len(steps), _PENALTY)
        unchanged = np.eye(1, len(precision), 1)[0]  # The tracer's log-odds, times 1.
        moments = summed(designs.gather(partial(_moments, numbers=unchanged)))
        precision[-len(steps) :] = 1 / _step_variance(*(each[len(kcs) :] for each in moments))
        lean = np.concatenate([lean, unchanged[len(lean) :]])
        return regress(
            designs,
            lean,
            precision,
            start,
            lambda: progress("Calibrating, pass", next(passes), None),
        )

    numbers = fitted(sample.pieces.map(design), np.eye(1, len(INPUTS), 1)[0])
    weights, offsets = np.split(numbers, [len(INPUTS)])
    longest = tuple(np.max(sample.pieces.gather(_longest), axis=0).tolist())
    if whole is not sample:
        progress("Calibrating, steps", whole.steps, None)
        rough = Calibration("", _named(weights), {}, {}, longest=longest)
        designs = whole.pieces.map(partial(design, layer=rough))
        start = np.concatenate([weights[:2], [1], offsets])
        (*first, factor), offsets = np.split(fitted(designs, np.array([0, 1, 1]), start), [3])
        weights = np.concatenate([first, factor * weights[2:]])

    earlier = calibration_for(model, rule) or Calibration("", {}, {}, {})
    by_problem = defaultdict(dict, {problem: dict(each) for problem, each in earlier.steps.items()})
    for (problem, step), offset in zip(steps, _rounded(offsets[len(kcs) :]), strict=True):
        by_problem[problem][step] = offset
    by_kc = {**earlier.kcs, **dict(zip(kcs, _rounded(offsets[: len(kcs)]), strict=True))}
    fields = {"weights": _named(weights), "kcs": by_kc, "steps": by_problem, "longest": longest}
    layer = Calibration.from_dict({"rule": rule_identity(rule), **fields})
    typical = _typical(sample, model.evolve(calibration=layer), rule)
    return model.evolve(calibration=attrs.evolve(layer, typical=typical))


def _typical(sample: Sample, model: Model, rule: Rule) -> float | None:
    """The offset that makes the expected success of masters agree with their next answers.

    Without it they do a little worse than expected: steps vary, and good form does not last.
    Steps with several KCs are left out, or one KC would be held to account for the others.
    """
    parts = sample.pieces.gather(partial(_masters, model=model, rule=rule))
    steps, surprise, variance = summed(parts)
    if steps < _FEWEST_MASTERED:
        return None
    return _rounded(np.clip([surprise / (variance + _TYPICAL_PENALTY)], _HARDEST_TYPICAL, 0))[0]


def _masters(planned: Planned, model: Model, rule: Rule) -> tuple[int, float, float]:
    """The steps that came at the threshold; and the residuals and variances of single-KC ones."""
    replay, entries = planned.replay(model, rule), planned.entries
    reached = entries.on_all(entries.before(replay.after, 0) >= model.threshold)
    rows = np.flatnonzero(reached & (planned.log.widths == 1))
    before = entries.previous[entries.starts[rows]]
    # What students remember of the very step is allowed for, since a new one will not have it.
    as_met = np.zeros((len(Familiarity._fields), len(entries)))
    as_met[:, before] = np.array(familiarity(planned.log))[:, rows]
    expected = replay.expected_with(Familiarity(*as_met))[before]
    surprise = planned.log.correct[rows] - expected
    return int(reached.sum()), float(surprise.sum()), float(expected @ (1 - expected))


def _longest(planned: Planned) -> tuple[int, int]:
    """The most answers of one student: in all, and on one KC."""
    entries = planned.entries
    return int(np.bincount(entries.student).max()), int(entries.opportunity().max()) + 1


def _design(
    planned: Planned,
    model: Model,
    rule: Rule,
    steps: Mapping[tuple[str, str], int],
    layer: Calibration | None = None,
) -> Design:
    """Rows with the same step and KCs form a group. The KCs' offsets come before the steps'.

    Given a layer, the features are summed under its weights into one input.
    """
    log, entries = planned.log, planned.entries
    predicted = planned.replay(model, rule).predicted
    if layer is None:
        values = inputs(log, entries, predicted)
    else:
        effects = Effects.of(log, entries, predicted, layer).before_rows(log, entries)
        values = np.array([np.ones(len(log)), log_odds(predicted, SUREST), effects], np.float32)
    items = log.items()
    item, kcs, group = pairs(items.codes, log.kcs.codes)
    sets = Coded(kcs, log.kcs.values).tolist()
    widths, groups = np.array(list(map(len, sets))), np.arange(len(sets))
    of_step = np.array([steps[problem.id, step] for problem, step in items.values])
    of_kc = np.array([entries.code[kc] for names in sets for kc in names])
    shares = Shares(
        group=narrowed(np.concatenate([groups.repeat(widths), groups])),
        offset=narrowed(np.concatenate([of_kc, len(entries.kcs) + of_step[item]])),
        share=np.concatenate([(1 / widths).repeat(widths), np.ones(len(sets))]),
        groups=len(sets),
        offsets=len(entries.kcs) + len(steps),
    )
    return Design(values, log.correct, narrowed(group), shares)


def _moments(design: Design, numbers: Floats) -> list[Floats]:
    """For each offset, the sums of its rows' variances and residuals, and the squares of both."""
    chance = design.chances(numbers)
    variance, residual = chance * (1 - chance), design.correct - chance
    return list(map(design.by_offset, [variance, residual, variance**2, residual**2]))


def _step_variance(
    variance: Floats, residual: Floats, variance_squares: Floats, residual_squares: Floats
) -> float:
    """How much steps differ in log-odds, from how alike two residuals on the same step are."""
    weight = (variance + 1) ** -2  # So that a few much-used steps do not speak for all.
    alike = weight @ (residual**2 - residual_squares)
    expected = weight @ (variance**2 - variance_squares)
    return float(np.clip(alike / (expected + 1e-3), *_STEP_VARIANCES))


def _steps(log: Log) -> set[tuple[str, str]]:
    return {(problem.id, step) for problem, step in log.items().values}


def _named(weights: Floats) -> dict[str, float]:
    return dict(zip(INPUTS, _rounded(weights), strict=True))


def _rounded(numbers: Floats) -> list[float]:
    return list((numbers.round(6) + 0.0).tolist())  # Adding 0.0 turns -0.0 into 0.0.
