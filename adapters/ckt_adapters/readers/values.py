"""What a cell means. Each function raises InputError; its caller adds the file and line."""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from hashlib import blake2b

import numpy as np

from ckt_adapters.readers.tables.table import UNCALCULATED
from ckt_adapters.writers import KC_SEPARATOR, LIST_START
from ckt_engine.errors import InputError, shown
from ckt_engine.log.rows import FIRST, LATER, RIGHT, UNGRADED, UNSTATED, WRONG
from ckt_engine.numeric.arrays import Codes, Floats
from ckt_engine.validation import MAX_KCS_PER_STEP

MISSING = frozenset(["", ".", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "<na>"])
"""Ways to write that there is no outcome, number or time. As names, these are names like any."""

TOTAL = re.compile(
    r"(?i)\W*((grand|class|overall|sub)\W?)?(totals?|sum|average|avg|mean|summe|gesamt|somme"
    r"|moyenne|totaal|totale|promedio)\W*"
)
"""The label of a row that sums up the others."""
IS_TOTAL = "this row is a total of the others; remove it"

SAYS_SCAFFOLD = math.inf

_SPREADSHEET_ERROR = re.compile(r"#(N/?[ADVB]|[¡¿]?[A-Z]{3,12}(/0)?[!?])|Err:5\d\d")

# Spreadsheets write TRUE and FALSE in their user's language.
_RIGHT = (
    "correct right ok true t yes y pass passed success wahr vrai verdadero verdadeiro vero waar"
)
_WRONG = "incorrect wrong error bug jit false f no n fail failed failure falsch faux falso onwaar"
_OUTCOMES = {
    **dict.fromkeys(_RIGHT.split(), RIGHT),
    **dict.fromkeys(_WRONG.split(), WRONG),
    **dict.fromkeys([*MISSING, "unknown", "ungraded", "study"], UNGRADED),
}
_HELPED = re.compile("hint|help")
_UNAIDED = re.compile(r"(no|not|without|w/o|un)[\W_]?(hint|help)")

_DECIMAL = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,' \xa0\u202f])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?", re.ASCII)
_UNCLEAR = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")

# A list as JSON, Python, numpy, R or PostgreSQL spells it.
_ESCAPE = r"""\\(?:[\\'"/bfnrt]|x[0-9a-f]{2}|u[0-9a-fA-F]{4}|U000[0-9a-f]{5})"""
_QUOTED = "|".join(rf"{quote}(?:[^{quote}\\\n\r\0]|{_ESCAPE})*+{quote}" for quote in "'\"")
_VALUE = rf"(?P<quoted>{_QUOTED})|(?P<digits>[0-9]+)(?:\.0?)?|None|nan|null"
_ITEM = re.compile(rf"(?P<numpy>np\.\w+\()?(?:{_VALUE})(?(numpy)\))[,\s]*")


def readable(text: str) -> str:
    """The text with its accents composed, unless the file could not give it."""
    if text == UNCALCULATED:
        raise InputError(
            "the formula was never calculated; open the workbook in a spreadsheet, have it "
            "recalculate, and save it again"
        )
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        raise InputError(
            f"{shown(text)} has bytes that are not valid in the file's encoding, UTF-8 unless "
            "told; name the right one with --encoding, such as --encoding cp1252"
        )
    return unicodedata.normalize("NFC", text)


def name(text: str) -> str:
    """The text of a cell that names something, unless a formula has failed there."""
    if _SPREADSHEET_ERROR.fullmatch(text := readable(text)):
        raise InputError(f"{text} is a spreadsheet's error, and no name; mend or empty the cell")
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


def maximum(cell: str) -> float:
    value = number(readable(cell))
    return value if value and value > 0 else 0


def view(label: str, blank: int) -> int:
    """A number for a view's label. Views are only compared, so a stable hash will do."""
    if label.isascii() and label.isdigit() and len(label) <= 18 and label == str(int(label)):
        return int(label)
    digest = blake2b(label.encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 2 | 1 << 62 if label else blank


def count(cell: str) -> float:
    """A number, or a flag as 1 or 0."""
    value = flag(cell) if (value := number(cell)) is None else value
    if value is None:
        raise InputError(f"{shown(cell)} is no number; mend it, or --ignore its column")
    return float(value)


def attempt(cell: str) -> float:
    if (value := count(cell)) < 0 or value % 1 > 0:
        raise InputError(f"the attempt must be a whole number from 0 or 1, not {shown(cell)}")
    return value


def first_attempt(title: str, numbers: Floats) -> int:
    """The number that a column gives to first attempts. `is_first_attempt` is a flag."""
    return int("first" in title.lower() or 0 not in numbers)


def attempts(numbers: Floats, first: int) -> Codes:
    stated = np.where(numbers == first, np.int8(FIRST), np.int8(LATER))
    return np.where(np.isnan(numbers), np.int8(UNSTATED), stated)


def attempt_if_any(cell: str) -> float:
    """For formats that number some rows 0, or not at all."""
    value = number(cell) or 0
    return value if value >= 1 else math.nan


def outcome_word(word: str) -> int | None:
    """RIGHT, WRONG or UNGRADED, if this is a word for one, in lower case."""
    return _OUTCOMES.get(word, WRONG if _HELPED.search(_UNAIDED.sub("", word)) else None)


def flag(cell: str) -> bool | None:
    """Yes or no, in any spelling. None if the cell is neither."""
    word = outcome_word(readable(cell).strip().lower())
    value = number(cell) if word is None else word
    return bool(value) if value in (0, 1) else None


def scaffold(cell: str) -> float:
    """1 for a flag that is set or an id that is there, and more for a word that says scaffold."""
    word = readable(cell).strip().lower()
    is_set = word not in MISSING and word not in ("main", "original") and flag(cell) is not False
    return SAYS_SCAFFOLD if word.startswith("scaffold") else int(is_set)


def unless_false(cell: str) -> bool:
    return flag(cell) is not False


def kcs(cells: Iterable[str], separator: str | None, text: Callable[[str], str]) -> tuple[str, ...]:
    """The KCs in some cells, sorted. A cell joins them with the separator, or is a list."""
    names: set[str] = set()
    for cell in map(readable, cells):
        listed = _listed(cell.strip())
        names.update(map(text, cell.split(separator or KC_SEPARATOR)) if listed is None else listed)
    names.discard("")
    if len(names) > MAX_KCS_PER_STEP:
        raise InputError(f"a step may have at most {MAX_KCS_PER_STEP} KCs, not {len(names):,}")
    return tuple(sorted(names))


def split(names: Iterable[str], mark: str) -> tuple[str, ...]:
    """The KCs in names that another mark joins. Spark prints a list as [a, b]."""
    bare = (each[1:-1] if each[:1] + mark + each[-1:] == "[,]" else each for each in names)
    return tuple(sorted({part.strip() for each in bare for part in each.split(mark)} - {""}))


def _listed(cell: str) -> list[str] | None:
    if not re.match(LIST_START, cell) or cell[-1] not in "])}":
        return None
    inside, at, names = cell.removeprefix("c")[1:-1].strip(), 0, []
    while found := _ITEM.match(inside, at):
        names.append(readable(_unquoted(found["quoted"])) if found["quoted"] else found["digits"])
        at = found.end()
    return list(filter(None, names)) if at == len(inside) else None


def _unquoted(quoted: str) -> str:
    try:
        return str(json.loads(quoted))
    except ValueError:
        return str(ast.literal_eval(quoted.replace("\\/", "/")))
