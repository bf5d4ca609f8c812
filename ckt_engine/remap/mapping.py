"""A sparse mapping from steps to KCs: what a model, a Q-matrix and a log have in common."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import attrs
import numpy as np

from ckt_engine.errors import InputError, UnknownIdError, listed, shown
from ckt_engine.log.assemble import ONLY_STEP
from ckt_engine.model import Model
from ckt_engine.qmatrix import Change, QMatrix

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


@attrs.frozen(repr=False)
class StepMap:
    """The KCs that each step needs.

    Attributes:
        kcs: Every KC that a step may be given, in the order of a Q-matrix's columns.
        unlisted: Steps that a model is to leave to the log, unless they are changed.
    """

    needs: Mapping[Step, tuple[str, ...]]
    kcs: tuple[str, ...] = attrs.field()
    unlisted: frozenset[Step] = frozenset()

    @kcs.default
    def _those_needed(self) -> tuple[str, ...]:
        return tuple(sorted(set().union(*self.needs.values())))

    def __repr__(self) -> str:
        return f"<StepMap of {len(self.needs):,} steps and {len(self.kcs):,} KCs>"

    @classmethod
    def of_model(cls, model: Model) -> Self:
        problems = model.problems.items()
        return cls({Step(name, at): kcs for name, steps in problems for at, kcs in steps.items()})

    @classmethod
    def of_q(cls, q: QMatrix) -> Self:
        rows = q.to_mapping().items()
        return cls({Step.of(item): tuple(sorted(kcs)) for item, kcs in rows}, q.kcs)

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

    def step(self, item: str) -> Step:
        if item not in self.steps:
            raise UnknownIdError(f"no item {shown(item)}: there are {listed(list(self.steps), 3)}")
        return self.steps[item]

    def check_kc(self, kc: str) -> None:
        if kc not in self.kcs:
            raise UnknownIdError(f"no KC {shown(kc)}: there are {listed(self.kcs)}")

    def check(self, change: Change) -> None:
        """Raise unless the change can be made to this mapping."""
        needed = change.kc in self.needs[self.step(change.item)]
        self.check_kc(change.kc)
        if needed != (change.action == "drop"):
            raise InputError(
                f"cannot {change.action} {shown(change.kc)}: {shown(change.item)} "
                f"{'has it already' if needed else 'does not have it'}. "
                "Apply proposals to the mapping that they were made for"
            )

    def changed(self, changes: Iterable[Change]) -> Self:
        """A copy with these changes made. No step may lose its last KC."""
        edited: dict[Step, set[str]] = {}
        for change in changes:
            self.check(change)
            step = self.steps[change.item]
            kcs = edited.setdefault(step, set(self.needs[step]))
            (kcs.add if change.action == "add" else kcs.discard)(change.kc)
        if emptied := [step.item for step, kcs in edited.items() if not kcs]:
            raise InputError(
                f"that would leave {listed(emptied)} without a KC: "
                "accept the KC that is added there too, or keep the one that is dropped"
            )
        needs = {**self.needs, **{step: tuple(sorted(kcs)) for step, kcs in edited.items()}}
        return type(self)(needs, self.kcs, self.unlisted.difference(edited))

    def to_q(self, items: Sequence[str] | None = None) -> QMatrix:
        """The Q-matrix of all steps, or of these items and the KCs that they need."""
        if items is not None:
            return type(self)({step: self.needs[step] for step in map(self.step, items)}).to_q()
        column = {kc: at for at, kc in enumerate(self.kcs)}
        cells = np.zeros((len(self.needs), len(column)), bool)
        for row, kcs in zip(cells, self.needs.values(), strict=True):
            row[[column[kc] for kc in kcs]] = True
        return QMatrix(self.steps, self.kcs, cells)

    def into(self, model: Model) -> Model:
        """The model with this mapping. A calibration layer does not outlast a change."""
        problems = {problem: dict(steps) for problem, steps in model.problems.items()}
        for step, kcs in self.needs.items():
            if kcs and step not in self.unlisted:
                problems.setdefault(step.problem, {})[step.step] = kcs
        if problems == model.problems:
            return model
        return model.evolve(problems=problems, calibration=None)
