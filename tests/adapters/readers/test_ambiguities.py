"""Files that could be read in two ways, of which one would be silently wrong."""

import pytest

from ckt_adapters.readers import read_log
from ckt_adapters.writers import write_log
from ckt_engine import Event
from ckt_engine.errors import LogError


def saved(tmp_path, text):
    (tmp_path / "log.csv").write_text(text)
    return tmp_path / "log.csv"


@pytest.mark.parametrize(("date", "time"), [("date", "time"), ("created_at", "time_ms")])
def test_durations_beside_dates_do_not_reorder_the_answers(tmp_path, date, time):
    path = saved(
        tmp_path, f"student,kcs,correct,{date},{time}\na,k,0,2024-01-01,35\na,k,1,2024-01-02,8\n"
    )
    with pytest.raises(LogError, match="may be durations"):
        read_log(path)
    assert read_log(path, columns={"time": date}).correct.tolist() == [False, True]


@pytest.mark.parametrize("others", [0, 1])
def test_files_that_each_count_afresh_are_not_shuffled_together(tmp_path, others):
    paths = [tmp_path / "week1.csv", tmp_path / "week2.csv"]
    for week, path in enumerate(paths):
        students = ["bob"] * others * week + ["ann", "cy"][: 1 + others] * 2
        event = Event("p", "x", True, ("a",), time=1e9 + week * 7 * 86400)
        write_log([(student, event) for student in students], path)
    with pytest.raises(LogError, match="count afresh"):
        read_log(paths)
    assert not read_log(paths, columns={"order": "", "view": ""}).skipped


def test_a_saved_list_of_numbers_is_a_list_of_kcs_but_a_kc_of_that_name_survives(tmp_path):
    path = saved(tmp_path, 'student,kcs,correct\na,"[1, 02]",1\na,[1],0\n')
    assert read_log(path).kcs.tolist() == [("02", "1"), ("1",)]
    write_log([("a", Event("p", "s", True, ("[1]",)))], path)
    assert read_log(path).kcs.tolist() == [("[1]",)]


def test_a_header_without_an_outcome_is_still_the_header(tmp_path):
    path = saved(tmp_path, "Anon Student Id\tKC List\nann\ta, b, c, d, e\n")
    with pytest.raises(LogError, match=r"no column for the outcome .* 'KC List'"):
        read_log(path)


@pytest.mark.parametrize(
    ("first", "second"), [("skill1", "skill2"), ("kc", "kc_2"), ("skill", "secondary_skill")]
)
def test_a_second_column_of_kcs_is_asked_about(read, first, second):
    text = f"student,correct,{first},{second}\ns,1,a,b\ns,0,b,NA\n"
    for columns in ({}, {"kcs": first})[first == "skill1" :]:
        with pytest.raises(LogError, match=f"kcs={first},{second}, .*--kc-model {first}$"):
            read(text, columns=columns)
    assert read(text, columns={"kcs": f"{first},{second}"}).kcs.tolist() == [("a", "b"), ("b",)]
    assert read(text, kc_model=first).kcs.tolist() == [("a",), ("b",)]
    assert read(text.replace("a,b", "a,"), columns={"kcs": first}).kcs.tolist() == [("a",), ("b",)]
