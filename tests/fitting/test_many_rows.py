"""The default MLM's route for many rows: a global fit, target encodings and local solves."""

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
from minlearn._auto.additive.target_encoding import TargetEncoding, level_keys, level_means
from minlearn._auto.local import experts
from minlearn._auto.local.fitting import EXACT_ROWS
from minlearn._auto.metric import second_distance
from minlearn._auto.metric.distance import LearnedDistance
from minlearn._auto.metric.likelihood import MetricRows
from minlearn._data import limits, sampling
from minlearn._data.data import Data
from minlearn._data.features import Features
from minlearn._data.folds import CVPlan
from minlearn._data.sample import Sample
from minlearn._model.basis import Basis
from minlearn._numerics import memory
from minlearn._numerics.forest import Forest

KERNEL = LearnedDistance(np.vstack([np.full((4, 2), 0.3), [np.inf] * 2]), np.ones(3))


def ripples(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 2))
    return X, np.sin(25 * X[:, 0] * X[:, 1]) + X[:, 0] + 0.1 * rng.normal(size=n)


def terrain(n, seed=0):
    """Return a surface with more detail than a few hundred references can hold."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, 2))
    return X, np.sin(60 * X[:, 0] * X[:, 1]) + X[:, 0] + 0.1 * rng.normal(size=n)


def has_leaves(model):
    return "Local fits" in model.summary()


def leaves_of(rows, alpha, forest):
    basis = Basis(Features.of(np.arange(2)), KERNEL, rows.X)
    return experts.solve_leaves(basis, rows, KERNEL, alpha, forest)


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
    forest = Forest.grow(E := KERNEL.coordinates(Z), 2, 15, seed=0)
    rows = Sample.unmerged(Z, y[:, None], weights, groups)
    leaves, held_out = leaves_of(rows, 0.2, forest)
    D = naive.learned_distance(Z, Z, *vars(KERNEL).values())
    units = rows.inverse if groups is None else groups

    def blend(i, leave_out):
        answers, closeness = [], []
        for leaf in forest.leaves(E[[i]])[:, 0]:
            at = [j for j in forest.rows(leaf) if not (leave_out and units[j] == units[i])]
            coef, intercept = naive.bordered(-D[at][:, at], y[at], 0.2, weights[at])
            answers.append(intercept - D[i, at] @ coef)
            closeness.append(np.sqrt(np.sum((D[i, at] + leaves.nugget) ** -4.0)))
        return np.average(answers, weights=closeness)

    close(leaves(Z)[:, 0], [blend(i, False) for i in range(40)])
    close(held_out[:, 0], [blend(i, True) for i in range(40)])


def test_a_leaf_that_will_not_factorise_adds_nothing():
    Z, y = ripples(40)
    rows, forest = Sample.unmerged(Z, y[:, None], np.ones(40)), Forest.grow(Z, 2, 15, seed=0)
    leaves, held_out = leaves_of(rows, -99.0, forest)
    close([leaves(Z), held_out], 0, 0)


def test_rounding_in_the_residuals_leaves_their_distance_as_it_is(rng):
    Z, y = ripples(60)
    nudged = y + 1e-8 * rng.random(60)
    start = second_distance.first_guess(Z, KERNEL, np.arange(2))
    rest = np.ones(60), None, "residuals", np.arange(60), 0
    rows = [MetricRows(Z, each[:, None], *rest) for each in (y, nudged)]
    np.testing.assert_equal(*(second_distance.learned(each, start, 20, 0) for each in rows))


@pytest.mark.parametrize("columns", [[0], [0, 1]])
def test_target_encodings_are_shrunken_means(rng, columns):
    X, groups = rng.integers(4, size=(60, 2)).astype(float), np.arange(60) // 2
    y, X[:5, 0] = X[:, 0] + rng.normal(size=60), np.nan
    rows = Sample.unmerged(X, y[:, None], np.ones(60), groups)
    plan = CVPlan(rows, rows.inverse, rows.weights, groups)
    keys, level = np.unique(level_keys(X, columns), return_inverse=True)
    means, held_out = level_means(plan, rows.Y, rows.weights, level, np.arange(60))
    effects, cells = TargetEncoding(columns, keys, means), np.nan_to_num(X[:, columns], nan=9)
    same = (cells[:, None] == cells).all(axis=2)
    shrinkage = same @ y / effects(X)[:, 0] - same.sum(axis=1)
    close(shrinkage, shrinkage[0], 1e-7)
    same &= groups[:, None] != groups
    close(held_out[:, 0], same @ y / (same.sum(axis=1) + shrinkage[0]))
    close(effects(X + 0.5)[5:], 0, 0)


@compiled
@pytest.mark.parametrize("Model", [ml.MLMRegressor, ml.MLMClassifier])
@pytest.mark.slow
def test_local_fits_find_the_detail(Model, tmp_path):
    (X, y), (new, truth) = terrain(7000), terrain(3000, 1)
    y, truth = (y, truth) if Model is ml.MLMRegressor else (y > 0.5, truth > 0.5)
    model, globally = Model().fit(X, y), Model(400).fit(X, y)
    assert has_leaves(model)
    assert not has_leaves(globally)
    assert 1 - model.score(new, truth) < 0.6 * (1 - globally.score(new, truth))
    if Model is ml.MLMRegressor:
        close(coverage(model, new, truth), 0.9, 0.025)
    else:
        close(model.predict_proba(new).max(axis=1).mean(), model.score(new, truth), 0.015)

    ml.save(model, tmp_path / "model")
    close(outputs(ml.load(tmp_path / "model"), new), outputs(model, new), 0)
    close(outputs(model, new[:1]), outputs(model, new)[:1], 1e-10)
    close(outputs(Model().fit(da.from_array(X, (700, -1)), y), new), outputs(model, new), 1e-6)
    before = model.score(new, truth)
    assert model.partial_fit(new[:500], truth[:500]).score(new, truth) > before - 0.01


@compiled
@pytest.mark.slow
def test_the_leaves_do_not_hang_on_the_signs_of_eigenvectors(monkeypatch, rng):
    X = rng.random((6000, 3))
    y = np.sin(20 * (X[:, 0] - X[:, 1])) + np.sin(60 * X[:, 2] * X[:, 0]) / 2
    y += 0.1 * rng.normal(size=6000)
    model = ml.MLMRegressor().fit(X, y)
    assert has_leaves(model) and "combinations" in model.summary()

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


@compiled
@pytest.mark.slow
@pytest.mark.parametrize(("noise", "most"), [(0.01, 1.6), (0.2, 1.1)])
def test_no_cliff_past_the_exact_route(rng, noise, most):
    X, n = rng.uniform(-1, 1, size=(6000, 4)), EXACT_ROWS
    y = np.sin(3 * X * np.roll(X, 1, axis=1)).sum(axis=1) + noise * rng.normal(size=6000)
    models = [ml.MLMRegressor().fit(X[:size], y[:size]) for size in (n, n + 1)]
    exact, past = (1 - model.score(X[3000:], y[3000:]) for model in models)
    assert past < most * exact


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
@pytest.mark.parametrize(
    ("n_references", "n_classes"),
    [
        (40, 3),
        pytest.param(40, 2, marks=pytest.mark.slow),
        pytest.param("auto", 2, marks=pytest.mark.slow),
        pytest.param("auto", 3, marks=[pytest.mark.slow, pytest.mark.heavy]),
    ],
)
def test_a_rare_class_is_not_lost(monkeypatch, n_classes, n_references):
    monkeypatch.setattr(limits, "MOST_ROWS", 1)
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 3000)
    X, y = problem(n_rows=300_000)
    y = np.where(np.arange(len(y)) % 15_000, (y > 0) * (n_classes - 2), 9)
    X[y == 9] = X[y == 9] / 3 + 8
    model = ml.MLMClassifier(n_references).fit(X, y)
    assert (model.predict(X[y == 9]) == 9).all()
    assert not np.any(model.predict(X[1:9999]) == 9)


@compiled
@pytest.mark.parametrize(
    ("model", "seed"),
    [
        (ml.RLSRegressor(n_references=100), 0),
        pytest.param(ml.RLSRegressor(n_references=100), 1, marks=pytest.mark.slow),
        # At this seed, no leaf of the learner's first steps holds a rare row.
        pytest.param(ml.KMeansRLSRegressor(200), 4, marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_a_rare_level_is_not_lost(model, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(30_000, 4)), columns=list("xuvw"))
    X["plan"] = rng.choice(list("abcde"), len(X))
    X.loc[:11, "plan"] = "rare"
    y = X.x + np.sin(X.u) + 10 * (X.plan == "rare") + 0.3 * rng.normal(size=len(X))
    new = X[-50:].assign(plan="rare")
    effects = model.fit(X, y).predict(new) - new.x - np.sin(new.u)
    assert effects.mean() == pytest.approx(10, abs=2)


@compiled
@pytest.mark.slow
def test_a_ruled_model_of_many_rows_has_few_references():
    model = ml.MLMRegressor(interaction_cst="no_interactions").fit(*problem(n_rows=3000))
    assert model.n_references_ < 1000


def test_a_level_that_the_draw_misses_is_fetched(rng):
    X = np.c_[rng.normal(size=1_000_000), rng.integers(5, size=1_000_000)]
    X[500_000:500_010, 1] = 7
    sample = sampling.covering(Data(X, X[:, :1]), 0, 0, np.array([1]), rng)
    assert np.count_nonzero(sample.X[:, 1] == 7) >= 8 and len(sample) <= 50_010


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


@pytest.mark.slow
def test_local_fits_stay_where_rows_come_again(data_folder):
    table = pd.read_csv(data_folder / "tables" / "classification" / "employee.csv.gz")
    order = np.random.default_rng(1).permutation(len(table))
    X, y = table.drop(columns="target").iloc[order], table.target.to_numpy()[order]
    model = ml.MLMClassifier().fit(X[:9999], y[:9999])
    chances = model.predict_proba(X[9999:])[model.classes_ == y[9999:, None]]
    assert -np.log(chances.clip(1e-4)).mean() < 0.075  # without them it is 0.095
