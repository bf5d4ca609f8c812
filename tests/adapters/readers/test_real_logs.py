import pytest

from ckt_adapters.readers import read_log
from ckt_engine.errors import LogError


@pytest.mark.parametrize(
    ("name", "kc_model", "students", "steps", "problems"),
    [
        ("datashop/ds96_step.txt", "Default", 7, 951, 951),
        ("kdd/ct.csv", None, 11, 14_701, 1_791),
        ("datashop/ds76_tx_full.txt", "Textbook", 59, 5_104, 1_456),
        ("datashop/ds76_tx_slice_50models.txt", "hLFASearchModel1-back-context", 16, 742, 217),
        ("datashop/oli_stem_step.txt", "stem_readiness-1.0", 2, 282, 123),
        ("datashop/oli_stem_tx.txt", "stem_readiness-1_0", 2, 282, 123),
    ],
)
def test_exports_give_the_reference_counts(real_logs, name, kc_model, students, steps, problems):
    log = read_log(real_logs / name, kc_model=kc_model).mapped()
    assert (len(log.student.values), len(log), log.servings) == (students, steps, problems)


def test_the_assistments_slice_gives_the_reference_counts(real_logs):
    log = read_log(real_logs / "assistments/skill_builder_2009_gkt_slice.csv").mapped()
    assert (len(log.student.values), len(log), (log.widths > 1).sum()) == (15, 1_137, 313)


@pytest.mark.parametrize(
    ("name", "kc_model"),
    [
        ("datashop/ds96_tx.txt", None),
        ("datashop/ds76_step_slice.txt", "Textbook"),
        ("kdd/algebra_2005_2006_master.txt", None),
        ("gervet/statics/preprocessed_data_test.csv", None),
        ("plain/algebra05_test.csv", None),
    ],
)
def test_every_row_of_the_other_tables_is_used_or_counted(real_logs, name, kc_model):
    log = read_log(real_logs / name, kc_model=kc_model).mapped()
    rows = len((real_logs / name).read_bytes().splitlines()) - 1
    assert rows / 2 < len(log) == rows - sum(log.skipped.values())


@pytest.mark.parametrize(
    ("pattern", "correct"),
    [
        ("*truefalse.json", [True]),
        ("*multichoice.json", [True]),
        ("*server_.json", [False]),
        ("*partial_correct_.json", [True, True, False]),
        ("*incorrect_.json", [False, False, False]),
    ],
)
def test_statements_give_their_graded_answers(real_logs, pattern, correct):
    assert read_log((real_logs / "xapi").glob(pattern)).correct.tolist() == correct


@pytest.mark.parametrize("pattern", ["*essay.json", "*browser_.json"])
def test_statements_without_a_graded_answer_say_so(real_logs, pattern):
    with pytest.raises(LogError, match="holds no graded answer"):
        read_log((real_logs / "xapi").glob(pattern))
