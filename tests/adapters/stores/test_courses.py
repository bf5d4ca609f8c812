"""Courses on one store, and content that changes while students are at work."""

import pytest

from ckt_adapters.stores.exports import export
from ckt_engine import Engine, Lesson, MemoryStore, Model, Params, Standard
from ckt_engine.errors import InputError, ModelError
from ckt_engine.maintenance import (
    answers,
    copy_students,
    diff,
    erase_student,
    latest_model,
    rebuild_all,
)

P = Params(0.3, 0.25, 0.2, 0.05)
THRICE_RIGHT = pytest.approx(0.992, abs=1e-3)


def model(kcs, steps, **settings):
    """`steps` gives each problem's one step its KCs."""
    problems = {problem: {"s": needs.split()} for problem, needs in steps.items()}
    return Model(dict.fromkeys(kcs.split(), P), problems, **settings)


def subject(kc, course=None):
    return model(kc, {f"q{number}": kc for number in range(5)}, course=course)


def taught(model, store, problem, student="ada", **options):
    engine = Engine(model, store=store)
    for _ in range(3):
        engine.observe(student, problem, "s", True, **options)
    return engine


def test_two_courses_keep_their_students_apart(store):
    algebra = taught(subject("x", "algebra"), store, "q0")
    chemistry = taught(subject("mole", "chemistry"), store, "q0", student="bob")
    unnamed = taught(subject("verb"), store, "q0", student="\x1falgebra\x1fada")
    assert (algebra.mastered("ada"), chemistry.mastered("ada")) == ({"x"}, set())
    assert [list(engine.overview()) for engine in (algebra, chemistry)] == [["ada"], ["bob"]]
    assert unnamed.students() == ["\x1falgebra\x1fada"]
    assert [student for student, _ in answers(store, course="chemistry")] == ["bob"] * 3
    with pytest.raises(InputError, match="'', 'algebra', 'chemistry': say which"):
        list(answers(store))
    assert (chemistry.erase("ada"), len(algebra.records("ada"))) == (False, 3)
    assert (erase_student(store, "ada"), algebra.students()) == (True, [])


def test_a_second_subject_without_a_course_is_refused_by_that_name(store):
    chemistry = Engine(subject("mole"), store=store)
    assert chemistry.mastered("ada") == set()
    algebra = taught(subject("x"), store, "q0")
    for call in chemistry.mastered, lambda student: chemistry.observe(student, "q1", "s", True):
        with pytest.raises(ModelError, match="`course`"):
            call("ada")
    assert "will refuse" in diff(algebra, chemistry).warnings[0]
    assert len(algebra.records("ada")) == 3


def test_two_subjects_that_share_a_welcome_step_are_not_mixed(store):
    maths = taught(model("intro add", {"welcome": "intro", "q1": "add"}), store, "q1")
    grammar = model("intro verbs", {"welcome": "intro", "q1": "verbs"})
    with pytest.raises(ModelError, match="problem 'q1' is of 'add', which the model lacks"):
        Engine(grammar, store=store).mastered("ada")
    assert Engine(grammar.evolve(course="grammar"), store=store).mastered("ada") == set()
    assert maths.mastered("ada") == {"add"}


def test_a_second_subject_cannot_come_in_by_stages(store):
    taught(model("add", {"q1": "add"}), store, "q1")
    taught(model("verbs", {"g1": "verbs"}), store, "g1", student="bob")
    with pytest.raises(ModelError, match="'q1'"):
        Engine(model("verbs", {"g1": "verbs", "q1": "verbs"}), store=store).mastered("ada")


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize("renamings", [[["b"]], [["b"], ["c"]], [["a", "b"]]])
def test_a_rollback_keeps_what_was_stored_under_the_new_names(renamings, restarted, store):
    old = taught(model("a", {"p": "a"}), store, "p", student="bob")
    name = "a"
    for names in renamings:
        later = model(" ".join(names), {"p": names[-1]}, renamed={name: names})
        new, name = taught(later, store, "p", student="bob"), names[-1]
    taught(new.model, store, "free", kcs=[name]).assign("cy", name, mastered=True)
    old = Engine(old.model, store=store) if restarted else old
    assert old.mastery("ada") == {"a": THRICE_RIGHT}
    assert old.mastered("ada") == old.mastered("cy") == {"a"}

    rebuild_all(old)
    old.observe("ada", "p", "s", True)
    assert {event.kcs for _, event in answers(store)} == {("a",)}
    assert Engine(new.model, store=store).progress("ada")[name].attempts == 4


def test_a_split_shares_out_only_what_came_before_it(store):
    def attempts(engine):
        return {kc: standing.attempts for kc, standing in engine.progress("ada").items()}

    taught(model("a", {}), store, "free", kcs=["a"])
    split = Engine(model("a b", {}, renamed={"a": ["a", "b"]}), store=store)
    assert list(split.reset("ada", ["a"]).after) == ["a"]
    assert list(split.observe("ada", "free", "s", False, kcs=["a"]).after) == ["a"]
    assert (attempts(split), split.mastered("ada")) == ({"a": 1, "b": 3}, {"b"})
    for renamed in {"a": ["a", "c"]}, {"a": ["a", "b", "c"]}, {}:
        again = taught(model("a b c", {}, renamed=renamed), store, "free", "bob", kcs=["c"])
        assert (attempts(again), again.mastered("ada")) == ({"a": 1, "b": 3, "c": 1}, {"b"})


def test_the_record_survives_an_old_worker_and_bare_parameters_and_follows_a_rebuild(store):
    old, new = subject("x"), subject("x").evolve(threshold=0.9)
    taught(old, store, "q0"), taught(new, store, "q1", event_id="e")
    taught(old, store, "q2")
    bare = Engine(Model(default=P), store=store)
    bare.regrade("ada", "e", False)
    bare.observe("ada", "free", "s", True, kcs=["x"])
    assert latest_model(store) == new
    rebuild_all(Engine(old, store=store))
    assert latest_model(store) == old


def test_a_renamed_kc_keeps_its_evidence_after_its_problems_and_the_renaming_are_gone(store):
    old = taught(model("frac", {"p": "frac", "q": "frac"}), store, "p")
    taught(old.model, store, "free", student="cy", kcs=["frac"])
    old.assign("di", "frac", known=0.6)
    renamed = model(
        "fractions", {"p": "fractions", "q": "fractions"}, renamed={"frac": ["fractions"]}
    )
    assert diff(old, Engine(renamed)).changes == {}
    taught(renamed, store, "q", student="bob")
    later = Engine(model("fractions", {"q": "fractions"}), store=store)
    known = {student: later.mastery(student)["fractions"] for student in ("ada", "cy", "di")}
    assert known == {"ada": THRICE_RIGHT, "cy": THRICE_RIGHT, "di": 0.6}
    assert Engine(old.model, store=store).mastery("cy") == {"frac": THRICE_RIGHT}


def test_a_remapped_step_that_is_then_removed_stays_with_its_new_kc(store):
    old = taught(model("a b", {"p": "a", "q": "a"}), store, "p")
    rebuild_all(Engine(model("a b", {"p": "b", "q": "a"}), store=store))
    old.observe("bob", "q", "s", True)  # An old worker is still running.
    later = taught(model("a b", {"q": "a"}), store, "q", student="cy")
    assert later.mastery("ada") == {"a": 0.3, "b": THRICE_RIGHT}
    assert {change.kc for change in later.history("ada")} == {"b"}
    assert {event.kcs for student, event in answers(store) if student == "ada"} == {("b",)}


def test_a_split_shares_out_retired_steps_but_not_those_that_it_placed(store):
    before = model("a", {"early": "a", "kept": "a", "moved": "a"})
    taught(before, store, "early", student="ada"), taught(before, store, "kept", student="bob")
    split = model("a b", {"kept": "a", "moved": "b"}, renamed={"a": ["a", "b"]})
    taught(split, store, "moved", student="cy")
    for settings in {"renamed": split.renamed}, {}:
        later = taught(model("a b", {"moved": "b"}, **settings), store, "moved", student="cy")
        assert [later.progress(name)["b"].attempts for name in ("ada", "bob")] == [3, 0]
    assert later.assign("di", "a", known=0.6).after == {"a": 0.6}
    assert rebuild_all(later, force=True) == 4
    assert later.mastery("di") == {"a": 0.6, "b": 0.3}


def test_the_kcs_that_a_host_gives_for_a_retired_step_are_kept(store):
    taught(model("a b", {"p": "a", "q": "a"}), store, "p")
    later = Engine(model("a b", {"q": "a"}), store=store)
    first = later.observe("ada", "p", "s", True, kcs=["b"], event_id="own")
    live = later.state("ada")
    assert later.observe("ada", "p", "s", True, kcs=["b"], event_id="own") == first
    rebuild_all(later, force=True)
    assert (list(first.after), later.state("ada")) == (["b"], live)


def test_the_store_remembers_the_newest_model_to_write_and_none_that_only_read(store):
    first = subject("x")
    second = first.evolve(lessons={"one": Lesson(("q0",), {})})
    taught(first, store, "q0")
    reader = Engine(second, store=store)
    reader.select("ada")
    with pytest.raises(InputError, match="unknown problem"):
        reader.observe("ada", "typo", "s", True)
    assert latest_model(store) == first
    reader.observe("ada", "q1", "s", True)
    assert latest_model(store) == second


def test_pruning_one_course_keeps_the_states_of_the_others(store):
    chemistry = taught(subject("mole", "chemistry"), store, "q0")
    algebra = taught(subject("x", "algebra"), store, "q0")
    assert Engine(algebra.model, Standard(), store=store).ledger.prune() == 1
    assert (rebuild_all(chemistry), rebuild_all(algebra)) == (0, 1)


def test_students_come_in_pages(store):
    names = ["Bo", "ada", "ada 2", "é", "学生"]
    engines = [Engine(subject("x", course), store=store) for course in ("a", None, "a 2")]
    for engine in engines:
        for name in reversed(names):
            engine.observe(name, "q0", "s", True)
    for engine in engines:
        assert engine.students(limit=2) + engine.students(after="ada", limit=9) == names


def test_a_second_copy_brings_the_content_changes_made_since_the_first(store):
    source = MemoryStore()
    first = taught(model("a b", {"p": "a", "q": "a"}), source, "p")
    copy_students(source, Engine(first.model, store=store))
    taught(model("a b", {"p": "b", "q": "a"}), source, "q", student="bob")
    last = taught(model("a b", {"q": "a"}), source, "q", student="bob")
    copy_students(source, Engine(last.model, store=store))
    assert Engine(last.model, store=store).mastery("ada") == {"a": 0.3, "b": THRICE_RIGHT}


def test_a_misspelt_course_is_named_and_not_taken_for_an_empty_one(store, tmp_path):
    algebra = taught(subject("x", "algebra"), store, "q0")
    with pytest.raises(InputError, match="unknown course 'algbera': the store holds 'algebra'"):
        export(store, tmp_path / "answers.csv", course="algbera")
    with pytest.raises(InputError, match="unknown course 'algbera'"):
        copy_students(store, Engine(algebra.model), from_course="algbera")
    assert not (tmp_path / "answers.csv").exists()
