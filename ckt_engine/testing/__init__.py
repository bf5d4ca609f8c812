"""The conformance kit: laws that a plug-in rule or selector must obey, as property tests.

    print(check(MyRule()))  # All at once, as `ckt check` does.

    @pytest.mark.parametrize("law", checks_for(MyRule()), ids=str)
    def test_my_rule(law):
        law(MyRule())

`ckt_engine.testing.strategies` has the Hypothesis strategies, for laws of your own.
"""

from ckt_engine.errors import needs_extra

with needs_extra("testing"):
    from ckt_engine.testing.kit import CHECKS, OPTIONAL_CHECKS, Report, check, checks_for
    from ckt_engine.testing.laws import BrokenLawError, Check, Result, Search

__all__ = [
    "CHECKS",
    "OPTIONAL_CHECKS",
    "BrokenLawError",
    "Check",
    "Report",
    "Result",
    "Search",
    "check",
    "checks_for",
]
