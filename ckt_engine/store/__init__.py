"""Where students are kept, and what stands between an `Engine` and its `Store`.

protocol    What a store holds and must do. `memory` is the shortest store.
ledger      Reads and writes a student: load, trace, and commit unless another worker came first.
course      One course's students within a store, under their own ids.
curriculum  What a course's earlier models said that still holds: retired steps, renamed KCs.
verdicts    Traces records under that curriculum, and upholds the mastery that was on record.
erasure     The marks by which an erased answer is known again.
"""

from ckt_engine.store.memory import MemoryStore
from ckt_engine.store.protocol import Record, Snapshot, Store, Verdict, counted

__all__ = ["MemoryStore", "Record", "Snapshot", "Store", "Verdict", "counted"]
