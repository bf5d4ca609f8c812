"""What a store remembers of a course's content, so that evidence stays put when content changes.

An event holds the KCs of its day. Once its step has left the model, or a later model has left out
a renaming, only this record can say which KCs it counts for.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import cached_property
from typing import Any, Self, TypeAlias

import attrs

from ckt_engine.errors import ModelError, StoreError, listed, shown
from ckt_engine.events import AnyEvent, Event, heirs, split_off, today
from ckt_engine.model import Model, problem_id, successors

Links: TypeAlias = Mapping[str, Sequence[str]]


@attrs.frozen
class Curriculum:
    """A course's latest model, and what earlier ones said that still holds.

    Attributes:
        model: The content of the latest model's file; empty if there has been none.
        retired: For each step that it lacks, the KCs that the step last had.
        renamed: Every renaming in force.
        lapsed: Renamings that it does not follow, because it goes by the names from before.
        former: The courses whose students were copied into this one.
    """

    model: Mapping[str, Any] = attrs.Factory(dict)
    retired: Mapping[str, Links] = attrs.Factory(dict)
    renamed: Links = attrs.Factory(dict)
    lapsed: Links = attrs.Factory(dict)
    former: Sequence[str] = ()

    @classmethod
    def from_json(cls, text: str | None) -> Self:
        try:
            return cls() if text is None else cls(**json.loads(text))
        except (ValueError, TypeError):
            raise StoreError("a course's record is damaged: restore it from a backup") from None

    @cached_property
    def json(self) -> str:
        return json.dumps(attrs.asdict(self, recurse=False))

    @cached_property
    def problems(self) -> Mapping[str, Links]:
        return dict(self.model.get("problems", {}))

    @cached_property
    def kcs(self) -> set[str]:
        """Those that the model lists or practises."""
        return {*self.model.get("kcs", ()), *_practised(self.problems)}

    @cached_property
    def links(self) -> Links:
        """The renamings in force, and the lapsed ones backwards: what a later model stored under
        its new names counts for the KCs that those came from."""
        undone: dict[str, list[str]] = {}
        for old, new in sorted(self.lapsed.items()):
            for kc in sorted({*successors(new, self.renamed)} - self.kcs):
                undone.setdefault(kc, []).append(old)
        return {**undone, **self.renamed}

    @cached_property
    def inherited(self) -> str:
        """A digest of all here that shapes a state and is not in the model; empty if nothing is."""
        own = self.model.get("renamed", {})
        links = {old: new for old, new in self.links.items() if new != own.get(old)}
        return digest([self.retired, links]) if self.retired or links else ""

    def after(self, model: Model) -> "Curriculum":
        """The record once this model has written."""
        content, known = model.to_dict(), {**self.lapsed, **self.renamed}
        own, used = content.get("renamed", {}), _practised(model.problems)
        # A KC that lives on after a split is shared out once only, among steps retired by then.
        fresh = {old: [kc for kc in own[old] if kc not in known.get(old, ())] for old in own}
        splits = {old: [old, *fresh[old]] for old, new in own.items() if old in new}
        retired: dict[str, dict[str, Sequence[str]]] = {}
        for problem, step, kcs in self._steps():
            if step not in model.problems.get(problem, ()):
                retired.setdefault(problem, {})[step] = list(successors(kcs, splits))
        revived = {kc for new in own.values() for kc in new}
        renamed, lapsed = dict(own), dict[str, Sequence[str]]()
        for old, new in known.items():
            if old in own and old in new:  # What was split off earlier keeps its share.
                kept = [kc for kc in today(new, own) if kc in used or kc in model.kcs]
                renamed[old] = list(dict.fromkeys([*own[old], *kept]))
            elif old not in own and (old in new or old not in revived):
                (lapsed if _ignores(model, used, old, new, known | own) else renamed)[old] = new
        return Curriculum(content, retired, renamed, lapsed, self.former)

    def applied(self, event: AnyEvent) -> AnyEvent:
        """A stored event, with the KCs that it counts for."""
        kcs = _mapped(self.problems, event)
        if kcs is None and isinstance(event, Event) and not event.settled:
            kcs = today(_mapped(self.retired, event) or (), self.links)
        kcs = kcs or heirs(event.kcs, event.apart, self.links)
        return event._replace(kcs=tuple(kcs), apart=split_off(kcs, self.links))

    def admitted(self, event: AnyEvent) -> AnyEvent:
        """A new event as it is to be stored: the KCs that a host gives outrank this record."""
        if not self.inherited or not event.kcs:
            return event
        kcs = tuple(_mapped(self.problems, event) or today(event.kcs, self.links))
        event = event._replace(kcs=kcs, apart=split_off(kcs, self.links))
        if isinstance(event, Event) and self.applied(event).kcs != kcs:
            return event._replace(settled=True)
        return event

    def check_same_course(self, model: Model) -> None:
        """Without a course, a step may not swap a KC that has left the model for another."""
        after = self.after(model)
        for problem, step, kcs in self._steps():
            was, now = successors(kcs, after.links), model.problems.get(problem, {}).get(step, ())
            gone = [kc for kc in kcs if after.kcs.isdisjoint(successors([kc], after.links))]
            if gone and (others := [kc for kc in now if kc not in was]):
                raise ModelError(
                    f"in this store, step {shown(step)} of problem {shown(problem)} is of "
                    f"{listed(gone)}, which the model lacks, and not of {listed(others)}. If the "
                    "model is for another course, give it a `course` of its own; if its KCs "
                    "replace the old ones, list those under `renamed`"
                )

    def _steps(self) -> Iterable[tuple[str, str, Sequence[str]]]:
        for problems in self.retired, self.problems:
            for problem, steps in problems.items():
                yield from ((problem, step, kcs) for step, kcs in steps.items())


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


def _mapped(problems: Mapping[str, Links], event: AnyEvent) -> Sequence[str] | None:
    if not isinstance(event, Event):
        return None
    names = problem_id(event.problem, event.unit), event.problem
    return next((problems[name] for name in names if name in problems), {}).get(event.step)


def _practised(problems: Mapping[str, Links]) -> set[str]:
    return {kc for steps in problems.values() for kcs in steps.values() for kc in kcs}


def _ignores(model: Model, used: Set[str], old: str, new: Sequence[str], renamed: Links) -> bool:
    """Whether a model that does not mention a renaming goes by the names from before it."""

    def named(kcs: Iterable[str]) -> bool:
        return any(kc in used or kc in model.kcs for kc in kcs)

    if old in new:
        return not any(named(successors([kc], renamed)) or named([kc]) for kc in new if kc != old)
    return old in used or (old in model.kcs and not named(new))
