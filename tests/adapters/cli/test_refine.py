"""`ckt refine`, on simulated answers with one planted fault."""

import io
import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from ckt_adapters.files import load_model, save_model, write_all
from ckt_adapters.qmatrix import q_csv, read_q
from ckt_engine import Engine
from ckt_engine.fit import UNFITTED
from ckt_engine.mapping import QMatrix, Step, StepMap
from ckt_engine.remap import mapping_of
from tests.faults import Course, lumped
from tests.synthetic import mixed_log, write_plain

ROWS = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]] * 2
RIGHT = QMatrix([f"i{n}" for n in range(12)], ["c", "a", "b"], ROWS)
TABLE = ("refine", "responses.csv", "--q", "q.csv")
LOG = ("refine", "log.csv", "--model", "model.json")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def _table():
    random = np.random.default_rng(0)
    able = ((random.random((500, 1, 3)) < 0.5) | ~RIGHT.cells).all(axis=2)
    answers = able ^ (random.random(able.shape) < 0.1)
    rows = [["student", *RIGHT.items[::-1]], *([n, *1 * a[::-1]] for n, a in enumerate(answers))]
    Path("responses.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    write_all({"q.csv": q_csv(RIGHT.flipped([("i3", "a")]))})


@pytest.fixture
def truth():
    """The log's true mapping. The model, and a DataShop export, give p0 a KC too many."""
    log, model = mixed_log([30] * 400, kcs=4, items=12, widest=2, seed=2)
    write_plain(log, Path("log.csv"))
    right = mapping_of(log, model)
    spare = next(kc for kc in right.kcs if kc not in right.needs[Step("p0")])
    wrong = StepMap({**right.needs, Step("p0"): (*right.needs[Step("p0")], spare)})
    save_model(wrong.into(model), "model.json")
    rows = [f"id-{s.problem}\t(Unit) U\t{s.problem}\tanswer\t" + "\t".join(kcs) + "\n"
            for s, kcs in wrong.needs.items()]  # fmt: skip
    header = "Step ID\tProblem Hierarchy\tProblem Name\tStep Name" + "\tKC (Old)" * 3 + "\n"
    Path("export.txt").write_text(header + "".join(rows))
    return right


def run_as_printed(ckt, command):
    words = shlex.split(command)
    return ckt(*words[words.index("refine") :])


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.usefixtures("_table")
class TestResponses:
    def test_an_item_that_is_left_out_keeps_its_row(self, ckt):
        assert ckt(*TABLE, "--ignore", "i3", "--out", "q2.csv").code == 0
        assert read_q("q2.csv").to_mapping()["i3"] == ["c"]

    def test_the_fault_is_repaired_and_shown_as_a_diff(self, ckt):
        run = ckt(*TABLE, "--out", "q2.csv", "--out-model", "m.json")
        assert run.code == 0
        assert "i3\n    c\n  + a  confidence >99%, held-out gain +" in run.out
        assert read_q("q2.csv") == RIGHT
        assert Engine(load_model("m.json")).observe(
            "ada", "i3", "answer", correct=True
        ).after.keys() == {"a", "c"}

    def test_json_gives_each_change_with_its_evidence(self, ckt):
        result = ckt(*TABLE, "--json").json()
        [change] = result["changes"]
        assert (change["item"], change["kc"], change["action"]) == ("i3", "a", "add")
        assert "were right here" in change["evidence"]["reason"]
        assert change["evidence"]["votes"].keys() == {"minrss", "maxdiff", "alsc"}
        assert result["diff"] == [{"item": "i3", "before": ["c"], "after": ["a", "c"]}]

    def test_a_method_can_be_chosen_and_the_responses_piped(self, ckt, monkeypatch):
        piped = io.TextIOWrapper(io.BytesIO(Path("responses.csv").read_bytes()))
        monkeypatch.setattr(sys, "stdin", piped)
        result = ckt("refine", "-", "--q", "q.csv", "--method", "minrss", "--json").json()
        assert (result["method"], result["students"]) == ("minrss", 500)

    @pytest.mark.parametrize(
        "lock", [("--lock", "i3", "a"), ("--lock-item", "i3"), ("--lock-kc", "a")]
    )
    def test_a_locked_cell_stays(self, ckt, lock):
        assert ckt(*TABLE, *lock, "--json").json()["changes"] == []

    def test_proposals_are_applied_or_declined_without_a_search(self, ckt):
        ckt(*TABLE, "--proposals", "p.csv")
        apply = ("refine", "--q", "q.csv", "--apply", "p.csv", "--out", "q2.csv")
        assert "Applied 1 change" in ckt(*apply).out
        assert read_q("q2.csv") == RIGHT
        assert "both accepted and locked" in ckt(*apply, "--lock-item", "i3").err
        Path("p.csv").write_text(Path("p.csv").read_text().replace("yes", "no"))
        assert "not accepted: 1" in ckt(*apply).out
        assert read_q("q2.csv") == read_q("q.csv")
        assert ckt(*TABLE, "--locks", "p.csv", "--json").json()["changes"] == []

    @pytest.mark.parametrize("table", [(), ("--proposals", "p.csv")])
    def test_each_command_makes_its_own_change_and_keeps_the_earlier_ones(self, ckt, table):
        draft = RIGHT.flipped([("i3", "a"), ("i3", "b")])
        write_all({"q.csv": q_csv(draft)})
        first, second = ckt(*TABLE, *table, "--json").json()["changes"]
        run_as_printed(ckt, first["command"])
        assert read_q("refined.csv") == draft.flipped([("i3", first["kc"])])
        for _ in range(2):
            assert "Applied 2 changes" in run_as_printed(ckt, second["command"]).out
            assert read_q("refined.csv") == RIGHT

    def test_dropping_an_items_only_kc_takes_its_replacement_along(self, ckt):
        write_all({"q.csv": q_csv(RIGHT.flipped([("i0", "c"), ("i0", "b")]))})
        add, drop = ckt(*TABLE, "--json").json()["changes"]
        assert (add["requires"], drop["requires"]) == ([], ["add c to i0"])
        run_as_printed(ckt, drop["command"])
        assert read_q("refined.csv") == RIGHT

    def test_a_file_with_other_changes_is_not_amended(self, ckt):
        [change] = ckt(*TABLE, "--json").json()["changes"]
        write_all({"refined.csv": q_csv(RIGHT.flipped([("i0", "a")]))})
        before, run = files(), run_as_printed(ckt, change["command"])
        assert (run.code, files()) == (2, before)
        assert "other changes than these proposals, to 'i0'" in run.err

    def test_the_mapping_may_come_from_a_model(self, ckt):
        ckt(*TABLE, "--lock-item", "i3", "--params", ".3,.1,.2,.1", "--out", "m.json")
        assert ckt("refine", "responses.csv", "--model", "m.json", "--out", "m2.json").code == 0
        refined = load_model("m2.json")
        assert (refined.problems["i3"], refined.default.prior) == ({"answer": ("a", "c")}, 0.3)

    @pytest.mark.parametrize(
        ("words", "message"),
        [
            ((*TABLE, "--out", "q.csv"), "also uses that file"),
            ((*TABLE, "--out-model", "./responses.csv"), "also uses that file"),
            ((*TABLE, "--out", "x.csv", "--proposals", "x.csv"), "also uses that file"),
            ((*TABLE, "--out", "x.csv", "--out-q", "y.csv"), "give one"),
            ((*TABLE, "--out", "x.csv", "--out-model", "no/m.json"), "folder"),
            ((*TABLE, "--out", "x.csv", "--out-datashop", "d.txt"), "DataShop's export"),
            ((*TABLE, "--out", "x.csv", "--lock", "i3", "z"), "no KC 'z'"),
            ((*TABLE, "--method", "alsc", "--min-confidence", ".5"), "is for auto"),
            ((*TABLE, "--min-confidence", "2"), "from 0 to 1"),
            ((*TABLE, "--apply", ""), "cannot read"),
            (("refine", "responses.csv", "--out", "x.csv"), "needs its Q-matrix"),
            (("refine", "q.csv", "--q", "q.csv", "--out", "x.csv"), "do not match"),
            (("refine", "--q", "q.csv"), "name a table"),
            (("refine", "-", "--q", "-"), "one file only"),
        ],
    )
    def test_a_mistake_exits_2_and_changes_nothing(self, ckt, words, message):
        before, run = files(), ckt(*words)
        assert (run.code, run.out, files()) == (2, "", before)
        assert message in run.err


def test_too_many_kcs_name_a_method_that_takes_them(ckt):
    names = [f"n{n}" for n in range(40)]
    write_all({"q.csv": q_csv(QMatrix(names, names, np.eye(40)))})
    Path("responses.csv").write_text(f"student,{','.join(names)}\nada{',1' * 40}\n")
    run = ckt(*TABLE)
    assert run.code == 2
    assert "alsc" in run.err


def test_a_log_gives_all_three_exports_and_the_audit_loads_the_model(ckt, truth):
    outputs = ("--out", "m2.json", "--out-q", "q2.csv", "--out-datashop", "import.txt")
    result = ckt(*LOG, *outputs, "--template", "export.txt", "--json").json()
    [change] = result["changes"]
    assert (change["problem"], change["step"], change["action"]) == ("p0", "answer", "drop")
    assert result["held_out"]["gain"] > 0
    assert StepMap.of_model(load_model("m2.json")).needs == truth.needs
    assert load_model("m2.json").kcs != load_model("model.json").kcs
    assert read_q("q2.csv").needs == truth.needs
    imported = read_q("import.txt", kc_model="refined").to_mapping()
    assert imported == {f"Unit U / {s.problem}": list(kcs) for s, kcs in truth.needs.items()}
    assert ckt("audit", "log.csv", "--model", "m2.json", "--json").json()["steps"] == 12_000


@pytest.mark.parametrize("parameters", [(), ("--params", ".3,.1,.2,.1")])
def test_a_log_needs_no_model(ckt, truth, parameters):
    assert "no change" in ckt("refine", "log.csv", *parameters, "--out", "m2").out
    assert StepMap.of_model(load_model("m2")).needs == truth.needs


def test_an_export_maps_a_log_and_is_its_own_template(ckt, truth):
    run = ckt("refine", "log.csv", "--q", "export.txt", "--out", "q2", "--out-datashop", "i.txt")
    assert run.code == 0
    assert read_q("q2").needs == truth.needs
    assert "KC (refined)" in Path("i.txt").read_text()


def test_accepted_proposals_change_a_model_with_or_without_its_log(ckt, truth):
    ckt(*LOG, "--proposals", "p.csv")
    ckt("refine", "--model", "model.json", "--apply", "p.csv", "--out", "alone.json")
    ckt(*LOG, "--apply", "p.csv", "--keep-params", "--out", "kept.json")
    ckt(*LOG, "--apply", "p.csv", "--out", "refitted.json")
    given = load_model("model.json")
    assert load_model("alone.json") == load_model("kept.json") == truth.into(given)
    assert load_model("refitted.json").problems == truth.into(given).problems
    assert load_model("refitted.json").kcs != given.kcs


@pytest.mark.usefixtures("truth")
def test_the_table_methods_run_on_a_logs_first_attempts_and_count_the_rest(ckt):
    result = ckt(*LOG, "--method", "minrss", "--out", "m2.json", "--json").json()
    assert result["method"] == "minrss"
    assert result["steps"] + sum(result["skipped"].values()) == 12_000
    assert len(json.loads(Path("m2.json").read_text())["problems"]) == 12


def test_responses_may_name_an_exports_steps_by_id(ckt, truth):
    Path("responses.csv").write_text("student,id-p1,p2\nada,1,0\nbo,0,1\ncy,1,1\n")
    run = ckt("refine", "responses.csv", "--q", "export.txt", "--out-datashop", "i.txt", "--json")
    assert (run.json()["steps"], run.json()["items"]) == (6, 12)
    assert read_q("i.txt", kc_model="refined") == read_q("export.txt")


@pytest.fixture
def _lumped():
    """A log and an export in which two KCs go by one name, and a factor that tells them apart."""
    log = mixed_log([40] * 120, kcs=3, items=18, widest=1, seed=3)[0]
    truth = mapping_of(log)
    given = lumped(truth, 1)[0]
    write_plain(log.mapped(given.into(UNFITTED)), Path("log.csv"))
    rows = (f"{item},{'k0000' in kcs}\n" for item, kcs in truth.to_mapping().items())
    Path("factors.csv").write_text("item,kind\n" + "".join(rows))
    rows = (f"id-{item}\t{item}\tanswer\t{kc}\n" for item, [kc] in given.to_mapping().items())
    Path("export.txt").write_text("Step ID\tProblem Name\tStep Name\tKC (Old)\n" + "".join(rows))


@pytest.mark.usefixtures("_lumped")
class TestSplits:
    SEARCH = ("refine", "log.csv", "--factors", "factors.csv")
    APPLY = ("refine", "log.csv", "--apply", "p.csv", "--out", "m.json")

    def test_a_split_is_renamed_and_every_export_carries_it(self, ckt):
        [split] = ckt(*self.SEARCH, "--proposals", "p.csv", "--json").json()["changes"]
        assert (split["action"], split["kc"], split["factor"]) == ("split", "lump0", "kind")
        table = Path("p.csv").read_text()
        Path("p.csv").write_text(table.replace("~~".join(split["into"]), "up~~down"))
        more = "--out-q", "q.csv", "--out-datashop", "i.txt", "--template", "export.txt"
        assert ckt(*self.APPLY, *more).code == 0
        model, q = load_model("m.json"), read_q("q.csv").to_mapping()
        assert model.renamed == {"lump0": ("down", "up")}
        assert [item for item in q if q[item] == ["up"]] == split["sides"][0]["items"]
        assert StepMap.of_model(model).to_mapping() == q
        assert read_q("i.txt", kc_model="refined").to_mapping() == q

    def test_a_declined_split_is_not_made_and_does_not_come_back(self, ckt):
        printed = ckt(*self.SEARCH, "--proposals", "p.csv").out
        assert "Cross-validated over 120 students" in printed
        assert "Until mastery, a student would give about" in printed
        Path("p.csv").write_text(Path("p.csv").read_text().replace("yes", "no"))
        assert "not accepted: 1" in ckt(*self.APPLY).out
        assert ckt(*self.SEARCH, "--locks", "p.csv", "--json").json()["changes"] == []

    @pytest.mark.parametrize("table", [(), ("--proposals", "p.csv")])
    def test_the_command_that_accepts_a_proposal_runs_as_given(self, ckt, table):
        [split] = ckt(*self.SEARCH, *table, "--json").json()["changes"]
        assert "Applied 1 change" in run_as_printed(ckt, split["command"]).out
        assert sorted(load_model("refined.json").renamed["lump0"]) == sorted(split["into"])

    def test_the_table_keeps_the_proposals_that_accept_passes_over(self, ckt):
        ckt(*self.SEARCH, "--proposals", "p.csv")
        Path("p.csv").write_text(Path("p.csv").read_text() + "yes,rename,,k0002,,,,third,,,\n")
        ckt(*self.APPLY[:4], "--accept", "k0002", "--proposals", "rest.csv")
        Path("p.csv").write_text(Path("rest.csv").read_text().replace("no,split", "yes,split"))
        assert "no,split" in Path("rest.csv").read_text()
        assert "Applied 2 changes" in ckt(*self.APPLY).out

    def test_users_write_splits_and_renamings_of_their_own(self, ckt):
        item = next(line for line in Path("export.txt").read_text().splitlines() if "lump0" in line)
        item = item.split("\t")[1]
        rows = f"yes,split,,lump0,one~~rest\n,step,{item},lump0,\nyes,rename,,k0002,third\n"
        Path("p.csv").write_text("accept,action,item,kc,into\n" + rows)
        assert "  > rest: the other steps\n\nrename k0002\n  > third\n" in ckt(*self.APPLY).out
        model = load_model("m.json")
        assert (model.kcs.keys(), model.mapped(item, "answer")) == (
            {"one", "rest", "third"},
            ("one",),
        )

    @pytest.mark.parametrize(
        ("file", "content", "message"),
        [
            (
                "factors.csv",
                "item,kind\np0,a\np99,b\n",
                "factors.csv: the mapping has no item 'p99'",
            ),
            ("factors.csv", "item,kind\np0,a\np0,b\n", "line 3: 'p0' has other values"),
            ("factors.csv", "item\np0\n", "a column for each factor"),
            ("p.csv", "yes,split,,lump0,a~~b,\n", "leaves 'a' with no step"),
            ("p.csv", ",step,p0,lump0,,1\n", "line 2: no row splits 'lump0'"),
            ("p.csv", "yes,split,,lump0,a,\n", "line 2: cannot split 'lump0'"),
            ("p.csv", "yes,split,,lump0,a~~b,\n,step,p99,lump0,,1\n", "line 3: no item 'p99'"),
        ],
    )
    def test_a_faulty_table_is_named_and_nothing_is_written(self, ckt, file, content, message):
        proposals = file == "p.csv"
        Path(file).write_text("accept,action,item,kc,into,side\n" * proposals + content)
        before, run = files(), ckt(*self.APPLY if proposals else (*self.SEARCH, "--out", "m.json"))
        assert (run.code, files()) == (2, before)
        assert message in run.err


@pytest.mark.parametrize("table", [(), ("--proposals", "p.csv")])
def test_leads_are_made_only_when_accepted_and_one_does_not_undo_another(ckt, table):
    write_plain(Course(kcs=2, spread=1.5, ability=0.5).log(0), Path("log.csv"))
    result = ckt("refine", "log.csv", *table, "--out", "m.json", "--json").json()
    assert [each["evidence"]["kind"] for each in result["changes"]] == ["difficulty"] * 2
    assert load_model("m.json").renamed == {}
    for each in *result["changes"], result:
        assert run_as_printed(ckt, each["command"]).code == 0
    assert load_model("refined.json").renamed.keys() == {"k0000", "k0001"}


def test_names_cannot_steer_the_terminal(ckt):
    Path("q.csv").write_text("item,a,b\n\x1b[2Jx,1,0\n")
    Path("p.csv").write_text("accept,action,item,kc\nyes,add,\x1b[2Jx,b\n")
    assert "\\x1b[2Jx\n    a\n  + b" in ckt("refine", "--q", "q.csv", "--apply", "p.csv").out
