"""The method of refinement for tutors' logs, where students learn."""

from ckt_engine.refinement import StepMap
from ckt_engine.remap.first_attempts import first_attempts
from ckt_engine.remap.refitting import refined_model
from ckt_engine.remap.remapping import remap
from ckt_engine.remap.steps import mapping_of

__all__ = ["StepMap", "first_attempts", "mapping_of", "refined_model", "remap"]
