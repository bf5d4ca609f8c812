"""The audit's definitions: which servings were unnecessary or skippable, and what a relapse is."""

from collections.abc import Collection, Hashable, Sequence
from typing import Self, TypeVar

import attrs
import numpy as np

from ckt_engine.log import Coded, Log, ProblemName
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Flags, Floats, offsets, pairs, spans
from ckt_engine.replay import Planned, Replay
from ckt_engine.replay.forecast import Step, forecast

T = TypeVar("T", bound=Hashable)


@attrs.frozen(eq=False)
class Servings:
    """A log's servings, and what each one *needs*: the KCs of its steps, logged or in the model.

    Attributes:
        first_row: For each serving.
        serving, kc: For each need.
        entry: For each need, the student's last entry on that KC before the serving, or -1.
    """

    planned: Planned
    first_row: Codes
    serving: Codes
    kc: Codes
    entry: Codes

    @classmethod
    def of(cls, log: Log, model: Model, more_kcs: Sequence[str] = ()) -> Self:
        listed = [
            {kc for step in _listed_steps(model, problem) for kc in step.kcs}
            for problem in log.problem.values
        ]
        kcs = sorted({*log.kc_names, *more_kcs}.union(*listed))
        planned = Planned.of(log, kcs)
        entries = planned.entries
        first_row = np.full(log.servings, len(log), np.int32)
        np.minimum.at(first_row, log.serving, np.arange(len(log), dtype=np.int32))

        extra_serving, extra = _unfolded(listed, log.problem.codes[first_row])
        extra_kc = np.array([entries.code[kc] for kc in extra.values], np.int32)[extra.codes]
        kc, serving, _ = pairs(
            np.concatenate([entries.kc, extra_kc]),
            np.concatenate([log.serving[entries.row], extra_serving]),
        )
        return cls(planned, first_row, serving, kc, entries.latest(kc, first_row[serving]))

    def unmet(self, replay: Replay) -> Flags:
        """For each need, whether its KC was unmastered just before the serving."""
        return ~replay.mastered_at(self.entry, self.kc)

    def proven(self, replay: Replay) -> Floats:
        """For each serving, the highest threshold at which all its KCs were mastered before it."""
        least = np.ones(len(self.first_row))
        np.minimum.at(least, self.serving, replay.proven_at(self.entry, self.kc))
        return least

    def unnecessary(self, replay: Replay) -> Flags:
        """For each serving, whether all its KCs were mastered just before its first step."""
        return self.proven(replay) >= replay.model.threshold

    def skippable(self, judged: Replay) -> Flags:
        """For each serving, whether it was unnecessary and each step was likely to be right.

        Every step is forecast from before the serving began, when it could still be skipped.
        """
        log, model, skippable = judged.log, judged.model, self.unnecessary(judged)
        rows = np.flatnonzero(skippable[log.serving])
        ids = log.problem.map(lambda problem: problem.id)
        steps = ids.beside(log.step).take(rows).beside(log.kcs.take(rows))
        logged = steps.map(lambda pair: Step(*pair[0], kcs=pair[1]))
        listed = [_listed_steps(model, problem) for problem in log.problem.values]
        chosen = np.flatnonzero(skippable)
        owner, more = _unfolded(listed, log.problem.codes[self.first_row[chosen]])
        for serving, asked in (log.serving[rows], logged), (chosen[owner], more):
            chances = forecast(judged, asked, self.first_row[serving])
            skippable[serving[chances < model.min_success]] = False
        return skippable


def blame_caused(unnecessary: dict[str, Flags]) -> Flags:
    """Servings that only equal blame made look necessary."""
    return unnecessary["conjunctive"] & ~unnecessary["standard"]


def shared_errors(log: Log) -> Flags:
    """For each row, whether it fell short of full marks on a step with several KCs."""
    short: Flags = ~log.correct if log.score is None else log.score < 1
    return short & (log.widths > 1)


def relapses(replay: Replay) -> Codes:
    """The entries at which a KC lost mastery through an error on a step with several KCs."""
    entries = replay.entries
    errors = np.flatnonzero(shared_errors(replay.log)[entries.row])
    kc, previous = entries.kc[errors], entries.previous[errors]
    return errors[replay.mastered_at(previous, kc) & ~replay.mastered_at(errors, kc)]


def _listed_steps(model: Model, problem: ProblemName) -> list[Step]:
    listed = model.listed_as(*problem)
    return [Step(problem.id, *step) for step in model.problems[listed].items()] if listed else []


def _unfolded(lists: Sequence[Collection[T]], chosen: Codes) -> tuple[Codes, Coded[T]]:
    """The members of the chosen lists, end to end, and the place in `chosen` that each is from."""
    members = Coded.of(member for one in lists for member in one)
    sizes = np.array(list(map(len, lists)), np.int32)
    owner = np.repeat(np.arange(len(chosen), dtype=np.int32), sizes[chosen])
    at = spans(offsets(sizes)[chosen], sizes[chosen])
    return owner, Coded(members.codes[at], members.values)
