"""The mapping from steps to KCs: what a model, a Q-matrix and a log have in common."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import attrs
import numpy as np

from ckt_engine import validation
from ckt_engine.errors import InputError, UnknownIdError, listed, shown
from ckt_engine.log.assemble import ONLY_STEP
from ckt_engine.mapping.changes import Cell, MapChange, as_cell
from ckt_engine.model import Lesson, Model
from ckt_engine.numeric.arrays import Flags

Problems: TypeAlias = Mapping[str, Mapping[str, tuple[str, ...]]]
Renamed: TypeAlias = Mapping[str, tuple[str, ...]]

JOINER = " :: "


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
        for item, kc in dict.fromkeys(map(as_cell, cells)):
            self.check_kc(kc)
            step = self.step(item)
            edited[step] = tuple(
                sorted({kc}.symmetric_difference(edited.get(step, self.needs[step])))
            )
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
        edited = StepMap(self.needs, kcs, self.unlisted, self.mixed, self.renamed)
        edited = edited.flipped(change.cell for change in edits)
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
                raise InputError(
                    f"{what} into {shown(name)}, which is a KC already: use a new name"
                )
        sides = Counter(self.step(item).item for side in change.sides for item in set(side.items))
        if twice := [item for item, count in sides.items() if count > 1]:
            raise InputError(f"{what}: {listed(twice)} would be on two sides")

    def _regrouped(self, changes: Sequence[MapChange]) -> "StepMap":
        if not changes:
            return self
        names = Counter(name for each in changes for name in {*each.kcs, *each.into})
        if twice := [name for name, count in names.items() if count > 1]:
            raise InputError(f"only one split or merge may use or make {listed(twice)}")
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
