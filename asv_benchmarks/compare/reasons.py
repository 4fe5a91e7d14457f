"""`explain` beside brute force and CatBoost's ShapValues, and the coverage of `predict_set`."""

import time

import catboost
import numpy as np
import pandas as pd
from common import geometric_mean, header, row, run
from tables import LARGE, SEEDS, SMALL, contestants, split, text_columns

import minlearn

EXPLAINED = {
    "concrete": None,
    "california_housing": None,
    "income": 1200,
    "elevators": None,
    "german_credit": None,
    "hotel_rates": 1200,
    "spambase": 1200,
    "splice": 1200,
}


def response(model, X):
    if not hasattr(model, "classes_"):
        return model.predict(X)[:, None]
    logs = np.log(model.predict_proba(X))
    return np.diff(logs) if logs.shape[1] == 2 else logs


def brute_force(model, X, new, n_rows=2400):
    """Walk to one new row from each of many training rows, in a random order of its own."""
    rng, d = np.random.default_rng(0), X.shape[1]
    both = pd.concat([X, new], ignore_index=True)
    starts, turns = np.resize(rng.permutation(len(X)), n_rows), rng.random((n_rows, d)).argsort(1)
    rows = np.where(turns[:, None] < np.arange(d + 1)[:, None], len(X), starts[:, None, None])
    walked = pd.DataFrame({c: both[c].to_numpy()[rows[:, :, j].ravel()] for j, c in enumerate(X)})
    steps = np.diff(response(model, walked).reshape(n_rows, d + 1, -1), axis=1)
    return np.take_along_axis(steps, turns[:, :, None], axis=1).mean(axis=0)


def explain():
    X, y, *_ = split("insurance")
    minlearn.MLMRegressor().fit(X, y).explain(X[:2])  # load the compiled loops
    header("Set", "Rows", "Columns", "Error, %", "MLM, s", "CatBoost, s", "Ratio")
    lines = []
    for name, most in EXPLAINED.items():
        X, y, X_test, _, classes = split(name, most)
        new = X_test.sample(500, replace=len(X_test) < 500, random_state=0)
        (model, _, _), (peer, A, B), _ = contestants(name, X, new, classes)
        peer.fit(A, y), model.fit(X, y), time.sleep(0.3)
        start = time.perf_counter()
        values = model.explain(new).values
        middle = time.perf_counter()
        peer.get_feature_importance(
            catboost.Pool(B, cat_features=text_columns(X)), type="ShapValues"
        )
        ours, theirs = middle - start, time.perf_counter() - middle
        truth = np.array([brute_force(model, X, new[i : i + 1]) for i in range(5)])
        error = (
            100 * np.linalg.norm(values[:5].reshape(truth.shape) - truth) / np.linalg.norm(truth)
        )
        lines.append([error, ours, theirs, ours / theirs])
        row(name, f"{len(y):,}", X.shape[1], *lines[-1])
    row("**Mean**", "", "", *(f"**{v:.3g}**" for v in geometric_mean(lines)))


def sets():
    small = f"{SMALL['Mixed, classes']} {SMALL['Numeric, classes']}".split()
    levels, lines = (80, 90, 95, 99), []
    for name, most in [*((n, 1200) for n in small), *((n, None) for n in LARGE["Classes"].split())]:
        runs = []
        for seed in SEEDS:
            X, y, X_test, y_test, _ = split(name, most, seed)
            model = minlearn.MLMClassifier().fit(X, y)
            true = model.classes_ == y_test[:, None]
            covers = (model.predict_set(X_test, level / 100)[true].mean() for level in levels)
            runs.append([model.score(X_test, y_test), *covers])
        lines.append(100 * np.mean(runs, axis=0))
    right, *covers = np.transpose(lines)
    header("Level, %", "Tables", "Mean coverage, %", "Least", "Greatest")
    for level, each in zip(levels, covers, strict=True):
        each = each[right < level]  # on the others, the likeliest class alone covers more
        row(level, len(each), each.mean(), each.min(), each.max())


if __name__ == "__main__":
    run([explain, sets])
