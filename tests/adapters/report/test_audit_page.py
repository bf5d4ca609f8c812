import re
import subprocess
import sys

import attrs
import pytest

from ckt_adapters.files import save_model
from ckt_adapters.report import audit_data, audit_page
from ckt_adapters.report.names import LONGEST, Names
from ckt_engine import Event
from ckt_engine.audit import Basis, audit
from ckt_engine.log import Coded, ProblemName
from tests.adapters.report.reading import by_id, check_figures, parsed, rows, text
from tests.builders import random_answers
from tests.synthetic import mixed_log

PARAMS = "--params", "0.5,0.3,0.2,0.1"
MARKUP = "</script><img src=x onerror=alert(document.domain)>\"'&amp;{{ x }}"


@pytest.fixture(scope="module")
def answers():
    found = random_answers(1, students=14, longest=90, units=("Fractions", "Ratios"))[1]
    return [
        (
            f"{who.replace(' ', '.')}@school.example",
            e._replace(correct=e.correct or "k0" not in e.kcs),
        )
        for who, e in found
    ]


def drills(student, outcomes, kcs=("add",)):
    return [(student, Event("p", "a", bool(x), kcs, str(n))) for n, x in enumerate(outcomes)]


def test_the_sections_come_in_order_under_the_finding(paged):
    page = paged("demo", "--students", 12)
    sections = [section.get("id") for section in page.tree.iter("section")]
    assert " ".join(sections) == "finding where thrashing risk rules trust limits next"
    assert text(by_id(page.tree, "finding")).startswith(page.json["finding"])
    assert "simulated" in text(page.tree.find(".//h1"))


@pytest.mark.parametrize("options", [(), PARAMS, (*PARAMS, "--textbook", "--threshold", "0.925")])
def test_every_number_on_the_page_is_in_the_json(paged, log_file, answers, options):
    page = paged("audit", log_file(answers), *options)
    assert check_figures(page.tree, page.json) > 200


def test_the_check_notices_a_number_that_is_not_in_the_json(paged):
    page = paged("demo", "--students", 5)
    for stray in "<b>123456</b>", '<data value="123456">123,456</data>', '<data value="5">6</data>':
        with pytest.raises(AssertionError):
            check_figures(parsed(page.source.replace("<main>", f"<main>{stray}")), page.json)


def test_the_tables_match_the_audit_cell_by_cell(paged, log_file, answers):
    page = paged("audit", log_file(answers), *PARAMS, "--details")
    expected = {
        "skills": ("by_main_kc", "kc", "skippable"),
        "blamed": ("by_kc", "kc", "wrongly_blamed", "relapses_standard", "multi_kc_errors"),
        "unmastered": ("by_kc", "kc", "stuck", "under_practised", "unfinished"),
        "steps": ("by_step", "problem", "blame_caused", "relapses_standard", "errors", "steps"),
        "problems": ("by_problem", "problem", "skippable"),
        "units": ("by_unit", "unit", "skippable"),
    }
    for name, (table, *keys) in expected.items():
        shown = sorted(row[: len(keys)] for row in rows(by_id(page.tree, name)))
        found = [[str(row[key]) for key in keys] for row in page.json[table]]
        assert shown
        assert all(row in found for row in shown)
    for name in "skills", "problems", "units", "students":
        total = text(by_id(page.tree, name).find(".//tfoot//td"))
        shown = sum(int(row[1]) for row in rows(by_id(page.tree, name)))
        assert shown == int(total) == page.json["skippable"]["problems"]


def test_a_stuck_student_has_a_timeline_and_the_rules_wait_for_details(paged, log_file):
    others = [one for n in range(10) for one in drills(f"good.{n}", [1] * 12)]
    page = paged("audit", log_file(others + drills("ada", [0] * 14)), *PARAMS)
    timeline = by_id(page.tree, "stuck").find("details")
    assert text(timeline.find("summary")) == "Student 11 stuck on add"
    assert timeline.find(".//rect[@class='stuck-bar'][@x]") is not None
    assert "'--student=Student 11'" in page.text
    assert by_id(page.tree, "rules") is None
    assert "blame" not in page.text


def test_asking_for_a_page_only_adds_to_the_json(paged, ckt, log_file, answers):
    words = "audit", log_file(answers), *PARAMS
    result = paged(*words).json
    del result["report"]
    assert result == ckt(*words, "--json").json()


def test_no_id_or_folder_is_in_the_page_but_the_json_maps_labels_back(
    paged, log_file, answers, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    own = answers[0][0]
    personal = [(own, event._replace(problem=f"essay by {own}")) for _, event in answers[:60]]
    save_model(random_answers(1)[0], tmp_path / "model.json")
    log = log_file(answers + personal, f"export_{own}.csv")
    page = paged("audit", log, "--model", tmp_path / "model.json")
    assert "school.example" not in page.source
    assert tmp_path.name not in page.source
    assert "essay by [Student" in page.text
    assert "model file model.json" in page.text
    assert "would give away a student's id" in page.text
    students = {row["student"]: row for row in page.json["by_student"]}
    for label, skippable, *_ in rows(by_id(page.tree, "students")):
        assert students[page.json["report"]["labels"][label]]["skippable"] == int(skippable)


def test_ids_are_shown_on_request(paged, log_file, answers):
    page = paged("audit", log_file(answers), *PARAMS, "--show-ids")
    assert rows(by_id(page.tree, "students"))[0][0] == page.json["by_student"][0]["student"]
    assert "Student 1" not in page.text


def test_an_id_inside_a_name_is_hidden_unless_it_could_be_a_coincidence():
    names = Names({"ada": "Student 1", "12": "Student 2", "20240001": "Student 3"})
    assert names.whole("ada_20240001.csv") == "[Student 1]_[Student 3].csv"
    assert names.whole("12 + 3 in Canada, adapted") == "12 + 3 in Canada, adapted"
    assert Names({"test": "Student 1"}).whole("Unit test") == "Unit test"
    assert names.student("12") == "Student 2"


def test_names_from_the_log_stay_text(paged, log_file, answers):
    def marked(event):
        names = {key: getattr(event, key) + MARKUP for key in ("problem", "step", "unit")}
        return event._replace(**names, kcs=[f"{kc}\u202e{MARKUP}" for kc in event.kcs])

    log = log_file([(who + MARKUP, marked(event)) for who, event in answers], "<i>.csv")
    page = paged("audit", log, "--show-ids")
    assert page.tree.find(".//img") is None
    assert len(page.tree.findall(".//script")) == 1
    assert page.text.count(MARKUP) > 50
    assert "<i>.csv" in page.text
    assert "\u202e" not in page.source


def test_the_page_refers_to_nothing_outside_itself(paged):
    page = paged("demo", "--students", 5)
    assert "default-src 'none'" in page.tree.find(".//meta[@http-equiv]").get("content")
    for element in page.tree.iter():
        assert "src" not in element.attrib
        link = element.get("href", "data:,")
        assert link == "data:," or by_id(page.tree, link.removeprefix("#")) is not None
    assert "url(" not in page.source
    assert "://" not in page.source


def test_one_student_with_one_skill_and_no_times_or_units_reads_sensibly(paged, log_file):
    page = paged("audit", log_file(drills("ada", [0, 1, 1, 1, 1, 1, 1])), *PARAMS)
    for said in (
        "1 student, 1 skill,",
        "has no times",
        "no units",
        "there is no interval",
        "Student 1",
    ):
        assert said in page.text
    for unsaid in "Due to equal blame", "Time on those", "Unit by unit", "None ", "nan":
        assert unsaid not in page.text
    check_figures(page.tree, page.json)


@pytest.mark.parametrize("kcs", [("add",), ("add", "carry")])
def test_a_log_with_nothing_unnecessary_says_so(paged, log_file, kcs):
    page = paged("audit", log_file(drills("ada", [0], kcs)))
    assert "Nowhere: every problem served needed a skill" in page.text
    assert "no timeline to show" in page.text
    assert "Little data" in page.text
    check_figures(page.tree, page.json)


def test_skipped_rows_are_listed_with_their_reasons(paged, log_file):
    page = paged("audit", log_file(drills("ada", [1, 1]) + drills("bo", [1] * 3, ())), *PARAMS)
    assert text(by_id(page.tree, "skipped")) == "no KC: 3 rows"


def test_a_thousand_kcs_with_long_names_fit_in_a_small_page_that_says_what_it_left_out():
    log, model = mixed_log([400] * 130, kcs=1000, items=2500)
    padding = "&" * 2 * LONGEST
    log = attrs.evolve(
        log,
        problem=Coded(
            log.problem.codes,
            [
                ProblemName(p.name + padding, f"{n % 110}{padding}")
                for n, p in enumerate(log.problem.values)
            ],
        ),
        step=log.step.map(lambda step: step + padding),
        kcs=log.kcs.map(lambda kcs: tuple(kc + padding for kc in kcs)),
    )
    model = model.evolve(kcs={}, default=attrs.evolve(model.params("k0000"), prior=0.96))
    page = audit_page(audit_data(log, model, audit(log, Basis(model), selectors={})))
    assert len(page.encode()) < 5_000_000
    said = re.sub("<[^>]*>", "", page)
    for cut in "100 of 110 units", "40 of 110 units affected", "100 of 130 students":
        assert f"the worst {cut}" in said
    assert f"the first 120 of {len(log.kc_names):,} learning curves" in said


def test_a_page_never_replaces_an_input(ckt, log_file):
    log = log_file(drills("ada", [1]))
    before = log.read_bytes()
    for option in "--html", "--save-model":
        assert ckt("audit", log, *PARAMS, option, log).code == 2
    assert log.read_bytes() == before


def test_a_request_that_cannot_be_met_writes_nothing(ckt, tmp_path):
    assert ckt("demo", "--out", tmp_path / "out", "--html", tmp_path / "no/page.html").code == 2
    assert ckt("demo", "--student", "simulated-0001", "--html", tmp_path / "page.html").code == 2
    assert not list(tmp_path.iterdir())


def test_the_demo_writes_into_its_new_folder_and_ends_with_the_path(ckt, tmp_path):
    page = tmp_path / "new/page.html"
    done = ckt("demo", "--students", 3, "--out", page.parent, "--html", page)
    assert page.exists()
    assert done.err.endswith(f"Wrote {page}\n")


def test_a_missing_extra_is_named_before_the_log_is_even_opened(tmp_path):
    code = (
        "import sys; sys.modules['jinja2'] = None; from ckt_adapters.cli import main; "
        "sys.exit(main(['audit', 'absent.csv', '--html', 'page.html']))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert "'analysis' extra" in done.stderr
    assert "absent.csv" not in done.stderr


@pytest.mark.parametrize("name", ["datashop/ds96_step.txt", "kdd/ct.csv"])
def test_real_logs_give_pages_that_match_their_json_and_hide_their_ids(paged, real_logs, name):
    page = paged("audit", real_logs / name)
    for student in page.json["report"]["labels"].values():
        assert student not in page.source
    assert check_figures(page.tree, page.json) > 1000
