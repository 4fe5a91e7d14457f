"""Small problems and lists of estimators that many tests share."""

import math
import os
import subprocess
import sys
import textwrap
import tracemalloc

import numpy as np
import pytest

import minlearn as ml

REGRESSORS = [ml.MLMRegressor, ml.RLSRegressor, ml.KMeansRLSRegressor, ml.LapRLSRegressor]
CLASSIFIERS = [ml.MLMClassifier, ml.RLSClassifier, ml.KMeansRLSClassifier, ml.LapRLSClassifier]
SUPERVISED = REGRESSORS + CLASSIFIERS
STREAMING = REGRESSORS[:3] + CLASSIFIERS[:3]
ESTIMATORS = [*SUPERVISED, ml.KMeans]
CHECKERS = [ml.RLSRegressor, ml.KMeans]  # all the supervised models share the first one's checks

PAPER = {
    "references": "random",
    "output_references": "paired",
    "alpha": 0,
    "solver": "lm",
    "scaling": None,
}
PLAIN = {"gamma": math.log(2), "alpha": 1, "fit_intercept": False, "scaling": None}

compiled = pytest.mark.compiled
HEAVY = [pytest.mark.slow, pytest.mark.heavy]


def each(classes):
    return pytest.mark.parametrize("Model", classes, ids=lambda cls: cls.__name__)


def each_in_depth(classes):
    """As `each`, for a test of many default fits: the models that build on RLS count as slow."""
    slow = [pytest.param(M, marks=pytest.mark.slow) for M in classes if M.__name__[0] in "KL"]
    return each([M for M in classes if M.__name__[0] not in "KL"] + slow)


def problem(Model=ml.MLMRegressor, n_rows=30, n_features=3, seed=0):
    """Return a smooth, noisy problem: real targets, or three classes for a classifier."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    y = np.sin(X[:, 0]) + 0.5 * X[:, -1] + 0.1 * rng.normal(size=n_rows)
    return X, np.digitize(y, [-0.4, 0.4]) if Model in CLASSIFIERS else y


def easy(n_rows=200, seed=0):
    """Return a problem on which a clean fit scores R² 0.98."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, np.sin(X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=n_rows)


def houses(n_rows, seed=0):
    """Return a raw frame, with a category, a date and gaps; and prices."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"area": rng.uniform(30, 150, n_rows), "rooms": rng.integers(1, 6, n_rows)})
    X["town"] = rng.choice(["Ash", "Elm", "Oak"], n_rows)
    X["sold"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(1000, size=n_rows), "D")
    X["garden"] = np.where(rng.random(n_rows) < 0.2, np.nan, rng.uniform(0, 50, n_rows))
    y = X.area * (2 + 0.5 * (X.town == "Oak")) + 8 * X.rooms + X.garden.fillna(0)
    return X, y.to_numpy() + 8 * rng.normal(size=n_rows)


def coverage(model, X, y, level=0.9):
    low, high = model.predict_interval(X, level)
    return np.mean((low <= y) & (y <= high), axis=0)


def quick(Model, **settings):
    """Return an estimator that searches for nothing."""
    given = {"alpha": 0.1, "gamma": 0.5, "graph_alpha": 0.1, "n_neighbors": 5, "graph_power": 1}
    given |= {"scaling": "standard", "n_clusters": 6}
    return Model(**{k: v for k, v in given.items() if k in Model().get_params()} | settings)


def outputs(model, X):
    """Return the model's most finely graded output."""
    method = next(m for m in ("decision_function", "transform", "predict") if hasattr(model, m))
    return getattr(model, method)(X)


def close(actual, expected, tolerance=1e-9):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False)


def peak_bytes(job, warm=True):
    if warm:
        job()  # compiling allocates too
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def python(code, timeout=150, **environment):
    """Run code in a new process, and return what it prints."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
