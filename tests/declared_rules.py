"""Rules that declare parameters, memory and what they read."""

# ruff: noqa: RUF012

import math

import numpy as np

from ckt_engine import Conjunctive, Parameter
from ckt_engine.numeric.arrays import logistic


class Counts:
    """Performance factors: it uses none of the usual parameters."""

    parameters = {
        "ease": Parameter(0.0, -5, 5),
        "gain": Parameter(0.1, 0, 2),
        "loss": Parameter(0.0, -2, 2),
    }
    memory = {"wins": 0.0, "fails": 0.0}

    def predict(self, kcs):
        return logistic(sum(kc.ease + kc.gain * kc.wins + kc.loss * kc.fails for kc in kcs))

    def remember(self, kcs, correct):
        return [{"wins": kc.wins + correct, "fails": kc.fails + (not correct)} for kc in kcs]

    def update(self, kcs, correct):
        memories = zip(kcs, self.remember(kcs, correct), strict=True)
        return [self.predict([kc.replace(**memory)]) for kc, memory in memories]


class Elo:
    """Its memory depends on its parameters, on the step's other KCs, and on the score."""

    parameters = {"ease": Parameter(0.0, -4, 4), "stride": Parameter(0.3, 0, 2)}
    memory = {"rating": 0.0}
    reads = ("score",)

    def predict(self, kcs):
        return logistic(sum(kc.ease + kc.rating for kc in kcs) / len(kcs))

    def remember(self, kcs, correct):
        expected = self.predict(kcs)
        return [{"rating": kc.rating + kc.stride * (kc.score - expected)} for kc in kcs]

    def update(self, kcs, correct):
        return [logistic(memory["rating"]) for memory in self.remember(kcs, correct)]


class Rusty(Conjunctive):
    """Students slip more after a break."""

    parameters = {"rust": Parameter(0.3, 0, 3)}
    reads = ("elapsed",)

    def predict(self, kcs):
        rested = math.prod(1 + np.exp(-kc.rust * kc.elapsed) for kc in kcs) / 2 ** len(kcs)
        return super().predict(kcs) * rested


DECLARED_RULES = [Counts(), Elo(), Rusty()]
