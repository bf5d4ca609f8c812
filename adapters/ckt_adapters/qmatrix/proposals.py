"""Two small tables that people edit: proposals to accept or not, and locks."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ckt_adapters.readers import ReadOptions, header, outcomes, values
from ckt_adapters.tables import Table, at_line, error_at, open_table
from ckt_adapters.writers import csv_lines
from ckt_engine.errors import InputError, shown
from ckt_engine.log.rows import RIGHT
from ckt_engine.refinement import Change, Evidence, Lock, Locks, StepMap
from ckt_engine.refinement.changes import Action

_NEEDED = ("accept", "action", "item", "kc")
_FIGURES = ("confidence", "held_out_gain")
_ACTIONS: dict[str, Action] = {"add": "add", "drop": "drop"}


class Decisions(NamedTuple):
    accepted: list[Change]
    declined: list[Change]


def proposals_csv(changes: Iterable[Change]) -> Iterator[str]:
    """The lines of a table of proposals, each marked as accepted."""
    yield from csv_lines([[*_NEEDED, *_FIGURES, "agreeing"]])
    for change in changes:
        evidence = change.evidence
        figures = evidence.confidence, evidence.held_out_gain
        rounded = [None if figure is None else round(figure, 4) for figure in figures]
        agreeing = " ".join(method for method, agrees in evidence.votes.items() if agrees)
        yield from csv_lines([["yes", change.action, change.item, change.kc, *rounded, agreeing]])


def read_proposals(source: Any, mapping: StepMap) -> Decisions:
    """The proposals marked yes, which must fit the mapping, and those marked no or left blank."""
    decisions = Decisions([], [])
    seen: dict[tuple[str, str], int] = {}
    with open_table(
        source, encoding=None, is_header=lambda cells: header.has(cells, *_NEEDED)
    ) as table:
        for line, row in _records(table, _NEEDED, _FIGURES):
            with at_line(table, line):
                if (action := _ACTIONS.get(row["action"].lower())) is None:
                    raise InputError(f"the action is {shown(row['action'])}; write add or drop")
                confidence, gain = (_figure(row.get(name, "")) for name in _FIGURES)
                change = Change(row["item"], row["kc"], action, Evidence(confidence, {}, gain))
                if seen.setdefault(change.cell, line) != line:
                    raise InputError(f"line {seen[change.cell]} has this cell too; keep one")
                if _accepts(row["accept"]):
                    mapping.check(change)
                    decisions.accepted.append(change)
                else:
                    decisions.declined.append(change)
    return decisions


def read_locks(source: Any, mapping: StepMap) -> list[Lock]:
    """Columns `item` and `kc`, where a blank stands for all. Of proposals, those not accepted."""
    locks: list[Lock] = []
    with open_table(
        source, encoding=None, is_header=lambda cells: header.has(cells, "item", "kc")
    ) as table:
        for line, row in _records(table, ("item", "kc"), ("accept",)):
            with at_line(table, line):
                if not _accepts(row.get("accept", "")):
                    locks += Locks.of([(row["item"] or None, row["kc"] or None)], mapping).held
    return locks


def _records(
    table: Table, needed: Sequence[str], optional: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    names = [*needed, *(name for name in optional if header.has(table.header, name))]
    wanted = f"give the columns {', '.join(needed)}"
    columns = {name: header.named(table, name, wanted) for name in names}
    for line, cells in table.rows():
        try:
            row = {name: values.readable(cells[at]) for name, at in columns.items()}
        except InputError:
            raise error_at(table.source, line, "this is not UTF-8; save it as CSV UTF-8") from None
        yield line, row


def _accepts(cell: str) -> bool:
    try:
        return outcomes.right_or_wrong(cell, ReadOptions()) == RIGHT
    except InputError:
        raise InputError(f"accept is {shown(cell)}; write yes or no") from None


def _figure(cell: str) -> float | None:
    """Evidence is only passed on, so a cell that someone has written over is no error."""
    value = values.number(cell)
    return value if value == value else None
