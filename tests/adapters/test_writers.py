import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckt_adapters.files import write_all
from ckt_adapters.readers import read_log
from ckt_adapters.readers.tables import open_table
from ckt_adapters.writers import csv_lines, write_log
from ckt_engine.errors import InputError
from ckt_engine.events import Event
from ckt_engine.log import log_of_events
from ckt_engine.servings import RECENT_STEPS

ODD = ["=1+1", "-3x", "'", "'-", "''=", " a", "a ", " ", "a\nb", "\r", ".", "NA", "007", "[]"]
NAMES = st.sampled_from(
    [*ODD, '["a"]', "{1}", "('a')", "a;b", "b;a", "student", "\ufeff", "\0"]
) | st.text("'\"-=@ \t\r\n,;[]a\xa0é\u2028", min_size=1, max_size=5)


def event(credit, **fields):
    return Event(correct=credit >= 0.5, score=credit if 0 < credit < 1 else None, **fields)


EVENTS = st.builds(
    event,
    problem=NAMES,
    step=NAMES,
    credit=st.sampled_from([0, 1]) | st.floats(0, 1),
    kcs=st.sets(NAMES, min_size=1, max_size=3).map(sorted).map(tuple),
    view=st.sampled_from([None, "1", "x"]),
    unit=st.none() | NAMES,
    time=st.none() | st.floats(1e9, 2e9) | st.sampled_from([0.0, 45000.5, 2e11]),
    event_id=st.none() | NAMES,
    learn=st.booleans(),
    meta=st.dictionaries(NAMES | st.sampled_from(["time", "attempt", "KC (a)"]), NAMES, max_size=2),
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("writers") / "out.csv"


def content(log):
    columns = log.student, log.problem, log.step, log.kcs, log.correct, log.serving
    optional = [
        None if c is None else str(c.tolist())
        for c in (log.time, log.event_id, log.score, log.learn)
    ]
    tags = {name: tag.tolist() for name, tag in log.tags.items()}
    return [column.tolist() for column in columns], optional, tags, log.skipped


@given(
    st.lists(st.tuples(NAMES, EVENTS), min_size=1, max_size=8, unique_by=lambda a: a[1].event_id),
)
def test_a_written_log_reads_back_as_it_ran_whatever_the_names(path, answers):
    answers += [(student, event._replace(event_id=None)) for student, event in answers]
    write_log(iter(answers), path)
    assert content(read_log(path)) == content(log_of_events(answers))


@given(st.lists(st.tuples(NAMES, NAMES), max_size=5))
def test_no_cell_is_a_formula_and_every_cell_comes_back(path, rows):
    write_all({path: csv_lines([["=left", "right"], *rows])})
    with path.open(newline="", encoding="utf-8") as file:
        assert not any(cell[0] in "=+-@\t\r" for row in csv.reader(file) for cell in row)
    with open_table(path, is_header=lambda cells: cells == ["=left", "right"]) as table:
        assert [tuple(cells) for _, cells in table.rows()] == rows


def test_numbers_stay_numbers(path):
    write_all({path: csv_lines([["a", "b", "c"], (-1.5, None, "-1.5")])})
    assert path.read_text().splitlines()[1] == "-1.5,,'-1.5"


def test_only_the_optional_columns_in_use_are_written(path):
    event = Event("p", "a", True, ("k",))
    write_log([("s", event), ("s", event._replace(event_id="e"))], path)
    assert path.read_text().splitlines() == [
        "student,problem,view,step,kcs,correct,order,event_id",
        "s,p,1,a,k,1,1,",
        "s,p,2,a,k,1,2,e",
    ]


def test_a_step_that_the_live_path_forgot_and_counted_again_is_counted_again(path):
    steps = [*range(RECENT_STEPS + 2), 0, 0]
    answers = [("s", Event("p", str(step), True, ("k",), "1")) for step in steps]
    write_log(answers, path)
    assert read_log(path).step.tolist() == log_of_events(answers).step.tolist()
    assert read_log(path).skipped == {"retry": 1}


@pytest.mark.parametrize("kcs", [("a~~b",), ("a~", "b"), ("k" * 2**21,)])
def test_kcs_that_would_not_come_back_are_refused_and_the_old_file_stays(path, kcs):
    path.write_text("old")
    with pytest.raises(InputError, match="cannot be written to a log"):
        write_log([("s", Event("p", "a", True, kcs))], path)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]
