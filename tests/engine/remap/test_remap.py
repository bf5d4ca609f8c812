"""Refinement from simulated logs, whose true mapping is known."""

import json
import re

import attrs
import numpy as np
import pytest

from ckt_engine import Conjunctive, Engine, Event, InputError, Model, Params
from ckt_engine.errors import UnknownIdError
from ckt_engine.fit import UNFITTED
from ckt_engine.log import log_of_events
from ckt_engine.mapping import MapChange, Step, StepMap
from ckt_engine.numeric.arrays import log_odds
from ckt_engine.refinement import refine
from ckt_engine.remap import first_attempts, mapping_of
from ckt_engine.remap.background import Background
from ckt_engine.remap.explaining import with_practice
from ckt_engine.remap.refitting import Refitter
from ckt_engine.remap.step_log import StepLog
from ckt_engine.replay import replay
from tests.faults import Course, hardened, spoiled, wrong_cells
from tests.synthetic import mixed_log


@pytest.fixture(scope="module")
def drawn():
    return mixed_log([60] * 700, kcs=10, items=40, widest=2, seed=1)


@pytest.fixture(scope="module")
def log(drawn):
    return drawn[0]


@pytest.fixture(scope="module")
def truth(log):
    return mapping_of(log, UNFITTED)


@pytest.fixture(scope="module")
def wrong(truth):
    return spoiled(truth, 2, 2, seed=1).into(UNFITTED)


@pytest.fixture(scope="module")
def result(log, wrong):
    return refine(log, model=wrong)


def events(*rows):
    return log_of_events(
        (student, Event(problem, step, correct, tuple(kcs), None, unit, None, None))
        for student, unit, problem, step, kcs, correct in rows
    )


def test_missing_and_spurious_kcs_are_repaired(result, truth):
    assert wrong_cells(result.original, truth) == 4
    assert wrong_cells(result.refined, truth) == 0
    assert sorted(change.action for change in result.changes) == ["add", "add", "drop", "drop"]


def test_each_proposal_is_probable_and_helps_held_out_students(result):
    for change in result.changes:
        assert 0.75 <= change.evidence.confidence <= 1
        assert change.evidence.held_out_gain > 0
    assert result.held_out.students == 175
    assert 0 < result.held_out.interval[0] < result.held_out.gain < result.held_out.interval[1]


def test_the_proposals_gains_add_up_to_the_whole(result):
    by_item = {change.item: change.evidence.held_out_gain for change in result.changes}
    assert sum(by_item.values()) == pytest.approx(result.held_out.gain)


def test_a_missing_kc_is_explained_by_who_fails_the_step(result):
    for change in (change for change in result.changes if change.action == "add"):
        weak, others, *expected = map(int, re.findall(r"(\d+)%", change.evidence.reason))
        assert others - weak > expected[1] - expected[0]


def test_a_right_mapping_is_left_alone(log):
    assert refine(log).changes == ()


def test_a_step_that_is_merely_hard_gains_no_kc(log):
    assert refine(hardened(log, seed=1)).changes == ()


def test_a_steps_only_kc_is_swapped_and_never_just_dropped(log, truth):
    step = next(step for step, kcs in truth.needs.items() if len(kcs) == 1)
    [right] = truth.needs[step]
    other = next(kc for kc in truth.kcs if kc != right)
    model = StepMap({**truth.needs, step: (other,)}).into(UNFITTED)
    found = refine(log, model=model)
    assert found.refined.needs == truth.needs
    with pytest.raises(InputError, match="without a KC"):
        found.apply([(step.item, other)])
    assert refine(log, model=model, locked=[(None, right)]).refined.needs[step]


def test_locks_hold_a_cell_an_item_and_a_kc(log, wrong, result):
    first, second, third, _ = result.changes
    locks = [first.cell, (second.item, None), (None, third.kc)]
    found = refine(log, model=wrong, locked=locks)
    for edit in (*found.changes, *found.ambiguities):
        assert (edit.item, edit.kc) != first.cell
        assert edit.item != second.item
        assert edit.kc != third.kc


@pytest.mark.parametrize("lock", [("p0", "typo"), ("typo", None), (None, None), "p0", ("p0", 3)])
def test_a_lock_that_would_hold_nothing_is_refused(log, lock):
    with pytest.raises(InputError, match="lock"):
        refine(log, locked=[lock])


@pytest.mark.parametrize("options", [{"seed": -1}, {"seed": 0.5}, {"min_confidence": 1.5}])
def test_impossible_settings_are_refused(log, options):
    with pytest.raises(InputError, match="must be"):
        refine(log, **options)


def test_equal_arguments_give_equal_records_and_progress_is_reported(log, wrong, result):
    stages = set()
    again = refine(
        log, model=wrong, progress=lambda stage, done, total: stages.add(stage.split(",")[0])
    )
    assert json.dumps(again.to_dict()) == json.dumps(result.to_dict())
    assert {"Searching", "Checking on held-out students"} <= stages


def test_only_accepted_proposals_are_applied(result, truth):
    assert wrong_cells(result.apply([result.changes[0], result.changes[1].cell]), truth) == 2
    with pytest.raises(UnknownIdError, match="not among"):
        result.apply([("p0", "nothing")])


def test_kcs_that_always_occur_together_are_reported(log, truth):
    twinned = {s: (*kcs, "twin") if "k0000" in kcs else kcs for s, kcs in truth.needs.items()}
    found = refine(log, model=StepMap(twinned).into(UNFITTED), min_confidence=1)
    assert any("only occur together" in note and "'twin'" in note for note in found.notes)


def test_changes_too_doubtful_to_propose_are_listed_as_undecided(log, wrong, result):
    least = min(result.changes, key=lambda change: change.evidence.confidence)
    found = refine(log, model=wrong, min_confidence=(1 + least.evidence.confidence) / 2)
    assert least.cell not in [change.cell for change in found.changes]
    assert least.cell in [(edit.item, edit.kc) for edit in found.ambiguities]
    assert any("too doubtful" in note for note in found.notes)


@pytest.mark.parametrize("correct", [True, False])
def test_answers_that_are_all_alike_change_nothing(correct):
    rows = [(f"s{n}", None, p, "x", kcs, correct) for n in range(30) for p, kcs in
            (("p", "a"), ("q", "ab"), ("r", "b"))]  # fmt: skip
    assert refine(events(*rows)).changes == ()


def test_too_few_students_get_a_note_and_no_change():
    found = refine(events(("ada", None, "p", "x", "ab", False)))
    assert (found.changes, found.held_out) == ((), None)
    assert "fewer than 20 students" in found.notes[0]
    assert found.summary.startswith("Too few students")


@pytest.mark.parametrize("other", ["ab", ""])
def test_a_step_whose_kcs_differ_between_rows_stays_with_the_log(other):
    log = events(
        ("ada", None, "p", "x", "a", True),
        ("bo", None, "p", "x", other, True),
        ("bo", None, "q", "x", "b", True),
    )
    found = refine(log)
    assert any("differ between rows" in note for note in found.notes)
    assert found.refined.into(UNFITTED).problems == {"q": {"x": ("b",)}}


def test_a_problem_listed_by_bare_name_is_one_item_in_every_unit():
    log = events(
        *((unit, unit, "p", "x", "a", True) for unit in "UV"), ("U", "U", "q", "x", "a", 1)
    )
    model = UNFITTED.evolve(problems={"p": {"x": ["b"]}})
    mapping = mapping_of(log, model)
    assert list(mapping.steps) == ["p :: x", "U / q :: x"]
    assert mapping.into(model) == model
    changed = mapping.changed([MapChange("U / q :: x", "b", "add")]).into(model)
    assert changed.problems["U / q"] == {"x": ("a", "b")}


@pytest.mark.parametrize("item", ["p", "p :: x", "p :: answer", " :: x", "p :: ", "p :: x :: y"])
def test_any_item_name_stands_for_one_step(item):
    assert Step.of(item).item == item


def test_steps_that_would_share_a_name_are_refused():
    with pytest.raises(InputError, match="both be called"):
        StepMap({Step("a :: b"): ("k",), Step("a", "b"): ("k",)}).to_mapping()


def test_a_changed_mapping_keeps_the_models_settings():
    model = Model({kc: Params(0.3, 0.1, 0.2, 0.1) for kc in "ab"}, {"p": {"x": ["a", "b"]}})
    model = model.evolve(threshold=0.9, rule="standard")
    changed = StepMap.of_model(model).changed([MapChange("p :: x", "b", "drop")]).into(model)
    assert changed == model.evolve(problems={"p": {"x": ["a"]}})


def test_first_attempts_are_the_earliest_answers_in_one_unit():
    log = events(
        ("ada", "U", "p", "x", "a", False),
        ("ada", "V", "p", "x", "c", True),
        ("ada", "U", "p", "x", "a", True),
        ("bo", "U", "q", "x", "ab", True),
    )
    responses, q = first_attempts(log, unit="U")
    assert q.to_mapping() == {"U / p :: x": ["a"], "U / q :: x": ["a", "b"]}
    np.testing.assert_array_equal(responses.aligned_with(q), [[0, np.nan], [np.nan, 1]])
    with pytest.raises(InputError, match="2 units"):
        first_attempts(log)
    with pytest.raises(UnknownIdError, match="no unit 'W'"):
        first_attempts(log, unit="W")


@pytest.mark.parametrize("rounds", [1, 4], ids=["log ends early", "log is long"])
def test_the_practice_before_and_after_a_change_is_what_a_live_tutor_would_give(rounds):
    model = Model(default=Params(0.3, 0.15, 0.2, 0.1), min_success=0)
    log = Course(kcs=1, steps=12, students=100, spread=0, rounds=4).log(0)
    split = MapChange.split("k0000", {"a": [f"p{n}" for n in range(6)], "b": []})
    data = StepLog.of(log.take(np.arange(len(log)) % 48 < 12 * rounds), model)
    found = with_practice(split, data, model, model, Refitter(Conjunctive())).evidence

    live, mapping = [], mapping_of(log)
    for each in mapping, mapping.changed([split]):
        engine, answers, done = Engine(each.into(model)), 0, set()
        for row in range(len(log)):
            student, problem = log.student[row], log.problem[row].name
            if (student, kc := each.needs[Step(problem)][0]) not in done:
                answers += 1
                engine.observe(student, problem, "answer", bool(log.correct[row]))
                done |= {(student, kc)} if kc in engine.mastered(student) else set()
        live.append(answers / 100)
    expected = pytest.approx(live, rel=0.1 if rounds == 1 else 0.01)
    assert [found.practice_before, found.practice_after] == expected


def test_evidence_matches_a_numerical_integral_over_difficulty(drawn):
    log, model = drawn
    data, traced = StepLog.of(log, model), replay(log, model, Conjunctive())
    background, predicted = Background.of(traced, data.number, ~data.mixed), traced.predicted
    assert background.spread <= 0.1
    assert background.slope == pytest.approx(1, abs=0.1)

    background, rows = attrs.evolve(background, spread=0.3), data.rows_of(0)
    options, correct = predicted[rows] * np.array([[1], [0.8]]), log.correct[rows]
    grid = np.linspace(-2, 2, 801)
    odds = background.slope * log_odds(options, 1e-4) + background.shift[rows] + grid[:, None, None]
    likelihood = -np.logaddexp(0, np.where(correct, -odds, odds)).sum(axis=2)
    prior = sum(p * np.exp(-((grid / s) ** 2) / 2) / s for p, s in ((0.95, 0.3), (0.05, 1.5)))
    weight = np.log(prior * (grid[1] - grid[0]) / np.sqrt(2 * np.pi))
    expected = np.logaddexp.reduce(likelihood + weight[:, None])
    assert background.evidence(options, rows) == pytest.approx(expected, abs=0.05)


def test_a_logs_steps_match_a_mapping_that_spells_their_accents_apart():
    log = events(("ada", None, "caf\u00e9", "x", "a", True), ("ada", None, "tea", "x", "", True))
    q = StepMap({Step("cafe\u0301", "x"): ("b",)})
    assert mapping_of(log, q.into(UNFITTED)) == q
    assert mapping_of(log, q=q) == q
