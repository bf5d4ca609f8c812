"""The quicker ways through a large text file give the rows of the plain one."""

import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckt_adapters.readers.tables import delimited, open_table
from ckt_adapters.readers.tables.opening import parts_of
from ckt_adapters.readers.tables.table import integers
from ckt_engine.errors import LogError

pytest.importorskip("pyarrow")

CELLS = st.sampled_from(["0", "7", "12", "007", "", " x", " '=y", "é", "9" * 19, "-1", "\udcff"])
ROWS = st.lists(CELLS, min_size=3, max_size=3).map(",".join)
ODD = st.sampled_from(["", ",,", "a,b,c", "\ufeffa,b,c", "1,2", '1,"x\ny",3', "1,2,3,4", " ,\t,"])
ENDS = st.sampled_from(["\n", "\r\n", "\r"])
TEXTS = st.lists(st.tuples(st.one_of(ROWS, ROWS, ROWS, ODD), ENDS), max_size=25).map(
    lambda rows: "a,b,c\n" + "1,2,3\n" * 170 + "".join(map("".join, rows))
)


def rows_in(*sources):
    rows = []
    try:
        for source in sources:
            with open_table(source, is_header=lambda cells: cells == ["a", "b", "c"]) as table:
                for batch in table.batches:
                    columns = list(map(batch.column, range(3)))
                    assert str(batch.integers(2)) == str(integers(columns[2]))
                    rows += zip(batch.lines.tolist(), *columns, strict=True)
    except LogError as error:
        return str(error)
    return rows


@given(TEXTS)
def test_arrow_reads_what_the_csv_module_reads(text):
    plain = rows_in(io.StringIO(text, newline=""))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "ARROW_AFTER", 0)
        patch.setattr(delimited, "ARROW_BLOCK", 12)
        patch.setattr(delimited.Lines, "more", lambda self: self.hold(self.block(0)))
        assert rows_in(io.StringIO(text, newline="")) == plain


@given(text=TEXTS)
def test_the_spans_of_a_file_hold_its_rows_on_their_own_lines(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "spans.csv"
    path.write_bytes(text.encode(errors="surrogateescape"))
    spans = parts_of(str(path), 1030, None)
    assert rows_in(*spans) == rows_in(str(path))
    assert len(spans) > 1 or len(text) < 1100 or "\n" not in text[1030:-1] or '"' in text
