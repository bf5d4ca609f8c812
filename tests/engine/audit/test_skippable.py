"""What is confirmed, who judges it, and what the audit then advises."""

import random
from collections import Counter, defaultdict

import attrs
import numpy as np
import pytest

from ckt_adapters.readers import read_log
from ckt_engine import Engine, Event, Model, Params
from ckt_engine.audit import Basis, Skippable, audit, history
from ckt_engine.audit import judges as judging
from ckt_engine.errors import InputError, ModelError
from ckt_engine.evaluate import compare_groups
from ckt_engine.fit import fit
from ckt_engine.log import Coded, log_of_events, shards
from tests.builders import USUAL, one_kc_log, random_answers
from tests.declared_rules import Counts
from tests.synthetic import mixed_log

HASTY = Model(default=Params(0.5, 0.4, 0.1, 0.2))


def drilled(chances, students=16, each=30):
    """Students who get each KC right with a fixed chance."""
    draw = random.Random(0)
    return log_of_events(
        (f"s{student}", Event(kc, "a", draw.random() < chance, (kc,), str(view)))
        for student in range(students)
        for view in range(each)
        for kc, chance in chances.items()
    )


@pytest.fixture(scope="module")
def simulated():
    return mixed_log([80] * 24, kcs=5, items=15)[0]


@pytest.mark.parametrize("forget", [0, 0.02])
def test_skippable_and_stuck_agree_with_their_definitions_on_the_live_engine(forget):
    start, answers = random_answers(7, students=12, longest=150)
    answers += [("lost", e._replace(correct=False)) for who, e in answers if who == "student 0"]
    answers = [(who, event._replace(time=1e9 + (event.time - 1e9) * 50)) for who, event in answers]
    log = log_of_events(answers)
    model = fit(log, start=start, forgetting=False).model.evolve(min_success=0.73, threshold=0.9)
    model = model.evolve(kcs={kc: attrs.evolve(p, forget=forget) for kc, p in model.kcs.items()})
    engine, verdicts, outcomes = Engine(model), {}, []
    for student, event in answers:
        serving = student, event.problem, event.view
        if serving not in verdicts:
            verdicts[serving] = engine.skippable(student, event.problem, time=event.time)
        update = engine.observe(student, *event[:3], view=event.view, time=event.time)
        outcomes += [event.correct] * (verdicts[serving] and not update.retry)

    found = audit(log, Basis.given(log, model, held_out=True))
    assert 20 < found.skippable.problems == sum(verdicts.values())
    assert found.skippable.problems < found.rules["conjunctive"].unnecessary
    assert found.skippable.success == pytest.approx(np.mean(outcomes))
    stuck = {
        (student, kc)
        for student in log.student.values
        for kc, standing in engine.progress(student).items()
        if standing.stuck
    }
    assert {(row["student"], row["kc"]) for row in found.stuck_pairs} == stuck
    assert found.stuck == len(stuck) > 0


@pytest.mark.parametrize("parameters", ["fitted first", "given", "fitted to this log"])
def test_a_students_later_answers_play_no_part_in_what_is_skippable(simulated, parameters):
    student, rows = simulated.student[0], np.arange(len(simulated))
    failing = attrs.evolve(simulated, correct=simulated.correct & ((rows < 50) | (rows >= 80)))
    verdicts, judges = [], []
    for log in simulated, failing:
        model = {"given": HASTY}.get(parameters)
        basis = Basis.of(log, fit(log).model if parameters == "fitted to this log" else model)
        verdicts.append([served.skippable for served in history(log, basis, student).servings])
        [(_, judge)] = basis.judges.divide(log.take(slice(80)))
        judges.append(judge)
    assert judges[0] == judges[1]
    assert verdicts[0][:51] == verdicts[1][:51]
    assert any(verdicts[0][:51])
    assert sum(verdicts[1]) < sum(verdicts[0])


def test_neither_shards_nor_their_order_change_the_judges(simulated, monkeypatch):
    monkeypatch.setattr(judging, "SAMPLE", (400, 400))
    whole = audit(simulated, HASTY)
    parts = [simulated.take(simulated.student.codes % 20 == at) for at in range(20, -1, -1)]
    assert audit(shards.LocalShards(parts), HASTY).to_dict() == whole.to_dict()
    assert whole.skippable.problems


def test_the_first_sentence_has_the_skippable_problems_and_the_success_on_them(simulated):
    found = audit(simulated)
    first, second, *_ = found.finding.split(". ")
    assert first.startswith(f"{found.skippable.problems:,} of 1,920 problems served")
    assert f"students got {found.skippable.success:.1%}" in first
    assert second.startswith(f"They took {found.skippable.steps:,} of all 1,920 first attempts")
    for table in found.by_student, found.by_problem, found.by_unit, found.by_main_kc:
        assert sum(row["skippable"] for row in table) == found.skippable.problems
    worst = found.by_student[0]
    marks = [served.skippable for served in history(simulated, None, worst["student"]).servings]
    assert sum(marks) == worst["skippable"] == max(row["skippable"] for row in found.by_student)


@pytest.mark.parametrize("model", [None, HASTY])
def test_coin_flips_have_next_to_nothing_skippable(model):
    found = audit(drilled({"a": 0.5, "b": 0.5}, students=10, each=12), model)
    assert found.skippable.problems <= 2
    assert not {"cut", "blame"} & {one.action for one in found.advice}


def test_a_kc_that_is_failed_after_mastery_is_to_be_repaired_and_not_named_for_cutting():
    found = audit(drilled({"known": 0.95, "mixed": 0.7}), HASTY)
    known, mixed = found.by_kc
    assert (known["kc"], mixed["kc"]) == ("known", "mixed")
    assert mixed["success_after_mastery"] < 0.8 < known["success_after_mastery"]
    assert mixed["unnecessary_conjunctive"] > 100
    advice = {one.action: one for one in found.advice}
    assert (advice["cut"].kcs, advice["repair"].kcs) == (["known"], ["mixed"])
    assert advice["cut"].gain == found.skippable.steps
    assert advice["repair"].gain == mixed["errors_after_mastery"]
    gains = [one.gain for one in found.advice]
    assert gains == sorted(gains, reverse=True)


def test_a_kc_whose_skippable_problems_went_badly_stays_in_the_table_with_a_doubt():
    model = fit(drilled({"a": 0.97, "b": 0.97})).model
    log = log_of_events(
        ("ada", Event(kc, "a", kc == "a" or view < 9, (kc,), str(view)))
        for kc, views in {"a": 40, "b": 12}.items()
        for view in range(views)
    )
    found = audit(log, Basis.given(log, model.evolve(min_success=0.9), held_out=True))
    assert [row["doubt"] for row in found.by_main_kc] == [None, "too often wrong on these"]
    [cut] = [one for one in found.advice if one.action == "cut"]
    assert (cut.kcs, cut.gain) == (["a"], found.skippable.steps)
    assert f"for last the {found.by_main_kc[1]['skippable']} problems" in cut.how


def test_ties_go_to_the_most_first_attempts_and_advice_names_skills_in_the_tables_order(simulated):
    found = audit(simulated)
    for table in found.by_student, found.by_problem:
        gains = [(row["skippable"], row["skippable_steps"]) for row in table]
        assert gains == sorted(gains, reverse=True)
    rows = [
        found.by_kc[0] | {"kc": kc, "stuck": 1, "steps_stuck": 1, "under_practised": moved_on}
        for kc, moved_on in {"a": 1, "b": 2}.items()
    ]
    advice = {one.action: one for one in attrs.evolve(found, by_kc=rows).advice}
    assert advice["help"].kcs == ["b", "a"]


def test_problems_that_looked_skippable_and_were_failed_are_not_to_be_cut():
    model, log = fit(drilled({"a": 0.97})).model, one_kc_log(*[[1] * 8 + [0]] * 3, kc="a")
    found = audit(log, Basis.given(log, model.evolve(min_success=0.9), held_out=True))
    assert "looked skippable, but" in found.finding
    assert "cut" not in [one.action for one in found.advice]


def test_one_student_is_first_told_that_there_is_too_little_data():
    found = audit(one_kc_log([1] * 150 + [0]))
    first = found.finding.split(". ")[0]
    assert first.startswith("With 1 student and 151 first attempts, there is too little data")
    assert "the model's own account" in first
    assert f"students got {found.rules['conjunctive'].success:.1%}" in first
    assert (found.skippable, [one.action for one in found.advice]) == (None, ["collect"])


def test_a_textbook_model_confirms_nothing_and_says_so(simulated):
    found = audit(simulated, HASTY.textbook())
    assert (found.skippable, found.unconfirmed) == (None, "turned off")
    assert found.finding.startswith("With confirmation turned off, by the model's own account")


def test_a_layer_does_not_change_the_rules_own_account(simulated):
    model = fit(simulated).model
    bare = audit(simulated, Basis(model.evolve(calibration=None)))
    assert audit(simulated, Basis(model)).rules == bare.rules


def test_a_model_without_a_layer_cannot_judge(simulated):
    with pytest.raises(ModelError, match="calibration layer"):
        Basis.given(simulated, HASTY, held_out=True)


@pytest.mark.parametrize("missing", [np.nan, 0])
def test_a_time_that_leaves_out_some_problems_is_a_lower_bound(simulated, missing):
    seconds = np.where(simulated.student.codes < 3, 30.0, missing)
    found = audit(attrs.evolve(simulated, seconds=seconds), HASTY)
    assert (found.timed - found.instant, found.seconds) == (240, 7200)
    assert ", and at least " in found.finding
    assert f"({found.skippable.seconds / 7200:.1%} of the 2.0 h logged)" in found.finding
    assert "for 1,680 problems" in found.limits[0]


def test_a_serving_is_counted_under_the_kc_that_most_of_its_steps_need():
    steps = {"p": ["z", "z", "a"], "tie": ["c", "b"]}
    log = log_of_events(
        ("ada", Event(problem, str(at), True, (kc,), str(view)))
        for view in range(6)
        for problem, kcs in steps.items()
        for at, kc in enumerate(kcs)
    )
    found = audit(log, HASTY)
    assert {row["kc"]: row["problems"] for row in found.by_main_kc} == {"z": 6, "b": 6}


@pytest.mark.parametrize(("caused", "actions"), [(9, {"cut"}), (10, {"cut", "blame"})])
def test_the_advice_adds_up_to_the_headline_and_has_blame_only_where_it_matters(caused, actions):
    skippable = Skippable(100, 300, caused, 3 * caused, success=0.9, seconds=None, timed=0)
    found = attrs.evolve(audit(drilled({"a": 0.9}), HASTY, selectors={}), skippable=skippable)
    advice = [one for one in found.advice if one.action in ("cut", "blame")]
    assert {one.action for one in advice} == actions
    assert sum(one.gain for one in advice) == 300
    assert all(one.policy == "skippable" and "engine.skippable" in one.how for one in advice)
    assert ("Equal blame" in found.finding) == ("blame" in actions)


@pytest.mark.parametrize("outcomes", [[1, 1, 0], [1, 1, *[1, 1, 0] * 4]])
def test_a_few_errors_after_mastery_fail_no_kc_in_the_table_or_the_advice(outcomes):
    found = audit(one_kc_log(outcomes), HASTY)
    assert found.by_kc[0]["success_after_mastery"] < 0.8
    assert found.failed_after_mastery == []
    assert "repair" not in [one.action for one in found.advice]


def test_the_stuck_and_the_under_practised_are_kept_apart_from_the_unfinished():
    work = {
        "stuck": [("hard", "u", False)] * 12,
        "nearly stuck": [("hard", "u", False)] * 4,
        "one slip": [("hard", "u", True)] * 23 + [("hard", "u", False)],
        "late errors": [("hard", "u", True)] * 12 + [("hard", "u", False)] * 4,
        "left the unit": [("hard", "u", False)] * 2 + [("easy", "v", True)] * 5,
        "drifted off": [("hard", "u", False)] + [("easy", "u", True)] * 50,
        "may return": [("hard", "u", False)] + [("easy", "u", True)] * 49,
        "recovered": [("hard", "u", False)] * 12 + [("hard", "u", True)] * 8,
    }
    log = log_of_events(
        (student, Event(kc, "a", correct, (kc,), str(view), unit))
        for student, answers in work.items()
        for view, (kc, unit, correct) in enumerate(answers)
    )
    found, kinds = audit(log, Model(default=USUAL)), ("stuck", "under_practised", "unfinished")
    assert {kind: {r["student"] for r in found.by_student if r[kind]} for kind in kinds} == {
        "stuck": {"stuck"},
        "under_practised": {"left the unit", "drifted off"},
        "unfinished": {"nearly stuck", "late errors", "may return"},
    }
    assert found.stuck_pairs == [
        {"student": "stuck", "kc": "hard", "steps": 12, "success": 0, "steps_stuck": 8}
    ]
    assert [(one.action, one.gain) for one in found.advice[1:]] == [("help", 8), ("extend", 2)]


def test_a_late_lapse_weighs_less_than_never_mastering():
    found = audit(one_kc_log([1] * 40 + [0] * 6, [0] * 20), Model(default=USUAL))
    never, lapsed = found.stuck_pairs
    assert (never["steps"], never["steps_stuck"], lapsed["steps"]) == (20, 16, 46)
    assert lapsed["steps_stuck"] < 6


def test_of_two_students_stuck_as_long_the_less_successful_comes_first():
    found = audit(one_kc_log([1] + [0] * 11, [0] * 12), Model(default=USUAL))
    assert [row["student"] for row in found.stuck_pairs] == ["s1", "s0"]


def test_a_note_counts_the_partial_credit_that_is_taken_as_right():
    scores = 1.0, 0.6, 0.7, 0.2
    answers = [Event("p", "a", one > 0.5, ("k",), str(one), score=one) for one in scores]
    [note] = audit(log_of_events(("ada", one) for one in answers), HASTY).notes
    assert "2 first attempts short of full marks" in note


def test_a_rule_with_parameters_of_its_own_is_fitted_too_or_a_note_says_that_it_was_not():
    log, name = drilled({"easy": 0.98}, students=6, each=15), "tests.declared_rules:Counts"
    found = audit(log, rules=[Counts()])
    alone = audit(log, fit(log, Counts()).model, rules=[Counts()])
    assert found.rules[name] == alone.rules[name]
    assert found.rules[name].unnecessary > 0
    assert found.rules["conjunctive"] == audit(log).rules["conjunctive"]
    servings = history(log, found.basis, "s0", rules=[Counts()]).servings
    assert servings[-1].unnecessary[name]
    assert found.notes == []
    assert "may not have estimated prior" in alone.notes[0]
    assert "starting values" in audit(log, HASTY, rules=[Counts()]).notes[0]


def test_groups_are_counted_from_their_own_rows(simulated):
    arms = Coded(simulated.student.codes % 2, ["b", ""])
    found = audit(attrs.evolve(simulated, tags={"arm": arms}), HASTY, by="arm")
    sums = defaultdict(Counter)
    for row in found.by_student:
        arm = [None, "b"][int(row["student"].rpartition("-")[2]) % 2 == 0]
        sums[arm].update({key: row[key] for key in ("problems", "skippable", "stuck")}, students=1)
    assert [row["group"] for row in found.by_group] == [None, "b"]
    for row in found.by_group:
        assert {key: row[key] for key in sums[row["group"]]} == sums[row["group"]]
        assert row["share_interval"][0] < row["share"] < row["share_interval"][1]
    assert found.groups == compare_groups(attrs.evolve(simulated, tags={"arm": arms}), "arm")
    with pytest.raises(InputError, match="no tag 'arm'"):
        audit(simulated, HASTY, by="arm")


@pytest.mark.parametrize(
    ("name", "share", "success"),
    [("assistments09", 0.15, 0.88), ("statics", 0.28, 0.92), ("algebra05", 0.40, 0.90)],
)
def test_much_real_practice_is_skippable_and_students_get_it_right(real_logs, name, share, success):
    found = audit(read_log(real_logs / f"plain/{name}_train.csv"), selectors={})
    assert found.skippable.problems / found.problems >= share
    assert found.skippable.success >= success


def test_even_under_a_worse_kc_model_students_get_the_skippable_problems_right(real_logs):
    file = real_logs / "datashop/ds76_tx_full.txt"
    textbook, single = (audit(read_log(file, kc_model=name)) for name in ("Textbook", "Single-KC"))
    assert "compose-by-addition" not in [row["kc"] for row in textbook.over_practised]
    assert min(single.skippable.success, textbook.skippable.success) > 0.85
