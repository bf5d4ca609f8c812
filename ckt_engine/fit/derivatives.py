"""Each step's local derivatives, from the rule's own code, and which parameters a rule uses."""

from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np

from ckt_engine.declarations import rule_name
from ckt_engine.errors import RuleError
from ckt_engine.numeric.arrays import Codes, Floats
from ckt_engine.numeric.autodiff import Row, Var, jacobian, value_of
from ckt_engine.replay.arrays import NOT_FOR_ARRAYS, ArrayRule
from ckt_engine.replay.forward import Trace
from ckt_engine.replay.plan import Block
from ckt_engine.rules import KC, Number


@attrs.frozen(eq=False)
class Local:
    """The derivatives of a block of nodes. They are linear in the width, since hubs stay apart.

    Rows are the prediction, each field's new value at each position, and the hubs. Columns are
    each field at each position, each fitted parameter at each position, and the hubs.
    """

    block: Block
    predicted: Floats
    rows: list[Row]
    fields: int
    inputs: int

    @classmethod
    def of(cls, trace: Trace, block: Block, fitted: Sequence[str]) -> Self:
        plan, names = trace.plan, [*trace.fields, *fitted]
        positions = [trace.inputs(plan.source[each], plan.kc[each]) for each in block.entries]
        for inputs in positions:
            inputs |= {name: Var(inputs[name]) for name in names}
        kcs = list(map(trace.record, block.entries, positions))
        predicted, new = _outputs(trace.rule, kcs, *plan.answer(block.nodes))
        leaves = [inputs[name] for name in names for inputs in positions]
        rows = jacobian([predicted, *(value for values in new for value in values)], leaves)
        chance = np.broadcast_to(value_of(predicted), len(block.nodes))
        return cls(block, chance, rows, len(trace.fields), len(names))

    @property
    def width(self) -> int:
        return len(self.block.entries)

    @property
    def hubs(self) -> int:
        return len(self.rows) - 1 - self.fields * self.width

    def slope(self, row: int, name: int, position: int) -> Number:
        """A row's derivative by one input, through any hubs."""
        column, first_hub = name * self.width + position, self.inputs * self.width
        total = self.rows[row].get(column, 0.0)
        for hub, inner in enumerate(self.rows[len(self.rows) - self.hubs :], first_hub):
            if hub in self.rows[row] and column in inner:
                total = total + self.rows[row][hub] * inner[column]
        return total

    def slots(self, trace: Trace, first_hub: int) -> tuple[dict[int, Codes], list[Codes]]:
        """In the flattened values, followed by the hubs: where each column that is no parameter
        is read, and where each row after the prediction is written."""
        plan, (nodes, entries), size = trace.plan, self.block, trace.values.shape[1]
        fields = range(0, self.fields * size, size)
        hubs = first_hub + np.arange(self.hubs * len(nodes)).reshape(-1, len(nodes))
        reads = dict(enumerate(field + each for field in fields for each in plan.source[entries]))
        writes = [field + plan.kc_count + each for field in fields for each in entries]
        return reads | dict(enumerate(hubs, self.inputs * self.width)), [*writes, *hubs]


def used_parameters(rule: ArrayRule) -> list[str]:
    """Those that the rule declares, and those of the usual ones that its predictions depend on."""
    if fault := rule.fault([1, 2, 3]):
        raise unfit(rule, fault)
    fields = ["known", *rule.declared.memory]
    needs: dict[str, set[str]] = {name: set() for name in ["", *fields]}
    for width in 1, 2, 3:
        kcs = [KC(**{name: Var(x) for name, x in vars(kc).items()}) for kc in rule.made_up(width)]
        names, leaves = zip(*(pair for kc in kcs for pair in vars(kc).items()), strict=True)
        for correct in True, False:
            predicted, new = _outputs(rule, kcs, correct, None)
            for name, values in zip(needs, [[predicted], *new], strict=True):
                needs[name] |= {names[at] for x in values for at in jacobian([x], leaves)[0]}
    used = needs[""]
    for _ in fields:
        used = used.union(*(needs[field] for field in used.intersection(fields)))
    usual = {"known": "prior", "learn": "learn", "guess": "guess", "slip": "slip"}
    return [*(name for field, name in usual.items() if field in used), *rule.declared.parameters]


def unfit(rule: ArrayRule, fault: str) -> RuleError:
    return RuleError(
        f"the rule {rule_name(rule.rule)} cannot be fitted, since it does not run on arrays "
        f"({fault}). Use arithmetic, sum, math.prod, ckt_engine.where and elementwise functions "
        "such as np.exp, in place of if, min, max and math.exp"
    )


def _outputs(
    rule: ArrayRule, kcs: list[KC], correct: bool, score: Number
) -> tuple[Number, list[list[Number]]]:
    try:
        return rule.predict(kcs), rule.outputs(kcs, correct, score)
    except NOT_FOR_ARRAYS as error:
        raise unfit(rule, str(error)) from error
