"""DataShop's export of KC models: a row for each step, with the ID that an import needs."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Self

import attrs

from ckt_adapters.readers import header, kc_models, values
from ckt_adapters.readers.formats import datashop_text
from ckt_adapters.readers.tables import Table, at_line, error_at
from ckt_engine.errors import InputError, shown
from ckt_engine.log import Coded
from ckt_engine.log.assemble import ONLY_STEP
from ckt_engine.mapping import Step, StepMap
from ckt_engine.model import problem_id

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
                    if (kcs := values.kcs([cells[i] for i in places], None, datashop_text))
                }
                rows.append(ExportRow(line, step_id, unit, problem, step, needs))
                if len(rows) > MAX_STEPS:
                    raise InputError(f"an export may have at most {MAX_STEPS:,} steps")
        if not rows:
            raise InputError(f"{table.source}: there is no row below the header")
        used = {name for row in rows for name in row.kcs}
        return cls(table.source, rows, [name for name in models if name in used])

    def find_model(self, wanted: str) -> str | None:
        return kc_models.find_model(self.models, wanted)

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
