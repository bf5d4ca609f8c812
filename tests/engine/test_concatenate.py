import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckt_adapters.readers import read_log
from ckt_adapters.writers import write_log
from ckt_engine import Engine, Event, Lesson, Model, Params
from ckt_engine.concatenate import concatenate_log, concatenate_model, concatenated_name
from ckt_engine.errors import ModelError
from ckt_engine.exact import Joint
from ckt_engine.log import log_of_events
from ckt_engine.testing import strategies

KCS = {"a": Params(0.3, 0.1, 0.2, 0.1), "b": Params(0.6, 0.3, 0.1, 0.2)}
MODEL = Model(KCS, {"one": {"s": ["a"]}, "both": {"s": ["b", "a"]}})
AWKWARD = [("a", "b"), ("a + b",), ("{a + b}",), ("a + b", "c"), ("a", "b + c"), ("a~", "~b")]


def test_each_combination_becomes_one_kc_and_a_lone_kc_stays_as_it_was():
    model = concatenate_model(MODEL)
    assert model.problems == {"one": {"s": ("a",)}, "both": {"s": ("{a + b}",)}}
    assert list(model.kcs) == ["a", "{a + b}"]
    assert model.kcs["a"] == KCS["a"]


def test_a_combination_starts_out_as_its_kcs_would():
    params = concatenate_model(MODEL).kcs["{a + b}"]
    assert params.prior == pytest.approx(0.3 * 0.6)
    assert params.slip == pytest.approx(1 - 0.9 * 0.8)
    assert params.prior + (1 - params.prior) * params.learn == pytest.approx(0.37 * 0.72)
    predicted = Engine(concatenate_model(MODEL)).predict("ada", "both", "s")
    assert predicted == pytest.approx(Joint.start(KCS).predict(["a", "b"]))


@given(strategies.models())
def test_any_model_can_be_concatenated(model):
    steps = concatenate_model(model.evolve(prerequisites={})).problems.values()
    assert {len(kcs) for problem in steps for kcs in problem.values()} == {1}


def test_the_widest_step_still_gets_possible_parameters():
    wide = Model(default=Params(0.1, 0.1, 0.4, 0.5), problems={"p": {"s": map(str, range(256))}})
    [params] = concatenate_model(wide).kcs.values()
    assert params.guess + params.slip < 1


@given(st.lists(st.frozensets(st.text("a +\\{}~", min_size=1), min_size=1), unique=True))
def test_different_combinations_never_share_a_name(combinations):
    combinations = {*combinations, *map(frozenset, AWKWARD)}
    assert len(set(map(concatenated_name, combinations))) == len(combinations)


def test_a_lesson_aims_at_the_combinations_of_its_kcs():
    lessons = {"first": Lesson(("one", "both"), {"b": 0.8})}
    assert concatenate_model(MODEL.evolve(lessons=lessons)).lesson("first").thresholds == {
        "{a + b}": 0.8
    }


def test_the_settings_forgetting_prerequisites_and_renames_carry_over():
    model = concatenate_model(
        MODEL.evolve(
            kcs={"a": Params(0.3, 0.1, 0.2, 0.1, 0.25), "b": Params(0.3, 0.1, 0.2, 0.1, 0.5)},
            prerequisites={"b": ["a"]},
            renamed={"old": ["a", "b"]},
            lessons={"first": Lesson(("one",), {}, repeats=True)},
            course="sums",
            min_success=0.7,
            forget_speed=3,
        )
    )
    assert (model.course, model.min_success, model.forget_speed) == ("sums", 0.7, 3)
    assert (model.prerequisites, model.renamed) == ({"{a + b}": ("a",)}, {"old": ("a",)})
    assert (model.kcs["{a + b}"].forget, model.lesson("first").repeats) == (0.75, True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prerequisites": {"a": ["b"]}}, "prerequisite 'b' never occurs alone"),
        ({"kcs": {**KCS, "b": Params(0.3, 0.1, 0.2, 0.1, ease=1)}}, "'b' has .* 'ease'"),
    ],
)
def test_what_cannot_be_concatenated_is_refused(changes, message):
    with pytest.raises(ModelError, match=message):
        concatenate_model(MODEL.evolve(**changes))


def test_a_log_and_a_model_agree_on_the_names():
    log = log_of_events([("ada", Event("p", str(k), True, k)) for k in [("a", "b"), ("a",)]])
    assert concatenate_log(log).kcs.tolist() == [("{a + b}",), ("a",)]
    assert set(concatenate_model(Model(KCS), log.kcs.values).kcs) == {"{a + b}", "a"}


def test_joined_names_survive_a_plain_log(tmp_path):
    names = [(concatenated_name(kcs),) for kcs in AWKWARD]
    events = [Event("p", "s", True, kcs, str(view)) for view, kcs in enumerate(names)]
    write_log([("ada", event) for event in events], tmp_path / "log.csv")
    assert read_log(tmp_path / "log.csv").kcs.tolist() == names
