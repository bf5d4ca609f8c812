import pytest

from ckt_adapters.readers import read_log
from ckt_engine import Engine, Model, Params
from ckt_engine.errors import InputError, LogError

HEAD = "student,kcs,correct\n"
USUAL = Params(0.3, 0.1, 0.2, 0.1)


def traced(log, **kcs):
    engine = Engine(Model(kcs, default=USUAL))
    for at in range(len(log)):
        engine.observe("s", "p", "a", log.correct[at], kcs=log.kcs[at])
    return engine.mastery("s")


def test_a_row_per_kc_is_one_answer(read):
    log = read("student,event_id,kcs,correct\ns,7,a,0\ns,7,b,0\n")
    expected = {"a": 0.192671, "b": 0.935988}
    assert traced(log, b=Params(0.95, 0.1, 0.2, 0.1)) == pytest.approx(expected, abs=1e-6)


def test_an_answer_delivered_twice_counts_once(read):
    log = read("student,event_id,kcs,correct\ns,7,a,1\ns,7,a,1\n")
    assert traced(log) == pytest.approx({"a": 0.692683}, abs=1e-6)


def test_rows_go_by_time(read):
    log = read("student,time,kcs,correct\ns,2,a,0\ns,1,a,1\n")
    assert traced(log) == pytest.approx({"a": 0.297833}, abs=1e-6)


def test_order_wins_over_time_and_goes_by_number(read):
    log = read("student,order,time,kcs,correct\ns,10,1,a,1\ns,9,2,b,1\ns,9,0,c,1\n")
    assert log.kcs.tolist() == [("b",), ("c",), ("a",)]


def test_names_are_never_numbers_patterns_or_missing(read):
    names = ["1_13", "113", "NA", "None", ".", "add (x+y)", "C++", "f(x"]
    log = read(HEAD + "".join(f"007,{name},1\n7,{name},1\n" for name in names))
    assert (log.student.values, log.kc_names) == (["007", "7"], sorted(names))


def test_views_are_names_too(read):
    views = ["7", "07", "x", "7", "x", "9" * 30, "9" * 29 + "8"]
    log = read(
        "student,problem,step,view,kcs,correct\n" + "".join(f"s,p,a,{v},k,1\n" for v in views)
    )
    assert log.line.tolist() == [2, 3, 4, 7, 8]


def test_scores_are_partial_credit_unless_there_is_a_pass_mark(read):
    scores = "student;kcs;score\ns;a;1\ns;a;0,9\ns;a;.4\n"
    log, marked = read(scores), read(scores, pass_mark=0.95)
    assert (log.score.tolist(), log.correct.tolist()) == ([1, 0.9, 0.4], [True, True, False])
    assert (marked.score, marked.correct.tolist()) == (None, [True, False, False])


def test_without_steps_only_the_attempt_column_makes_a_retry(read):
    log = read("student,problem,attempt,kcs,correct\ns,p,1,k,0\ns,p,2,k,0\ns,p,,k,1\n")
    assert (log.step.tolist(), log.skipped) == (["answer", "answer"], {"retry": 1})


def test_without_problems_each_row_is_a_serving_named_after_its_kcs(read):
    log = read(HEAD + "s,b~~a,0\ns,a~~b,1\n")
    assert (log.servings, [problem.id for problem in log.problem.values]) == (2, ["a + b"])


def test_a_model_that_maps_the_steps_stands_in_for_the_kcs(read):
    model = Model({"k": USUAL}, {"p": {"answer": ["k"]}})
    log = read("student,problem,correct\ns,p,1\ns,q,1\ns,p,\n", model=model).mapped(model)
    assert (log.kcs.tolist(), log.skipped) == ([("k",)], {"no outcome": 1, "no KC": 1})


def test_columns_and_the_kc_separator_can_be_named(read):
    log = read(
        "Class of 2024\nWho,user,Tags,OK?,time\nann,x,a; b,yes,soon\n",
        columns={"student": "who", "kcs": "Tags", "correct": "OK?", "time": ""},
        kc_separator=";",
    )
    assert (log.student[0], log.kcs[0], log.time) == ("ann", ("a", "b"), None)


def test_a_vague_name_counts_only_where_there_is_no_clear_one(read):
    assert read("user_id,username,skill,correct,score\n1,ann,k,1,85\n").student[0] == "1"


@pytest.mark.parametrize("cell", ['"[""b"", ""a""]"', "\"['b', 'a']\"", "b ~~ a~~~~a"])
def test_kcs_may_be_a_list(read, cell):
    assert read(f"{HEAD}s,{cell},1\n").kcs[0] == ("a", "b")


def test_a_student_may_span_files_with_different_columns(save):
    late = save("student,problem,step,kcs,correct,time\ns,p,a,k,1,20\n", "late.csv")
    early = save("user,problem,step,skill,outcome,time,attempt\ns,p,a,k,hint,5,\n", "early.csv")
    log = read_log([late, early])
    assert (len(log), log.place(0), log.seconds[0]) == (1, f"{early}, line 2", 15)
    with pytest.raises(LogError, match="named twice"):
        read_log([late, early, late])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (HEAD, "the log is empty"),
        (HEAD + "s,a,\n", "no graded answer.*no outcome: 1"),
        ("who,kcs,correct\ns,a,1\n", "no column for the student among 'who'.*--column student="),
        ("student,kcs\ns,a\n", "no column for the outcome"),
        ("student,correct\ns,1\n", "no column for the KCs"),
        ("user_id,student,kcs,correct\n", "'user_id', 'student' could each be the student"),
        (HEAD + "s,a,1\n\ns,a,maybe\n", "line 4: cannot read the outcome 'maybe'"),
        (HEAD + ",a,1\n", "line 2: the answer has no student"),
        ("student,kcs,correct,order\ns,a,1,1\ns,a,1,\n", "line 3: this row has no order"),
        ('student,kcs,correct,order\ns,a,1,"1,200"\n', "line 2: .*fraction or thousands"),
        ("student,kcs,correct,attempt\ns,a,1,1.5\n", "line 2: the attempt must be a whole number"),
        (HEAD + f"s,{'~~'.join(map(str, range(257)))},1\n", "line 2: .*at most 256 KCs"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_log_gets_its_cause_and_place(read, content, message):
    with pytest.raises(LogError, match=rf"log\.csv.*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"pupil": "x"}}, "unknown key 'pupil'"),
        ({"columns": {"student": "x"}}, "no columns are named 'x'"),
        ({"encoding": "klingon"}, "not a known text encoding"),
        ({"dates": "european"}, "month-first or day-first"),
        ({"pass_mark": float("nan")}, "finite number"),
        ({"kc_separator": ""}, "non-empty"),
    ],
)
def test_a_bad_option_is_named(read, options, message):
    with pytest.raises(InputError, match=message):
        read(HEAD + "s,a,1\n", **options)


def test_any_column_can_be_left_out_by_name(read):
    text = "user_id,student,kcs,correct,order\n1,ann,a,0,2\n1,ann,a,1,x\n"
    log = read(text, ignore=["User ID", "order"])
    assert (log.student.values, log.line.tolist()) == (["ann"], [2, 3])
    with pytest.raises(LogError, match="--ignore: no column is named 'ordre'"):
        read(text, ignore=["user_id", "order", "ordre"])
