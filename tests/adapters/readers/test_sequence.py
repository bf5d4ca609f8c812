"""Times and orders that are not what their titles say."""

import pytest

from ckt_adapters.readers import read_log
from ckt_engine.errors import LogError


def answers(**columns):
    rows = zip(*columns.values(), strict=True)
    return [
        {"user": "s", "kc": "k", "correct": 1, **dict(zip(columns, row, strict=True))}
        for row in rows
    ]


def test_an_order_that_starts_afresh_each_day_only_breaks_ties():
    log = read_log(answers(order=[2, 1, 1, 2], date=["2024-05-06"] * 2 + ["2024-05-07"] * 2))
    assert log.line.tolist() == [2, 1, 3, 4]
    assert "ordered by 'date', then 'order'" in log.reading


def test_an_order_that_never_recurs_wins_over_the_times():
    log = read_log(answers(order=[2, 1], date=["2024-05-06", "2024-05-07"]))
    assert log.line.tolist() == [2, 1]


def test_ties_run_backwards_in_a_file_that_has_the_newest_first():
    log = read_log(answers(time=[f"2024-05-06 10:{59 - row // 2}" for row in range(24)]))
    assert log.line.tolist() == list(range(24, 0, -1))
    assert "the newest first" in log.reading


def test_durations_that_are_titled_time_do_not_reorder_the_answers():
    rows = answers(time=[31, 8, 17, 5, 44, 12] * 5)
    with pytest.raises(LogError, match="may be durations"):
        read_log(rows)
    assert read_log(rows, columns={"time": ""}).line[:2].tolist() == [1, 2]
    assert read_log(rows, time_unit="s").line[:2].tolist() == [4, 10]


def test_one_repeat_and_a_slow_clock_do_not_unseat_an_order_unasked():
    times = [1_700_000_000 + second for second in (9, 0, *range(10, 38))]
    rows = answers(order=[*range(29), 28], time=times)
    with pytest.raises(LogError, match=r"--column ties=order, .*--column ties=$"):
        read_log(rows)
    assert read_log(rows, columns={"ties": "order"}).line[:2].tolist() == [2, 1]
    assert read_log(rows, columns={"ties": ""}).line.tolist() == list(range(1, 31))


def test_ties_keep_their_order_in_a_file_sorted_by_day_downwards():
    log = read_log(answers(date=[f"2024-05-{28 - row // 2}" for row in range(24)]))
    assert log.line[:2].tolist() == [23, 24]


def test_a_few_rows_that_run_forward_do_not_turn_the_ties_around_unasked():
    rows = answers(time=[f"2024-05-06 10:{59 - row // 2}" for row in [*range(24), 0]])
    with pytest.raises(LogError, match="--newest-first yes"):
        read_log(rows)
    assert read_log(rows, newest_first=True).line[:2].tolist() == [24, 23]
    assert read_log(rows, newest_first=False).line[:2].tolist() == [23, 24]


@pytest.mark.parametrize("large", [2**53, 1_234_567_890_123_456_789, 10**24])
def test_orders_too_large_for_a_float_are_still_told_apart(large):
    log = read_log(answers(order=[*range(600), large + 1, large, large + 2]))
    assert log.line[-3:].tolist() == [602, 601, 603]
