"""What a rule declares beyond its two methods, and what tells one rule from another."""

import hashlib
import inspect
import json
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from functools import cached_property, partial
from keyword import iskeyword
from typing import NamedTuple, Self

from ckt_engine import validation
from ckt_engine.calibration import Calibration
from ckt_engine.errors import InputError, ModelError, RuleError, listed, shown
from ckt_engine.model import PARAMETERS, Model, Params
from ckt_engine.rules import BUILT_IN_RULES, KC, Conjunctive, Parameter, Rule, Standard

READABLE = ("elapsed", "score")
_TAKEN = {"known", *PARAMETERS, *READABLE, "self", *dir(KC), *dir(Params)}
_MAX_SETTINGS_DEPTH = 8  # Also ends the walk through a rule that refers to itself.


class Declared(NamedTuple):
    """A rule's declarations, checked. A rule with only the two methods takes `arrays`."""

    parameters: Mapping[str, Parameter]
    memory: Mapping[str, float]
    reads: frozenset[str]
    arrays: bool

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
                validation.flag(getattr(rule, "arrays", True), "arrays"),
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


def rule_for(model: Model, rule: Rule | None = None) -> Rule:
    """The rule given, else the model's, else conjunctive. A model never causes an import."""
    name = model.rule or "conjunctive"
    if rule is None and name not in BUILT_IN_RULES:
        raise ModelError(
            f"the model was fitted under the rule {shown(name)}, which is not built in: "
            "pass that rule yourself",
            option="rule",
        )
    chosen = BUILT_IN_RULES[name]() if rule is None else _checked(rule)
    own = Declared.of(chosen).parameters
    # A model may be traced under other rules than its own, which pass over its parameters.
    if rule is None or (own and model.rule in (None, rule_name(chosen))):
        _check_spelling(model, chosen, own.keys())
    return chosen


def compared_rules(more: Iterable[Rule] = ()) -> dict[str, Rule]:
    """Standard, conjunctive and any others, by name."""
    rules: list[Rule] = [Standard(), Conjunctive(), *map(_checked, more)]
    return {rule_identity(rule): rule for rule in rules}


def calibration_for(model: Model, rule: Rule) -> Calibration | None:
    """The model's calibration layer, if it was fitted under this rule."""
    layer = model.calibration
    if layer is None or layer.rule == rule_identity(rule):
        return layer
    # A layer from a model file of format 1 or 2 names its rule by all its attributes.
    return (
        layer if layer.rule == f"{rule_name(rule)}({_spelled_by_name(_attributes(rule))})" else None
    )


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


def plug_in_name(plug_in: object, built_ins: Mapping[str, object]) -> str:
    names = (name for name, built_in in built_ins.items() if type(plug_in) is built_in)
    return next(names, _qualified(type(plug_in)))


def rule_name(rule: Rule) -> str:
    """A built-in rule's short name, or `module:Name`."""
    return plug_in_name(rule, BUILT_IN_RULES)


def rule_identity(rule: Rule) -> str:
    """The rule's name and its `settings`: by default, what it was made from."""
    declared = getattr(rule, "settings", None)
    settings = _spelled_by_name(declared if isinstance(declared, Mapping) else _made_from(rule))
    return rule_name(rule) + (f"({settings})" if settings else "")


def fingerprint(model: Model, rule: Rule) -> str:
    """A stamp of all that shapes a student's state: the whole model, and the rule."""
    parameters, memory, reads, _ = Declared.of(rule)
    content = model.to_dict() | {
        "rule": [rule_identity(rule), _spelled([parameters, memory, reads])]
    }
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]


def _check_spelling(model: Model, rule: Rule, declared: Set[str]) -> None:
    for kc, params in [*model.kcs.items(), ("default", model.default)]:
        if params and (strays := sorted(params.own.keys() - declared)):
            raise ModelError(
                f"KC {shown(kc)} has {listed(strays)}, which the rule {rule_name(rule)} does not "
                "declare: mend the spelling, or pass the rule that does",
                option="rule",
            )


def _checked(rule: Rule) -> Rule:
    if isinstance(rule, type) or not isinstance(rule, Rule):
        raise RuleError(
            f"{shown(rule)} is not a rule: pass an instance with predict and update methods, "
            "such as Conjunctive()"
        )
    return rule


def _qualified(named: object) -> str:
    return f"{getattr(named, '__module__', '')}:{getattr(named, '__qualname__', '')}"


def _made_from(instance: object) -> dict[str, object]:
    """The constructor's arguments, and what the methods of a class made in a function captured.

    Other attributes, such as counters and caches, count only if an argument is kept under a name
    that is not its own, since any of them may then hold it.
    """
    kind, found = type(instance), _attributes(instance)
    with suppress(KeyError, ValueError):  # ValueError: a built-in type has no signature.
        names = (a if a in found else f"_{a}" for a in inspect.signature(kind).parameters)
        found = {name: found[name] for name in names}
    for name in dir(kind):
        if not name.startswith("__") and (captured := _captured(getattr(kind, name, None))):
            found[name] = captured
    return found


def _captured(function: object) -> dict[str, object]:
    """What a function that was made within another took from it: its closure and its defaults."""
    if not inspect.isfunction(function) or "<" not in function.__qualname__:
        return {}
    arguments = inspect.signature(function).parameters.values()
    found = {each.name: each.default for each in arguments if each.default is not each.empty}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is still empty.
            if name != "__class__" and not inspect.ismodule(cell.cell_contents):
                found[name] = cell.cell_contents
    return found


def _attributes(instance: object) -> dict[str, object]:
    kind = type(instance)
    slots = (slot for base in kind.__mro__ for slot in getattr(base, "__slots__", ()))
    names = {*getattr(instance, "__dict__", ()), *slots, *getattr(kind, "_fields", ())}
    return {
        name: getattr(instance, name, None)
        for name in names - {"__weakref__", "__dict__"}
        if not isinstance(getattr(kind, name, None), cached_property)
    }


def _spelled_by_name(values: Mapping[str, object], depth: int = _MAX_SETTINGS_DEPTH) -> str:
    return ", ".join(f"{name}={_spelled(values[name], depth - 1)}" for name in sorted(values))


def _spelled(value: object, depth: int = _MAX_SETTINGS_DEPTH) -> str:
    """Like repr, but free of memory addresses and of the order of sets."""
    if depth <= 0:
        return "..."
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        value = [*value.items()]
    if isinstance(value, list | tuple | Set):
        parts = [_spelled(inner, depth - 1) for inner in value]
        return f"[{', '.join(sorted(parts) if isinstance(value, Set) else parts)}]"
    if isinstance(value, partial):
        return _spelled([value.func, value.args, value.keywords], depth)
    if hasattr(value, "__qualname__"):
        captured = _spelled_by_name(_captured(value), depth)
        return _qualified(value) + (f"({captured})" if captured else "")
    if " at 0x" in repr(value):
        return f"{_qualified(type(value))}({_spelled_by_name(_made_from(value), depth)})"
    return repr(value)
