"""The kit passes sound plug-ins, and each subtly broken one is caught by the check meant for it."""

# ruff: noqa: RUF012
import itertools
import math
import random
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckt_engine import KC, BlameHardest, Conjunctive, Parameter, Standard, Tracer, where
from ckt_engine.errors import InputError, RuleError
from ckt_engine.numeric.autodiff import value_of
from ckt_engine.rules import BUILT_IN_RULES, after_error, learned, success
from ckt_engine.selectors import BUILT_IN_SELECTORS, FewestUnmastered
from ckt_engine.simulate import demo_model
from ckt_engine.testing import CHECKS, BrokenLawError, Search, check, checks_for, strategies
from tests import declared_rules

QUICK = {"effort": 0.2, "widest": 64}


class Variant:
    """The conjunctive rule, but for what `on_error` does."""

    def predict(self, kcs):
        return Conjunctive().predict(kcs)

    def update(self, kcs, correct):
        return Conjunctive().update(kcs, True) if correct else self.on_error(kcs)

    def on_error(self, kcs):
        return Conjunctive().update(kcs, False)


def rule(on_error):
    return type(on_error.__name__, (Variant,), {"on_error": staticmethod(on_error)})


def selector(score):
    return type(score.__name__, (), {"score": staticmethod(score)})


# Sound plug-ins.


@rule
def forgiving(kcs):
    return [kc.known for kc in kcs]


@rule
def as_printed_in_the_paper(kcs):
    values = []
    for at, kc in enumerate(kcs):
        rest = math.prod(success(other) for other in kcs[:at] + kcs[at + 1 :])
        values.append(learned(kc, kc.known * (1 - (1 - kc.slip) * rest) / (1 - success(kc) * rest)))
    return tuple(values)


@rule
def shared_in_log_odds(kcs):
    def shifted(kc):
        ratio = np.log((kc.slip + 1e-6) / (1 - kc.guess + 1e-6))
        return 1 / (1 + np.exp(-np.log(kc.known / (1 - kc.known)) - ratio / len(kcs)))

    return [learned(kc, shifted(kc)) for kc in kcs]


@rule
def spares_the_well_known(kcs):
    return [where(kc.known >= 0.9, kc.known, np.minimum(after_error(kc), 0.5)) for kc in kcs]


class Indifferent:
    """It counts its calls, under a lock that cannot be copied, but they change nothing."""

    def __init__(self):
        self.lock, self.calls = threading.Lock(), 0

    def predict(self, kcs):
        return 0.5

    def update(self, kcs, correct):
        with self.lock:
            self.calls += 1
        return [learned(kc, kc.known) for kc in kcs]


class Counts(declared_rules.Counts):
    """Within its bounds, an error can be worth more than a success."""

    def log_odds(self, kc):
        return kc.ease + kc.gain * kc.wins + kc.loss * kc.fails

    def predict(self, kcs):
        return 1 / (1 + np.exp(-sum(map(self.log_odds, kcs))))


class FadingCounts(Counts):
    """It reads all that a rule can. A parameter moves one memory, and the other has a root at 0."""

    parameters = {
        **Counts.parameters,
        "gain": Parameter(0.0, 0, 2),
        "loss": Parameter(-0.1, -2, 0),
        "decay": Parameter(0.5, 0, 1),
    }
    reads = ("elapsed", "score")

    def log_odds(self, kc):
        return kc.ease + kc.gain * self.left(kc) + kc.loss * np.sqrt(kc.fails)

    def left(self, kc):
        return kc.wins * (1 + kc.elapsed) ** -kc.decay

    def remember(self, kcs, correct):
        return [{"wins": self.left(kc) + kc.score, "fails": kc.fails + 1 - kc.score} for kc in kcs]


@selector
def leaves_stuck_kcs_to_the_teacher(problem, student):
    if problem.kcs & student.stuck:
        return None
    return sum(student.due.get(kc, 0) - student.attempts.get(kc, 0) for kc in sorted(problem.kcs))


@selector
def target_success(problem, student):
    chances = [student.predict(problem.id, step) for step in problem.steps]
    return -abs(sum(chances) / len(chances) - 0.7)


@selector
def weakest_then_by_name(problem, student):
    unmastered = problem.kcs - student.mastered
    return -sum(student.known[kc] for kc in unmastered) / len(unmastered), problem.id


@selector
def never_again(problem, student):
    return -math.inf if problem.id in student.served else np.float64(len(problem.steps))


SOUND = [
    *BUILT_IN_RULES.values(),
    *BUILT_IN_SELECTORS.values(),
    *(forgiving, as_printed_in_the_paper, shared_in_log_odds, spares_the_well_known, Indifferent),
    *(target_success, weakest_then_by_name, never_again, leaves_stuck_kcs_to_the_teacher),
    *(Counts, FadingCounts),
]


# Broken rules.


@rule
def adds_learning(kcs):
    return [value + kc.learn / 50 for kc, value in zip(kcs, Variant().on_error(kcs), strict=True)]


@rule
def yields_lazily(kcs):
    return (after_error(kc) for kc in kcs)


class SumsPredictions(Variant):
    def predict(self, kcs):
        return sum(map(success, kcs)) / min(len(kcs), 3)


@rule
def divides_by_slip(kcs):
    return [1 / (1 + (1 - kc.known) * (1 - kc.guess) / (kc.known * kc.slip)) for kc in kcs]


@rule
def overshoots_at_the_margin(kcs):
    return [after_error(kc) + 1e-6 for kc in kcs]


@rule
def divides_by_a_product(kcs):
    whole = math.prod(map(success, kcs)) if len(kcs) > 6 else 1.0
    return [after_error(kc) * whole / whole for kc in kcs]


@rule
def drops_kcs_past_twenty(kcs):
    return Variant().on_error(kcs[:20])


@rule
def writes_back(kcs):
    for kc in kcs:
        kc.known = after_error(kc)
    return [kc.known for kc in kcs]


class SortsItsInput(Variant):
    def predict(self, kcs):
        kcs.sort(key=lambda kc: kc.known)
        return super().predict(kcs)


class Jitters(Variant):
    def __init__(self):
        self.random = random.Random(0)

    def on_error(self, kcs):
        return [value * (1 - 1e-12 * self.random.random()) for value in super().on_error(kcs)]


class Tires(Variant):
    calls = 0

    def on_error(self, kcs):
        self.calls += 1
        return [value * (1 if self.calls < 1000 else 0.99) for value in super().on_error(kcs)]


class CachesByKnownAlone(Variant):
    def __init__(self):
        self.cache = {}

    def on_error(self, kcs):
        return self.cache.setdefault(str([kc.known for kc in kcs]), super().on_error(kcs))


class ReusesItsList(Variant):
    def __init__(self):
        self.values = []

    def on_error(self, kcs):
        self.values[:] = super().on_error(kcs)
        return self.values


class CountsInASetting(Variant):
    def __init__(self, calls=0):
        self.calls = calls

    def on_error(self, kcs):
        self.calls += 1
        return super().on_error(kcs)


@rule
def blames_the_first_of_a_tie(kcs):
    hardest = min(kcs, key=lambda kc: kc.known)
    return [after_error(kc) if kc is hardest else learned(kc, kc.known) for kc in kcs]


@rule
def updates_one_after_another(kcs):
    kcs = list(kcs)
    for at, kc in enumerate(kcs):
        kcs[at] = KC(Variant().on_error(kcs)[at], kc.learn, kc.guess, kc.slip)
    return [kc.known for kc in kcs]


class PredictsFromTheFirstTwelve(Variant):
    def predict(self, kcs):
        return super().predict(kcs[:12])


@rule
def learns_twice_from_errors(kcs):
    return [learned(kc, value) for kc, value in zip(kcs, Variant().on_error(kcs), strict=True)]


@rule
def rewards_errors_in_a_narrow_band(kcs):
    return [where(abs(kc.known - 0.62) < 0.005, 1.0, after_error(kc)) for kc in kcs]


@rule
def floors_errors(kcs):
    return [np.maximum(value, 0.001) for value in Variant().on_error(kcs)]


@rule
def branches_with_if(kcs):
    return [kc.known if kc.known > 0.98 else after_error(kc) for kc in kcs]


@rule
def mixes_students(kcs):
    least = np.min([kc.known for kc in kcs])
    return [where(kc.known <= least, after_error(kc), kc.known) for kc in kcs]


@rule
def multiplies_in_place(kcs):
    values = [kc.known for kc in kcs]
    for at in range(len(kcs)):
        values[at] *= 0.9
    return values


@rule
def drops_part_of_the_gradient(kcs):
    return [after_error(KC(kc.known, kc.learn, value_of(kc.guess), kc.slip)) for kc in kcs]


@rule
def has_no_slope_at_a_tie(kcs):
    mean = sum(kc.known for kc in kcs) / len(kcs)
    spread = np.sqrt(sum((kc.known - mean) ** 2 for kc in kcs) / len(kcs))
    return [after_error(kc) * (1 - spread) for kc in kcs]


@rule
def forgets_to_learn(kcs):
    return Variant().on_error([KC(kc.known, 0.0, kc.guess, kc.slip) for kc in kcs])


@rule
def counts_itself_among_the_others(kcs):
    whole = Conjunctive().predict(kcs) if len(kcs) > 1 else 1.0
    return [after_error(kc, whole) for kc in kcs]


@rule
def blames_the_easiest(kcs):
    best = max(kc.known for kc in kcs)
    return [after_error(kc) if kc.known == best else learned(kc, kc.known) for kc in kcs]


class LevelsOff(Variant):
    def update(self, kcs, correct):
        return [0.9 * value for value in super().update(kcs, correct)]


class BoundsItsGainTooTightly(Counts):
    parameters = {
        **Counts.parameters,
        "ease": Parameter(0.0, -1, 1),
        "gain": Parameter(0.001, 0, 0.002),
    }


class MisspellsItsMemory(Counts):
    def remember(self, kcs, correct):
        return [{"wins": kc.wins + correct, "fail": kc.fails + (not correct)} for kc in kcs]


class DoublesAStreak(Counts):
    def remember(self, kcs, correct):
        return [{"wins": 2 * kc.wins + correct, "fails": kc.fails} for kc in kcs]


class CountsInPlace(Counts):
    def remember(self, kcs, correct):
        for kc in kcs:
            kc.wins += correct
        return [{"wins": kc.wins, "fails": kc.fails} for kc in kcs]


class RemembersForTheFirstKc(Counts):
    def remember(self, kcs, correct):
        return super().remember(kcs[:1], correct) * len(kcs)

    def update(self, kcs, correct):
        return Conjunctive().update(kcs, correct)


class CapsItsCountsWithMin(Counts):
    def remember(self, kcs, correct):
        return [{"wins": min(kc.wins + correct, 50), "fails": kc.fails} for kc in kcs]


class DividesByItsOwnParameter(Counts):
    def log_odds(self, kc):
        return kc.wins / kc.gain


class HidesAParameterFromTheFit(Counts):
    def log_odds(self, kc):
        return super().log_odds(kc.replace(gain=value_of(kc.gain)))


class HidesItsMemoryFromTheFit(FadingCounts):
    def left(self, kc):
        return super().left(kc.replace(wins=value_of(kc.wins)))


class GrowsWithWaiting(FadingCounts):
    parameters = {**FadingCounts.parameters, "gain": Parameter(0.1, 0, 2)}

    def left(self, kc):
        return kc.wins * (1 + kc.elapsed) ** kc.decay


class DividesByTheGap(FadingCounts):
    def left(self, kc):
        return kc.wins * kc.elapsed**-kc.decay


class FadesInAStraightLine(Variant):
    reads = ("elapsed",)

    def predict(self, kcs):
        return super().predict(kcs) * (1 - kcs[0].elapsed / 1000)


class PrefersHalfMarks(Variant):
    reads = ("score",)

    def update(self, kcs, correct):
        return [learned(kc, kc.known * kc.score * (1.5 - kc.score)) for kc in kcs]


class PeeksAtTheScore(PrefersHalfMarks):
    def predict(self, kcs):
        return kcs[0].score


# Broken selectors.


@selector
def forgets_to_return(problem, student):
    len(problem.steps)


@selector
def assumes_it_was_attempted(problem, student):
    return -sum(student.attempts[kc] for kc in problem.kcs)


@selector
def is_nan_when_stuck(problem, student):
    return math.nan if student.stuck else 0


@selector
def clears_what_is_due(problem, student):
    return sum(student.due.pop(kc, 0) for kc in sorted(problem.kcs))


@selector
def clears_what_is_blocked(problem, student):
    return len(student.blocked.pop("kc3", ()))


@selector
def assumes_something_was_served(problem, student):
    return problem.id != student.lately[-1]


class CachesTheAttempts:
    def __init__(self):
        self.cache = {}

    def score(self, problem, student):
        return self.cache.setdefault(student.id, sum(student.attempts.values()))


@selector
def assumes_it_was_served(problem, student):
    return -student.served[problem.id]


@selector
def is_nan_without_mastered_kcs(problem, student):
    mastered = [student.known[kc] for kc in problem.kcs & student.mastered]
    return np.float64(sum(mastered)) / len(mastered)


@selector
def is_sometimes_a_tuple(problem, student):
    return (1, problem.widest) if len(problem.steps) > 2 else 0


class ForgetsToReturnItsReason(FewestUnmastered):
    def explain(self, problem, student):
        super().explain(problem, student)


@selector
def counts_in_the_students_record(problem, student):
    return -student.served.setdefault(problem.id, 0)


@selector
def draws_lots(problem, student):
    return random.random()


class CachesByProblem:
    def __init__(self):
        self.cache = {}

    def score(self, problem, student):
        return self.cache.setdefault(problem.id, min(student.known[kc] for kc in problem.kcs))


class CachesInItsClass(CachesByProblem):
    cache = {}

    def __init__(self):
        pass


@selector
def reads_the_first_kc_only(problem, student):
    return -sum(student.known[kcs[0]] for kcs in problem.steps.values())


@selector
def breaks_ties_by_hash(problem, student):
    return -problem.widest, hash(f"{student.id} {problem.id}")


@selector
def takes_any_unmastered_kc(problem, student):
    return -student.known[next(iter(problem.kcs - student.mastered))]


BROKEN = {
    "in-range": [adds_learning, yields_lazily, SumsPredictions, PeeksAtTheScore],
    "extremes": [divides_by_slip, overshoots_at_the_margin, DividesByItsOwnParameter],
    "wide-steps": [divides_by_a_product, drops_kcs_past_twenty],
    "inputs-untouched": [writes_back, SortsItsInput, CountsInPlace],
    "deterministic": [Jitters, Tires],
    "stateless": [CachesByKnownAlone, ReusesItsList, CountsInASetting],
    "kc-order": [
        blames_the_first_of_a_tie,
        updates_one_after_another,
        PredictsFromTheFirstTwelve,
        RemembersForTheFirstKc,
    ],
    "right-beats-wrong": [learns_twice_from_errors, floors_errors, rewards_errors_in_a_narrow_band],
    "reaches-mastery": [LevelsOff, BoundsItsGainTooTightly],
    "memory": [MisspellsItsMemory, DoublesAStreak],
    "time": [GrowsWithWaiting, DividesByTheGap, FadesInAStraightLine],
    "partial-credit": [PrefersHalfMarks],
    "arrays": [branches_with_if, mixes_students, multiplies_in_place, CapsItsCountsWithMin],
    "gradients": [
        drops_part_of_the_gradient,
        has_no_slope_at_a_tie,
        HidesAParameterFromTheFit,
        HidesItsMemoryFromTheFit,
    ],
    "standard-on-one-kc": [forgets_to_learn, forgiving],
    "exact-bayes": [counts_itself_among_the_others, BlameHardest],
    "blames-less-known": [blames_the_easiest, Standard],
    "scores": [
        assumes_it_was_served,
        assumes_something_was_served,
        is_nan_without_mastered_kcs,
        is_sometimes_a_tuple,
        assumes_it_was_attempted,
        is_nan_when_stuck,
    ],
    "accepts": [forgets_to_return],
    "explains": [ForgetsToReturnItsReason],
    "selector-inputs-untouched": [
        counts_in_the_students_record,
        clears_what_is_due,
        clears_what_is_blocked,
    ],
    "selector-deterministic": [draws_lots],
    "selector-stateless": [CachesByProblem, CachesInItsClass, CachesTheAttempts],
    "selector-kc-order": [reads_the_first_kc_only],
    "same-in-every-process": [breaks_ties_by_hash, takes_any_unmastered_kc],
}


def name_of(value):
    return getattr(value, "__name__", value)


@pytest.mark.parametrize("plug_in", SOUND, ids=name_of)
def test_a_sound_plug_in_passes(plug_in):
    report = check(plug_in(), **QUICK)
    assert {result.status for result in report.results} == {"passed"}, str(report)


@pytest.mark.parametrize(
    ("name", "plug_in"), [(name, each) for name in BROKEN for each in BROKEN[name]], ids=name_of
)
def test_a_broken_plug_in_is_caught_by_the_check_meant_for_it(name, plug_in):
    searches = Search(**QUICK), Search()
    assert any(CHECKS[name].run(plug_in(), it, shrink=False).status == "failed" for it in searches)


def test_every_check_has_a_broken_plug_in():
    assert BROKEN.keys() == CHECKS.keys()


def test_a_failure_gives_the_law_and_a_shrunk_example_that_can_be_pasted():
    with pytest.raises(BrokenLawError, match="A step's KCs are a set") as caught:
        CHECKS["kc-order"](blames_the_first_of_a_tie())
    lines = str(caught.value).splitlines()[2:]
    pasted = {"KC": KC}
    exec("\n".join(line[4:] for line in itertools.takewhile(bool, lines)), pasted)
    first, second = pasted["kcs"]
    assert first.known == second.known


def test_the_same_seed_finds_the_same_example():
    first, second = (CHECKS["in-range"].run(SumsPredictions(), Search(**QUICK)) for _ in range(2))
    assert first == second


def test_one_crash_is_told_once_and_blocks_the_checks_it_spoils():
    report = check(yields_lazily(), **QUICK)
    assert [failure.name for failure in report.failures] == ["in-range"]
    assert {result.name: result.status for result in report.results}["kc-order"] == "blocked"


def test_a_wrong_value_does_not_hide_a_later_crash():
    report = check(blames_the_first_of_a_tie(), **QUICK)
    assert [failure.name for failure in report.failures] == ["kc-order", "arrays"]


def test_an_optional_law_binds_only_a_rule_that_claims_it():
    class Boastful(forgiving):
        claims = ("standard-on-one-kc",)

    assert check(forgiving(), **QUICK).unclaimed["standard-on-one-kc"] is False
    assert check(Variant(), **QUICK).unclaimed["exact-bayes"] is True
    assert [failure.name for failure in check(Boastful(), **QUICK).failures] == [
        "standard-on-one-kc"
    ]
    assert CHECKS["exact-bayes"] in checks_for(forgiving(), ["exact-bayes"])


def test_a_selector_for_one_curriculum_is_checked_on_that_curriculum():
    order = list(demo_model().problems)
    by_position = selector(lambda problem, student: -order.index(problem.id))()
    assert CHECKS["scores"].run(by_position, Search(**QUICK), shrink=False).status == "failed"
    assert check(by_position, model=demo_model(), effort=0.1).passed


def test_the_laws_of_memory_time_and_scores_bind_only_a_rule_that_declares_them():
    def more(plug_in):
        return {law.name for law in checks_for(plug_in)} - {
            law.name for law in checks_for(Variant())
        }

    assert more(Counts()) == {"memory"}
    assert more(FadingCounts()) == {"memory", "time", "partial-credit"}


@settings(max_examples=15)
@given(st.data())
def test_the_strategies_give_what_a_rule_declares(data):
    plug_in = FadingCounts()
    kc, model = data.draw(strategies.kcs(rule=plug_in)), data.draw(strategies.models(rule=plug_in))
    assert vars(kc).keys() >= {"decay", "wins", "elapsed"}
    assert all(0 <= params.decay <= 1 for params in model.kcs.values())
    history = data.draw(strategies.histories(model))
    assert Tracer(model, plug_in).rebuild(history).recent.servings == len(history)


def test_checking_leaves_the_plug_in_as_it_was():
    plug_in = CachesByKnownAlone()
    CHECKS["in-range"](plug_in, **QUICK)
    assert plug_in.cache == {}


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((Standard,), {}, RuleError, "pass an instance"),
        ((object(),), {}, RuleError, "cannot be checked"),
        ((type("Odd", (Counts,), {"reads": ["hints"]})(),), {}, RuleError, "misdeclared.*'hints'"),
        ((Standard(), ["exact"]), {}, InputError, "no law to claim"),
        ((FewestUnmastered(), ["exact-bayes"]), {}, InputError, "only a rule"),
        ((Standard(),), {"effort": 0}, InputError, "effort"),
        ((Standard(),), {"widest": 1000}, InputError, "widest"),
    ],
)
def test_a_bad_request_is_refused(arguments, options, error, message):
    with pytest.raises(error, match=message):
        check(*arguments, **options)
