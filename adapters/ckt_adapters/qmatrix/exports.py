"""A mapping as a Q-matrix in CSV."""

from collections.abc import Iterator
from itertools import chain

from ckt_adapters.writers import csv_lines
from ckt_engine.errors import InputError
from ckt_engine.mapping import MAX_CELLS, StepMap


def q_csv(mapping: StepMap) -> Iterator[str]:
    """The lines of a Q-matrix that `read_q` reads back. A size that it would refuse is refused."""
    if len(mapping.needs) * (len(mapping.kcs) + 1) > MAX_CELLS:
        raise InputError(
            f"a Q-matrix of {len(mapping.needs):,} items and {len(mapping.kcs):,} KCs would have "
            f"over {MAX_CELLS:,} cells: write a model file, which lists only what each step needs"
        )
    needs = ((item, set(mapping.needs[step])) for item, step in mapping.steps.items())
    rows = ([item, *(int(kc in kcs) for kc in mapping.kcs)] for item, kcs in needs)
    return csv_lines(chain([["item", *mapping.kcs]], rows))
