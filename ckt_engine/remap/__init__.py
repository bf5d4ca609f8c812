"""The method of refinement for tutors' logs, where students learn. Read `remapping` first."""

from ckt_engine.remap.refitting import refined_model
from ckt_engine.remap.step_log import first_attempts, mapping_of

__all__ = ["first_attempts", "mapping_of", "refined_model"]
