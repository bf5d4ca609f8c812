import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ckt_engine.log import Coded
from ckt_engine.numeric.arrays import first_alike, narrowed

WIDE = st.sampled_from([0, 1, 127, 128, -1, -129, 2**31 - 1, 2**31, 2**62, -(2**63)])


@given(st.lists(st.tuples(WIDE, WIDE, WIDE, st.booleans())))
def test_first_alike_finds_the_first_equal_row(rows):
    columns = np.array(rows, np.int64).reshape(-1, 4).T
    assert first_alike(*columns).tolist() == [rows.index(row) for row in rows]


@given(st.lists(WIDE))
def test_narrowing_keeps_every_number(numbers):
    assert narrowed(np.array(numbers, np.int64)).tolist() == numbers


def test_joined_columns_widen_their_codes():
    parts = [Coded(np.arange(100, dtype=np.int8), list(range(at, at + 100))) for at in (0, 90)]
    joined = Coded.concatenate(parts)
    assert joined.tolist() == [*range(100), *range(90, 190)]
    assert len(joined.values) == 190


def test_values_that_map_to_one_share_a_code():
    lowered = Coded.of("aAbA").map(str.lower)
    assert (lowered.tolist(), lowered.values) == (list("aaba"), ["a", "b"])
