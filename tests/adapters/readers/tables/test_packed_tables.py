"""Workbooks, and small files that would expand to gigabytes."""

import gzip
from datetime import UTC, datetime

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
    def saved(**sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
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
