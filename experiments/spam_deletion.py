"""Table 10.1: spam filters trained on public mail, and tested on users' inboxes."""

from typing import NamedTuple

import numpy as np
from jax import Array
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

import shiftlab as sl
from shiftlab.datasets import Labelled, has_spam_task_a, spam_task_a

Task = tuple[Labelled, list[Labelled]]

STAND_IN = (
    "The book's training file, ecml2006/task_a_labeled_train.tf, is in no data folder and could "
    "not be downloaded. This run trains on task A's public tuning emails and tests on its tuning "
    "inbox, with K and C tuned on task B, whose 15 inboxes belong to other users."
)


class Tasks(NamedTuple):
    tuning: Task
    reported: Task
    stand_in: str


def unit_binary(task: Task) -> Task:
    """Each email as the set of its words, scaled to length 1."""
    train, *inboxes = (
        Labelled(normalize((x > 0).astype(np.float32)), y) for x, y in (task[0], *task[1])
    )
    return train, inboxes


def load() -> Tasks:
    if has_spam_task_a(download=True):
        return Tasks(unit_binary(spam_task_a(tuning=True)), unit_binary(spam_task_a()), "")
    tuning, reported = sl.datasets.spam_inboxes(), spam_task_a(tuning=True)
    return Tasks(unit_binary(tuning), unit_binary(reported), STAND_IN)


def judge(model: sl.robust.RobustClassifier, inboxes: list[Labelled]) -> dict[str, float]:
    """Means over the inboxes."""
    scored = [(x @ np.asarray(model.coef), y) for x, y in inboxes]
    return {
        "accuracy": float(np.mean([np.mean((scores > 0) == (y > 0)) for scores, y in scored])),
        "AUC": float(np.mean([roc_auc_score(y, scores) for scores, y in scored])),
    }


def trial(key: Array, *, data: Tasks, k: list[int], c: list[float]) -> dict:
    (tuning, tuning_inboxes), (train, inboxes), _ = data
    found = {}
    for method, strengths in {"SVM": [0], "FDROP": k}.items():
        models = sl.robust.path(*tuning, k=strengths, c=c, intercept=False)
        aucs = [judge(model, tuning_inboxes)["AUC"] for model in models]
        best = sl.selection.combinations({"k": strengths, "c": c})[np.argmax(aucs)]
        model = sl.robust.fdrop(*train, intercept=False, **best)
        found[method] = judge(model, inboxes) | {"K": best["k"], "C": best["c"]}
    return found
