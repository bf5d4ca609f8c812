"""The pages in a real Chromium."""

import re

import pytest

from tests.browsing import MISPLACED_TEXT
from tests.builders import random_answers


def test_a_table_sorts_by_number_and_by_name(paged, opened):
    page = paged("demo", "--students", 60)
    table = opened(page.path).locator("#skills table")
    listed = page.json["report"]["by_kc"]["rows"]
    served = sorted((row["problems"] for row in listed), reverse=True)
    assert served[0] >= 1000 > served[-1]  # Sorting these as text would misplace them.
    for expected, order in (served, "descending"), (served[::-1], "ascending"):
        table.get_by_role("button", name="Problems served").click()
        assert table.locator("tbody td:last-child").all_inner_texts() == [
            f"{n:,}" for n in expected
        ]
        assert table.locator("[aria-sort]").get_attribute("aria-sort") == order
    table.get_by_role("button", name="Skill").press("Enter")
    names = table.locator("tbody th").all_inner_texts()
    assert names == sorted(row["kc"] for row in listed)


def test_a_long_table_unfolds_and_without_scripts_is_whole(paged, opened):
    page = paged("demo", "--students", 14)
    affected, visible = page.json["report"]["students"]["total"], "#students tbody tr:visible"
    tab = opened(page.path)
    assert tab.locator(visible).count() == 8
    tab.locator("#students").get_by_role("button", name="Show more rows").click()
    assert tab.locator(visible).count() == affected
    assert opened(page.path, java_script_enabled=False).locator(visible).count() == affected


@pytest.mark.parametrize(("width", "media"), [(1100, "screen"), (360, "screen"), (690, "print")])
def test_no_text_overlaps_or_leaves_the_page(paged, opened, log_file, width, media):
    long = "_with_a_long_unbroken_name" * 4
    answers = [
        (who, event._replace(problem=event.problem + long, kcs=[kc + long for kc in event.kcs]))
        for who, event in random_answers(1, students=3, longest=90, units=("A", f"B{long}"))[1]
    ]
    audit = "audit", log_file(answers), "--params", "0.5,0.3,0.2,0.1"
    for words in audit, ("simulate", "--students", 2, "--max-problems", 9):
        tab = opened(paged(*words).path, width)
        tab.emulate_media(media=media)
        assert tab.evaluate(MISPLACED_TEXT) == []


def test_showing_fewer_rows_keeps_the_readers_place(paged, opened):
    tab = opened(paged("demo", "--students", 60).path)
    toggle = tab.locator("#students .more")
    toggle.click()
    toggle.scroll_into_view_if_needed()
    before = toggle.bounding_box()["y"]
    toggle.click()
    assert tab.locator("#students tbody tr:visible").count() == 8
    assert toggle.bounding_box()["y"] == pytest.approx(before, abs=2)


def test_text_stands_out_in_a_dark_theme_and_a_light_one_and_prints_dark(paged, opened):
    def lightness(selector, colour):
        found = tab.locator(selector).first.evaluate(f"part => getComputedStyle(part).{colour}")
        return sum(map(int, re.findall(r"\d+", found))) / (3 * 255)

    tab = opened(paged("demo", "--students", 3).path)
    texts = [("p", "color"), (".note", "color"), ("a", "color"), ("svg text", "fill")]
    for media, scheme in ("screen", "dark"), ("screen", "light"), ("print", "dark"):
        tab.emulate_media(media=media, color_scheme=scheme)
        paper = lightness("body", "backgroundColor")
        assert (paper < 0.5) == ((media, scheme) == ("screen", "dark"))
        assert all(abs(lightness(*text) - paper) > 0.5 for text in texts)


@pytest.mark.parametrize("command", ["curves", "audit"])
def test_a_page_prints_all_that_is_folded_on_screen(paged, opened, log_file, command):
    answers = [
        (who, event._replace(kcs=[f"{kc}-{event.problem}" for kc in event.kcs]))
        for who, event in random_answers(1, students=14)[1]
    ]
    given = ["--params", "0.5,0.3,0.2,0.1"] * (command == "audit")
    tab = opened(paged(command, log_file(answers), *given).path)
    hidden = "parts => parts.filter(part => !part.checkVisibility()).length"
    assert tab.locator("figure, tr").evaluate_all(hidden) > 0
    tab.emulate_media(media="print")
    assert tab.locator("figure, tr").evaluate_all(hidden) == 0
