"""Finding the time of the answers among columns whose titles we do not know."""

import re
from collections.abc import Mapping

from ckt_adapters.readers import times, values
from ckt_adapters.readers.tables.table import Batch, Table
from ckt_engine.errors import InputError, LogError, listed, shown

# These match a title's words, in lower case with spaces between.
_TIME = re.compile(r"time|date|stamp|epoch|\b(at|on|ts|when|created|submitted|answered)$")
_OF_THE_ANSWER = re.compile(
    r"answer|submi|respon|attempt|event|action|server|client|\blog\b|logged|stamp|occur|^when$"
    r"|^(time ?|date ?)?(start|end|done|creat|finish|complet)"
)
_OF_SOMETHING_ELSE = re.compile(
    r"due|deadline|birth|\bdob\b|expir|releas|publish|enrol|regist|join|export"
    r"|\b(sign|prev|next|last)"
)
_COUNTED = re.compile(r"\bdate|stamp|^(day|week)$")
_CLOCK = re.compile(r"^(?!.*(taken|spent|elapsed|duration|total|response)).*(time|clock)")


def settle_time(
    table: Table, batch: Batch, at: dict[str, int], free: Mapping[int, str]
) -> list[int]:
    """Give `at` the answers' time, if it has none and some column plainly holds it.

    `free` has the words of each unused column's title. Those columns are returned which hold
    other times, and might order the answers more finely.
    """
    cells = {place: _first_cell(batch, place) for place in [*free, *at.values()]}
    dated = [place for place, words in free.items() if _is_dated(words, cells[place])]
    if "time" in at:
        others = [place for place in dated if not _is_small(cells[place])]
        others += [at["date"]] if "date" in at else []
        if others and _is_small(cells[at["time"]]):
            raise LogError(
                f"{table.source}: the column {shown(table.header[at['time']])} holds small "
                "numbers, which may be durations, and there is also "
                f"{listed([table.header[place] for place in others], 40)}; "
                "say which orders the answers with --column time=NAME"
            )
    else:
        own = [place for place in dated if _OF_THE_ANSWER.search(free[place])]
        clocks = [place for place, words in free.items() if _is_clock(words, cells[place])]
        days = [at["date"]] if "date" in at else own[:1] or dated
        if own and (":" in cells[own[0]] or not (clocks or "date" in at)):
            at["time"] = own[0]
        elif clocks and len(days) == 1 and ":" not in cells[days[0]]:
            at["date"], at["time"] = days[0], clocks[0]
    if "order" in at or ("time" in at and _is_fine(batch, at["time"])):
        return []
    return [place for place in dated if place not in at.values()]


def cells_of(batch: Batch, at: int) -> list[str]:
    """None of them, if they cannot be read: a record may hold anything under an unused key."""
    try:
        return batch.column(at)
    except LogError:
        return []


def _first_cell(batch: Batch, at: int) -> str:
    """The first that is not missing."""
    present = (cell for cell in cells_of(batch, at) if cell.strip().lower() not in values.MISSING)
    return next(present, "")


def _is_fine(batch: Batch, at: int) -> bool:
    """Whether the times tell answers apart, as dates or the starts of sessions do not."""
    return times.has_seconds(_first_cell(batch, at)) and (
        2 * len(set(batch.column(at))) > len(batch.lines)
    )


def _is_small(cell: str) -> bool:
    number = values.number(cell)
    return (
        number is not None and abs(number) < times.EARLIEST_REAL_TIME and not times.is_real(number)
    )


def _is_clock(words: str, cell: str) -> bool:
    """A time of day, and not a duration such as 00:00:35."""
    return bool(_CLOCK.search(words)) and times.is_clock(cell) and not re.match(r"\s*0+:", cell)


def _is_dated(words: str, cell: str) -> bool:
    if not cell or _OF_SOMETHING_ELSE.search(words):
        return False
    try:
        seconds, _, bare = times.seconds(cell)
    except InputError:
        return False
    if bare:
        return bool(_COUNTED.search(words) or (_TIME.search(words) and times.is_real(seconds)))
    return bool(_TIME.search(words) or re.search(r"\d:\d\d|(19|20)\d\d", cell))
