"""Names and fingerprints of rules and models, the same in every process."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Set
from functools import cached_property, partial
from types import FunctionType, MethodType

from ckt_engine.errors import ModelError, RuleError, shown
from ckt_engine.live.calibration import Calibration
from ckt_engine.model import Model
from ckt_engine.rules import BUILT_IN_RULES, Conjunctive, Rule, Standard

_MAX_SETTINGS_DEPTH = 8  # Also ends the walk through a rule that refers to itself.


def rule_for(model: Model, rule: Rule | None = None) -> Rule:
    """The rule given, else the model's, else conjunctive. A model never causes an import."""
    if rule is None:
        name = model.rule or "conjunctive"
        if name not in BUILT_IN_RULES:
            raise ModelError(
                f"the model was fitted under the rule {shown(name)}, which is not built in: "
                "pass that rule yourself (rule= in Python, --rule in a command)"
            )
        return BUILT_IN_RULES[name]()
    return _checked(rule)


def compared_rules(more: Iterable[Rule] = ()) -> dict[str, Rule]:
    """Standard, conjunctive and any others, by name."""
    rules: list[Rule] = [Standard(), Conjunctive(), *map(_checked, more)]
    return {rule_identity(rule): rule for rule in rules}


def calibration_for(model: Model, rule: Rule) -> Calibration | None:
    """The model's calibration layer, if it was fitted under this rule."""
    layer = model.calibration
    return layer if layer and layer.rule == rule_identity(rule) else None


def plug_in_name(plug_in: object, built_ins: Mapping[str, object]) -> str:
    names = (name for name, built_in in built_ins.items() if type(plug_in) is built_in)
    return next(names, _qualified(type(plug_in)))


def rule_name(rule: Rule) -> str:
    """A built-in rule's short name, or `module:Name`."""
    return plug_in_name(rule, BUILT_IN_RULES)


def rule_identity(rule: Rule) -> str:
    """The rule's name and, where it has any, its settings: its instance attributes."""
    settings = _settings(rule, _MAX_SETTINGS_DEPTH)
    return rule_name(rule) + (f"({settings})" if settings else "")


def fingerprint(model: Model, rule: Rule) -> str:
    """A stamp of all that shapes a student's state. Thresholds and lessons only read it."""
    content = model.to_dict() | {"rule": rule_identity(rule), "threshold": None, "lessons": None}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]


def _checked(rule: Rule) -> Rule:
    if isinstance(rule, type) or not isinstance(rule, Rule):
        raise RuleError(
            f"{shown(rule)} is not a rule: pass an instance with predict and update methods, "
            "such as Conjunctive()"
        )
    return rule


def _qualified(named: object) -> str:
    return f"{getattr(named, '__module__', '')}:{getattr(named, '__qualname__', '')}"


def _settings(instance: object, depth: int) -> str:
    slots = (slot for kind in type(instance).__mro__ for slot in getattr(kind, "__slots__", ()))
    fields = getattr(instance, "_fields", ())
    names = {*getattr(instance, "__dict__", ()), *slots, *fields} - {"__weakref__", "__dict__"}
    names -= {n for n in names if isinstance(getattr(type(instance), n, None), cached_property)}
    return ", ".join(
        f"{name}={_spelled(getattr(instance, name, None), depth - 1)}" for name in sorted(names)
    )


def _spelled(value: object, depth: int) -> str:
    """Like repr, but free of memory addresses and of the order of sets."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if depth <= 0:
        return "..."
    if isinstance(value, Mapping):
        value = [*value.items()]
    if isinstance(value, list | tuple | Set):
        parts = [_spelled(inner, depth - 1) for inner in value]
        return f"[{', '.join(sorted(parts) if isinstance(value, Set) else parts)}]"
    if isinstance(value, partial):
        return _spelled([value.func, value.args, value.keywords], depth)
    if isinstance(value, MethodType):
        return _spelled([value.__func__, value.__self__], depth)
    if isinstance(value, FunctionType):  # Its name alone does not tell two closures apart.
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        numbers = [c for c in value.__code__.co_consts if isinstance(c, int | float)]
        return _qualified(value) + _spelled([captured, value.__defaults__, numbers], depth)
    if hasattr(value, "__qualname__"):
        return _qualified(value)
    if " at 0x" in repr(value):
        return f"{_qualified(type(value))}({_settings(value, depth)})"
    return repr(value)
