"""The tree and the boosted tree of Xu and Desmarais (2016), which learn when to trust a refiner."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from ckt_engine.errors import InputError, needs_extra
from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.qmatrix.classics import Alsc, MaxDiff, MinRss
from ckt_engine.qmatrix.dina import Classes, require_enumerable, success_chance
from ckt_engine.qmatrix.plausibility import RowPrior
from ckt_engine.qmatrix.pooled import PooledDina, quick_likelihoods
from ckt_engine.qmatrix.refiner import Proposal, Refiner, Task, ask

CLASSICS: tuple[Refiner, ...] = (MinRss(), MaxDiff(), Alsc())
MAX_KCS = 10
_STUDENTS = 400
_FLIPS_PER_PERMUTATION = 4


@attrs.frozen(eq=False)
class TrainedEnsemble:
    """A refiner that can be used again on matrices of the shape and density it was trained for."""

    name: str
    inputs: Sequence[Refiner]
    classifier: Any

    def propose(self, task: Task) -> Proposal:
        trials, flips = Trials(self.inputs, task.answers, task.seed), range(task.cells.size)
        for flip in flips:  # The trials remember these runs.
            trials.votes(flipped(task.cells, flip))
            task.progress("measuring stickiness", flip + 1, len(flips))
        features = trials.features(task.cells, flips)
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
        features, wrong = _examples(self.inputs, task, self.permutations)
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


@attrs.define(eq=False)
class Trials:
    """Runs the refiners on one set of answers, once for each matrix."""

    refiners: Sequence[Refiner]
    answers: Floats
    seed: int
    _votes: dict[bytes, Floats] = attrs.field(factory=dict, init=False)

    def votes(self, cells: Flags) -> Floats:
        """Return cells (flattened) by refiners: 1 for an add, -1 for a drop, else 0."""
        key = cells.tobytes()
        if key not in self._votes:
            task = Task(self.answers, cells, seed=self.seed)
            proposed = np.column_stack([ask(each, task).cells.ravel() for each in self.refiners])
            self._votes[key] = proposed.astype(float) - cells.reshape(-1, 1)
        return self._votes[key]

    def stickiness(self, cells: Flags, flips: Iterable[int]) -> Floats:
        """Return cells by refiners: the share of other cells' flips after which it is changed."""
        changed, runs = np.zeros((cells.size, len(self.refiners))), np.zeros((cells.size, 1))
        for flip in flips:
            others = np.arange(cells.size)[:, None] != flip
            changed += others & (self.votes(flipped(cells, flip)) != 0)
            runs += others
        return changed / np.maximum(runs, 1)

    def features(self, cells: Flags, flips: Iterable[int]) -> Floats:
        """Return a row per cell."""
        items, kcs = np.indices(cells.shape).reshape(2, -1)
        margins = cells.sum(axis=1)[items], cells.sum(axis=0)[kcs]
        published = self.votes(cells), self.stickiness(cells, flips), *margins
        return np.column_stack([*published, cells.ravel(), self.gains(cells)])

    def gains(self, cells: Flags) -> Floats:
        """Return cells by the log odds for flipping each: by the answers, the matrix, and both."""
        items, kcs = cells.shape
        dina, prior = PooledDina.of(self.answers, kcs), RowPrior.of(items, kcs)
        now = dina.expect(Classes.of(cells), dina.fit(cells).weights)
        # For each item, its own row and then that row with each cell flipped.
        options = list(enumerate(cells[:, None] ^ np.eye(kcs + 1, kcs, -1, dtype=bool)))
        fits = np.array([quick_likelihoods(now, item, rows) for item, rows in options])
        priors = np.array([prior.log_chances(cells, item, rows) for item, rows in options])
        by_answers, by_matrix = ((each[:, 1:] - each[:, :1]).ravel() for each in (fits, priors))
        return np.column_stack([by_answers, by_matrix, by_answers + by_matrix])


def flipped(cells: Flags, position: int) -> Flags:
    """Return a copy with one cell flipped, counting along the rows."""
    return np.asarray(cells ^ (np.arange(cells.size) == position).reshape(cells.shape))


def kcs_per_item(cells: Flags) -> int:
    """The mean, rounded: with the shape, all that training takes from a matrix."""
    return max(round(cells.sum() / len(cells)), 1)


def _examples(refiners: Sequence[Refiner], task: Task, permutations: int) -> tuple[Floats, Flags]:
    """Return features of cells of simulated matrices, and whether each cell was made wrong.

    Each example's stickiness comes from its own perturbed matrix, as it must in use. It is taken
    over the sample of flips that makes the examples, so that they can share their runs.
    """
    random = np.random.default_rng(task.seed)
    features, wrong = [], []
    for done in range(permutations):
        density = kcs_per_item(task.cells) + random.uniform(-0.5, 0.5)
        truth = draw_matrix(len(task.cells), task.cells.shape[1], density, random)
        answers = WORLDS[done % len(WORLDS)].answers(truth, _STUDENTS, random)
        trials = Trials(refiners, answers, task.seed)
        sample = random.permutation(truth.size)[:_FLIPS_PER_PERMUTATION].tolist()
        for flip in sample:
            perturbed = flipped(truth, flip)
            features.append(trials.features(perturbed, (each for each in sample if each != flip)))
            wrong.append((perturbed != truth).ravel())
        task.progress("training on simulated matrices", done + 1, permutations)
    return np.vstack(features), np.concatenate(wrong)


@attrs.frozen
class World:
    """How the simulated students answer."""

    name: str
    uneven: bool = True
    correlated: bool = False
    prerequisites: bool = False
    partial_credit: bool = False
    general_ability: bool = False

    def answers(self, cells: Flags, students: int, random: np.random.Generator) -> Floats:
        items, kcs = cells.shape
        guess, slip = 0.2 + self.uneven * random.uniform(-0.15, 0.15, (2, items))
        ability = random.normal(size=(students, 1))
        ease = self.uneven * random.normal(0.4, 0.7, kcs) + self.correlated * 1.75 * ability
        has = random.logistic(size=(students, kcs)) < ease + self.prerequisites
        for kc in range(1, kcs if self.prerequisites else 0):
            has[:, kc] &= has[:, random.integers(kc)]
        share = has.astype(float) @ cells.T / cells.sum(axis=1)
        credit = self.partial_credit * random.uniform(0.2, 0.8, items)
        chance = success_chance(credit * share + (1 - credit) * (share == 1), guess, slip)
        lift = self.general_ability * ability * random.uniform(0.2, 1, items)
        log_odds = np.log(chance / (1 - chance)) + lift
        return np.asarray(random.logistic(size=chance.shape) < log_odds, dtype=float)


WORLDS = (
    World("DINA, even items, independent KCs", uneven=False),
    World("DINA, uneven items and KCs"),
    World("DINA, correlated KCs", correlated=True),
    World("DINA, KCs with prerequisites", prerequisites=True),
    World("not DINA: credit for some of the KCs", correlated=True, partial_credit=True),
    World("not DINA: general ability helps too", correlated=True, general_ability=True),
)


def draw_matrix(items: int, kcs: int, kcs_per_item: float, random: np.random.Generator) -> Flags:
    """Half are scattered evenly. The rest are as tests get written: some KCs are needed much more
    often than others, and items are made from a few templates, whose rows they share."""
    if random.random() < 0.5:
        return _scattered(items, np.zeros(kcs), kcs_per_item, random)
    templates = int(random.integers(min(kcs, items), max(items // 2, min(kcs, items)) + 1))
    rows = _scattered(templates, random.normal(size=kcs), kcs_per_item, random)
    return rows[np.r_[:templates, random.integers(templates, size=items - templates)]]


def _scattered(
    items: int, demand: Floats, kcs_per_item: float, random: np.random.Generator
) -> Flags:
    """Each item gets a KC, and each KC an item if there are enough. The rest go by demand."""
    kcs = len(demand)
    rank = random.gumbel(size=(items, kcs)) + demand
    first = np.r_[random.permutation(kcs), rank[kcs:].argmax(axis=1)][:items]
    rank[np.arange(items), first] = np.inf
    ones = np.clip(round(items * kcs_per_item), items, rank.size)
    return np.asarray(rank >= np.sort(rank, axis=None)[-ones])
