import pandas as pd
import pytest

from ckt_engine.audit import audit, curves, history
from ckt_engine.compare import compare
from ckt_engine.evaluate import cross_validate, evaluate
from ckt_engine.fit import fit
from ckt_engine.log import log_of_events
from ckt_engine.mapping import Evidence, MapChange, QMatrix, Refinement
from ckt_engine.notebook import ROWS, notebook_html
from ckt_engine.simulate import simulate
from tests.builders import PUBLISHED, random_answers

MODEL, ANSWERS = random_answers(0, students=6)
LOG = log_of_events(ANSWERS)
CHANGES = (
    MapChange("6+3", "multiply", "add", Evidence(0.9, {"alsc": True})),
    MapChange("4*8", "add", "add"),
)
Q = QMatrix.from_mapping({"6+3": ["add"], "4*8": ["multiply"]})

RESULTS = {
    "refinement": (lambda: Refinement("auto", Q, CHANGES), Refinement.records),
    "audit": (lambda: audit(LOG, MODEL), lambda found: found.by_kc),
    "curves": (lambda: curves(LOG, MODEL), lambda found: found.learning),
    "comparison": (lambda: compare({"a": LOG, "b": MODEL}, folds=2), lambda found: found.models),
    "history": (lambda: history(LOG, MODEL, "student 0"), lambda found: found.records()),
    "fit": (lambda: fit(LOG, calibration=False), lambda found: found.by_kc),
    "evaluation": (lambda: evaluate(LOG, MODEL), lambda found: found.records()),
    "cross-validation": (lambda: cross_validate(LOG, 2), lambda found: found.comparison),
    "simulation": (lambda: simulate(PUBLISHED, students=2), lambda found: found.records()),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_displays_the_records_that_it_gives_to_a_data_frame(name):
    make, table = RESULTS[name]
    result = make()
    frame, shown = pd.DataFrame(table(result)), result._repr_html_()
    assert len(frame) > 1
    assert all(list(record) == list(frame.columns) for record in table(result))
    assert "".join(f"<th>{column}</th>" for column in frame.columns) in shown


def test_names_stay_text():
    shown = notebook_html(["<i>"], {"<i>": [{"<i>": "<i>", "list": ["<i>"]}]})
    assert "<i>" not in shown
    assert shown.count("&lt;i&gt;") == 5


def test_a_long_table_is_cut_and_an_empty_one_left_out():
    shown = notebook_html([], {"long": [{"n": n / 3} for n in range(5000)], "empty": []})
    assert shown.count("<td>") == ROWS
    assert "the first 10 of 5,000 rows" in shown
    assert "<td>0.333</td>" in shown
    assert "empty" not in shown
