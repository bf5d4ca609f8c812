"""Random lives of a store, against a plain list of answers that is traced afresh each time."""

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

from ckt_engine import Engine, Event, Model, Params, Tracer
from ckt_engine.loading import load_log
from ckt_engine.log import log_of_events
from ckt_engine.maintenance import answers, rebuild_all

STUDENTS = ["ada", "bob"]
SCORES = st.sampled_from([0.0, 0.3, 0.8, 1.0])
PROBLEMS, SLOTS = st.sampled_from("pqr"), st.sampled_from([0, 1, 2])
COURSES = itertools.count()


@attrs.define
class Entry:
    """An answer as it was sent, or an assignment to a slot; and the score that counts, if any."""

    sent: dict
    score: float | None
    slot: int | None = None
    result: object = None


class Life(RuleBasedStateMachine):
    """The reference knows KCs by three slots, so that renaming one changes nothing in it."""

    def __init__(self, store):
        super().__init__()
        self.store, self.course = store, f"course {next(COURSES)}"
        self.names, self.slots, self.offered = (
            ["a", "b", "c"],
            {"p": [0], "q": [0, 1], "r": [2]},
            "pqr",
        )
        self.entries, self.erased = {student: [] for student in STUDENTS}, []
        self.learn, self.serial = 0.2, itertools.count(1)
        self.deploy()

    def model(self, problems, **settings):
        kcs = {name: Params(0.3, self.learn, 0.2, 0.1) for name in self.names}
        steps = {p: {"s": [self.names[slot] for slot in self.slots[p]]} for p in problems}
        return Model(kcs, steps, course=self.course, **settings)

    def deploy(self, **settings):
        self.engine = Engine(self.model(self.offered, **settings), store=self.store)
        self.engine.observe("a bystander", self.offered[0], "s", True, time=next(self.serial))

    def fresh(self, student, problem, score):
        number = next(self.serial)
        sent = {"student": student, "problem": problem, "step": "s", "score": score}
        return sent | {"event_id": f"e{number}", "time": 1e9 + 1e5 * number}

    def some(self, data, kind=lambda entry: True):
        found = [entry for entries in self.entries.values() for entry in entries if kind(entry)]
        return data.draw(st.sampled_from(found)) if found else None

    @rule(
        student=st.sampled_from(STUDENTS), at=SLOTS, score=SCORES, view=st.sampled_from([None, "v"])
    )
    def answer(self, student, at, score, view):
        sent = self.fresh(student, self.offered[at % len(self.offered)], score) | {"view": view}
        self.entries[student].append(Entry(sent, score, result=self.engine.observe(**sent)))

    @rule(student=st.sampled_from(STUDENTS), slot=SLOTS, known=SCORES)
    def assign(self, student, slot, known):
        sent = self.fresh(student, None, known)
        signed = {"event_id": sent["event_id"], "time": sent["time"]}
        self.engine.assign(student, self.names[slot], known=known, **signed)
        self.entries[student].append(Entry(sent, known, slot))

    @rule(data=st.data())
    def redeliver(self, data):
        if entry := self.some(data, lambda entry: entry.result):
            assert self.engine.observe(**entry.sent) == entry.result

    @precondition(lambda self: self.erased)
    @rule(data=st.data())
    def redeliver_after_erasure(self, data):
        sent = data.draw(st.sampled_from(self.erased))
        assert self.engine.observe(**sent, kcs=self.names[:1]).retry

    @rule(data=st.data(), score=st.none() | SCORES)
    def amend(self, data, score):
        if entry := self.some(data, lambda entry: score is None or entry.slot is None):
            which = entry.sent["student"], entry.sent["event_id"]
            self.engine.retract(*which) if score is None else self.engine.regrade(
                *which, score=score
            )
            entry.score = score

    @rule(student=st.sampled_from(STUDENTS))
    def erase(self, student):
        assert self.engine.erase(student) == bool(self.entries[student])
        self.erased += [entry.sent for entry in self.entries[student] if entry.slot is None]
        self.entries[student] = []

    @rule(student=st.sampled_from(STUDENTS), problem=PROBLEMS, score=SCORES)
    def load_an_export_and_an_older_answer(self, student, problem, score):
        sent = self.fresh(student, problem, score)
        sent |= {"time": 2e9 - sent["time"], "view": sent["event_id"]}
        older = Event(
            problem, "s", score >= 0.5, (self.names[0],), sent["view"], None, sent["time"]
        )
        older = older._replace(event_id=sent["event_id"], score=score if 0 < score < 1 else None)
        log = log_of_events([(student, older), *answers(self.store, course=self.course)])
        assert load_log(self.engine, log).added == 1
        self.entries[student].insert(0, Entry(sent, score))

    @rule(at=SLOTS, slots=st.lists(SLOTS, min_size=1, unique=True))
    def remap(self, at, slots):
        self.slots[self.offered[at % len(self.offered)]] = slots
        self.deploy()

    @rule(offered=st.lists(PROBLEMS, min_size=1, unique=True))
    def retire_or_restore(self, offered):
        self.offered = offered
        self.deploy()

    @rule(slot=SLOTS)
    def rename(self, slot):
        old, self.names[slot] = self.names[slot], f"kc {next(self.serial)}"
        self.deploy(renamed={old: [self.names[slot]]})

    @rule(learn=st.sampled_from([0.1, 0.2]), rebuild=st.booleans())
    def refit(self, learn, rebuild):
        self.learn = learn
        self.deploy()
        if rebuild:
            rebuild_all(self.engine)
            self.engine.ledger.prune()

    @invariant()
    def agrees_with_the_reference(self):
        tracer = Tracer(self.model("pqr"))
        for student, entries in self.entries.items():
            state = tracer.start()
            for entry in (entry for entry in entries if entry.score is not None):
                if entry.slot is None:
                    problem, view = entry.sent["problem"], entry.sent["view"]
                    state, _ = tracer.step(state, problem, "s", score=entry.score, view=view)
                else:
                    kcs = (self.names[entry.slot],)
                    event = Event("", "", False, kcs, kind="assign", known=entry.score)
                    state, _ = tracer.apply(state, event)
            assert self.engine.progress(student) == tracer.progress(state)
            stored = [record.event.event_id for record in self.engine.records(student)]
            assert stored == [entry.sent["event_id"] for entry in entries]


def test_a_store_agrees_with_a_plain_reference_whatever_happens(store):
    run_state_machine_as_test(
        lambda: Life(store), settings=settings(max_examples=8, stateful_step_count=30)
    )
