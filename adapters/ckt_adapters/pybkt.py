"""pyBKT's table of parameters, as `Model.params()` gives it, as a model."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from ckt_adapters.files import Imported
from ckt_adapters.readers import values
from ckt_adapters.readers.tables import Table, at_line, open_table
from ckt_engine import Model, Params, validation
from ckt_engine.errors import InputError, ModelError, listed, shown
from ckt_engine.model import describing

_COLUMNS = ("skill", "param", "class", "value")
_HAIR = 1e-12

_Classes: TypeAlias = dict[str, dict[str, float]]
"""For each of a skill's parameters, its value in each class."""


class _Skill(NamedTuple):
    prior: float
    learns: float
    guesses: float
    slips: float
    forgets: float

    @property
    def telling(self) -> float:
        """How much likelier a right answer is if the skill is known."""
        return 1 - (self.guesses + self.slips)

    def upright(self) -> "_Skill":
        """The same predictions, with `known` as the name of the state that answers better.

        pyBKT's fit has no bounds, so on a real log some skills come out the other way round.
        """
        if self.telling >= 0:
            return self
        return _Skill(1 - self.prior, self.forgets, 1 - self.slips, 1 - self.guesses, self.learns)

    def params(self, forgets: bool) -> Params:
        within = 1 if self.telling > 0 else 1 - _HAIR  # A model needs guess + slip under 1.
        learn = min(self.learns, 1 - _HAIR) if forgets else self.learns
        own = {"lapse": self.forgets / (1 - learn)} if forgets else {}
        return Params(self.prior, learn, self.guesses * within, self.slips * within, own=own)


def import_pybkt(source: Any, *, encoding: str | None = None) -> Imported:
    """Read the frame itself, or a file that it was saved to.

    A model fitted with `forgets` gets the rule of that name. Under `Model.textbook()`, the result
    predicts as pyBKT does.
    """
    with open_table(source, encoding=encoding, is_header=is_header) as table:
        skills = _skills(table)
    with describing(table.source):
        given = {name: _single(name, classes) for name, classes in skills.items()}
    held = {name: skill.upright() for name, skill in given.items()}
    forgets = any(skill.forgets for skill in held.values())
    kcs = {name: skill.params(forgets) for name, skill in held.items()}
    model = Model(kcs, rule="forgets" if forgets else None)
    notes = {
        "KCs with known and unknown exchanged, as guesses + slips is over 1": sum(
            skill.telling < 0 for skill in given.values()
        ),
        "KCs whose answers tell nothing, as guesses + slips is 1": sum(
            skill.telling == 0 for skill in given.values()
        ),
        "KCs that forget too fast ever to be mastered": sum(
            max(1 - skill.forgets, skill.learns) < model.threshold for skill in held.values()
        ),
    }
    return Imported(model, +Counter(notes))


def is_header(cells: Sequence[str]) -> bool:
    return {cell.strip().lower() for cell in cells}.issuperset(_COLUMNS)


def _skills(table: Table) -> dict[str, _Classes]:
    if not is_header(table.header):
        raise ModelError(
            f"{table.source}: pyBKT's table has the columns {listed(_COLUMNS)}, and this has "
            f"{listed(table.header)}; save it with model.params().to_csv(FILE)"
        )
    header = [cell.strip().lower() for cell in table.header]
    skills: dict[str, _Classes] = defaultdict(lambda: defaultdict(dict))
    skill = param = ""
    for line, row in table.rows():
        cells = dict(zip(header, row, strict=True))
        # In a workbook, pandas merges the cells that repeat the one above.
        skill, param, class_ = cells["skill"] or skill, cells["param"] or param, cells["class"]
        with at_line(table, line):
            if param not in _Skill._fields:
                raise InputError(f"{shown(param)} is none of pyBKT's {listed(_Skill._fields)}")
            what = f"the {param} of {shown(validation.identifier(skill, 'the skill'))}"
            number = values.number(cells["value"])
            value = validation.probability(cells["value"] if number is None else number, what)
            if skills[skill][param].setdefault(class_, value) != value:
                raise InputError(f"{what} is given twice, with different values")
    if not skills:
        raise ModelError(f"{table.source}: the table has no rows")
    return skills


def _single(name: str, skill: _Classes) -> _Skill:
    if lacking := [param for param in _Skill._fields if param not in skill]:
        raise InputError(f"the skill {shown(name)} has no {listed(lacking)}")
    if any(len(classes) > 1 for classes in skill.values()):
        raise InputError(
            f"the skill {shown(name)} has several values of a parameter, and a KC here has one: "
            "refit without multilearn, multigs, multiprior and multipair, or fit the log here"
        )
    return _Skill(**{param: value for param in skill for value in skill[param].values()})
