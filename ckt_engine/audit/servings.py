"""The audit's definitions: which servings were unnecessary, and which errors were relapses."""

from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np

from ckt_engine.log import Log
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Flags, offsets, pairs, spans
from ckt_engine.replay import Planned, Replay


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
        listed = [_listed_kcs(model, *problem) for problem in log.problem.values]
        kcs = sorted({*log.kc_names, *more_kcs}.union(*listed))
        planned = Planned.of(log, kcs)
        entries = planned.entries
        first_row = np.full(log.servings, len(log), np.int32)
        np.minimum.at(first_row, log.serving, np.arange(len(log), dtype=np.int32))

        code = {kc: at for at, kc in enumerate(kcs)}
        members = np.array([code[kc] for kcs in listed for kc in kcs], np.int32)
        sizes = np.array(list(map(len, listed)), np.int32)
        problem = log.problem.codes[first_row]
        extra_kc = members[spans(offsets(sizes)[problem], sizes[problem])]
        extra_serving = np.repeat(np.arange(log.servings, dtype=np.int32), sizes[problem])
        kc, serving, _ = pairs(
            np.concatenate([entries.kc, extra_kc]),
            np.concatenate([log.serving[entries.row], extra_serving]),
        )
        return cls(planned, first_row, serving, kc, entries.latest(kc, first_row[serving]))

    def unmet(self, replay: Replay, threshold: float | None = None) -> Flags:
        """For each need, whether its KC was unmastered just before the serving."""
        return ~replay.mastered_at(self.entry, self.kc, threshold)

    def unnecessary(self, replay: Replay, threshold: float | None = None) -> Flags:
        """For each serving, whether all its KCs were mastered just before its first step."""
        unnecessary = np.ones(len(self.first_row), bool)
        unnecessary[self.serving[self.unmet(replay, threshold)]] = False
        return unnecessary


def blame_caused(unnecessary: dict[str, Flags]) -> Flags:
    """Servings that only equal blame made look necessary."""
    return unnecessary["conjunctive"] & ~unnecessary["standard"]


def shared_errors(planned: Planned) -> Flags:
    """For each entry, whether it is an error on a step with several KCs."""
    return (~planned.log.correct & (planned.log.widths > 1))[planned.entries.row]


def relapses(planned: Planned, replay: Replay) -> Codes:
    """The entries at which a KC lost mastery through an error on a step with several KCs."""
    errors = np.flatnonzero(shared_errors(planned))
    kc, previous = planned.entries.kc[errors], planned.entries.previous[errors]
    return errors[replay.mastered_at(previous, kc) & ~replay.mastered_at(errors, kc)]


def _listed_kcs(model: Model, problem: str, unit: str | None) -> set[str]:
    listed = model.listed_as(problem, unit)
    return set().union(*model.problems[listed].values()) if listed else set()
