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

from ckt_engine.errors import ModelError, StoreError, listed
from ckt_engine.events import AnyEvent, Event
from ckt_engine.mastery import Fact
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
    """

    model: Mapping[str, Any] = attrs.Factory(dict)
    retired: Mapping[str, Links] = attrs.Factory(dict)
    renamed: Links = attrs.Factory(dict)
    lapsed: Links = attrs.Factory(dict)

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
    def inherited(self) -> str:
        """A digest of all here that shapes a state and is not in the model; empty if nothing is."""
        own = self.model.get("renamed", {})
        renamed = {old: new for old, new in self.renamed.items() if old not in own}
        return digest([self.retired, renamed]) if self.retired or renamed else ""

    def after(self, model: Model) -> "Curriculum":
        """The record once this model has written."""
        content, known = model.to_dict(), {**self.lapsed, **self.renamed}
        own = content.get("renamed", {})
        # A KC that lives on after a split is shared out once only, among steps retired by then.
        splits = {old: new for old, new in own.items() if old in new and known.get(old) != new}
        retired: dict[str, dict[str, Sequence[str]]] = {}
        for problem, step, kcs in self._steps():
            if step not in model.problems.get(problem, ()):
                retired.setdefault(problem, {})[step] = list(successors(kcs, splits))
        used = _practised(model.problems)
        revived = {kc for new in own.values() for kc in new}
        earlier = {
            old: new
            for old, new in known.items()
            if old not in own and (old in new or old not in revived)
        }
        lapsed = {old: new for old, new in earlier.items() if _ignores(model, used, old, new)}
        renamed = {old: new for old, new in earlier.items() if old not in lapsed}
        return Curriculum(content, retired, renamed | own, lapsed)

    def applied(self, event: AnyEvent) -> AnyEvent:
        """A stored event, with the KCs that it counts for."""
        kcs = _mapped(self.problems, event)
        if kcs is None:
            last = None if event.settled else _mapped(self.retired, event)
            # Whoever named these KCs knew of the splits so far, and so they are not split again.
            links = self._replacements if last or event.settled else self.renamed
            kcs = successors(last or event.kcs, links)
        return event._replace(kcs=tuple(kcs), settled=True)

    def renaming(self, facts: Iterable[Fact], event: AnyEvent) -> set[Fact]:
        """The facts of a stored event's verdict, under today's names."""
        links = self._replacements if event.settled else self.renamed
        if not links:
            return set(facts)
        return {fact._replace(kc=kc) for fact in facts for kc in successors([fact.kc], links)}

    def admitted(self, event: AnyEvent) -> AnyEvent:
        """A new event as it is to be stored: the KCs that a host gives outrank this record."""
        if not self.inherited or not event.kcs:
            return event
        given = event._replace(kcs=successors(event.kcs, self._replacements))
        counted = self.applied(event).kcs
        if counted in (event.kcs, given.kcs):
            return event._replace(kcs=counted)
        return given._replace(settled=True)

    def check_same_course(self, model: Model) -> None:
        """Refuse a model that gives the same problems to KCs of another subject altogether."""
        ours = {*self.model.get("kcs", ()), *self.renamed, *self.lapsed}
        ours |= _practised(self.problems) | _practised(self.retired)
        theirs = {*model.kcs, *model.renamed, *_practised(model.problems)}
        shared, foreign = 0, []
        for problem, step, was in self._steps():
            if now := model.problems.get(problem, {}).get(step):
                if not set(was).isdisjoint(now):
                    return
                shared += 1
                gone = theirs.isdisjoint([*was, *successors(was, self.renamed)])
                if gone and ours.isdisjoint(now):
                    foreign.append(problem)
        # A model with a default lists no KCs, so one step that changes shows nothing.
        if 2 * len(foreign) > shared and (shared > 1 or model.default is None):
            raise ModelError(
                f"this store holds answers to {listed(dict.fromkeys(foreign), 3)} under other KCs "
                "altogether. If the model is for another course, give it a `course` of its own; "
                "if its KCs replace the old ones, list those under `renamed`"
            )

    @cached_property
    def _replacements(self) -> Links:
        return {old: new for old, new in self.renamed.items() if old not in new}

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


def _ignores(model: Model, used: Set[str], old: str, new: Sequence[str]) -> bool:
    """Whether a model that does not mention a renaming goes by the names from before it."""
    named = [kc in used or kc in model.kcs for kc in new]
    if old in new:
        return not all(named)
    return old in used or (old in model.kcs and not any(named))
