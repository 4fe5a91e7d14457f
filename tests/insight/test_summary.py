"""`summary`, `kneighbors` and `predict_set`."""

import numpy as np
import pytest
from helpers import CLASSIFIERS, SUPERVISED, close, compiled, each, houses, problem, quick
from scipy.spatial.distance import cdist
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_html_repr

import minlearn as ml

pytestmark = compiled


def test_a_summary_says_how_the_table_was_read():
    X, y = houses(100)
    with pytest.warns(UserWarning, match="left out"):
        model = ml.MLMRegressor().fit(X.assign(deed=[f"D{i}" for i in range(100)]), y)
    lines = {line[:19].strip(): line[19:] for line in model.summary().splitlines()[1:]}
    assert (lines["Numbers"], lines["Categories"]) == ("area, rooms, garden", "town")
    assert (lines["Dates"], lines["Left out"]) == ("sold", "deed")
    assert lines["Route"].startswith("exact") and lines["Leading columns"].startswith("area")
    assert f"against {y.std():.4g} for a constant" in lines["Held-out error"]


def test_the_notebook_view_is_escaped_and_fits_in_a_pipelines_diagram():
    X, y = houses(60)
    model = ml.MLMClassifier()
    assert "MLMClassifier()" in model._repr_html_()
    model.fit(X.rename(columns={"area": "<b>area"}), np.where(y > y.mean(), "<i>dear", "cheap"))
    page = model._repr_html_()
    assert "&lt;b&gt;area" in page and "&lt;i&gt;dear" in page and "<b>" not in page
    diagram = estimator_html_repr(make_pipeline(FunctionTransformer(), model))
    assert "MLMClassifier" in diagram and "<b>area" not in diagram


@each([*SUPERVISED[:2], *SUPERVISED[3:6], SUPERVISED[7]])
def test_neighbors_are_positions_in_x(rng, Model):
    (X, y), weights = problem(Model, 40), np.r_[0, 0, np.ones(38)]
    X[7], new = X[30], np.r_[X[30:31], rng.normal(size=(5, 3))]
    distances, indices = quick(Model, scaling=None).fit(X, y, weights).kneighbors(new, 4)
    first = 0 if "Lap" in Model.__name__ else 2  # rows without weight are in the graph
    D = cdist(new, X[first:])
    close(indices, first + np.argsort(D, axis=1, kind="stable")[:, :4], 0)
    close(distances, np.sort(D, axis=1)[:, :4], 1e-6)


@pytest.mark.parametrize(
    ("model", "n_rows"),
    [(ml.MLMRegressor(), 300), (ml.MLMRegressor(), 2600), (ml.KMeansRLSRegressor(), 300)],
)
def test_neighbors_are_near_by_the_learned_distance(rng, model, n_rows):
    X = rng.normal(size=(n_rows, 4))
    model.fit(X, np.sin(3 * X[:, 0]) + 0.1 * rng.normal(size=n_rows))
    distances, indices = model.kneighbors(X[:50])
    close(indices[:, 0], np.arange(50), 0)
    assert np.diff(distances).min() >= 0
    gaps = np.abs(X[indices] - X[:50, None]).mean(axis=(0, 1))
    assert gaps[0] < 0.3 * gaps[1:].min()
    with pytest.raises(ValueError, match="Ask for fewer"):
        model.kneighbors(X[:1], n_rows + 1)


@each(CLASSIFIERS)
def test_sets_cover_and_are_never_empty(rng, Model):
    X = rng.normal(size=(3600, 2))
    y = np.digitize(X[:, 0] + 0.7 * rng.normal(size=3600), [-1, -0.3, 0.3, 1])
    model, new = quick(Model).fit(X[:600], y[:600]), X[600:].clip(-2.5, 2.5)
    sets = np.array([model.predict_set(new, level) for level in (0.01, 0.7, 0.9, 0.999999)])
    close(sets[2, np.arange(3000), y[600:]].mean(), 0.9, 0.04)  # three standard errors
    close(sets[0], model.predict(new)[:, None] == model.classes_, 0)
    assert (sets[1:] >= sets[:-1]).all() and sets[-1].all()
    with pytest.raises(ValueError, match="level"):
        model.predict_set(new, 90)
