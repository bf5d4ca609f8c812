import pytest

from ckt_adapters.cli.output import first_rows, table


@pytest.mark.parametrize(
    ("names", "cell"),
    [
        ([], "-"),
        (["add", "carry"], "add, carry"),
        (["area of a disc", "area of a square"], "area of a disc and 1 more"),
    ],
)
def test_a_list_of_names_is_never_cut_as_one_name(names, cell):
    assert table(["KCs"], [[names]], longest=26).splitlines()[1] == cell


def test_a_long_table_says_how_many_rows_it_leaves_out():
    lines = first_rows(["n"], [[n] for n in range(23)]).splitlines()
    assert lines[-2:] == ["19", "and 3 more; --json lists all"]


def test_a_commands_description_keeps_its_capitals(ckt):
    assert "Draw each KC's learning curve" in ckt("curves", "--help").out
