"""Counts and monotone rules, beside the models that people keep for them."""

import time

import catboost
import lightgbm
import numpy as np
import pandas as pd
from common import geometric_mean, header, row, run
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import KFold
from tables import as_categories, read, split, text_columns, trial

import minlearn

RULES = {
    "california_housing": {"medianIncome": 1, "totalRooms": 1, "population": -1},
    "concrete": {"cement": 1, "water": -1, "age": 1, "slag": 1},
    "insurance": {"age": 1, "bmi": 1, "children": 1},
    "power_plant": {"AT": -1, "V": -1, "RH": -1},
    "flights": {"dep_delay": 1, "distance": -1, "hour": 1},
    "income": {"education_num": 1, "capital_gain": 1, "hours_per_week": 1},
    "german_credit": {"duration": -1, "credit_amount": -1, "age": 1, "installment_commitment": -1},
    "churn": {"total_day_minutes": 1, "total_eve_minutes": 1, "number_customer_service_calls": 1},
}


def timed_fit(model, *arguments):
    start = time.perf_counter()
    model.fit(*arguments)
    return time.perf_counter() - start


def count_tables():
    X, claims, _ = read("car_claims")
    exposure, cost = X.pop("exposure").to_numpy(), X.pop("cost").to_numpy()
    yield "car_claims", X, claims / exposure, exposure
    yield "car_claims, cost", X, cost / exposure, exposure
    for name in ("credit_reports", "hospital_stays", "medicaid_visits"):
        X, y, _ = read(name)
        yield name, X, y, np.ones(len(y))


def glm(X, y, weights, new):
    codes = pd.get_dummies(pd.concat([X, new]), dtype=float)
    codes = (codes - codes.mean()) / codes.std()
    fits = PoissonRegressor(alpha=1e-3 * y.mean(), max_iter=1000).fit(codes[: len(X)], y, weights)
    return fits.predict(codes[len(X) :])


def boosted(X, y, weights, new):
    quiet = {"verbose": 0, "allow_writing_files": False}
    model = catboost.CatBoostRegressor(
        loss_function="Poisson", cat_features=text_columns(X), **quiet
    )
    return y.mean() * model.fit(X, y / y.mean(), sample_weight=weights).predict(new)


def counts():
    ratios = "MLM ÷ the better", 'Time ÷ `"squared_error"`\'s'
    header("Three folds", "CatBoost's deviance", "The GLM's", *ratios)
    lines = []
    for name, X, y, w in count_tables():
        deviances = times = 0
        for a, b in KFold(3, shuffle=True, random_state=0).split(X):
            train, new = (X.iloc[a], y[a], w[a]), X.iloc[b]
            models = minlearn.MLMRegressor(), minlearn.MLMRegressor(loss="squared_error")
            times += np.array([timed_fit(model, *train) for model in models])
            guesses = boosted(*train, new), glm(*train, new), models[0].predict(new)
            deviances += np.array(
                [mean_poisson_deviance(y[b], g, sample_weight=w[b]) for g in guesses]
            )
        lines.append([deviances[2] / deviances[:2].min(), times[0] / times[1]])
        row(name, *deviances[:2] / 3, *(f"{v:.3f}" for v in lines[-1]))
    row("**Mean**", "", "", *(f"**{v:.3f}**" for v in geometric_mean(lines)))


def violations(model, X, rules):
    """Count the steps against a rule, along lines through 50 rows and far beyond the data."""
    count = 0
    for name, sign in rules.items():
        grid = np.linspace(2 * X[name].min() - X[name].max(), 2 * X[name].max(), 200)
        rows = X[:50].loc[X.index[:50].repeat(200)].assign(**{name: np.tile(grid, 50)})
        guess = (
            model.predict_proba(rows)[:, 1] if hasattr(model, "classes_") else model.predict(rows)
        )
        count += np.sum(sign * np.diff(guess.reshape(50, 200)) < -1e-12 * np.abs(guess).max())
    return int(count)


def monotone():
    header("Set", "Rows", "Violations", "Loss ÷ LightGBM's", "Loss ÷ no rules'", "Time ÷ no rules'")
    lines = []
    for name, rules in RULES.items():
        X, y, X_test, y_test, classes = split(name)
        kind, signs = "Classifier" if classes else "Regressor", [rules.get(c, 0) for c in X]
        ruled, free = (getattr(minlearn, "MLM" + kind)(monotonic_cst=r) for r in (rules, None))
        ours, plain = (np.array(trial(m, X, y, X_test, y_test, classes)) for m in (ruled, free))
        peer = getattr(lightgbm, "LGBM" + kind)(monotone_constraints=signs, verbose=-1)
        theirs, _ = trial(peer, as_categories(X, X), y, as_categories(X_test, X), y_test, classes)
        lines.append([ours[0] / theirs, *ours / plain])
        row(name, f"{len(y):,}", violations(ruled, X_test, rules), *lines[-1])
    row("**Mean**", "", "", *(f"**{v:.3g}**" for v in geometric_mean(lines)))


if __name__ == "__main__":
    run([counts, monotone])
