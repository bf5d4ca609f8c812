"""A course from spreadsheets: a table of steps and their KCs, and one of prerequisites."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise, product
from typing import Any

from ckt_adapters.files import Imported
from ckt_adapters.readers import header, values
from ckt_adapters.readers.formats import SYNONYMS
from ckt_adapters.readers.tables import Table, at_line, error_at, open_table
from ckt_engine import Lesson, Model, Params, validation
from ckt_engine.errors import InputError, listed, shown
from ckt_engine.log.assemble import ONLY_STEP
from ckt_engine.model import IN_UNIT

ROUGH = Params(prior=0.3, learn=0.2, guess=0.2, slip=0.1, forget=0.2)
"""For every KC, until there are answers to fit."""

_PLACES = "unit", "lesson", "problem", "step"
_TITLES = {
    **SYNONYMS,
    "unit": [*SYNONYMS["unit"], "module chapter"],
    "lesson": ["lesson lesson_id lesson_name"],
    "needs": ["prerequisite prerequisites prereq prereqs requires needs depends_on"],
}


def import_course(
    steps: Any,
    prerequisites: Any = None,
    *,
    params: Params = ROUGH,
    course: str | None = None,
    kc_separator: str | None = None,
    encoding: str | None = None,
) -> Imported:
    """Read a course from tables, each a file or a frame. Its lessons keep the order of the rows.

    Args:
        steps: A row for each step, with its `problem` and `kcs`, and any `step` and `lesson`.
        prerequisites: The columns `kc` and `prerequisite`, or a matrix whose rows need its columns.
        kc_separator: What joins several KCs in one cell, in place of `;`. `~~` always does.
    """
    notes = Counter[str]()
    with open_table(steps, encoding=encoding, is_header=is_header) as table:
        model = _course(table, params, kc_separator, notes)
    links: dict[str, dict[str, int]] = defaultdict(dict)
    if prerequisites is not None:
        with open_table(prerequisites, encoding=encoding, is_header=_is_pairs) as table:
            paired = _is_pairs(table.header)
            for line, kc, needed in (
                _pairs(table, model, kc_separator) if paired else _matrix(table, model)
            ):
                links[kc].setdefault(needed, line)
            _check_no_cycle(table, links)
    needs = {kc: sorted(needed) for kc, needed in links.items()}
    return Imported(model.evolve(course=course, prerequisites=needs), +notes)


def is_header(cells: Sequence[str]) -> bool:
    return bool(_found(cells, "kcs") and (_found(cells, "problem") or _found(cells, "step")))


def _is_pairs(cells: Sequence[str]) -> bool:
    return bool(_found(cells, "kcs") and _found(cells, "needs"))


def _found(cells: Sequence[str], role: str) -> dict[int, str]:
    """The role's columns, with their titles less any number, as in `KC 1` and `KC 2`."""
    stems = {at: header.key(cell).rstrip("0123456789") for at, cell in enumerate(cells)}
    each = ({at: s for at, s in stems.items() if header.has([s], names)} for names in _TITLES[role])
    return next(filter(None, each), {})


def _columns(table: Table, role: str) -> list[int]:
    found = _found(table.header, role)
    if len(found if role in _PLACES else set(found.values())) > 1:
        cause = f"the columns {listed([table.header[at] for at in found])} clash; rename one"
        raise error_at(table.source, table.header_line, cause)
    return list(found)


def _course(table: Table, params: Params, separator: str | None, notes: Counter[str]) -> Model:
    lessons: dict[str, dict[str, dict[str, set[str]]]] = defaultdict(lambda: defaultdict(dict))
    lines: dict[tuple[str, str], int] = {}
    spellings: dict[tuple[str, str], str] = {}
    for line, lesson, problem, step, kcs in _steps(table, separator, notes):
        with at_line(table, line):
            for kind, name in ("lesson", lesson), *(("KC", kc) for kc in kcs):
                first = spellings.setdefault((kind, "".join(name.casefold().split())), name)
                if first != name:
                    raise InputError(f"the {kind} {shown(name)} is spelt {shown(first)} above")
            lessons[lesson][problem].setdefault(step, set()).update(kcs)
            validation.kc_set(lessons[lesson][problem][step], "a step's KCs")
        lines.setdefault((lesson, problem), line)
    problems: dict[str, dict[str, set[str]]] = {}
    for (lesson, problem), line in lines.items():
        if problems.setdefault(problem, lessons[lesson][problem]) != lessons[lesson][problem]:
            cause = f"an earlier lesson has a different problem named {shown(problem)}; rename one"
            raise error_at(table.source, line, cause)
    if not problems:
        raise InputError(f"{table.source}: there is no row below the header")
    every = {name: params for (kind, _), name in spellings.items() if kind == "KC"}
    for name, mark in product(() if separator else every, ["+", "/", "&", " and "]):
        if mark in name and all(part.strip() in every for part in name.split(mark)):
            raise InputError(f"{table.source}: {_unclear(name, mark)}")
    return Model(
        every,
        problems,
        lessons={
            name: Lesson(tuple(its), {}, repeats=True) for name, its in lessons.items() if name
        },
    )


def _steps(
    table: Table, separator: str | None, notes: Counter[str]
) -> Iterator[tuple[int, str, str, str, Sequence[str]]]:
    """Each row's line, lesson, problem, step and KCs."""
    if not is_header(table.header):
        cause = f"a course needs the columns 'problem' and 'kcs', not {listed(table.header)}"
        raise error_at(table.source, table.header_line, cause)
    places = {role: at for role in _PLACES for at in _columns(table, role)}
    if "problem" not in places:
        places["problem"] = places.pop("step")
    of_kcs = _columns(table, "kcs")
    unread = [t for at, t in enumerate(table.header) if t and at not in {*places.values(), *of_kcs}]
    notes[f"columns not read ({listed(unread)})"] = len(unread)
    above: dict[str, str] = {}
    marks: set[str] = set()
    for line, cells in table.rows():
        row: dict[str, str] = {}
        with at_line(table, line):
            for role, at in places.items():
                # As in an outline, an empty cell repeats the one above, until a new heading.
                inherited = above.get(role, "") if row.items() <= above.items() else ""
                row[role] = values.readable(cells[at]) or inherited
                notes["empty cells read as the one above"] += row[role] != cells[at]
                if not row[role] and role != "step":
                    raise InputError(f"the row names no {role}; fill it in, or remove the row")
            marks.update(mark for at in of_kcs for mark in (";", "~~") if mark in cells[at])
            if len(marks) > 1 and not separator:
                raise InputError("the table has both ';' and '~~'; state one as --kc-separator")
            if not (kcs := _kcs([cells[at] for at in of_kcs], separator)):
                raise InputError("the row names no KC; fill it in, or remove the row")
        lesson = IN_UNIT.join(row[role] for role in ("unit", "lesson") if role in row)
        yield line, lesson, row["problem"], row.get("step") or ONLY_STEP, kcs
        above = row


def _kcs(cells: Sequence[str], separator: str | None) -> Sequence[str]:
    names = values.kcs(values.kcs(cells, None, str.strip), separator or ";", str.strip)
    for name in () if separator else names:
        if mark := re.search(r"[,|\n]", name):
            raise _unclear(name, mark[0])
    return names


def _unclear(name: str, mark: str) -> InputError:
    return InputError(
        f"{shown(name)} may be one KC or several; state what joins KCs, as with "
        f"--kc-separator {mark!r}, or with --kc-separator ';' if this is one"
    )


def _pairs(table: Table, model: Model, separator: str | None) -> Iterator[tuple[int, str, str]]:
    """Each line, with a KC and one that it needs."""
    columns = [_columns(table, role) for role in ("kcs", "needs")]
    for line, cells in table.rows():
        with at_line(table, line):
            kcs, needs = (_kcs([cells[at] for at in its], separator) for its in columns)
            _check_known(model, [*(kcs or [""]), *needs])
        yield from ((line, kc, needed) for kc in kcs for needed in needs)


def _matrix(table: Table, model: Model) -> list[tuple[int, str, str]]:
    corner, *titles = table.header
    with at_line(table, table.header_line):
        if corner in model.kcs or model.kcs.keys().isdisjoint(titles):
            raise InputError(
                f"title the columns 'kc' and 'prerequisite', not {listed(table.header)}; a matrix "
                "has the KCs, spelt as in the steps, along the top and down the first column"
            )
        _check_known(model, list(filter(None, titles)))
    links = []
    for line, (kc, *cells) in table.rows():
        with at_line(table, line):
            entries = zip(titles, cells, strict=True)
            marked = [title for title, cell in entries if title != kc and _is_marked(cell)]
            _check_known(model, [kc, *marked])
        links += [(line, kc, needed) for needed in marked]
    if _found([corner], "needs"):
        return [(line, kc, needed) for line, needed, kc in links]
    # Matrices are written both ways round, and only the order of the lessons can show a mix-up.
    backward = enumerate(reversed(list(model.lessons)))
    earliness = Counter({kc: at for at, lesson in backward for kc in model.goals(lesson)})
    leads = [earliness[needed] - earliness[kc] for _, kc, needed in links]
    if sum(lead < 0 for lead in leads) > sum(lead > 0 for lead in leads):
        raise InputError(
            f"{table.source}: most KCs would need ones from later lessons; if the rows are the "
            "prerequisites, write 'prerequisite' in the top left cell, or else give pairs"
        )
    return links


@lru_cache
def _is_marked(cell: str) -> bool:
    if (marked := cell.lower() == "x" or values.flag("0" if cell in ("", "-") else cell)) is None:
        raise InputError(f"an entry must be 1, x, 0 or empty, not {shown(cell)}")
    return marked


def _check_known(model: Model, names: Sequence[str]) -> None:
    if "" in names:
        raise InputError("the row names no KC; fill it in, or remove the row")
    if unknown := [values.readable(name) for name in names if name not in model.kcs]:
        raise InputError(f"no step has the KC {listed(unknown)}; name it as the steps do")


def _check_no_cycle(table: Table, links: dict[str, dict[str, int]]) -> None:
    try:
        TopologicalSorter(links).prepare()
    except CycleError as error:
        cycle = sorted((links[kc][needed], kc, needed) for needed, kc in pairwise(error.args[1]))
        told = [f"{shown(kc)} needs {shown(needed)} (line {line})" for line, kc, needed in cycle]
        cause = f"the prerequisites form a cycle: {listed(told, spell=str)}; remove one of these"
        raise error_at(table.source, cycle[-1][0], cause) from None
