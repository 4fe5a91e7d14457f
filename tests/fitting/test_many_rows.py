"""The default MLM's route for many rows: a global fit, level effects and local solves."""

from types import SimpleNamespace

import dask.array as da
import naive
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from helpers import close, compiled, coverage, outputs, problem
from hypothesis import given
from hypothesis import strategies as st

import minlearn as ml
from minlearn._core import limits
from minlearn._core.kernels import Learned
from minlearn._core.sample import Sample
from minlearn._core.terms import Leaves, LevelEffects, coordinates, level_keys
from minlearn._fitting import many_rows
from minlearn._numerics import memory
from minlearn._numerics.forest import Forest
from minlearn._solvers import levels, local

KERNEL = Learned(np.vstack([np.full((4, 2), 0.3), [np.inf] * 2]), np.ones(3))


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    sizes = {"EXACT_ROWS": 500, "GLOBAL_REFERENCES": 40, "LEAF_ROWS": 100, "LEARNING_ROWS": 300}
    for name, size in sizes.items():
        monkeypatch.setattr(limits, name, size)


def ripples(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 2))
    return X, np.sin(25 * X[:, 0] * X[:, 1]) + X[:, 0] + 0.1 * rng.normal(size=n)


def has_leaves(model):
    return any(isinstance(each, Leaves) for each in model._fitted.models[0].corrections)


@given(n=st.integers(2, 300), size=st.integers(2, 50), ties=st.booleans())
def test_each_tree_shares_the_rows_among_leaves(n, size, ties):
    E = np.zeros((n, 2)) if ties else np.random.default_rng(n).normal(size=(n, 3))
    forest = Forest.grow(E, 3, size, seed=0)
    assert (np.sort(forest.members.reshape(3, n)) == np.arange(n)).all()
    assert 1 <= np.diff(forest.edges).min() <= np.diff(forest.edges).max() <= size
    leaves = forest.leaves(E)
    assert ties or all(row in forest.rows(leaf) for tree in leaves for row, leaf in enumerate(tree))


@pytest.mark.parametrize("groups", [None, np.arange(40) // 3])
def test_leaves_equal_refitting_each(rng, groups):
    (Z, y), weights = ripples(40), rng.uniform(0.5, 2, 40)
    forest = Forest.grow(E := coordinates(Z, KERNEL), 2, 15, seed=0)
    rows = Sample.unmerged(Z, y[:, None], weights, groups)
    leaves, held_out = local.leaves(rows, KERNEL, 0.2, forest)
    D = naive.learned_distance(Z, Z, *vars(KERNEL).values())
    units = rows.place if groups is None else groups

    def blend(i, leave_out):
        answers, closeness = [], []
        for leaf in forest.leaves(E[[i]])[:, 0]:
            at = [j for j in forest.rows(leaf) if not (leave_out and units[j] == units[i])]
            coef, intercept = naive.bordered(-D[at][:, at], y[at], 0.2, weights[at])
            answers.append(intercept - D[i, at] @ coef)
            closeness.append(np.sqrt(np.sum((D[i, at] + leaves.nugget) ** -4.0)))
        return np.average(answers, weights=closeness)

    close(leaves(Z, Z)[:, 0], [blend(i, False) for i in range(40)])
    close(held_out[:, 0], [blend(i, True) for i in range(40)])


def test_a_leaf_that_will_not_factorise_adds_nothing():
    Z, y = ripples(40)
    rows, forest = Sample.unmerged(Z, y[:, None], np.ones(40)), Forest.grow(Z, 2, 15, seed=0)
    leaves, held_out = local.leaves(rows, KERNEL, -99.0, forest)
    close([leaves(Z, Z), held_out], 0, 0)


def test_rounding_in_the_residuals_leaves_their_distance_as_it_is(rng):
    Z, y = ripples(60)
    nudged = y + 1e-8 * rng.random(60)
    rows = [Sample.unmerged(Z, each[:, None], np.ones(60)) for each in (y, nudged)]
    (a, alpha), (b, other) = (many_rows._local_distance(each, KERNEL, 2, 0) for each in rows)
    np.testing.assert_equal([a.weights, a.amplitudes, alpha], [b.weights, b.amplitudes, other])


@pytest.mark.parametrize("columns", [(0,), (0, 1)])
def test_level_effects_are_shrunken_means(rng, columns):
    X, groups = rng.integers(4, size=(60, 2)).astype(float), np.arange(60) // 2
    y, X[:5, 0] = X[:, 0] + rng.normal(size=60), np.nan
    rows = Sample.unmerged(X, y[:, None], np.ones(60), groups)
    keys, level = np.unique(level_keys(X, columns), return_inverse=True)
    means, held_out = levels.means(rows, level, np.ones(60))
    effects, cells = LevelEffects(columns, keys, means), np.nan_to_num(X[:, columns], nan=9)
    same = (cells[:, None] == cells).all(axis=2)
    shrinkage = same @ y / effects(X, X)[:, 0] - same.sum(axis=1)
    close(shrinkage, shrinkage[0], 1e-7)
    same &= groups[:, None] != groups
    close(held_out[:, 0], same @ y / (same.sum(axis=1) + shrinkage[0]))
    close(effects(X + 0.5, X)[5:], 0, 0)


@compiled
@pytest.mark.parametrize("Model", [ml.MLMRegressor, ml.MLMClassifier])
def test_local_fits_find_the_detail(Model, tmp_path):
    (X, y), (new, truth) = ripples(3000), ripples(3000, 1)
    y, truth = (y, truth) if Model is ml.MLMRegressor else (y > 0.5, truth > 0.5)
    model, globally = Model().fit(X, y), Model(40).fit(X, y)
    assert has_leaves(model)
    assert not has_leaves(globally)
    assert 1 - model.score(new, truth) < 0.6 * (1 - globally.score(new, truth))
    if Model is ml.MLMRegressor:
        close(coverage(model, new, truth), 0.9, 0.025)
        found = ml.multilaterate(model.output_references_, model.predict_distances(new))
        assert np.median(np.abs(found[:, 0] - model.predict(new))) < 0.03
    else:
        close(model.predict_proba(new).max(axis=1).mean(), model.score(new, truth), 0.015)

    ml.save(model, tmp_path / "model")
    close(outputs(ml.load(tmp_path / "model"), new), outputs(model, new), 0)
    close(outputs(model, new[:1]), outputs(model, new)[:1], 1e-10)
    close(outputs(Model().fit(da.from_array(X, (700, -1)), y), new), outputs(model, new), 1e-6)
    before = model.score(new, truth)
    assert model.partial_fit(new[:500], truth[:500]).score(new, truth) > before - 0.01


@compiled
def test_the_leaves_do_not_hang_on_the_signs_of_eigenvectors(monkeypatch, rng):
    X = rng.random((1500, 3))
    y = np.sin(20 * (X[:, 0] - X[:, 1])) + X[:, 2] + 0.1 * rng.normal(size=1500)
    model = ml.MLMRegressor().fit(X, y)
    assert has_leaves(model) and model._fitted.models[0].basis.features.mixing is not None

    def flipped(*arguments, **options):
        values, vectors = eigh(*arguments, **options)
        return values, -vectors

    eigh = scipy.linalg.eigh
    monkeypatch.setattr(scipy.linalg, "eigh", flipped)
    close(ml.MLMRegressor().fit(X, y).predict(X + 0.01), model.predict(X + 0.01), 1e-7)


@compiled
def test_a_close_neighbour_is_recalled(rng):
    """The pairs are not so close as to be near duplicates, which are held out together."""
    X = rng.random((3000, 4))
    y = X[:, 0] + rng.normal(size=3000)
    X, y = np.r_[X, X[:1500] + 1e-2 * rng.normal(size=(1500, 4))], np.r_[y, y[:1500]]
    model = ml.MLMRegressor().fit(X[:4000], y[:4000])
    assert model.score(X[4000:], y[4000:]) > 0.5  # x₀ alone explains 0.08


def test_the_global_alpha_covers_what_the_references_miss():
    Z, y = ripples(60)
    sample, basis = Sample.unmerged(Z, y[:, None], np.ones(60)), SimpleNamespace(kernel=KERNEL)
    G = 0.01 * np.eye(20) - naive.learned_distance(Z[:20], Z[:20], *vars(KERNEL).values())
    variances = []
    for i in range(20):
        others = np.arange(20) != i
        kriging = naive.bordered(G[others][:, others], np.eye(19), 0, np.ones(19))
        contrast = np.insert(-(G[i, others] @ kriging[0] + kriging[1]), i, 1)
        variances.append(contrast @ G @ contrast)
    found = many_rows._unexplained(SimpleNamespace(Z=Z[:20], sample=sample, basis=basis), 0.01)
    close(found, 0.01 / 3 + 2 / 3 / np.median(1 / np.array(variances)))


@compiled
@pytest.mark.slow
@pytest.mark.parametrize(("noise", "most"), [(0.01, 1.6), (0.2, 1.1)])
def test_no_cliff_past_the_exact_route(monkeypatch, rng, noise, most):
    monkeypatch.undo()
    X, n = rng.uniform(-1, 1, size=(6000, 4)), limits.EXACT_ROWS
    y = np.sin(3 * X * np.roll(X, 1, axis=1)).sum(axis=1) + noise * rng.normal(size=6000)
    models = [ml.MLMRegressor().fit(X[:size], y[:size]) for size in (n, n + 1)]
    exact, local = (1 - model.score(X[3000:], y[3000:]) for model in models)
    assert local < most * exact


@compiled
def test_local_fits_are_dropped_when_they_only_learn_subjects(rng):
    groups = np.arange(3000) // 10
    X = rng.normal(size=(300, 3))[groups] + 0.01 * rng.normal(size=(3000, 3))
    y = X[:, 0] + rng.normal(size=300)[groups]
    model, new = ml.MLMRegressor().fit(X, y, groups=groups), rng.normal(size=(3000, 3))
    truth = new[:, 0] + rng.normal(size=3000)
    assert model.score(new, truth) > 0.4  # 0.5 is the most
    close(coverage(model, new, truth), 0.9, 0.04)


@compiled
def test_every_level_counts(rng):
    who, x = rng.integers(600, size=7000), rng.normal(size=7000)
    y = rng.normal(size=600)[who] + x + 0.1 * rng.normal(size=7000)
    frame = pd.DataFrame({"who": np.char.add("id", who.astype(str)), "x": x})
    assert ml.MLMRegressor().fit(frame[:6000], y[:6000]).score(frame[6000:], y[6000:]) > 0.95


@compiled
@pytest.mark.parametrize("n_classes", [pytest.param(2, marks=pytest.mark.slow), 3])
@pytest.mark.parametrize("n_references", ["auto", pytest.param(40, marks=pytest.mark.slow)])
def test_a_rare_class_is_not_lost(monkeypatch, n_classes, n_references):
    monkeypatch.setattr(limits, "LOCAL_ROWS", 0)
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 3000)
    X, y = problem(n_rows=300_000)
    y = np.where(np.arange(len(y)) % 15_000, (y > 0) * (n_classes - 2), 9)
    X[y == 9] = X[y == 9] / 3 + 8
    model = ml.MLMClassifier(n_references).fit(X, y)
    assert (model.predict(X[y == 9]) == 9).all()
    assert not np.any(model.predict(X[1:9999]) == 9)


@compiled
@pytest.mark.parametrize(
    "rows",
    [
        lambda X: 0 * X,
        lambda X: 1 + 1e-15 * X,
        lambda X: X.round(),
        lambda X: np.c_[X[:, 0] > 2, np.ones(len(X)), 1e-9 * X[:, 1] + (X[:, 2] > 0)],
        lambda X: np.where(np.arange(len(X))[:, None] % 4, 0, X),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_ties_and_constants_finish(rows):
    X, y = problem(n_rows=4000)
    model = ml.MLMRegressor().fit(rows(X), y)
    cells = np.unique(rows(X).round(3), axis=0, return_inverse=True)[1].ravel()
    means = (np.bincount(cells, y) / np.bincount(cells))[cells]
    assert model.score(rows(X), y) > 1 - np.var(y - means) / np.var(y) - 0.02
    assert np.isfinite(model.predict_interval(X)).all()


@compiled
def test_the_memory_check_covers_the_local_fits(monkeypatch):
    X, y = ripples(60_000)
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available", lambda: 8e6)
    with pytest.raises(MemoryError, match=r"Fitting locally.*n_references"):
        ml.MLMRegressor().fit(X, y)
