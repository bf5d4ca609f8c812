"""DataShop's export of KC models, which has a row for each step, and the import built on it.

An import file is the user's own export, with columns added for a new model. The importer splits
lines at tabs, trims each cell and reads no quotes. So the export is copied line by line, never
parsed and written again.
"""

import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, count
from typing import NamedTuple, Self

import attrs

from ckt_adapters.files import FilePath
from ckt_adapters.readers import header, kc_models, values
from ckt_adapters.readers.formats import datashop_text
from ckt_adapters.readers.tables import Table, at_line, error_at
from ckt_adapters.readers.tables.delimited import Lines, delimited_table
from ckt_adapters.readers.tables.sources import open_source
from ckt_adapters.writers import KC_SEPARATOR, guarded
from ckt_engine.errors import InputError, shown
from ckt_engine.log import Coded
from ckt_engine.log.assemble import ONLY_STEP
from ckt_engine.mapping import Step, StepMap
from ckt_engine.model import problem_id

MAX_STEPS = 2_000_000
MAX_CHARACTERS = 2**29

_PLACEHOLDER = "new KC model name"
_MODEL_NAME = re.compile(r"(?! )[A-Za-z0-9 _-]{1,50}(?<! )")
_KEYS = ("step_id", "problem_hierarchy", "problem_name", "step_name")
_LEVEL = re.compile(r"(^|, )\(([^()]*)\) ")


def is_kc_model_export(titles: Sequence[str]) -> bool:
    return header.has(titles, "step_id", "problem_name", "step_name")


class ExportRow(NamedTuple):
    line: int
    step_id: str
    hierarchy: str
    problem: str
    step: str
    kcs: Mapping[str, tuple[str, ...]]
    """By KC model; only those that give the step any."""

    @property
    def as_logged(self) -> Step:
        """The hierarchy is `(Unit) Area` here, and `Unit Area` in exports of answers."""
        unit = _LEVEL.sub(r"\1\2 ", self.hierarchy)
        return Step(problem_id(self.problem, unit), self.step or ONLY_STEP)

    @property
    def names(self) -> list[str]:
        """What an item might call this step, the most exact first."""
        problems = self.as_logged.problem, problem_id(self.problem, self.hierarchy), self.problem
        steps = self.as_logged.step, ONLY_STEP
        return [self.step_id, *(Step(problem, step).item for step in steps for problem in problems)]


@attrs.frozen(eq=False, repr=False)
class KCModelExport:
    """`models` names the KC models that give some step a KC."""

    source: str
    rows: Sequence[ExportRow]
    models: Sequence[str]

    @classmethod
    def of(cls, table: Table) -> Self:
        keys = list(map(header.key, table.header))
        at = [keys.index(key) if key in keys else None for key in map(header.key, _KEYS)]
        models = kc_models.columns_by_model(table.source, table.header)
        rows = []
        for line, cells in attrs.evolve(table, text=datashop_text).rows():
            with at_line(table, line):
                step_id, unit, problem, step = (
                    "" if i is None else values.readable(cells[i]) for i in at
                )
                if not step_id or not problem:
                    raise InputError("the row has no Step ID or no Problem Name; remove it")
                needs = {
                    name: kcs
                    for name, places in models.items()
                    if (kcs := values.kcs([cells[i] for i in places], None, _kc))
                }
                rows.append(ExportRow(line, step_id, unit, problem, step, needs))
                if len(rows) > MAX_STEPS:
                    raise InputError(f"an export may have at most {MAX_STEPS:,} steps")
        if not rows:
            raise InputError(f"{table.source}: there is no row below the header")
        used = {name for row in rows for name in row.kcs}
        return cls(table.source, rows, [name for name in models if name in used])

    def choose_model(self, wanted: str | None) -> str:
        if not self.models:
            raise InputError(f"{self.source}: no step has a KC; export a KC model that has some")
        if (chosen := kc_models.choose_model(self.source, self.models, wanted)) is not None:
            return chosen
        needs = {name: Coded.of(row.kcs.get(name, ()) for row in self.rows) for name in self.models}
        raise kc_models.choice_needed(self.source, needs)

    def items(self, names: Collection[str]) -> list[str | None]:
        """For each row, which of the names stands for it. A step's bare name must be its alone."""
        uses = Counter(row.step for row in self.rows)
        options = ([*row.names, *[row.step] * (uses[row.step] == 1)] for row in self.rows)
        exact = [next((name for name in each if name in names), None) for each in options]
        # DataShop's exports differ in the capitals of a hierarchy.
        others = {name.lower(): name for name in set(names).difference(exact)}
        return [
            item or others.get(row.as_logged.item.lower())
            for item, row in zip(exact, self.rows, strict=True)
        ]

    def mapping(self, kc_model: str | None, known: Mapping[str, Step] | None = None) -> StepMap:
        """A KC model's steps, under the names in `known` where those stand for them."""
        chosen, known = self.choose_model(kc_model), known or {}
        needs: dict[Step, tuple[str, ...]] = {}
        for row, item in zip(self.rows, self.items(known), strict=True):
            step = row.as_logged if item is None else known[item]
            if (kcs := row.kcs.get(chosen)) and needs.setdefault(step, kcs) != kcs:
                cause = (
                    f"{shown(step.item)} stands for this step and an earlier one with other KCs; "
                    "name the items by Step ID"
                )
                raise error_at(self.source, row.line, cause)
        return StepMap(needs)


class Import(NamedTuple):
    """The file's lines and the new model's name; and the items that the export has no row for."""

    lines: list[str]
    name: str
    rows_without_kc: int
    unmatched: list[str]


@attrs.frozen(eq=False, repr=False)
class Template:
    """An export as it came. `width` counts its columns, less an empty last one left for us."""

    export: KCModelExport
    lines: Sequence[str]
    header_line: int
    width: int
    taken: frozenset[str]

    @classmethod
    def read(cls, path: FilePath, encoding: str | None = None) -> Self:
        with open_source(path) as source:
            text = source.text(encoding).read(MAX_CHARACTERS + 1)
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"{source.name}: the limit is {MAX_CHARACTERS:,} characters")
        lines = io.StringIO(text, newline="").readlines()
        unread = Lines(source.name, io.StringIO(text, newline=""))
        table = delimited_table(unread, is_kc_model_export)
        titles = list(table.header)
        tabbed = table.layout["separator"] == "tab"
        if not (tabbed and is_kc_model_export(titles) and header.has(titles[:1], "step_id")):
            raise InputError(
                f"{source.name}: an import file is built on DataShop's export of a KC model, "
                "tab-separated and with Step ID first; export one from the dataset's KC Models"
            )
        export = KCModelExport.of(table)
        while not titles[-1]:
            titles.pop()
        if (
            kc_models.model_named_in(titles[-1]) == _PLACEHOLDER
            and _PLACEHOLDER not in export.models
        ):
            titles.pop()
        models = kc_models.columns_by_model(source.name, titles)
        taken = frozenset(name.casefold() for name in models)
        template = cls(export, lines, table.header_line, len(titles), taken)
        template._check_lines()
        return template

    def model_name(self, wanted: str | None) -> str:
        if wanted is None:
            names = chain(["refined"], (f"refined-{number}" for number in count(2)))
            return next(name for name in names if name not in self.taken)
        if not _MODEL_NAME.fullmatch(wanted):
            raise InputError(
                f"DataShop cannot call a KC model {shown(wanted)}: use 1 to 50 ASCII letters, "
                "digits, spaces, - or _, with no space at either end"
            )
        if wanted.casefold() in self.taken:
            raise InputError(
                f"{self.export.source} has a KC model {shown(wanted)} already: choose a new name"
            )
        return wanted

    def filled(self, mapping: StepMap, name: str | None, kc_model: str | None = None) -> Import:
        """Steps that the mapping does not have keep their KCs from `kc_model`, if there is one."""
        export, name = self.export, self.model_name(name)
        items = export.items(mapping.steps)
        if not any(items):
            raise InputError(
                f"{export.source}: none of its steps, such as "
                f"{shown(export.rows[0].as_logged.item)}, is among the items, such as "
                f"{shown(next(iter(mapping.steps)))}; use an export of the same dataset"
            )
        base = kc_models.find_model(export.models, kc_model or "") or ""
        needs = {
            row.line: row.kcs.get(base, ()) if item is None else mapping.needs[mapping.steps[item]]
            for row, item in zip(export.rows, items, strict=True)
        }
        matched = set(items)
        unmatched = [item for item in mapping.steps if item not in matched]
        empty = sum(not kcs for kcs in needs.values())
        return Import(list(self._with_columns(name, needs)), name, empty, unmatched)

    def _with_columns(self, name: str, needs: Mapping[int, Sequence[str]]) -> Iterator[str]:
        columns = max(1, *map(len, needs.values()))
        added = {line: list(map(_cell, kcs)) for line, kcs in needs.items()}
        first = self.lines[self.header_line - 1]
        ending = first.removeprefix(first.rstrip("\r\n"))
        for line, cells in {self.header_line: [f"KC ({name})"] * columns, **added}.items():
            own = self._cells(line)[: self.width]
            padded = [*own, *[""] * (self.width - len(own)), *cells, *[""] * (columns - len(cells))]
            yield "\t".join(padded) + ending

    def _cells(self, line: int) -> list[str]:
        return self.lines[line - 1].rstrip("\r\n").split("\t")

    def _check_lines(self) -> None:
        """Refuse what the importer would read in another way than we have."""
        rows = {row.line for row in self.export.rows}
        titles = self._cells(self.header_line)
        for line in range(self.header_line + 1, len(self.lines) + 1):
            cells = self._cells(line)
            spilled = cells[self.width if line in rows else 0 :]
            if cells != titles and any(cell.strip(' "') for cell in spilled):
                cause = "a cell holds a tab or line break, or has no title; export the model again"
                raise error_at(self.export.source, line, cause)


def datashop_import(
    mapping: StepMap, export: FilePath, name: str | None = None, *, encoding: str | None = None
) -> list[str]:
    """The lines of a file that imports the mapping as a new KC model, by default `refined`."""
    return Template.read(export, encoding).filled(mapping, name).lines


def _kc(cell: str) -> str:
    return values.name(datashop_text(cell))


def _cell(kc: str) -> str:
    if re.search("[\t\r\n]", kc) or kc != kc.strip() or kc == "." or KC_SEPARATOR in kc:
        raise InputError(
            f"DataShop cannot keep the KC name {shown(kc)}: rename it so that it has no tab, line "
            f"break, {KC_SEPARATOR} or space at an end, and is not a lone full stop"
        )
    # An apostrophe would become part of the name. A space stops a formula too, and is trimmed.
    return f" {kc}" if guarded(kc) != kc or kc.startswith('"') else kc
