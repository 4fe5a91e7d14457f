"""The additive model against dense algebra, and tables that are hard without it."""

import numpy as np
import pandas as pd
import pytest
from helpers import HEAVY, close, compiled, coverage, outputs, peak_bytes
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

import minlearn as ml
from minlearn._model.gam import GAMPenalty, GAMRows, IRLSStep, fit_gam
from minlearn._model.losses import LOSSES
from minlearn._model.tables import GAMBasis, Knots
from minlearn._numerics import linalg

pytestmark = compiled


def design(rng, n=80):
    """Return a grid of two numbers, a category and their pairs; positions; and its columns."""
    X = np.c_[rng.normal(size=(n, 2)), rng.integers(3, size=n)]
    grid = GAMBasis.of([Knots.of(X, j, j == 2, 5) for j in range(3)])
    grid = GAMBasis(grid.axes, np.r_[grid.sides, [[1, 2], [2, 3]]])
    positions, prior = grid.positions(X), GAMPenalty(grid)
    cells = np.vstack(
        [
            np.hstack([np.kron(*(hat(p[a], grid.axes[a].n_cells) for a in s)) for s in grid.sides])
            for p in positions
        ]
    )
    return prior, positions, cells @ prior.T


def hat(position, size):
    return (1 - np.abs(np.arange(size) - position)).clip(0)


@pytest.mark.parametrize("grouped", [False, True])
def test_a_step_is_ridge_regression_and_leaves_rows_out_exactly(rng, grouped):
    prior, positions, Phi = design(rng)
    y, w, penalties = (
        rng.normal(size=(80, 1)),
        rng.uniform(1, 2, 80),
        1 + rng.random(len(prior.sizes)),
    )
    step = IRLSStep.solve(prior, GAMRows(positions, y, w), prior.sums(positions, w, y), penalties)

    def ridge(w):
        return Phi @ np.linalg.solve(
            w * Phi.T @ Phi + np.diag(penalties[prior.block]), w * Phi.T @ y
        )

    close(fitted := step.read(step.values), ridge(w))
    units = np.arange(80) % 5 if grouped else np.arange(80)
    expected = [ridge(w * (units != unit))[i] for i, unit in enumerate(units)]
    close(step.out_of_fold(fitted, np.ones(80), units if grouped else None), expected)


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_the_rounds_reach_the_penalised_likelihoods_peak(rng, loss):
    prior, positions, Phi = design(rng, 300)
    y = 1.0 * (positions[:, 2:3] + 3 * rng.normal(size=(300, 1)) > 2)
    rows = GAMRows(positions, y, np.ones(300))
    step = fit_gam(prior, loss, rows, 0 * y, np.ones(len(prior.sizes)), 12)
    pull = step.strengths[prior.block, None] * step.coef
    close(Phi.T @ (y - loss.inverse(step.read(step.values))), pull, 0.02)


@given(st.integers(0, 10**6), st.integers(1, 12))
def test_nonnegative_least_squares(seed, size):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(20, size)), rng.normal(size=20)
    close(linalg.nonnegative(A.T @ A, A.T @ b), nnls(A, b)[0], 1e-6)


def test_the_real_pair_is_taken_first(rng):
    X = rng.normal(size=(2000, 10))
    y = X[:, 2] * X[:, 7] + np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=2000)
    model = ml.MLMRegressor(interaction_cst="pairwise").fit(X[:1000], y[:1000])
    assert "each column; x2 × x7" in model.summary()
    assert model.score(X[1000:], y[1000:]) > 0.85


def test_batches_move_the_effects(rng):
    X = rng.normal(size=(9000, 4))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(size=9000)
    model = ml.MLMRegressor(interaction_cst="no_interactions")
    for rows in np.split(np.arange(6000), 20):
        model.partial_fit(X[rows], y[rows])
    whole = ml.MLMRegressor(interaction_cst="no_interactions").fit(X[:6000], y[:6000])
    assert model.score(X[6000:], y[6000:]) > whole.score(X[6000:], y[6000:]) - 0.02


@pytest.mark.parametrize(
    "width", [301, pytest.param(300, marks=HEAVY), pytest.param(1500, marks=HEAVY)]
)
def test_a_product_among_many_columns(rng, width):
    X = rng.normal(size=(1500, width))
    y = 3 * X[:, 0] * X[:, 1]
    assert ml.MLMRegressor().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.97


@pytest.mark.slow
def test_a_fifth_target_costs_the_others_nothing(rng):
    X = rng.normal(size=(400, 10))
    Y = np.sin(2 * X[:, ::2] * X[:, 1::2])
    four, five = (ml.MLMRegressor().fit(X[:300], Y[:300, :k]).predict(X[300:]) for k in (4, 5))
    close(five[:, :4], four)


@pytest.mark.slow
def test_a_rare_level_among_many_rows(rng):
    X = pd.DataFrame(rng.normal(size=(20_200, 3))).assign(shop=rng.choice(list("abcde"), 20_200))
    X.loc[19_988:, "shop"] = "rare"
    y = np.sin(X[0]) + X[1] + 5 * (X.shop == "rare") + 0.2 * rng.normal(size=20_200)
    model, new = ml.MLMRegressor().fit(X[:20_000], y[:20_000]), X[20_000:]
    assert np.mean(model.predict(new) - model.predict(new.assign(shop="a"))) > 4
    assert coverage(model, new, y[20_000:]) > 0.5


@pytest.mark.slow
@pytest.mark.heavy
def test_an_idle_date_costs_no_detail(rng):
    X = pd.DataFrame(rng.random((33_000, 8)))
    y = np.sin(25 * X[5] * X[6]) + X[0] + 0.3 * rng.normal(size=len(X))
    dates = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(10**8, size=len(X)), "s")
    without, dated = (
        1 - ml.MLMRegressor().fit(T[:30_000], y[:30_000]).score(T[30_000:], y[30_000:])
        for T in (X, X.assign(day=dates))
    )
    assert dated < 1.15 * without


@pytest.mark.slow
@pytest.mark.heavy
def test_hundreds_of_classes(rng):
    y = np.arange(10_000) % 500
    X = rng.normal(size=(500, 10))[y] + 0.3 * rng.normal(size=(10_000, 10))
    model = ml.MLMClassifier()
    assert peak_bytes(lambda: model.fit(X, y), warm=False) < 1e9
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("categories", [[0], "auto"])
def test_many_classes_get_effects_beside_categories(rng, categories):
    X = np.c_[rng.integers(8, size=1200), rng.normal(size=(1200, 2))]
    y = np.where(rng.random(1200) < 0.7, X[:, 0], rng.integers(8, size=1200)).astype(int)
    model = ml.MLMClassifier(categorical_features=categories).fit(X[:300], y[:300])
    assert ("Effects" in model.summary()) == (categories != "auto")
    assert model.score(X[300:], y[300:]) > 0.68  # the best is 0.74


@pytest.mark.parametrize("given", [{}, {"loss": "poisson"}, {"interaction_cst": "pairwise"}, None])
def test_a_wide_table_in_which_no_column_stands_out(rng, given):
    X, y = rng.normal(size=(160, 400)), rng.integers(2, size=160)
    model = ml.MLMClassifier() if given is None else ml.MLMRegressor(**given)
    guess = getattr(model.fit(X[:60], y[:60]), "predict_proba", model.predict)(X[60:])
    assert np.abs(guess - 0.5).mean() < 0.15


def test_the_ends_of_months(rng):
    X = pd.DataFrame({"day": pd.date_range("2020", periods=900)})
    y = 3 * (X.day.dt.is_month_end | (X.day.dt.day <= 2)) + 0.3 * rng.normal(size=900)
    assert ml.MLMRegressor().fit(X[:730], y[:730]).score(X[730:], y[730:]) > 0.75


@pytest.mark.parametrize("classes", [False, True])
def test_the_choice_of_pairs_does_not_hang_on_rounding(rng, classes):
    X = np.c_[rng.normal(size=(300, 6)), rng.integers(5, size=(300, 3))]
    y = 0.4 * np.sum(X[:, :6] * X[:, 3:], axis=1) + rng.normal(size=300)
    Model, y = (ml.MLMClassifier, y > 0) if classes else (ml.MLMRegressor, y)
    model, order = Model(categorical_features=[6, 7, 8]), rng.permutation(300)
    expected = outputs(model.fit(X, y), X)
    assert "each column; x" in model.summary()
    close(outputs(model.fit(X[order], y[order]), X), expected, 1e-7)


def test_ordered_levels_are_their_codes(rng):
    codes, names = rng.integers(30, size=300), rng.permutation([f"g{i}" for i in range(30)])
    y = codes + 3 * rng.normal(size=300)
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(codes, names, ordered=True)})
    ordered, plain = (ml.MLMRegressor().fit(T[:60], y[:60]) for T in (X, codes[:, None]))
    close(ordered.predict(X), plain.predict(codes[:, None]))
    close(ordered.predict(X.astype(str)), ordered.predict(X), 0)
    assert ordered.effect("grade").values.tolist() == names.tolist()
