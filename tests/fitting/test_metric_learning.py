import naive
import numpy as np
import pytest
from helpers import REGRESSORS, STREAMING, close, compiled, each, each_in_depth, problem, quick
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.preprocessing import StandardScaler

import minlearn as ml
from minlearn._auto.metric.asinh import with_asinh_copies
from minlearn._auto.metric.distance import LearnedDistance
from minlearn._auto.metric.leaves import Leaves
from minlearn._auto.metric.likelihood import (
    _CLASS_EVIDENCE,
    _SHARPNESS,
    Block,
    MetricParams,
    MetricPrior,
    MetricRows,
)
from minlearn._auto.metric.rotation import spline_gradients
from minlearn._data import encoding
from minlearn._data.sample import Sample
from minlearn._numerics.learned_sum import among


def error(model, X, y, n_train):
    return 1 - model.fit(X[:n_train], y[:n_train]).score(X[n_train:], y[n_train:])


def some_weights(rng, n_features):
    caps = np.where(np.arange(n_features) == 0, 1.4, np.inf)
    return MetricParams(
        np.vstack([rng.uniform(0.05, 0.5, (4, n_features)), caps]), rng.uniform(0.3, 1, 6)
    )


@given(n=st.integers(1, 40), k=st.sampled_from([1, 5, 257]), d=st.integers(1, 6))
def test_learned_distance_equals_its_formula(n, k, d):
    rng = np.random.default_rng(n)
    (X, Z), at = np.split(3 * rng.normal(size=(n + k, d)), [n]), some_weights(rng, d)
    kernel, coef = LearnedDistance(at.columns, at.scalars[:3]), rng.normal(size=(k, 2))
    expected = -naive.learned_distance(X, Z, at.columns, at.scalars[:3])
    close(kernel.matrix(X, Z), expected, 1e-12)
    close(kernel.expansion(Z, coef)(X), expected @ coef, 1e-10)
    close(np.tril(kernel.matrix(X, X, lower=True)), np.tril(kernel.matrix(X, X)), 1e-12)


@compiled
def test_the_narrow_tiles_of_a_wide_table_equal_the_formula(rng):
    Z = rng.normal(size=(70, 1001)) / 100
    at = some_weights(rng, 1001)
    expected = -naive.learned_distance(Z, Z, at.columns, at.scalars[:3])
    close(at.distance().matrix(Z, Z), expected, 1e-12)
    close(np.tril(among(Z, at.columns, at.scalars[:3])[0]), np.tril(expected), 1e-12)


@compiled
def test_threaded_learned_distance_equals_the_serial_one(rng):
    X, at = rng.normal(size=(2100, 5)), some_weights(rng, 5)
    kernel = LearnedDistance(at.columns, at.scalars[:3])
    close(kernel.matrix(X, X)[-40:], kernel.matrix(X[-40:], X), 1e-12)


@pytest.mark.parametrize("task", ["regression", "residuals", "classes", "multilabel"])
@pytest.mark.parametrize("groups", [None, np.arange(20) // 3])
def test_likelihood_and_its_slopes(rng, task, groups):
    (X, y), weights, center = problem(n_rows=20), rng.uniform(0.5, 2, 20), some_weights(rng, 3)
    X[1] = np.nextafter(X[0], 9)  # rows that coincide to rounding have no direction
    Y = {
        "regression": np.c_[y, y**2],
        "residuals": y[:, None],
        "classes": np.eye(3)[np.arange(20) % 3],
    }.get(task, 1.0 * (X > 0))
    block = Block(X, Y, weights, groups, task)
    prior = MetricPrior(center, np.array([0, 1, 1]), np.array([1, 0.5]), 0.6, 2.0)
    x = 0.1 * rng.normal(size=prior.size)
    value, slopes = block.cost(at := prior.weights(x))
    close(
        prior.pull_back(slopes),
        approx_fprime(x, lambda x: block.cost(prior.weights(x))[0], 1e-6),
        2e-3,
    )

    G = -naive.learned_distance(X, X, at.columns, at.scalars[:3])
    G += np.diag((at.alpha) / weights)
    G += 0 if groups is None else at.scalars[4] * (groups[:, None] == groups)
    twin = (
        naive.gaussian_cost(G, Y)
        if task == "regression"
        else naive.left_out_cost(G, Y, weights, at.scalars[5], task, _SHARPNESS, _CLASS_EVIDENCE)
    )
    close(value, twin, 1e-7)


@pytest.mark.parametrize("n_rows", [20, 200])
def test_leaves_deal_out_each_row_once_and_among_its_neighbours(rng, n_rows):
    Z = rng.random((n_rows, 3))
    index = np.arange(n_rows)
    rows = MetricRows(Z, index[:, None], np.ones(n_rows), None, "regression", index, 0)
    at = some_weights(rng, 3)
    at.columns[4] = np.inf
    at.columns[:4, 1:] = 0
    feed = Leaves(rows, 25, 50)
    dealt = [block.Y[:, 0] for _ in range(max(n_rows // 50, 1)) for block in feed(at)]
    assert sorted(np.hstack(dealt)) == list(index)
    ranks = Z[:, 0].argsort().argsort()
    assert all(np.ptp(ranks[leaf]) < 25 for leaf in dealt)


def test_a_leaf_has_rows_of_many_groups(rng):
    index, groups = np.arange(400), np.arange(20).repeat(20)
    Z = rng.random((20, 3))[groups] + 1e-3 * rng.random((400, 3))
    rows = MetricRows(Z, groups[:, None], np.ones(400), groups, "regression", index, 0)
    assert all(len(np.unique(leaf.Y)) > 12 for leaf in Leaves(rows, 50, 400)(some_weights(rng, 3)))


@pytest.mark.parametrize("n_plain", [3, 120])
def test_a_long_tail_is_warped_however_wide_the_table(rng, n_plain):
    X = np.c_[np.exp(2 * (logs := rng.normal(size=500))), rng.random((500, n_plain))]
    rows, kinds = Sample.unmerged(X, X[:, :1], np.ones(500)), np.full(1 + n_plain, "number")
    features = with_asinh_copies(encoding.encode(rows, kinds, "robust"), X)
    *copies, warp = features(X)[:, features.source == 0].T
    assert len(copies) == (n_plain == 3)
    assert np.count_nonzero(features.source) == n_plain
    assert np.corrcoef(warp, logs)[0, 1] > 0.9


def test_the_splines_gradients_equal_differences(rng):
    Z, coef = rng.normal(size=(9, 3)), rng.normal(size=(9, 2))
    expected = [(cdist(Z - h, Z) - cdist(Z + h, Z)) @ coef / 2e-6 for h in 1e-6 * np.eye(3)]
    close(spline_gradients(Z, cdist(Z, Z), coef), np.vstack(np.transpose(expected)), 1e-6)


def test_standard_is_unit_variance(rng):
    (X, y), weights = problem(), rng.uniform(0.5, 2, 30)
    Z = StandardScaler().fit_transform(X, sample_weight=weights)
    expected = quick(ml.RLSRegressor, scaling=None).fit(Z, y, weights).predict(Z)
    close(quick(ml.RLSRegressor).fit(X, y, weights).predict(X), expected)


def test_auto_keeps_a_geometry_that_was_given():
    X, y = problem()
    assert ml.RLSRegressor(gamma=1).fit(X, y).scaling_ is None
    assert ml.MLMRegressor(metric="cosine").fit(X, y).scaling_ is None
    with pytest.raises(ValueError, match="precomputed"):
        ml.RLSRegressor("precomputed", scaling="standard").fit(X @ X.T, y)


@compiled
def test_a_learned_metric_finds_the_feature(rng):
    X = rng.normal(size=(42, 3))
    X[:, 2] = np.exp(3 * X[:, 2])
    model = ml.MLMRegressor().fit(X, np.log(X[:, 2] + 0.1))
    assert model.scaling_ == "learned"
    assert model.feature_importances_[2] > 0.95
    close(model.references_, X)


@compiled
@each_in_depth(STREAMING)
def test_noise_columns_are_ignored(Model):
    X, y = problem(Model, 1300, 52)
    model = Model()
    assert error(model, X, y, 300) < 0.7 * error(Model(scaling="standard"), X, y, 300)
    assert model.scaling_ == "learned"
    assert model.feature_importances_[[0, -1]].sum() > 0.8


@compiled
@pytest.mark.parametrize("n_rows", [1200, 2600])
def test_a_ridge_that_no_single_column_shows(rng, n_rows):
    X = rng.normal(size=(n_rows + 1000, 4))
    y = np.sin(2 * X.sum(axis=1)) + 0.05 * rng.normal(size=len(X))
    assert error(ml.MLMRegressor(), X, y, n_rows) < 0.06


@compiled
def test_a_slanted_ridge_gets_a_full_metric(rng):
    X = rng.normal(size=(1400, 6))
    y = np.sin(X.sum(axis=1))
    assert error(ml.MLMRegressor(), X, y, 400) < 0.3 * error(
        ml.MLMRegressor(scaling="standard"), X, y, 400
    )


@pytest.mark.slow
def test_thousands_of_features():
    X, y = problem(n_rows=700, n_features=2000)
    assert error(ml.MLMRegressor(), X, y, 300) < 0.3


@compiled
@pytest.mark.parametrize("Model", [ml.MLMRegressor, ml.MLMClassifier])
def test_learning_does_no_harm_when_all_features_matter(rng, Model):
    errors = []
    for _ in range(4):
        X = rng.normal(size=(2300, 20))
        y = X.sum(axis=1) + 4 * rng.normal(size=len(X))
        y = y > 0 if Model is ml.MLMClassifier else y
        errors.append([error(Model(scaling=choice), X, y, 300) for choice in ("auto", "standard")])
    assert np.divide(*np.mean(errors, axis=0)) < 1.1


@compiled
@each(REGRESSORS)
def test_importances_are_shares_of_variance_for_a_plane(rng, Model):
    X = rng.uniform(size=(400, 3))
    close(Model().fit(X * [1, 1e3, 1e-3], X @ [1, 2, 0]).feature_importances_, [0.2, 0.8, 0], 0.04)


@compiled
def test_an_explicit_metric_stays_what_it_is():
    X, y = problem(n_rows=60)
    model = ml.MLMRegressor(metric="euclidean").fit(X, y)
    assert model.scaling_ == "learned"
    # Two rows are twice as far from a third as their midpoint is, which no bounded distance allows.
    step = 0.05 * np.eye(3)[0]
    near, far = model.kneighbors([X[0] + step / 2, X[0] + step], 1)[0][:, 0]
    close(far / near, 2, 1e-6)


@compiled
def test_verbose_says_what_was_chosen(capsys):
    X, y = problem(n_rows=100)
    ml.MLMRegressor(verbose=True).fit(X, np.exp(2 * y))
    said = capsys.readouterr().out
    for words in (
        "learned, with weights",
        "logarithm was fitted",
        "on 100 rows left out singly",
    ):
        assert words in said
