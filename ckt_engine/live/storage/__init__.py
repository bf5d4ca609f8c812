"""What stands between an `Engine` and its `Store`. Read the first five in this order.

ledger      Reads and writes a student: load, trace, and commit unless another worker came first.
course      The ledger's view of a store: one course's students, under their own ids.
curriculum  What a course's earlier models said that still holds: retired steps, renamed KCs.
tracing     The tracer under that record: records to events, and cached states brought up to date.
enrolment   Reads that record for the engine's model, and adds the model to it on its first write.

batch       Many answers or none, by a rehearsal on a ledger that keeps its writes to itself.
writing     How often a write is tried, and the logger.
versions    How the built-in stores number a student's versions.
erasure     The marks by which they know an erased answer again.
forking     The lock of the store in memory.
"""
