"""What changes a state besides answers: a teacher's overrides, and KCs that were renamed."""

from collections.abc import Collection

from ckt_engine.model import Model
from ckt_engine.safeguards import held
from ckt_engine.state import Belief, Event, State


def assigned(model: Model, kc: str, belief: Belief, event: Event) -> Belief:
    """The belief after an assignment. Later answers carry on from it."""
    if event.known is None:
        known, proven = min(belief.known, model.prior(kc)), 0.0
    elif event.mastered:
        known, proven = max(belief.known, held(event.known, model.margin)), 1 - model.margin
    else:
        known = proven = held(event.known, model.margin)
    return belief._replace(known=known, proven=proven, vouched=proven)


def after_reset(model: Model, state: State, kcs: Collection[str]) -> State:
    """As if the student had never met these KCs, nor the problems that practise them."""
    gone = set(kcs)

    def untouched(problem: str) -> bool:
        return all(map(gone.isdisjoint, model.problems.get(problem, {}).values()))

    beliefs = {kc: belief for kc, belief in state.beliefs.items() if kc not in gone}
    return state._replace(
        beliefs=beliefs,
        served={problem: count for problem, count in state.served.items() if untouched(problem)},
        form={key: track for key, track in state.form.items() if beliefs and key not in gone},
    )


def carried_over(model: Model, state: State) -> State:
    """Another model's state under this one's names. A merged KC takes its best-tried part."""
    beliefs, form = dict(state.beliefs), dict(state.form)
    former = [kc for kc in model.renamed if kc in beliefs and kc not in model.renamed[kc]]
    for kc in sorted(former, key=lambda kc: -state.beliefs[kc].attempts):
        belief, track = beliefs.pop(kc), form.pop(kc, None)
        for successor in set(model.successors([kc])).difference(beliefs):
            beliefs[successor] = belief
            if track is not None:
                form[successor] = track
    return state._replace(beliefs=beliefs, form=form)
