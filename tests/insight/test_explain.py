"""`explain`, `effect` and `plot_effects`."""

import copy
import itertools
import math

import numpy as np
import pandas as pd
import pytest
from helpers import (
    CLASSIFIERS,
    PAPER,
    SUPERVISED,
    close,
    compiled,
    each,
    houses,
    peak_bytes,
    problem,
)
from scipy import sparse

import minlearn as ml
from minlearn._model.terms import Term

pytestmark = compiled


def response(model, X):
    if not hasattr(model, "classes_"):
        return model.predict(X)
    logs = np.log(model.predict_proba(X))
    return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs


def assert_adds_up(model, X):
    reasons = model.explain(X)
    close(reasons.base_values + reasons.values.sum(axis=1), response(model, X), 1e-6)
    return reasons


def shapley(model, background, row):
    """Weigh every coalition, against every row of the background."""
    d, values = len(row), np.zeros(len(row))
    for inside in map(np.array, itertools.product([False, True], repeat=d)):
        worth, k = response(model, np.where(inside, row, background)).mean(), inside.sum()
        values[inside] += worth / d / math.comb(d - 1, max(k - 1, 0))
        values[~inside] -= worth / d / math.comb(d - 1, min(k, d - 1))
    return values


@each(SUPERVISED)
def test_every_model_shows_itself_on_a_raw_frame_and_after_load(Model, tmp_path):
    X, y = houses(80)
    y = np.digitize(y, np.quantile(y, [0.3, 0.7])) if Model in CLASSIFIERS else y
    model = Model().fit(X, y)
    reasons = assert_adds_up(model, X[:6])
    assert reasons.values.shape[:2] == reasons.data.shape == (6, 5)
    assert reasons.feature_names == list(X) and reasons.data[0, 2] == X.town[0]
    close(model.explain(X[4:5]).values[0], reasons.values[4], 1e-7)
    ml.save(model, tmp_path / "model.npz")
    loaded = ml.load(tmp_path / "model.npz")
    close(loaded.explain(X[:6]).values, reasons.values)
    close(loaded.effect("town").response, model.effect(2).response)
    close(loaded.kneighbors(X[:6], 3), model.kneighbors(X[:6], 3))
    assert loaded.summary() == model.summary()


@pytest.mark.parametrize(
    "model",
    [ml.MLMRegressor(), ml.MLMClassifier(), ml.RLSRegressor(), ml.MLMRegressor(40, **PAPER)],
    ids=repr,
)
def test_values_are_near_those_of_brute_force(rng, model):
    X = rng.normal(size=(250, 5))
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 2] + X[:, 3]) + X[:, 0] + 0.2 * rng.normal(size=250)
    model.fit(X, y > 0 if type(model) in CLASSIFIERS else y)
    truth = np.array([shapley(model, X, row) for row in X[:8]])
    assert np.linalg.norm(assert_adds_up(model, X[:8]).values - truth) < 0.15 * np.linalg.norm(
        truth
    )


@pytest.mark.parametrize("n_rows", [300, 2600])
def test_the_compiled_walk_equals_predicting_each_step(rng, monkeypatch, n_rows):
    X = np.c_[rng.normal(size=(n_rows, 4)), rng.integers(4, size=n_rows)]
    y = np.sin(2 * X[:, :4].sum(axis=1)) + (X[:, 4] == 1) + 0.05 * rng.normal(size=n_rows)
    model = ml.MLMRegressor(categorical_features=[4]).fit(X, y)
    assert "combinations" in model.summary()
    # Both must start from the same rows, and the choice of those turns on small differences.
    monkeypatch.setattr("minlearn._inspect.shapley._herd", lambda _, count: np.arange(count))
    quick = copy.deepcopy(model).explain(X[:3]).values
    for term in Term.__subclasses__():
        monkeypatch.setattr(term, "along", lambda self, paths: self(paths.rows))
    close(quick, model.explain(X[:3]).values, 1e-4 if n_rows < 2400 else 0.03)


def test_an_additive_models_values_are_its_effects(rng):
    X = np.c_[rng.normal(size=(300, 3)), rng.integers(4, size=300)]
    y = np.sin(2 * X[:, 0]) + X[:, 1] + (X[:, 3] == 1) + 0.05 * rng.normal(size=300)
    model = ml.MLMRegressor(categorical_features=[3], interaction_cst="no_interactions").fit(X, y)
    expected = [model.predict(np.where(j, X[0], X)).mean() for j in np.eye(4)]
    close(model.explain(X[:1]).values[0], expected - model.predict(X).mean(), 0.01)


def test_other_shapes_of_x_and_y(rng):
    X, y = problem(n_rows=60)
    several = ml.MLMRegressor().fit(X, np.c_[y, np.exp(y)])
    assert assert_adds_up(several, X[:4]).values.shape == (4, 3, 2)
    assert several.effect(0).response.shape[1] == 2
    assert assert_adds_up(ml.MLMRegressor().fit(X[:, :1], y), X[:4, :1]).values.shape == (4, 1)
    assert_adds_up(ml.MLMRegressor(monotonic_cst=[1, 0, 0]).fit(X, np.exp(y) // 1), X[:4])
    assert_adds_up(ml.RLSRegressor().fit(sparse.csr_array(X), y), sparse.csr_array(X[:4]))
    constant = ml.MLMRegressor().fit(np.c_[X, 0 * y], y)
    close(assert_adds_up(constant, np.c_[X, 0 * y]).values[:, 3], 0, 0)


def test_precomputed_input_has_no_columns():
    X, y = problem()
    model = ml.RLSRegressor("precomputed").fit(X @ X.T, y)
    for call in (lambda: model.explain(X @ X.T), lambda: model.effect(0)):
        with pytest.raises(ValueError, match="precomputed"):
            call()


def test_memory_is_bounded_and_progress_shows(rng, capsys):
    X, y = problem(n_rows=60, n_features=10)
    model = ml.MLMRegressor().fit(X, y).set_params(verbose=True)
    assert peak_bytes(lambda: model.explain(rng.normal(size=(3000, 10)).clip(-1, 1)), False) < 1e8
    assert "Explaining" in "".join(capsys.readouterr())


@pytest.mark.slow
def test_shaps_plots_take_an_explanation():
    import shap
    from matplotlib import pyplot

    X, y = houses(100)
    reasons = shap.Explanation(**ml.MLMRegressor().fit(X, y).explain(X[:20])._asdict())
    labels = shap.plots.waterfall(reasons[0], show=False).get_figure().axes[0].get_yticklabels()
    assert any(X.town[0] in label.get_text() for label in labels)
    pyplot.close("all")
    labels = shap.plots.beeswarm(reasons, show=False).get_yticklabels()
    assert labels[-1].get_text() == "area"
    pyplot.close("all")


def test_an_effect_is_the_partial_dependence_at_the_users_own_values():
    X, y = houses(150)
    model = ml.MLMRegressor().fit(X, y)
    for name, kind in zip(X, "fiOMf", strict=True):
        values, found = model.effect(name)
        assert values.dtype.kind == kind and pd.isna(values[-1]) == (name == "garden")
        expected = [model.predict(X.assign(**{name: value})).mean() for value in values[[0, -1]]]
        close(found[[0, -1]], expected, 0.01 * y.std())
    for column in ("price", 5, 1.5):
        with pytest.raises(ValueError, match="not among X's 5 columns"):
            model.effect(column)


@pytest.mark.parametrize("Model", [ml.MLMRegressor, ml.RLSClassifier])
def test_plot_effects(Model):
    from matplotlib import pyplot

    X, y = houses(60)
    model = Model().fit(
        X.rename(columns={"town": "$town_$"}), y // 100 if Model in CLASSIFIERS else y
    )
    figure = ml.plot_effects(model)
    figure.canvas.draw()
    assert len(figure.axes) == 5 and figure.axes[0].get_xlabel() == "area"
    line = ml.plot_effects(model, "area").axes[0].lines[0]
    close(line.get_ydata(), model.effect("area").response.reshape(len(line.get_ydata()), -1)[:, 0])
    pyplot.close("all")


def test_the_importances_of_a_wide_table_find_its_leading_columns(rng):
    X = rng.normal(size=(300, 70))
    model = ml.RLSRegressor("linear", alpha=1e-6).fit(X, 2 * X[:, 65] + X[:, 3])
    close(model.feature_importances_[[65, 3]], [0.8, 0.2], 0.04)
