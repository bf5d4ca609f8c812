from ckt_adapters.files import save_model
from ckt_engine import Lesson, Model, Params

USUAL = Params(0.3, 0.25, 0.2, 0.05)


def test_a_check_names_each_gap_and_exits_1(ckt, tmp_path):
    model = Model(
        kcs={"add": USUAL, "carry": USUAL, "orphan": USUAL, "count": Params(0.99, 0.1, 0.2, 0.1)},
        problems={
            "long": {"1": ["add"], "2": ["add"], "3": ["add"]},
            "p": {"1": ["carry", "count"]},
        },
        lessons={"sums": Lesson(("long",), {"add": 0.9, "carry": 0.9})},
    )
    save_model(model, path := tmp_path / "model.json")
    result = ckt("model", "check", path, "--json")
    assert result.code == 1
    assert result.json() == {
        **{"kcs": 4, "problems": 2, "steps": 4, "lessons": 1},
        "unpractised": ["orphan"],
        "lesson_gaps": {"sums": ["carry"]},
        "too_few_steps": ["carry"],
        "mastered_at_start": ["count"],
    }
    assert "no problem practises: 1\n  orphan" in ckt("model", "check", path).out


def test_a_model_that_practises_every_kc_passes(ckt, tmp_path):
    save_model(Model({"add": USUAL}, {"p": {"s": ["add"]}}), path := tmp_path / "model.json")
    assert ckt("model", "check", path).code == 0
