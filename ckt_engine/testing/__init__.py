"""The conformance kit: laws that a plug-in rule or selector must obey, as property tests.

    print(check(MyRule()))  # All at once, as `ckt check` does.

    @pytest.mark.parametrize("law", checks_for(MyRule()), ids=str)
    def test_my_rule(law):
        law(MyRule())

`ckt_engine.testing.strategies` has the Hypothesis strategies, for laws of your own.
"""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any

import attrs

from ckt_engine.declarations import plug_in_name
from ckt_engine.errors import InputError, RuleError, needs_extra, shown
from ckt_engine.progress import Progress, silent
from ckt_engine.rules import BUILT_IN_RULES, Rule
from ckt_engine.selection import Selector
from ckt_engine.selectors import BUILT_IN_SELECTORS
from ckt_engine.validation import identifiers

with needs_extra("testing"):
    from ckt_engine.testing.laws import BrokenLawError as BrokenLawError
    from ckt_engine.testing.laws import Check as Check
    from ckt_engine.testing.laws import Result as Result
    from ckt_engine.testing.laws import Search as Search
    from ckt_engine.testing.rule_laws import OPTIONAL_LAWS, RULE_LAWS
    from ckt_engine.testing.selector_laws import SELECTOR_LAWS

CHECKS: Mapping[str, Check] = MappingProxyType(RULE_LAWS | OPTIONAL_LAWS | SELECTOR_LAWS)
"""Every check, by name."""

OPTIONAL_CHECKS = tuple(OPTIONAL_LAWS)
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
        *(each for each in RULE_LAWS.values() if is_rule and each.binds(plug_in)),
        *(each for each in OPTIONAL_LAWS.values() if each.name in claimed),
        *(SELECTOR_LAWS.values() if is_selector else ()),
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
        for each in OPTIONAL_LAWS.values()
        if isinstance(plug_in, Rule) and each not in binding
    }
    name = plug_in_name(plug_in, {**BUILT_IN_RULES, **BUILT_IN_SELECTORS})
    return Report(name, tuple(results), unclaimed)
