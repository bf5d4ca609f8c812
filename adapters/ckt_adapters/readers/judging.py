"""What the header did not settle: the one place that judges a log by its rows.

There are three answers: use what the rows show, ignore it, or stop and ask. `_holds` gives them,
and it asks all the way between the first two, so that a few rows cannot change a reading unseen.
"""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

import attrs
import numpy as np

from ckt_adapters.readers import header, times, values
from ckt_adapters.readers.columns import Ids, Numbers
from ckt_adapters.readers.header import Roles
from ckt_adapters.readers.reading import Reading, ReadOptions
from ckt_adapters.readers.tables import Batch, Table, error_at
from ckt_engine.errors import LogError, shown
from ckt_engine.log import Coded, Rows
from ckt_engine.log.assemble import merged, repeats
from ckt_engine.log.order import blocks, ordering
from ckt_engine.log.rows import LATER, UNSTATED, WRONG
from ckt_engine.log.shards import Shards
from ckt_engine.numeric.arrays import Codes, Flags, Floats, first_alike, place_in_run, run_starts

FEW = 10
"""Rows. Fewer than this settle nothing once some other row contradicts them."""

_MOST_COLUMNS = 200
_SAMPLE, _SLOTS = slice(2**16), 2**19 - 1
_SMALL = "holds small numbers that may be durations, but may also be the times of the answers"

# These match a title's words, in lower case with spaces between.
_ANSWER = "answer|response|attempt|submission|interaction|action|transaction|record|event|log|tx"
_PERIOD = r"^(session|sitting|week|day|round|wave|occasion|visit|lesson(?= n))( no| nr| num\w*)?$"
_PLACE = r"(question|problem|item) (index|idx|no|num\w*)$"
_KCS = r"(kc|skill|concept|knowledge component)s?"
_RANK = r"\d+( st| nd| rd| th)?|first|second(ary)?|third|primary|main|other|additional|extra"
_TITLES = {
    "event_id": rf"(^|\b({_ANSWER})) ?(id|[ug]uid|key)$|^(answer|response) (no|nr|num\w*)$",
    "more_kcs": rf"^(({_RANK}) {_KCS}|{_KCS} ({_RANK}))( id| name)?$|^{_KCS} (id|name) \d+$",
    "attempt": r"attempt|\b(re)?tr(y|ies)\b|submission",
    "scaffold": r"^(?!.*\b(count|n|num\w*|total)\b).*scaffold|\b(type|kind)$",
    "original": r"^(is )?(original|main)( problem| question)?$",
    "order": r"^(?!(skill|kc|user|student|attempt) (index|idx|n))((.* )?(order|seq|sequence|row"
    r"|position|index|idx|trial|turn|session|time ?(stamp|step))( id| no| num\w*)?"
    rf"|(\w+ )?({_ANSWER}) ?(id|no|nr|num\w*)|id)$|{_PERIOD}|{_PLACE}",
}
_OF_THE_ANSWER = (
    r"answer|submi|respon|attempt|event|action|server|client|\blog\b|logged|stamp|occur|review"
    r"|^when$|^(time ?|date ?)?(start|end|done|creat|finish|complet)"
)
_OF_SOMETHING_ELSE = re.compile(
    r"due|deadline|birth|\bdob\b|expir|releas|publish|enrol|regist|join|export"
    r"|\b(sign|prev|next|last)"
)
_CLOCK = r"^(?!.*(taken|spent|elapsed|duration|total|response)).*(time|clock|uhr|heure|hora)"


def _holds(signs: int, against: int, tolerance: float, plain: bool, question: str) -> bool:
    """Whether the rows show something. If they leave a doubt, reading stops with the question.

    Args:
        signs, against: The rows that speak for it, and those that contradict it.
        tolerance: The contradictions to forgive for each sign beyond the first few.
        plain: False if the signs could also have another cause.
    """
    if signs <= 0 or against >= FEW + 2 * tolerance * signs:
        return False
    if plain and against <= tolerance * max(signs - FEW, 0):
        return True
    raise LogError(question)


def _asking(source: str, doubt: str, if_so: str, if_not: str = "") -> str:
    """A question, with the option for each answer. One flag alone takes yes or no."""
    if_so, if_not = (if_so, if_not) if if_not else (f"{if_so} yes", f"{if_so} no")
    return f"{source}: {doubt}; if so, pass {if_so}, and if not, {if_not}"


def _about(table: Table, at: int, doubt: str, role: str, if_not: str = "") -> str:
    title = table.header[at][:100]
    if_so, ignore = f"--column {shlex.quote(f'{role}={title}')}", f"--ignore {shlex.quote(title)}"
    return _asking(table.source, f"the column {shown(title)} {doubt}", if_so, if_not or ignore)


class Suspects:
    """The columns of one table that have no role by name, yet may change what its rows mean.

    They are gathered beside the others, and then `judged`. A column that is used joins `roles`.

    Attributes:
        dated: The columns whose cells are dates, whatever their titles.
        manner: What was decided about the times, for people.
    """

    def __init__(
        self, table: Table, roles: Roles, taken: set[int], options: ReadOptions, exact: bool
    ) -> None:
        self._table, self._roles, self._options = table, roles, options
        titles = enumerate(() if options.as_is else table.header[:_MOST_COLUMNS])
        self._words = {at: header.words(title) for at, title in titles}
        self._free = [at for at in self._words if at not in taken and at not in roles.values()]
        self._watched: dict[tuple[str, int], Ids | Numbers | times.Times] = {}
        self._blank: list[int] = []
        self._judges = not (exact or options.as_is)
        self.dated: list[int] = []
        self.manner: list[str] = []
        if (first := table.peek()) and not (exact and "time" in roles):
            self._watch_times(first)
        if first and self._judges:
            self._watch_titles(first)

    def _watch_times(self, first: Batch) -> None:
        """Take the answers' time if some title gives it, and watch the dates that might be it."""
        roles, words, cells = self._roles, self._words, partial(_sample, first)
        self._blank = self._free
        self._look_for_dates(first)
        if "time" in self._options.columns or self._options.as_is:
            return
        dated = [at for at in self.dated if not _OF_SOMETHING_ELSE.search(words[at])]
        own = [at for at in dated if re.search(_OF_THE_ANSWER, words[at])]
        days = [roles["date"]] if "date" in roles else own[:1] or dated
        clocks = [at for at in self._free if re.search(_CLOCK, words[at])]
        clocks = [at for at in clocks if times.are_times_of_day(cells(at))]
        if "time" in roles:
            if days and any(map(times.is_small, cells(roles["time"])[:1])):
                if_not = "--column " + shlex.quote(f"time={self._table.header[days[0]]}")
                raise LogError(_about(self._table, roles["time"], _SMALL, "time", if_not))
        elif own and (times.has_clock(cells(own[0])[0]) or not (clocks or "date" in roles)):
            roles["time"] = own[0]
        elif clocks and len(days) == 1 and not any(map(times.has_clock, cells(days[0]))):
            roles["date"], roles["time"] = days[0], clocks[0]
        time = roles.get("time", roles.get("date"))
        # Times that mostly differ leave nothing for another column to order.
        if time is None or 2 * len(set(first.column(time))) <= len(first.lines):
            for at in (at for at in dated if at not in roles.values()):
                self._watched["time", at] = times.Times(self._table, at, {}, self._options)

    def _watch_titles(self, first: Batch) -> None:
        """Watch the columns whose titles suggest a role that no column has."""
        settled = {*self._roles, *self._options.columns}
        if self._options.scaffolding or settled & {"scaffold", "original"}:
            settled |= {"scaffold", "original"}
        if "ties" in settled:
            settled.add("order")
        if "kcs" not in self._roles or self._options.kc_model:
            settled.add("more_kcs")
        for role in (role for role in _TITLES if role not in settled):
            for at, words in self._words.items():
                is_open = at in self._free or (role, at) == ("event_id", self._roles.get("order"))
                if is_open and at not in self.dated and re.search(_TITLES[role], words):
                    self._watched[role, at] = self._gatherer(role, at, _sample(first, at))

    def _gatherer(self, role: str, at: int, cells: list[str]) -> Ids | Numbers:
        # Numbers are far quicker to gather than text, as long as a float holds them exactly.
        are_digits = re.fullmatch(r"((0|[1-9]\d{0,13})\b,?)+", ",".join(cells))
        if role == "more_kcs" or (role == "event_id" and not are_digits):
            return Ids(self._table, at)
        return Numbers(self._table, at, values.scaffold if role == "scaffold" else values.count)

    def add(self, batch: Batch) -> None:
        self._look_for_dates(batch)
        for key, column in list(self._watched.items()):
            try:
                column.add(batch)
            except LogError:  # A cell has shown that the column is something else.
                del self._watched[key]

    def _look_for_dates(self, batch: Batch) -> None:
        """A column is known by its first cells, however far down they are."""
        samples = {at: _sample(batch, at) for at in self._blank}
        self._blank = [at for at, cells in samples.items() if not cells]
        self.dated += [at for at in samples if times.are_dates(samples[at], self._words[at])]

    def judged(self, rows: Rows, attempts: Floats | None) -> Rows:
        """The rows, once their ties and attempts are settled and each watched column is judged."""
        options, roles = self._options, self._roles
        newest_first = options.newest_first
        if self._judges and "ties" not in options.columns:
            if self._order_breaks_ties(rows):
                roles["ties"] = roles.pop("order")
                rows = attrs.evolve(rows, order=None, tie_break=rows.order)
            elif newest_first is None:
                newest_first = self._is_newest_first(rows)
        if newest_first and rows.tie_break is None:
            self.manner.append("the newest first")
            rows = attrs.evolve(rows, tie_break=-rows.line.astype(np.float64))
        if attempts is not None:
            rows = self._titled_attempts(rows, roles["attempt"], attempts)
        return self._with_suspects(rows)

    def _with_suspects(self, rows: Rows) -> Rows:
        for (role, at), column in self._watched.items():
            if isinstance(column, times.Times):
                rows = self._time(rows, at, column)
            elif role == "order":
                self._order(rows, at, column.array())
            elif role == "more_kcs":
                self._more_kcs(at, column.array())
            elif role in ("scaffold", "original"):
                self._scaffolding(role, at, column.array())
            elif role not in self._roles:
                judge = self._attempts if role == "attempt" else self._event_ids
                rows = judge(rows, at, column.array())
        for at in self.dated if rows.time is None and "time" not in self._options.columns else ():
            if not _OF_SOMETHING_ELSE.search(self._words[at]):
                raise LogError(_about(self._table, at, "may say when answers were given", "time"))
        return rows

    def _time(self, rows: Rows, at: int, column: times.Times) -> Rows:
        """Dates that go forward with the rows are their time, unless they have one."""
        try:
            time, day_first = column.readings(rows.line)
        except LogError:  # They stay among the dates that are not used.
            return rows
        answers, tied = _ties(rows)
        waits = np.diff(time[answers])[tied[1:]]
        if (waits < 0).any():
            doubt = "may say when answers were given, which would reorder them"
            raise LogError(_about(self._table, at, doubt, "time"))
        if rows.time is not None or not (waits > 0).any():
            return rows
        self._roles["time"] = at
        return attrs.evolve(rows, time=time, day_first_time=day_first)

    def _order(self, rows: Rows, at: int, numbers: Floats) -> None:
        """Ask about numbers that would reorder answers which nothing else tells apart."""
        (answers, tied), words = _ties(rows), self._words[at]
        if not (earlier := tied[1:] & (np.diff(numbers[answers]) < 0)).any():
            return
        # A question's number may be only its name, unless the file is known to be out of order.
        moved = (np.diff(answers) < 0) & (np.diff(rows.student.codes[answers]) == 0)
        # An order seldom repeats among the rows that it orders, as the id of a class would.
        distinct = _are_first(np.cumsum(~tied), numbers[answers]).mean() >= 0.6
        is_name = re.search(_PLACE, words) and not moved.any()
        if re.search(_PERIOD, words) or (distinct and not is_name):
            line = rows.line[answers[earlier.argmax() + 1]]
            doubt = f"may give the order of the answers, which would move line {line} up"
            raise LogError(_about(self._table, at, doubt, "order" if rows.time is None else "ties"))

    def _more_kcs(self, at: int, cells: np.ndarray) -> None:
        if not values.MISSING.issuperset(map(str.lower, set(cells.tolist()))):
            first, other = (self._table.header[each] for each in (self._roles["kcs"], at))
            doubt = f"steps may need the KCs in {shown(other)} too"
            both, one = shlex.quote(f"kcs={first},{other}"), shlex.quote(first)
            question = _asking(self._table.source, doubt, f"--column {both}", f"--kc-model {one}")
            raise LogError(question)

    def _scaffolding(self, role: str, at: int, marks: Floats) -> None:
        least = 1 if re.search("scaffold|original|main", self._words[at]) else values.SAYS_SCAFFOLD
        if 0 < (marks >= least).sum() < len(marks):
            doubt = "may mark scaffolding questions, which follow an error and are left out"
            raise LogError(_about(self._table, at, doubt, role, "--scaffolding"))

    def _event_ids(self, rows: Rows, at: int, ids: np.ndarray) -> Rows:
        """An id is the answer's if the rows that share it agree in all but their KCs."""
        is_text = ids.dtype.kind == "T"
        named = np.flatnonzero((rows.outcome >= WRONG) & (ids != "" if is_text else ~np.isnan(ids)))
        keys = np.fromiter(map(hash, ids), np.int64, len(ids))[named] if is_text else ids[named]
        if np.diff(np.sort(keys)).all():
            return rows
        first = first_alike(rows.student.codes[named], keys)
        columns = rows.outcome, rows.problem.codes, rows.step.codes
        agree = np.all([column[named] == column[named[first]] for column in columns], axis=0)
        new_kcs = _are_first(first, rows.kcs.codes[named])
        signs, copies = (agree & new_kcs & ~_are_first(first)).sum(), (agree & ~new_kcs).sum()
        question = _about(self._table, at, "may join the rows of one answer", "event_id")
        plain = agree.all() and (not copies or signs >= FEW + copies)
        if not _holds(signs, (~agree).sum(), 0.02, plain, question):
            return rows
        self._roles["event_id"] = at
        texts = ids if is_text else np.where(np.isnan(ids), "", np.strings.mod("%.15g", ids))
        return attrs.evolve(rows, event_id=texts.astype("T"))

    def _titled_attempts(self, rows: Rows, at: int, numbers: Floats) -> Rows:
        """One 0 makes a column count from 0, so the other rows must bear that out."""
        first = values.first_attempt(self._table.header[at], numbers)
        in_doubt = self._judges and "attempt" not in self._options.columns and not first
        if in_doubt and np.nansum(numbers) and self._attempts(rows, at, numbers) is rows:
            doubt = "has a 0, so it may count attempts from 0 and not from 1"
            raise LogError(_about(self._table, at, doubt, "attempt"))
        return attrs.evolve(rows, attempt=values.attempts(numbers, first))

    def _attempts(self, rows: Rows, at: int, numbers: Floats) -> Rows:
        """Numbers count attempts if the later ones are at steps that have a first one too.

        A total of attempts has none. A drill's count of meetings has, but goes on after a success.
        """
        if (numbers == numbers[0]).all():
            return rows
        named = rows.problem.where(lambda problem: problem.name)
        counted = np.flatnonzero(named & ~np.isnan(numbers) & _are_answers(rows))
        step, failed = _steps(rows, counted), ~_solved(rows)[counted]
        question = _about(self._table, at, "may number the retries, which do not count", "attempt")
        usual = values.first_attempt(self._table.header[at], numbers)
        for base in dict.fromkeys([usual, 1]):  # One stray 0 must not hide a count from 1.
            later = numbers[counted] != base
            signs = np.isin(step[later], step[~later]).sum()
            after_errors = np.isin(step[later], step[~later & failed]).sum()
            plain = base == usual and after_errors >= 0.75 * signs
            if _holds(signs, later.sum() - signs, 0.1, plain, question):
                self._roles["attempt"] = at
                return attrs.evolve(rows, attempt=values.attempts(numbers, base))
        return rows

    def _order_breaks_ties(self, rows: Rows) -> bool:
        """Whether `order` is a place in a quiz or the like: it recurs, and goes back in time."""
        if rows.order is None or rows.time is None or np.isnan(rows.order).any():
            return False
        at = ordering(attrs.evolve(rows, time=None))
        student, waits = rows.student.codes[at], np.diff(rows.time[at])
        same, recurs = np.diff(student) == 0, np.diff(rows.order[at]) == 0
        afresh, back = same & recurs & (np.abs(waits) > 0), same & (waits < 0)
        if not afresh.any():
            return False
        who = student[1:]
        shows_it = np.isin(who, who[afresh]) & np.isin(who, who[back & ~recurs])
        doubt = "may start afresh in each sitting, and only break ties in time"
        question = _about(self._table, self._roles["order"], doubt, "ties", "--column ties=")
        plain = afresh.sum() > same.sum() / 20
        return _holds((afresh & shows_it).sum(), (back & ~shows_it).sum(), 0.1, plain, question)

    def _is_newest_first(self, rows: Rows) -> bool:
        """Whether the file runs back in time, and has ties, which then run backwards too."""
        if rows.time is None or rows.order is not None:
            return False
        at = np.argsort(student := rows.student.codes[_SAMPLE], kind="stable")
        waits = np.diff(rows.time[at])[np.diff(student[at]) == 0]
        falls, rises, options = (waits < 0).sum(), (waits > 0).sum(), self._options
        if (rows.time[at] >= times.EARLIEST_REAL_TIME).any():
            # A spreadsheet that sorts by days leaves its ties as they were.
            signs = falls - rises - FEW // 2 if 0 in waits and (waits % 86_400 > 0).any() else 0
            doubt = "the rows mostly run back in time, so those that share a time may too"
            question = _asking(self._table.source, doubt, "--newest-first")
            return _holds(signs, rises, 0.02, falls >= FEW, question)
        erratic = min(falls, rises) >= max(FEW, len(waits) / 3) and (np.diff(student) >= 0).all()
        stated = "time" in options.columns or options.time_unit
        if erratic and "time" in self._roles and not stated:
            raise LogError(_about(self._table, self._roles["time"], _SMALL, "time"))
        return False


def are_points(table: Table, at: int, scored: Coded[tuple[float, float]]) -> bool:
    """Whether scores, each beside its maximum, are points out of it and not shares already."""
    signs = scored.where(lambda pair: pair[0] > 1 or 0 < pair[0] == pair[1] < 1).sum()
    low = scored.where(lambda pair: 0 < pair[0] <= 1 < pair[1]).sum()
    over = scored.where(lambda pair: pair[0] > pair[1]).sum()
    question = _about(table, at, "may be what the scores are points out of", "maximum")
    return _holds(signs or 0 < low < FEW, over, 0.02, signs >= min(FEW, low), question)


def check_not_total(source: str, line: int, student: Coded[str], scores: Coded[float]) -> None:
    """Refuse a last row that is labelled as a total, or whose score is the sum of the others."""
    if (student.codes == student.codes[-1]).sum() > 1:
        return
    numbers = np.array(scores.values)[scores.codes]
    is_sum = numbers[:-1].max(initial=0) < numbers[-1] == numbers[:-1].sum() > 1
    if is_sum or values.TOTAL.fullmatch(student[-1]):
        raise error_at(source, line, f"{values.IS_TOTAL}, or pass --as-is if it is an answer")


def _sample(batch: Batch, at: int) -> list[str]:
    """A column's first few distinct cells that are not missing."""
    with suppress(LogError):  # A record may hold anything under an unused key.
        cells = dict.fromkeys(batch.coded(at).values if batch.coded else batch.column(at))
        return list(islice((c for c in cells if c.strip().lower() not in values.MISSING), 20))
    return ["neither a date nor a number"]


def _are_first(*columns: np.ndarray) -> Flags:
    return np.equal(first_alike(*columns), np.arange(len(columns[0])))


def _are_answers(rows: Rows) -> Flags:
    """The graded rows, and of those that share an event only the first."""
    if rows.event_id is None:
        return rows.outcome >= WRONG
    ids = np.fromiter(map(hash, rows.event_id), np.int64, len(rows))
    is_first: Flags = _are_first(rows.student.codes, ids) | (rows.event_id == "")
    return is_first & (rows.outcome >= WRONG)


def _ties(rows: Rows) -> tuple[Codes, Flags]:
    """The answers in order, and which are tied: by the student of the one before, and no later."""
    answers = ordering(rows)
    answers = answers[_are_answers(rows)[answers]]
    tied = ~run_starts(rows.student.codes[answers])
    if rows.time is not None:
        tied[1:] &= ~(np.diff(rows.time[answers]) > 0)
    return answers, tied


def _steps(rows: Rows, at: Codes, *more: np.ndarray | None) -> Codes:
    """A number for each of these rows, shared by those at one student's step in one view."""
    columns = rows.student.codes, rows.problem.codes, rows.step.codes, rows.view, *more
    return first_alike(*(column[at] for column in columns if column is not None))


def _solved(rows: Rows) -> Flags:
    """The rows with the best score. A student who has only passed may still try again."""
    solved = rows.full_marks(slice(None))
    return solved if rows.imperfect is None else solved & ~rows.imperfect


def with_habits(
    rows: Shards[Rows],
    source: str,
    options: ReadOptions,
    readings: Sequence[Reading],
    notes: list[str],
) -> tuple[Shards[Rows], bool]:
    """The answers, each once and with all its KCs; and whether repeats were taken as retries.

    These are judged from the whole log, in which each student's rows are together and in order.
    Stated ids say which rows are one answer. Ids that were only judged so leave it in doubt.
    """
    judges = not options.as_is and not any(reading.exact for reading in readings)
    by_ids = any(reading.ids_are_judged for reading in readings)
    count_twins = partial(_count_twins, despite_ids=by_ids)

    def counted(count: Callable[[Rows], Counter[str]], stated: bool | None) -> Counter[str]:
        return sum(rows.each(count), Counter()) if judges and stated is None else Counter()

    found = counted(partial(count_twins, twins=_same_kcs), options.duplicates)
    doubt = "rows that give the same answer at the same time may be duplicates"
    # A clock that runs by minutes cannot tell two answers apart.
    plain = not found["on the minute"] or found["seconds"] >= max(FEW, found["rows"] / 10)
    signs, question = found["seconds"] and found["agree"], _asking(source, doubt, "--duplicates")
    if options.duplicates or _holds(signs, found["differ"], 0.02, plain and not by_ids, question):
        rows = rows.map(partial(_joined, twins=_same_kcs))

    found = counted(partial(count_twins, twins=_other_kcs), options.row_per_kc)
    doubt = "rows that differ only in their KCs may be one answer"
    # Without a problem and a time, a few rows may agree by chance.
    signs = found["agree"] - min(found["undated"], FEW // 2)
    plain = not found["undated"] or (found["agree"] >= FEW and 0 < found["right"] < found["agree"])
    question = _asking(source, doubt, "--row-per-kc")
    if options.row_per_kc or _holds(signs, found["differ"], 0.02, plain and not by_ids, question):
        rows = rows.map(partial(_joined, twins=_other_kcs))
    elif found["agree"] and not (found["differ"] or by_ids):
        notes.append(f"{doubt}; they count apart unless you pass --row-per-kc yes")

    found = counted(_count_repeats, options.resubmissions)
    doubt = "repeats of a problem after an error may be resubmissions, which do not count"
    # A problem that only comes back later may have been served again. And where full marks are
    # rare, it shows nothing that they are not repeated.
    plain = not found["later"] or found["at once"] >= FEW + found["later"] / 10
    plain &= found["successes"] >= found["errors"] // 20
    question = _asking(source, doubt, "--resubmissions")
    if options.resubmissions or _holds(found["at once"], found["solved"], 0.1, plain, question):
        return rows.map(_with_retries), True
    return rows, False


_Twins = Callable[[Rows], Iterator[tuple[Codes, Codes]]]
"""Gives some rows of each block of students, and for each the first that may be the same answer."""


def _share_a_time(rows: Rows) -> Flags:
    if rows.time is None:
        return np.zeros(len(rows), bool)
    starts = run_starts(rows.time.view(np.int64)) | run_starts(rows.student.codes)
    return ~(starts & np.roll(starts, -1)) & (rows.time >= times.EARLIEST_REAL_TIME)


def _in_blocks(rows: Rows, wanted: Flags) -> Iterator[Codes]:
    wanted = wanted & (rows.outcome >= WRONG)
    return (np.flatnonzero(wanted[block]) + block.start for block in blocks(rows.student))


def _same_kcs(rows: Rows) -> Iterator[tuple[Codes, Codes]]:
    """Rows that have one step, time and set of KCs."""
    for at in _in_blocks(rows, _share_a_time(rows)):
        yield at, at[_steps(rows, at, rows.attempt, rows.time, rows.kcs.codes)]


def _other_kcs(rows: Rows) -> Iterator[tuple[Codes, Codes]]:
    """Rows that differ only in their KCs. A step's nth row for each KC make one answer."""
    named = rows.problem.where(lambda problem: problem.name)
    if rows.time is not None and not named.all():  # A time to the second can stand in for a name.
        named |= _share_a_time(rows) & (rows.time % 60 > 0)
    for at in _in_blocks(rows, named):
        # A quick sieve, which lets through every row whose step has other KCs in another row.
        slot = (rows.problem.codes[at] * np.int64(7919) + rows.step.codes[at]) % _SLOTS
        kcs, latest = rows.kcs.codes[at], np.empty(_SLOTS, rows.kcs.codes.dtype)
        latest[slot] = kcs
        at = at[np.isin(slot, slot[latest[slot] != kcs])]
        moment = _steps(rows, at, rows.attempt, rows.time)
        same_kcs = first_alike(moment, rows.kcs.codes[at])
        together, turn = np.argsort(same_kcs, kind="stable"), np.empty(len(at), np.int64)
        turn[together] = place_in_run(run_starts(same_kcs[together]))
        yield at, at[first_alike(moment, turn)]


def _marks(rows: Rows, at: Codes) -> np.ndarray:
    return rows.outcome[at] + (0 if rows.score is None else np.nan_to_num(rows.score[at]))


def _count_twins(rows: Rows, twins: _Twins, despite_ids: bool) -> Counter[str]:
    count, named = Counter(rows=len(rows)), rows.problem.where(lambda problem: problem.name)
    for at, first in twins(rows) if rows.event_id is None or despite_ids else ():
        at, first = at[at != first], first[at != first]
        agree = _marks(rows, at) == _marks(rows, first)
        count.update(agree=agree.sum(), differ=(~agree).sum(), right=rows.outcome[at].sum())
        clocks = [when[at] == when[first] for when in (rows.time, rows.order) if when is not None]
        count["undated"] += (agree & ~(named[at] & np.any(clocks, axis=0))).sum()
        if rows.time is not None:
            count["on the minute"] += (rows.time[at] % 60 == 0).sum()
    if rows.time is not None and twins is _same_kcs:
        count["seconds"] = int(np.count_nonzero(rows.time / 60 > np.floor(rows.time / 60)))
    return count


def _joined(rows: Rows, twins: _Twins) -> Rows:
    first = np.arange(len(rows), dtype=np.int32)
    for at, twin in twins(rows):
        first[at] = at[first_alike(twin, _marks(rows, at))]
    return merged(rows, lambda _, block: first[block] - block.start)


def _repeats(rows: Rows) -> Iterator[tuple[Codes, Codes, Codes]]:
    """Each block's answers; and among them, those that repeat a step, and what each repeats."""
    for at in _in_blocks(rows, rows.problem.where(lambda problem: problem.name)):
        columns = rows.student, rows.problem, rows.step, rows.kcs
        yield at, *repeats(np.arange(len(at)), *(column.codes[at] for column in columns))


def _count_repeats(rows: Rows) -> Counter[str]:
    count, every = Counter[str](), _solved(rows)
    unmarked = rows.view is None and rows.attempt is None and not any(rows.step.values)
    for at, again, before in _repeats(rows) if unmarked else ():
        solved, at_once = every[at], again - before == 1
        count.update(successes=solved.sum(), errors=(~solved).sum(), solved=solved[before].sum())
        count["at once"] += (~solved[before] & at_once).sum()
        count["later"] += (~solved[before] & ~at_once).sum()
        if count["solved"] > max(1000 * FEW, count["at once"]):  # Plainly a drill.
            break
    return count


def _with_retries(rows: Rows) -> Rows:
    attempt = np.full(len(rows), UNSTATED, np.int8) if rows.attempt is None else rows.attempt.copy()
    solved = _solved(rows)
    for at, again, before in _repeats(rows):
        attempt[at[again[~solved[at[before]]]]] = LATER
    return attrs.evolve(rows, attempt=attempt)


def kc_separator(source: str, sets: Collection[tuple[str, ...]]) -> tuple[str | None, str | None]:
    """The mark that plainly joins several KCs in some names, and else one that only might."""
    names, maybe = {name for kcs in sets for name in kcs}, None
    unjoined = all(len(kcs) < 2 for kcs in sets)  # Else the log has its own way to join them.
    for mark in ";|~, _+/":
        # Cognitive Tutor's names hold semicolons and commas, within brackets.
        inside = re.compile(r"(?!\[[^][{};:]*\]$).{0,200}[\[({].{0,200}" + re.escape(mark))
        split = {name: values.split([name], mark) for name in names if mark in name}
        split = {name: kcs for name, kcs in split.items() if kcs[1:] and not inside.match(name)}
        orders, heads = Counter(split.values()), names | {n.split(mark)[0].strip() for n in split}
        made_up = {name for name, kcs in split.items() if names >= {*kcs} or orders[kcs] > 1}
        numbers = {name for name, kcs in split.items() if "".join(kcs).isdigit()}
        # A KC can stand anywhere, or alone. A heading, as in "Area, circle", only ever comes first.
        movers = heads & {part.strip() for name in split for part in name.split(mark)[1:]}
        loose = {name for name, kcs in split.items() if movers & {*kcs}}
        signs, is_prose = made_up | numbers, all(f"{mark} " in name for name in split)
        if mark in ";|~":  # Names seldom hold these.
            plain = len(signs) >= max(FEW // 2 if is_prose else 1, len({*split} - signs - loose))
            signs |= {*split} if unjoined and len(split) < FEW and not is_prose else set()
        elif mark == ",":
            lists = {name for name in split if name[0] + name[-1] == "[]"}  # As Spark prints them.
            signs, plain = signs | lists, lists == {*split}
        else:
            signs = numbers if mark == " " else numbers & made_up
            plain = mark == " " and numbers == {*split}
        if unjoined and mark in ";|~," and len(loose) > max(1, len(split) / 2):
            signs |= loose
        doubt = f"{shown(min(signs, default=''))} may be several KCs joined together"
        question = _asking(source, doubt, f"--kc-separator {mark!r}", "--kc-separator '~~'")
        if _holds(len(signs), 0, 0, plain and unjoined, question):
            return mark, None
        maybe = maybe or (mark if made_up and unjoined else None)
    return None, maybe
