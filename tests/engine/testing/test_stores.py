import pytest

from ckt_engine import Engine, MemoryStore, Model, Params, Store
from ckt_engine.maintenance import answers, copy_students, erase_student
from ckt_engine.testing.stores import check_store


class IgnoresVersions(MemoryStore):
    def commit(self, student, version, record, state):
        return super().commit(student, self.history(student)[0], record, state)


class ForgetsIds(MemoryStore):
    def load(self, student, fingerprint, event_id=None):
        return super().load(student, fingerprint)


class TrustsAnyState(MemoryStore):
    def load(self, *what):
        found = super().load(*what)
        return found._replace(pending=()) if found.state else found


class DropsRetractions(MemoryStore):
    def rewrite(self, student, version, records, state):
        kept = [record for record in records if record.amendment != "retracted"]
        return super().rewrite(student, version, kept, state)


class DropsVerdicts(MemoryStore):
    def commit(self, student, version, record, state):
        return super().commit(student, version, record and record._replace(verdict=None), state)


class CountsVersions(MemoryStore):
    def erase(self, student):
        self._editions = iter(range(1, 10**6))
        return super().erase(student)


def test_the_memory_store_conforms():
    check_store(MemoryStore())


@pytest.mark.parametrize(
    ("broken", "law"),
    [
        (IgnoresVersions, "stale_version"),
        (ForgetsIds, "come_back_exactly"),
        (DropsVerdicts, "come_back_exactly"),
        (TrustsAnyState, "two_models"),
        (DropsRetractions, "survives_redelivery"),
        (CountsVersions, "not_used_again"),
    ],
)
def test_a_broken_store_is_told_which_law_it_broke(broken, law):
    with pytest.raises(AssertionError, match=law):
        check_store(broken())


def test_a_store_with_students_in_it_is_left_alone():
    engine = Engine(Model(default=Params(0.3, 0.1, 0.2, 0.1)))
    engine.observe("ada", "p", "s", True, kcs=["a"])
    with pytest.raises(AssertionError, match="empty store"):
        check_store(engine.store)
    assert engine.state("ada").servings == 1


class SevenMethods(Store):
    load = commit = history = rewrite = erase = students = prune = None

    def __init__(self):
        whole = MemoryStore()
        for name in "load", "commit", "history", "rewrite", "students", "prune":
            setattr(self, name, getattr(whole, name))
        self.erase = lambda student: whole._students.pop(student, None) is not None


def test_a_store_with_no_optional_method_conforms_and_keeps_courses_apart():
    store, model = SevenMethods(), Model(default=Params(0.3, 0.1, 0.2, 0.1))
    check_store(store)
    algebra, chemistry = (Engine(model.evolve(course=name), store=store) for name in "ac")
    answer = {"problem": "p", "step": "s", "correct": True, "kcs": ["x"], "event_id": "1"}
    algebra.observe_all([answer | {"student": "ada"}] * 2)
    algebra.retract("ada", "1")
    algebra.regrade("ada", "1", True)
    assert algebra.progress("ada")["x"].attempts == 1
    assert (list(algebra.overview()), chemistry.overview(["ada"])) == (["ada"], {"ada": {}})
    assert [student for student, _ in answers(store)] == ["ada"]
    for target in SevenMethods(), MemoryStore():
        assert copy_students(store, Engine(model, store=target)) == 1
        assert erase_student(target, "ada")
