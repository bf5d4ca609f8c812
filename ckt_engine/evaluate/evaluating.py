"""Scoring a model on a log: each step once, before its outcome is seen."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from ckt_engine.declarations import calibration_for, rule_for, rule_name
from ckt_engine.evaluate.scores import Scores
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards, sharded
from ckt_engine.model import Model
from ckt_engine.notebook import notebook_html
from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.replay import Planned
from ckt_engine.replay.calibrated import offsets
from ckt_engine.replay.entries import Entries
from ckt_engine.rules import Rule


class Forecasts(NamedTuple):
    """A value for each step. `calibrated` is NaN where there is no calibration layer."""

    correct: Flags
    multi_kc: Flags
    tracer: Floats
    calibrated: Floats
    unseen_kc: Flags
    unseen_step: Flags
    mastered: Flags
    three_in_a_row: Flags

    @classmethod
    def of(cls, log: Log, model: Model, rule: Rule) -> Self:
        replay, calibration = Planned.of(log).replay(model, rule), calibration_for(model, rule)
        entries = replay.entries
        unlisted = [any(kc not in model.kcs for kc in kcs) for kcs in log.kcs.values]
        unseen = np.isnan(offsets(log, calibration)) if calibration else np.zeros(len(log), bool)
        return cls(
            correct=log.correct,
            multi_kc=log.widths > 1,
            tracer=replay.predicted,
            calibrated=replay.calibrated if calibration else np.full(len(log), np.nan),
            unseen_kc=np.array(unlisted, bool)[log.kcs.codes],
            unseen_step=unseen,
            mastered=entries.on_all(replay.mastered_at(entries.previous, entries.kc)),
            three_in_a_row=entries.on_all(_after_three_right(log, entries)),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@attrs.frozen
class Accuracy:
    """Scores on some steps. `calibrated` is None if the model has no layer for the rule."""

    steps: int
    tracer: Scores
    calibrated: Scores | None

    @classmethod
    def of(cls, forecasts: Forecasts, rows: Flags | slice) -> Self:
        correct, calibrated = forecasts.correct[rows], forecasts.calibrated[rows]
        return cls(
            len(correct),
            Scores.of(forecasts.tracer[rows], correct),
            None if np.isnan(calibrated[0]) else Scores.of(calibrated, correct),
        )


@attrs.frozen
class Certified:
    """The share of all steps that came with their KCs already mastered, and how many of those
    were right; None if there were none."""

    share: float
    success: float | None

    @staticmethod
    def figures(steps: Flags, correct: Flags) -> tuple[float, float | None]:
        return float(steps.mean()), float(correct[steps].mean()) if steps.any() else None


@attrs.frozen
class Mastery(Certified):
    """The same by the model's account, and by that of three right answers in a row on each KC."""

    three_in_a_row: Certified

    @classmethod
    def of(cls, forecasts: Forecasts) -> Self:
        rival = Certified(*cls.figures(forecasts.three_in_a_row, forecasts.correct))
        return cls(*cls.figures(forecasts.mastered, forecasts.correct), rival)


@attrs.frozen
class Evaluation:
    """Scores on all steps and, if there are any, on those with several KCs.

    Attributes:
        fallbacks: Steps with a KC on the model's default parameters (`default_kc`), and steps
            for which the calibration layer has no offset of their own (`unseen_step`).
    """

    rule: str
    steps: int
    tracer: Scores
    calibrated: Scores | None
    multi_kc: Accuracy | None
    mastery: Mastery
    fallbacks: dict[str, int]
    skipped: dict[str, int]

    @classmethod
    def of(cls, forecasts: Forecasts, rule: str, skipped: dict[str, int]) -> Self:
        overall, multi_kc = Accuracy.of(forecasts, slice(None)), forecasts.multi_kc
        return cls(
            rule=rule,
            steps=overall.steps,
            tracer=overall.tracer,
            calibrated=overall.calibrated,
            multi_kc=Accuracy.of(forecasts, multi_kc) if multi_kc.any() else None,
            mastery=Mastery.of(forecasts),
            fallbacks={
                "default_kc": int(forecasts.unseen_kc.sum()),
                "unseen_step": int(forecasts.unseen_step.sum()),
            },
            skipped=skipped,
        )

    def to_dict(self) -> dict[str, Any]:
        return attrs.asdict(self)

    def records(self) -> list[dict[str, Any]]:
        """A plain record for each scope (`all`, `multi_kc`) and predictor that has scores."""
        return [
            {"scope": scope, "predictor": predictor, "steps": found.steps}
            | {"auc": scores.auc, "rmse": scores.rmse, "log_loss": scores.log_loss}
            for scope, found in (("all", self), ("multi_kc", self.multi_kc))
            if found
            for predictor, scores in (("tracer", found.tracer), ("calibrated", found.calibrated))
            if scores
        ]

    def _repr_html_(self) -> str:
        return notebook_html([f"Scores under the {self.rule} rule."], {"records()": self.records()})


def evaluate(log: Log | Shards[Log], model: Model, rule: Rule | None = None) -> Evaluation:
    """Score the model's predictions. For an honest figure, use students new to it."""
    rule = rule_for(model, rule)
    shards, census = sharded(log, model)
    forecasts = Forecasts.joined(shards.gather(partial(Forecasts.of, model=model, rule=rule)))
    return Evaluation.of(forecasts, rule_name(rule), census.skipped)


def _after_three_right(log: Log, entries: Entries) -> Flags:
    """For each entry, whether the student's last three answers on its KC were right."""
    right, run = log.correct[entries.row], np.ones(len(entries), bool)
    for _ in range(3):
        run = entries.before(run & right, False)
    return run
