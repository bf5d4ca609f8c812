"""The tree and the boosted tree of Xu and Desmarais (2016), which learn when to trust a refiner."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from ckt_engine.errors import InputError, needs_extra
from ckt_engine.qmatrix.alsc import Alsc
from ckt_engine.qmatrix.maxdiff import MaxDiff
from ckt_engine.qmatrix.minrss import MinRss
from ckt_engine.qmatrix.profiles import require_enumerable
from ckt_engine.qmatrix.protocol import Proposal, Refiner, Task
from ckt_engine.qmatrix.stickiness import Trials, training_set

CLASSICS: tuple[Refiner, ...] = (MinRss(), MaxDiff(), Alsc())
MAX_KCS = 10


@attrs.frozen(eq=False)
class TrainedEnsemble:
    """A refiner that can be used again on matrices of the shape and density it was trained for."""

    name: str
    inputs: Sequence[Refiner]
    classifier: Any

    def propose(self, task: Task) -> Proposal:
        def every_flip() -> Iterator[int]:
            for flip in range(task.cells.size):
                yield flip
                task.progress("measuring stickiness", flip + 1, task.cells.size)

        features = Trials(self.inputs, task.answers, task.seed).features(task.cells, every_flip())
        wrong = self.classifier.predict_proba(features)[:, -1].reshape(task.cells.shape)
        cells = task.cells ^ ((wrong > 0.5) & ~task.locked)
        needed = np.where(task.locked, -1, np.where(task.cells, 1 - wrong, wrong))
        empty = task.repairable(cells)
        cells[empty, needed[empty].argmax(axis=1)] = True
        return Proposal(cells)


@attrs.frozen
class Tree:
    """A pruned CART tree over the votes of the `inputs`, which may be any refiners."""

    name: ClassVar[str] = "tree"
    inputs: Sequence[Refiner] = CLASSICS
    permutations: int = 240
    """The number of simulated matrices that it learns from."""

    def propose(self, task: Task) -> Proposal:
        return self.train(task).propose(task)

    def train(self, task: Task) -> TrainedEnsemble:
        """Learn from simulations alone: of the matrix they take the shape and rough density."""
        self._check(task)
        classifier = self._classifier(task.seed)
        features, wrong = training_set(
            self.inputs, task.cells, self.permutations, task.seed, task.progress
        )
        # The paper's F weighs the one wrong cell as much as all the right ones; so does training.
        weights = np.where(wrong, max(task.cells.size - 1, 1), 1)
        try:
            classifier.fit(features, wrong, weights)
        except ValueError as error:
            raise InputError(
                f"{self.name} could not learn to find a wrong cell in a matrix of shape "
                f"{task.cells.shape} from its inputs. Use the method 'auto'"
            ) from error
        return TrainedEnsemble(self.name, self.inputs, classifier)

    def _check(self, task: Task) -> None:
        if not self.inputs or self.permutations < 1:
            raise InputError(f"{self.name} needs at least one input and one permutation")
        require_enumerable(self.name, task.answers, task.cells)
        if task.cells.shape[1] > MAX_KCS:
            raise InputError(
                f"{task.cells.shape[1]} KCs are too many for {self.name}, which runs its inputs "
                f"thousands of times: it takes {MAX_KCS}. Use the method 'auto'"
            )

    def _classifier(self, seed: int) -> Any:
        with needs_extra("analysis"):
            from sklearn.tree import DecisionTreeClassifier
        # A split is pruned unless it removes 1% of the root's impurity, which is one half.
        return DecisionTreeClassifier(ccp_alpha=0.005, min_samples_leaf=7, random_state=seed)


@attrs.frozen
class Boosted(Tree):
    """AdaBoost over that tree."""

    name: ClassVar[str] = "boosted"
    rounds: int = 10

    def _classifier(self, seed: int) -> Any:
        with needs_extra("analysis"):
            from sklearn.ensemble import AdaBoostClassifier
        tree = super()._classifier(seed)
        return AdaBoostClassifier(tree, n_estimators=self.rounds, random_state=seed)
