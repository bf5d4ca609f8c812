"""The pure step function: a state and an answer give a new state and an explanation."""

from collections.abc import Iterable, Mapping, Sized

from ckt_engine import checks
from ckt_engine.checks import shown
from ckt_engine.errors import RuleError, UnknownIdError
from ckt_engine.identity import fingerprint, rule_for, rule_name
from ckt_engine.layered import Layered
from ckt_engine.model import Model, Params, problem_id
from ckt_engine.rules import KC, Rule, at_fault
from ckt_engine.state import Belief, Event, State, Update, note_answer

ROUNDING = 1e-9
"""How far outside [0, 1] a rule's result may stray before the rule is taken to be broken."""


class Tracer:
    """A model and a rule, ready to trace. It keeps nothing about students, so threads may share it.

    A state traced under another model can be carried on, since its values go by KC name. It keeps
    its old fingerprint, to show that `rebuild` would give other values.
    """

    def __init__(self, model: Model, rule: Rule | None = None) -> None:
        self.model = model
        self.rule = rule_for(model, rule)
        self.fingerprint = fingerprint(model, self.rule)
        needed = {kc for steps in model.problems.values() for kcs in steps.values() for kc in kcs}
        self._kcs = {kc: self._describe(kc) for kc in [*model.kcs, *sorted(needed)]}
        self._priors = {kc: start for kc, (_, start) in self._kcs.items()}
        self._start = State(self.fingerprint, Layered({}, {}), Layered({}, {}), (), 0, ())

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
            correct = checks.outcome(correct)
        if view is not None:
            view = checks.view_name(view)
        listed, names = self.locate(problem, step, kcs, unit)
        return self._advance(state, problem_id(problem, unit), listed, step, names, correct, view)

    def rebuild(self, events: Iterable[Event], state: State | None = None) -> State:
        """Trace stored events, from the start or on from `state`.

        A step that has left the model is traced under the KCs it was stored with, less any for
        which the model has no parameters now.
        """
        model = self.model
        state = self._start if state is None else state
        for problem, step, correct, kcs, view, unit, _, _ in events:
            listed = model.listed_as(problem, unit)
            names = model.problems[listed].get(step) if listed else None
            if names is None:
                names = tuple(kc for kc in kcs if model.default or kc in model.kcs)
            full = problem_id(problem, unit)
            state, _ = self._advance(state, full, listed, step, names, correct, view)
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
        """The chance of a right first attempt at a step."""
        _, names = self.locate(problem, step, kcs, unit)
        return float(self.rule.predict(self._records(state, names)))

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

    def locate(
        self, problem: str, step: str, kcs: Iterable[str] | None = None, unit: str | None = None
    ) -> tuple[str | None, tuple[str, ...]]:
        """The problem's key in the model, if any, and the step's KCs: the model's, else `kcs`."""
        if unit is not None:
            checks.identifier(unit, "unit")
        try:
            listed = self.model.listed_as(problem, unit)
            if listed is not None and (mapped := self.model.problems[listed].get(step)):
                return listed, mapped
        except TypeError:
            listed = None  # An id that cannot be hashed: the checks below say so.
        checks.identifier(problem, "problem")
        checks.identifier(step, "step")
        if kcs is not None:
            return listed, checks.kc_set(kcs)
        if listed is None:
            raise UnknownIdError(
                f"unknown problem {shown(problem)}: add it to the model, or pass the step's kcs"
            )
        raise UnknownIdError(
            f"unknown step {shown(step)} of problem {shown(problem)}, which has "
            f"{shown(list(self.model.problems[listed]))}: add it to the model, or pass its kcs"
        )

    def _advance(
        self,
        state: State,
        problem: str,
        listed: str | None,
        step: str,
        names: tuple[str, ...],
        correct: bool,
        view: str | None,
    ) -> tuple[State, Update]:
        stamp, beliefs, served, recent, servings, form = state
        recent, serving, retry = note_answer(recent, servings, problem, step, view)
        if serving > servings:
            servings = serving
            if listed is not None:
                served = served.with_changes({listed: served.find(listed, 0) + 1})

        kcs, before, held = [], {}, []
        for name in names:
            params, start = self._kcs.get(name) or self._describe(name)
            known, proven = beliefs.find(name, start)
            kcs.append(KC(known, params.learn, params.guess, params.slip))
            before[name] = known
            held.append(proven)
        if retry or not names:
            state = State(stamp, beliefs, served, recent, servings, form)
            return state, Update(before, before, {}, serving, retry)

        blame = {} if correct else dict(zip(names, at_fault(kcs)))  # noqa: B905
        values = self.rule.update(kcs, correct)
        if len(values) != len(names):
            check_count(values, len(names), self.rule)
        margin = self.model.margin
        promotes = correct or self.model.promote_on_error
        after, changes = {}, {}
        for at, name in enumerate(names):
            known = values[at]
            if type(known) is not float or not margin <= known <= 1 - margin:
                known = within_margin(known, margin, self.rule)
            after[name] = known
            changes[name] = (known, known if promotes or known < held[at] else held[at])
        state = State(stamp, beliefs.with_changes(changes), served, recent, servings, form)
        return state, Update(before, after, blame, serving, False)

    def _describe(self, kc: str) -> tuple[Params, Belief]:
        prior = self.model.prior(kc)
        return self.model.params(kc), (prior, prior)

    def _records(self, state: State, names: Iterable[str]) -> list[KC]:
        described = [(name, *(self._kcs.get(name) or self._describe(name))) for name in names]
        return [
            KC(state.beliefs.find(name, start)[0], params.learn, params.guess, params.slip)
            for name, params, start in described
        ]

    def _beliefs(self, state: State) -> dict[str, Belief]:
        return self._priors | state.beliefs.to_dict()


def check_count(values: Sized, kcs: int, rule: Rule) -> None:
    if len(values) != kcs:
        raise RuleError(f"the rule {rule_name(rule)} gave {len(values)} values for {kcs} KCs")


def within_margin(known: float, margin: float, rule: Rule) -> float:
    """Hold a rule's result off 0 and 1. What is no probability at all is an error, not clamped."""
    if not -ROUNDING <= known <= 1 + ROUNDING:
        raise RuleError(
            f"the rule {rule_name(rule)} gave {known}, which is not a probability; "
            "`ckt check` finds the smallest input that shows this"
        )
    return min(max(float(known), margin), 1 - margin)
