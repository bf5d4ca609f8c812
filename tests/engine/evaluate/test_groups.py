import json

import attrs
import numpy as np
import pytest

from ckt_engine.errors import InputError
from ckt_engine.evaluate import compare_groups
from ckt_engine.log import Coded
from ckt_engine.log.shards import LocalShards, sample_of
from tests.builders import one_kc_log
from tests.synthetic import experiment


def test_learning_is_the_rise_from_the_first_attempt_with_each_student_counted_once():
    log = one_kc_log([0, 1], [0, 0, 0, 0, 1], [1], [0] + [1] * 9 + [0] * 5)
    arms = Coded.of("a" if student < "s3" else "b" for student in log.student.tolist())
    a, b = compare_groups(attrs.evolve(log, tags={"arm": arms}), "arm").records
    assert (a["students"], a["learning"], a["learning_interval"]) == (3, (1 + 1 / 4) / 2, None)
    assert (b["learning"], b["learning_difference"]) == (1, 3 / 8)


def test_a_faster_arm_is_found_although_its_students_leave_sooner():
    found = compare_groups(experiment(60, learn=(0.1, 0.25), seed=0), "arm")
    assert found.records[1]["learning_difference_interval"][0] > 0
    assert found.verdict.startswith("Learning differs from that in 'arm 0': +")


def test_arms_that_do_not_differ_are_seldom_called_different():
    verdicts = [compare_groups(experiment(15, seed=seed), "arm").verdict for seed in range(10)]
    assert sum("does not clearly differ" in verdict for verdict in verdicts) >= 9


def test_neither_groups_nor_a_sample_depend_on_how_the_log_is_divided():
    log = experiment(12)
    odd = log.student.codes % 2 == 1
    parts = LocalShards([log.take(odd), log.take(slice(0)), log.take(~odd)])
    assert compare_groups(parts, "arm") == compare_groups(log, "arm")
    one, other = sample_of(parts, 200), sample_of(LocalShards([log]), 200)
    assert 200 <= len(one) < 300
    assert one.student.tolist() == other.student.tolist()
    assert one.tags["arm"].tolist() == other.tags["arm"].tolist()
    assert np.array_equal(one.correct, other.correct)


def test_a_log_that_cannot_be_compared_says_so():
    log = one_kc_log([1], [0])
    found = compare_groups(attrs.evolve(log, tags={"arm": log.student}), "arm")
    assert "cannot be compared" in json.dumps(found.to_dict(), allow_nan=False)
    with pytest.raises(InputError, match="no tag 'arm'"):
        compare_groups(log, "arm")
