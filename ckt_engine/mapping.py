"""What every method of refinement takes and gives.

In order: a change and its evidence; the mapping from steps to KCs, which a model, a Q-matrix and a
log have in common; the tables of a test; the locks that a user sets; and the result.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import attrs
import numpy as np

from ckt_engine import validation
from ckt_engine.errors import InputError, UnknownIdError, counted, listed, shown
from ckt_engine.log.assemble import ONLY_STEP
from ckt_engine.model import Lesson, Model
from ckt_engine.notebook import notebook_html
from ckt_engine.numeric.arrays import Flags, Floats

Action: TypeAlias = Literal["add", "drop", "split", "merge"]
SplitKind: TypeAlias = Literal["transfer", "difficulty"]
Cell: TypeAlias = tuple[str, str]
"""An item and a KC."""
Problems: TypeAlias = Mapping[str, Mapping[str, tuple[str, ...]]]
Renamed: TypeAlias = Mapping[str, tuple[str, ...]]
Lock: TypeAlias = tuple[str | None, str | None]
"""An item and a KC. None stands for every item, or every KC."""
CurvePair: TypeAlias = Mapping[str, list[dict[str, Any]]]
"""The learning curves of the KCs that a change concerns, `before` and `after`."""

JOINER = " :: "
MAX_CELLS = 25_000_000
"""In a table of students by items, or of items by KCs."""
TRACER = "tracer"
"""The method for logs, which follows students as they learn."""
APPLIED = "apply"
"""The method of a result whose changes a person chose."""
_BY_VALUE = attrs.cmp_using(eq=lambda a, b: np.array_equal(a, b, equal_nan=True))


@attrs.frozen
class Evidence:
    """Why a change is proposed. What the method cannot give is None.

    Attributes:
        confidence: The chance, by the method's own model, that the change is right. For a split
            or a merge, that it predicts students at large better.
        votes: For each method that was asked, whether it makes this change too.
        held_out_gain: The rise in log-likelihood on students left out of the fit, in nats. The
            changes to one item share one figure.
        reason: What the answers show, in students' success rates.
        kind: Of a split. It is "transfer" if practice on one side tells less about the other side
            than about its own, once every step has its own difficulty; otherwise "difficulty".
        transfer_gain: What a split's first cut gains beyond those difficulties, in nats.
        practice_before, practice_after: The answers that a student gives on the steps concerned
            until mastering them, on average: as the mapping is, and with this change alone.
    """

    confidence: float | None = None
    votes: Mapping[str, bool] = attrs.field(factory=dict, hash=False)
    held_out_gain: float | None = None
    reason: str | None = None
    kind: SplitKind | None = None
    transfer_gain: float | None = None
    practice_before: float | None = None
    practice_after: float | None = None


@attrs.frozen
class Side:
    """A KC that a split or a merge makes.

    Attributes:
        items: The steps that a split gives it. A split's last side takes any that none lists.
        when: What those steps have in common, if factors say.
        success: The share of the answers to them that were right.
    """

    kc: str
    items: tuple[str, ...] = ()
    when: str | None = None
    success: float | None = None


@attrs.frozen
class MapChange:
    """Add a KC to an item or drop one from it; or split a KC, or merge others with it.

    Attributes:
        item: Empty for a split or a merge, which concern every step that needs the KC.
        sides: The KCs that a split or a merge makes.
        partners: The other KCs of a merge. With none, it only gives the KC a new name.
        factor: The feature of steps that explains a split, or its first cut, if any does.
    """

    item: str
    kc: str
    action: Action
    evidence: Evidence = Evidence()
    sides: tuple[Side, ...] = ()
    partners: tuple[str, ...] = ()
    factor: str | None = None

    @classmethod
    def split(cls, kc: str, into: Mapping[str, Iterable[str]]) -> Self:
        """`into` gives each new KC its items. The last also takes those that none lists."""
        for name, items in into.items():
            if isinstance(items, str):
                raise InputError(f"KC {shown(name)}: give a list of items, such as [{items!r}]")
        return cls("", kc, "split", sides=tuple(Side(name, tuple(into[name])) for name in into))

    @classmethod
    def merge(cls, kcs: Iterable[str], into: str) -> Self:
        if not (names := validation.identifiers(kcs, "the KCs to merge")):
            raise InputError(f"give at least one KC to merge into {shown(into)}")
        return cls("", names[0], "merge", sides=(Side(into),), partners=names[1:])

    @property
    def cell(self) -> Cell:
        return self.item, self.kc

    @property
    def regroups(self) -> bool:
        """Whether it is a split or a merge."""
        return self.action in ("split", "merge")

    @property
    def is_lead(self) -> bool:
        """Whether it is only for a person to look at: a split whose steps may just be harder."""
        return self.evidence.kind == "difficulty"

    @property
    def subject(self) -> str:
        """Its item, or the KC that it splits or merges."""
        return self.item or self.kc

    @property
    def label(self) -> str:
        """Words that name this change and no other, such as "add carry to 27+5"."""
        if self.regroups:
            verb = "rename" if self.action == "merge" and not self.partners else self.action
            return f"{verb} {' and '.join(self.kcs)}"
        return f"{self.action} {self.kc} {'to' if self.action == 'add' else 'from'} {self.item}"

    @property
    def kcs(self) -> tuple[str, ...]:
        return self.kc, *self.partners

    @property
    def into(self) -> tuple[str, ...]:
        return tuple(side.kc for side in self.sides)

    @property
    def regrouping(self) -> dict[str, Any]:
        return {"partners": list(self.partners), "into": list(self.into), "factor": self.factor}

    def named(self, *into: str) -> Self:
        """This split or merge, with other names for what it makes. Sides named alike are joined."""
        if len(into) != len(self.sides):
            raise InputError(f"to {self.label}, give {len(self.sides)} names")
        sides = (attrs.evolve(side, kc=kc) for side, kc in zip(self.sides, into, strict=True))
        return attrs.evolve(self, sides=tuple(sides))

    def supported(self, **evidence: Any) -> Self:
        """The same change, with more evidence."""
        return attrs.evolve(self, evidence=attrs.evolve(self.evidence, **evidence))

    def record(self) -> dict[str, Any]:
        """One flat record, in which `votes` names the methods that agree."""
        agreeing = [method for method, agrees in self.evidence.votes.items() if agrees]
        edit = {"item": self.item or None, "kc": self.kc, "action": self.action}
        return edit | self.regrouping | attrs.asdict(self.evidence) | {"votes": agreeing}


@attrs.frozen
class Ambiguity:
    """An edit of the refined mapping that the answers do not speak against, yet is not proposed.

    Attributes:
        structural: No answers to these items could rule it out, without assumptions about students.
    """

    item: str
    kc: str
    action: Action
    structural: bool = False


def _as_cell(cell: object) -> Cell:
    """Check that a caller's value is an (item, KC) pair."""
    match cell:
        case (str(item), str(kc)):
            return item, kc
    raise InputError(f"{shown(cell)} is not a cell: give an (item, KC) pair of strings")


class Step(NamedTuple):
    """A step, by its problem's key in a model and its own name."""

    problem: str
    step: str = ONLY_STEP

    @property
    def item(self) -> str:
        """The step's one name, for a Q-matrix's row or a proposal."""
        return self.problem if self.step == ONLY_STEP else f"{self.problem}{JOINER}{self.step}"

    @classmethod
    def of(cls, item: str) -> Self:
        """The step whose `item` is this name."""
        problem, _, step = item.partition(JOINER)
        return cls(problem, step) if problem and step not in ("", ONLY_STEP) else cls(item)


@attrs.frozen(eq=False, repr=False)
class StepMap:
    """The KCs that each step needs, sorted. Mappings with equal `needs` and `kcs` are equal.

    Attributes:
        kcs: Every KC that a step may be given, in the order of a Q-matrix's columns.
        unlisted: Steps that a model is to leave to the log, unless they are changed.
        mixed: Steps whose KCs differ between a log's rows. They take every side of a split.
        renamed: For each KC that was split or merged, the KCs that took its place.
    """

    needs: Mapping[Step, tuple[str, ...]]
    kcs: tuple[str, ...] = attrs.field()
    unlisted: frozenset[Step] = frozenset()
    mixed: frozenset[Step] = frozenset()
    renamed: Renamed = attrs.Factory(dict)

    @kcs.default
    def _those_needed(self) -> tuple[str, ...]:
        return tuple(sorted(set().union(*self.needs.values())))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StepMap) and (self.needs, self.kcs) == (other.needs, other.kcs)

    def __hash__(self) -> int:
        return hash(self.kcs)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.needs):,} steps and {len(self.kcs):,} KCs>"

    @staticmethod
    def of_model(model: Model) -> "StepMap":
        problems = model.problems.items()
        needs = {Step(name, at): kcs for name, steps in problems for at, kcs in steps.items()}
        return StepMap(needs)

    @cached_property
    def steps(self) -> Mapping[str, Step]:
        """The steps by their item names."""
        named: dict[str, Step] = {}
        for step in self.needs:
            if named.setdefault(step.item, step) != step:
                raise InputError(
                    f"two steps would both be called {shown(step.item)}: "
                    f"take {JOINER!r} out of the name of one of their problems"
                )
        return named

    @cached_property
    def items(self) -> tuple[str, ...]:
        return tuple(self.steps)

    @cached_property
    def needing(self) -> Mapping[str, list[Step]]:
        """The steps of each KC that has any."""
        steps = defaultdict(list)
        for step, kcs in self.needs.items():
            for kc in kcs:
                steps[kc].append(step)
        return dict(steps)

    @cached_property
    def cells(self) -> Flags:
        """The Q-matrix: a row for each of `items`, and a column for each of `kcs`."""
        column = {kc: at for at, kc in enumerate(self.kcs)}
        cells = np.zeros((len(self.items), len(column)), bool)
        for row, kcs in zip(cells, self.needs.values(), strict=True):
            row[[column[kc] for kc in kcs]] = True
        cells.flags.writeable = False
        return cells

    def to_mapping(self) -> dict[str, list[str]]:
        """{item: its KCs}."""
        return {item: list(self.needs[step]) for item, step in self.steps.items()}

    def step(self, item: str) -> Step:
        if item not in self.steps:
            raise UnknownIdError(f"no item {shown(item)}: there are {listed(self.items, 3)}")
        return self.steps[item]

    def check_kc(self, kc: str) -> None:
        if kc not in self.kcs:
            raise UnknownIdError(f"no KC {shown(kc)}: there are {listed(self.kcs)}")

    def only(self, items: Iterable[str]) -> "StepMap":
        """These items, and the KCs that they need."""
        return StepMap({step: self.needs[step] for step in map(self.step, items)})

    def flipped(self, cells: Iterable[Cell]) -> "StepMap":
        """A copy in which each of these (item, KC) pairs has the other value."""
        edited: dict[Step, tuple[str, ...]] = {}
        for item, kc in dict.fromkeys(map(_as_cell, cells)):
            self.check_kc(kc)
            step = self.step(item)
            edited[step] = tuple(sorted({kc} ^ set(edited.get(step, self.needs[step]))))
        needs, unlisted = {**self.needs, **edited}, self.unlisted.difference(edited)
        return StepMap(needs, self.kcs, unlisted, self.mixed.difference(edited), self.renamed)

    def check(self, change: MapChange) -> None:
        """Raise unless the change names what this mapping has. A KC to add may be a new one."""
        if change.action == "add":
            self._check_name(change.kc)
        else:
            for kc in change.kcs:
                self.check_kc(kc)
        if change.regroups:
            self._check_regrouping(change)
        elif (change.kc in self.needs[self.step(change.item)]) != (change.action == "drop"):
            raise InputError(
                f"cannot {change.action} {shown(change.kc)}: {shown(change.item)} "
                f"{'has it already' if change.action == 'add' else 'does not have it'}. "
                "Apply proposals to the mapping that they were made for"
            )

    def changed(self, changes: Iterable[MapChange], *, may_empty: bool = False) -> "StepMap":
        """A copy with KCs added and dropped, and then split and merged."""
        changes = list(dict.fromkeys(changes))
        edits = [change for change in changes if not change.regroups]
        for change in edits:
            self.check(change)
        kcs = tuple(dict.fromkeys([*self.kcs, *(change.kc for change in edits)]))
        widened = StepMap(self.needs, kcs, self.unlisted, self.mixed, self.renamed)
        edited = widened.flipped(change.cell for change in edits)
        emptied = {each.item: None for each in edits if not edited.needs[self.steps[each.item]]}
        if emptied and not may_empty:
            raise InputError(
                f"that would leave {listed(emptied)} without a KC: "
                "accept the KC that is added there too, or keep the one that is dropped"
            )
        return edited._regrouped([change for change in changes if change.regroups])

    def into(self, model: Model) -> Model:
        """The model with this mapping. A calibration layer does not outlast a change."""
        if former := [kc for kc in self.kcs if kc not in model.renamed.get(kc, [kc])]:
            raise InputError(
                f"the model has retired {listed(former)}, and passes its evidence to other KCs: "
                "use another name"
            )
        problems = {problem: dict(steps) for problem, steps in model.problems.items()}
        for step, kcs in self.needs.items():
            if kcs and step not in self.unlisted:
                problems.setdefault(step.problem, {})[step.step] = kcs
        if self.renamed:
            return _regrouped_model(model, problems, self.renamed)
        if problems == model.problems:
            return model
        return model.evolve(problems=problems, calibration=None)

    def _check_name(self, name: str, replaced: Sequence[str] = ()) -> None:
        """A name that differs from a KC's only in case or spacing is a slip, not a new KC."""
        spelling = validation.identifier(name, "a KC's name").casefold().split()
        if name not in self.kcs:
            for kc in self.kcs:
                if kc.casefold().split() == spelling and kc not in replaced:
                    raise InputError(f"{shown(name)} is nearly the KC {shown(kc)}: spell it alike")

    def _check_regrouping(self, change: MapChange) -> None:
        what = f"cannot {change.action} {listed(change.kcs)}"
        if change.action == "split" and len(set(change.into)) < 2:
            raise InputError(f"{what}: give it two new names or more")
        if change.action == "merge" and len(change.into) != 1:
            raise InputError(f"{what}: give one name for the result")
        for name in change.into:
            self._check_name(name, change.kcs if change.action == "merge" else ())
            if name in self.kcs and (change.action == "split" or name not in change.kcs):
                raise InputError(f"{what} into {shown(name)}, which is a KC already: rename it")
        if twice := _repeated(self.step(i).item for side in change.sides for i in set(side.items)):
            raise InputError(f"{what}: {twice} would be on two sides")

    def _regrouped(self, changes: Sequence[MapChange]) -> "StepMap":
        if twice := _repeated(name for each in changes for name in {*each.kcs, *each.into}):
            raise InputError(f"only one split or merge may use or make {twice}")
        needs, unlisted = dict(self.needs), set(self.unlisted)
        renamed: dict[str, tuple[str, ...]] = {}
        for change in changes:
            self.check(change)
            steps = [step for kc in change.kcs for step in self.needing.get(kc, ())]
            for step, gained in self._shares(change, steps).items():
                needs[step] = tuple(sorted(set(needs[step]).difference(change.kcs).union(gained)))
            if change.action == "split":  # Only a model can say which side a step is on.
                unlisted -= set(steps) - self.mixed
            renamed |= dict.fromkeys(change.kcs, tuple(dict.fromkeys(change.into)))
        kcs = heirs(self.kcs, renamed)
        return StepMap(
            needs, kcs, frozenset(unlisted), self.mixed, _composed(self.renamed, renamed)
        )

    def _shares(self, change: MapChange, steps: Sequence[Step]) -> dict[Step, tuple[str, ...]]:
        """What each step gets in the place of the KC that is split or merged."""
        side_of = {item: side.kc for side in change.sides for item in side.items}
        rest, names = change.into[-1], change.into
        shares = {
            step: names if step in self.mixed else (side_of.get(step.item, rest),) for step in steps
        }
        taken = {shares[step][0] for step in steps if step not in self.mixed}
        if change.action == "split" and (empty := [name for name in names if name not in taken]):
            raise InputError(
                f"the split of {shown(change.kc)} leaves {listed(empty)} with no step: "
                "give each side a step that needs the KC, or decline the split"
            )
        return shares


def heirs(kcs: Iterable[str], renamed: Renamed) -> tuple[str, ...]:
    """These KCs, with those that took an old one's place standing where it stood."""
    return tuple(dict.fromkeys(new for kc in kcs for new in renamed.get(kc, [kc])))


def _composed(earlier: Renamed, later: Renamed) -> dict[str, tuple[str, ...]]:
    both = {kc: heirs(earlier.get(kc, [kc]), later) for kc in (*earlier, *later)}
    return {kc: new for kc, new in both.items() if new != (kc,)}


def _regrouped_model(model: Model, problems: Problems, renamed: Renamed) -> Model:
    """The model with these problems. New KCs inherit parameters, lessons and prerequisites."""
    problems = {
        problem: {step: heirs(kcs, renamed) for step, kcs in steps.items()}
        for problem, steps in problems.items()
    }
    inherited = {
        new: model.kcs[kc] for kc in reversed(list(model.kcs)) for new in heirs([kc], renamed)
    }
    prerequisites: dict[str, tuple[str, ...]] = {}
    for kc, earlier in model.prerequisites.items():
        for new in heirs([kc], renamed):
            needed = heirs([*prerequisites.get(new, ()), *earlier], renamed)
            prerequisites[new] = tuple(other for other in needed if other != new)
    return model.evolve(
        kcs={kc: model.kcs.get(kc, inherited[kc]) for kc in heirs(model.kcs, renamed)},
        problems=problems,
        lessons={name: _lesson(each, problems, renamed) for name, each in model.lessons.items()},
        prerequisites={kc: earlier for kc, earlier in prerequisites.items() if earlier},
        renamed=_composed(model.renamed, renamed),
        calibration=None,
    )


def _lesson(lesson: Lesson, problems: Problems, renamed: Renamed) -> Lesson:
    """A side that the lesson does not practise is not its goal: it could never be finished."""
    practised = {kc for name in lesson.problems for kcs in problems[name].values() for kc in kcs}
    thresholds: dict[str, float] = {}
    for kc, threshold in lesson.thresholds.items():
        successors = heirs([kc], renamed)
        for new in [each for each in successors if each in practised] or successors:
            thresholds[new] = max(threshold, thresholds.get(new, 0))
    return attrs.evolve(lesson, thresholds=thresholds)


class QMatrix(StepMap):
    """A mapping given as a table: `cells` has a row per item and a column per KC.

    An item may have no KC, since that is one of the faults that refinement repairs.
    """

    def __init__(self, items: Iterable[str], kcs: Iterable[str], cells: Any) -> None:
        items, kcs = _names(items, "item"), _names(kcs, "KC")
        table = _zeros_and_ones(cells, item=items, KC=kcs, allow_missing=False)
        rows = (tuple(sorted(kcs[at] for at in np.flatnonzero(row))) for row in table)
        super().__init__(dict(zip(map(Step.of, items), rows, strict=True)), kcs)

    @classmethod
    def from_mapping(cls, mapping: Mapping[str, Iterable[str]]) -> Self:
        """Build from {item: its KCs}. The columns are the KCs in sorted order."""
        for item, needed in mapping.items():
            if isinstance(needed, str):
                raise InputError(f"item {item!r}: give a list of KCs, such as [{needed!r}]")
        rows = [set(needed) for needed in mapping.values()]
        kcs = sorted(set().union(*rows), key=str)
        return cls(mapping, kcs, [[kc in row for kc in kcs] for row in rows])


@attrs.frozen(init=False)
class Responses:
    """A row per student and a column per item: 1 is right, 0 wrong, and None or NaN missing."""

    students: tuple[str, ...]
    items: tuple[str, ...]
    answers: Floats = attrs.field(eq=_BY_VALUE, hash=False)

    def __init__(self, students: Iterable[str], items: Iterable[str], answers: Any) -> None:
        students, items = _names(students, "student"), _names(items, "item")
        table = _zeros_and_ones(answers, student=students, item=items, allow_missing=True)
        if np.isnan(table).all():
            raise InputError("every answer is missing: give 1 for right and 0 for wrong")
        table.flags.writeable = False
        self.__attrs_init__(students, items, table)

    def aligned_with(self, q: StepMap) -> Floats:
        """Return the answers with their columns in the order of the Q-matrix's items."""
        columns = {item: column for column, item in enumerate(self.items)}
        mapped = set(q.items)
        strays = {
            "the responses": [item for item in self.items if item not in mapped],
            "the Q-matrix": [item for item in q.items if item not in columns],
        }
        found = [f"only in {where}: {listed(items)}" for where, items in strays.items() if items]
        if found:
            raise InputError(
                f"the items do not match ({'; '.join(found)}). "
                "Give both tables the same items, spelt alike; their order is free"
            )
        return self.answers[:, [columns[item] for item in q.items]]


def _names(given: Iterable[str], kind: str) -> tuple[str, ...]:
    if isinstance(given, str) or not (names := tuple(given)):
        raise InputError(f"give a list of at least one {kind}")
    for name in names:
        validation.identifier(name, f"each {kind}'s name")
    if repeated := _repeated(names):
        raise InputError(f"each {kind} needs a name of its own; repeated: {repeated}")
    return tuple(map(str, names))


def _repeated(names: Iterable[str]) -> str:
    return listed([name for name, count in Counter(names).items() if count > 1])


def _zeros_and_ones(given: Any, *, allow_missing: bool, **axes: Sequence[str]) -> Floats:
    """`axes` has the names of the rows and then of the columns, by what they are."""
    (row_kind, row_names), (column_kind, column_names) = axes.items()
    # Objects keep a ragged or textual table as it was given, so that the message can quote it.
    numeric = isinstance(given, np.ndarray) and given.dtype.kind in "biuf"
    table = np.array(given, dtype=None if numeric else object)
    if table.shape != (len(row_names), len(column_names)):
        raise InputError(
            f"expected {len(row_names)} rows (one per {row_kind}) of {len(column_names)} entries "
            f"(one per {column_kind}), but the table has shape {table.shape}"
        )
    valid = (table == 0) | (table == 1)
    if allow_missing:
        valid |= (table != table) | (table == np.array(None))
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        allowed = "0, 1 or missing" if allow_missing else "0 or 1"
        raise InputError(
            f"{row_kind} {row_names[row]!r}, {column_kind} {column_names[column]!r}: "
            f"the entry is {table.item(row, column)!r}, but must be {allowed}"
        )
    return table.astype(np.float64)


@attrs.frozen
class Locks:
    """The cells that a user wants left as they are."""

    held: frozenset[Lock] = frozenset()

    @classmethod
    def of(cls, locks: Iterable[Lock], mapping: StepMap) -> Self:
        """A misspelt lock would protect nothing, so each must name what the mapping has."""
        return cls(frozenset(_checked_lock(lock, mapping) for lock in locks))

    def holds(self, item: str, kc: str) -> bool:
        return not self.held.isdisjoint([(item, kc), (item, None), (None, kc)])

    def cells(self, q: StepMap) -> Flags:
        """Which cells of a Q-matrix are locked."""
        if not self.held:
            return np.zeros_like(q.cells)
        return np.array([[self.holds(item, kc) for kc in q.kcs] for item in q.items])

    def kcs(self, mapping: StepMap) -> set[str]:
        """The KCs that no split or merge can touch: it would take them from a locked step."""
        kept = {kc for item, kc in self.held if item is None and kc is not None}
        for item, locked in self.held:
            if item is not None:
                kept.update(kc for kc in mapping.needs[mapping.step(item)] if locked in (None, kc))
        return kept


def _checked_lock(lock: object, mapping: StepMap) -> Lock:
    match lock:
        case (str() | None as item, str() | None as kc) if (item, kc) != (None, None):
            try:
                if item is not None:
                    mapping.step(item)
                if kc is not None:
                    mapping.check_kc(kc)
            except InputError as error:
                raise type(error)(f"cannot lock: {error}") from None
            return item, kc
    raise InputError(f"{shown(lock)} is not a lock: give (item, KC), (item, None) or (None, KC)")


@attrs.frozen
class HeldOut:
    """How much better the tracer predicts students who were kept from a change's search and fits.

    Attributes:
        log_likelihood: Of their answers, under the given mapping.
        gain: What the proposals together add to it, leads aside, in nats, with a 95% `interval`
            over students. These students also vetted the proposals, so new ones will gain less.
        cross_validated: Whether every student was held out in turn, and not one fold of them.
    """

    students: int
    steps: int
    log_likelihood: float
    gain: float
    interval: tuple[float, float] | None
    cross_validated: bool = False


@attrs.frozen(repr=False)
class Refinement:
    """Changes proposed to a mapping, with their evidence. From a log, the best come first.

    Attributes:
        ambiguities: Edits of the refined mapping that the answers cannot rule out.
        notes: Sentences on how far the result can be trusted.
        students, steps, skipped: The students and first attempts used, and the rows that were not.
        weighed: How many items had answers enough to be judged, where some may not have.
        curves: For the best changes from a log.
    """

    method: str
    original: StepMap
    changes: tuple[MapChange, ...]
    ambiguities: tuple[Ambiguity, ...] = ()
    notes: tuple[str, ...] = ()
    held_out: HeldOut | None = None
    students: int = 0
    steps: int = 0
    skipped: Mapping[str, int] = attrs.Factory(dict)
    weighed: int | None = None
    curves: Mapping[MapChange, CurvePair] = attrs.Factory(dict)

    def __repr__(self) -> str:
        return f"<Refinement: {self.summary}>"

    @property
    def recommended(self) -> list[MapChange]:
        """The changes that are made unasked: all but the leads, unless a person chose those."""
        return [each for each in self.changes if self.method == APPLIED or not each.is_lead]

    @cached_property
    def refined(self) -> StepMap:
        """The mapping with the recommended changes made."""
        return self.original.changed(self.recommended, may_empty=True)

    def chosen(self, accepted: Iterable[MapChange | Cell | str]) -> list[MapChange]:
        """The proposals that these labels, cells, items or KCs name. Changes pass as they are."""
        changes = []
        for each in accepted:
            name = each if isinstance(each, str | MapChange) else _as_cell(each)
            named = [c for c in self.changes if name in (c.label, c.cell, c.subject, *c.partners)]
            if not (named := [name] if isinstance(name, MapChange) else named):
                subjects = listed(dict.fromkeys(change.subject for change in self.changes))
                raise UnknownIdError(
                    f"no change was proposed for {shown(name)}: it is not among {subjects or 'any'}"
                )
            changes += named
        return list(dict.fromkeys(changes))

    def apply(self, accepted: Iterable[MapChange | Cell | str]) -> StepMap:
        """The original mapping with only these changes, or the proposals that they name, made."""
        return self.original.changed(self.chosen(accepted))

    def made_in(self, earlier: StepMap | Model) -> list[MapChange]:
        """The proposals that have been made in a mapping, which must differ by nothing else."""
        mapping = StepMap.of_model(earlier) if isinstance(earlier, Model) else earlier
        needs, new = mapping.to_mapping(), set(mapping.kcs) - set(self.original.kcs)
        made = [
            each
            for each in self.changes
            if each.regroups and (each.kc in earlier.renamed or not new.isdisjoint(each.into))
        ]
        renamed = self.original.changed(made).renamed
        for edit in (each for each in self.changes if each.item in needs):
            lacks = set(needs[edit.item]).isdisjoint(heirs([edit.kc], renamed))
            made += [edit] if lacks == (edit.action == "drop") else []
        expected = self.original.changed(made, may_empty=True).to_mapping()
        if others := [item for item, kcs in needs.items() if expected.get(item, kcs) != kcs]:
            raise InputError(f"it has other changes than these proposals, to {listed(others, 3)}")
        return made

    @property
    def summary(self) -> str:
        items, kcs = len(self.original.needs), counted(len(self.original.kcs), "KC")
        basis = f"{counted(self.steps, 'answer')} by {counted(self.students, 'student')}"
        if self.weighed == 0 and not self.changes:
            return f"Too few students answered any one step to judge the mapping, in {basis}."
        verb = "Applied" if self.method == APPLIED else f"The method {self.method} proposes"
        if made := len(self.recommended):
            what = f"{counted(made, 'change')} to {len(self.diff):,} of"
        elif self.weighed is not None and self.weighed < items:
            what = f"no change to the {self.weighed:,} that it could judge of"
        else:
            what = "no change to"
        ending = f", from {basis}" if self.steps else ""
        if leads := len(self.changes) - made:
            ending += f". It has {counted(leads, 'lead')} to look at: steps that may just be harder"
        return f"{verb} {what} {counted(items, 'item')} with {kcs}{ending}."

    @cached_property
    def diff(self) -> list[dict[str, Any]]:
        """For each changed item, its KCs before and after."""
        old, new = self.original.needs, self.refined.needs
        edited = [self.original.steps[change.item] for change in self.changes if change.item]
        return [
            {"item": step.item, "before": list(old[step]), "after": list(new[step])}
            for step in dict.fromkeys([*edited, *old])
            if old[step] != new[step]
        ]

    def records(self) -> list[dict[str, Any]]:
        """A flat record for each change, for a data frame."""
        return [change.record() for change in self.changes]

    def _repr_html_(self) -> str:
        return notebook_html([self.summary, *self.notes], {"records()": self.records()})

    def to_dict(self) -> dict[str, Any]:
        """Plain records, ready for `json.dumps`."""
        whole = {"refined": self.refined.to_mapping()} if isinstance(self.original, QMatrix) else {}
        return {
            "summary": self.summary,
            "method": self.method,
            "students": self.students,
            "steps": self.steps,
            "skipped": dict(self.skipped),
            "items": len(self.original.needs),
            "weighed": self.weighed,
            "kcs": len(self.original.kcs),
            "changes": list(map(self._change, self.changes)),
            "held_out": None if self.held_out is None else attrs.asdict(self.held_out),
            "ambiguities": [self._place(edit) | attrs.asdict(edit) for edit in self.ambiguities],
            "notes": list(self.notes),
            "diff": self.diff,
            **whole,
        }

    def _change(self, change: MapChange) -> dict[str, Any]:
        record = {**self._place(change), "kc": change.kc, "action": change.action}
        if change.regroups:
            record |= change.regrouping | {"sides": [attrs.asdict(side) for side in change.sides]}
        return record | {
            "label": change.label,
            "requires": [each.label for each in self._required(change)],
            "evidence": attrs.asdict(change.evidence),
            "curves": self.curves.get(change),
        }

    def _required(self, change: MapChange) -> list[MapChange]:
        """An item's only KC cannot be dropped without an add, which takes its place."""
        if change.action != "drop" or self.original.needs[self.original.step(change.item)][1:]:
            return []
        return [each for each in self.changes if each.item == change.item and each != change][:1]

    def _place(self, edit: MapChange | Ambiguity) -> dict[str, Any]:
        if not edit.item:
            return dict.fromkeys(["item", *Step._fields])
        return {"item": edit.item, **self.original.steps[edit.item]._asdict()}


def applied(
    mapping: StepMap,
    changes: Iterable[MapChange],
    *,
    locked: Iterable[Lock] = (),
    declined: int = 0,
) -> Refinement:
    """The result of making changes that a person chose or wrote, with no search."""
    changes, locks = tuple(changes), Locks.of(locked, mapping)
    mapping.changed(changes)
    for change in changes:
        if locks.kcs(mapping) & {*change.kcs} if change.regroups else locks.holds(*change.cell):
            raise InputError(
                f"the change to {shown(change.subject)} is both accepted and locked: "
                "decline it, or lift the lock"
            )
    notes = [f"Proposals not accepted: {declined:,}."] if declined else []
    if new := sorted({change.kc for change in changes} - set(mapping.kcs)):
        notes.append(f"KCs that the mapping did not have before: {listed(new)}.")
    return Refinement(APPLIED, mapping, changes, notes=tuple(notes))
