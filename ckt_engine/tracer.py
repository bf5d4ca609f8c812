"""The pure step function: a state and an event give a new state and an explanation."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from ckt_engine import events
from ckt_engine.calibration import advance
from ckt_engine.checked_rule import CheckedRule
from ckt_engine.declarations import calibration_for, fingerprint, rule_for
from ckt_engine.events import Time
from ckt_engine.live import overrides
from ckt_engine.live.catalogue import Catalogue
from ckt_engine.live.reading import Reader
from ckt_engine.model import Model, problem_id
from ckt_engine.rules import KC, Rule, at_fault
from ckt_engine.safeguards import AT_FAULT, proven_after
from ckt_engine.selection import Decision, Selector
from ckt_engine.selectors import DEFAULT_SELECTOR
from ckt_engine.servings import Recent
from ckt_engine.state import Belief, Change, Event, Standing, State, Update, place


class Tracer:
    """A model and a rule, ready to trace. It keeps nothing about students, so threads may share it.

    A state traced under another model can be carried on, since its values go by KC name. It keeps
    its old fingerprint, to show that `rebuild` would give other values.

    Methods that take `time` allow for forgetting up to then; without it, no time has passed.
    """

    def __init__(self, model: Model, rule: Rule | None = None) -> None:
        self.model = model
        self.rule = rule_for(model, rule)
        self.fingerprint = fingerprint(model, self.rule)
        self._rule = CheckedRule(self.rule, model)
        self._layer = calibration_for(model, self.rule)
        self._reader = Reader(model, self._rule, self._layer)
        self._confirms = self._layer is not None and model.min_success > 0

    def start(self) -> State:
        """The state of a student who has answered nothing."""
        return State(self.fingerprint, {}, {}, Recent(), {})

    def step(
        self,
        state: State,
        problem: str,
        step: str,
        correct: bool | None = None,
        *,
        score: float | None = None,
        view: str | int | None = None,
        kcs: Iterable[str] | None = None,
        unit: str | None = None,
        time: Time | None = None,
        learn: bool = True,
    ) -> tuple[State, Update]:
        """Trace one answer. The arguments are those of `Engine.observe`."""
        event = events.answer(
            self.model, problem, step, correct, score, kcs, view, unit, time, learn
        )
        return self.apply(self._carried(state), event)

    def apply(self, state: State, event: Event) -> tuple[State, Update]:
        """Trace a new event, under the KCs that it names."""
        if event.kind != "answer":
            return self._override(state, event, event.kcs)
        if not event.kcs:
            raise events.unknown_step(self.model, event.problem, event.step, event.unit)
        return self._answer(state, event, event.kcs)

    def retrace(self, state: State, event: Event) -> tuple[State, Update]:
        """Trace a stored event. A step that has left the model goes by its stored, known KCs."""
        model = self.model
        kcs = model.mapped(event.problem, event.step, event.unit) or [
            kc
            for kc in (event.kcs if event.settled else model.successors(event.kcs))
            if model.default or kc in model.kcs
        ]
        return (self._answer if event.kind == "answer" else self._override)(state, event, kcs)

    def rebuild(self, events: Iterable[Event], state: State | None = None) -> State:
        """Trace stored events, from the start or on from `state`."""
        state = self.start() if state is None else self._carried(state)
        for event in events:
            state, _ = self.retrace(state, event)
        return state

    def history(self, events: Iterable[Event], kc: str | None = None) -> Iterator[Change]:
        """What each stored event that counts did to each of its KCs, or to one."""
        state = self.start()
        for event in events:
            state, update = self.retrace(state, event)
            if not update.retry:
                yield from (Change.of(event, update, it) for it in update.after if kc in (None, it))

    def kcs(
        self, problem: str, step: str, kcs: Iterable[str] | None = None, unit: str | None = None
    ) -> tuple[str, ...]:
        """The KCs that a step is traced under."""
        if found := events.step_kcs(self.model, problem, step, unit, kcs):
            return found
        raise events.unknown_step(self.model, problem, step, unit)

    def predict(
        self,
        state: State,
        problem: str,
        step: str,
        *,
        kcs: Iterable[str] | None = None,
        unit: str | None = None,
        time: Time | None = None,
    ) -> float:
        """The chance of a right first attempt at a step; calibrated, if the model has the layer."""
        names = self.kcs(problem, step, kcs, unit)
        offset = self._layer.offset(problem_id(problem, unit), step) if self._layer else None
        return self._reader.success(self._carried(state), names, events.seconds(time), offset)

    def progress(
        self, state: State, *, lesson: str | None = None, time: Time | None = None
    ) -> dict[str, Standing]:
        """Where the student stands on a lesson's KCs; else on the model's, and any other met."""
        state, now = self._carried(state), events.seconds(time)
        return self._reader.progress(state, self._reader.goals(state, lesson), now)

    def mastery(
        self, state: State, *, lesson: str | None = None, time: Time | None = None
    ) -> dict[str, float]:
        """The chance of knowing each KC of `progress`."""
        state = self._carried(state)
        return self._reader.known(state, self._reader.goals(state, lesson), events.seconds(time))

    def mastered(
        self,
        state: State,
        thresholds: Mapping[str, float] | None = None,
        *,
        lesson: str | None = None,
    ) -> frozenset[str]:
        """The KCs of `progress` that are mastered. `thresholds` gives some of them their own."""
        state = self._carried(state)
        goals = self._reader.goals(state, lesson)
        own = {kc: threshold for kc, threshold in (thresholds or {}).items() if kc in goals}
        return self._reader.mastered(state, {**goals, **own})

    def select(
        self,
        state: State,
        candidates: Iterable[str] | None = None,
        *,
        student: str = "",
        lesson: str | None = None,
        selector: Selector | None = None,
        repeats: bool | None = None,
        resume: bool = False,
        review: bool = False,
        time: Time | None = None,
        seed: int = 0,
    ) -> Decision:
        """Choose the next problem, as `Engine.select` does. `student` and `seed` settle ties."""
        state, now = self._carried(state), events.seconds(time)
        seen = self._reader.student(state, student, lesson, now, review)
        return self._catalogue.decide(
            DEFAULT_SELECTOR if selector is None else selector,
            seen,
            state.recent,
            candidates,
            lesson=lesson,
            repeats=repeats,
            resume=resume,
            seed=seed,
        )

    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue(self.model)

    def _carried(self, state: State) -> State:
        if state.fingerprint == self.fingerprint or not self.model.renamed:
            return state
        return overrides.carried_over(self.model, state)

    def _answer(self, state: State, event: Event, names: Sequence[str]) -> tuple[State, Update]:
        recent, retry = place(state.recent, event)
        served = self._count_serving(state, recent, event)
        kcs, before = self._reader.recall(state, names, event.time, event.learn)
        if retry or not kcs:
            state = state._replace(served=served, recent=recent)
            return state, Update(before, dict(before), {}, recent.number, retry)

        beliefs, after = self._weigh(state, names, kcs, event)
        blame = {} if event.correct else _blame(names, kcs)
        form = state.form
        if self._layer is not None:
            form = advance(form, names, self._rule.predict(kcs), event.credit)
        state = State(state.fingerprint, beliefs, served, recent, form)
        if self._confirms:
            state = self._confirm(state, [kc for kc in names if blame.get(kc, 1) > AT_FAULT])
        return state, Update(before, after, blame, recent.number, False)

    def _count_serving(self, state: State, recent: Recent, event: Event) -> Mapping[str, int]:
        opened = recent.servings > state.recent.servings
        if opened and (problem := self.model.listed_as(event.problem, event.unit)):
            return {**state.served, problem: state.served.get(problem, 0) + 1}
        return state.served

    def _weigh(
        self, state: State, names: Sequence[str], kcs: list[KC], event: Event
    ) -> tuple[dict[str, Belief], dict[str, float]]:
        """All beliefs after the answer, by the rule and the safeguards; and the new values."""
        rule, promotes = self._rule, event.correct or self.model.promote_on_error
        values = rule.update(kcs, event.correct, event.score)
        memories = rule.remember(kcs, event.correct, event.score) if rule.declared.memory else None
        beliefs, after = {**state.beliefs}, {}
        for at, name in enumerate(names):
            old = self._reader.belief(state, name)
            after[name] = known = values[at]
            proven = proven_after(old.proven, kcs[at].known, known, promotes)
            time = self._reader.latest(old, event.time)
            memory = memories[at] if memories else None
            vouched = old.vouched and min(old.vouched, proven)
            beliefs[name] = Belief(known, proven, old.attempts + 1, time, memory, vouched)
        return beliefs, after

    def _confirm(self, state: State, judged: Sequence[str]) -> State:
        """A KC on which the student is not expected to succeed is not mastered, whatever its K."""
        doubted = {
            kc: state.beliefs[kc]._replace(proven=state.beliefs[kc].vouched)
            for kc in judged
            if self._reader.expected(state, kc) < self.model.min_success
        }
        return state._replace(beliefs={**state.beliefs, **doubted}) if doubted else state

    def _override(self, state: State, event: Event, names: Sequence[str]) -> tuple[State, Update]:
        state = state._replace(recent=place(state.recent, event)[0])
        if not event.kcs:
            names = list(state.beliefs)
        before = self._reader.known(state, names, event.time)
        if event.kind == "reset":
            state = overrides.after_reset(self.model, state, names)
        else:
            beliefs = dict(state.beliefs)
            for kc in names:
                belief = self._reader.belief(state, kc)
                now = belief._replace(
                    known=before[kc], time=self._reader.latest(belief, event.time)
                )
                beliefs[kc] = overrides.assigned(self.model, kc, now, event)
            state = state._replace(beliefs=beliefs)
        after = self._reader.known(state, names, event.time)
        return state, Update(before, after, {}, state.recent.servings, False)


def _blame(names: Sequence[str], kcs: Sequence[KC]) -> dict[str, float]:
    return {names[0]: 1.0} if len(kcs) == 1 else dict(zip(names, at_fault(kcs), strict=True))
