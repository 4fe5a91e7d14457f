import numpy as np
import pytest
from helpers import (
    CLASSIFIERS,
    PAPER,
    STREAMING,
    close,
    compiled,
    each,
    easy,
    outputs,
    problem,
    quick,
)

import minlearn as ml


@pytest.mark.parametrize(
    ("Model", "settings"),
    [
        (ml.MLMRegressor, PAPER),
        (ml.MLMRegressor, {"output_references": "paired"}),
        (ml.MLMClassifier, {"class_weight": {0: 3}}),
        (ml.RLSRegressor, {}),
        (ml.RLSRegressor, {"gamma": 0.01, "alpha": 1e-6}),
        (ml.RLSClassifier, {}),
    ],
)
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("n_references", [6, 70])
def test_batches_equal_one_fit(rng, Model, settings, first, n_references):
    (X, y), weights = problem(Model, 130), rng.uniform(0.5, 2, 130)
    model = quick(Model, **settings | {"scaling": None, "references": np.arange(n_references)})
    expected = outputs(model.fit(X, y, weights), X[:20] + 0.1)
    model = Model(**model.get_params())
    getattr(model, first)(X[:75], y[:75], sample_weight=weights[:75])
    for rows in (slice(75, 76), slice(76, None)):
        model.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
    close(outputs(model, X[:20] + 0.1), expected, 1e-6)


@each(STREAMING)
def test_the_cut_between_batches_does_not_matter(Model):
    X, y = problem(Model, 60)
    one, two = (Model().partial_fit(X[:20], y[:20]) for _ in range(2))
    references = one.references_.copy()
    one.partial_fit(X[20:], y[20:])
    two.partial_fit(X[40:], y[40:]).partial_fit(X[20:40], y[20:40])
    close(outputs(one, X), outputs(two, X), 1e-6)
    close(one.references_, references, 0)
    assert not hasattr(one, "loo_predictions_")


@compiled
def test_intervals_follow_the_batches():
    X, y = problem(n_rows=9000)
    Y, model = np.c_[y, X[:, 1] + y], ml.MLMRegressor(60)
    for rows in np.split(np.arange(6000), 60):
        model.partial_fit(X[rows], Y[rows])
    low, high = model.predict_interval(X[6000:])
    close(np.mean((low <= Y[6000:]) & (Y[6000:] <= high), axis=0), 0.9, 0.04)


@each(CLASSIFIERS[:3])
def test_classes_that_come_later(Model):
    X, y = problem(Model, 60)
    model = quick(Model).partial_fit(X[y < 2], y[y < 2], classes=[2, 1, 0])
    assert np.mean(model.partial_fit(X[y == 2], y[y == 2]).predict(X[y == 2]) == 2) > 0.6
    with pytest.raises(ValueError, match="label 7 at row 1"):
        model.partial_fit(X[:2], [0, 7])
    with pytest.raises(ValueError, match="differs from the first"):
        model.partial_fit(X, y, classes=[0, 1])
    with pytest.raises(ValueError, match="balanced"):
        Model(class_weight="balanced").partial_fit(X, y)


@each(STREAMING)
def test_a_bad_batch_changes_nothing(Model):
    X, y = problem(Model)
    model, twin = (quick(Model).partial_fit(X, y) for _ in range(2))
    for bad, message in [
        ((X[:, :2], y), "2 features"),
        ((X * [1, np.inf, 1], y), "row 0, column 1"),
        ((X, np.c_[y > 0, y > 0]), "y has"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*bad)
    close(outputs(model.partial_fit(X + 1, y), X), outputs(twin.partial_fit(X + 1, y), X), 0)


def test_output_distances_need_a_first_batch_whose_targets_vary():
    with pytest.raises(ValueError, match="only one value"):
        ml.MLMRegressor(alpha=1).partial_fit([[0], [1]], [5, 5]).partial_fit([[2]], [6])


def test_precomputed_input_does_not_stream():
    assert not hasattr(ml.RLSRegressor("precomputed"), "partial_fit")


@compiled
def test_a_floor_gives_way_to_later_batches():
    X, y = problem(n_rows=120)
    model = ml.RLSRegressor().partial_fit(X[:40], y[:40] + 5)
    assert model.partial_fit(X.repeat(9, 0), y.repeat(9) - 5).predict(X).max() < 0


@compiled
def test_a_batch_thins_what_a_far_target_adds():
    X, y = easy(600)
    y[0] = 3000
    with pytest.warns(UserWarning, match="far beyond"):
        model = ml.MLMRegressor().fit(X[:300], y[:300])
    close(model.predict(X).mean(), y[:300].mean(), 0.3)
    close(model.partial_fit(X[300:], y[300:]).predict(X).mean(), y.mean(), 0.3)
