"""The log that replay, audit and fit all work on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from ckt_engine.errors import LogError, UnknownIdError
from ckt_engine.log.coded import Coded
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
class Columns:
    """What a log shares with the rows that it is made from. A column that no row has is None.

    Attributes:
        source, line: Where each row came from, for messages.
        time: Unix seconds; NaN where unknown.
        learn: False for a placement answer, which teaches nothing.
        tags: Further columns, by name. The value is an empty string where a row has none.
        skipped: The number of rows read but not used, by reason.
    """

    student: Coded[str]
    problem: Coded[ProblemName]
    step: Coded[str]
    kcs: Coded[tuple[str, ...]]
    source: Coded[str]
    line: Codes
    time: Floats | None = None
    view: Codes | None = None
    score: Floats | None = None
    learn: Flags | None = None
    tags: Mapping[str, Coded[str]] = attrs.Factory(dict)
    skipped: Mapping[str, int] = attrs.Factory(dict)

    def __len__(self) -> int:
        return len(self.line)

    def place(self, row: int) -> str:
        return f"{self.source[row]}, line {self.line[row]}"

    def tag(self, name: str) -> Coded[str]:
        """A further column. A part of a log may have no row with it, and then it is all blank."""
        return self.tags[name] if name in self.tags else Coded.constant("", len(self))

    def take(self, rows: Codes | Flags | slice, skipped: Mapping[str, int] | None = None) -> Self:
        """These rows, with the given counts of skipped rows."""
        taken: dict[str, Any] = {
            name: column.take(rows) if isinstance(column, Coded) else column[rows]
            for name, column in self._columns().items()
        }
        tags = {name: tag.take(rows) for name, tag in self.tags.items()}
        return attrs.evolve(self, **taken, tags=tags, skipped=skipped or {})

    @classmethod
    def _joined(cls, parts: Sequence[Self], **others: Any) -> Self:
        """The parts end to end. They need not have the same optional columns."""
        each, joined = [(part, part._columns()) for part in parts], dict[str, Any]()
        for name in {name for _, own in each for name in own}:
            columns = [own[name] if name in own else part._blank(name) for part, own in each]
            coded = isinstance(columns[0], Coded)
            joined[name] = Coded.concatenate(columns) if coded else np.concatenate(columns)
        names = dict.fromkeys(name for part in parts for name in part.tags)
        tags = {name: Coded.concatenate([part.tag(name) for part in parts]) for name in names}
        return cls(**joined, tags=tags, **others)

    def _columns(self) -> dict[str, Any]:
        fields = attrs.asdict(self, recurse=False)
        return {name: x for name, x in fields.items() if isinstance(x, Coded | np.ndarray)}

    def _blank(self, name: str) -> Any:
        """What stands for an optional column in a part that lacks it."""
        return np.full(len(self), True if name == "learn" else np.nan)


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Log(Columns):
    """First attempts, a row each. A student's rows are adjacent, in the order they were answered.

    Each coded column lists only values that some row has.

    Attributes:
        kcs: Each step's KCs, sorted. Empty where the log names none, since a model may map the
            step: `mapped` settles that.
        serving: Numbers the servings from 0, with no gap. A serving has one student and one
            problem, and its rows need not be adjacent.
        seconds: For each serving, not each row: the time spent on it, retries included. NaN where
            that is unknown, and None if the log has no times.
        event_id: Empty where a row has none. Ids seldom repeat, so each row has a code of its own.
        view: A code for the view in which a repeat of the step would be a retry, the same in every
            file; negative where there is none.
        score: From 0 to 1, and `correct` says whether it passes. None if every answer is simply
            right or wrong.
        reading: How the log was read, as a line for people, and a further line for each doubt.
    """

    correct: Flags
    serving: Codes
    seconds: Floats | None = None
    event_id: Coded[str] | None = None
    reading: str = ""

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

    def items(self) -> Coded[tuple[ProblemName, str]]:
        """Each row's (problem, step)."""
        return self.problem.beside(self.step)

    def take(self, rows: Codes | Flags | slice, skipped: Mapping[str, int] | None = None) -> Self:
        """These rows, in the same order, with their servings numbered afresh."""
        log = Columns.take(attrs.evolve(self, seconds=None), rows, skipped)
        first = int(log.serving.min()) if len(log) else 0
        used, serving = distinct(log.serving - first)
        unbroken = len(used) and used[-1] < len(used)  # Then their seconds need not be copied.
        servings = slice(first, first + len(used)) if unbroken else used + first
        seconds = None if self.seconds is None else self.seconds[servings]
        return attrs.evolve(log, serving=serving, seconds=seconds)

    @staticmethod
    def concatenate(logs: Sequence["Log"]) -> "Log":
        """Parts of one log, which share no student, end to end. Ids and views are left behind."""
        firsts = accumulate((log.servings for log in logs), initial=0)
        parts = [
            attrs.evolve(log, serving=log.serving + np.int32(first), event_id=None, view=None)
            for log, first in zip(logs, firsts, strict=False)
        ]
        return Log._joined(parts)

    def _blank(self, name: str) -> Any:
        if name == "seconds":
            return np.full(self.servings, np.nan)
        return self.correct * 1.0 if name == "score" else super()._blank(name)

    def mapped(self, model: Model | None = None) -> "Log":
        """The log to trace: the model's KCs win over the log's, and steps with none are skipped."""
        log = attrs.evolve(self.spelled(model), kcs=self.kcs_under(model))
        if () not in log.kcs.values:
            return log
        has_kc = log.widths > 0
        dropped = len(log) - int(has_kc.sum())
        return log.take(has_kc, dict(Counter(log.skipped) + Counter({NO_KC: dropped})))

    def spelled(self, model: Model | None) -> "Log":
        """With each name as the model spells it, where Unicode has several ways."""
        if model is None or not (spellings := model.spellings):
            return self

        def own(name: str) -> str:
            return spellings.get(name, name)

        return attrs.evolve(
            self,
            problem=self.problem.map(
                lambda it: ProblemName(own(it.name), it.unit and own(it.unit))
            ),
            step=self.step.map(own),
            kcs=self.kcs.map(lambda kcs: tuple(sorted(map(own, kcs)))),
        )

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
        log = self.spelled(model)
        own = log.kcs.map(model.successors) if model and model.renamed else log.kcs
        own = Coded(own.codes.astype(np.int32, copy=False), own.values)
        if model is None or not model.problems:
            return own
        items = log.items()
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
