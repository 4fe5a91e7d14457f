"""The default MLM beside default CatBoost and LightGBM, on tables that anyone can load.

It needs no data folder. `small` trains on up to 1,200 rows, and `large` on up to 50,000.
With no section named, it runs both and draws the README's chart. `claims` compares what a model
says of its accuracy with what it achieves.
"""

import re
from pathlib import Path

import numpy as np
import r_tables
from common import geometric_mean, header, row, run
from tables import SEEDS, contestants, inside, trial

import minlearn

CHART = Path(__file__).parents[2] / "docs" / "accuracy.png"
SMALL_ROWS = 1200
LARGE_ROWS = 50_000
FEWEST_LARGE = 2400  # training rows; a table with fewer is only in the small comparison
TIMED = {
    SMALL_ROWS: "ames diamonds texas computers credit telco juice",
    LARGE_ROWS: "diamonds movies weather gss crashes",
}
SPEED_TARGETS = {SMALL_ROWS: 4, LARGE_ROWS: 7}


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
    timed = [lines[name][2:] for name in TIMED[most].split()]
    ours, catboost, lightgbm = geometric_mean(timed)
    slowest = min(lines, key=lambda name: lines[name][3] / lines[name][2])
    print(
        f"\nOn {TIMED[most]}, the MLM has {catboost / ours:.2f} of CatBoost's speed (the target is "
        f"{SPEED_TARGETS[most]}), and {lightgbm / ours:.2f} of LightGBM's. Its slowest beside "
        f"CatBoost is {slowest}, at {lines[slowest][3] / lines[slowest][2]:.2f}."
    )
    return {
        f"{label}, up to {most:,} rows": [lines[name][0] for name in names if name in lines]
        for label, names in (("Regression", r_tables.REGRESSION), ("Classes", r_tables.CLASSES))
    }


def draw(ratios):
    import matplotlib.pyplot as plt

    figure, ax = plt.subplots(figsize=(9, 2.6), layout="constrained")
    for place, values in enumerate(ratios.values()):
        mean = geometric_mean(values)
        ax.plot(values, np.full(len(values), place), "o", color="tab:blue", alpha=0.4)
        ax.plot(mean, place, "|", color="tab:red", markersize=16, markeredgewidth=3)
        ax.annotate(f"{mean:.2f}", (mean, place - 0.28), ha="center", color="tab:red")
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", ylim=(len(ratios) - 0.5, -0.8))
    ax.set_yticks(range(len(ratios)), list(ratios))
    ax.set_xticks(ticks := [0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.2], map(str, ticks))
    ax.set_xlabel("default MLM's test loss ÷ default CatBoost's (left of 1 is better)")
    ax.minorticks_off()
    figure.savefig(CHART, dpi=100)


def small():
    return compare(SMALL_ROWS)


def large():
    return compare(LARGE_ROWS, FEWEST_LARGE)


def claim(name, most, seed):
    """Return the loss that `summary` claims, the test loss, and what 90% covers."""
    X, y, X_test, y_test, classes = r_tables.split(name, most, seed)
    model = minlearn.MLMClassifier() if classes else minlearn.MLMRegressor()
    loss = trial(model, X, y, X_test, y_test, classes)[0]
    said = " ".join(model.summary().split()).partition("Held-out error")[2]
    claimed = float(re.search(r"(?:RMSE|log loss) ([^ ]+),", said)[1])
    if classes:
        sets = model.predict_set(X_test) & (model.classes_ == y_test[:, None])
        return claimed, loss, 100 * sets.any(axis=1).mean()
    return claimed**2, loss, inside(model, X_test, y_test).mean()


def claims():
    header("Tables", "Training rows", "Claimed loss ÷ test loss", "90% covers")
    for most, n_splits in ((250, 24), (SMALL_ROWS, 3)):  # small samples vary far more
        for label, names in (("Regression", r_tables.REGRESSION), ("Classes", r_tables.CLASSES)):
            found = [[claim(name, most, seed) for seed in range(n_splits)] for name in names]
            claimed, true, covered = np.mean(found, axis=1).T
            row(label, f"{most:,}", geometric_mean(claimed / true), covered.mean())


def both():
    draw(small() | large())


if __name__ == "__main__":
    run([both], [small, large, claims])
