import itertools

import naive
import numpy as np
import pytest
from helpers import HEAVY, PAPER, close, compiled, problem
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_friedman1

from minlearn import MLMClassifier, MLMRegressor, datasets


def rows_of(model, X):
    return cdist(model.references_, X).argmin(axis=1)


@pytest.mark.parametrize(
    ("n", "k", "d"),
    [(40, 10, 3), (40, 40, 3), (80, 70, 2)]
    + [
        pytest.param(*case, marks=compiled)
        for case in [(900, 300, 8), (800, 780, 2), (800, 780, 1), (800, 800, 1)]
    ]
    + [pytest.param(2100, 2000, 1, marks=HEAVY)],
)
def test_paper_settings_give_the_equations(n, k, d):
    (X, y), queries = problem(n_rows=n, n_features=d), problem(n_rows=50, n_features=d, seed=1)[0]
    model = MLMRegressor(k, **PAPER).fit(X, y)
    deltas = naive.mlm_distances(X, y[:, None], rows_of(model, X), queries)
    close(model.predict_distances(queries), deltas, 1e-5 * y.std())
    expected = [naive.eq6(model.output_references_, delta)[0] for delta in deltas]
    close(model.predict(queries), expected, 1e-5 * y.std())


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("settings", [{"n_references": 1.0}, {"references": np.arange(40)}])
def test_duplicate_rows_with_different_targets(d, settings):
    (X, y), queries = problem(n_rows=40, n_features=d), problem(n_features=d, seed=1)[0]
    X[30:] = X[:10]
    expected = naive.mlm(X, y[:, None], np.arange(40), queries)[:, 0]
    close(MLMRegressor(**PAPER | settings).fit(X, y).predict(queries), expected, 1e-6)


@pytest.mark.parametrize("n_outputs", [10, 100])
def test_weights_and_targets_beyond_the_output_references(rng, n_outputs):
    (X, y), weights = problem(n_rows=200), rng.uniform(0.5, 2, 200)
    y[[150, 151]] = 40, -40
    model = MLMRegressor(20, **PAPER | {"output_references": n_outputs})
    model.fit(X[:150], y[:150], weights[:150]).partial_fit(X[150:], y[150:], weights[150:])
    D, root = cdist(X, model.references_), np.sqrt(weights)[:, None]
    B = np.linalg.lstsq(D * root, cdist(y[:, None], model.output_references_) * root, None)[0]
    close(model.predict_distances(X), D @ B, 1e-7)


def test_several_targets_give_the_equations():
    X, y = problem()
    Y, rows = np.c_[y, 3 * X[:, 1]], np.arange(12)
    model = MLMRegressor(**PAPER | {"references": rows}).fit(X, Y)
    close(model.predict(X[:4] + 0.3), naive.mlm(X, Y, rows, X[:4] + 0.3), 1e-6)


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "cosine"])
def test_other_metrics_give_the_equations(metric):
    X, y = problem()
    model = MLMRegressor(12, metric=metric, **PAPER).fit(X, y)
    expected = naive.mlm_distances(
        X, y[:, None], rows_of(model, X), X + 0.3, metric.replace("manhattan", "cityblock")
    )
    close(model.predict_distances(X + 0.3), expected, 1e-6)


def test_leave_one_out_of_the_papers_exact_model():
    X, y = problem(n_rows=12)
    y[:4] = 3, 3, -3, -3  # no one row sets the range of the output references
    model = MLMRegressor(alpha=0, scaling=None)
    refits = [model.fit(np.delete(X, i, 0), np.delete(y, i)).predict(X[[i]])[0] for i in range(12)]
    close(model.set_params(alpha=[0]).fit(X, y).loo_predictions_, refits)


def test_small_cases():
    close(MLMRegressor(1.0, **PAPER).fit([[0], [1], [1], [3]], [0, 2, 2, 6]).predict([[2]]), 4)
    X, y = load_iris(return_X_y=True)
    assert MLMClassifier(1.0, **PAPER).fit(X, y).score(X, y) == 1


def test_smoothing_is_a_spline(rng):
    (X, y), weights = problem(), rng.uniform(0.5, 2, 30)
    model = MLMRegressor(alpha=0.7, scaling=None).fit(X, y, weights)
    coef, intercept = naive.bordered(
        -cdist(X, X), cdist(y[:, None], model.output_references_), 0.7, weights
    )
    expected = intercept - cdist(X + 0.3, X) @ coef
    close(model.predict_distances(X + 0.3), expected)
    reduced = MLMRegressor(references=np.arange(30), alpha=0.7, scaling=None).fit(X, y, weights)
    close(reduced.predict_distances(X + 0.3), expected, 1e-7)


def test_chebyshev_distances_get_a_ridge():
    X, y = problem(n_features=6)
    D = cdist(X, X, "chebyshev")
    for model, rows in (
        (MLMRegressor(metric="chebyshev"), X),
        (MLMRegressor(metric="precomputed"), D),
    ):
        model.set_params(alpha=0.5, scaling=None).fit(rows, y)
        coef, intercept = naive.penalized(D, np.eye(30), y - y.min(), 0.5, np.ones(30), True)
        close(model.predict_distances(rows)[:, 0], D @ coef + intercept)


@pytest.mark.parametrize(
    "settings", [{}, PAPER, {"n_references": 9, "references": "maximin"}, {"n_references": 9}]
)
def test_precomputed_equals_euclidean(settings):
    X, y = problem()
    model = MLMRegressor(**settings | {"scaling": None}).fit(X, y)
    other = MLMRegressor(metric="precomputed", **settings).fit(cdist(X, X), y)
    close(other.predict(cdist(X + 0.3, X)), model.predict(X + 0.3), 1e-7)
    close(X[other.references_], model.references_)


@compiled
@pytest.mark.parametrize("Model", [MLMRegressor, MLMClassifier])
@pytest.mark.parametrize("n_references", ["auto", "cv", 25, 0.5, 1000])
def test_every_combination_learns(Model, n_references):
    X, y = problem(Model, 260)
    grid = itertools.product(
        ["random", "maximin", "kmeans"], ["auto", "paired", 12], ["auto", 0, [0, 0.1]]
    )
    solvers = itertools.cycle(["auto", "lm", "linear", "nearest"])
    for references, output_references, alpha in list(grid)[:: 4 if n_references == "cv" else 1]:
        model = Model(n_references, references=references, output_references=output_references)
        model.set_params(alpha=alpha, solver=next(solvers), scaling="standard").fit(X[:60], y[:60])
        assert model.score(X[60:], y[60:]) > 0.7, model
        assert model.predict_distances(X).shape == (260, len(model.output_references_))


def test_choices_of_references():
    X, y = np.r_[0:5, 100:105, 300:305][:, None], np.arange(15)
    assert sorted(MLMRegressor(3, references="kmeans").fit(X, y).references_) == [2, 102, 302]
    assert sorted(MLMRegressor(3, references="maximin").fit(X, y).references_ // 100) == [0, 1, 3]
    close(MLMRegressor(references=[7, 0]).fit(X, y).references_, [[102], [0]])
    close(MLMRegressor(99).fit(X, y).references_, X)
    assert MLMRegressor(0.2).fit(X, y).n_references_ == 3
    with pytest.raises(ValueError, match="row number 15, but X has only 15"):
        MLMRegressor(references=[15]).fit(X, y)


@pytest.mark.parametrize("alpha", [0, 0.3])
def test_cv_equals_refitting(alpha):
    X, y = problem(n_rows=44)
    model = MLMRegressor("cv", **PAPER | {"alpha": alpha}).fit(X, y)
    # The seed's shuffle sets the folds, and the order in which rows become references.
    order = np.r_[rows_of(MLMRegressor(43, **PAPER).fit(X, y), X), 0]
    order[-1] = np.setdiff1d(np.arange(44), order[:-1])[0]
    for place in (1, 9, 19):
        errors = []
        for fold in range(10):
            test, train = order[fold::10], np.delete(order, slice(fold, None, 10))
            rows = np.arange(round((place + 1) / 20 * len(train)))
            refit = MLMRegressor(**PAPER | {"alpha": alpha, "references": rows}).fit(
                X[train], y[train]
            )
            miss = refit.predict_distances(X[test]) - cdist(y[test, None], refit.output_references_)
            errors += zip(
                (miss**2).mean(axis=1), (refit.predict(X[test]) - y[test]) ** 2, strict=True
            )
        close(
            [model.cv_results_[key][place] for key in ("amse", "mse")],
            np.mean(errors, axis=0),
            1e-7,
        )
    assert (
        model.n_references_ == model.cv_results_["n_references"][model.cv_results_["mse"].argmin()]
    )


@pytest.mark.parametrize("n_targets", [2, 6])
@pytest.mark.parametrize("output_references", ["auto", "paired", 16])
def test_targets_in_any_units(n_targets, output_references):
    X, y = problem()
    Y, units = np.c_[y, X, X**2][:, :n_targets], 100.0 ** np.arange(n_targets)
    model = MLMRegressor(output_references=output_references)
    close(model.fit(X, Y * units).predict(X + 0.3) / units, model.fit(X, Y).predict(X + 0.3), 1e-7)
    assert model.score(X, Y) > 0.8


@compiled
def test_the_papers_illustrations():
    X, y = datasets.make_smoothed_parity()
    guess = MLMRegressor(256, **PAPER).fit(X[:4096], y[:4096]).predict(X[4096:])
    assert np.mean((guess - y[4096:]) ** 2) <= 0.0115
    X, y = datasets.make_tai_chi()
    assert MLMClassifier(256, **PAPER).fit(X[:4096], y[:4096]).score(X[4096:], y[4096:]) >= 0.87


@compiled
@pytest.mark.parametrize(
    ("name", "papers_bound", "best"),
    # On auto_price the paper's own MLM does worse than the mean, so its best method is the bound.
    [("servo", 0.55, 0.48), ("auto_price", 1e7, 1e7)],
)
def test_table_1(data, data_folder, name, papers_bound, best):
    (X, y), splits = data(f"paper/{name}"), np.load(data_folder / f"paper/{name}_splits.npz")
    paper = MLMRegressor("cv", **PAPER | {"scaling": "standard"})
    assert papers_bound < y.var() / 3
    for model, bound in ((paper, papers_bound), (MLMRegressor(), best)):
        pairs = zip(splits["train"], splits["test"], strict=True)
        assert (
            np.mean([(model.fit(X[a], y[a]).predict(X[b]) - y[b]) ** 2 for a, b in pairs]) <= bound
        )


@compiled
@pytest.mark.parametrize(
    ("name", "n_targets"),
    [("energy", 2), ("jura", 3), pytest.param("water_quality", 14, marks=HEAVY)],
)
def test_several_targets_do_as_well_as_one_each(data, rng, name, n_targets):
    X, Y = data(f"regression/{name}", n_targets)
    train, test = np.split(rng.permutation(len(X)), [min(500, 2 * len(X) // 3)])
    joint = MLMRegressor().fit(X[train], Y[train]).predict(X[test])
    apart = np.transpose([MLMRegressor().fit(X[train], y[train]).predict(X[test]) for y in Y.T])
    errors = [np.mean((guess - Y[test]) ** 2 / Y.var(axis=0)) for guess in (joint, apart)]
    assert errors[0] <= 1.05 * errors[1]


@compiled
@pytest.mark.parametrize("rare", [-1, 1, -1e6])
def test_the_default_is_the_mean(rng, rare):
    X, y = rng.normal(size=(1000, 4)), rare * (rng.random(1000) < 0.1)
    close(MLMRegressor().fit(X, y).predict(rng.normal(size=X.shape)).mean() / y.mean(), 1, 0.05)


@compiled
def test_the_default_is_near_exact_without_noise(rng):
    X = rng.normal(size=(2600, 60))
    y = X @ rng.normal(size=60) + 0.1 * rng.normal(size=len(X))
    least_squares = X[600:] @ np.linalg.lstsq(X[:600], y[:600], None)[0]
    ours = MLMRegressor().fit(X[:600], y[:600]).predict(X[600:])
    assert np.mean((ours - y[600:]) ** 2) < 1.45 * np.mean((least_squares - y[600:]) ** 2)
    X, y = make_friedman1(2000, random_state=0)
    model = MLMRegressor().fit(X[:1000], y[:1000])
    assert np.mean((model.predict(X[1000:]) - y[1000:]) ** 2) < 0.002


def test_the_default_multilaterates_nothing():
    X, y = problem()
    for model, target in ((MLMRegressor(), y), (MLMClassifier(), y > 0)):
        assert model.fit(X, target).solver_ == "mean"
    # Its distances are those of its mean to the ends of y, which a spline of theirs gives too.
    model = MLMRegressor(scaling=None).fit(X, y)
    coef, intercept = naive.bordered(
        -cdist(X, X), np.c_[y - y.min(), y.max() - y], model.alpha_, np.ones(30)
    )
    close(model.predict_distances(X / 2), intercept - cdist(X / 2, X) @ coef)
