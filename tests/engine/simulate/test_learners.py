from statistics import fmean, pstdev

import pytest

from ckt_engine import Model, Params
from ckt_engine.simulate import LEARNERS, Forgetful, Gradual, Independent, Uneven


def attempt(student, kcs, step="s"):
    return student.attempt("p", step, kcs)


def test_a_learner_follows_its_parameters():
    truth = Model(default=Params(prior=0.3, learn=0.25, guess=0.2, slip=0.1))
    students = [Independent(truth, seed) for seed in range(4000)]
    for known in (0.3, 0.475, 0.60625):
        assert fmean(each.knows("a") for each in students) == pytest.approx(known, abs=0.025)
        right = fmean(attempt(each, "a") for each in students)
        assert right == pytest.approx(0.2 + 0.7 * known, abs=0.025)


def test_a_gradual_learner_learns_nothing_from_two_unknown_kcs():
    truth = Model(default=Params(prior=0, learn=1, guess=0, slip=0))
    for kind, answers in [(Independent, [False, True]), (Gradual, [False, False])]:
        student = kind(truth, 0)
        assert [attempt(student, "ab"), attempt(student, "ab")] == answers
    assert [attempt(student, "a"), attempt(student, "ab"), attempt(student, "ab")] == [0, 0, 1]


@pytest.mark.parametrize(("forget", "kept"), [(0.5, 9**-0.5), (0, 9**-0.1)])
def test_a_forgetful_learner_fades_by_the_truth_or_else_at_the_usual_rate(forget, kept):
    truth = Model(default=Params(1, 0, 0, 0, forget), forget_speed=2)
    students = [Forgetful(truth, seed) for seed in range(2000)]
    for student in students:
        student.wait(100)
        assert attempt(student, "a")  # As in the tracer, a KC fades only once it has been met.
        student.wait(1)
        student.wait(3)
    knowing = [student.knows("a") for student in students]
    assert fmean(knowing) == pytest.approx(kept, abs=0.03)
    assert [attempt(student, "a") for student in students] == knowing
    assert [student.knows("a") for student in students] == knowing


def test_uneven_students_differ_and_agree_on_which_steps_are_hard():
    truth = Model(default=Params(0.5, 0, 0.3, 0.2))

    def spreads(kind):
        students = [kind(truth, seed) for seed in range(100)]
        right = [[attempt(each, [f"k{n}"], f"s{n}") for n in range(60)] for each in students]
        return pstdev(map(fmean, right)), pstdev(map(fmean, zip(*right, strict=True)))

    (students, steps), (even_students, even_steps) = spreads(Uneven), spreads(Independent)
    assert students > 1.3 * even_students
    assert steps > 2 * even_steps


def test_weak_and_strong_students_differ_from_the_start_and_a_guesser_never_learns():
    truth = Model(default=Params(0.5, 0.5, 0.2, 0.1), prerequisites={"b": ["a"]})
    weak, strong, guessers = (
        [LEARNERS[name](truth, seed) for seed in range(1000)]
        for name in ("weak", "strong", "guesser")
    )
    knowing = [fmean(each.knows("a") for each in kind) for kind in (weak, strong)]
    assert knowing == pytest.approx([0.27, 0.88], abs=0.04)
    assert all(each.knows("a") for each in strong if each.knows("b"))
    assert fmean(attempt(each, "ab") for each in guessers * 3) == pytest.approx(0.25, abs=0.03)
    assert not any(each.knows("a") for each in guessers)


def test_a_test_question_teaches_nothing():
    student = Independent(Model(default=Params(prior=0, learn=1, guess=0, slip=0)), 0)
    assert [student.answer("p", "s", "a") for _ in range(3)] == [False] * 3
