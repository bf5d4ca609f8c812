"""Damaged model files and states give our own errors, or something that the engine can use."""

import json
import random

import msgpack
import pytest

from ckt_engine import Engine, Model, Params
from ckt_engine.codec import (
    decode_state,
    encode_state,
    model_from_json,
    model_to_json,
    state_from_json,
    state_to_json,
)
from ckt_engine.errors import InputError, ModelError, StateError
from ckt_engine.model import Lesson
from ckt_engine.strict_json import MAX_JSON_DEPTH, parse_json

TRIES = 1500
USUAL = Params(0.3, 0.1, 0.2, 0.1)
MODEL = Model(
    {"a": USUAL},
    {"p": {"x": ["a"], "y": ["a", "b"]}},
    default=USUAL,
    lessons={"one": Lesson(("p",), {"a": 0.9})},
)
ODD_VALUES = [
    *(None, True, 0, 1, -1, 0.5, 1.0, 5e-324, 1e308, 2**63, float("nan"), float("inf")),
    *("", "a", "ab", "\0", [], [[]], [0.5, 0.5], ["a", "a"], {}, {"a": {}}, {"": 1}),
]
JSON_ONLY = [10**400, "\ud800", {"\ud800": 1}]


def traced():
    engine = Engine(MODEL)
    engine.observe("s", "p", "x", True, view="1")
    engine.observe("s", "p", "y", False)
    return engine


def damaged(rng, content):
    at = rng.randrange(len(content))
    patch = rng.choice([rng.randbytes(1), rng.randbytes(4), b"", b"9" * 5000, b"[\x91" * 2000])
    patch = rng.choice([patch, b"\xdd\xff\xff\xff\xff", content[at // 2 : at]])
    return content[:at] + patch + content[at + rng.choice([0, 1, len(patch), 10**6]) :]


def altered(rng, value, odd):
    """The value with one part, at any depth, replaced or removed."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice(odd)
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = altered(rng, value[key], odd)
    if rng.random() < 0.05:
        del value[key]
    return value


def variants(content, dump, load, odd):
    rng = random.Random(0)
    for _ in range(TRIES):
        yield damaged(rng, content)
        yield dump(altered(rng, load(content), odd))


def json_variants(text):
    return variants(text.encode(), json.dumps, json.loads, ODD_VALUES + JSON_ONLY)


def accepted(read, contents, error):
    found, refused = [], 0
    for content in contents:
        try:
            found.append(read(content))
        except error as refusal:
            refused += 0 < len(str(refusal).rpartition(":")[2].strip()) < 1000
    assert found
    assert refused == 2 * TRIES - len(found) > 0
    return found


def test_a_damaged_model_file_is_refused_or_usable():
    for model in accepted(model_from_json, json_variants(model_to_json(MODEL)), ModelError):
        assert model_from_json(model_to_json(model).encode()) == model
        engine = Engine(model.evolve(rule=None))
        for problem, steps in model.problems.items():
            for step in steps:
                assert all(
                    0 < k < 1 for k in engine.observe("s", problem, step, False).after.values()
                )


@pytest.mark.parametrize("form", ["msgpack", "json"])
def test_a_damaged_state_is_refused_or_usable(form):
    engine = traced()
    state = engine.state("s")
    if form == "json":
        states = accepted(state_from_json, json_variants(state_to_json(state)), StateError)
    else:
        packed = variants(encode_state(state), msgpack.packb, msgpack.unpackb, ODD_VALUES)
        states = accepted(decode_state, packed, StateError)
    for state in states:
        after, update = engine.tracer.step(state, "p", "y", True, view="1")
        assert all(0 < known < 1 for known in update.after.values())
        assert state_to_json(decode_state(encode_state(after))) == state_to_json(after)


def test_json_may_be_nested_up_to_the_limit():
    assert parse_json("[" * MAX_JSON_DEPTH + "]" * MAX_JSON_DEPTH)
    for depth in (MAX_JSON_DEPTH + 1, 100_000):
        with pytest.raises(InputError, match=f"the limit is {MAX_JSON_DEPTH} levels"):
            parse_json("[" * depth + "]" * depth)
