"""Workbooks, and small files that would expand to gigabytes."""

import gzip
import zipfile
from datetime import UTC, date, datetime, time

import numpy as np
import pytest

from ckt_adapters.qmatrix import read_q
from ckt_adapters.readers import read_log
from ckt_engine.errors import LogError

openpyxl = pytest.importorskip("openpyxl")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

LOG = [
    ["Term 2"],
    [],
    ["student", "kcs", "correct", "time"],
    [7, "a, b", True, datetime(2024, 3, 4)],
]
Q = [["item", "a", "b"], ["i1", 1, 0]]


@pytest.fixture
def workbook(tmp_path):
    def saved(*merged, **sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
            for cells in merged:
                sheet.merge_cells(cells)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return saved


def test_a_workbook_gives_the_sheet_that_holds_the_table(workbook):
    path = workbook(notes=[["Read me"]], answers=LOG, mapping=Q)
    log = read_log(path)
    assert (log.student[0], log.kcs[0], log.line[0]) == ("7", ("a, b",), 4)
    assert log.time[0] == datetime(2024, 3, 4, tzinfo=UTC).timestamp()
    assert read_q(path).to_mapping() == {"i1": ["a"]}


def test_one_of_several_such_sheets_must_be_named(workbook):
    path = workbook(autumn=LOG, spring=LOG + LOG[-1:])
    with pytest.raises(LogError, match=r"BOOK\.xlsx/SHEET.*'autumn', 'spring'"):
        read_log(path)
    assert len(read_log(path / "spring")) == 2


def test_a_workbook_is_judged_by_its_unpacked_size(workbook, monkeypatch):
    monkeypatch.setattr("ckt_adapters.readers.tables.workbook.MAX_WORKBOOK", 1000)
    with pytest.raises(LogError, match="may unpack to at most"):
        read_log(workbook(answers=LOG))


HEAD = ["student", "problem", "step", "kcs", "correct"]


def edited(path, old, new):
    """The workbook with a piece of its XML replaced."""
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name).replace(old, new) for name in book.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        for name, content in parts.items():
            book.writestr(name, content)
    return path


def test_a_merged_cell_shows_in_all_its_rows_but_a_title_is_no_header(workbook):
    rows = [["Term 2"], HEAD, ["s", "p", "x", "k", 1], [None, None, "y", "k", 0]]
    log = read_log(workbook("A1:E1", "A3:A4", "B3:B4", answers=rows))
    assert (log.student.tolist(), log.servings) == (["s", "s"], 1)


def test_an_error_names_its_cell_though_others_hold_line_breaks(workbook):
    rows = [HEAD, ["s", "p", "two\nlines", "k", 1], ["s", "p", "y", "#REF!", 1]]
    with pytest.raises(LogError, match=r"#REF! is a spreadsheet's error.*cell D3"):
        read_log(workbook(answers=rows), ignore="problem")


@pytest.mark.parametrize("results", [(b"", b""), (b"0", b"0"), (b"0", b"1")])
def test_a_formula_counts_only_if_it_was_calculated(workbook, results):
    rows = [[*HEAD, "unused"], *(["s", p, "x", "k", f"={p}1", "=Z9"] for p in "PQ")]
    path = workbook(answers=rows)
    for column, result in zip((b"P", b"Q"), results, strict=True):
        edited(path, b"<f>%b1</f><v />" % column, b"<f>%b1</f><v>%b</v>" % (column, result))
    if b"1" in results:
        assert read_log(path).correct.tolist() == [False, True]
    else:
        with pytest.raises(LogError, match=r"never calculated.*cell E2"):
            read_log(path)


def test_zeros_that_a_spreadsheet_has_calculated_are_zeros(workbook):
    path = edited(workbook(answers=[HEAD, ["s", "p", "x", "k", "=Z1"]]), b"<v />", b"<v>0</v>")
    assert read_log(edited(path, b'fullCalcOnLoad="1"', b"")).correct.tolist() == [False]


def test_a_workbooks_dates_clocks_and_numbers_are_those_that_it_shows(workbook):
    row = ["s", "k", 0.6999999999999998, date(2024, 3, 4), time(9, 30)]
    log = read_log(workbook(a=[["student", "kcs", "score", "date", "time"], row]), pass_mark=0.7)
    assert log.correct[0]
    assert log.time[0] == datetime(2024, 3, 4, 9, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "flood", [b"<row>" + b"<c/>" * 3_000_000 + b"</row>", b"<row/>" * 2**21], ids="12"
)
def test_a_sheet_beyond_the_limits_is_refused_before_it_is_parsed(workbook, monkeypatch, flood):
    path = edited(workbook(answers=LOG), b"</sheetData>", flood + b"</sheetData>")
    monkeypatch.delattr(openpyxl, "load_workbook")
    with pytest.raises(LogError, match="a sheet may have at most"):
        read_log(path)


def test_a_folder_of_parquet_parts_is_one_table_with_the_columns_in_its_names(tmp_path):
    for number, part in enumerate(["unit=A%2F1/part-2", "unit=A%2F1/part-10", "unit=B/part-0"]):
        (tmp_path / part).parent.mkdir(exist_ok=True)
        parquet(tmp_path / f"{part}.parquet", 1, problem=[number])
    (tmp_path / "_SUCCESS").touch()
    problems = [problem.id for problem in read_log(tmp_path).problem.tolist()]
    assert problems == ["A/1 / 0", "A/1 / 1", "B / 2"]
    parquet(tmp_path / "unit=B/part-1.parquet", 1)
    with pytest.raises(LogError, match=r"part-1\.parquet: its columns are not those of"):
        read_log(tmp_path)


def parquet(path, rows, **columns):
    usual = {"student": ["s"] * rows, "kcs": ["k"] * rows, "correct": [1] * rows}
    pq.write_table(pa.table(usual | columns), path, compression="zstd", store_schema=False)
    return path


def repeated(text, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [text])


def test_a_long_text_that_parquet_repeats_is_held_once(tmp_path):
    path = parquet(tmp_path / "log", 20_000, student=repeated("s" * 500_000, 20_000))
    assert len(read_log(path).student.values) == 1


@pytest.mark.parametrize(("text", "count"), [("k", 6_000_000), ("k" * 500_000, 5_000)], ids="12")
def test_lists_that_would_expand_are_refused_unless_they_are_not_used(tmp_path, text, count):
    lists = pa.ListArray.from_arrays([0, count], repeated(text, count))
    with pytest.raises(LogError, match="the column 'kcs' is too large"):
        read_log(parquet(tmp_path / "log", 1, kcs=lists))
    assert len(read_log(parquet(tmp_path / "log", 1, other=lists))) == 1


def test_a_json_object_is_judged_before_it_is_parsed(read, monkeypatch):
    monkeypatch.setattr("ckt_adapters.readers.tables.json_values.MAX_VALUES", 100_000)
    with pytest.raises(LogError, match="line 1: one JSON object may have at most 100,000 values"):
        read(gzip.compress(b'{"a": [' + b"[]," * 1_000_000 + b"[]]}"))


def test_a_number_that_is_padded_with_zeros_reads_as_it_shows(workbook):
    shows = [
        (7, "000", "007"),
        (7, "General", "7"),
        (1234, "000;@", "1234"),
        (12345, '"S"00\\-00_ ', "S123-45"),
        (8, "0.00", "8"),
        (9, '0" points"', "9"),
        (0.5, "000", "0.5"),
        ("x", "000", "x"),
    ]
    path = workbook(answers=[HEAD, *([value, "p", None, "a", 1] for value, _, _ in shows)])
    book = openpyxl.load_workbook(path)
    for row, (_, number_format, _) in enumerate(shows, 2):
        book["answers"].cell(row, 1).number_format = number_format
        book["answers"].cell(row, 5).number_format = "00"
    book.save(path)
    log = read_log(path)
    assert log.student.tolist() == [text for _, _, text in shows]
    assert log.correct.all()
