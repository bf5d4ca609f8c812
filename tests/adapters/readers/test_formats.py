"""The public data sets' own shapes, on made-up rows."""

import json

import pytest

from ckt_adapters.readers import read_log
from ckt_engine.errors import LogError


def test_assistments_2012_goes_by_time_and_leaves_out_scaffolding(read):
    log = read(
        "problem_log_id,skill,problem_id,user_id,start_time,original,correct,attempt_count,skill_id\n"
        "8,Mean,3,1,2013-02-01 09:05:00,1,0.5,2,12.0\n"
        "9,Mean,4,1,2013-02-01 09:06:00,0,1,1,12.0\n"
        "7,Mode,2,1,2013-02-01 09:01:00,1,1,1,14.0\n"
    )
    assert (log.kcs.tolist(), log.score.tolist()) == ([("14",), ("12",)], [1, 0.5])
    assert log.skipped == {"scaffolding": 1}


def test_assistments_2015_goes_by_log_id_and_its_problem_sets_are_the_kcs(read):
    log = read("user_id,log_id,sequence_id,correct\n1,100,55,0\n1,99,56,1\n")
    assert log.kcs.tolist() == [("56",), ("55",)]


def test_assistments_2017_counts_the_first_action_on_a_main_question(read):
    log = read(
        "studentId,skill,problemId,startTime,correct,original,hint,scaffold,attemptCount\n"
        "4,mean,1,1096470301,0,1,1,0,1\n4,mean,1,1096470311,1,1,0,0,2\n"
        "4,mean,2,1096470321,1,0,0,1,1\n4,noskill,3,1096470331,1,1,0,0,1\n"
    ).mapped()
    assert log.correct.tolist() == [False]
    assert log.skipped == {"scaffolding": 1, "retry": 1, "no KC": 1}


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("user_id,skill,answered_correctly,timestamp", {}),
        ("user,skill,correct,time_ms", {}),
        ("user,skill,correct,time", {"time_unit": "ms"}),
    ],
)
def test_milliseconds_from_a_students_first_answer_give_the_time_spent(read, header, options):
    assert read(f"{header}\n1,k,1,0\n1,k,1,45000\n", **options).seconds[1] == 45


def test_small_times_are_seconds_and_the_reading_says_so(read):
    assert "--time-unit" in read("user,skill,correct,time\n1,k,1,0\n1,k,1,45000\n").reading


def test_three_line_sequences_keep_each_files_students_apart(save):
    files = [save("2\r\n7,9,\r\n1,0,\r\n0\r\n\r\n\r\n1\r\n9\r\n1\r\n", name) for name in "ab"]
    log = read_log(files)
    assert (len(log.student.values), log.correct.tolist()) == (4, [True, False, True] * 2)
    assert log.kcs.tolist()[:3] == [("7",), ("9",), ("9",)]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("3\n7,9\n1,0\n", "line 1: in three-line sequences"),
        ("12\n101,102\n7,9\n1,0\n", "AKT"),
        ('fold,uid,questions,concepts,responses\n0,1,"3,4","5,6","1,0"\n', "pyKT"),
        (json.dumps({"@context": "http://purl.imsglobal.org/ctx/caliper/v1p1"}), "Caliper"),
        (json.dumps({"dataVersion": "http://purl.imsglobal.org/ctx/caliper/v1p2"}), "Caliper"),
        ("timestamp,solving_id,question_id,user_answer\n1,1,q1,b\n", "EdNet"),
        (json.dumps({"username": "a", "event_source": "server", "event_type": "x"}), "Open edX"),
        ("name,id,11: Why?,1.0,n correct,n incorrect,score\n", "Canvas"),
        ('<?xml version="1.0"?>\n<tutor_related_message_sequence/>', "XML"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", r"\.xls"),
    ],
    ids=range(10),
)
def test_a_format_that_is_not_read_is_refused_by_name(read, content, name):
    with pytest.raises(LogError, match=name):
        read(content)
