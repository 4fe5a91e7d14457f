"""The default MLM beside default CatBoost and LightGBM, on tables that anyone can load.

It needs no data folder. `small` trains on up to 1,200 rows, and `large` on up to 50,000.
"""

import numpy as np
import r_tables
from common import geometric_mean, header, row, run
from tables import SEEDS, contestants, trial

import minlearn

SMALL_ROWS = 1200
LARGE_ROWS = 50_000
FEWEST_LARGE = 2400  # training rows; a table with fewer is only in the small comparison


def measure(name, most):
    """Return the training rows, CatBoost's loss, the two ratios to it, and the three times."""
    runs = []
    for seed in SEEDS:
        X, y, X_test, y_test, classes = r_tables.split(name, most, seed)
        models = contestants(name, X, X_test, classes)
        runs.append([trial(model, A, y, B, y_test, classes) for model, A, B in models])
    (ours, catboost, lightgbm), times = geometric_mean(runs).T
    return len(y), catboost, [ours / catboost, lightgbm / catboost, *times]


def compare(most, fewest=0):
    for name in ("computers", "credit"):  # load the compiled loops
        X, y, X_test, _, classes = r_tables.split(name, most, 0)
        Model = minlearn.MLMClassifier if classes else minlearn.MLMRegressor
        Model().fit(X, y).predict(X_test)
    losses = "CatBoost's loss", "MLM ÷ it", "LightGBM ÷ it"
    header("Table", "Rows", *losses, "MLM, s", "CatBoost, s", "LightGBM, s")
    lines = {}
    for name in r_tables.TABLES:
        if len(r_tables.split(name, most, 0)[1]) > fewest:
            n_rows, loss, lines[name] = measure(name, most)
            row(name, f"{n_rows:,}", loss, *lines[name])
    for label, names, average in (
        ("Regression, mean", r_tables.REGRESSION, geometric_mean),
        ("Classes, mean", r_tables.CLASSES, geometric_mean),
        ("All, mean", r_tables.TABLES, geometric_mean),
        ("All, median", r_tables.TABLES, lambda values: np.median(values, axis=0)),
    ):
        values = average([lines[name] for name in names if name in lines])
        row(f"**{label}**", "", "", *(f"**{value:.3g}**" for value in values))


def small():
    compare(SMALL_ROWS)


def large():
    compare(LARGE_ROWS, FEWEST_LARGE)


if __name__ == "__main__":
    run([small, large])
