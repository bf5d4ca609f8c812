"""A Q-matrix as a list: a row for each item and KC, or for each item with its KCs in one cell."""

from collections.abc import Sequence

from ckt_adapters.readers import header, kc_names, values
from ckt_adapters.readers.formats import SYNONYMS
from ckt_adapters.readers.tables import Table, at_line
from ckt_engine.errors import InputError
from ckt_engine.log.assemble import ONLY_STEP
from ckt_engine.mapping import MAX_CELLS, QMatrix, Step

_ROLES = {
    "problem": [*SYNONYMS["problem"], "items item_name id"],
    "step": SYNONYMS["step"],
    "kcs": [*SYNONYMS["kcs"], "tags tag attribute subject_id"],
    "needed": ["needed required value weight q"],
}


def is_pairs(table: Table) -> bool:
    """Whether a column is titled as the KCs, and is not just one KC's column of a matrix."""
    at, batch = _columns(table.header), table.peek()
    if batch is None or "kcs" not in at or at.keys().isdisjoint(("problem", "step")):
        return False
    only_entries = set(map(str.strip, batch.column(at["kcs"]))) <= {"", "0", "1", "x", "X"}
    return not only_entries or len(at) == len(list(filter(None, table.header)))


def read_pairs(table: Table, separator: str | None) -> QMatrix:
    at = _columns(table.header)
    pairs: list[tuple[str, tuple[str, ...]]] = []
    for line, cells in table.rows():
        with at_line(table, line):
            row = {role: values.readable(cells[place]) for role, place in at.items()}
            names = [row[role] for role in ("problem", "step") if row.get(role)]
            if not names:
                raise InputError("the row names no item; fill it in, or remove the row")
            item = Step(names[0], names[1] if len(names) > 1 else ONLY_STEP).item
            needed = values.unless_false(row.get("needed", ""))
            pairs.append((item, values.kcs([row["kcs"]], separator, str.strip) if needed else ()))
            if len(pairs) * len(cells) > MAX_CELLS:
                raise InputError(f"a table may have at most {MAX_CELLS:,} cells")
    joined = None if separator else kc_names.joined({kcs for _, kcs in pairs})
    if joined:
        joined.check(table.source)
    needs: dict[str, set[str]] = {}
    for item, kcs in pairs:
        split = joined.split(kcs) if joined and joined.certainty == "sure" else kcs
        needs.setdefault(item, set()).update(split)
    every = sorted(set().union(*needs.values()))
    if not every or len(every) * len(needs) > MAX_CELLS:
        limit = f"a Q-matrix has from 1 to {MAX_CELLS:,} cells"
        raise InputError(f"{table.source}: {len(needs):,} items have {len(every):,} KCs; {limit}")
    return QMatrix(list(needs), every, [[kc in kcs for kc in every] for kcs in needs.values()])


def _columns(titles: Sequence[str]) -> dict[str, int]:
    """The first column that has a name from each role's earliest group."""
    found: dict[str, int] = {}
    for role, groups in _ROLES.items():
        for group in groups:
            for at in (at for at, title in enumerate(titles) if header.has([title], group)):
                found.setdefault(role, at)
    return found
