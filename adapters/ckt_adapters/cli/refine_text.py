"""The result of `ckt refine`, as text."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ckt_adapters.cli.output import skipped_rows, table
from ckt_engine.errors import counted
from ckt_engine.mapping import Ambiguity, Evidence, HeldOut, MapChange, Refinement, StepMap

KINDS = {
    "q": "the Q-matrix",
    "model": "the model",
    "datashop": "the DataShop import file",
    "proposals": "the proposals",
    "page": "the page",
}
_PROPOSALS_SHOWN, _ITEMS_SHOWN, _AMBIGUITIES_SHOWN = 50, 4, 8
_NOTHING_WRITTEN = (
    "Nothing was written. --out FILE makes every change but the leads, and with --accept NAME only "
    "those named. --proposals FILE writes a table in which to accept, decline and rename."
)


def refinement_text(result: Refinement, outputs: Mapping[str, str]) -> str:
    written = [f"Wrote {KINDS[kind]} to {path}." for kind, path in outputs.items()]
    parts = [
        result.summary + (f"\n{skipped_rows(result.skipped)}" if result.skipped else ""),
        *_proposals(result),
        _held_out(result.held_out) if result.held_out and result.recommended else "",
        _ambiguities(result.ambiguities),
        "\n".join(result.notes),
        "\n".join(written) or _NOTHING_WRITTEN,
    ]
    return "\n\n".join(filter(None, parts))


def _proposals(result: Refinement) -> Iterator[str]:
    groups: dict[str | MapChange, list[MapChange]] = defaultdict(list)
    for change in result.changes:
        groups[change.item or change].append(change)
    for changes in list(groups.values())[:_PROPOSALS_SHOWN]:
        lines = _regrouping(changes[0]) if changes[0].regroups else _edits(changes, result.original)
        yield "\n".join(line.rstrip().replace("\n", "\\n") for line in lines)
    if len(groups) > _PROPOSALS_SHOWN:
        yield f"{len(groups) - _PROPOSALS_SHOWN:,} more items change: see --proposals or --json."


def _edits(changes: Sequence[MapChange], given: StepMap) -> Iterator[str]:
    """One item's changes, as a diff."""
    edited = [change.kc for change in changes]
    width = min(max(map(len, edited)), 40)
    yield changes[0].item
    yield from (f"    {kc}" for kc in given.needs[given.step(changes[0].item)] if kc not in edited)
    for change in sorted(changes, key=lambda change: change.action == "add"):
        sign = "+" if change.action == "add" else "-"
        yield f"  {sign} {change.kc:{width}}  {_evidence(change.evidence)}"
        yield from (f"      {line}" for line in _sentences(change.evidence))


def _regrouping(change: MapChange) -> Iterator[str]:
    by = f" by {change.factor}" if change.factor else ""
    yield f"{change.label}{by}  {_evidence(change.evidence)}"
    yield from (f"  {line}" for line in _sentences(change.evidence))
    for side in change.sides:
        right = "" if side.success is None else f", {side.success:.0%} right"
        steps = counted(len(side.items), "step") if side.items else "the other steps"
        yield f"  > {side.kc}: {steps}{right}" if change.action == "split" else f"  > {side.kc}"
        if side.when is None:
            yield from (f"      {item}" for item in side.items[:_ITEMS_SHOWN])
            if rest := side.items[_ITEMS_SHOWN:]:
                yield f"      and {len(rest):,} more"
        elif side.when not in side.kc:
            yield f"      {side.when}"


def _ambiguities(edits: Sequence[Ambiguity]) -> str:
    if not edits:
        return ""
    rows = [
        [edit.item, edit.action, edit.kc, "no answers could" if edit.structural else "too close"]
        for edit in edits[:_AMBIGUITIES_SHOWN]
    ]
    rest = "\nThe rest are in --json." if len(edits) > len(rows) else ""
    return (
        f"The data cannot tell whether to make {counted(len(edits), 'edit')}, not proposed:\n"
        f"{table(['item', 'edit', 'KC', 'why not'], rows, 60)}{rest}"
    )


def _evidence(evidence: Evidence) -> str:
    parts = ["a lead, made only if you accept it"] if evidence.kind == "difficulty" else []
    if (confidence := evidence.confidence) is not None and not parts:
        parts.append("confidence " + (">99%" if confidence > 0.99 else f"{confidence:.0%}"))
    if evidence.held_out_gain is not None:
        parts.append(f"held-out gain {evidence.held_out_gain:+,.1f}")
    if evidence.transfer_gain is not None:
        parts.append(f"beyond difficulty {evidence.transfer_gain:+,.1f}")
    if evidence.votes:
        agreeing = [method for method, agrees in evidence.votes.items() if agrees]
        names = f" ({', '.join(agreeing)})" if agreeing else ""
        parts.append(f"votes {len(agreeing)} of {len(evidence.votes)}{names}")
    return ", ".join(parts)


def _sentences(evidence: Evidence) -> Iterator[str]:
    yield from filter(None, [evidence.reason])
    if evidence.practice_before is not None:
        yield (
            f"Until mastery, a student would give about {evidence.practice_after:,.1f} answers on "
            f"the steps concerned, in place of {evidence.practice_before:,.1f}."
        )


def _held_out(held_out: HeldOut) -> str:
    ends = held_out.interval
    interval = f" (95% interval {ends[0]:,.1f} to {ends[1]:,.1f})" if ends else ""
    how = "Cross-validated over {}" if held_out.cross_validated else "On {} kept from the search"
    return (
        f"{how.format(counted(held_out.students, 'student'))}, the changes raise "
        f"the log-likelihood of {held_out.log_likelihood:,.1f} by {held_out.gain:,.1f}{interval}."
    )
