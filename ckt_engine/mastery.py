"""When a KC is mastered, and when a student is stuck on it.

1. Mastery is gained after a right answer, when K is at the threshold and is confirmed; or else
   after eight right first attempts in a row.
2. A fitted layer confirms it by the expected success on a new problem, if the student's recent
   record is credible. Without a layer, the record alone must be convincing.
3. It is lost only when an error on a step that needs the KC leaves K below the threshold.
4. A finished lesson, a met prerequisite and a teacher's word hold even then.

The live path, replay and simulation all use these functions. A *record* is a KC's latest first
attempts as text, oldest first, such as "0111" for an error and then three right answers.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from functools import cache, lru_cache, reduce
from typing import Literal, NamedTuple, Self

from ckt_engine.model import Model
from ckt_engine.rules import Number, where
from ckt_engine.safeguards import larger, smaller

RIGHT, WRONG = "1", "0"
RECORD_LENGTH = 10
SURE_RUN = 8
"""So many right first attempts in a row master a KC, whatever K and the layer say."""
AT_FAULT = 0.5
"""An error counts toward being stuck on the KCs that are likelier than this to be at fault."""
REST_PROBLEMS, REST_SECONDS = 10, 6 * 3600
FRESH_TRIES = 5
"""The errors that a stuck student may make after a break of hours, before the KC rests again."""


def share_right(record: str) -> float:
    return record.count(RIGHT) / len(record) if record else 0.0


def has_sure_run(record: str) -> bool:
    return record.endswith(RIGHT * SURE_RUN)


def is_convincing(record: str) -> bool:
    """Whether a record is too good to be luck. This confirms mastery where no layer does."""
    return record.endswith(RIGHT * 5) or share_right(record) >= 2 / 3


def is_struggling(record: str) -> bool:
    """Ten attempts without three right in a row (Beck and Gong 2013), or five errors in a row.

    A student is stuck on a KC if this holds, and the KC is not mastered. The record leaves out
    the errors for which the KC was not `to_blame`.
    """
    return record.endswith(WRONG * 5) or (len(record) == RECORD_LENGTH and RIGHT * 3 not in record)


def is_credible(record: str) -> bool:
    """Whether a layer may confirm on this record. A layer that was fitted to students who learn
    expects anyone to have learnt after enough practice, and would pass a guesser."""
    return record.endswith(RIGHT * 4) or share_right(record) >= 0.6


class Noted(NamedTuple):
    """A record, and what it shows."""

    record: str
    convincing: bool
    sure_run: bool
    struggling: bool


@cache  # There are only two thousand records, and every answer asks about some.
def noted(record: str, right: bool) -> Noted:
    """The record after one more first attempt."""
    record = record[1 - RECORD_LENGTH :] + (RIGHT if right else WRONG)
    return Noted(record, is_convincing(record), has_sure_run(record), is_struggling(record))


def to_blame(at_fault: Sequence[Number], mastered: Sequence[Number]) -> list[Number]:
    """Which of a step's KCs an error counts against: those that were probably at fault.

    The likeliest unmastered KC always counts. Otherwise a student could fail a wide step for
    ever, and be stuck on nothing.
    """
    open_to_blame = [own * (done ^ True) for own, done in zip(at_fault, mastered, strict=True)]
    likeliest = reduce(larger, open_to_blame)
    pairs = zip(at_fault, open_to_blame, strict=True)
    return [(own > AT_FAULT) | ((left > 0) & (left >= likeliest)) for own, left in pairs]


def proven_after(
    proven: Number, known: Number, right: Number, confirmed: Number, sure_run: Number
) -> Number:
    """The highest threshold at which a KC is mastered after an answer that left K at `known`.

    An error is never `confirmed`, unless the model promotes on errors.
    """
    rises, falls = confirmed & (known > proven), (known < proven) & (right ^ True)
    return where(sure_run, 1.0, where(rises | falls, known, proven))


def proven_by_known(proven: Number, before: Number, after: Number, promotes: Number) -> Number:
    """The same for a tutor that goes by K alone, as the textbook's does."""
    promoted = where(after < before, after, larger(proven, after))
    return where(promotes, promoted, smaller(proven, after))


def progress(proven: float, prior: float, threshold: float, record: str) -> float:
    """How far an unmastered KC has come, by either way to mastery. No error raises it."""
    run = min(len(record) - len(record.rstrip(RIGHT)), SURE_RUN - 1)
    climbed = (
        min((proven - prior) / (threshold - prior), 1) if prior < min(proven, threshold) else 0
    )
    return 1 - (1 - 0.9 * climbed) * (1 - run / SURE_RUN)


class Rest(NamedTuple):
    """The latest rest of a KC on which the student is struggling.

    Attributes:
        serving, time: When it began.
        tries: If it has been ended by a break, or put off, the errors left before the next one.
    """

    serving: int
    time: float | None
    tries: int = 0

    @classmethod
    def begun(cls, record: str, serving: int, now: float | None) -> Self:
        """On becoming stuck. After two right answers it waits, since a third would end that."""
        return cls(serving, now, tries=int(record.endswith(RIGHT * 2)))

    def lasts(self, servings: int, now: float | None) -> bool:
        return not (self.tries or servings - self.serving >= REST_PROBLEMS or self._slept(now))

    def after(self, right: bool, serving: int, now: float | None) -> "Rest":
        """After another attempt. One try a day would never add up to three right in a row."""
        rest = Rest(self.serving, now, FRESH_TRIES) if self._slept(now) else self
        if right:
            return rest
        return rest._replace(tries=rest.tries - 1) if rest.tries > 1 else Rest(serving, now)

    def _slept(self, now: float | None) -> bool:
        return now is not None and (self.time is None or now - self.time >= REST_SECONDS)


WHOLE_MODEL = ""
"""A KC is mastered in *places*: in each lesson that gives it a threshold, and in this one."""


class Fact(NamedTuple):
    """One thing that a student has earned. A KC is `met` in a place if it was ever mastered."""

    kind: Literal["mastered", "met", "finished"]
    kc: str
    place: str


class Earned(NamedTuple):
    """What a student has earned. It names places, not thresholds, so a new model cannot undo it.

    Attributes:
        mastered: For each KC that is mastered anywhere, its places.
        slipped: Likewise the places where it was mastered, and is no longer.
        finished: The lessons whose KCs were once all mastered.
    """

    mastered: Mapping[str, tuple[str, ...]] = {}
    slipped: Mapping[str, tuple[str, ...]] = {}
    finished: tuple[str, ...] = ()

    @classmethod
    def of(cls, facts: Set[Fact]) -> Self:
        mastered: dict[str, tuple[str, ...]] = {}
        slipped: dict[str, tuple[str, ...]] = {}
        for kind, kc, place in sorted(facts):
            if kind == "mastered":
                mastered[kc] = (*mastered.get(kc, ()), place)
            elif kind == "met" and Fact("mastered", kc, place) not in facts:
                slipped[kc] = (*slipped.get(kc, ()), place)
        return cls(mastered, slipped, tuple(sorted(f.place for f in facts if f.kind == "finished")))

    def facts(self, kcs: Iterable[str] | None = None) -> set[Fact]:
        """All of them, or only those about these KCs and about lessons."""
        facts = {_fact("finished", "", lesson) for lesson in self.finished}
        for kc in {*self.mastered, *self.slipped} if kcs is None else kcs:
            for place in self.mastered.get(kc, ()):
                facts |= {_fact("mastered", kc, place), _fact("met", kc, place)}
            for place in self.slipped.get(kc, ()):
                facts.add(_fact("met", kc, place))
        return facts


_fact = lru_cache(maxsize=2**16)(Fact)  # The same few recur for every student.


class Goals:
    """A model's thresholds, place by place, and what a student earns by reaching them."""

    def __init__(self, model: Model) -> None:
        self._holds = not model.is_textbook
        self._usual = {WHOLE_MODEL: model.threshold}
        self._thresholds: dict[str, dict[str, float]] = {}
        self.lessons_of: dict[str, list[str]] = {}
        self.by_lesson = {name: model.goals(name) for name in model.lessons}
        self.taught: dict[str, frozenset[str]] = {}
        """For each lesson, the goals that its problems practise. These must be mastered."""
        for name, lesson in sorted(model.lessons.items()):
            self.taught[name] = frozenset(model.practised(lesson.problems)).intersection(
                self.by_lesson[name]
            )
            for kc in self.taught[name]:
                self.lessons_of.setdefault(kc, []).append(name)
            for kc, threshold in lesson.thresholds.items():
                self._thresholds.setdefault(kc, dict(self._usual))[name] = threshold
        self._usual_top: tuple[tuple[str, ...], float] = (WHOLE_MODEL,), model.threshold
        self._tops = {kc: (tuple(own), max(own.values())) for kc, own in self._thresholds.items()}
        self.lowest = min(min(each.values()) for each in [self._usual, *self._thresholds.values()])

    def thresholds(self, kc: str) -> Mapping[str, float]:
        """The KC's threshold in each of its places."""
        return self._thresholds.get(kc, self._usual)

    def highest(self, kc: str) -> float:
        return self._tops.get(kc, self._usual_top)[1]

    def place(self, kc: str, lesson: str | None) -> str:
        """Where the KC is judged while the student works on this lesson."""
        return lesson if lesson and lesson in self.thresholds(kc) else WHOLE_MODEL

    def level(self, kc: str, places: Iterable[str]) -> float:
        """The highest threshold of these places. One that the model lacks counts as the lowest."""
        thresholds = self.thresholds(kc)
        return max((thresholds.get(at) or min(thresholds.values()) for at in places), default=0.0)

    def is_mastered(self, earned: Earned, kc: str, lesson: str | None) -> bool:
        places = earned.mastered.get(kc, ())
        return lesson in places or (bool(places) and self.place(kc, lesson) in places)

    def is_finished(self, earned: Earned, lesson: str) -> bool:
        taught = self.taught[lesson]
        return lesson in earned.finished or all(
            self.is_mastered(earned, kc, lesson) for kc in taught
        )

    def judged(self, earned: Earned, kc: str, proven: float, ceiling: float = 1.0) -> Earned:
        """Once a KC is mastered up to `proven`, and has lost every place above `ceiling`."""
        had = earned.mastered.get(kc, ())
        everywhere, highest = self._tops.get(kc, self._usual_top)
        if had == everywhere and proven >= highest:
            return earned  # As after most answers on a mastered KC.
        now, ceiling = set(), ceiling * self._holds
        for place, threshold in self.thresholds(kc).items():
            if threshold <= proven or (threshold <= ceiling and place in had):
                now.add(place)
        for place in had:
            if place not in everywhere and self.level(kc, [place]) <= ceiling:
                now.add(place)
        if len(now) == len(had) and now.issuperset(had):
            return earned
        slipped = {*had, *earned.slipped.get(kc, ())} - now if self._holds else ()
        earned = Earned(
            _with(earned.mastered, kc, now), _with(earned.slipped, kc, slipped), earned.finished
        )
        return self._finishing(earned, self.lessons_of[kc]) if kc in self.lessons_of else earned

    def settled(self, earned: Earned, proven: Mapping[str, float]) -> Earned:
        """What was earned under any model, with all that follows under this one."""
        facts = earned.facts() if self._holds else set()
        for kc in {*proven, *earned.mastered}:
            kept = self.level(kc, earned.mastered.get(kc, ())) * self._holds
            level = max(proven.get(kc, 0.0), kept)
            reached = (at for at, threshold in self.thresholds(kc).items() if threshold <= level)
            facts.update(Fact("mastered", kc, at) for at in reached)
        return self._finishing(Earned.of(facts), self.taught)

    def resting_on(self, facts: Iterable[Fact], kcs: Collection[str]) -> set[Fact]:
        """The facts that are about these KCs, or about a lesson that teaches one."""
        lessons = {lesson for kc in kcs for lesson in self.lessons_of.get(kc, ())}
        return {f for f in facts if (f.place in lessons if f.kind == "finished" else f.kc in kcs)}

    def without(self, earned: Earned, kcs: Collection[str]) -> Earned:
        """As if these KCs had never been mastered."""
        facts = earned.facts()
        return Earned.of(facts - self.resting_on(facts, kcs))

    def _finishing(self, earned: Earned, lessons: Iterable[str]) -> Earned:
        if not self._holds:
            return earned
        done = (name for name in lessons if self.taught[name] and self.is_finished(earned, name))
        return earned._replace(finished=tuple(sorted({*earned.finished, *done})))


def _with(
    places: Mapping[str, tuple[str, ...]], kc: str, own: Collection[str]
) -> Mapping[str, tuple[str, ...]]:
    if not own and kc not in places:
        return places
    changed = {**places, kc: tuple(sorted(own))}
    if not own:
        del changed[kc]
    return changed
