"""What must not matter, and what must always hold, for every model."""

import warnings

import numpy as np
import pytest
from helpers import (
    CLASSIFIERS,
    ESTIMATORS,
    REGRESSORS,
    STREAMING,
    SUPERVISED,
    close,
    compiled,
    each,
    outputs,
    problem,
    quick,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import minlearn as ml
from minlearn._numerics import clustering, linalg

seeds = given(seed=st.integers(0, 10**6))
few = settings(max_examples=3)
NOT_CLUSTERED = [Model for Model in SUPERVISED if "KMeans" not in Model.__name__]


@compiled
@each(ESTIMATORS)
@pytest.mark.parametrize(
    "change",
    [
        lambda X: X + 1e9,
        lambda X: X * 1e-12,
        lambda X: X * 1e12,
        lambda X: np.c_[X, np.full(len(X), 0.7)],
    ],
)
def test_shifts_scales_and_constant_columns(Model, change):
    X, y = problem(Model, 90, 4)
    X[:, 1] = np.exp(2 * X[:, 1])
    X = (X + 1e9) - 1e9  # so that the shift itself rounds nothing
    method = "predict_proba" if Model in CLASSIFIERS else "predict"
    expected = getattr(Model().fit(X[:70], y[:70]), method)(X)
    close(getattr(Model().fit(change(X[:70]), y[:70]), method)(change(X)), expected, 1e-5)


@compiled
@each(NOT_CLUSTERED)
@few
@seeds
def test_row_order(Model, seed):
    (X, y), order = problem(Model, 60, seed=seed), np.random.default_rng(seed).permutation(60)
    close(
        outputs(Model().fit(X[order], y[order]), X + 0.1), outputs(Model().fit(X, y), X + 0.1), 1e-6
    )


@each(ESTIMATORS)
@few
@seeds
def test_rotations(Model, seed):
    X, y = problem(Model, seed=seed)
    Q = np.linalg.qr(X[:3])[0]
    model = quick(Model) if Model is ml.KMeans else quick(Model, scaling=None)
    close(outputs(model.fit(X @ Q, y), (X + 0.1) @ Q), outputs(model.fit(X, y), X + 0.1), 1e-7)


@each(SUPERVISED)
@few
@seeds
def test_units_of_features_when_standardised(Model, seed):
    (X, y), units, model = problem(Model, seed=seed), np.array([1e-6, 1, 1e6]), quick(Model)
    close(outputs(model.fit(X * units, y), X * units), outputs(model.fit(X, y), X), 1e-7)


@each(REGRESSORS)
@pytest.mark.parametrize("unit", [1e-200, 1e90])
def test_units_of_the_target(Model, unit):
    X, y = problem()
    close(quick(Model).fit(X, y * unit).predict(X) / unit, quick(Model).fit(X, y).predict(X))


@each(ESTIMATORS)
def test_batches_and_seeds(Model):
    X, y = problem(Model)
    model = quick(Model).fit(X, y)
    close(
        np.concatenate([outputs(model, X[i : i + 1]) for i in range(30)]), outputs(model, X), 1e-12
    )
    close(outputs(quick(Model).fit(X, y), X), outputs(model, X), 0)


@compiled
@each([*STREAMING, ml.KMeans])
@few
@seeds
def test_weights_equal_repeats(Model, seed):
    (X, y), counts = problem(Model, 70, seed=seed), np.random.default_rng(seed).integers(4, size=70)
    weighted, repeated = (
        Model().fit(X, y, counts),
        Model().fit(X.repeat(counts, 0), y.repeat(counts)),
    )
    for method in ("predict", "predict_proba", "predict_interval"):
        if hasattr(Model, method):
            close(getattr(weighted, method)(X), getattr(repeated, method)(X), 1e-6)


@compiled
@each(SUPERVISED)
@settings(max_examples=25)
@given(
    X=arrays(
        float,
        st.tuples(st.sampled_from([1, 2, 3, 8, 45]), st.integers(1, 9)),
        elements=st.sampled_from([0, 1, -1, 0.1, 1e-9, 1e9]),
    ),
    labels=st.lists(st.integers(0, 2), min_size=1, max_size=5),
)
def test_nothing_returns_nan(Model, X, labels):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        model = Model().fit(X, np.resize(labels, len(X)))
    queries = np.r_[X, X + 1e12]
    assert np.isfinite(outputs(model, queries)).all()
    close(model.feature_importances_.sum(), 1)
    if Model in CLASSIFIERS:
        P = model.predict_proba(queries)
        close(P.sum(axis=1), 1)
        assert np.array_equal(model.classes_[P.argmax(axis=1)], model.predict(queries))


@each(REGRESSORS)
def test_constant_target_and_one_row(Model):
    close(Model().fit([[0], [1], [2]], [500, 500, 500]).predict([[1], [50]]), 500)
    model = Model().fit([[1, 2]], [7])
    close(model.predict([[5, 5]]), 7)
    with pytest.raises(ValueError, match="no out-of-sample errors"):
        model.predict_interval([[5, 5]])


@each(CLASSIFIERS)
def test_one_class_and_a_class_of_one_row(Model):
    assert Model().fit([[0], [1]], ["a", "a"]).predict([[9]]) == ["a"]
    X, y = np.r_[0:6, 20:26, 60][:, None], [0] * 6 + [1] * 6 + [2]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        assert Model().fit(X, y).predict([[60]]) == [2]


@each(ESTIMATORS)
def test_a_failed_fit_changes_nothing(Model, monkeypatch):
    X, y = problem(Model)
    model = quick(Model).fit(X, y)
    before = dict(vars(model))

    def fail(*_):
        raise KeyboardInterrupt

    # Each is reached only once the input is checked and the references or centres are chosen.
    monkeypatch.setattr(linalg, "whiten", fail)
    monkeypatch.setattr(clustering, "squared_errors", fail)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :2], y)
    if Model in STREAMING:
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(X, y)
    assert vars(model).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(model).items())


@each(ESTIMATORS)
def test_model_does_not_share_the_input(Model):
    X, y = problem(Model)
    model = (quick(Model) if Model is ml.KMeans else quick(Model, scaling=None)).fit(X, y)
    queries, expected = X.copy(), outputs(model, X)
    X[:], y[:] = 0, 0
    close(outputs(model, queries), expected, 0)
