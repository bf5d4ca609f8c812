"""Which checks apply to a plug-in, and the report of running them all."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any

import attrs

from ckt_engine.declarations import plug_in_name
from ckt_engine.errors import InputError, RuleError, shown
from ckt_engine.progress import Progress, silent
from ckt_engine.rules import BUILT_IN_RULES, Rule
from ckt_engine.selection import Selector
from ckt_engine.selectors import BUILT_IN_SELECTORS
from ckt_engine.testing import history_laws, number_laws, rule_laws, selector_laws
from ckt_engine.testing.laws import Check, Result, Search
from ckt_engine.validation import identifiers

# Causes come before their symptoms: a rule that is not deterministic breaks every comparison.
_RULE_CHECKS = (
    rule_laws.deterministic,
    rule_laws.in_range,
    rule_laws.extremes,
    rule_laws.wide_steps,
    rule_laws.inputs_untouched,
    rule_laws.stateless,
    rule_laws.kc_order,
    rule_laws.right_beats_wrong,
    history_laws.reaches_mastery,
    history_laws.memory,
    history_laws.time,
    history_laws.partial_credit,
    number_laws.arrays,
    number_laws.gradients_agree,
)
_OPTIONAL = (rule_laws.standard_on_one_kc, rule_laws.exact_bayes, rule_laws.blames_less_known)
_SELECTOR_CHECKS = (
    selector_laws.scores,
    selector_laws.accepts,
    selector_laws.explains,
    selector_laws.inputs_untouched,
    selector_laws.deterministic,
    selector_laws.stateless,
    selector_laws.kc_order,
    selector_laws.same_in_every_process,
)

CHECKS: Mapping[str, Check] = MappingProxyType(
    {each.name: each for each in (*_RULE_CHECKS, *_OPTIONAL, *_SELECTOR_CHECKS)}
)
"""Every check, by name."""

OPTIONAL_CHECKS = tuple(each.name for each in _OPTIONAL)
"""The laws that bind a rule only if it claims them."""


@attrs.frozen
class Report:
    """What the kit found.

    Attributes:
        plug_in: The plug-in's name.
        results: One for each law that binds it.
        unclaimed: For each optional law that a rule does not claim, whether it holds anyway.
    """

    plug_in: str
    results: tuple[Result, ...]
    unclaimed: Mapping[str, bool]

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.status == "failed"]

    @property
    def passed(self) -> bool:
        return not self.failures

    def to_dict(self) -> dict[str, Any]:
        return {
            "plug_in": self.plug_in,
            "passed": self.passed,
            "checks": [attrs.asdict(result) for result in self.results],
            "unclaimed": dict(self.unclaimed),
        }

    def __str__(self) -> str:
        count = len(self.results)
        verdict = (
            f"passed all {count}" if self.passed else f"failed {len(self.failures)} of {count}"
        )
        lines = [f"{self.plug_in} {verdict} checks.", ""]
        lines += [f"  {result.status:8} {result.name}" for result in self.results]
        if any(result.status == "blocked" for result in self.results):
            lines += ["", "A blocked check cannot be finished until the failures are mended."]
        if self.unclaimed:
            lines += ["", "Optional laws, not claimed:"]
            for name, holds in self.unclaimed.items():
                lines.append(f"  {name} {'holds' if holds else 'does not hold'}")
        return "\n\n".join(["\n".join(lines), *map(str, self.failures)])


def checks_for(plug_in: object, claims: Iterable[str] = ()) -> list[Check]:
    """The checks that bind a rule or selector, with those in `claims` and in its own `claims`."""
    is_rule, is_selector = isinstance(plug_in, Rule), isinstance(plug_in, Selector)
    if isinstance(plug_in, type) or not (is_rule or is_selector):
        raise RuleError(
            f"{shown(plug_in)} cannot be checked: pass an instance of a rule, "
            "with predict and update methods, or of a selector, with a score method"
        )
    own = getattr(plug_in, "claims", ())
    claimed = {*identifiers(claims, "the claims"), *identifiers(own, "the plug-in's claims")}
    if claimed and not is_rule:
        raise InputError("only a rule can claim a law: the optional laws are about updates")
    for name in sorted(claimed - {*OPTIONAL_CHECKS}):
        raise InputError(f"{shown(name)} is no law to claim: use {', '.join(OPTIONAL_CHECKS)}")
    return [
        *(each for each in _RULE_CHECKS if is_rule and each.binds(plug_in)),
        *(each for each in _OPTIONAL if each.name in claimed),
        *(_SELECTOR_CHECKS if is_selector else ()),
    ]


def check(
    plug_in: object, claims: Iterable[str] = (), *, progress: Progress = silent, **search: Any
) -> Report:
    """Run every check that binds a rule or selector. `search` takes the fields of `Search`."""
    binding, settings = checks_for(plug_in, claims), Search(**search)
    results: list[Result] = []
    for each in binding:
        progress(f"checking {each.name}", len(results) + 1, len(binding))
        crashes = any(result.crashed for result in results)
        results.append(each.run(plug_in, settings, crashes=crashes))
    unclaimed = {
        each.name: each.run(plug_in, settings, shrink=False).status == "passed"
        for each in _OPTIONAL
        if isinstance(plug_in, Rule) and each not in binding
    }
    name = plug_in_name(plug_in, {**BUILT_IN_RULES, **BUILT_IN_SELECTORS})
    return Report(name, tuple(results), unclaimed)
