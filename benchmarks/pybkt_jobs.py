"""pyBKT's side of the benchmarks, run by the Python of its own environment."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyBKT
from pyBKT.models import Model, Roster
from sklearn.metrics import roc_auc_score

from benchmarks.measure import seconds

UPDATES = 200
FEWEST_ANSWERS = 20


def in_memory(path: str) -> dict[str, float]:
    frame, model = _frame(path), _model(starts=1)
    found = {"fit": seconds(lambda: model.fit(data=frame), 1)}
    predictions = []
    found["predict"] = seconds(lambda: predictions.append(model.predict(data=frame)), 1)
    chance, correct = predictions[0]["correct_predictions"], predictions[0]["correct"]
    found["log_likelihood"] = float(np.log(np.where(correct, chance, 1 - chance)).sum())

    skills = list(frame["skill_name"].unique()[:25])
    roster = Roster(students=["ada"], skills=skills, model=model)
    answers = [(skills[at % len(skills)], int(at % 3 > 0)) for at in range(UPDATES)]

    def update() -> None:
        for skill, correct in answers:
            roster.update_state(skill, "ada", correct)

    return {**found, "update": seconds(update, 350) / UPDATES}


def script(path: str) -> dict[str, float]:
    """Read, fit and score, as a user would, with one start."""
    frame, model = _frame(path), _model(starts=1)
    model.fit(data=frame)
    return {"auc": float(model.evaluate(data=frame, metric="auc"))}


def held_out(train: str, test: str, variant: str) -> dict[str, float]:
    """Each combination of KCs is one skill. It predicts .5 for one that it has not seen.

    `multigs` has a guess and slip for each problem, and cannot score a problem that is new to a
    skill. Those are pooled with the rare ones, as one more class.
    """
    frame, held, options = _frame(train), _frame(test), {}
    model = _model(starts=5 if variant == "plain" else 1)
    if variant == "multigs":
        _classify(frame, held)
        options = {"multigs": "class"}
    taken = seconds(lambda: model.fit(data=frame, **options), 1)
    # pyBKT needs every class in what it predicts, so the training students come along.
    both = pd.concat([frame.assign(held=False), held.assign(held=True)], ignore_index=True)
    scored = model.predict(data=both).query("held")
    auc = roc_auc_score(scored["correct"], scored["correct_predictions"].fillna(0.5))
    return {"fit": taken, "auc": float(auc)}


def _classify(train: Any, test: Any) -> None:
    """Give each row a `class` that its skill has in training: its problem, if that is common."""
    keys = ["skill_name", "problem"]
    counts = train.groupby(keys).size()
    common = counts.index[counts >= FEWEST_ANSWERS]
    for frame in train, test:
        own = frame.set_index(keys).index.isin(common)
        frame["class"] = np.where(own, frame["problem"].astype(str), "rest")
    seen = test.set_index(["skill_name", "class"]).index.isin(
        train.set_index(["skill_name", "class"]).index
    )
    usual = train.groupby("skill_name")["class"].agg(lambda classes: classes.mode()[0])
    test.loc[~seen, "class"] = test["skill_name"].map(usual).fillna("rest")


def _model(starts: int) -> Any:
    if not list(Path(pyBKT.__path__[0]).rglob("E_step*.so")):
        sys.exit("this pyBKT is the pure-Python build, which would be an unfair peer")
    return Model(seed=0, num_fits=starts, parallel=False)


def _frame(path: str) -> Any:
    names = {"student": "user_id", "kcs": "skill_name", "view": "order_id"}
    frame = pd.read_csv(path, dtype={"kcs": str}).rename(columns=names).dropna()
    return frame.assign(correct=(frame["correct"] >= 0.5).astype(int))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
