"""Quiz exports, bare matrices and lists of pairs."""

import io

import numpy as np
import pytest

from ckt_adapters.qmatrix import read_q, read_responses
from ckt_engine import InputError

MOODLE = """\
Last name,First name,Email,Status,Started,Completed,Duration,Grade/3.50,Q. 1 /0.50,Q. 2 /3.00
Ng,Al,al@x.example,Finished,1 May,1 May,2 mins,1.50,0.50,1.00
Ng,Al,al2@x.example,In progress,1 May,-,-,-,0.00,-
Ng,Al,al@x.example,Finished,2 May,2 May,1 min,3.50,0.50,3.00
Overall average,,,,,,,2.50,0.33,2.00
"""
CANVAS = """\
name,id,sis_id,section,submitted,attempt,31: Ready?,0.0,"32: Add
these",0.5,33: Why?,3.0,n correct,n incorrect,score
Al Ng,5,,A,2024-05-02 09:00:00 UTC,2,yes,0.0,4,0.5,so,3.0,3,0,3.5
Al Ng,5,,A,2024-05-01 09:00:00 UTC,1,yes,0.0,4,0.5,hm,1.0,2,1,1.5
Al Ng,6,,A,2024-05-01 09:00:00 UTC,1,yes,0.0,5,0.0,,,1,1,0.0
"""


def text(content):
    return io.StringIO(content, newline="")


@pytest.mark.parametrize(
    ("export", "items"),
    [
        (MOODLE, ["Q. 1 /0.50", "Q. 2 /3.00"]),
        (MOODLE, ["Q. 1", "Q. 2"]),
        (MOODLE.replace("Q. ", "F ").replace("Overall average", "Schnitt"), ["F 1", "F 2"]),
        (CANVAS, ["32: Add\nthese", "33: Why?"]),
        (CANVAS, ["32", "Why?"]),
        (CANVAS.replace(": ", ":\xa0"), ["32", "33"]),
    ],
    ids=range(6),
)
def test_a_quiz_export_gives_each_students_first_attempt_out_of_each_maximum(export, items):
    found = read_responses(text(export), items=items, pass_mark=0.5)
    assert list(found.items) == items
    np.testing.assert_array_equal(found.answers, [[1, 0], [0, np.nan]])


def test_a_quizs_columns_may_have_been_moved():
    moved = "".join(",".join(line.split(",")[::-1]) + "\n" for line in MOODLE.splitlines())
    assert read_responses(text(moved), pass_mark=0.5).students == ("al@x.example", "al2@x.example")


def test_refine_says_which_rows_of_a_quiz_it_left_out(ckt, save):
    q = save("item,a,b\nQ. 1,1,0\nQ. 2,0,1\n", "q.csv")
    done = ckt("refine", save(MOODLE), "--q", q, "--pass-mark", 0.5, "--method", "minrss")
    assert "skipped 1 (average), 1 (later attempt)" in done.err


def test_titles_may_run_over_many_lines():
    items = [f"Question {at}\nfirst line\nsecond line" for at in range(30)]
    content = "id," + ",".join(f'"{item}"' for item in items) + "\ns" + ",1" * 30 + "\n"
    assert list(read_responses(text(content), items=items).items) == items


@pytest.mark.parametrize("gap", ["\t", ",", " ", ";"])
def test_bare_tables_are_matched_by_position(gap):
    bare_q, bare = (s.replace(" ", gap) for s in ("1 0\n1 0\n1 1\n", "1 NA 0\n1 NA 0\n0 1 1\n"))
    named_q, named = "item,a,b\nx,1,0\ny,1,0\nz,1,1\n", "id,x,y,z\ns,1,,0\nt,1,,0\nu,0,1,1\n"
    for q_text, answers in ((bare_q, bare), (named_q, bare), (bare_q, named)):
        q = read_q(text(q_text))
        assert q.cells.tolist() == [[1, 0], [1, 0], [1, 1]]
        found = read_responses(text(answers), items=q.items).aligned_with(q)
        np.testing.assert_array_equal(found, [[1, np.nan, 0], [1, np.nan, 0], [0, 1, 1]])


@pytest.mark.parametrize(
    "content", [",1\n0,1\n", "NA,1,\n0,1,\n", "nan 1.0e+00\n0.0e+00 1.0e+00\n"]
)
def test_a_bare_table_may_begin_with_a_gap_or_end_each_row_with_a_separator(content):
    np.testing.assert_array_equal(read_responses(text(content)).answers, [[np.nan, 1], [0, 1]])


def test_a_bare_table_must_have_a_column_for_each_item():
    with pytest.raises(InputError, match="2 columns of answers, and the Q-matrix has 3 items"):
        read_responses(text("1,0\n0,1\n"), items=["x", "y", "z"])


@pytest.mark.parametrize(
    "content",
    [
        "question_id,skill\nq1,1\nq2,0\nq2,1\nq2,1\n",
        "KC,item,value\n1,q1,1\n0,q1,0\n0,q2,1\n1,q2,1\n",
        "question_id,bundle,tags\nq1,b1,1\nq2,b1,1;0\n",
        'QuestionId,SubjectId\nq1,[1]\nq2,"[0, 1]"\n',
    ],
)
def test_a_q_matrix_may_be_a_list(content):
    assert read_q(text(content)).to_mapping() == {"q1": ["1"], "q2": ["0", "1"]}


def test_a_kc_model_is_not_taken_for_a_generated_one_by_part_of_its_name():
    export = "Step ID\tProblem Name\tStep Name\tKC (Single-KC)\tKC (Step)\n1\tp\tx\tall\town\n"
    assert read_q(text(export)).kcs == ("own",)


ATTEMPTS = (
    "Last name,First name,Email address,Status,Started,Q. 1 /5.00,Q. 2 /5.00\n"
    "Lee,Ann,ann@example.org,Finished,5 May 2024 10:00 AM,5.00,5.00\n"
    "Lee,Ann,ann@example.org,Finished,3 May 2024 2:00 PM,0.00,5.00\n"
)


def test_the_first_attempt_counts_however_moodles_report_was_sorted(save):
    assert read_responses(save(ATTEMPTS)).answers.tolist() == [[0, 1]]


def test_a_pass_mark_in_points_is_refused_where_it_would_fail_everyone(save):
    with pytest.raises(InputError, match="a share of each question's maximum"):
        read_responses(save(ATTEMPTS), pass_mark=3)


def test_minus_one_is_no_response_unless_it_stands_for_the_errors(save):
    table = save("student,q1,q2\nann,1,-1\nbob,-1,1\n")
    with pytest.raises(InputError, match="-1 looks like a code"):
        read_responses(table)
    assert read_responses(table, wrong=-1).answers.tolist() == [[1, 0], [0, 1]]
    found = read_responses(save("student,q1,q2\nann,1,-1\nbob,0.2,1\n"), pass_mark=0.5)
    assert np.isnan(found.answers[0, 1])


@pytest.mark.parametrize("marks", ["-,-", "0.00,-"])
def test_an_attempt_that_was_never_submitted_gives_way_to_a_finished_one(save, marks):
    never = f"Lee,Ann,ann@example.org,Never submitted,1 May 2024 9:00 AM,{marks}\n"
    assert read_responses(save(ATTEMPTS + never)).answers.tolist() == [[0, 1]]


@pytest.mark.parametrize("maximum", ["1", "1.0"])
@pytest.mark.parametrize("package", ["pandas", "polars"])
def test_a_frame_may_have_renamed_the_maxima_of_canvas(save, package, maximum):
    questions = "".join(f"{number}: Why?,{maximum}," for number in (7, 8, 9))
    export = save(f"name,id,section,{questions}score\nAl,5,A,so,1,so,1,hm,1,3\n")
    frame = pytest.importorskip(package).read_csv(export)
    assert read_responses(frame, pass_mark=1).answers.tolist() == [[1, 1, 1]]


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_responses, "student,i1,i2\ns,1,-1\nt,0,1\n"),
        (read_responses, "student,i1,notes\ns,1,late\nt,0,\n"),
        (read_q, "item,a,notes\ni1,1,hard\ni2,1,\n"),
    ],
)
def test_as_it_is_no_cell_is_set_aside(read, text):
    assert "i1" in read(io.StringIO(text)).items
    with pytest.raises(InputError, match="line 2"):
        read(io.StringIO(text), as_is=True)
