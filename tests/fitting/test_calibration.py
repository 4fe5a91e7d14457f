"""Intervals, quantiles and probabilities."""

import dask.array as da
import numpy as np
import pytest
import sklearn
from helpers import (
    CLASSIFIERS,
    PAPER,
    REGRESSORS,
    SUPERVISED,
    close,
    compiled,
    coverage,
    each,
    each_in_depth,
    problem,
    quick,
)
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import minlearn as ml
from minlearn._data.features import Features
from minlearn._kernel.kernels import named
from minlearn._model.basis import Basis
from minlearn._model.calibrator import log_softplus
from minlearn._model.tables import Knots
from minlearn._model.variance import GPVariance


def widths(model, X):
    low, high = model.predict_interval(X)
    return high - low


def test_variance_is_the_gaussian_processes():
    X, y = problem()
    variance = GPVariance(Basis(Features.of(np.arange(3)), named("rbf", 0.5), X), np.ones(30), 0.1)
    # A constant of large variance stands for the free intercept.
    process = GaussianProcessRegressor(kernels.RBF(1.0) + 1e4, alpha=0.1, optimizer=None)
    close(
        variance(X + 0.3), 0.1 + process.fit(X, y).predict(X + 0.3, return_std=True)[1] ** 2, 0.01
    )
    Z, groups = variance.basis.points, np.arange(30) // 10
    without = process.fit(Z[10:], y[10:]).predict(Z[:10], return_std=True)[1]
    close(variance(Z, groups, groups)[:10], 0.1 + without**2, 0.01)
    close(variance(Z, groups + 3, groups), variance(Z))  # no group has rows in the support


def test_log_softplus_holds_in_both_tails():
    values = np.linspace(-600, 600, 1201)
    close(log_softplus(values), np.log(np.logaddexp(0, values)), 1e-12)
    close(log_softplus(np.array([-1e6, 1e6])), [-1e6, np.log(1e6)])


def test_no_knots_differ_by_mere_rounding(rng):
    Z = np.sin(2 * np.pi / 7 * rng.integers(20_000, 21_000, size=(200, 1)))  # seven true values
    knots = Knots.of(Z, 0, False, 48)
    assert len(knots.values) == 7
    close(knots.positions(Z[:, 0] + 1e-15), knots.positions(Z[:, 0]), 1e-12)


def test_levels_that_cannot_be_met():
    model = quick(ml.MLMRegressor).fit(*problem())
    with pytest.warns(UserWarning, match="too few"):
        model.predict_interval([[0, 0, 0]], level=0.99)
    for bad in (0, 1, 90, np.nan, "0.9"):
        with pytest.raises(ValueError, match=r"level must be between 0 and 1"):
            model.predict_interval([[0, 0, 0]], level=bad)
        with pytest.raises(ValueError, match=r"quantiles must be between 0 and 1"):
            model.predict_quantiles([[0, 0, 0]], [0.5, bad])


@each(REGRESSORS)
@pytest.mark.parametrize("shape", [(), (1,), (2,)])
def test_one_model_gives_intervals_quantiles_and_deviations(Model, shape):
    X, y = problem(n_rows=60)
    model = quick(Model).fit(X, np.c_[y, y**2][:, : max(shape, default=1)].reshape(60, *shape))
    X = np.r_[X, 1e6 * X]
    Q, (mean, std) = (
        model.predict_quantiles(X, np.arange(1, 20) / 20),
        model.predict(X, return_std=True),
    )
    assert Q.shape == (120, *shape, 19)
    assert (np.diff(Q) >= 0).all()
    close(model.predict_interval(X, 0.8), [Q[..., 1], Q[..., 17]])
    close(mean, model.predict(X), 0)
    close(np.ptp((Q[..., 17] - mean) / std, axis=0), 0)
    lazy = da.from_array(X, (50, -1))
    for found, expected in zip(
        (model.predict_quantiles(lazy, 0.05), model.predict(lazy, True)[1]),
        (Q[..., :1], std),
        strict=True,
    ):
        assert isinstance(found, da.Array)
        close(found.compute(), expected)


@compiled
def test_return_std_passes_through_a_pipeline():
    X, y = problem(n_rows=2400)
    mean, std = (
        make_pipeline(StandardScaler(), ml.RLSRegressor())
        .fit(X[:400], y[:400])
        .predict(X[400:], return_std=True)
    )
    close(np.std((y[400:] - mean) / std), 1, 0.1)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(quick(ml.RLSRegressor).set_predict_request(return_std=True))
        assert len(routed.fit(X[:30], y[:30]).predict(X, return_std=True)) == 2


@compiled
@pytest.mark.parametrize(
    "model",
    [M() for M in REGRESSORS] + [ml.MLMRegressor(k, **PAPER) for k in (50, 400, 1.0)],
    ids=repr,
)
def test_intervals_cover_each_target(model):
    X, y = problem(n_rows=4500, n_features=5)
    Y = np.c_[y, 100 * (X[:, 1] + np.random.default_rng(1).standard_t(4, len(y)))]
    close(coverage(model.fit(X[:500], Y[:500]), X[500:], Y[500:]), 0.9, 0.05)


@compiled
def test_a_learned_metric_does_not_narrow_the_intervals():
    problems = (problem(n_rows=1150, n_features=40, seed=seed) for seed in range(6))
    shares = [
        coverage(ml.MLMRegressor().fit(X[:150], y[:150]), X[150:], y[150:]) for X, y in problems
    ]
    assert 0.88 <= np.mean(shares) <= 0.95


OTHERS = [ml.MLMRegressor(20), ml.MLMRegressor(metric="chebyshev"), ml.RLSRegressor("poly")]


@compiled
@pytest.mark.parametrize("model", [M() for M in REGRESSORS] + OTHERS, ids=repr)
def test_intervals_widen_away_from_the_data(model, rng):
    X = rng.random((50, 1))
    near, far = widths(model.fit(X, np.sin(5 * X[:, 0]) + 0.1 * rng.normal(size=50)), [[0.5], [50]])
    assert far > 3 * near


@compiled
def test_precomputed_intervals_widen_too(rng):
    X, y = problem(n_rows=80)
    model = ml.MLMRegressor(metric="precomputed").fit(cdist(X, X), y)
    near, far = widths(model, cdist([[0, 0, 0], [30, 0, 0]], X))
    assert far > 3 * near


@compiled
@each_in_depth(REGRESSORS)
def test_intervals_follow_the_noise(Model, rng):
    X = rng.random((6000, 2))
    y = np.sin(3 * X[:, 1]) + (0.1 + 0.9 * X[:, 0]) * rng.normal(size=6000)
    model = Model().fit(X[:800], y[:800])
    for end in (X[:, 0] < 0.2, X[:, 0] > 0.8):
        close(coverage(model, X[end], y[end]), 0.9, 0.06)


@compiled
def test_intervals_are_lopsided_for_skewed_noise(rng):
    X = rng.random((500, 1))
    model = ml.MLMRegressor().fit(X, X[:, 0] + rng.exponential(size=500) - 5)
    (low, high), mean = model.predict_interval(X), model.predict(X)
    assert np.mean(high - mean) > 1.5 * np.mean(mean - low)


@compiled
@each(CLASSIFIERS)
def test_confidence_matches_accuracy(Model):
    X, y = problem(Model, 4500)
    model = Model().fit(X[:500], y[:500])
    close(model.predict_proba(X[500:]).max(axis=1).mean(), model.score(X[500:], y[500:]), 0.025)
    close(model.loo_proba_.max(axis=1).mean(), np.mean(model.loo_predictions_ == y[:500]), 0.025)
    close(model.loo_proba_.argmax(axis=1), model.loo_predictions_)
    assert not hasattr(quick(Model).fit(X[:50], y[:50]), "loo_proba_")


@compiled
@each_in_depth(CLASSIFIERS)
def test_noise_gives_the_shares(Model, rng):
    shares = [0.75, 0.225, 0.025]
    model = Model().fit(rng.normal(size=(400, 3)), np.repeat([0, 1, 2], [300, 90, 10]))
    close(model.predict_proba(rng.normal(size=(2000, 3))).mean(axis=0), shares, 0.01)


@compiled
@each_in_depth(CLASSIFIERS[:3])
@pytest.mark.slow
def test_small_risks(Model, rng):
    X = rng.normal(size=(1500, 3))
    model = Model().fit(X, rng.random(1500) < expit(3 * X[:, 0] - 6))
    assert model.predict_proba(X[X[:, 0] < -1])[:, 1].mean() < 0.002


@each(CLASSIFIERS)
@pytest.mark.parametrize("alpha", [0.1, "auto"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_outputs_agree_even_far_away(Model, alpha, n_classes):
    X, y = problem(Model)
    model, X = quick(Model, alpha=alpha).fit(X, y % n_classes), np.r_[X, 1e9 * X]
    P, scores = model.predict_proba(X), model.decision_function(X)
    close(P.sum(axis=1), 1)
    close(P.argmax(axis=1), model.predict(X))
    close(scores > 0 if n_classes == 2 else scores.argmax(axis=1), model.predict(X))


@compiled
@each_in_depth(SUPERVISED)
def test_calibrate_follows_a_drift(Model, rng, tmp_path):
    X, y = problem(n_rows=3000)
    y[200:] += 0.5 + 0.5 * rng.normal(size=2800)
    y = y > 0 if Model in CLASSIFIERS else y
    model = Model().fit(X[:200], y[:200])
    before = model.predict(X)
    for bad in ((X[200:], y[:9]), (X[:, :2], y), (X, np.where(np.arange(3000), 7, np.inf))):
        with pytest.raises(ValueError):
            model.calibrate(*bad)
    close(model.predict(X), before, 0)
    ml.save(model.calibrate(X[200:1000], y[200:1000]), tmp_path / "model")
    model = ml.load(tmp_path / "model")
    if Model in CLASSIFIERS:
        close(model.predict_proba(X[1000:])[:, 1].mean(), y[1000:].mean(), 0.03)
        close(model.predict_proba(X).argmax(axis=1), model.predict(X))
    else:
        close(model.predict(X), before, 0)
        close(coverage(model, X[1000:], y[1000:]), 0.9, 0.03)
