import json
from pathlib import Path

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckt_engine import (
    Event,
    Model,
    Params,
    Tracer,
    decode_state,
    encode_state,
    model_from_json,
    state_from_json,
    state_to_json,
)
from ckt_engine.errors import StateError
from ckt_engine.testing import strategies
from tests.builders import PUBLISHED, USUAL, Tally

SAMPLES = Path(__file__).parents[1] / "samples"


@given(st.data())
def test_a_state_survives_both_encodings_exactly(data):
    model = data.draw(strategies.models())
    events = data.draw(strategies.histories(model))
    state = Tracer(model).rebuild(
        e._replace(view=data.draw(st.sampled_from([None, "é"]))) for e in events
    )
    assert decode_state(encode_state(state)) == state == state_from_json(state_to_json(state))


def test_a_saved_state_goes_by_name_under_a_model_with_a_new_kc():
    old = Tracer(Model({"fractions": Params(0.98, 0, 0, 0.1)}))
    saved = encode_state(old.rebuild([Event("p", "s", False, ("fractions",))]))
    value = old.mastery(decode_state(saved))["fractions"]
    new = Tracer(Model({"angles": USUAL, "fractions": USUAL}))
    assert new.mastery(decode_state(saved)) == {"angles": 0.3, "fractions": value}
    assert decode_state(saved).fingerprint != new.fingerprint


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 4}, "upgrade ckt-engine"),
        ({"beliefs": {"add": [1.5, 0.5]}}, "not a probability"),
        ({"served": {"p": -1}}, "whole number"),
        ({"form": {"add": [1.0]}}, "summaries"),
    ],
)
def test_a_newer_or_damaged_state_is_refused(change, cause):
    fields = json.loads(state_to_json(Tracer(PUBLISHED).start())) | change
    with pytest.raises(StateError, match=cause):
        state_from_json(json.dumps(fields))
    with pytest.raises(StateError, match=cause):
        decode_state(msgpack.packb(fields))


def test_the_frozen_states_of_format_1_open_whole_and_predict_as_they_did():
    text = (SAMPLES / "state-1.json").read_text()
    state = decode_state((SAMPLES / "state-1.msgpack").read_bytes())
    assert state == state_from_json(text)
    stored = json.loads(text)
    assert {kc: [it.known, it.proven] for kc, it in state.beliefs.items()} == stored["beliefs"]
    assert (state.served, state.servings) == (stored["served"], stored["servings"])
    assert state.beliefs["multiply"].attempts == 2
    tracer = Tracer(model_from_json((SAMPLES / "model-1.json").read_bytes()))
    retry = tracer.step(state, "3*4+5", "answer", True, view=1)[1]
    assert (retry.retry, retry.serving) == (True, 1)
    assert tracer.predict(state, "3*4+5", "answer") == pytest.approx(0.666898220)


def test_the_frozen_states_of_format_2_open_whole_and_still_know_their_retries():
    text = (SAMPLES / "state-2.json").read_text()
    state = decode_state((SAMPLES / "state-2.msgpack").read_bytes())
    assert state == state_from_json(text)
    stored = json.loads(text)
    assert {kc: list(it[:5]) for kc, it in state.beliefs.items()} == {
        kc: belief[:5] for kc, belief in stored["beliefs"].items()
    }
    assert (state.served, state.servings) == (stored["served"], stored["recent"]["servings"])
    tracer = Tracer(model_from_json((SAMPLES / "model-2.json").read_bytes()), Tally())
    assert tracer.mastered(state) == {"add"}
    assert state.beliefs["add"].vouched
    assert tracer.step(state, "4*8", "answer", True, view="é")[1].retry


def test_the_frozen_model_and_states_of_format_3_open_whole():
    text, written = (SAMPLES / "state-3.json").read_text(), (SAMPLES / "model-3.json").read_text()
    state, model = state_from_json(text), model_from_json(written)
    assert state == decode_state((SAMPLES / "state-3.msgpack").read_bytes())
    assert json.loads(state_to_json(state)) == json.loads(text)
    assert model.to_dict() == json.loads(written)
    standing = Tracer(model).progress(state)
    assert (standing["add"].mastered, standing["multiply"].stuck) == (True, True)
    assert Tracer(model).lessons(state) == {"products": "finished"}
