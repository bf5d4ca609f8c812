from tests.adapters.report.reading import check_figures, text
from tests.builders import random_answers


def test_the_page_and_the_terminal_give_each_kcs_verdict_as_in_the_json(paged, ckt, log_file):
    log = log_file(random_answers(1, students=25)[1])
    page, printed = paged("curves", log), ckt("curves", log).out.splitlines()
    expected = [(curve["kc"], curve["verdict"]) for curve in page.json["by_kc"]]
    captions = page.tree.iter("figcaption")
    assert [(text(caption[0]), text(caption[1]).lower()) for caption in captions] == expected
    assert all(any(kc in line and said in line for line in printed) for kc, said in expected)
    assert "Predicted" not in page.text
    check_figures(page.tree, page.json)
