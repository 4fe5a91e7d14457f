"""Automatic choices on repeated, grouped and tiny data."""

import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import (
    CLASSIFIERS,
    PAPER,
    REGRESSORS,
    close,
    compiled,
    coverage,
    each,
    each_in_depth,
    easy,
    problem,
    quick,
)
from scipy.stats import qmc
from sklearn.model_selection import GroupKFold, cross_validate

import minlearn as ml
from minlearn._data import limits
from minlearn._data.folds import capped
from minlearn._kernel.tuning import Alphas, choose_alpha


def subjects(seed, n_subjects=80, jitter=0.02, n_rows=5):
    rng, groups = np.random.default_rng(seed), np.arange(n_subjects).repeat(n_rows)
    X = rng.normal(size=(n_subjects, 3))[groups] + jitter * rng.normal(size=(len(groups), 3))
    y = X[:, 0] + rng.normal(size=n_subjects)[groups] + 0.05 * rng.normal(size=len(groups))
    return X, y, groups


@pytest.mark.parametrize("references", ["auto", [0, 3, 5, 8, 9]])
@pytest.mark.parametrize(
    "model",
    [
        ml.RLSRegressor(gamma=0.4),
        ml.RLSRegressor(gamma=0.4, fit_intercept=False),
        ml.RLSRegressor("distance", scaling=None),
        ml.MLMRegressor(scaling=None),
    ],
    ids=repr,
)
def test_leave_group_out_equals_refitting(rng, model, references):
    (X, y), weights = problem(n_rows=24), rng.uniform(0.5, 2, 24)
    groups = np.array(list("aabbbcdddddddddeeffgghhh"))
    X[23], X[3], weights[14] = X[1], X[2], 0  # duplicates across groups, and within one
    y[[0, 5]], y[[6, 17]] = 3, -3  # no one group sets the range of the output references
    model.set_params(alpha=[0.3], references=references).fit(X, y, weights, groups=groups)
    loo, expected = model.loo_predictions_, np.empty(24)
    for group in set(groups):
        model.set_params(alpha=0.3).fit(X, y, weights * (groups != group))
        expected[groups == group] = model.predict(X[groups == group])
    close(loo[weights > 0], expected[weights > 0], 1e-7)


def test_leave_group_out_of_the_papers_exact_model_and_of_laplacian_rls():
    (X, y), groups = problem(n_rows=12), np.arange(12) // 2
    y[[0, 2]], y[[4, 6]] = 3, -3
    paper = ml.MLMRegressor(alpha=[0], scaling=None)
    graph = quick(ml.LapRLSRegressor, alpha=[0.1], scaling=None)
    for model, hide in (
        (paper, lambda gone: (X[~gone], y[~gone])),
        (graph, lambda gone: (X, np.where(gone, np.nan, y))),
    ):
        loo = model.fit(X, y, groups=groups).loo_predictions_
        refits = [model.fit(*hide(groups == g)).predict(X[groups == g]) for g in range(6)]
        close(loo, np.ravel(refits), 1e-7)


@pytest.mark.parametrize("references", ["auto", [0, 1, 2]])
def test_replicates_leave_one_at_a_time(rng, references):
    X, y = np.arange(24)[:, None] % 4, rng.normal(size=24)
    model = ml.RLSRegressor(gamma=0.5, alpha=[0.3], references=references)
    loo = model.fit(X, y).loo_predictions_
    close(loo, [model.fit(X, y, np.arange(24) != i).predict(X[[i]])[0] for i in range(24)], 1e-7)


@compiled
@each(REGRESSORS)
@pytest.mark.parametrize(
    ("levels", "noise"),
    [(np.arange(5)[:, None], 0.1), (np.eye(5), 0.1), (np.arange(5)[:, None], 0)],
)
def test_five_levels(rng, Model, levels, noise):
    cell, means = rng.integers(5, size=2000), np.array([0, 10, 0, 10, 0])
    model = Model().fit(levels[cell], means[cell] + noise * rng.normal(size=2000))
    low, high = model.predict_interval(levels)
    close(model.predict(levels), means, 0.03)
    close((high - low) / 2, 1.65 * noise, 0.03)


@compiled
@each_in_depth(REGRESSORS)
def test_many_levels(rng, Model):
    cell, means = rng.integers(100, size=(3000, 1)), rng.normal(size=100)
    y = means[cell[:, 0]] + 0.2 * rng.normal(size=3000)
    model = Model().fit(cell[:1000], y[:1000])
    assert model.score(cell[1000:], y[1000:]) > 0.9
    close(coverage(model, cell[1000:], y[1000:]), 0.9, 0.04)


@compiled
def test_many_levels_without_noise(rng):
    cell = rng.integers(30, size=(150, 1))
    assert ml.MLMRegressor().fit(cell, cell[:, 0] % 2).score(cell, cell[:, 0] % 2) > 0.99


@compiled
@each_in_depth([ml.MLMRegressor, ml.RLSRegressor])
@pytest.mark.parametrize(("n_shops", "least"), [(100, 0.88), (600, 0.45)])
def test_units_that_return(rng, Model, n_shops, least):
    shop, attributes = rng.integers(n_shops, size=2500), rng.normal(size=(n_shops, 3))
    X, y = attributes[shop], rng.normal(size=n_shops)[shop] + 0.2 * rng.normal(size=2500)
    with pytest.warns(UserWarning, match="distinct rows in 500.*groups="):
        model = Model().fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > least
    close(coverage(model, X[500:], y[500:]), 0.9, 0.05)


@compiled
def test_an_interpolated_row_keeps_its_noise(rng):
    X = rng.normal(size=(200, 3))[np.arange(205) % 200]
    model = ml.RLSRegressor(gamma=50.0, alpha=1e-6).fit(X, rng.normal(size=205))
    assert model.predict(X, return_std=True)[1].min() > 0.5


@compiled
@each(CLASSIFIERS)
def test_xor(Model):
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
    model = Model().fit(X.repeat(500, 0), y.repeat(500))
    assert model.predict_proba(X)[range(4), y].min() > 0.95


@compiled
@each_in_depth(REGRESSORS)
@pytest.mark.parametrize(
    "copy", [np.float32, lambda X: X.round(2), np.copy], ids=["float32", "rounded", "exact"]
)
def test_copies(Model, copy):
    (X, y), new = easy(100), easy(2000, seed=1)
    model = Model().fit(np.r_[X, copy(X)], np.r_[y, y])
    assert model.score(*new) > 0.9
    assert coverage(model, *new) > 0.84


@compiled
@each_in_depth(REGRESSORS)
@pytest.mark.parametrize("told", [True, False])
def test_new_subjects(Model, told):
    shares = []
    for seed in range(3):
        X, y, groups = subjects(seed)
        model = Model().fit(X, y, groups=groups if told else None)
        shares.append(coverage(model, *subjects(9, 2000, n_rows=1)[:2]))
    close(np.mean(shares), 0.9, 0.05)


@compiled
@each_in_depth(CLASSIFIERS)
def test_probabilities_for_new_subjects(Model):
    (X, y, groups), (new, truth, _) = subjects(0), subjects(9, 2000, n_rows=1)
    model = Model().fit(X, y > 0, groups=groups)
    close(model.predict_proba(new).max(axis=1).mean(), model.score(new, truth > 0), 0.08)


@compiled
def test_subjects_that_crowd_each_other():
    model = ml.MLMRegressor(300).fit(*subjects(0, 800)[:2])
    assert "left out in groups" in " ".join(model.summary().split())
    close(coverage(model, *subjects(9, 2000, n_rows=1)[:2]), 0.9, 0.04)


@compiled
def test_large_clusters_get_a_warning():
    with pytest.warns(UserWarning, match="about 30 tight clusters.*groups="):
        ml.MLMRegressor().fit(*subjects(0, 30, 0.005, 25)[:2])


@compiled
def test_ordinary_rows_are_not_grouped(rng):
    tables = [rng.normal(size=(n, d)) for n in (12, 50, 400) for d in (1, 2, 9)]
    tables += [
        np.c_[rng.integers(2, size=(400, 5)), rng.normal(size=400)],
        np.linspace(0, 1, 99)[:, None],
    ]
    for X in tables:
        assert "singly" in quick(ml.RLSRegressor).fit(X, X[:, 0]).summary()


@compiled
@pytest.mark.parametrize("settings", [{"n_references": 100}, {"n_references": 100, "alpha": 30.0}])
def test_groups_that_a_sample_splits(monkeypatch, settings):
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 2000)
    X, y, groups = subjects(0, 200, n_rows=30)
    model = ml.MLMRegressor(scaling="standard", **settings).fit(X, y, groups=groups)
    close(coverage(model, *subjects(9, 2000, n_rows=1)[:2]), 0.9, 0.05)


@compiled
def test_cv_keeps_groups_whole():
    X, y, groups = subjects(0, 40)
    model = ml.MLMRegressor("cv", **PAPER).fit(X, y, groups=groups)
    assert model.cv_results_["mse"].min() > 0.7  # the subjects' own noise is 1


@each([ml.RLSRegressor, ml.LapRLSClassifier])
def test_bad_groups(Model):
    for groups, message in [
        (range(29), r"shape \(29,\), but X has 30 rows"),
        (["a", None] * 15, "missing value at row 1"),
        (pd.Series([1, 2, np.nan] * 10), "missing value at row 2"),
        (["a"] * 30, "one label for all"),
    ]:
        with pytest.raises(ValueError, match=message):
            quick(Model).fit(*problem(Model), groups=groups)


@each([ml.RLSRegressor, ml.LapRLSClassifier])
def test_groups_are_routed(Model):
    (X, y), groups = problem(Model), np.arange(30) // 3
    with sklearn.config_context(enable_metadata_routing=True):
        model = quick(Model, alpha=[0.1]).set_fit_request(groups=True)
        run = cross_validate(
            model,
            X,
            y,
            cv=GroupKFold(2),
            params={"groups": groups},
            return_estimator=True,
            return_indices=True,
        )
    train = run["indices"]["train"][0]
    expected = model.fit(X[train], y[train], groups=groups[train]).loo_predictions_
    close(run["estimator"][0].loo_predictions_, expected)


def branin(U):
    a, b = 15 * U[:, 0] - 5, 15 * U[:, 1]
    return (
        (b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6) ** 2
        + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a)
        + 10
    )


@compiled
def test_a_smooth_function_from_thirty_points(rng):
    new, designs = (
        rng.random((500, 2)),
        (qmc.LatinHypercube(2, seed=s).random(30) for s in range(20)),
    )
    scores = [ml.RLSRegressor().fit(U, branin(U)).score(new, branin(new)) for U in designs]
    assert min(scores) > 0.6
    assert np.median(scores) > 0.95


@pytest.mark.parametrize("seed", range(5))
def test_rounding_does_not_choose_alpha_on_a_level_stretch(seed):
    rng = np.random.default_rng(seed)
    solver = SimpleNamespace(unit=1.0, solve=lambda alpha, holdout: alpha)

    def loss(alpha):
        return 1 + max(np.log10(alpha) + 5, 0) + 1e-5 * rng.normal()

    assert 1e-6 < choose_alpha(solver, range(50), loss, Alphas()).result <= 1e-5


@compiled
@each_in_depth(REGRESSORS)
def test_one_heavy_weight(Model):
    weights = np.r_[1e6, np.ones(199)]
    assert min(Model().fit(*easy(seed=s), weights).score(*easy(999, 9)) for s in range(4)) > 0.9


def test_capped_weights():
    close(capped(np.r_[1e6, np.ones(95)]), np.r_[5, np.ones(95)])
    close(capped(np.r_[1e6, 1e5, np.ones(90)]), np.r_[5, 5, np.ones(90)])
    close(capped(weights := np.linspace(1, 3, 50)), weights, 0)


@compiled
@each_in_depth(REGRESSORS)
@pytest.mark.slow
def test_ten_rows(Model):
    new = easy(500, 99)
    assert np.mean([coverage(Model().fit(*easy(10, seed)), *new) for seed in range(40)]) >= 0.85


@compiled
def test_alpha_per_target(rng):
    X, new = rng.random((2, 150, 2))
    Y = np.c_[np.sin(3 * X[:, 0]), X[:, 1] + rng.normal(size=150)]
    model = ml.RLSRegressor(gamma=1, alpha_per_target=True).fit(X, Y)
    alone = [ml.RLSRegressor(gamma=1).fit(X, y) for y in Y.T]
    close(model.predict(new), np.transpose([each.predict(new) for each in alone]))
    close(model.alpha_, [each.alpha_ for each in alone])
    model.set_params(gamma="auto").fit(X, Y)
    assert np.ndim(model.gamma_) == 0
    assert model.alpha_[0] < 1e-3 * model.alpha_[1]


def design(kind, n, rng):
    """Return a function that draws (X, y, groups) of an easy problem."""

    def draw(n, copies=1):
        groups = np.arange(n) // (3 if kind == "groups" else 1)
        X = rng.integers(3, size=(n, 2)) if kind == "discrete" else rng.normal(size=(n, 2))[groups]
        X = X + 0.05 * rng.normal(size=X.shape) * (kind == "groups")
        y = 2 * X[:, 0] + 0.2 * rng.normal(size=n)[groups] + 0.1 * rng.normal(size=n)
        return np.tile(X, (copies, 1)), np.tile(y, copies), groups if kind == "groups" else None

    return draw(3 * n if kind == "groups" else n, 3 if kind == "copies" else 1), draw(600)[:2]


@compiled
@each_in_depth(REGRESSORS)
@pytest.mark.parametrize("kind", ["plain", "discrete", "copies", "groups"])
@pytest.mark.slow
def test_an_easy_problem_is_never_lost(Model, kind):
    shares, scores = [], []
    for n in range(10, 51, 4):
        (X, y, groups), new = design(kind, n, np.random.default_rng(n))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            model = Model().fit(X, y, groups=groups)
            shares.append(coverage(model, *new))
        scores.append(model.score(*new))
    assert np.mean(shares) >= 0.85
    assert min(scores) > 0.65  # 0.99 is the most, but ten rows leave much beyond their range
    assert np.mean(scores) > 0.92


@compiled
@pytest.mark.slow
@pytest.mark.heavy
def test_a_weak_graph_does_little_harm():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        y = rng.integers(2, size=1000)
        X = rng.normal(size=(1000, 200)) + np.outer(y, np.full(200, 2.5 / 200**0.5))
        few = np.where(np.arange(1000) < 80, y, -1)
        scores = [
            ml.LapRLSClassifier(graph_alpha=a).fit(X, few).score(X[80:], y[80:])
            for a in ("auto", 0)
        ]
        assert scores[0] >= scores[1] - 0.03


def test_two_labels_reach_past_the_data():
    X = np.array([0, 1, 2, 10, 11, 12])[:, None]
    model = ml.LapRLSClassifier().fit(X, ["A", *[None] * 4, "B"])
    assert "".join(model.predict([[14], [18], [30], [-9]])) == "BBBA"


def test_copies_of_replicates_leave_together(rng):
    X, y = np.arange(24)[:, None] % 4, rng.normal(size=24)
    once = ml.RLSRegressor(gamma=0.5, alpha=[0.3]).fit(X, y, np.full(24, 3)).loo_predictions_
    thrice = ml.RLSRegressor(gamma=0.5, alpha=[0.3]).fit(np.tile(X, (3, 1)), np.tile(y, 3))
    close(thrice.loo_predictions_[:24], once)
