"""Reading a state at some moment: what a rule, a teacher and a selector each see of it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import attrs

from ckt_engine import mastery
from ckt_engine.calibration import Calibration, Familiarity
from ckt_engine.checked_rule import CheckedRule
from ckt_engine.mastery import WHOLE_MODEL, Earned, Goals
from ckt_engine.model import Model
from ckt_engine.rules import BUILT_IN_RULES, KC, success
from ckt_engine.safeguards import DAY, GAP, days_to_fade, faded, held, slowed
from ckt_engine.selection import Student, needed_first
from ckt_engine.state import Belief, Standing, State

_NEVER = 36_500.0  # Days.


class Reader:
    """`now` is in Unix seconds. None, or a moment before a KC's latest event, means no delay."""

    def __init__(self, model: Model, rule: CheckedRule, layer: Calibration | None) -> None:
        self._model, self._rule, self._layer = model, rule, layer
        self.goals = Goals(model)
        self.problems_of: dict[str, list[str]] = {}
        for problem in model.problems:
            for kc in model.practised([problem]):
                self.problems_of.setdefault(kc, []).append(problem)
        self._starts = {kc: self._start(kc) for kc in [*model.kcs, *sorted(self.problems_of)]}
        self.judge = layer.lasting if layer and layer.typical is not None else None
        """The layer, if it knows enough about masters to say what a typical problem is."""
        self._predicts_success = type(rule.rule) in BUILT_IN_RULES.values()  # On one KC.
        self._reads_elapsed = "elapsed" in rule.declared.reads
        self.timed = model.forgets or self._reads_elapsed
        self._plain = not (self.timed or rule.declared.parameters or rule.declared.memory)

    def belief(self, state: State, kc: str) -> Belief:
        return state.beliefs.get(kc) or self._start_of(kc)

    def settled(self, earned: Earned, beliefs: Mapping[str, Belief]) -> Earned:
        """What was earned under any model, and all that this one grants."""
        listed = (kc for goals in self.goals.by_lesson.values() for kc in goals)
        every = {**{kc: self._start_of(kc) for kc in listed}, **self._starts, **beliefs}
        proven = {kc: 1.0 if it.vouched else it.proven for kc, it in every.items()}
        return self.goals.settled(earned, proven)

    def recall(
        self, state: State, names: Iterable[str], now: float | None, learn: bool = True
    ) -> tuple[list[KC], dict[str, float]]:
        """Some KCs as the rule is to see them, and the chance of knowing each."""
        kcs, known = [], {}
        for name in names:
            belief = state.beliefs.get(name) or self._start_of(name)
            params = self._model.kcs.get(name) or self._model.params(name)
            kc = KC(belief.known, params.learn if learn else 0.0, params.guess, params.slip)
            if not self._plain:
                kc.known = self._faded(name, belief, now)
                vars(kc).update(self._own(name, belief, now))
            kcs.append(kc)
            known[name] = kc.known
        return kcs, known

    def success(
        self, state: State, problem: str, step: str, names: Sequence[str], now: float | None
    ) -> float:
        """The chance of a right first attempt at a step with these KCs."""
        predicted, layer = self._predicted(state, names, now), self._layer
        if layer is None:
            return predicted
        added = layer.student_effect(state.form) + (layer.offset(problem, step) or 0.0)
        added += sum(layer.kc_effect(state.form, kc) for kc in names) / len(names)
        added += layer.step_effect(Familiarity.of(state.recent.last_outcome(problem, step)))
        return layer.chance(predicted, added)

    def expected(self, state: State, kc: str, now: float | None, added: float) -> float:
        """The expected success on a typical problem of the KC alone, given its `effects`."""
        if self._predicts_success and self._plain:  # An overview asks this for every cell.
            params, known = self._model.params(kc), self.belief(state, kc).known
            predicted = success(KC(known, params.learn, params.guess, params.slip))
        else:
            predicted = self._predicted(state, [kc], now)
        return self.judge.chance(predicted, added) if self.judge else predicted

    def effects(self, state: State, names: Iterable[str]) -> dict[str, float]:
        """What the layer adds for a typical problem of each KC: a new one, while there are any."""
        if (layer := self.judge) is None:
            return dict.fromkeys(names, 0.0)
        effects, shared = {}, layer.student_effect(state.form) + (layer.typical or 0.0)
        for kc in names:
            effects[kc] = shared + layer.kc_effect(state.form, kc)
            if kc in self.problems_of and all(map(state.served.__contains__, self.problems_of[kc])):
                share = mastery.share_right(self.belief(state, kc).record)
                effects[kc] += layer.step_effect(Familiarity(1.0, share))
        return effects

    def thresholds(self, state: State, lesson: str | None) -> Mapping[str, float]:
        """The KCs to report on, each with its threshold."""
        if lesson is None:
            return dict.fromkeys([*self._starts, *state.beliefs], self._model.threshold)
        self._model.lesson(lesson)
        return self.goals.by_lesson[lesson]

    def known(self, state: State, names: Iterable[str], now: float | None) -> dict[str, float]:
        if self.timed:
            return {kc: self._faded(kc, self.belief(state, kc), now) for kc in names}
        return {kc: self.belief(state, kc).known for kc in names}

    def mastered(self, state: State, names: Iterable[str], lesson: str | None) -> frozenset[str]:
        earned, is_mastered = state.earned, self.goals.is_mastered
        if lesson is None:
            return frozenset(kc for kc in names if WHOLE_MODEL in earned.mastered.get(kc, ()))
        return frozenset(
            kc for kc in earned.mastered.keys() & names if is_mastered(earned, kc, lesson)
        )

    def is_beyond_doubt(self, state: State, kc: str) -> bool:
        """Whether a teacher, or this model, finds the KC mastered in all its places."""
        belief = self.belief(state, kc)
        return belief.vouched or belief.proven >= self.goals.highest(kc)

    def level(self, state: State, kc: str) -> float:
        """The highest threshold at which the KC is mastered, by any right."""
        belief, places = self.belief(state, kc), state.earned.mastered.get(kc, ())
        return 1.0 if belief.vouched else max(belief.proven, self.goals.level(kc, places))

    def progress(self, state: State, lesson: str | None, now: float | None) -> dict[str, Standing]:
        thresholds, standings = self.thresholds(state, lesson), {}
        done, effects = self.mastered(state, thresholds, lesson), self.effects(state, thresholds)
        doubted = self._doubted(state)
        for kc, threshold in thresholds.items():
            start, mastered, due = self._start_of(kc), kc in done, kc in doubted
            belief, added = state.beliefs.get(kc, start), effects[kc]
            known, due_at = belief.known, belief.time if due else None
            if self.timed:
                known = self._faded(kc, belief, now)
                if mastered and due_at is None:
                    due_at = self._fades_at(state, kc, added)
                    due = due or (due_at is not None and now is not None and due_at <= now)
            stuck, bar = not mastered and kc in state.rests, 1.0
            if not mastered:
                bar = mastery.progress(belief.proven, start.known, threshold, belief.record)
            expected = self.expected(state, kc, now, added)
            standings[kc] = Standing(
                known, threshold, mastered, belief.attempts, stuck, due, expected, bar, due_at
            )
        return standings

    def due(self, state: State, now: float | None) -> dict[str, float]:
        """The KCs that need review, each with how far its expected success falls short."""
        due = self._doubted(state)
        fading = state.earned.mastered.keys() - due if self.timed and now is not None else ()
        effects = self.effects(state, [*due, *fading])
        for kc in fading:
            if (due_at := self._fades_at(state, kc, effects[kc])) and due_at <= (now or 0):
                due.add(kc)
        bar = self._model.min_success
        return {kc: max(bar - self.expected(state, kc, now, effects[kc]), 1e-9) for kc in due}

    def student(self, state: State, student: str, now: float | None, persist: bool) -> Student:
        """The student as a selector sees them, outside any lesson. `blocked` is left empty."""
        names, textbook = self.thresholds(state, None), self._model.is_textbook
        mastered = self.mastered(state, names, None)
        rests = {} if persist or textbook else state.rests

        def predict(problem: str, step: str) -> float:
            return self.success(state, problem, step, self._model.problems[problem][step], now)

        return Student(
            id=student,
            known=self.known(state, names, now),
            mastered=mastered,
            served=dict(state.served),
            predict=predict,
            attempts={kc: it.attempts for kc, it in state.beliefs.items() if it.attempts},
            resting=frozenset(kc for kc in rests if rests[kc].lasts(state.servings, now)),
            lately=() if textbook else state.lately,
            variety=not textbook,
        )

    def in_lesson(self, state: State, student: Student, lesson: str | None) -> Student:
        """The same student at a lesson's thresholds, with what holds them up there."""
        own = {} if lesson is None else self.goals.by_lesson[lesson]
        mastered = student.mastered.difference(own) | self.mastered(state, own, lesson)
        earned, met = state.earned, set()
        for kc in self._prerequisites.intersection([*earned.mastered, *earned.slipped]):
            places = earned.mastered.get(kc, ()) + earned.slipped.get(kc, ())
            # A prerequisite from another lesson is met once that lesson has called it mastered.
            elsewhere = lesson and (kc not in own or self.goals.lessons_of.get(kc) != [lesson])
            if elsewhere or self.goals.place(kc, lesson) in places:
                met.add(kc)
        return attrs.evolve(
            student,
            mastered=mastered,
            stuck=frozenset(state.rests.keys() - mastered),
            resting=student.resting - mastered,
            blocked=needed_first(self._model.prerequisites, mastered | met, met),
        )

    @cached_property
    def _prerequisites(self) -> frozenset[str]:
        return frozenset(kc for kcs in self._model.prerequisites.values() for kc in kcs)

    def _doubted(self, state: State) -> set[str]:
        """The KCs that count for more than this model would grant them now."""
        earned, goals = state.earned, self.goals
        held_in = {kc: [*places] for kc, places in earned.mastered.items()}
        for kc in self._prerequisites.intersection(earned.slipped):
            held_in.setdefault(kc, []).extend(earned.slipped[kc])
        for lesson in earned.finished:
            for kc in goals.taught.get(lesson, ()):
                held_in.setdefault(kc, []).append(goals.place(kc, lesson))
        return {
            kc
            for kc, places in held_in.items()
            if (self._model.default or kc in self._model.kcs)
            and self.belief(state, kc).proven < goals.level(kc, places)
        }

    def _fades_at(self, state: State, kc: str, added: float) -> float | None:
        """When time will have taken the expected success under `min_success`."""
        belief, model = state.beliefs.get(kc), self._model
        params = model.kcs.get(kc, model.default)
        if not (self.timed and model.min_success and belief and params) or belief.time is None:
            return None
        since, bar = belief.time, model.min_success
        needed = self.judge.needed(bar, added) if self.judge else bar
        speed = slowed(model.forget_speed, belief.spaced, model.spacing)

        def days_until(known: float) -> float:
            lasts = not params.forget or known <= model.margin
            return _NEVER if lasts else days_to_fade(known / belief.known, params.forget, speed)

        if self._predicted(state, [kc], None) < needed:
            # With a large slip even fresh knowledge falls short. Then K itself must have faded.
            days = days_until(belief.known * model.threshold)
        elif self._predicts_success:
            days = days_until((needed - params.guess) / (1 - params.slip - params.guess))
        else:
            low, days = 0.0, _NEVER
            while (days - low) * DAY > 0.5:
                middle = (low + days) / 2
                holds = self._predicted(state, [kc], since + middle * DAY) >= needed
                low, days = (middle, days) if holds else (low, middle)
        return since + max(days, GAP) * DAY if days < _NEVER else None

    def _predicted(self, state: State, names: Sequence[str], now: float | None) -> float:
        return self._rule.predict(self.recall(state, names, now)[0])

    def _start_of(self, kc: str) -> Belief:
        return self._starts.get(kc) or self._start(kc)

    def _start(self, kc: str) -> Belief:
        prior = self._model.prior(kc)
        return Belief(known=prior, proven=prior)

    def _faded(self, kc: str, belief: Belief, now: float | None) -> float:
        if not (days := days_since(belief, now)):
            return belief.known
        model = self._model
        forget = params.forget if (params := model.kcs.get(kc, model.default)) else 0.0
        speed = slowed(model.forget_speed, belief.spaced, model.spacing)
        return float(held(faded(belief.known, days, forget, speed), model.margin))

    def _own(self, kc: str, belief: Belief, now: float | None) -> dict[str, float]:
        declared, remembered = self._rule.declared, belief.memory or {}
        return {
            **declared.values(self._model.params(kc)),
            **{name: remembered.get(name, first) for name, first in declared.memory.items()},
            **({"elapsed": days_since(belief, now)} if self._reads_elapsed else {}),
        }


def days_since(belief: Belief, now: float | None) -> float:
    return 0.0 if now is None or belief.time is None else max(now - belief.time, 0.0) / DAY
