"""What a rule declares beyond its two methods: parameters, memory, and what it reads."""

from collections.abc import Iterable, Mapping
from keyword import iskeyword
from typing import NamedTuple, Self

from ckt_engine.errors import InputError, RuleError, listed, shown
from ckt_engine.live import validation
from ckt_engine.model import PARAMETERS, Params
from ckt_engine.rules import KC, Parameter, Rule

READABLE = ("elapsed", "score")
_TAKEN = {"known", *PARAMETERS, *READABLE, "self", *dir(KC), *dir(Params)}


class Declared(NamedTuple):
    """A rule's declarations, checked. All are empty for a rule with only the two methods."""

    parameters: Mapping[str, Parameter]
    memory: Mapping[str, float]
    reads: frozenset[str]

    @classmethod
    def of(cls, rule: Rule) -> Self:
        try:
            parameters = validation.mapping(getattr(rule, "parameters", {}), "parameters")
            memory = validation.mapping(getattr(rule, "memory", {}), "memory")
            reads = validation.identifiers(getattr(rule, "reads", ()), "reads")
            _check_names([*parameters, *memory])
            if strays := sorted(set(reads).difference(READABLE)):
                raise InputError(f"it can read {listed(READABLE)}, but not {listed(strays)}")
            if bool(memory) != callable(getattr(rule, "remember", None)):
                raise InputError("memory and a remember method go together: give both, or neither")
            return cls(
                {name: _parameter(name, value) for name, value in parameters.items()},
                {name: validation.number(memory[name], f"memory {shown(name)}") for name in memory},
                frozenset(reads),
            )
        except InputError as error:
            raise RuleError(f"the rule {type(rule).__name__} is misdeclared: {error}") from None

    def values(self, params: Params) -> dict[str, float]:
        """The rule's own parameters for a KC: the model's, else where the rule starts them."""
        return {name: params.own.get(name, own.start) for name, own in self.parameters.items()}


def _check_names(names: Iterable[str]) -> None:
    taken = set(_TAKEN)
    for name in names:
        if not name.isidentifier() or iskeyword(name):
            raise InputError(f"{shown(name)} cannot be an attribute's name")
        if name in taken:
            raise InputError(f"the name {shown(name)} is taken: choose another")
        taken.add(name)


def _parameter(name: str, value: object) -> Parameter:
    what = f"parameter {shown(name)}"
    if not isinstance(value, Parameter):
        raise InputError(f"{what} must be a Parameter(start, low, high), not {shown(value)}")
    start, low, high = (validation.number(end, f"each number of {what}") for end in value)
    if not low <= start <= high:
        raise InputError(f"{what} needs low <= start <= high, not {value}")
    return Parameter(start, low, high)
