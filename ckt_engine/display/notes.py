"""Caveats that more than one result gives."""

from collections.abc import Iterator, Mapping

from ckt_engine.errors import shown
from ckt_engine.live.declarations import Declared
from ckt_engine.model import Model
from ckt_engine.rules import Rule


def unfitted_rules(model: Model, rules: Mapping[str, Rule]) -> Iterator[str]:
    """A sentence for each rule that declares parameters, none of which the model has."""
    given = {
        name for params in (*model.kcs.values(), model.default) if params for name in params.own
    }
    for name, rule in rules.items():
        own = Declared.of(rule).parameters
        if own and given.isdisjoint(own):
            yield (
                f"The model was not fitted under {shown(name)}, so that rule's own parameters "
                "stay at their starting values."
            )
