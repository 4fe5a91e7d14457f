import numpy as np
import pytest
from helpers import CLASSIFIERS, PAPER, REGRESSORS, close, compiled, each, problem, quick

import minlearn as ml


def coverage(model, X, y, level=0.9):
    low, high = model.predict_interval(X, level)
    return np.mean((low <= y) & (y <= high), axis=0)


@pytest.mark.parametrize("alpha", [0.1, [0.1]])
@pytest.mark.parametrize("references", ["auto", [1, 2, 3]])
def test_interval_is_the_conformal_quantile(alpha, references):
    X, y = problem()
    model = quick(ml.RLSRegressor, alpha=[0.1], references=references)
    errors = np.sort(np.abs(model.fit(X, y).loo_predictions_ - y))
    low, high = model.set_params(alpha=alpha).fit(X, y).predict_interval(X, level=0.8)
    close((high - low) / 2, errors[int(np.ceil(0.8 * 31)) - 1])
    close((high + low) / 2, model.predict(X))


def test_levels_that_cannot_be_met():
    model = quick(ml.MLMRegressor).fit(*problem())
    with pytest.warns(UserWarning, match="too few"):
        model.predict_interval([[0, 0, 0]], level=0.99)
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval([[0, 0, 0]], level=90)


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


@compiled
@each(CLASSIFIERS)
def test_confidence_matches_accuracy(Model):
    X, y = problem(Model, 4500)
    model = Model().fit(X[:500], y[:500])
    close(model.predict_proba(X[500:]).max(axis=1).mean(), model.score(X[500:], y[500:]), 0.025)


@each(CLASSIFIERS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_outputs_agree_even_far_away(Model, n_classes):
    X, y = problem(Model)
    model, X = quick(Model).fit(X, y % n_classes), np.r_[X, 1e9 * X]
    P, scores = model.predict_proba(X), model.decision_function(X)
    close(P.sum(axis=1), 1)
    close(P.argmax(axis=1), model.predict(X))
    close(scores > 0 if n_classes == 2 else scores.argmax(axis=1), model.predict(X))
