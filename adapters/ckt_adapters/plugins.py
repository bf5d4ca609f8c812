"""Rules, selectors and learners by name: a built-in, an installed entry point, or `module:Name`.

Loading a plug-in runs its code. Pass only names that the operator gave, never one from a model
file, a log or a request.
"""

import importlib
import inspect
import itertools
import operator
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import attrs

from ckt_engine.errors import InputError, shown
from ckt_engine.rules import BUILT_IN_RULES, Rule
from ckt_engine.selection import Selector
from ckt_engine.selectors import BUILT_IN_SELECTORS

if TYPE_CHECKING:
    from ckt_engine.simulate.learners import Kind


@attrs.frozen
class _Kind:
    noun: str
    methods: tuple[str, ...]
    built_ins: Mapping[str, object]

    def lacking(self, plug_in: object) -> list[str]:
        return [name for name in self.methods if not callable(getattr(plug_in, name, None))]


_RULE = _Kind("rule", ("predict", "update"), BUILT_IN_RULES)
_SELECTOR = _Kind("selector", ("score",), BUILT_IN_SELECTORS)
_CHECKED_METHODS = (*_RULE.methods, *_SELECTOR.methods, "remember", "explain")
_LEARNER_METHODS = ("knows", "attempt")


def load_rule(name: str) -> Rule:
    """The rule with this built-in name, `ckt_engine.rules` entry point or `module:Name`."""
    return cast(Rule, _load(name, _RULE))


def load_selector(name: str) -> Selector:
    """The selector with this built-in name, `ckt_engine.selectors` entry point or `module:Name`."""
    return cast(Selector, _load(name, _SELECTOR))


def load_plug_in(name: str) -> Rule | Selector:
    """The rule or the selector with this name."""
    return cast(Rule | Selector, _load(name, _RULE, _SELECTOR))


def load_learner(name: str) -> "Kind":
    """The learner with this built-in name, `ckt_engine.learners` entry point or `module:Name`."""
    from ckt_engine.simulate import LEARNERS  # It needs numpy, which a live tutor may do without.

    kind = _found(name, _Kind("learner", _LEARNER_METHODS, LEARNERS))
    with _running(f"the learner {shown(name)} must be a class that takes (truth, seed)"):
        inspect.signature(kind).bind("truth", "seed")
    return cast("Kind", kind)


def plug_in_fault(error: Exception) -> str | None:
    """What went wrong and where, if the error came out of a plug-in's method."""
    for (caller, _), (frame, line) in itertools.pairwise(traceback.walk_tb(error.__traceback__)):
        code = frame.f_code
        modules = (each.f_globals.get("__name__", "") for each in (caller, frame))
        from_engine, in_engine = (name.startswith("ckt_engine") for name in modules)
        if not from_engine or in_engine:
            continue
        place = f"{code.co_filename}, line {line}"
        fault = f"{place}: {code.co_qualname} raised {type(error).__name__}: {error}"
        if code.co_name in _CHECKED_METHODS:
            return f"{fault}; `ckt check` finds a small input that shows it"
        if code.co_name in (*_LEARNER_METHODS, "wait", "__init__"):
            return fault
    return None


def _load(name: str, *kinds: _Kind) -> Any:
    plug_in = _found(name, *kinds)
    if not isinstance(plug_in, type):
        return plug_in
    with _running(f"the class {shown(name)} needs arguments (so name an instance of it)"):
        inspect.signature(plug_in).bind()
    with _running(f"cannot create {shown(name)}"):
        return plug_in()


def _found(name: str, *kinds: _Kind) -> Any:
    for kind in kinds:
        if name in kind.built_ins:
            return kind.built_ins[name]
    plug_in = _imported(name if ":" in name else _registered(name, kinds))
    if all(kind.lacking(plug_in) for kind in kinds):
        faults = (f"not a {k.noun}: it has no {' or '.join(k.lacking(plug_in))}" for k in kinds)
        raise InputError(f"{shown(name)} is " + " method; and ".join(faults) + " method")
    return plug_in


def _registered(name: str, kinds: tuple[_Kind, ...]) -> str:
    """The `module:Name` that an installed package gives this name."""
    from importlib.metadata import entry_points  # It takes longer to import than the whole engine.

    points = [point for kind in kinds for point in entry_points(group=f"ckt_engine.{kind.noun}s")]
    targets = sorted({f"{p.module}:{p.attr or ''}" for p in points if p.name == name})
    if len(targets) == 1:
        return targets[0]
    if targets:
        raise InputError(f"{shown(name)} is ambiguous: write {' or '.join(targets)}")
    names = [*(name for kind in kinds for name in kind.built_ins), *(p.name for p in points)]
    raise InputError(
        f"unknown {' or '.join(kind.noun for kind in kinds)} {shown(name)}: "
        f"use {', '.join(names)}, or MODULE:NAME for your own"
    )


def _imported(target: str) -> object:
    module_name, _, attribute = target.partition(":")
    parts = [*module_name.split("."), *attribute.split(".")]
    if module_name.endswith(".py") or not all(p.replace("-", "_").isidentifier() for p in parts):
        raise InputError(
            f"{shown(target)} is not MODULE:NAME: for the class Mine in the file mine.py "
            "of the current folder, write mine:Mine"
        )
    with _running(f"cannot import {shown(module_name)}"), _current_folder_first():
        module = importlib.import_module(module_name)
    try:
        return operator.attrgetter(attribute)(module)
    except AttributeError:
        place = getattr(module, "__file__", None) or "built in"
        raise InputError(
            f"the module {shown(module_name)} ({place}) has no {shown(attribute)}"
        ) from None


@contextmanager
def _running(failure: str) -> Iterator[None]:
    """Someone else's code may raise anything, or exit."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InputError(f"{failure}: {type(error).__name__}: {error}") from error


@contextmanager
def _current_folder_first() -> Iterator[None]:
    """An installed command does not search the current folder, as `python -m` would."""
    folder = str(Path.cwd())
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(folder)
        if folder not in sys.path:
            sys.path.append(folder)  # For the plug-in's later imports; last, so it hides nothing.
