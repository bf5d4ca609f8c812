import gzip
import io
import zipfile

import pytest

from ckt_adapters.readers import read_log
from ckt_adapters.readers.tables import open_table
from ckt_adapters.readers.tables.delimited import MAX_ROW
from ckt_adapters.writers import MAX_FIELD
from ckt_engine.errors import LogError

LOG = b"student,kcs,correct,note\nann,a,1,\n"


@pytest.fixture
def rows(save):
    def read(content):
        with open_table(save(content)) as table:
            return [table.header, *table.rows()]

    return read


def zipped(**members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def test_rows_keep_their_lines_past_titles_blanks_and_line_breaks(rows):
    assert rows('Quiz 1;;\n\n;"first\nitem";b\r\n;;\nx;"1\n2";3\n \ny;4\n') == [
        ["", "first\nitem", "b"],
        (6, ["x", "1\n2", "3"]),
        (9, ["y", "4", ""]),
    ]


def test_lines_stay_right_across_batches(rows):
    found = rows("a,b\n" + "".join(f'{at},"x\ny"\n' for at in range(5000)))[1:]
    assert found == [(2 + 2 * at, [str(at), "x\ny"]) for at in range(5000)]


def test_files_pasted_end_to_end_lose_their_extra_headers(rows):
    assert rows("\ufeffa,b\n1,2\n" * 2) == [["a", "b"], (2, ["1", "2"]), (4, ["1", "2"])]


@pytest.mark.parametrize(
    "body",
    [
        [['"open', "x", "1"], ["b", "y", "2"]],
        [['"open', "x", "1"], ['5"', "y", "2"]],
        [['"', '5"', "1"], ["b", "y", "2"]],
        [['"a" and "b"', "x", "1"], ["b", "y", "2"]],
    ],
)
def test_a_stray_quote_between_tabs_swallows_nothing(rows, body):
    text = "".join("\t".join(row) + "\n" for row in [["a", "b", "c"], *body])
    assert rows(text)[1:] == [(2, body[0]), (3, body[1])]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('bob,"a,1,\nann,a,1,\n', "a quote is not closed"),
        ("bob,a,b,1,x\n", "5 cells and the header has 4"),
        (f"bob,a,1,{'x' * (MAX_FIELD + 1)}\n", "a cell may have at most"),
        ("x," * MAX_ROW, "a row may have at most"),
    ],
    ids=range(4),
)
def test_a_broken_row_is_refused_by_line(read, row, message):
    with pytest.raises(LogError, match=f"line 3: .*{message}"):
        read(LOG + row.encode())


def test_a_long_essay_is_within_the_limit(read):
    assert len(read(LOG + b"bob,a,1," + b"x" * 500_000)) == 2


def test_stray_bytes_matter_only_in_a_column_that_is_used(read):
    assert len(read(LOG + b"bob,a,1,caf\xe9\n")) == 2
    with pytest.raises(LogError, match=r"line 3: .*--encoding"):
        read(LOG + b"zo\xeb,a,1,\n")
    assert read(LOG + b"zo\xeb,a,1,\n", encoding="cp1252").student[1] == "zoë"


def test_unicode_text_from_a_spreadsheet_needs_its_encoding(read):
    content = LOG.decode().encode("utf-16")
    with pytest.raises(LogError, match="--encoding utf-16"):
        read(content)
    assert read(content, encoding="utf-16").student[0] == "ann"


@pytest.mark.parametrize(
    "content", [LOG, gzip.compress(LOG), zipped(README="hello", log=LOG)], ids=["text", "gz", "zip"]
)
def test_standard_input_may_be_packed_and_is_left_open(monkeypatch, content):
    monkeypatch.setattr("sys.stdin", stdin := io.TextIOWrapper(io.BytesIO(content)))
    assert read_log("-").place(0) == "standard input, line 2"
    assert not stdin.closed


def test_one_of_several_files_in_an_archive_must_be_named(save):
    path = save(zipped(train=LOG, test=LOG.replace(b"ann", b"bob")), "logs.zip")
    with pytest.raises(LogError, match=r"ARCHIVE\.zip/FILE.*'train', 'test'"):
        read_log(path)
    assert read_log(path / "test").student[0] == "bob"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(LOG)[:-9], "damaged or cut short"),
        (zipped(log=LOG)[:-30], "damaged or cut short"),
        (zipped(**{"[Content_Types].xml": "", "xl/workbook.xml": ""}), "save the sheet as CSV"),
    ],
    ids=["gz", "zip", "xlsx"],
)
def test_an_archive_that_cannot_be_read_says_why(read, content, message):
    with pytest.raises(LogError, match=message):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(LogError, match=r"gone\.csv: cannot read: No such file"):
        read_log(tmp_path / "gone.csv")


def test_the_papers_that_come_with_a_download_are_no_data(read):
    papers = dict.fromkeys(["README.txt", "TERMS.html", "docs/codebook.pdf"], "hello")
    assert len(read(zipped(export=LOG, **papers))) == 1
