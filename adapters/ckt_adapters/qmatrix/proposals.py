"""Small tables that people edit: proposals to accept or not, locks, and factors."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, get_args

import attrs

from ckt_adapters.readers import ReadOptions, header, outcomes, values
from ckt_adapters.readers.tables import Table, at_line, error_at, open_table
from ckt_adapters.writers import KC_SEPARATOR, csv_lines
from ckt_engine.errors import InputError, UnknownIdError, listed, shown
from ckt_engine.log.rows import RIGHT
from ckt_engine.mapping import Action, Cell, Evidence, Lock, Locks, MapChange, Side, StepMap
from ckt_engine.remap.factors import MAX_FACTORS

_NEEDED = ("accept", "action", "item", "kc")
_FIGURES = ("confidence", "held_out_gain")
_REGROUPING = ("into", "side", "factor")
_COLUMNS = (*_NEEDED, *_FIGURES, "agreeing", *_REGROUPING, "reason")
_STEP = "step"
"""The action of a row that puts an item on one side of a split."""
_ACTIONS: dict[str, Action] = {**{name: name for name in get_args(Action)}, "rename": "merge"}


def proposals_csv(
    accepted: Iterable[MapChange], declined: Iterable[MapChange] = ()
) -> Iterator[str]:
    """The lines of a table of proposals. The splits' steps come last."""
    changes = dict.fromkeys(accepted, "yes") | dict.fromkeys(declined, "no")
    steps = (
        {"action": _STEP, "item": item, "kc": change.kc, "side": number}
        for change in changes
        for number, side in enumerate(change.sides, 1)
        for item in side.items
    )
    yield from csv_lines([_COLUMNS])
    for rows in map(_row, changes, changes.values()), steps:
        yield from csv_lines(list(map(row.get, _COLUMNS)) for row in rows)


def read_proposals(source: Any, mapping: StepMap) -> tuple[list[MapChange], list[MapChange]]:
    """The proposals marked yes, which must fit the mapping, and those marked no or left blank."""
    with _opened(source, *_NEEDED) as table:
        rows = dict(_records(table, _NEEDED, (*_FIGURES, *_REGROUPING)))
    steps = {line: rows.pop(line) for line in list(rows) if rows[line]["action"].lower() == _STEP}
    changes, accepted, seen = dict[int, MapChange](), list[int](), dict[Cell, int]()
    for line, row in rows.items():
        with at_line(table, line):
            change = changes[line] = _change(row, mapping)
            accepted += [line] * (yes := _accepts(row["accept"]))
            # A split may replace a declined one.
            if (yes or not change.regroups) and seen.setdefault(change.cell, line) != line:
                what = "KC" if change.regroups else "cell"
                raise InputError(f"line {seen[change.cell]} has this {what} too; keep one")
    splits = {changes[at].kc: at for at in (*changes, *accepted) if changes[at].action == "split"}
    added, items = (
        {each.cell for each in changes.values() if each.action == "add"},
        defaultdict(list),
    )
    for line, row in steps.items():
        item, kc, side = row["item"], row["kc"], values.number(row.get("side") or "1")
        with at_line(table, line):
            if kc not in splits:
                raise InputError(f"no row splits {shown(kc)}; add one, or remove this step")
            if splits[kc] in accepted:
                _check_step(row, side, changes[splits[kc]], mapping, added=(item, kc) in added)
        items[kc, side].append(item)
    for kc, line in splits.items():
        sides = (Side(name, tuple(items[kc, at])) for at, name in enumerate(changes[line].into, 1))
        changes[line] = attrs.evolve(changes[line], sides=tuple(sides))
    for line in accepted:
        with at_line(table, line):
            mapping.check(changes[line])
    return [changes.pop(line) for line in accepted], list(changes.values())


def read_locks(source: Any, mapping: StepMap) -> list[Lock]:
    """Columns `item` and `kc`, where a blank stands for all. Of proposals, those not accepted."""
    locks: list[Lock] = []
    with _opened(source, "item", "kc") as table:
        for line, row in _records(table, ("item", "kc"), ("accept", "action")):
            with at_line(table, line):
                if row.get("action", "").lower() != _STEP and not _accepts(row.get("accept", "")):
                    kcs = _kcs(row["kc"], mapping)
                    locks += Locks.of([(row["item"] or None, kcs[0] or None)], mapping).held
    return locks


def read_factors(source: Any, mapping: StepMap) -> dict[str, dict[str, str]]:
    """A column `item`, and a column for each factor, as {factor: {item: value}}."""
    rows: dict[str, dict[str, str]] = {}
    with _opened(source, "item") as table:
        names = [name for name in table.header if name and not header.has([name], "item")]
        with at_line(table, table.header_line):
            if not 0 < len(names) <= MAX_FACTORS:
                raise InputError(
                    f"give a column for each factor beside item, {MAX_FACTORS} at most"
                )
            names = list(map(values.readable, names))
        for line, row in _records(table, ["item", *names], ()):
            if rows.setdefault(row["item"], row) != row:
                cause = f"{shown(row['item'])} has other values above; give each item one row"
                raise error_at(table.source, line, cause)
    if not rows:
        raise InputError(f"{table.source}: there is no row below the header")
    if strays := [item for item in rows if item not in mapping.steps]:
        raise UnknownIdError(
            f"{table.source}: the mapping has no item {listed(strays)}; "
            f"spell items as it does, such as {listed(mapping.items, 1)}"
        )
    return {name: _levels({item: row[name] for item, row in rows.items()}) for name in names}


def _levels(cells: dict[str, str]) -> dict[str, str]:
    """In a column of numbers, each has one spelling, and a missing one is empty."""
    numbers = {item: values.number(cell) for item, cell in cells.items()}
    if None in numbers.values():
        return cells
    return {item: f"{number:.15g}" if number == number else "" for item, number in numbers.items()}


def _row(change: MapChange, accept: str) -> dict[str, object]:
    record = change.record()
    figures = {name: round(record[name], 4) for name in _FIGURES if record[name] is not None}
    names = {"kc": KC_SEPARATOR.join(change.kcs), "into": KC_SEPARATOR.join(change.into) or None}
    return record | figures | names | {"accept": accept, "agreeing": " ".join(record["votes"])}


def _change(row: Mapping[str, str], mapping: StepMap) -> MapChange:
    if (action := _ACTIONS.get(row["action"].lower())) is None:
        raise InputError(
            f"the action is {shown(row['action'])}; write {', '.join(_ACTIONS)} or {_STEP}"
        )
    confidence, gain = (_figure(row.get(name, "")) for name in _FIGURES)
    change = MapChange(row["item"], row["kc"], action, Evidence(confidence, {}, gain))
    if not change.regroups:
        return change
    if row["item"]:
        raise InputError(f"a {action} has no item; a split's items go on rows with the action step")
    kc, *partners = _kcs(row["kc"], mapping) if action == "merge" else [row["kc"]]
    into = [name.strip() for name in row.get("into", "").split(KC_SEPARATOR)]
    sides, factor = tuple(map(Side, into if any(into) else [])), row.get("factor") or None
    return attrs.evolve(change, kc=kc, partners=tuple(partners), sides=sides, factor=factor)


def _kcs(cell: str, mapping: StepMap) -> list[str]:
    return [cell] if cell in mapping.kcs else [kc.strip() for kc in cell.split(KC_SEPARATOR)]


def _check_step(
    row: Mapping[str, str], side: float | None, split: MapChange, mapping: StepMap, *, added: bool
) -> None:
    if split.kc not in mapping.needs[mapping.step(row["item"])] and not added:
        raise InputError(f"{shown(row['item'])} does not need {shown(split.kc)}; remove this step")
    if side not in range(1, len(split.sides) + 1):
        raise InputError(
            f"the side is {shown(row.get('side', ''))}, but the split of {shown(split.kc)} names "
            f"{len(split.sides)} under into, joined by {KC_SEPARATOR}; give the number of one"
        )


def _opened(source: Any, *columns: str) -> AbstractContextManager[Table]:
    return open_table(source, encoding=None, is_header=lambda cells: header.has(cells, *columns))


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
