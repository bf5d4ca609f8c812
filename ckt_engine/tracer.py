"""The pure step function: a state and an answer give a new state and an explanation."""

from collections.abc import Iterable, Mapping, Sized
from typing import Any, TypeAlias

from ckt_engine.errors import RuleError, UnknownIdError, shown
from ckt_engine.layered import Layered
from ckt_engine.live import validation
from ckt_engine.live.calibration import advance
from ckt_engine.live.fingerprint import calibration_for, fingerprint, rule_for, rule_name
from ckt_engine.model import Model, problem_id
from ckt_engine.rules import KC, Rule, at_fault
from ckt_engine.state import Belief, Event, State, Update, note_answer

ROUNDING = 1e-9
"""How far outside [0, 1] a rule's result may stray before the rule is taken to be broken."""


_Need: TypeAlias = tuple[str, Belief, float, float, float]
"""One KC of a step: its name, the belief before any answer, and its learn, guess and slip."""

_new = tuple.__new__  # Builds a named tuple in half the time of calling its class.


class Tracer:
    """A model and a rule, ready to trace. It keeps nothing about students, so threads may share it.

    A state traced under another model can be carried on, since its values go by KC name. It keeps
    its old fingerprint, to show that `rebuild` would give other values.
    """

    def __init__(self, model: Model, rule: Rule | None = None) -> None:
        self.model = model
        self.rule = rule_for(model, rule)
        self.fingerprint = fingerprint(model, self.rule)
        self._calibration = calibration_for(model, self.rule)
        self._range = model.margin, 1 - model.margin
        needed = {kc for steps in model.problems.values() for kcs in steps.values() for kc in kcs}
        self._kcs = {kc: self._need(kc) for kc in [*model.kcs, *sorted(needed)]}
        self._priors = {kc: start for kc, start, *_ in self._kcs.values()}
        self._steps = {
            problem: {step: self._needs(kcs) for step, kcs in steps.items()}
            for problem, steps in model.problems.items()
        }
        nothing: Layered[Any] = Layered({}, {})
        self._start = State(self.fingerprint, nothing, nothing, (), 0, nothing)

    def start(self) -> State:
        """The state of a student who has answered nothing."""
        return self._start

    def step(
        self,
        state: State,
        problem: str,
        step: str,
        correct: bool,
        *,
        view: str | int | None = None,
        kcs: Iterable[str] | None = None,
        unit: str | None = None,
    ) -> tuple[State, Update]:
        """Trace one answer. `kcs` is for a step that the model does not map."""
        if correct is not True and correct is not False:
            correct = validation.outcome(correct)
        if view is not None:
            view = validation.view_name(view)
        listed, needs = self._locate(problem, step, kcs, unit)
        if unit is not None:
            problem = problem_id(problem, unit)
        return self._advance(state, problem, listed, step, needs, correct, view)

    def rebuild(self, events: Iterable[Event], state: State | None = None) -> State:
        """Trace stored events, from the start or on from `state`.

        A step that has left the model is traced under the KCs it was stored with, less any for
        which the model has no parameters now.
        """
        model = self.model
        state = self._start if state is None else state
        for problem, step, correct, kcs, view, unit, _, _ in events:
            listed = model.listed_as(problem, unit)
            needs = self._steps[listed].get(step) if listed else None
            if needs is None:
                needs = self._needs(kc for kc in kcs if model.default or kc in model.kcs)
            full = problem_id(problem, unit)
            state, _ = self._advance(state, full, listed, step, needs, correct, view)
        return state

    def predict(
        self,
        state: State,
        problem: str,
        step: str,
        *,
        kcs: Iterable[str] | None = None,
        unit: str | None = None,
    ) -> float:
        """The chance of a right first attempt at a step; calibrated, if the model has the layer."""
        _, needs = self._locate(problem, step, kcs, unit)
        records = [KC(state.beliefs.find(name, start)[0], *rates) for name, start, *rates in needs]
        predicted = self._predicted(records)
        if self._calibration is None:
            return predicted
        full, names = problem_id(problem, unit), [name for name, *_ in needs]
        return self._calibration.predict(predicted, state.form, full, step, names)

    def kcs(
        self, problem: str, step: str, kcs: Iterable[str] | None = None, unit: str | None = None
    ) -> tuple[str, ...]:
        """The KCs that a step is traced under."""
        return tuple(name for name, *_ in self._locate(problem, step, kcs, unit)[1])

    def mastery(self, state: State) -> dict[str, float]:
        """The chance of knowing each of the model's KCs, and any other that the student has met."""
        return {kc: known for kc, (known, _) in self._beliefs(state).items()}

    def mastered(
        self, state: State, thresholds: Mapping[str, float] | None = None
    ) -> frozenset[str]:
        """The KCs mastered, at the model's threshold or at their own in `thresholds`."""
        own, usual = thresholds or {}, self.model.threshold
        beliefs = self._beliefs(state).items()
        return frozenset(kc for kc, (_, proven) in beliefs if proven >= own.get(kc, usual))

    def _advance(
        self,
        state: State,
        problem: str,
        listed: str | None,
        step: str,
        needs: tuple[_Need, ...],
        correct: bool,
        view: str | None,
    ) -> tuple[State, Update]:
        stamp, beliefs, served, recent, servings, form = state
        recent, serving, retry = note_answer(recent, servings, problem, step, view)
        if serving > servings:
            servings = serving
            if listed is not None:
                served = served.with_changes({listed: served.find(listed, 0) + 1})

        kcs, before, changes = [], {}, {}
        for name, start, learn, guess, slip in needs:
            changes[name] = belief = beliefs.find(name, start)
            before[name] = known = belief[0]
            kcs.append(KC(known, learn, guess, slip))
        if retry or not kcs:
            state = State(stamp, beliefs, served, recent, servings, form)
            return state, Update(before, dict(before), {}, serving, retry)

        if self._calibration is not None:
            form = advance(form, before, self._predicted(kcs), correct)
        values = self.rule.update(kcs, correct)
        if type(values) is not list or len(values) != len(kcs):
            check_count(values, len(kcs), self.rule)
        margin, top = self._range
        promotes = correct or self.model.promote_on_error
        after = {}
        for at, name in enumerate(before):
            known = values[at]
            if type(known) is not float or not margin <= known <= top:
                known = within_margin(known, margin, self.rule)
            after[name] = known
            proven = known if promotes else changes[name][1]
            changes[name] = (known, known if known < proven else proven)
        if correct or len(kcs) == 1:
            blame = {} if correct else {name: 1.0}
        else:
            blame = dict(zip(before, at_fault(kcs)))  # noqa: B905 - a keyword slows the call.
        state = _new(State, (stamp, beliefs.with_changes(changes), served, recent, servings, form))
        return state, _new(Update, (before, after, blame, serving, False))

    def _predicted(self, kcs: list[KC]) -> float:
        return within_margin(self.rule.predict(kcs), 0.0, self.rule)

    def _locate(
        self, problem: str, step: str, kcs: Iterable[str] | None, unit: str | None
    ) -> tuple[str | None, tuple[_Need, ...]]:
        """The problem's key in the model, if any, and the step's KCs: the model's, else `kcs`."""
        if unit is None:
            try:
                return problem, self._steps[problem][step]
            except (KeyError, TypeError):
                pass
        else:
            validation.identifier(unit, "unit")
        listed = self.model.listed_as(validation.identifier(problem, "problem"), unit)
        steps = {} if listed is None else self._steps[listed]
        if validation.identifier(step, "step") in steps:
            return listed, steps[step]
        if kcs is not None:
            return listed, self._needs(validation.kc_set(kcs))
        if listed is None:
            raise UnknownIdError(
                f"unknown problem {shown(problem)}: add it to the model, or pass the step's kcs"
            )
        raise UnknownIdError(
            f"unknown step {shown(step)} of problem {shown(problem)}, which has "
            f"{shown(list(steps))}: add it to the model, or pass its kcs"
        )

    def _needs(self, kcs: Iterable[str]) -> tuple[_Need, ...]:
        return tuple(self._kcs.get(kc) or self._need(kc) for kc in kcs)

    def _need(self, kc: str) -> _Need:
        params, prior = self.model.params(kc), self.model.prior(kc)
        return kc, (prior, prior), params.learn, params.guess, params.slip

    def _beliefs(self, state: State) -> dict[str, Belief]:
        return self._priors | state.beliefs.to_dict()


def check_count(values: object, kcs: int, rule: Rule) -> None:
    if not isinstance(values, Sized):
        raise RuleError(f"the rule {rule_name(rule)} must give a list, not {shown(values)}")
    if len(values) != kcs:
        raise RuleError(f"the rule {rule_name(rule)} gave {len(values)} values for {kcs} KCs")


def within_margin(known: float, margin: float, rule: Rule) -> float:
    """Hold a rule's result off 0 and 1. What is no probability at all is an error, not clamped."""
    if not hasattr(known, "__float__") or not -ROUNDING <= known <= 1 + ROUNDING:
        raise RuleError(
            f"the rule {rule_name(rule)} gave {known}, which is not a probability; "
            "`ckt check` finds the smallest input that shows this"
        )
    return margin if known < margin else 1 - margin if known > 1 - margin else float(known)
