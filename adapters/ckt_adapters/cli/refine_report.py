"""The result of `ckt refine`, as records and as text."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from ckt_adapters.cli.output import skipped_rows, table
from ckt_adapters.cli.refine_outputs import KINDS
from ckt_engine.qmatrix import Change, Evidence
from ckt_engine.remap import HeldOut, Remapping

APPLIED = "apply"
"""The method of a result whose changes come from a file of proposals."""

_CHANGED_SHOWN = 50
_AMBIGUITIES_SHOWN = 8


@attrs.frozen
class Report:
    """What was proposed or applied, and the files written, by kind."""

    result: Remapping
    outputs: Mapping[str, str]

    @property
    def summary(self) -> str:
        result = self.result
        changed = len({change.item for change in result.changes})
        verb = "Applied" if result.method == APPLIED else f"The method {result.method} proposes"
        what = (
            f"{_count(len(result.changes), 'change')} to {changed:,} of"
            if changed
            else "no change to"
        )
        size = _count(len(result.original.needs), "item"), _count(len(result.original.kcs), "KC")
        basis = f", from {_count(result.steps, 'answer')} by {_count(result.students, 'student')}"
        return f"{verb} {what} {size[0]} with {size[1]}{basis if result.steps else ''}."

    def diff(self) -> list[dict[str, Any]]:
        """For each changed item, its KCs before and after."""
        original, refined = self.result.original, self.result.refined
        steps = {change.item: original.steps[change.item] for change in self.result.changes}
        return [
            {"item": item, "before": list(original.needs[step]), "after": list(refined.needs[step])}
            for item, step in steps.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "summary": self.summary,
            **self.result.to_dict(),
            "diff": self.diff(),
            "outputs": dict(self.outputs),
        }

    def text(self) -> str:
        result = self.result
        written = [f"Wrote {KINDS[kind]} to {path}." for kind, path in self.outputs.items()]
        parts = [
            self.summary + (f"\n{skipped_rows(result.skipped)}" if result.skipped else ""),
            *self._changes(),
            _held_out(result.held_out) if result.held_out and result.changes else "",
            self._ambiguities(),
            "\n".join(result.notes),
            "\n".join(written) or "Nothing was written: name a file with --out or --proposals.",
        ]
        return "\n\n".join(filter(None, parts))

    def _changes(self) -> Iterator[str]:
        by_item: dict[str, list[Change]] = defaultdict(list)
        for change in self.result.changes:
            by_item[change.item].append(change)
        for entry in self.diff()[:_CHANGED_SHOWN]:
            changes = by_item[entry["item"]]
            width = min(max(len(change.kc) for change in changes), 40)
            lines = [
                entry["item"],
                *(f"    {kc}" for kc in entry["before"] if kc in entry["after"]),
            ]
            for change in sorted(changes, key=lambda change: change.action == "add"):
                sign = "+" if change.action == "add" else "-"
                lines.append(f"  {sign} {change.kc:{width}}  {_evidence(change.evidence)}".rstrip())
            yield "\n".join(line.replace("\n", "\\n") for line in lines)
        if len(by_item) > _CHANGED_SHOWN:
            yield f"{len(by_item) - _CHANGED_SHOWN:,} more items change: see --proposals or --json."

    def _ambiguities(self) -> str:
        edits = self.result.ambiguities
        if not edits:
            return ""
        rows = [
            [
                edit.item,
                edit.action,
                edit.kc,
                "no answers could" if edit.structural else "too close",
            ]
            for edit in edits[:_AMBIGUITIES_SHOWN]
        ]
        rest = "\nThe rest are in --json." if len(edits) > len(rows) else ""
        return (
            f"The data cannot tell whether to make {_count(len(edits), 'edit')}, not proposed:\n"
            f"{table(['item', 'edit', 'KC', 'why not'], rows, 60)}{rest}"
        )


def _evidence(evidence: Evidence) -> str:
    parts = []
    if (confidence := evidence.confidence) is not None:
        parts.append("confidence " + (">99%" if confidence > 0.99 else f"{confidence:.0%}"))
    if evidence.held_out_gain is not None:
        parts.append(f"held-out gain {evidence.held_out_gain:+,.1f}")
    if evidence.votes:
        agreeing = [method for method, agrees in evidence.votes.items() if agrees]
        names = f" ({', '.join(agreeing)})" if agreeing else ""
        parts.append(f"votes {len(agreeing)} of {len(evidence.votes)}{names}")
    return ", ".join(parts)


def _held_out(held_out: HeldOut) -> str:
    ends = held_out.interval
    interval = f" (95% interval {ends[0]:,.1f} to {ends[1]:,.1f})" if ends else ""
    return (
        f"On {_count(held_out.students, 'student')} held out from the search, the changes raise "
        f"the log-likelihood of {held_out.log_likelihood:,.1f} by {held_out.gain:,.1f}{interval}."
    )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
