from ckt_adapters.report.names import LONGEST
from tests.adapters.report.reading import by_id, text
from tests.builders import random_answers


def test_each_long_name_in_a_list_is_cut_alone(paged, log_file):
    answers = [
        (who, event._replace(kcs=[f"{kc} {'x' * LONGEST} {kc}" for kc in event.kcs]))
        for who, event in random_answers(1, students=5, longest=90)[1]
    ]
    page = paged("audit", log_file(answers), "--params", "0.5,0.3,0.2,0.1")
    names = [text(name).split() for name in by_id(page.tree, "steps").iter("bdi")]
    cut = [words for words in names if "…" in "".join(words)]
    assert len(cut) > 1
    assert all(words[0] == words[-1] for words in cut)
