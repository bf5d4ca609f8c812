import random

import pandas as pd
import pytest

from ckt_adapters.files import load_model
from ckt_adapters.pybkt import import_pybkt
from ckt_engine import Engine, Params

NAMES = ("prior", "learns", "guesses", "slips", "forgets")
HEADER = "skill,param,class,value\n"


def rows(skill, *values):
    pairs = zip(NAMES, values, strict=True)
    return "".join(f"{skill},{name},default,{value}\n" for name, value in pairs)


PLAIN = rows("add", 0.5, 0.15, 0.35, 0.25, 0.0)


@pytest.fixture
def table(tmp_path):
    def write(text):
        (path := tmp_path / "params.csv").write_text(text)
        return path

    return write


def predictions(model, outcomes):
    engine = Engine(model.textbook())
    for view, correct in enumerate(outcomes):
        yield engine.predict("ada", "p", "s", kcs=["add"])
        engine.observe("ada", "p", "s", correct, kcs=["add"], view=view)


def hidden_markov(prior, learns, guesses, slips, forgets, outcomes):
    """The forward algorithm, which is what pyBKT runs."""
    unknown, known = 1 - prior, prior
    for correct in outcomes:
        yield (unknown * guesses + known * (1 - slips)) / (unknown + known)
        unknown *= guesses if correct else 1 - guesses
        known *= 1 - slips if correct else slips
        unknown, known = (
            unknown * (1 - learns) + known * forgets,
            unknown * learns + known * (1 - forgets),
        )


def test_a_plain_table_becomes_a_model_with_no_rule_of_its_own(ckt, table, tmp_path):
    done = ckt("model", "import", table(HEADER + PLAIN), "--out", tmp_path / "m.json", "--json")
    model = load_model(tmp_path / "m.json")
    assert (model.kcs, model.rule) == ({"add": Params(0.5, 0.15, 0.35, 0.25)}, None)
    assert done.json()["notes"] == {}


def test_it_predicts_what_pybkt_printed_for_a_model_with_forgets(table):
    """The numbers are pyBKT 1.4.3's, for a fit to simulated answers."""
    fitted = [0.2648288488, 0.281713701713, 0.186866960217, 0.107981455926, 0.054231877358]
    printed = [0.373611442399, 0.681595159564, 0.815467595652, 0.629779326958, 0.802106020482]
    model = import_pybkt(table(HEADER + rows("add", *fitted))).model
    assert list(predictions(model, [1, 1, 0, 1, 1])) == pytest.approx(printed, abs=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_any_values_predict_as_in_pybkt_also_those_that_an_unbounded_fit_ends_at(seed, table):
    draw = random.Random(seed)
    values = [draw.uniform(0.02, 0.98) for _ in NAMES]
    values[4] *= seed % 2
    if seed < 4:
        values[2:4] = 0.75, 0.25
    if seed % 4 == 3:
        values[1] = 1.0
    outcomes = [draw.random() < 0.6 for _ in range(12)]
    imported = import_pybkt(table(HEADER + rows("add", *values)))
    expected = list(hidden_markov(*values, outcomes))
    assert list(predictions(imported.model, outcomes)) == pytest.approx(expected, abs=1e-9)
    assert any("guesses + slips" in note for note in imported.notes) == (sum(values[2:4]) >= 1)


def test_a_kc_that_always_turns_over_can_take_a_placement_answer(table):
    engine = Engine(import_pybkt(table(HEADER + rows("add", 0.5, 0.9, 0.2, 0.1, 0.9))).model)
    assert engine.observe("ada", "p", "s", True, kcs=["add"], learn=False).after["add"] < 0.01


def test_a_kc_that_forgets_too_fast_to_be_mastered_is_counted(table):
    both = HEADER + rows("add", 0.5, 0.1, 0.2, 0.1, 0.06) + rows("carry", 0.5, 0.1, 0.2, 0.1, 0.01)
    assert import_pybkt(table(both)).notes == {"KCs that forget too fast ever to be mastered": 1}


def test_the_frame_and_every_way_of_saving_it_give_the_same_model(table):
    path = table(HEADER + PLAIN + rows('"a, b"', 0.25, 0.125, 0.25, 0.125, 0.0))
    expected, frame = import_pybkt(path).model, pd.read_csv(path, index_col=[0, 1, 2])
    assert import_pybkt(frame).model == expected
    for text in frame.reset_index().to_csv(), frame.to_csv(sep=";", decimal=","):
        assert import_pybkt(table(text)).model == expected
    frame.to_excel(book := path.with_suffix(".xlsx"))
    assert import_pybkt(book).model == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + PLAIN + "add,learns,t1,0.2", "'add' has several values"),
        (HEADER + PLAIN + "add,guesses,t1,0.2", "refit without multilearn, multigs"),
        (HEADER + PLAIN + "add,slips,default,0.1", "line 7: the slips of 'add' is given twice"),
        (HEADER + PLAIN + "add,ease,default,0.1", "'ease'"),
        (HEADER + PLAIN + "carry,prior,default,0.1", "'carry' has no 'learns'"),
        (HEADER + rows("add", "", 0.1, 0.2, 0.1, 0), "line 2: the prior of 'add' must be a finite"),
        (HEADER + rows("add", 30, 0.1, 0.2, 0.1, 0), "from 0 to 1"),
        (HEADER, "no rows"),
        ("value\n0.3\n", "model.params().to_csv"),
    ],
)
def test_a_variant_or_a_bad_table_is_refused_by_name(text, cause, ckt, table, tmp_path):
    done = ckt("model", "import", table(text), "--out", tmp_path / "m.json")
    assert (done.code, cause in done.err, (tmp_path / "m.json").exists()) == (2, True, False)
