"""Response tables, Q-matrices, proposals and locks, as people save them."""

import csv
import gzip
import io
import random
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckt_adapters.files import write_all
from ckt_adapters.qmatrix import (
    grid,
    proposals_csv,
    q_csv,
    read_factors,
    read_locks,
    read_proposals,
    read_q,
    read_responses,
)
from ckt_adapters.qmatrix.responses import response_table
from ckt_adapters.readers import ReadOptions
from ckt_engine import CktError, InputError
from ckt_engine.mapping import Evidence, MapChange, QMatrix, Responses

Q_TEXT = "item,add,carry\ni1,1,0\ni2,1,1\ni3,0,1\n"
Q = QMatrix(["i1", "i2", "i3"], ["add", "carry"], [[1, 0], [1, 1], [0, 1]])
R_TEXT = "student,i1,i2,i3\n007,1,0,\n7,0,1,1\nNA,1,1,0\n"
R = Responses(["007", "7", "NA"], Q.items, [[1, 0, None], [0, 1, 1], [1, 1, 0]])
PROPOSALS = (
    "accept,action,item,kc,confidence,held_out_gain,agreeing\r\n"
    "yes,add,i1,carry,0.9,2.5,minrss\r\n"
    "yes,drop,i2,add,,,\r\n"
)

SPELLINGS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "crlf and a mark": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title": lambda text: "Class 4, autumn\n\n" + text,
    "blank rows": lambda text: text.replace("\n", "\n,,\n\n"),
    "decimals": lambda text: text.replace(",1", ",1.0").replace(",0", ",0.0"),
    "decimal commas": lambda text: text.replace(",", ";").replace(";1", ";1,0"),
    "words": lambda text: text.replace(",1", ",TRUE").replace(",0", ",false"),
    "spaces": lambda text: text.replace(",", " , "),
    "empty last column": lambda text: text.replace("\n", ",\n"),
    "remarks": lambda text: text.replace("\n", ",seen\n").replace("seen", "Remarks", 1),
    "empty corner": lambda text: text[text.index(",") :],
    "index": lambda text: "".join(f"{n or ''},{row}\n" for n, row in enumerate(text.split())),
}


def text(content):
    return io.StringIO(content, newline="")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_reads_alike_however_it_was_saved(spelling):
    spelt = SPELLINGS[spelling]
    assert read_q(text(spelt(Q_TEXT))) == Q
    assert read_responses(text(spelt(R_TEXT))) == R
    assert read_responses(text(spelt(R_TEXT)), items=Q.items) == R


def test_archives_and_standard_input_are_read(tmp_path, monkeypatch):
    (tmp_path / "q.gz").write_bytes(gzip.compress(Q_TEXT.encode()))
    with zipfile.ZipFile(tmp_path / "r.zip", "w") as archive:
        archive.writestr("r.csv", R_TEXT)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Q_TEXT.encode())))
    assert read_q(tmp_path / "q.gz") == read_q("-") == Q
    assert read_responses(tmp_path / "r.zip") == R


def test_frames_and_parquet_are_read(tmp_path):
    pandas, polars = pytest.importorskip("pandas"), pytest.importorskip("polars")
    untitled = pandas.DataFrame(R.answers, index=R.students, columns=R.items)
    assert read_responses(untitled) == R
    assert untitled.index.name is None
    frame = polars.read_csv(Q_TEXT.encode())
    frame.write_parquet(tmp_path / "q.parquet")
    assert read_q(frame) == read_q(frame.to_arrow()) == read_q(tmp_path / "q.parquet") == Q


@pytest.mark.parametrize("items", [(), Q.items])
@pytest.mark.parametrize(
    "content",
    [
        "i3,student,i1,i2\n,a,1,0\n1,b,0,1\n0,c,1,1\n",
        "i3,i1,i2\n,1,0\n1,0,1\n0,1,1\n",
        "i3,i1,i2\nNA,TRUE,FALSE\nTRUE,FALSE,TRUE\nFALSE,TRUE,TRUE\n",
    ],
)
def test_columns_may_come_in_any_order_and_students_need_no_names(content, items):
    found = read_responses(text(content), items=items)
    np.testing.assert_array_equal(found.aligned_with(Q), R.answers)


def test_a_q_matrix_may_mark_only_what_is_needed():
    assert read_q(text("item,add,carry\ni1,x,\ni2,1,X\ni3,,1\n")) == Q


def test_a_kc_may_have_the_title_of_a_remark():
    assert read_q(text("item,notes,comments\ni1,1,0\n")).kcs == ("notes", "comments")


def test_partial_scores_need_a_pass_mark():
    content = "student,i1,i2\nada,0.9,0.2\n"
    with pytest.raises(InputError, match=r"line 2: .*--pass-mark.*'i1'"):
        read_responses(text(content))
    assert read_responses(text(content), pass_mark=0.5).answers.tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("item,a,b\n", "no row below"),
        ("item\ni1\n", "names no KC"),
        ("item,a,b\ni1,1,0\ni2,2,0\n", "line 3: the entry is '2', but must be 0 or 1.*'a'"),
        ("item,a,b\ni1,1,0\ni2,1,\n", "line 3: KC 'b': the entry is missing"),
        ("item,a,b\ni1,1,0\ni1,1,0\n", "line 3: item 'i1' is on line 2 too"),
        ("item,a,b\n,1,0\n", "line 2: the row names no item"),
        ("item,a,a\ni1,1,0\n", "line 1: several columns are named 'a'"),
        ("item,a,\ni1,1,1\n", "line 2: column 3 has an entry but no title"),
        ("a,b\n1,0\n0,1\n1,1\n", "no column names the items"),
        ("1,0,0\n0,1\n", "line 2: the row has 2 cells, and the first has 3"),
        ("i1,1,0\ni2,1,1\ni3,0,1\n", "add a header"),
        ('{"i1": ["a"]}', "JSON"),
    ],
)
def test_a_bad_q_matrix_is_refused_with_its_place_and_cause(tmp_path, content, message):
    (path := tmp_path / "q.csv").write_text(content)
    with pytest.raises(InputError, match=message) as raised:
        read_q(path)
    assert str(raised.value).startswith(str(path))


def test_items_that_do_not_match_are_named_from_both_sides():
    with pytest.raises(InputError, match="only here: 'I3', 'sex'; only in the Q-matrix: 'i3'"):
        read_responses(text("student,i1,i2,I3,sex\nada,1,0,1,w\n"), items=Q.items)


def test_a_table_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(grid, "MAX_CELLS", 10)
    with pytest.raises(InputError, match="at most 10 cells"):
        read_responses(text(R_TEXT))


NAMES = st.lists(
    st.text("ab=+-@' \t,;|\"[01:é", min_size=1, max_size=5), min_size=1, max_size=4, unique=True
)


@given(NAMES, NAMES, st.randoms())
def test_written_names_are_no_formulas_and_come_back(items, kcs, draw):
    q = QMatrix(items, kcs, [[draw.random() < 0.5 for _ in kcs] for _ in items])
    written = "".join(q_csv(q))
    assert not any(cell[0] in "=+-@\t" for row in csv.reader(text(written)) for cell in row)
    assert read_q(text(written)) == q


def test_proposals_are_written_and_read_in_a_frozen_form():
    sure = Evidence(0.9, {"minrss": True, "alsc": False}, 2.5)
    changes = [MapChange("i1", "carry", "add", sure), MapChange("i2", "add", "drop")]
    written = "".join(proposals_csv(changes))
    assert written.replace(",into,side,factor,reason", "").replace(",,,,\r", "\r") == PROPOSALS
    edited = PROPOSALS.replace("yes,drop", "No,drop").replace(",", ";").replace(".", ",")
    accepted, declined = read_proposals(text(edited), Q)
    assert accepted == [MapChange("i1", "carry", "add", Evidence(0.9, {}, 2.5))]
    assert declined == changes[1:]
    assert read_locks(text(edited), Q) == [("i2", "add")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("maybe,add,i3,add", "write yes or no"),
        ("yes,move,i3,add", "write add, drop, split"),
        ("yes,add,i9,add", "no item 'i9'"),
        ("yes,drop,i3,sub", "no KC 'sub'"),
        ("yes,add,i3,carry", "has it already"),
        ("no,add,i1,carry", "line 2 has this cell too"),
    ],
)
def test_a_proposal_that_does_not_fit_is_refused(row, message):
    with pytest.raises(InputError, match=f"line 4: .*{message}"):
        read_proposals(text(PROPOSALS + row), Q)


def test_a_factors_numbers_have_one_spelling_and_its_words_stay_as_they_are():
    found = read_factors(text("Item;size;hint\ni1;1,50;none\ni2;2.0;all\ni3;NA;\n"), Q)
    assert found == {
        "size": {"i1": "1.5", "i2": "2", "i3": ""},
        "hint": {"i1": "none", "i2": "all", "i3": ""},
    }


def test_a_blank_in_a_table_of_locks_stands_for_all():
    found = read_locks(text("Item,KC\ni1,add\ni2,\n,carry\n"), Q)
    assert found == [("i1", "add"), ("i2", None), (None, "carry")]


def test_a_failure_in_one_file_leaves_none(tmp_path):
    (old := tmp_path / "old.csv").write_text("kept")
    with pytest.raises(InputError, match="cannot write"):
        write_all({old: ["new"], tmp_path / "new.csv": ["new"], tmp_path / "no" / "x": ["new"]})
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old.csv", "kept")]


EXPORT = (
    "Step ID\tProblem Hierarchy\tProblem Name\tStep Name\tKC (m)\tKC (m)\n"
    "a1\t(Unit) U\tP\ts1\tadd\t \na2\t(Unit) U\tP\ts2\tadd\tcarry\n"
)
JUNK = [b"", b",", b"\t", b";", b"\n", b"\r", b'"', b"\0", b"\xff", b"1", b"0", b"'", b" ", b"item"]


@pytest.mark.parametrize(
    ("sample", "read"),
    [
        (Q_TEXT, read_q),
        (EXPORT, read_q),
        (R_TEXT, read_responses),
        (R_TEXT, lambda path: read_responses(path, items=Q.items).aligned_with(Q)),
        (PROPOSALS, lambda path: read_proposals(path, Q)),
        (PROPOSALS, lambda path: read_locks(path, Q)),
    ],
)
def test_damaged_files_give_only_our_errors_which_name_the_file(tmp_path, sample, read):
    draw, path, messages = random.Random(0), tmp_path / "table.csv", []
    for _ in range(300):
        content = bytearray(sample.encode())
        for _ in range(draw.randint(1, 4)):
            at = draw.randrange(len(content) + 1)
            content[at : at + draw.choice([0, 1, 1, 5, 30])] = draw.choice(JUNK)
        path.write_bytes(content)
        try:
            read(path)
        except CktError as error:
            messages.append(str(error))
    assert 0 < len(messages) < 300
    assert [message for message in messages if not message.startswith(str(path))] == []


@pytest.mark.parametrize(
    ("name", "shape", "missing"), [("ecpe", (2922, 28), 0), ("timss07", (698, 25), 4956)]
)
def test_published_tables_load(reference_data, name, shape, missing):
    q = read_q(reference_data / "qmatrix" / f"{name}_q.csv")
    answers = read_responses(reference_data / "qmatrix" / f"{name}_responses.csv").aligned_with(q)
    assert (answers.shape, np.isnan(answers).sum()) == (shape, missing)


@pytest.mark.parametrize("stray", ["```", "---\n---", "Exported on 3 May,,,"])
def test_a_stray_line_is_no_student(stray):
    found, reading = response_table(text(f"```csv\n{R_TEXT}{stray}\n"), Q.items, ReadOptions())
    assert found == R
    assert "no answers" in reading


def test_a_fence_is_no_item_but_an_item_may_need_nothing():
    assert read_q(text("```\nitem,add,carry\ni1,x,x\ni2,,\n```\n")).items == ("i1", "i2")


@pytest.mark.parametrize("items", [(), Q.items])
@pytest.mark.parametrize("options", [ReadOptions(), ReadOptions(pass_mark=0.5)])
def test_a_column_of_totals_is_left_out_and_named(items, options):
    content = "student,i1,i2,i3,Total Score\n007,1,0,,1\n7,0,1,1,2\nNA,1,1,0,2\n"
    found, reading = response_table(text(content), items, options)
    assert found == R
    assert "left out 'Total Score'" in reading


def test_any_other_column_can_be_left_out_by_name():
    content = R_TEXT.replace("\n", ",w\n").replace("w", "sex", 1)
    with pytest.raises(InputError, match=r"only here: 'sex'.*--ignore"):
        read_responses(text(content), items=Q.items)
    assert read_responses(text(content), items=Q.items, ignore="sex") == R
    assert read_q(text(Q_TEXT), ignore="carry").kcs == ("add",)


def test_a_row_of_totals_is_named_as_one():
    with pytest.raises(InputError, match="line 5: this row is a total"):
        read_responses(text(R_TEXT + "Total,2,2,1\n"), pass_mark=0.5)


def test_items_match_however_unicode_spells_them():
    q = read_q(text("item,a\ne\u0301,1\n\xfc,1\n"))
    assert read_responses(text("id,\xe9,u\u0308\ns,1,0\n"), items=q.items).items == ("\xe9", "\xfc")
