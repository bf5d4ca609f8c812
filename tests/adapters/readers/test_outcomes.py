import pytest

from ckt_engine.errors import InputError, LogError


def outcomes(*cells):
    return "student,kcs,correct\n" + "".join(f"s,k,{cell}\n" for cell in cells)


@pytest.mark.parametrize("cells", [(1, -1, 1), (0, -1, 1), (0.5, -1, 1), ("0.0", "-1.0", "1.0")])
def test_minus_one_among_scores_is_no_response(read, cells):
    log = read(outcomes(*cells))
    assert (log.line.tolist(), log.skipped) == ([2, 4], {"no outcome": 1})
    assert "-1 is no response" in log.reading


def test_minus_one_is_a_mark_where_marks_go_beyond_one(read):
    assert read(outcomes(4, -1, 0), pass_mark=1).correct.tolist() == [True, False, False]


@pytest.mark.parametrize(("cells", "wrong"), [((2, 1, 2, 2), 2), ((-1, 1, -1, -1), -1)])
def test_codes_must_be_named_and_a_pass_mark_is_not_advised(read, cells, wrong):
    with pytest.raises(LogError, match=r"line 2: .*--right CODE --wrong CODE") as raised:
        read(outcomes(*cells))
    assert "pass-mark" not in str(raised.value)
    assert read(outcomes(*cells), right=1, wrong=wrong).correct.tolist() == [0, 1, 0, 0]


def test_codes_that_are_not_named_are_counted_as_no_answer(read):
    log = read(outcomes("R", "w", "skip", "2.0", "0"), right=["r"], wrong=["W", 2])
    assert (log.correct.tolist(), log.skipped) == ([True, False, False], {"no outcome": 2})


def test_one_more_word_can_be_added_to_the_usual_ones(read):
    assert read(outcomes(1, "timeout", 0), wrong="timeout").correct.tolist() == [1, 0, 0]
    with pytest.raises(InputError, match="both --right and --wrong"):
        read(outcomes(1), right=1, wrong=1)


def test_marks_beyond_one_need_a_pass_mark(read):
    with pytest.raises(LogError, match=r"line 3: the score 85 .*--pass-mark"):
        read(outcomes(0, 85))


def test_a_repeat_after_partial_credit_is_a_retry(read):
    log = read("student,problem,step,kcs,score\n" + "s,p,a,k,0.8\n" + "s,p,a,k,1\n" * 2)
    assert (log.score.tolist(), log.skipped) == ([0.8, 1], {"retry": 1})


def test_an_answer_without_a_hint_is_not_taken_for_a_hint(read):
    cells = outcomes("correct_with_hint", "correct_no_hint")
    with pytest.raises(LogError, match="line 3: cannot read the outcome"):
        read(cells)
    assert read(cells, right="correct_no_hint").correct.tolist() == [False, True]


@pytest.mark.parametrize(("cells", "named"), [((2, 1), {"right": 2}), ((1, 0), {"wrong": 1})])
def test_half_a_recoding_does_not_make_all_outcomes_alike(read, cells, named):
    with pytest.raises(LogError, match="line 3: say what the outcome"):
        read(outcomes(*cells), **named)


def test_one_large_number_beside_zero_and_one_is_a_code(read):
    with pytest.raises(LogError, match="99 looks like a code"):
        read(outcomes(0, 1, 99))


def test_points_are_shares_of_a_stated_maximum(read):
    head = "student,kcs,score,Max Score\n"
    assert read(head + "s,k,1,1\ns,k,1,4\ns,k,4,4\n").score.tolist() == [1, 0.25, 1]
    assert read(head + "s,k,1,4\ns,k,0.5,4\n" * 5).score[:2].tolist() == [1, 0.5], "already shares"
    with pytest.raises(LogError, match="--column 'maximum=Max Score'"):
        read(few := head + "s,k,1,4\ns,k,0.5,4\n")
    assert read(few, columns={"maximum": "Max Score"}).score.tolist() == [0.25, 0.125]


@pytest.mark.parametrize("last", ["Total,,2", ",,2", "Yhteensä,,2", "Class average,,0.67"])
@pytest.mark.parametrize("options", [{}, {"pass_mark": 0.5}])
def test_a_last_row_of_totals_is_named_as_one(read, last, options):
    with pytest.raises(LogError, match="line 5: this row is a total"):
        read(outcomes(1, 0, 1) + last, **options)


def test_as_it_is_minus_one_is_a_number_like_any(read):
    with pytest.raises(LogError, match=r"line 3: .*--right CODE --wrong CODE"):
        read(outcomes(1, -1, 0), as_is=True)
    assert read(outcomes(1, -1, 0), as_is=True, pass_mark=0.5).correct.tolist() == [1, 0, 0]
    assert read(outcomes(1, -1, 0), as_is=True, right=1, wrong=0).correct.tolist() == [1, 0]
