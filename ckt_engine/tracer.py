"""The pure step function: a state and an event give a new state and an explanation."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, assert_never

from ckt_engine import events, mastery, validation
from ckt_engine.calibration import advance
from ckt_engine.checked_rule import CheckedRule
from ckt_engine.declarations import calibration_for, fingerprint, rule_for
from ckt_engine.errors import InputError, shown
from ckt_engine.events import AnyEvent, Assignment, Credit, Event, Reset, Time
from ckt_engine.mastery import Earned, Rest
from ckt_engine.model import Model, problem_id
from ckt_engine.placement import MAX_ANSWERS
from ckt_engine.rules import KC, Rule, at_fault
from ckt_engine.safeguards import GAP, held
from ckt_engine.selection import VARIETY, Decision, Selector, check_selector
from ckt_engine.selectors import DEFAULT_SELECTOR
from ckt_engine.sequencing import LessonStatus, Request, Sequencer, candidate_names, lesson_names
from ckt_engine.servings import Recent
from ckt_engine.standing import Reader, days_since
from ckt_engine.state import Belief, Change, Standing, State, Update

_built = tuple.__new__
"""Builds a named tuple from all its fields, in a third of the time that calling its class takes."""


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
        self.goals = self._reader.goals
        self._textbook = model.is_textbook
        self._layer_confirms = bool(self._reader.judge and model.min_success)
        self._start = State(
            self.fingerprint, {}, {}, Recent(), {}, self._reader.settled(Earned(), {})
        )

    def start(self) -> State:
        """The state of a student who has answered nothing."""
        return self._start._replace(beliefs={}, served={}, form={})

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

    def apply(self, state: State, event: AnyEvent) -> tuple[State, Update]:
        """Trace a new event, under the KCs that it names."""
        if not isinstance(event, Event):
            return self._override(state, event, event.kcs)
        if not event.kcs:
            raise events.unknown_step(self.model, event.problem, event.step, event.unit)
        return self._answer(state, event, event.kcs)

    def retrace(self, state: State, event: AnyEvent) -> tuple[State, Update]:
        """Trace a stored event. A step that has left the model goes by its stored, known KCs."""
        if isinstance(event, Event):
            mapped = self.model.mapped(event.problem, event.step, event.unit)
            return self._answer(state, event, mapped or self._stored_kcs(event))
        return self._override(state, event, self._stored_kcs(event))

    def rebuild(
        self, events: Iterable[AnyEvent], state: State | None = None, *, keep: State | None = None
    ) -> State:
        """Trace stored events, from the start or on from `state`.

        Args:
            keep: The student's state under an earlier model, whose mastery is to be kept.
        """
        state = self.start() if state is None else self._carried(state)
        for event in events:
            state, _ = self.retrace(state, event)
        return state if keep is None else self.keeping(state, self._carried(keep).earned)

    def keeping(self, state: State, earned: Earned) -> State:
        """The state with what the student earned under any model, beside what this one grants."""
        lasting = {fact for fact in state.earned.facts() if fact.kind != "mastered"}
        earned = Earned.of(earned.facts() | lasting)
        return state._replace(earned=self._reader.settled(earned, state.beliefs))

    def history(self, events: Iterable[AnyEvent], kc: str | None = None) -> Iterator[Change]:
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
        state, now = self._carried(state), events.seconds(time)
        return self._reader.success(state, problem_id(problem, unit), step, names, now)

    def skippable(self, state: State, problem: str, *, time: Time | None = None) -> bool:
        """Whether a problem's KCs are all mastered, and each step is as likely as `min_success`."""
        candidate_names(self.model, [problem])
        state, now, reader = self._carried(state), events.seconds(time), self._reader
        return all(
            reader.mastered(state, kcs, None).issuperset(kcs)
            and reader.success(state, problem, step, kcs, now) >= self.model.min_success
            for step, kcs in self.model.problems[problem].items()
        )

    def progress(
        self, state: State, *, lesson: str | None = None, time: Time | None = None
    ) -> dict[str, Standing]:
        """Where the student stands on a lesson's KCs; else on the model's, and any other met."""
        return self._reader.progress(self._carried(state), lesson, events.seconds(time))

    def mastery(
        self, state: State, *, lesson: str | None = None, time: Time | None = None
    ) -> dict[str, float]:
        """The chance of knowing each KC of `progress`."""
        state, now = self._carried(state), events.seconds(time)
        return self._reader.known(state, self._reader.thresholds(state, lesson), now)

    def mastered(
        self,
        state: State,
        thresholds: Mapping[str, float] | None = None,
        *,
        lesson: str | None = None,
    ) -> frozenset[str]:
        """The KCs of `progress` that are mastered. `thresholds` gives some of them their own."""
        state, reader = self._carried(state), self._reader
        names = reader.thresholds(state, lesson)
        own = {kc: threshold for kc, threshold in (thresholds or {}).items() if kc in names}
        reached = (kc for kc in own if reader.level(state, kc) >= own[kc])
        return reader.mastered(state, names, lesson).difference(own).union(reached)

    def lessons(self, state: State) -> dict[str, LessonStatus]:
        """Whether each of the model's lessons is locked by prerequisites, open or finished."""
        return self._sequencer.lessons(self._carried(state))

    def select(
        self,
        state: State,
        candidates: Iterable[str] | None = None,
        *,
        student: str = "",
        lesson: str | None = None,
        lessons: Iterable[str] | None = None,
        selector: Selector | None = None,
        repeats: bool | None = None,
        resume: bool = False,
        review: bool = False,
        persist: bool = False,
        placement: bool = False,
        limit: int = 25,
        time: Time | None = None,
        seed: int = 0,
        occasion: str = "",
    ) -> Decision:
        """Choose the next problem, as `Engine.select` does.

        Args:
            student, seed: Settle ties.
            occasion: Goes into the view. Change it whenever you remove some of a student's events,
                so that no view is issued twice.
        """
        if type(limit) is not int or limit < 1:
            raise InputError(f"limit must be a whole number from 1 up, not {shown(limit)}")
        request = Request(
            student=student,
            candidates=candidate_names(self.model, candidates),
            lessons=lesson_names(self.model, lesson, lessons),
            selector=check_selector(DEFAULT_SELECTOR if selector is None else selector),
            repeats=repeats,
            resume=resume,
            review=review,
            persist=validation.flag(persist, "persist"),
            now=events.seconds(time),
            seed=seed,
            questions=limit if validation.flag(placement, "placement") else None,
        )
        return self._sequencer.decide(self._carried(state), request, occasion)

    def credit(self, state: State, *, time: Time | None = None) -> Credit:
        """The event that ends a placement test, with the KCs that its answers speak for."""
        kcs = self._sequencer.placement.credits(self._carried(state))
        apart = events.split_off(kcs, self.model.renamed)
        return Credit(tuple(sorted(kcs)), events.seconds(time), apart=apart)

    @cached_property
    def _sequencer(self) -> Sequencer:
        return Sequencer(self.model, self._reader)

    def _stored_kcs(self, event: AnyEvent) -> list[str]:
        model = self.model
        kcs = events.heirs(event.kcs, event.apart, model.renamed)
        return [kc for kc in kcs if model.default or kc in model.kcs]

    def _carried(self, state: State) -> State:
        """Another model's state under this one's names. A merged KC takes its best-tried part."""
        if state.fingerprint == self.fingerprint:
            return state
        model, facts = self.model, state.earned.facts()
        beliefs, form, rests = dict(state.beliefs), dict(state.form), dict(state.rests)
        former = {kc for kc in model.renamed if kc not in model.renamed[kc]}
        for kc in sorted(former & beliefs.keys(), key=lambda kc: (-beliefs[kc].attempts, kc)):
            heirs = set(model.successors([kc])).difference(beliefs)
            kept: list[dict[str, Any]] = [beliefs, form, rests]
            for values in kept:
                if kc in values:
                    values.update(dict.fromkeys(heirs, values.pop(kc)))
        moved = {fact for fact in facts if fact.kc in former}
        facts ^= moved
        facts |= {fact._replace(kc=kc) for fact in moved for kc in model.successors([fact.kc])}
        earned = self._reader.settled(Earned.of(facts), beliefs)
        return state._replace(beliefs=beliefs, form=form, rests=rests, earned=earned)

    def _answer(self, state: State, answer: Event, names: Sequence[str]) -> tuple[State, Update]:
        recent, retry = state.recent.after_answer(answer, self._layer is not None)
        served, lately, form = state.served, state.lately, state.form
        opened = recent.servings > state.recent.servings
        if opened and (problem := self.model.listed_as(answer.problem, answer.unit)):
            served = {**served, problem: served.get(problem, 0) + 1}
            lately = (*lately[1 - VARIETY :], problem)
        kcs, before = self._reader.recall(state, names, answer.time, answer.learn)
        if retry or not kcs:
            state = state._replace(served=served, recent=recent, lately=lately)
            return state, Update(before, dict(before), {}, recent.number, retry)

        if self._layer is not None:
            form = advance(form, names, self._rule.predict(kcs), answer.credit)
        blame = {} if answer.correct else _blame(names, kcs)
        beliefs, earned, rests, after = self._weigh(
            state, answer, names, kcs, blame, recent.servings
        )
        tested = state.placement
        if not answer.learn and tested is not None and len(tested) < MAX_ANSWERS:
            tested = (*tested, (recent.number, tuple(names), answer.correct))
        state = _built(
            State, (state.fingerprint, beliefs, served, recent, form, earned, rests, lately, tested)
        )
        if self._layer_confirms and (answer.correct or self.model.promote_on_error):
            state = self._confirmed(state, names)
        return state, _built(Update, (before, after, blame, recent.number, False, None))

    def _weigh(
        self,
        state: State,
        answer: Event,
        names: Sequence[str],
        kcs: Sequence[KC],
        blame: Mapping[str, float],
        serving: int,
    ) -> tuple[dict[str, Belief], Earned, Mapping[str, Rest], dict[str, float]]:
        """The beliefs, earnings and rests before the layer confirms anything; and each new K."""
        rule, right, reader, goals = self._rule, answer.correct, self._reader, self.goals
        values = rule.update(kcs, right, answer.score)
        memories = rule.remember(kcs, right, answer.score) if rule.declared.memory else None
        counts_for = names if right else self._blamed(state, answer, blame)
        may_promote = (right or self.model.promote_on_error) and not self._layer_confirms
        beliefs, earned, rests, after = {**state.beliefs}, state.earned, state.rests, {}
        for at, kc in enumerate(names):
            old = beliefs.get(kc) or reader.belief(state, kc)
            _, proven, attempts, time, _, vouched, record, own, spaced = old
            after[kc] = known = values[at]
            record, convincing, sure_run, _ = mastery.noted(record, right)
            if self._textbook:
                proven = mastery.proven_by_known(proven, kcs[at].known, known, True)
            else:
                confirmed = may_promote and (convincing or not self.model.min_success)
                proven = mastery.proven_after(proven, known, right, confirmed, sure_run)
            unchanged = right and attempts and proven == old.proven
            if not unchanged and (proven >= goals.lowest or kc in earned.mastered):
                earned = goals.judged(earned, kc, proven, 1.0 if right or vouched else known)
            if kc in counts_for:
                own, _, _, struggling = mastery.noted(own, right)
                if struggling or kc in rests:
                    rests = _rests_after(rests, kc, own, answer, serving)
            if reader.timed:
                time, spaced = _latest(time, answer.time), _spaced(old, answer, len(names) == 1)
            memory = memories[at] if memories else None
            beliefs[kc] = _built(
                Belief, (known, proven, attempts + 1, time, memory, vouched, record, own, spaced)
            )
        return beliefs, earned, rests, after

    def _blamed(self, state: State, error: Event, at_fault: Mapping[str, float]) -> Collection[str]:
        """The KCs on which this error counts toward being stuck."""
        if not error.learn:
            return ()  # Nobody is stuck on what they have only been tested on.
        if len(at_fault) == 1:
            return at_fault
        done = [self._reader.is_beyond_doubt(state, kc) for kc in at_fault]
        return list(compress(at_fault, mastery.to_blame(list(at_fault.values()), done)))

    def _confirmed(self, state: State, names: Sequence[str]) -> State:
        """With K proven for those of these KCs on which the layer expects success."""
        beliefs, earned, reader = state.beliefs, state.earned, self._reader
        rising = [
            kc
            for kc in names
            if beliefs[kc].known > beliefs[kc].proven and mastery.is_credible(beliefs[kc].record)
        ]
        for kc, added in reader.effects(state, rising).items() if rising else ():
            if reader.expected(state, kc, None, added) >= self.model.min_success:
                beliefs = {**beliefs, kc: beliefs[kc]._replace(proven=beliefs[kc].known)}
                earned = self.goals.judged(earned, kc, beliefs[kc].known)
        return state if beliefs is state.beliefs else state._replace(beliefs=beliefs, earned=earned)

    def _override(
        self, state: State, event: Assignment | Reset | Credit, names: Sequence[str]
    ) -> tuple[State, Update]:
        state = state._replace(recent=state.recent.after(event)[0])
        everything = isinstance(event, Reset) and not event.kcs
        names = list(state.beliefs) if everything else names
        before = self._reader.known(state, names, event.time)
        match event:
            case Reset():
                state = self._reset(state, set(names), everything)
            case Assignment():
                for kc in names:
                    state = self._assign(state, kc, before[kc], event)
            case Credit() if state.placement is None:  # Another worker placed the student first.
                return state, Update({}, {}, {}, state.servings, False)
            case Credit():
                state = state._replace(placement=None)
                for kc in names:
                    level = self.goals.highest(kc)
                    proven = max(level, self._reader.belief(state, kc).proven)
                    state = self._set(state, kc, max(before[kc], level), proven, event.time)
            case _:
                assert_never(event)
        after = self._reader.known(state, names, event.time)
        return state, Update(before, after, {}, state.servings, False)

    def _reset(self, state: State, kcs: set[str], everything: bool) -> State:
        """As if the student had never met these KCs, nor the problems that practise them."""

        def untouched(problem: str) -> bool:
            return all(map(kcs.isdisjoint, self.model.problems.get(problem, {}).values()))

        beliefs = {kc: belief for kc, belief in state.beliefs.items() if kc not in kcs}
        earned = Earned() if everything else self.goals.without(state.earned, kcs)
        tested = state.placement and tuple(it for it in state.placement if kcs.isdisjoint(it[1]))
        return state._replace(
            beliefs=beliefs,
            served={
                problem: count for problem, count in state.served.items() if untouched(problem)
            },
            form={key: track for key, track in state.form.items() if beliefs and key not in kcs},
            earned=self._reader.settled(earned, beliefs),
            rests={kc: rest for kc, rest in state.rests.items() if kc not in kcs},
            lately=tuple(filter(untouched, state.lately)),
            placement=() if everything else tested,
        )

    def _assign(self, state: State, kc: str, known: float, word: Assignment) -> State:
        """A teacher's word replaces what was earned, and gives the student a clean record."""
        given = 0.0 if word.known is None else held(word.known, self.model.margin)
        if word.mastered:
            known, proven = max(known, given), 1.0
        elif word.known is None:
            known, proven = min(known, self.model.prior(kc)), 0.0
        else:
            known = proven = given
        vouched = bool(word.mastered) and not self._textbook
        belief = self._reader.belief(state, kc)._replace(vouched=vouched, record="")
        earned = state.earned
        if proven < self.goals.level(kc, earned.mastered.get(kc, ()) + earned.slipped.get(kc, ())):
            earned = self.goals.without(earned, [kc])
        state = state._replace(beliefs={**state.beliefs, kc: belief}, earned=earned)
        return self._set(state, kc, known, proven, word.time)

    def _set(self, state: State, kc: str, known: float, proven: float, now: float | None) -> State:
        old = self._reader.belief(state, kc)
        time = _latest(old.time, now) if self._reader.timed else old.time
        belief = old._replace(known=known, proven=proven, time=time, own_record="")
        return state._replace(
            beliefs={**state.beliefs, kc: belief},
            earned=self.goals.judged(state.earned, kc, proven),
            rests={other: rest for other, rest in state.rests.items() if other != kc},
        )


def _latest(time: float | None, now: float | None) -> float | None:
    """A KC's time after an event. A late one does not turn the clock back."""
    return now if time is None else time if now is None else max(now, time)


def _spaced(old: Belief, answer: Event, alone: bool) -> int:
    """The successes after a gap. They start again after an error that can only be this KC's."""
    if answer.correct:
        return old.spaced + (not old.attempts or days_since(old, answer.time) >= GAP)
    return 0 if alone else old.spaced


def _rests_after(
    rests: Mapping[str, Rest], kc: str, record: str, answer: Event, serving: int
) -> dict[str, Rest]:
    after = dict(rests)
    last = after.pop(kc, None)
    if mastery.is_struggling(record):
        begun = Rest.begun(record, serving, answer.time)
        after[kc] = last.after(answer.correct, serving, answer.time) if last else begun
    return after


def _blame(names: Sequence[str], kcs: Sequence[KC]) -> dict[str, float]:
    return {names[0]: 1.0} if len(kcs) == 1 else dict(zip(names, at_fault(kcs), strict=True))
