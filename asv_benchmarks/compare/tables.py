"""The default MLM beside default CatBoost and LightGBM, on tables as they come.

Name sections to run only those.
"""

import os
import subprocess
import sys
import time
import warnings

import catboost
import lightgbm
import numpy as np
import pandas as pd
from common import data_folder, geometric_mean, header, row, run, seconds
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import minlearn

warnings.simplefilter("ignore", UserWarning)
SEEDS = 0, 1  # each is a split of the rows
SMALL = {
    "Mixed, regression": "automobile bike cholesterol flights hotel_rates insurance "
    "lecture_ratings wages",
    "Numeric, regression": "airfoil california_housing concrete cpu_act elevators house8L kin40k "
    "kin8nm pol power_plant protein wine_quality_white",
    "Mixed, classes": "bank churn employee german_credit income sick soybean splice",
    "Numeric, classes": "letter magic phoneme segment spambase vehicle",
}
LARGE = {
    "Regression": "bike california_housing elevators flights hotel_rates house8L kin40k "
    "lecture_ratings pol power_plant protein",
    "Classes": "bank employee income letter magic",
}


def read(name):
    path = next(p for p in data_folder().rglob(f"{name}.csv.gz") if "tabarena" not in p.parts)
    table = pd.read_csv(path)
    return table.drop(columns="target"), table["target"].to_numpy(), "classification" in path.parts


def split(name, most=None, seed=0):
    """Train on two thirds of the rows, or `most`; test on up to 5,000 others."""
    X, y, classes = read(name)
    order = np.random.default_rng(seed).permutation(len(y))
    n_train = min(2 * len(y) // 3, most or len(y))
    train, test = order[:n_train], order[n_train : n_train + 5000]
    return X.iloc[train], y[train], X.iloc[test], y[test], classes


def text_columns(X):
    return [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]


def as_categories(X, like):
    levels = {name: pd.Index(like[name].dropna().unique()) for name in text_columns(like)}
    codes = {name: known.get_indexer(X[name]) for name, known in levels.items()}
    return X.assign(**{n: pd.Categorical.from_codes(c, levels[n]) for n, c in codes.items()})


def contestants(name, X, X_test, classes):
    """Yield each model with the tables in the form that it needs."""
    kind, text = "Classifier" if classes else "Regressor", text_columns(X)
    yield getattr(minlearn, "MLM" + kind)(), X, X_test
    # With many classes and many categories, CatBoost's default takes minutes.
    slow = {"one_hot_max_size": 10} if name in ("soybean", "splice") else {}
    quiet = {"verbose": 0, "allow_writing_files": False}
    model = getattr(catboost, "CatBoost" + kind)(cat_features=text, **quiet, **slow)
    yield model, *(A.fillna(dict.fromkeys(text, "missing")) for A in (X, X_test))
    yield getattr(lightgbm, "LGBM" + kind)(verbose=-1), *(as_categories(A, X) for A in (X, X_test))


def trial(model, X, y, X_test, y_test, classes):
    """Return the test loss (MSE or log loss), and the seconds to fit and predict."""
    time.sleep(0.2)  # for the last library's threads to stop spinning
    start = time.perf_counter()
    model.fit(X, y)
    guess = model.predict_proba(X_test) if classes else model.predict(X_test)
    took = time.perf_counter() - start
    if not classes:
        return float(np.mean((guess - y_test) ** 2)), took
    chances = np.sum(guess * (np.asarray(model.classes_) == y_test[:, None]), axis=1)
    return float(-np.log(chances.clip(1e-4)).mean()), took


def compare(families, most):
    X, y, _, _, _ = split("insurance")
    minlearn.MLMRegressor().fit(X, y)  # load the compiled loops
    losses = "CatBoost's loss", "MLM ÷ it", "LightGBM ÷ it"
    header("Set", "Rows", *losses, "MLM, s", "CatBoost, s", "LightGBM, s")
    for family, names in families.items():
        lines = []
        for name in names.split():
            runs = []
            for seed in SEEDS:
                X, y, X_test, y_test, classes = split(name, most, seed)
                models = contestants(name, X, X_test, classes)
                runs.append([trial(m, A, y, B, y_test, classes) for m, A, B in models])
            (ours, theirs, light), times = geometric_mean(runs).T
            lines.append([ours / theirs, light / theirs, *times])
            row(name, f"{len(y):,}", theirs, *lines[-1])
        row(f"**{family}**", "", "", *(f"**{mean:.3g}**" for mean in geometric_mean(lines)))


def small():
    compare(SMALL, 1200)


def large():
    compare(LARGE, None)


def conformalized_quantiles(X, y, X_test):
    """Quantile LightGBM, widened on a quarter of the rows (Romano, Patterson and Candès, 2019)."""
    X, X_test, n = as_categories(X, X), as_categories(X_test, X), 3 * len(y) // 4
    ends = [
        lightgbm.LGBMRegressor(objective="quantile", alpha=q, verbose=-1).fit(X[:n], y[:n])
        for q in (0.05, 0.95)
    ]
    misses = np.sort(np.maximum(ends[0].predict(X[n:]) - y[n:], y[n:] - ends[1].predict(X[n:])))
    margin = misses[int(np.ceil(0.9 * (len(misses) + 1))) - 1]
    return ends[0].predict(X_test) - margin, ends[1].predict(X_test) + margin


def interval_score(low, high, y):
    return np.mean(high - low + 20 * (np.maximum(low - y, 0) + np.maximum(y - high, 0)))


def inside(model, X, y, level=0.9):
    low, high = model.predict_interval(X, level)
    return 100.0 * ((low <= y) & (y <= high))


def intervals():
    header("Sets", "50% covers", "90%", "99%", "90%, worst fifth", "Interval score ÷ LightGBM's")
    families = [
        (f"{kind}, small", SMALL[f"{kind}, regression"], 1200) for kind in ("Mixed", "Numeric")
    ]
    for family, names, most in [*families, ("Large", LARGE["Regression"], None)]:
        lines, ratios = [], []
        for name in names.split():
            X, y, X_test, y_test, _ = split(name, most)
            model = minlearn.MLMRegressor().fit(X, y)
            covered = [inside(model, X_test, y_test, level) for level in (0.5, 0.9, 0.99)]
            fifths = np.array_split(covered[1][np.argsort(model.predict(X_test))], 5)
            lines.append([*np.mean(covered, axis=1), min(map(np.mean, fifths))])
            both = model.predict_interval(X_test), conformalized_quantiles(X, y, X_test)
            ratios.append(np.divide(*(interval_score(*ends, y_test) for ends in both)))
        row(family, *np.mean(lines, axis=0), geometric_mean(ratios))


def dependent_rows():
    errors = "MSE ÷ ridge's", "MSE ÷ the mean's"
    header("Four folds of whole subjects", "90% covers", "Without `groups`", *errors)
    for name in ("parkinsons", "wage_panel"):
        X, y, _ = read(name)
        groups, totals = X.pop("group").to_numpy(), 0
        filled = X.fillna(X.median())
        ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 6, 19)))
        for a, b in GroupKFold(4).split(X, y, groups):
            told, untold = (
                minlearn.MLMRegressor().fit(X.iloc[a], y[a], groups=g) for g in (groups[a], None)
            )
            guesses = (
                told.predict(X.iloc[b]),
                ridge.fit(filled.iloc[a], y[a]).predict(filled.iloc[b]),
                y[a].mean(),
            )
            covers = [inside(model, X.iloc[b], y[b]).sum() for model in (told, untold)]
            totals += np.array([*covers, *(np.sum((guess - y[b]) ** 2) for guess in guesses)])
        row(name, *totals[:2] / len(y), *totals[2] / totals[3:])


def one_row():
    header("One row", "MLM, ms", "`HistGradientBoosting`, ms")
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(1200, 80))).add_prefix("x")
    long = rng.normal(size=(30_000, 10))
    mixed = wide.assign(
        **{f"x{j}": pd.Categorical(rng.choice(list("abcde"), 1200)) for j in range(40, 80)}
    )
    for label, X in (
        ("An array; 1,200 rows × 10", long[:1200]),
        ("An array; 30,000 rows × 10", long),
        ("A frame of 80 numbers", wide),
        ("A frame of 40 numbers and 40 categories", mixed),
    ):
        first = np.asarray(X)[:, :3].astype(float)
        y = np.sin(3 * first[:, 0] * first[:, 1]) + first[:, 2] + 0.1 * rng.normal(size=len(X))
        models = minlearn.MLMRegressor().fit(X, y), HistGradientBoostingRegressor().fit(X, y)
        row(label, *(1000 * seconds(lambda m=m, x=X[:1]: m.predict(x), 1000) for m in models))


def two_at_once():
    code = (
        "import minlearn, tables; X, y, *_ = tables.split('hotel_rates', 1200)\n"
        "print(tables.seconds(lambda: minlearn.MLMRegressor().fit(X, y), 3))"
    )
    header("A default fit of 1,200 rows of hotel_rates", "Time, s")
    for label, count, threads in (
        ("Alone", 1, "2"),
        ("Alone, on one thread", 1, "1"),
        ("Two at once, each", 2, "2"),
    ):
        settings = {
            "NUMBA_NUM_THREADS": threads,
            "OPENBLAS_NUM_THREADS": threads,
            "PYTHONPATH": sys.path[0],
        }
        command = [sys.executable, "-c", code]
        jobs = [
            subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.PIPE)
            for _ in range(count)
        ]
        row(label, max(float(job.communicate()[0]) for job in jobs))


if __name__ == "__main__":
    run([small, large, intervals, dependent_rows, one_row, two_at_once])
