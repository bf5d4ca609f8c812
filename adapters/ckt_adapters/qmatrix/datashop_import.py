"""A DataShop KC-model import file: the user's own export, with columns added for a new model.

The importer splits lines at tabs, trims each cell and reads no quotes. So the export is copied
line by line, never parsed and written again.
"""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, count
from typing import NamedTuple, Self

import attrs

from ckt_adapters.files import FilePath
from ckt_adapters.qmatrix.datashop import KCModelExport, is_kc_model_export
from ckt_adapters.readers import header
from ckt_adapters.readers.kc_models import columns_by_model, model_named_in
from ckt_adapters.readers.tables.delimited import Lines, delimited_table
from ckt_adapters.readers.tables.sources import open_source
from ckt_adapters.readers.tables.table import error_at
from ckt_adapters.writers import KC_SEPARATOR, guarded
from ckt_engine.errors import InputError, shown
from ckt_engine.mapping import StepMap

MAX_CHARACTERS = 2**29

_PLACEHOLDER = "new KC model name"
_MODEL_NAME = re.compile(r"(?! )[A-Za-z0-9 _-]{1,50}(?<! )")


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
        table = delimited_table(
            Lines(source.name, io.StringIO(text, newline="")), is_kc_model_export
        )
        titles = list(table.header)
        tabbed = table.layout["separator"] == "tab"
        if not (tabbed and is_kc_model_export(titles) and header.has(titles[:1], "step_id")):
            raise InputError(
                f"{source.name}: an import file is built on DataShop's export of a KC model, "
                "tab-separated and with Step ID first; export one from the dataset's KC Models"
            )
        export, lines = KCModelExport.of(table), io.StringIO(text, newline="").readlines()
        while not titles[-1]:
            titles.pop()
        if model_named_in(titles[-1]) == _PLACEHOLDER and _PLACEHOLDER not in export.models:
            titles.pop()
        taken = frozenset(name.casefold() for name in columns_by_model(source.name, titles))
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
        base = export.find_model(kc_model or "") or ""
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


def _cell(kc: str) -> str:
    if re.search("[\t\r\n]", kc) or kc != kc.strip() or kc == "." or KC_SEPARATOR in kc:
        raise InputError(
            f"DataShop cannot keep the KC name {shown(kc)}: rename it so that it has no tab, line "
            f"break, {KC_SEPARATOR} or space at an end, and is not a lone full stop"
        )
    # An apostrophe would become part of the name. A space stops a formula too, and is trimmed.
    return f" {kc}" if guarded(kc) != kc or kc.startswith('"') else kc
