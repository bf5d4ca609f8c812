"""Reading a state at some moment: what a rule, a teacher and a selector each see of it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from ckt_engine.calibration import Calibration
from ckt_engine.checked_rule import CheckedRule
from ckt_engine.model import Model
from ckt_engine.rules import KC
from ckt_engine.safeguards import DAY, faded, held
from ckt_engine.selection import Student, needed_first
from ckt_engine.state import Belief, Standing, State, is_stuck


class Reader:
    """`now` is in Unix seconds. None, or a moment before a KC's latest event, means no delay."""

    def __init__(self, model: Model, rule: CheckedRule, layer: Calibration | None) -> None:
        self._model, self._rule, self._layer = model, rule, layer
        needed = {kc for steps in model.problems.values() for kcs in steps.values() for kc in kcs}
        self._starts = {kc: self._start(kc) for kc in [*model.kcs, *sorted(needed)]}
        self._lessons: dict[str, Mapping[str, float]] = {}
        self._reads_elapsed = "elapsed" in rule.declared.reads
        self._timed = model.forgets or self._reads_elapsed
        self._plain = not (self._timed or rule.declared.parameters or rule.declared.memory)

    def belief(self, state: State, kc: str) -> Belief:
        return state.beliefs.get(kc) or self._starts.get(kc) or self._start(kc)

    def latest(self, belief: Belief, now: float | None) -> float | None:
        """The KC's time after an event. A late one does not turn the clock back."""
        if now is None or not self._timed:
            return belief.time
        return now if belief.time is None else max(now, belief.time)

    def recall(
        self, state: State, names: Iterable[str], now: float | None, learn: bool = True
    ) -> tuple[list[KC], dict[str, float]]:
        """Some KCs as the rule is to see them, and the chance of knowing each."""
        kcs, known = [], {}
        for name in names:
            belief, params = self.belief(state, name), self._model.params(name)
            kc = KC(belief.known, params.learn if learn else 0.0, params.guess, params.slip)
            if not self._plain:
                kc = kc.replace(
                    known=self._faded(name, belief, now), **self._own(name, belief, now)
                )
            kcs.append(kc)
            known[name] = kc.known
        return kcs, known

    def success(
        self,
        state: State,
        names: Sequence[str],
        now: float | None = None,
        offset: float | None = None,
    ) -> float:
        """The expected success on a step with these KCs, and with this offset if it has one."""
        predicted = self._rule.predict(self.recall(state, names, now)[0])
        if self._layer is None:
            return predicted
        return self._layer.predict(predicted, state.form, names, offset)

    def expected(self, state: State, kc: str, now: float | None = None) -> float:
        """The expected success on a typical step of the KC alone."""
        if self._layer is None or self._layer.typical is None:
            return self._rule.predict(self.recall(state, [kc], now)[0])
        return self.success(state, [kc], now, self._layer.typical)

    def goals(self, state: State, lesson: str | None) -> Mapping[str, float]:
        """The KCs to report on, each with its threshold."""
        if lesson is not None:
            return self._lesson_goals(lesson)
        return dict.fromkeys([*self._starts, *state.beliefs], self._model.threshold)

    def known(self, state: State, names: Iterable[str], now: float | None) -> dict[str, float]:
        return {kc: self._faded(kc, self.belief(state, kc), now) for kc in names}

    def mastered(self, state: State, goals: Mapping[str, float]) -> frozenset[str]:
        return frozenset(kc for kc in goals if self.belief(state, kc).proven >= goals[kc])

    def progress(
        self, state: State, goals: Mapping[str, float], now: float | None
    ) -> dict[str, Standing]:
        standings, timed = {}, self._timed
        for kc, threshold in goals.items():
            belief = state.beliefs.get(kc) or self.belief(state, kc)
            known = self._faded(kc, belief, now) if timed else belief.known
            mastered = belief.proven >= threshold
            stuck = is_stuck(belief.attempts, mastered)
            due = mastered and timed and self._overdue(state, kc, threshold, now) > 0
            standings[kc] = Standing(known, threshold, mastered, belief.attempts, stuck, due)
        return standings

    def student(
        self, state: State, student: str, lesson: str | None, now: float | None, review: bool
    ) -> Student:
        """The student as a selector sees them: every KC, at the lesson's threshold if any."""
        own = {} if lesson is None else self._lesson_goals(lesson)
        goals = {**self.goals(state, None), **own}
        mastered = self.mastered(state, goals)
        attempts = {kc: belief.attempts for kc, belief in state.beliefs.items()}
        reviewed = mastered.intersection(own or goals) if review else ()
        overdue = {kc: self._overdue(state, kc, goals[kc], now) for kc in reviewed}
        # A prerequisite from another lesson is met once that lesson would call it mastered.
        met = mastered if lesson is None else self.mastered(state, {**self._lowest, **own})

        def predict(problem: str, step: str) -> float:
            offset = self._layer.offset(problem, step) if self._layer else None
            return self.success(state, self._model.problems[problem][step], now, offset)

        return Student(
            id=student,
            known=self.known(state, goals, now),
            mastered=mastered,
            served=dict(state.served),
            predict=predict,
            attempts=attempts,
            stuck=frozenset(kc for kc in attempts if is_stuck(attempts[kc], kc in mastered)),
            due={kc: shortfall for kc, shortfall in overdue.items() if shortfall > 0},
            blocked=needed_first(self._model.prerequisites, mastered, met),
        )

    @cached_property
    def _lowest(self) -> dict[str, float]:
        needed = {kc for kcs in self._model.prerequisites.values() for kc in kcs}
        return {kc: self._model.lowest_threshold(kc) for kc in needed}

    def _lesson_goals(self, lesson: str) -> Mapping[str, float]:
        if lesson not in self._lessons:
            self._lessons[lesson] = self._model.goals(lesson)
        return self._lessons[lesson]

    def _overdue(self, state: State, kc: str, threshold: float, now: float | None) -> float:
        """How far time has taken the expected success under `min_success`."""
        belief, bar = self.belief(state, kc), self._model.min_success
        if not self._timed or belief.time is None:
            return 0.0
        # With a large slip, even fresh knowledge falls short. Then K itself must have faded.
        if self.expected(state, kc) < bar and self._faded(kc, belief, now) >= threshold:
            return 0.0
        return bar - self.expected(state, kc, now)

    def _start(self, kc: str) -> Belief:
        prior = self._model.prior(kc)
        return Belief(known=prior, proven=prior)

    def _faded(self, kc: str, belief: Belief, now: float | None) -> float:
        if not (days := _days(belief, now)):
            return belief.known
        model = self._model
        forget = params.forget if (params := model.kcs.get(kc, model.default)) else 0.0
        return float(held(faded(belief.known, days, forget, model.forget_speed), model.margin))

    def _own(self, kc: str, belief: Belief, now: float | None) -> dict[str, float]:
        declared, remembered = self._rule.declared, belief.memory or {}
        return {
            **declared.values(self._model.params(kc)),
            **{name: remembered.get(name, first) for name, first in declared.memory.items()},
            **({"elapsed": _days(belief, now)} if self._reads_elapsed else {}),
        }


def _days(belief: Belief, now: float | None) -> float:
    return 0.0 if now is None or belief.time is None else max(now - belief.time, 0.0) / DAY
