"""Step features, at the values where the target jumps."""

import warnings

import numpy as np
import pytest
from helpers import close, compiled
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

import minlearn as ml
from minlearn._auto import thresholds
from minlearn._data.sample import Sample
from minlearn._model.links import Identity


def surcharge(n_rows, seed=0):
    """Above 0.6 in the first column, the rows that have the second pay 4 more."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.random(n_rows), rng.random(n_rows) < 0.5, rng.random(n_rows)]
    return X, 4 * (X[:, 0] > 0.6) * X[:, 1] + X[:, 2] + 0.1 * rng.normal(size=n_rows)


def steps(X, y, groups=None):
    rows = Sample.unmerged(X, y[:, None], np.ones(len(y)), groups)
    return thresholds.jump_features(rows, np.full(X.shape[1], "number"), Identity())


@given(seed=st.integers(0, 1000))
def test_the_first_split_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(200, 3)), rng.uniform(0.5, 2, 200)
    Y = np.c_[X[:, 0] + X[:, 1], X[:, 2]] + 0.3 * rng.normal(size=(200, 2))
    ((j, node, cut),) = thresholds._splits(np.sort(X.T), np.argsort(X.T), Y, weights, 1)
    tree = DecisionTreeRegressor(max_depth=1, min_samples_leaf=10).fit(X, Y, weights).tree_
    assert (j, cut) == (tree.feature[0], tree.n_node_samples[1])
    close(X[node[cut - 1 : cut + 1], j].mean(), tree.threshold[0], 1e-6)


def test_the_evidence_is_a_likelihood_ratio(rng):
    x, weights = np.sort(rng.random(60)), rng.uniform(0.5, 2, 60)
    u = x - x[29:31].mean()
    y = u + 2 * (u > 0) + rng.normal(size=60)
    A, root = np.c_[np.ones(60), u, u.clip(0), u > 0], np.sqrt(weights)
    joined, apart = (np.linalg.lstsq((A.T[:k] * root).T, y * root, None)[1][0] for k in (3, 4))
    close(thresholds._jump(x, y[:, None], weights, 30) / np.log(joined / apart), 60, 0.05)


def test_a_jump_among_some_rows_is_found():
    X, y = surcharge(2000)
    found, payers = steps(X, y), X[X[:, 1] == 1]
    assert found.source.tolist() == [0]
    close(found(payers)[:, 0], 2.0 * (payers[:, 0] > 0.6))
    assert not len(steps(X, y, groups=np.arange(2000) // 5).source)


@pytest.mark.parametrize("shape", [np.zeros_like, np.positive, np.abs, np.square, np.sin])
@pytest.mark.parametrize("noise", [0.01, 1])
def test_a_continuous_target_has_no_steps(rng, shape, noise):
    X = rng.uniform(-3, 3, size=(1000, 3))
    assert not len(steps(X, shape(X[:, 0]) + noise * rng.normal(size=1000)).source)


@compiled
@pytest.mark.parametrize("rules", [None, [1, 0, 0]])
def test_a_jump_stays_sharp(rules, tmp_path):
    X, y = surcharge(2000)
    ml.save(ml.MLMRegressor(monotonic_cst=rules).fit(X, y), tmp_path / "model")
    model = ml.load(tmp_path / "model")
    close(model.predict([[0.59, 1, 0.5], [0.61, 1, 0.5]]), [0.5, 4.5], 0.25)
    if rules:
        line = np.c_[np.linspace(-1, 2, 3000), np.ones((3000, 2))]
        assert np.diff(model.predict(line)).min() > -1e-12


@compiled
@pytest.mark.slow
def test_a_step_is_no_range_for_later_batches():
    model = ml.MLMRegressor().fit(*surcharge(2000))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.partial_fit(*surcharge(300, 1))
    assert model.score(*surcharge(500, 2)) > 0.95
