"""Out-of-fold AUC with shuffled labels, on a home's real features. Above chance would mean a leak.

python benchmarks/heads_shuffled.py HOME TASK FEATURE_SET [--shuffles N]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from heads import PLAIN, SEED, load
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from lungops.home import Home
from lungops.modeling.fitting import Fold
from lungops.modeling.heads import HEADS
from lungops.modeling.preparation import Inputs
from lungops.modeling.splits import stratified_folds
from lungops.stages.runner import open_night


def aucs(data):
    folds = stratified_folds(data.patients.tolist(), data.y.tolist(), 5, SEED)
    scores = {head: np.zeros(len(folds)) for head in PLAIN}
    for held_out in (folds == number for number in range(5)):
        fold = Fold(Inputs(data.x[~held_out]), data.take(~held_out), Inputs(data.x[held_out]))
        for head in PLAIN:
            _, scores[head][held_out] = fold.fit(head, HEADS[head].options)
    return {head: roc_auc_score(data.y, values) for head, values in scores.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("task", help="a classification task")
    parser.add_argument("feature_set")
    parser.add_argument("--shuffles", type=int, default=10)
    arguments = parser.parse_args()
    data = load(open_night(Home.find(arguments.home)), arguments.task, arguments.feature_set)
    rng = np.random.default_rng(SEED)
    with threadpool_limits(1):
        table = pd.DataFrame(aucs(replace(data, y=rng.permutation(data.y))) for _ in range(arguments.shuffles))
    print(table.agg(["mean", "std", "min", "max"]).round(3).to_string())


if __name__ == "__main__":
    main()
