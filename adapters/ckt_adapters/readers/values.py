"""What a cell means. Each function raises InputError; its caller adds the file and line."""

import json
import math
import re
from collections.abc import Callable, Iterable
from hashlib import blake2b

from ckt_adapters.writers import KC_SEPARATOR
from ckt_engine.errors import InputError, shown
from ckt_engine.live.validation import MAX_KCS_PER_STEP
from ckt_engine.log.rows import FIRST, LATER, RIGHT, UNGRADED, UNSTATED, WRONG

MISSING = frozenset(["", ".", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "<na>"])
"""Ways to write that there is no outcome, number or time. As names, these are names like any."""

# Spreadsheets write TRUE and FALSE in their user's language.
_RIGHT = (
    "correct right ok true t yes y pass passed success wahr vrai verdadero verdadeiro vero waar"
)
_WRONG = "incorrect wrong error bug false f no n fail failed failure falsch faux falso onwaar"
_OUTCOMES = {
    **dict.fromkeys(_RIGHT.split(), RIGHT),
    **dict.fromkeys(_WRONG.split(), WRONG),
    **dict.fromkeys([*MISSING, "unknown", "ungraded", "study"], UNGRADED),
}

_DECIMAL = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,' \xa0\u202f])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?", re.ASCII)
_UNCLEAR = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_NUMBER_LIST = re.compile(r"\[\s*+[0-9][0-9,\s]*+\]")
_PYTHON_LIST = re.compile(r"\[(\s*+'[^'\\]*+'\s*+,?)*+\]")


def readable(text: str) -> str:
    """The text, unless it holds bytes that the encoding could not read."""
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        raise InputError(
            f"{shown(text)} has bytes that are not valid in the file's encoding, UTF-8 unless "
            "told; name the right one with --encoding, such as --encoding cp1252"
        )
    return text


def number(cell: str) -> float | None:
    """A number with a decimal point or comma; NaN if it is missing, None if it is no number."""
    text = cell.strip()
    if _DECIMAL.fullmatch(text):
        value = float(text.replace(",", "."))
    elif grouped := _GROUPED.fullmatch(text):
        value = float(text.replace(grouped[1], "").replace(",", "."))
    else:
        return math.nan if text.lower() in MISSING else None
    return value if math.isfinite(value) else None


def position(cell: str) -> float:
    value = number(cell)
    if value is None:
        raise InputError(f"the order must be a number, not {shown(readable(cell))}")
    if _UNCLEAR.fullmatch(cell.strip()):
        raise InputError(
            f"the order {shown(cell)} could be a fraction or thousands; save it as plain digits"
        )
    return value


def duration(cell: str) -> float:
    value = number(cell)
    if value is None:
        raise InputError(f"a duration must be a number of seconds, not {shown(readable(cell))}")
    return value if 0 <= value < 1e9 else math.nan


def view(name: str, blank: int) -> int:
    """Views are only ever compared, so a number that is the same in every process can stand in."""
    if name.isascii() and name.isdigit() and len(name) <= 18 and name == str(int(name)):
        return int(name)
    digest = blake2b(name.encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 2 | 1 << 62 if name else blank


def attempt(cell: str) -> int:
    value = number(cell)
    if value is None or value < 1 or value % 1 > 0:
        raise InputError(
            f"the attempt must be a whole number from 1, not {shown(readable(cell))}; "
            "pass --column attempt= to ignore the column"
        )
    return UNSTATED if math.isnan(value) else FIRST if value == 1 else LATER


def outcome(cell: str, pass_mark: float | None, otherwise: int | None = None) -> int:
    """RIGHT, WRONG or UNGRADED. A word that is not known gives `otherwise`, or else an error."""
    word = readable(cell).strip().lower()
    if word in _OUTCOMES:
        return _OUTCOMES[word]
    if "hint" in word or "help" in word:
        return WRONG
    if (score := number(word)) is not None:
        return graded(score, pass_mark)
    if otherwise is None:
        raise InputError(
            f"cannot read the outcome {shown(cell)}; write 1 or 0, true or false, "
            "or correct, incorrect or hint"
        )
    return otherwise


def graded(score: float, pass_mark: float | None) -> int:
    if pass_mark is None and score not in (0, 1):
        raise InputError(
            f"the score {score:g} is neither 0 nor 1; "
            "give the lowest score that counts as right with --pass-mark"
        )
    return RIGHT if score >= (1 if pass_mark is None else pass_mark) else WRONG


def kcs(cells: Iterable[str], separator: str | None, text: Callable[[str], str]) -> tuple[str, ...]:
    """The KCs in some cells, sorted. A cell joins them with the separator, or is a JSON list."""
    names: set[str] = set()
    for cell in map(readable, cells):
        listed = _listed(cell.strip())
        names.update(map(text, cell.split(separator or KC_SEPARATOR)) if listed is None else listed)
    names.discard("")
    if len(names) > MAX_KCS_PER_STEP:
        raise InputError(f"a step may have at most {MAX_KCS_PER_STEP} KCs, not {len(names):,}")
    return tuple(sorted(names))


def _listed(cell: str) -> list[str] | None:
    if not cell.startswith("["):
        return None
    if _PYTHON_LIST.fullmatch(cell):  # As pandas saves a column of lists.
        return cell.split("'")[1::2]
    if _NUMBER_LIST.fullmatch(cell):
        return re.findall("[0-9]+", cell)
    if not re.match(r'\[\s*"', cell):
        return None
    try:
        names = json.loads(cell)
    except (ValueError, RecursionError):
        return None
    return list(map(readable, names)) if set(map(type, names)) == {str} else None
