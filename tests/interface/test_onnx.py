"""Graphs that onnxruntime runs, against the models that they came from."""

import numpy as np
import pandas as pd
import pytest
from helpers import PAPER, close, compiled, problem, quick

import minlearn as ml

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = [compiled, pytest.mark.filterwarnings("ignore::UserWarning")]


def shops(n_rows):
    """Return a panel with missing values, an ordered column and daily dates; and its scores."""
    rng = np.random.default_rng(0)
    day, shop = np.divmod(np.arange(n_rows), 4)
    day = day * (1500 * 4 // n_rows)
    X = pd.DataFrame({"day": np.datetime64("2018-01-01") + day, "shop": np.array([*"abcd"])[shop]})
    code = rng.integers(n_rows // 20, size=n_rows)
    a, b = rng.normal(size=(2, n_rows))
    X = X.assign(a=np.where(rng.random(n_rows) < 0.05, np.nan, a), b=b, till=code / 7)
    X["size"] = pd.Categorical.from_codes(rng.integers(3, size=n_rows), [*"SML"], ordered=True)
    score = day / 1000 * (shop - 1) + np.sin(4 * a) * np.sin(4 * b) + a * b / 4
    score += 0.3 * rng.normal(size=n_rows)[code] + 0.3 * np.sin(day / 58.1)
    return X, score + 0.05 * rng.normal(size=n_rows)


def odd_rows(X):
    """Return rows with later dates, new levels, and missing and far values among them."""
    new = X.iloc[:: len(X) // 60].reset_index(drop=True).astype({"size": object})
    new.loc[::2, "day"] += np.timedelta64(900, "D")
    new.loc[[5, 7], "day"] = pd.to_datetime(["1900", "2017"])
    new.loc[1::7, ["shop", "size"]] = "new"
    new.loc[2::9, ["shop", "size", "b", "day"]] = None
    new.loc[3::11, "b"] = 40.0
    return new.assign(a=new.a + 0.01)


def run(model, X, **options):
    graph = ml.to_onnx(model, training_rows=True, **options)
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())

    def fed(name):
        if not hasattr(X, "columns"):
            return X
        if X[name].dtype.kind == "M":
            return (X[name] - pd.Timestamp("1970")).dt.total_seconds().to_numpy()
        return (
            X[name].to_numpy() if X[name].dtype.kind == "f" else X[name].fillna("").to_numpy(object)
        )

    return session.run(None, {each.name: fed(each.name) for each in session.get_inputs()})


def assert_agrees(model, X, y):
    if hasattr(model, "classes_"):
        label, probabilities = run(model, X)
        close(probabilities, model.predict_proba(X), 1e-6)
        assert label.tolist() == model.predict(X).tolist()
    else:
        expected = model.predict(X), *model.predict_interval(X, 0.8)
        close(run(model, X, level=0.8) / np.std(y, axis=0), expected / np.std(y, axis=0), 1e-6)


TARGETS = {
    "real": lambda score: score,
    "tiny": lambda score: 1e-60 * score,
    "skewed": lambda score: np.exp(score),
    "counts": lambda score: np.random.default_rng(0).poisson(np.exp(score - 1)),
    "several": lambda score: np.c_[score, 50 + 9 * score**2],
    "two": lambda score: np.where(score > 0.5, "high", "low"),
    "three": lambda score: np.digitize(score, [0, 1]),
    "labels": lambda score: np.c_[score > 0, np.abs(score) > 1].astype(int),
}


@pytest.mark.parametrize(
    ("model", "target", "n_rows", "parts"),
    [
        (ml.MLMRegressor(), "real", 6000, ["Local fits", "Target encoding", "Series"]),
        (ml.MLMRegressor(), "skewed", 400, ["skewed", "Trend"]),
        (ml.MLMRegressor(), "tiny", 200, ["Trend"]),
        (ml.MLMRegressor(), "counts", 400, ["Poisson"]),
        (ml.MLMRegressor(), "several", 200, ["2 of 2"]),
        (ml.MLMRegressor(monotonic_cst={"b": 1}), "real", 200, ["Rules"]),
        *((ml.MLMClassifier(), target, 300, ["Effects"]) for target in ("two", "three", "labels")),
        (ml.MLMClassifier(interaction_cst="pairwise"), "three", 300, []),
        (ml.RLSRegressor(), "several", 200, ["Trend"]),
        (ml.KMeansRLSClassifier(20), "two", 300, []),
        (ml.LapRLSClassifier(), "three", 100, []),
    ],
)
def test_a_table_and_its_compact_model(model, target, n_rows, parts):
    X, score = shops(n_rows)
    y = TARGETS[target](score)
    summary = model.fit(X, y).summary()
    assert [part for part in parts if part not in summary] == []
    for each in (model, model.compact()):
        assert_agrees(each, odd_rows(X), y)


@pytest.mark.parametrize(
    "model",
    [
        *(ml.RLSRegressor(k, gamma=0.3, alpha=0.1) for k in ("laplacian", "matern32", "matern52")),
        *(
            ml.RLSRegressor(k, alpha=0.1, scaling="standard")
            for k in ("linear", "poly", "distance")
        ),
        *(ml.MLMRegressor(metric=m, scaling=None) for m in ("manhattan", "chebyshev", "cosine")),
        quick(ml.KMeansRLSRegressor),
        quick(ml.RLSClassifier),
    ],
    ids=repr,
)
def test_named_kernels_on_an_array(model):
    X, y = problem(type(model), 120)
    assert_agrees(model.fit(X[:80], y[:80]), X[80:], y)
    assert_agrees(model.calibrate(X[80:], y[80:]), X[80:], y)


def test_outliers_of_y_and_a_loaded_model(tmp_path):
    X, y = problem(n_rows=200)
    y[0] = 500
    ml.save(ml.MLMRegressor().fit(X, y), tmp_path / "model")
    assert_agrees(ml.load(tmp_path / "model"), X + 0.1, y)


def test_what_cannot_be_exported_is_named(rng):
    X, y = problem(n_rows=60)
    notes = [{"note": " ".join(rng.choice(["a", "big", "old", "red", "car"], 7))} for _ in y]
    for model, message in [
        (ml.MLMRegressor().fit(X, y), r"60 training rows.*compact"),
        (ml.MLMRegressor().fit(notes, y), r"free text.*'note'"),
        (ml.MLMRegressor(**PAPER).fit(X, y), "multilateration"),
        (ml.RLSRegressor(lambda A, B: A @ B.T).fit(X, y), "callable"),
        (ml.RLSRegressor("precomputed").fit(X @ X.T, y), "precomputed"),
        (quick(ml.KMeansRLSRegressor).fit(pd.DataFrame({"lower": y}), y), "named 'lower'"),
        (ml.MLMRegressor(), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            ml.to_onnx(model)
