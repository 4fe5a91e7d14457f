"""What a model says of its own accuracy is true of new rows."""

import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import HEAVY, close, compiled, each, easy, problem
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss, roc_auc_score

import minlearn as ml

pytestmark = compiled
CLASSIFIERS = [ml.MLMClassifier, ml.RLSClassifier, ml.KMeansRLSClassifier]


def set_coverage(model, X, y):
    return model.predict_set(X)[np.arange(len(y)), y].mean()


def noise(rng, n_rows, form):
    if form != "words":
        return rng.normal(size=(n_rows, form))
    words = ["".join(word) for word in itertools.product("bcdfg", "aeiou", "klmnp", "aeiou")]
    return pd.DataFrame({"note": [" ".join(rng.choice(words, 12)) for _ in range(n_rows)]})


@each(CLASSIFIERS)
@pytest.mark.parametrize(
    ("n_rows", "form"), [(200, 40), (200, "words"), pytest.param(600, 25, marks=HEAVY)]
)
def test_coin_flips_are_not_claimed_as_skill(Model, n_rows, form):
    found = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, y = noise(rng, n_rows + 600, form), rng.integers(2, size=n_rows + 600)
        model = Model().fit(X[:n_rows], y[:n_rows])
        new = X[n_rows:], y[n_rows:]
        auc = roc_auc_score(y[:n_rows], model.loo_proba_[:, 1])
        found.append(
            [auc, log_loss(new[1], model.predict_proba(new[0])), set_coverage(model, *new)]
        )
    auc, loss, covered = np.mean(found, axis=0)
    assert auc < 0.56 and loss < 0.715 and covered > 0.87


@each([ml.MLMRegressor, ml.RLSRegressor])
def test_a_held_out_prediction_does_not_follow_its_own_target(Model, rng):
    X, y = problem(n_rows=90, n_features=20)
    moves = []
    for row in range(6):
        low, high = (Model().fit(X, y + step * (np.arange(90) == row)) for step in (-1, 1))
        moves.append(high.loo_predictions_[row] - low.loo_predictions_[row])
    assert abs(np.mean(moves)) < 0.03  # of a change of 2; a few shared numbers, such as alpha, move


@pytest.mark.slow
def test_every_row_of_a_large_table_is_held_out_when_asked():
    X, y = easy(2600)
    model = ml.MLMRegressor().fit(X, y)
    before = model.predict(X[:9])
    close(np.std(model.loo_predictions_ - y), 0.105, 0.01)
    close(model.predict(X[:9]), before, 0)


@pytest.mark.slow
def test_one_large_claim_does_not_price_its_twin(data_folder):
    table = pd.read_csv(data_folder / "counts" / "car_claims.csv.gz")
    for seed in range(10):
        X = table.sample(4000, random_state=seed).drop(columns="target")
        exposure, cost = X.pop("exposure"), X.pop("cost")
        model = ml.MLMRegressor(loss="poisson").fit(X, cost / exposure, exposure)
        assert model.predict(X).max() < 12 * cost.sum() / exposure.sum()
    assert "Poisson deviance" in model.summary().partition("Held-out error")[2]


@each(CLASSIFIERS[:2])
def test_a_table_of_counts_is_its_repeated_rows(Model, rng):
    cells = np.array(list(itertools.product(range(4), range(2), range(2), range(2))))
    X, y = cells[:, :3], cells[:, 3]
    risk = 1 / (1 + np.exp(2 - 3 * X[:, 1] - X[:, 2] + (X[:, 0] == 2)))
    counts = np.round(rng.integers(30, 300, 16).repeat(2) * np.where(y, risk, 1 - risk)).astype(int)
    weighted = Model().fit(X, y, counts)
    repeated = Model().fit(X.repeat(counts, 0), y.repeat(counts))
    close(weighted.predict_proba(X), repeated.predict_proba(X), 0.02)
    close(weighted.predict_proba(X)[:, 1], risk, 0.05)
    assert weighted.loo_proba_.shape == (32, 2)


def test_a_table_of_exposures_keeps_its_rates(rng):
    X = np.array(list(itertools.product(range(4), range(4))))
    rate = 0.05 * np.array([1, 3, 1.5, 6])[X[:, 0]] * np.array([2, 1, 3, 1])[X[:, 1]]
    exposure = rng.uniform(2000, 9000, 16)
    model = ml.MLMRegressor(loss="poisson").fit(
        X, rng.poisson(rate * exposure) / exposure, exposure
    )
    close(model.predict(X) / rate, 1, 0.15)


@each(CLASSIFIERS)
def test_class_weights_do_not_change_what_sets_cover(Model, rng):
    X = rng.normal(size=(3800, 2))
    y = np.digitize(X[:, 0] + 0.8 * rng.normal(size=3800), [0.5, 1.2])
    model = Model(class_weight={0: 1, 1: 30, 2: 30}).fit(X[:800], y[:800])
    close(set_coverage(model, X[800:], y[800:]), 0.9, 0.035)


@each([ml.MLMRegressor, ml.RLSClassifier])
def test_calibrating_on_the_training_rows_is_an_error(Model):
    X, y = problem(Model, 200)
    model = Model().fit(X[:120], y[:120])
    for rows in (slice(120), slice(30), slice(None)):
        with pytest.raises(ValueError, match="rows that the model was fitted to"):
            model.calibrate(X[rows], y[rows])
    model.calibrate(X[118:], y[118:])


def test_scikit_learns_calibration_takes_the_log_odds(rng):
    X = rng.normal(size=(6000, 2))
    y = rng.random(6000) < 1 / (1 + np.exp(-8 * X[:, 0]))
    model = ml.MLMClassifier().fit(X[:900], y[:900])
    close(model.decision_function(X), np.diff(np.log(model.predict_proba(X)))[:, 0])
    wrapped = CalibratedClassifierCV(ml.MLMClassifier(), cv=3, ensemble=False).fit(X[:900], y[:900])
    ours, theirs = (log_loss(y[900:], m.predict_proba(X[900:])) for m in (model, wrapped))
    assert theirs < 1.03 * ours


@pytest.mark.slow
def test_a_few_factors_spread_over_thousands_of_columns(rng):
    factors = rng.normal(size=(700, 10))
    X = factors @ rng.normal(size=(10, 5000)) + 3 * rng.normal(size=(700, 5000))
    y = factors[:, 0] + np.sin(factors[:, 1]) + 0.2 * rng.normal(size=700)
    learned, equal = (
        1 - ml.MLMRegressor(scaling=scaling).fit(X[:200], y[:200]).score(X[200:], y[200:])
        for scaling in ("auto", "standard")
    )
    assert learned < 1.15 * equal
