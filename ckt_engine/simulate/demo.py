"""A made-up curriculum on adding and subtracting fractions, with scaffolds that fade.

Each basic skill has drills. Guided problems walk through several skills, a step for each. In the
last problems the student must plan the work alone and give one answer. Planning is hard and never
occurs by itself, so a tracer that blames every KC of a failed step keeps returning to the drills.
"""

from ckt_engine.model import Model, Params

_DENOMINATOR = "find a common denominator"
_RENAME = "rename a fraction"
_ADD = "add like fractions"
_SUBTRACT = "subtract like fractions"
_SIMPLIFY = "simplify"
_MIXED = "convert a mixed number"
_PLAN = "plan the steps"

_KCS = {
    _DENOMINATOR: Params(prior=0.35, learn=0.22, guess=0.2, slip=0.06),
    _RENAME: Params(prior=0.45, learn=0.25, guess=0.18, slip=0.05),
    _ADD: Params(prior=0.65, learn=0.3, guess=0.25, slip=0.03),
    _SUBTRACT: Params(prior=0.55, learn=0.3, guess=0.25, slip=0.04),
    _SIMPLIFY: Params(prior=0.4, learn=0.2, guess=0.2, slip=0.06),
    _MIXED: Params(prior=0.3, learn=0.25, guess=0.15, slip=0.05),
    _PLAN: Params(prior=0.08, learn=0.12, guess=0.15, slip=0.06),
}

_PROBLEMS = {
    "drill: denominator for 1/4 and 1/6": {"answer": [_DENOMINATOR]},
    "drill: 2/3 = ?/12": {"answer": [_RENAME]},
    "drill: 2/7 + 3/7": {"answer": [_ADD]},
    "drill: 7/9 - 2/9": {"answer": [_SUBTRACT]},
    "drill: simplify 6/8": {"answer": [_SIMPLIFY]},
    "drill: 2 1/3 = ?/3": {"answer": [_MIXED]},
    "guided: 1/8 + 3/8": {"sum": [_ADD], "lowest terms": [_SIMPLIFY]},
    "guided: 1 1/5 - 3/5": {"improper fraction": [_MIXED], "difference": [_SUBTRACT]},
    "guided: 1/4 + 2/3": {"denominator": [_DENOMINATOR], "twelfths": [_RENAME], "sum": [_ADD]},
    "hinted: 3/4 - 1/3": {"rewrite": [_DENOMINATOR, _RENAME], "difference": [_SUBTRACT]},
    "hinted: 1/6 + 1/2": {"rewrite": [_DENOMINATOR, _RENAME], "answer": [_ADD, _SIMPLIFY]},
    "alone: 2/5 + 1/3": {"answer": [_PLAN, _DENOMINATOR, _RENAME, _ADD]},
    "alone: 4/5 - 1/2": {"answer": [_PLAN, _DENOMINATOR, _RENAME, _SUBTRACT]},
    "alone: 2 1/8 - 3/8": {"answer": [_PLAN, _MIXED, _SUBTRACT, _SIMPLIFY]},
    "alone: 1 1/6 + 1/4": {"answer": [_PLAN, _MIXED, _DENOMINATOR, _RENAME, _ADD]},
}


def demo_model() -> Model:
    """Seven KCs and fifteen problems. The parameters are invented, not fitted."""
    return Model(_KCS, _PROBLEMS)
