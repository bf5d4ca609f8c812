"""Text that has no header: a bare matrix, or the three-line sequences of deep knowledge tracing."""

import re
from collections.abc import Iterator
from itertools import chain

from ckt_adapters.readers.tables.delimited import Lines
from ckt_adapters.readers.tables.table import Table, error_at

SEQUENCES = "three-line sequences"

_ENTRY = re.compile(r"[01](?:\.0+)?(?:e\+00)?|na|n/a|nan|\.", re.IGNORECASE)
_ID = re.compile(r"\d+(?:_\d+)*|\d+\.0")
_CELL = re.compile(r'[^\s,;"]+')


def headerless_table(lines: Lines) -> Table | None:
    """The table, if the start of the text shows it to be of one of these kinds."""
    filled = filter(None, map(_CELL.findall, lines.start.splitlines()))
    first, second = (next(filled, [])[:20] for _ in range(2))
    entries = first if len(first) > 1 else first + second  # A row may be nearly empty.
    if len(entries) > 1 + (len(first) == 1) and all(map(_ENTRY.fullmatch, entries)):
        return _matrix(lines)
    if len(first) == 1 and second and all(map(_ID.fullmatch, first + second)):
        table = Table.of_rows(lines.name, ["student", "kcs", "correct"], _sequences(lines))
        table.layout["arrangement"] = SEQUENCES
        return table
    return None


def _matrix(lines: Lines) -> Table:
    start, numbered = lines.start.splitlines(), lines.filled()
    number, first = next(numbered)
    separator = next((mark for mark in "\t;," if mark in first), None)
    whole_lines = filter(None, start[:-1] or start)
    each_ends_so = separator and all(line.endswith(separator) for line in whole_lines)
    width = len(first.split(separator)) - bool(each_ends_so)

    def rows() -> Iterator[tuple[int, list[str]]]:
        for line, text in chain([(number, first)], numbered):
            cells = [cell.strip().strip('"') for cell in text.split(separator)]
            if len(cells) < width or any(cells[width:]):
                cause = f"the row has {len(cells)} cells, and the first has {width}"
                raise error_at(lines.name, line, cause)
            yield line, cells

    table = Table.of_rows(lines.name, [str(at + 1) for at in range(width)], rows())
    table.layout["header_line"] = 0
    return table


def _sequences(lines: Lines) -> Iterator[tuple[int, list[str]]]:
    """Each student is a line with a count, a line of KCs and a line of outcomes."""
    numbered = lines.filled()
    for line, count in numbered:
        stated = [cell.removesuffix(".0") for cell in _CELL.findall(count)]
        if stated == ["0"]:
            continue  # A student with no answers, whose other two lines are blank.
        (_, kc_line), (last, outcome_line) = next(numbered, (0, "")), next(numbered, (0, ""))
        kcs, outcomes = _CELL.findall(kc_line), _CELL.findall(outcome_line)
        if stated != [str(len(kcs))] or len(outcomes) != len(kcs):
            raise error_at(
                lines.name,
                line,
                f"in {SEQUENCES}, a line with a count is followed by that many KCs and that many "
                "outcomes; sequences of four or six lines, as AKT and pyKT have them, are not read",
            )
        student = f"{lines.name}, line {line}"  # Two files have no student in common.
        for kc, outcome in zip(kcs, outcomes, strict=True):
            yield last, [student, kc.removesuffix(".0"), outcome]
