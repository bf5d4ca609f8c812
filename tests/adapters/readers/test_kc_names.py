"""Cells that hold several KCs, and KCs that are spelt in two ways."""

import csv
import io

import pytest

from ckt_engine.errors import LogError


def with_kcs(*cells):
    csv.writer(text := io.StringIO()).writerows(
        [("student", "kcs", "correct"), *(("s", cell, 1) for cell in cells)]
    )
    return text.getvalue()


@pytest.mark.parametrize(
    ("cell", "kcs"),
    [
        ("""['area', "Hooke's law"]""", ("Hooke's law", "area")),
        ("""['a\\'b"', 'c\\xa0d']""", ("a'b\"", "c\xa0d")),
        ("[np.str_('b'), np.str_('a')]", ("a", "b")),
        ("[np.int64(3), np.int64(12)]", ("12", "3")),
        ("['b' 'a']", ("a", "b")),
        ("[ 3 12]", ("12", "3")),
        ("[3.0, nan]", ("3",)),
        ("('b', 'a')", ("a", "b")),
        ("('f(x)',)", ("f(x)",)),
        ("{'b', 'a'}", ("a", "b")),
        ("{3,12}", ("12", "3")),
        ('c("b", "a")', ("a", "b")),
        ('["\\ud83d\\ude00", "a\\/b"]', ("a/b", "😀")),
        ("[]", ()),
        ("(1, 2)", ("(1, 2)",)),
        ("[2 step] solve", ("[2 step] solve",)),
    ],
)
def test_a_list_is_read_in_any_languages_spelling(read, cell, kcs):
    assert read(with_kcs(cell)).kcs[0] == kcs


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["4;7", "9;12"], ["12", "4", "7", "9"]),
        (["4 7", "9"], ["4", "7", "9"]),
        (["sum|mean", "mean|sum"], ["mean", "sum"]),
        (["sum", "mean", "sum~mean"], ["mean", "sum"]),
        (["[sum, mean]", "[mode]"], ["mean", "mode", "sum"]),
    ],
)
def test_kcs_that_are_plainly_joined_are_split(read, cells, names):
    log = read(with_kcs(*cells))
    assert log.kc_names == names
    assert "KCs split as by --kc-separator" in log.reading
    assert read(with_kcs(*cells), kc_separator="~~").kc_names == sorted(cells)


@pytest.mark.parametrize(
    ("cells", "mark"),
    [
        (["a;b", "b;c"], ";"),
        (["a;b", "c"], ";"),
        (["a", "b", "a, b"], ","),
        (["a, b", "b, c", "x; y"], ","),
        (["Algebra|Linear", "Algebra|Quadratic"], "|"),
        (["1_2", "2_1"], "_"),
    ],
)
def test_kcs_that_may_be_joined_stop_the_read(read, cells, mark):
    with pytest.raises(LogError, match=f"--kc-separator '{mark}'"):
        read(with_kcs(*cells))
    assert read(with_kcs(*cells), kc_separator=mark).widths.max() == 2


@pytest.mark.parametrize(
    "cells",
    [
        ["Area, circle", "Area, square"],
        ["[Rule: a; {x; y}]", "[Rule: b; {x; z}]"],
        ["Fractions; adding", "Fractions; comparing", "Fractions"],
        [f"Algebra|Part {letter}" for letter in "abcdefghij"],
        ["Mean, Median, Mode", "Median"],
        ["3_1", "3_2"],
        ["add", "fractions", "add fractions"],
    ],
)
def test_names_that_merely_hold_a_mark_stay_whole(read, cells):
    assert read(with_kcs(*cells)).kc_names == sorted(cells)


def test_a_name_in_a_list_is_never_split(read):
    assert read(with_kcs('["1;2"]', '["2;1"]')).kc_names == ["1;2", "2;1"]


@pytest.mark.parametrize("other", ["long\xa0division", "Long division", "long\u200b division"])
def test_two_spellings_of_a_kc_get_a_note(read, other):
    log = read(with_kcs("long division", other))
    _, note = log.reading.splitlines()
    assert len(log.kc_names) == 2
    assert repr(other) in note
    assert "'long division'" in note


def test_two_spellings_of_a_student_get_a_note_too(read):
    assert "'ANN' and 'ann' count as two" in read("user,kc,correct\nann,k,1\nANN,k,1\n").reading


def test_names_that_are_the_same_text_in_unicode_are_one(read):
    log = read("user,kc,correct\nzo\xeb,d\xe9cimal,1\nzoe\u0308,de\u0301cimal,0\n")
    assert (log.student.values, log.kc_names) == (["zo\xeb"], ["d\xe9cimal"])
    assert "Note" not in log.reading


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#DIV/0!", "a~~#NAME?"])
def test_a_spreadsheets_error_is_no_name(read, error):
    with pytest.raises(LogError, match=r"line 3: #\S+ is a spreadsheet's error.*'kcs'"):
        read(with_kcs("#hashtags", error))
