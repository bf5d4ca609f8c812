"""Random lives of a store, against a plain list of events that is traced afresh each time."""

import itertools

import attrs
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from ckt_engine import Engine, Event, Lesson, MemoryStore, Model, Params, Tracer
from ckt_engine.events import Assignment, Reset
from ckt_engine.loading import load_log
from ckt_engine.log import log_of_events
from ckt_engine.maintenance import answers, rebuild_all

STUDENTS = st.sampled_from(["ada", "bob"])
SCORES = st.sampled_from([1.0, 0.0, 1.0, 0.3, 0.8])
PROBLEMS, SLOTS = st.sampled_from("pqr"), st.sampled_from([0, 1, 2])
COURSES = itertools.count()


@attrs.define
class Entry:
    """An event as it was sent; the score that counts, if any; and an override's slot."""

    sent: dict
    score: float | None
    slot: int | None = None
    result: object = None


class Life(RuleBasedStateMachine):
    """The reference knows KCs by three slots, so that renaming one changes nothing in it."""

    def __init__(self, store):
        super().__init__()
        self.store, self.course = store, f"course {next(COURSES)}"
        self.names, self.offered = ["a", "b", "c"], "pqr"
        self.slots = {"p": [0], "q": [0, 1], "r": [2]}
        self.entries, self.erased, self.views = {"ada": [], "bob": []}, [], set()
        self.learn, self.threshold, self.serial = 0.2, 0.9, itertools.count(1)
        self.owing = set()  # The students who may owe some mastery to an earlier model.
        self.engine = Engine(self.model("pqr"), store=store, repeats=True)
        self.engine.observe("a bystander", "p", "s", True, time=0)

    def model(self, problems, **settings):
        kcs = {name: Params(0.3, self.learn, 0.2, 0.1) for name in self.names}
        steps = {
            problem: dict.fromkeys("st", tuple(self.names[at] for at in self.slots[problem]))
            for problem in problems
        }
        lessons = {"one": Lesson(tuple(problems), {})}
        return Model(
            kcs, steps, lessons=lessons, threshold=self.threshold, course=self.course, **settings
        )

    def earned(self, names):
        return {
            (student, slot)
            for student in self.entries
            for slot, name in enumerate(names)
            if name in self.engine.mastered(student)
        }

    def deploy(self, rebuild, names=None, **settings):
        if rebuild:  # What a model grants to a student who is away goes on record only so.
            rebuild_all(self.engine)
            self.engine.ledger.prune()
        away = {s for s in self.entries if self.store.load(self.key(s), self.stamp()).pending}
        had = {it for it in self.earned(names or self.names) if it[0] not in away}
        self.engine = Engine(self.model(self.offered, **settings), store=self.store, repeats=True)
        ledger = self.engine.ledger
        if ledger.tracing().is_among(ledger.course.stamps()):
            rebuild_all(self.engine)  # This tells a rollback from an old worker.
        self.engine.observe("a bystander", self.offered[0], "s", True, time=next(self.serial))
        assert had <= self.earned(self.names)
        self.owing.update(student for student in self.entries if self.entries[student])

    def key(self, student):
        return self.engine.ledger.course.key(student)

    def stamp(self):
        return self.engine.ledger.tracing().stamp

    def fresh(self, student, problem, score, **more):
        number = next(self.serial)
        sent = {"student": student, "problem": problem, "step": "s", "score": score, "view": None}
        return sent | {"event_id": f"e{number}", "time": 1e9 + 1e5 * number} | more

    def send(self, sent):
        before, update = self.engine.mastered(sent["student"]), self.engine.observe(**sent)
        assert update.status in ("counted", "retry")
        assert sent["score"] < 0.5 or before <= self.engine.mastered(sent["student"])
        self.entries[sent["student"]].append(Entry(sent, sent["score"], result=update))
        return update

    def some(self, data, kind=lambda entry: True):
        found = [entry for entries in self.entries.values() for entry in entries if kind(entry)]
        return data.draw(st.sampled_from(found[::-1])) if found else None

    @rule(student=STUDENTS, scores=st.lists(SCORES, min_size=1, max_size=4), resume=st.booleans())
    def follow_the_guide(self, student, scores, resume):
        """Each visit ends where the scores do, which may be halfway through a problem."""
        while scores and (decision := self.engine.select(student, resume=resume)).problem:
            assert (student, decision.view) not in self.views or "half done" in decision.reason
            self.views.add((student, decision.view))
            for step, score in zip(decision.steps, scores, strict=False):
                named = {"step": step, "view": decision.view, "event_id": f"{decision.view}/{step}"}
                update = self.send(self.fresh(student, decision.problem, score, **named))
                assert update.status == "counted"
            scores = scores[len(decision.steps) :]

    @rule(student=STUDENTS, at=SLOTS, score=SCORES, view=st.sampled_from([None, "v"]))
    def answer(self, student, at, score, view):
        self.send(self.fresh(student, self.offered[at % len(self.offered)], score, view=view))

    @rule(student=STUDENTS, slot=SLOTS, known=SCORES, reset=st.booleans())
    def override(self, student, slot, known, reset):
        sent, kc = self.fresh(student, None, known, reset=reset), self.names[slot]
        signed = {"event_id": sent["event_id"], "time": sent["time"]}
        if reset:
            self.engine.reset(student, [kc], **signed)
            assert kc not in self.engine.mastered(student)
        else:
            self.engine.assign(student, kc, known=known, **signed)
        self.entries[student].append(Entry(sent, known, slot))

    @rule(data=st.data())
    def redeliver(self, data):
        if entry := self.some(data, lambda entry: entry.result):
            again = self.engine.observe(**entry.sent)
            assert (again, again.status) == (entry.result, "redelivered")

    @precondition(lambda self: self.erased)
    @rule(data=st.data())
    def redeliver_after_erasure(self, data):
        sent = data.draw(st.sampled_from(self.erased))
        assert self.engine.observe(**sent, kcs=self.names[:1]).status == "erased"

    @rule(data=st.data(), score=st.none() | SCORES)
    def amend(self, data, score):
        if entry := self.some(data, lambda entry: score is None or entry.slot is None):
            which = entry.sent["student"], entry.sent["event_id"]
            if score is None:
                self.engine.retract(*which)
            else:
                self.engine.regrade(*which, score=score)
            entry.score = score

    @rule(student=STUDENTS)
    def erase(self, student):
        assert self.engine.erase(student) == bool(self.entries[student])
        self.erased += [entry.sent for entry in self.entries[student] if entry.slot is None]
        self.entries[student] = []
        self.owing.discard(student)

    @rule(student=STUDENTS, problem=PROBLEMS, score=SCORES)
    def load_an_export_and_an_older_answer(self, student, problem, score):
        sent = self.fresh(student, problem, score)
        sent |= {"time": 2e9 - sent["time"], "view": sent["event_id"]}
        older = Event(
            problem, "s", score >= 0.5, (self.names[0],), sent["view"], None, sent["time"]
        )
        older = older._replace(event_id=sent["event_id"], score=score if 0 < score < 1 else None)
        log = log_of_events([(student, older), *answers(self.store, course=self.course)])
        returned = bool(self.engine.ledger.course.epoch(student))
        assert load_log(self.engine, log).added == (not returned)  # It is from before the erasure.
        if not returned:
            self.entries[student].insert(0, Entry(sent, score))

    @rule(at=SLOTS, slots=st.lists(SLOTS, min_size=1, unique=True), rebuild=st.booleans())
    def remap(self, at, slots, rebuild):
        self.slots[self.offered[at % len(self.offered)]] = slots
        self.deploy(rebuild)

    @rule(offered=st.lists(PROBLEMS, min_size=1, unique=True), rebuild=st.booleans())
    def retire_or_restore(self, offered, rebuild):
        self.offered = offered
        self.deploy(rebuild)

    @rule(slot=SLOTS, rebuild=st.booleans())
    def rename(self, slot, rebuild):
        names, self.names[slot] = self.names[:], f"kc {next(self.serial)}"
        self.deploy(rebuild, names, renamed={names[slot]: [self.names[slot]]})

    @rule(learn=st.sampled_from([0.02, 0.4]), threshold=st.sampled_from([0.6, 0.99]))
    def refit(self, learn, threshold):
        self.learn, self.threshold = learn, threshold
        self.deploy(rebuild=threshold < 0.9)

    @rule()
    def rejudge(self):
        rebuild_all(self.engine, rejudge=True)
        self.owing.clear()

    @invariant()
    def agrees_with_the_reference(self):
        tracer = Tracer(self.model(self.offered))
        for student, entries in self.entries.items():
            events = [self.event(entry) for entry in entries if entry.score is not None]
            state, plain = self.engine.state(student), tracer.rebuild(events)
            assert self.engine.mastery(student) == tracer.mastery(plain)
            if student in self.owing:
                assert plain.earned.facts() <= state.earned.facts()
            else:
                assert self.engine.progress(student) == tracer.progress(plain)
            records = self.engine.records(student)
            assert [r.event.event_id for r in records] == [it.sent["event_id"] for it in entries]
            assert self.engine.ledger.tracing().traced(records).state.earned == state.earned

    def event(self, entry):
        sent = entry.sent
        if entry.slot is not None:
            kcs = (self.names[entry.slot],)
            return Reset(kcs) if sent["reset"] else Assignment(kcs, known=entry.score)
        kcs = tuple(sorted(self.names[slot] for slot in self.slots[sent["problem"]]))
        event = Event(sent["problem"], sent["step"], entry.score >= 0.5, kcs, sent["view"])
        return event._replace(score=entry.score if 0 < entry.score < 1 else None, time=sent["time"])


def test_a_store_agrees_with_a_plain_reference_whatever_happens(store):
    lives = 20 if isinstance(store, MemoryStore) else 4
    run_state_machine_as_test(
        lambda: Life(store), settings=settings(max_examples=lives, stateful_step_count=30)
    )
