import numpy as np
import pytest
from helpers import REGRESSORS, STREAMING, close, compiled, each, problem, quick
from scipy.optimize import approx_fprime
from sklearn.preprocessing import StandardScaler

import minlearn as ml
from minlearn._fitting import metric


def error(model, X, y, n_train):
    return 1 - model.fit(X[:n_train], y[:n_train]).score(X[n_train:], y[n_train:])


def test_likelihood_slopes(rng):
    (X, y), weights = problem(n_rows=20), rng.uniform(0.5, 2, 20)

    def likelihood(x):
        return metric._likelihood(X * np.exp(x[1:]), np.c_[y, y**2], weights, np.exp(x[0]))

    _, slopes, alpha_slope = likelihood(np.zeros(4))
    close(np.r_[alpha_slope, slopes], approx_fprime(np.zeros(4), lambda x: likelihood(x)[0]), 1e-4)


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


def test_a_learned_metric_finds_the_feature(rng):
    X = rng.normal(size=(42, 3))
    X[:, 2] = np.exp(3 * X[:, 2])
    model = ml.MLMRegressor().fit(X, np.log(X[:, 2] + 0.1))
    assert model.scaling_ == "learned"
    assert model.feature_importances_[2] > 0.95
    close(model.references_, X)


@compiled
@each(STREAMING)
def test_noise_columns_are_ignored(Model):
    X, y = problem(Model, 1300, 52)
    model = Model()
    assert error(model, X, y, 300) < 0.7 * error(Model(scaling="standard"), X, y, 300)
    assert model.scaling_ == "learned"
    assert model.feature_importances_[[0, -1]].sum() > 0.8


@compiled
def test_a_slanted_ridge_gets_a_full_metric(rng):
    X = rng.normal(size=(1400, 6))
    y = np.sin(X.sum(axis=1))
    assert error(ml.MLMRegressor(), X, y, 400) < 0.3 * error(
        ml.MLMRegressor(scaling="standard"), X, y, 400
    )


@compiled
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
