"""DataShop's export of KC models: a row for each step, with the ID that an import needs."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Self

import attrs

from ckt_adapters.qmatrix.sources import at_line
from ckt_adapters.readers import header, values
from ckt_adapters.readers.tabular import GENERATED_KC_MODELS, MAX_KC_COLUMNS
from ckt_adapters.tables.table import Table, error_at
from ckt_engine.errors import InputError, listed, shown
from ckt_engine.log.assemble import ONLY_STEP
from ckt_engine.model import problem_id
from ckt_engine.refinement import Step, StepMap

MAX_STEPS = 2_000_000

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
        models = header.kc_models(table.header)
        if sum(map(len, models.values())) > MAX_KC_COLUMNS:
            raise InputError(f"{table.source}: the limit is {MAX_KC_COLUMNS:,} KC columns")
        rows = []
        for line, cells in attrs.evolve(table, text=_text).rows():
            with at_line(table, line):
                step_id, unit, problem, step = (
                    "" if i is None else values.readable(cells[i]) for i in at
                )
                if not step_id or not problem:
                    raise InputError("the row has no Step ID or no Problem Name; remove it")
                needs = {
                    name: kcs
                    for name, places in models.items()
                    if (kcs := values.kcs([cells[i] for i in places], None, _text))
                }
                rows.append(ExportRow(line, step_id, unit, problem, step, needs))
                if len(rows) > MAX_STEPS:
                    raise InputError(f"an export may have at most {MAX_STEPS:,} steps")
        if not rows:
            raise InputError(f"{table.source}: there is no row below the header")
        used = {name for row in rows for name in row.kcs}
        return cls(table.source, rows, [name for name in models if name in used])

    def find_model(self, wanted: str) -> str | None:
        wanted = next(iter(header.kc_models([wanted])), wanted)
        alike = [name for name in self.models if name.casefold() == wanted.casefold()]
        return wanted if wanted in alike else alike[0] if len(alike) == 1 else None

    def choose_model(self, wanted: str | None) -> str:
        """The one asked for, else the only one that DataShop did not generate."""
        own = [name for name in self.models if name.lower() not in GENERATED_KC_MODELS]
        if wanted is None and len(only := own or self.models) == 1:
            return only[0]
        if wanted is not None and (found := self.find_model(wanted)):
            return found
        if not self.models:
            raise InputError(f"{self.source}: no step has a KC; export a KC model that has some")
        lacking = "" if wanted is None else f"there is no KC model {shown(wanted)}; "
        raise InputError(
            f"{self.source}: {lacking}choose a KC model with --kc-model, "
            f"one of {listed(self.models, 100)}"
        )

    def items(self, names: Collection[str]) -> list[str | None]:
        """For each row, which of the names stands for it. A step's bare name must be its alone."""
        uses = Counter(row.step for row in self.rows)
        options = ([*row.names, *[row.step] * (uses[row.step] == 1)] for row in self.rows)
        return [next((name for name in each if name in names), None) for each in options]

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


def _text(cell: str) -> str:
    return "" if (name := cell.strip()) == "." else name
