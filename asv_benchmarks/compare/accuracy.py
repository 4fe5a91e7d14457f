"""Accuracy beside the papers, and on awkward problems. Name sections to run only those."""

import warnings

import numpy as np
from common import data_folder, header, load, row, run, split, standardized
from scipy.stats import norm, qmc
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern
from sklearn.semi_supervised import LabelSpreading

import minlearn

SEEDS = range(3)
# The best mean MSE among the six methods of the MLM paper's Table 1.
TABLE_1 = {
    "breast_cancer": 1.1e3,
    "boston": 11.0,
    "servo": 0.48,
    "abalone": 4.5,
    "stocks": 0.41,
    "auto_price": 1e7,
}


def error(guess, y, classes):
    return float(np.mean(guess != y) if classes else np.mean((guess - y) ** 2))


def branin(U):
    a, b = 15 * U[:, 0] - 5, 15 * U[:, 1]
    bowl = (b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6) ** 2
    return bowl + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def regret(model, seed):
    """Minimise Branin's function by expected improvement, from 8 points and in 22 steps."""
    rng = np.random.default_rng(seed)
    U = qmc.LatinHypercube(2, seed=seed).random(8)
    for _ in range(22):
        options = rng.random((5000, 2))
        mean, std = model.fit(U, branin(U)).predict(options, return_std=True)
        z = (branin(U).min() - mean) / std.clip(1e-12)
        U = np.r_[U, options[[np.argmax(std * (z * norm.cdf(z) + norm.pdf(z)))]]]
    return branin(U).min() - 0.397887


def optimization():
    header("Branin, ten seeds", "Median regret")
    kernel = ConstantKernel() * Matern([0.3, 0.3], nu=2.5)
    process = GaussianProcessRegressor(kernel, alpha=1e-8, normalize_y=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for label, model in (
            ("`RLSRegressor()`", minlearn.RLSRegressor()),
            ("scikit-learn's Gaussian process, Matérn 5/2", process),
        ):
            row(label, np.median([regret(model, seed) for seed in range(10)]))


def table_1():
    header("MSE on the paper's splits", "`MLMRegressor()`", "The paper's best method")
    for name, best in TABLE_1.items():
        X, y = load(f"paper/{name}")
        splits = np.load(data_folder() / "paper" / f"{name}_splits.npz")
        errors = [
            error(minlearn.MLMRegressor().fit(X[train], y[train]).predict(X[test]), y[test], False)
            for train, test in zip(splits["train"], splits["test"], strict=True)
        ]
        row(name, float(np.mean(errors)), best)


def several_targets():
    header("MSE ÷ variance", "One model", "One for each target", "Ratio")
    for name in ("energy", "jura", "water_quality"):
        runs = []
        for seed in SEEDS:
            X, Y, X_test, Y_test = split(*load(f"regression/{name}"), seed)
            joint = minlearn.MLMRegressor().fit(X, Y).predict(X_test)
            apart = np.transpose([minlearn.MLMRegressor().fit(X, y).predict(X_test) for y in Y.T])
            runs.append(
                [np.mean((guess - Y_test) ** 2 / Y.var(axis=0)) for guess in (joint, apart)]
            )
        joint, apart = np.mean(runs, axis=0)
        row(name, joint, apart, joint / apart)


def hard_cases():
    """Problems on which learning a metric is most tempted by noise."""
    rng = np.random.default_rng(0)
    for n_rows in (200, 800):
        X = rng.normal(size=(n_rows + 3000, 20))
        noise = 4 * rng.normal(size=len(X))
        total, radius = X.sum(axis=1) + noise, (X**2).sum(axis=1) - 19.3 + noise
        yield f"sum of 20 features + noise, {n_rows} rows", X, total, False, n_rows
        yield f"radius of 20 features + noise, {n_rows} rows", X, radius, False, n_rows
        yield f"sign of that sum, {n_rows} rows", X, total > 0, True, n_rows
        yield f"sign of that radius, {n_rows} rows", X, radius > 0, True, n_rows
    for name in (
        "regression/concrete",
        "paper/boston",
        "classification/vehicle",
        "classification/sonar",
    ):
        X, y = load(name)
        X = np.c_[X, rng.normal(size=(len(X), 50))]
        yield f"{name.split('/')[1]} + 50 noise columns", X, y, name.startswith("class"), 1200
    X = rng.normal(size=(1200, 5000))
    yield "3 of 5,000 columns, 200 rows", X, np.sin(X[:, 0]) + X[:, 1] + 0.5 * X[:, 2], False, 200
    yield "none of 5,000 columns, 200 rows", X, rng.normal(size=1200), False, 200
    factors = rng.normal(size=(1200, 10))
    X = 3 * X + factors @ rng.normal(size=(10, 5000))
    y = np.sin(factors[:, 0]) + factors[:, 1]
    yield "10 factors in 5,000 columns, 200 rows", X, y, False, 200
    for name in ("classification/optdigits", "ssl/uspst"):
        yield f"{name.split('/')[1]} (images)", *load(name), True, 1200


def noise_columns():
    header("Problem", '`"auto"`', '`"standard"`', "Ratio")
    for name, X, y, classes, n_rows in hard_cases():
        Model, errors = minlearn.MLMClassifier if classes else minlearn.MLMRegressor, []
        for seed in SEEDS:
            A, b, X_test, y_test = split(X, y, seed, n_rows)
            models = (Model(scaling=choice).fit(A, b) for choice in ("auto", "standard"))
            errors.append([error(model.predict(X_test), y_test, classes) for model in models])
        auto, plain = np.mean(errors, axis=0)
        row(name, auto, plain, auto / plain)


def few_label_errors(X, y, labeled):
    few, hidden = np.full(len(y), -1), np.setdiff1d(np.arange(len(y)), labeled)
    few[labeled] = y[labeled]
    guesses = [
        minlearn.LapRLSClassifier().fit(X, few).transduction_,
        minlearn.RLSClassifier().fit(X[labeled], y[labeled]).predict(X),
        *(
            LabelSpreading("knn", n_neighbors=k, alpha=a, max_iter=1000).fit(X, few).transduction_
            for k in (5, 10, 50)
            for a in (0.2, 0.9)
        ),
    ]
    return [100 * error(guess[hidden], y[hidden], True) for guess in guesses]


def misleading(rng):
    """Problems whose clusters run across the classes."""
    X = rng.normal(size=(1000, 2)) * [3, 0.15] + np.outer(rng.integers(4, size=1000), [0, 2])
    yield "stripes across the boundary", X, X[:, 0] > 0
    X, centers = rng.normal(size=(1000, 10)), 4 * rng.normal(size=(6, 10))
    X[:, 1:] += centers[rng.integers(6, size=1000), 1:]
    yield "clusters in the idle features", X, X[:, 0] > 0
    X = minlearn.datasets.make_two_moons(noise=0.1, n_angles=56)[0]
    yield "moons cut down the middle", X, X[:, 0] > 0.8


def few_labels():
    others = "Labels-only RLS", "Best of six `LabelSpreading`"
    header("Error with 50 labels, %", "`LapRLSClassifier()`", *others)
    problems = []
    for name in ("g50c", "uspst"):
        X, y = load(f"ssl/{name}")
        splits = np.load(data_folder() / "ssl" / f"{name}_splits.npz")["labeled"]
        problems.append((name, X, np.unique(y, return_inverse=True)[1], splits))
    rng = np.random.default_rng(0)
    for name, X, y in misleading(rng):
        splits = [rng.choice(len(y), 50, replace=False) for _ in range(10)]
        problems.append((name, *standardized(X), y.astype(int), splits))
    for name, X, y, splits in problems:
        means = np.mean([few_label_errors(X, y, labeled) for labeled in splits], axis=0)
        row(name, means[0], means[1], means[2:].min())


if __name__ == "__main__":
    run([table_1, several_targets, noise_columns, optimization, few_labels])
