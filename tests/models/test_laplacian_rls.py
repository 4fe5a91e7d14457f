import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import HEAVY, PLAIN, close, compiled, problem
from scipy.sparse import csr_matrix

from minlearn import LapRLSClassifier, LapRLSRegressor, RLSClassifier, RLSRegressor, datasets
from minlearn._kernel import graph

LINE = [[0], [1], [9], [10]]
GIVEN = {"gamma": 0.5, "alpha": 0.01, "graph_alpha": 0.7, "n_neighbors": 4, "graph_power": 2}


def few_labels(n_features=3):
    X, y = problem(n_features=n_features)
    return X, np.where(np.arange(30) % 3 == 0, y, np.nan)


@pytest.mark.parametrize("held_entries", [2**25, 100])
@pytest.mark.parametrize(
    ("power", "heat", "normalize", "intercept", "n_references", "d"),
    [(1, True, True, False, 30, 3), (2, False, False, True, 30, 12), (5, True, True, True, 20, 3)],
)
def test_minimises_the_objective(
    rng, monkeypatch, held_entries, power, heat, normalize, intercept, n_references, d
):
    monkeypatch.setattr(graph, "_HELD_ENTRIES", held_entries)
    (X, y), weights = few_labels(d), rng.uniform(0.5, 2, 30)
    model = LapRLSRegressor(**GIVEN | {"graph_power": power}, n_references=n_references)
    model.set_params(
        edge_weights="heat" if heat else "binary",
        normalize_graph=normalize,
        fit_intercept=intercept,
    )
    R = model.fit(X, y, weights).references_
    M = np.linalg.matrix_power(naive.laplacian(naive.neighbor_graph(X, 4, heat), normalize), power)
    Phi = naive.rbf(X, R, 0.5)
    Omega = 0.01 * naive.rbf(R, R, 0.5) + 0.7 * Phi.T @ M @ Phi
    coef, b = naive.penalized(Phi[::3], Omega, y[::3], 1, weights[::3], intercept)
    close(model.transduction_, Phi @ coef + b, 1e-7)
    close(model.predict(X + 0.3), naive.rbf(X + 0.3, R, 0.5) @ coef + b, 1e-7)


@compiled
def test_sorted_rows_of_low_rank_equal_the_dense_solve():
    X, y = datasets.make_two_moons(noise=0.15)
    known = np.arange(len(y)) % 131 == 0
    model = LapRLSRegressor(gamma=2, alpha=1e-4, graph_alpha=1, n_neighbors=10, graph_power=1)
    model.set_params(fit_intercept=False, n_references=1.0).fit(X, np.where(known, y, np.nan))
    K, L = naive.rbf(X, X, 2), naive.laplacian(naive.neighbor_graph(X, 10, True), True)
    coef = np.linalg.solve(
        known[:, None] * K + 1e-4 * np.eye(len(y)) + csr_matrix(L) @ K, known * y
    )
    close(model.transduction_, K @ coef, 1e-6)


def test_own_graph_and_precomputed_kernel():
    X, y = few_labels()
    model, W = LapRLSRegressor(**GIVEN, edge_weights="binary"), naive.neighbor_graph(X, 4, False)
    expected = model.fit(X, y).transduction_
    for given in (W, csr_matrix(W), np.triu(W)):
        close(model.fit(X, y, graph=given).transduction_, expected)
    close(
        model.set_params(kernel="precomputed").fit(naive.rbf(X, X, 0.5), y).transduction_, expected
    )


def test_leave_one_out_equals_refitting():
    X, y = few_labels()
    loo = LapRLSRegressor(**GIVEN | {"alpha": [0.01]}).fit(X, y).loo_predictions_
    hidden = (np.where(np.arange(30) == i, np.nan, y) for i in range(0, 30, 3))
    refits = np.array([LapRLSRegressor(**GIVEN).fit(X, labels).transduction_ for labels in hidden])
    close(loo[::3], refits[:, ::3].diagonal(), 1e-7)


def test_no_graph_is_rls():
    X, y = few_labels()
    close(
        LapRLSRegressor(graph_alpha=0).fit(X, y).predict(X),
        RLSRegressor().fit(X[::3], y[::3]).predict(X),
        1e-7,
    )


def test_one_edge():
    model = LapRLSRegressor(**PLAIN, graph_alpha=1, graph_power=1)
    close(
        model.fit([[0], [1]], [4, np.nan], graph=[[0, 1], [1, 0]]).transduction_, [28 / 15, 4 / 3]
    )


@pytest.mark.parametrize(
    ("y", "marker", "low", "high"),
    [
        (["lo", None, None, "hi"], "auto", "lo", "hi"),
        (["lo", np.nan, np.nan, "hi"], "auto", "lo", "hi"),
        (["lo", -1, -1, "hi"], "auto", "lo", "hi"),
        (pd.Series(["lo", pd.NA, pd.NA, "hi"], dtype="string"), "auto", "lo", "hi"),
        (pd.Categorical(["lo", None, None, "hi"]), None, "lo", "hi"),
        (pl.Series(["lo", None, None, "hi"]), "auto", "lo", "hi"),
        (pd.array([True, None, None, False]), "auto", True, False),
        (np.ma.array([3, 0, 0, 4], mask=[0, 1, 1, 0]), "auto", 3, 4),
        ([-1, np.nan, np.nan, 1], "auto", -1, 1),
        ([0, -1, -1, 1], "auto", 0, 1),
        ([-1, -1, 1, 1], "auto", -1, 1),
        (["lo", "?", None, "hi"], "?", "lo", "hi"),
        ([-1, 0, 0, 1], 0, -1, 1),
    ],
)
def test_markers(y, marker, low, high):
    model = LapRLSClassifier(unlabeled=marker).fit(LINE, y)
    assert model.transduction_.tolist() == [low, low, high, high]
    assert model.classes_.tolist() == sorted([low, high])
    assert model.score(LINE, y) == model.score(LINE[:2], y[:2]) == 1


def test_minus_one_can_be_a_class():
    assert LapRLSClassifier(unlabeled=None).fit(LINE, [0, -1, -1, 1]).classes_.tolist() == [
        -1,
        0,
        1,
    ]
    assert LapRLSClassifier().fit(LINE, [-2, -1, 1, 1]).classes_.tolist() == [-2, -1, 1]


def test_unreached_rows():
    X = np.array([0, 1, 2, 100, 101, 102, 500, 501, 502])[:, None]
    with pytest.warns(UserWarning, match="3 rows are unreached"):
        model = LapRLSClassifier(n_neighbors=2).fit(X, ["A", None, None, "B", *[None] * 5])
    assert "".join(model.transduction_[:6]) == "AAABBB"
    assert model.unreached_.tolist() == [False] * 6 + [True] * 3


@pytest.mark.parametrize("Model", [LapRLSRegressor, LapRLSClassifier])
def test_bad_input(Model):
    y = [0, np.nan, np.nan, 1]
    with pytest.raises(ValueError, match="no labelled row"):
        Model().fit(LINE, [np.nan] * 4)
    with pytest.raises(ValueError, match="negative weight -2 at row 0, column 1"):
        Model().fit(LINE, y, graph=-2 * np.eye(4, k=1))
    with pytest.raises(ValueError, match=r"graph has shape \(3, 3\)"):
        Model().fit(LINE, y, graph=np.eye(3))
    with pytest.raises(ValueError, match="alpha must be above 0"):
        Model(alpha=0).fit(LINE, y)


@compiled
def test_graph_helps_on_the_moons(rng):
    X, y = datasets.make_two_moons(noise=0.15)
    model = LapRLSClassifier().fit(X, np.where(rng.permutation(len(y)) < 25, y, -1))
    assert model.graph_alpha_ > 0
    assert np.mean(model.transduction_ == y) >= 0.979


@compiled
def test_graph_is_dropped_when_it_misleads(rng):
    X, y = problem(RLSClassifier, 300)
    shuffled = naive.neighbor_graph(rng.normal(size=(300, 2)), 10, False)
    model = LapRLSClassifier().fit(X, np.where(np.arange(300) < 60, y, -1), graph=shuffled)
    assert model.score(X, y) >= RLSClassifier().fit(X[:60], y[:60]).score(X, y) - 0.02


@compiled
@pytest.mark.parametrize(
    ("name", "bound"), [("g50c", 0.06), pytest.param("uspst", 0.12, marks=HEAVY)]
)
def test_published_splits(data, data_folder, name, bound):
    (X, y), errors = data(f"ssl/{name}"), []
    for labeled in np.load(data_folder / f"ssl/{name}_splits.npz")["labeled"]:
        known = np.isin(np.arange(len(y)), labeled)
        model = LapRLSClassifier().fit(X, np.where(known, y, np.nan))
        errors.append(np.mean(model.transduction_[~known] != y[~known]))
    assert np.mean(errors) <= bound
