"""The log that replay, audit and fit all work on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import attrs
import numpy as np

from ckt_engine.errors import LogError, UnknownIdError
from ckt_engine.log.columns import Coded
from ckt_engine.model import Model, problem_id
from ckt_engine.numeric.arrays import Codes, Flags, Floats, distinct

NO_KC = "no KC"


class ProblemName(NamedTuple):
    """A problem's bare name, and its unit if the log has units."""

    name: str
    unit: str | None = None

    @property
    def id(self) -> str:
        return problem_id(self.name, self.unit)


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Log:
    """First attempts, a row each. A student's rows are adjacent, in the order they were answered.

    Each coded column lists only values that some row has.

    Attributes:
        kcs: Each step's KCs, sorted. Empty where the log names none, since a model may map the
            step: `mapped` settles that.
        serving: Numbers the servings from 0, with no gap. A serving has one student and one
            problem, and its rows need not be adjacent.
        seconds: For each serving, not each row: the time spent on it, retries included. NaN where
            that is unknown, and None if the log has no times.
        time: Unix seconds; NaN where unknown, and None if the log has no times.
        event_id: An empty string where a row has none, and None if the log has none. Ids seldom
            repeat, so each row has a code of its own.
        view: A code for the view in which a repeat of the step would be a retry, the same in every
            file; negative where there is none, and None if the log has no views.
        score: From 0 to 1, and `correct` says whether it passes. None if every answer is simply
            right or wrong.
        learn: False for a placement answer, which teaches nothing. None if there is none.
        tags: Further columns, by name. The value is an empty string where a row has none.
        source, line: Where each row came from, for messages.
        skipped: The number of rows read but not used, by reason.
        reading: How the log was read, as a line for people, and a further line for each doubt.
    """

    student: Coded[str]
    problem: Coded[ProblemName]
    step: Coded[str]
    kcs: Coded[tuple[str, ...]]
    correct: Flags
    serving: Codes
    source: Coded[str]
    line: Codes
    seconds: Floats | None = None
    time: Floats | None = None
    event_id: Coded[str] | None = None
    view: Codes | None = None
    score: Floats | None = None
    learn: Flags | None = None
    tags: Mapping[str, Coded[str]] = attrs.Factory(dict)
    skipped: Mapping[str, int] = attrs.Factory(dict)
    reading: str = ""

    def __len__(self) -> int:
        return len(self.correct)

    def __repr__(self) -> str:
        return f"<Log of {len(self):,} steps by {len(self.student.values):,} students>"

    @property
    def servings(self) -> int:
        return int(self.serving.max(initial=-1)) + 1

    @property
    def kc_names(self) -> list[str]:
        return sorted(set().union(*self.kcs.values))

    @property
    def widths(self) -> Codes:
        """The number of KCs on each row."""
        return np.array(list(map(len, self.kcs.values)), np.int16)[self.kcs.codes]

    @property
    def credit(self) -> Floats | Flags:
        """How much of a right answer each row is."""
        return self.correct if self.score is None else self.score

    def place(self, row: int) -> str:
        return f"{self.source[row]}, line {self.line[row]}"

    def items(self) -> Coded[tuple[ProblemName, str]]:
        """Each row's (problem, step)."""
        return self.problem.beside(self.step)

    def take(self, rows: Codes | Flags | slice, skipped: Mapping[str, int] | None = None) -> "Log":
        """These rows, in the same order, as a log with the given counts of skipped rows."""
        serving = self.serving[rows]
        first = int(serving.min()) if len(serving) else 0
        used, serving = distinct(serving - first)
        unbroken = len(used) and used[-1] < len(used)  # Then their seconds need not be copied.
        servings = slice(first, first + len(used)) if unbroken else used + first
        return Log(
            student=self.student.take(rows),
            problem=self.problem.take(rows),
            step=self.step.take(rows),
            kcs=self.kcs.take(rows),
            correct=self.correct[rows],
            serving=serving,
            source=self.source.take(rows),
            line=self.line[rows],
            seconds=None if self.seconds is None else self.seconds[servings],
            time=None if self.time is None else self.time[rows],
            event_id=None if self.event_id is None else self.event_id.take(rows),
            view=None if self.view is None else self.view[rows],
            score=None if self.score is None else self.score[rows],
            learn=None if self.learn is None else self.learn[rows],
            tags={name: tag.take(rows) for name, tag in self.tags.items()},
            skipped=skipped or {},
            reading=self.reading,
        )

    @staticmethod
    def concatenate(logs: Sequence["Log"]) -> "Log":
        """Parts of one log, which share no student, end to end. Ids and views are left behind."""

        def joined(columns: Sequence[Any], absent: float, sizes: Sequence[int] = ()) -> Any:
            if all(column is None for column in columns):
                return None
            both = zip(columns, sizes or map(len, logs), strict=True)
            return np.concatenate([np.full(size, absent) if x is None else x for x, size in both])

        servings, scored = [log.servings for log in logs], any(x.score is not None for x in logs)
        firsts = zip(logs, accumulate(servings, initial=0), strict=False)
        return Log(
            student=Coded.concatenate([log.student for log in logs]),
            problem=Coded.concatenate([log.problem for log in logs]),
            step=Coded.concatenate([log.step for log in logs]),
            kcs=Coded.concatenate([log.kcs for log in logs]),
            correct=np.concatenate([log.correct for log in logs]),
            serving=np.concatenate([log.serving + np.int32(first) for log, first in firsts]),
            source=Coded.concatenate([log.source for log in logs]),
            line=np.concatenate([log.line for log in logs]),
            seconds=joined([log.seconds for log in logs], np.nan, servings),
            time=joined([log.time for log in logs], np.nan),
            score=np.concatenate([log.credit for log in logs], dtype=float) if scored else None,
            learn=joined([log.learn for log in logs], True),
            tags={
                name: Coded.concatenate([log.tag(name) for log in logs])
                for name in {name for log in logs for name in log.tags}
            },
        )

    def tag(self, name: str) -> Coded[str]:
        """A further column. A part of a log may have no row with it, and then it is all blank."""
        return self.tags[name] if name in self.tags else Coded.constant("", len(self))

    def mapped(self, model: Model | None = None) -> "Log":
        """The log to trace: the model's KCs win over the log's, and steps with none are skipped."""
        log = attrs.evolve(self, kcs=self.kcs_under(model))
        if () not in log.kcs.values:
            return log
        has_kc = log.widths > 0
        dropped = len(log) - int(has_kc.sum())
        return log.take(has_kc, dict(Counter(log.skipped) + Counter({NO_KC: dropped})))

    def check_kcs(self, model: Model) -> None:
        """Raise, naming the row, if the model has no parameters for one of the log's KCs."""
        if model.default is not None or model.kcs.keys() >= set(self.kc_names):
            return
        for code, kcs in enumerate(self.kcs.values):
            try:
                for kc in kcs:
                    model.params(kc)
            except UnknownIdError as error:
                row = int(np.argmax(self.kcs.codes == code))
                raise UnknownIdError(f"{self.place(row)}: {error}") from None

    def kcs_under(self, model: Model | None) -> Coded[tuple[str, ...]]:
        """Each row's KCs: the model's where it maps the step, else the heirs of the log's."""
        own = self.kcs.map(model.successors) if model and model.renamed else self.kcs
        own = Coded(own.codes.astype(np.int32, copy=False), own.values)
        if model is None or not model.problems:
            return own
        items = self.items()
        sets = {kcs: code for code, kcs in enumerate(own.values)}
        mapped = np.full(len(items.values), -1, np.int32)
        for at, (problem, step) in enumerate(items.values):
            listed = model.listed_as(*problem)
            if listed is not None and (kcs := model.problems[listed].get(step)):
                mapped[at] = sets.setdefault(kcs, len(sets))
        codes = mapped[items.codes]
        np.copyto(codes, own.codes, where=codes < 0)
        return Coded(codes, list(sets)).take(slice(None))


def nothing_to_trace(skipped: Mapping[str, int]) -> LogError:
    """The error for a log in which no first attempt has a KC."""
    advice = ". Name the KCs in the log, or map its steps in the model" if NO_KC in skipped else ""
    return LogError(f"the log has no first attempt with a KC{by_reason(skipped)}{advice}")


def tally(skipped: Mapping[str, int]) -> str:
    """The counts of skipped rows, for a line on how a file was read."""
    return ", ".join(f"{rows:,} ({reason})" for reason, rows in skipped.items())


def by_reason(skipped: Mapping[str, int]) -> str:
    """The counts of skipped rows, to end a message with."""
    reasons = "; ".join(f"{reason}: {rows:,}" for reason, rows in skipped.items())
    return f" (rows skipped, by reason: {reasons})" if reasons else ""
