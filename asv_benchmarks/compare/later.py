"""Forecasts of later rows, beside CatBoost and beside repeating each series' last season."""

import re

import numpy as np
import pandas as pd
from common import data_folder, geometric_mean, header, row, run, seconds
from tables import contestants, interval_score, read

import minlearn

# name: (the time, the columns that name a series, how many of its rows the naive forecast repeats)
TABLES = {
    "employment": ("date", ["sector"], 12),
    "house_sales": ("date", ["city"], 12),
    "investment": ("year", ["firm"], 1),
    "petrol_demand": ("year", ["country"], 1),
    "petrol_weekly": ("date", [], 52),
    "ridership": ("date", [], 364),
    "road_deaths": ("year", ["state"], 1),
    "state_product": ("year", ["state"], 1),
    "bike": ("dteday", ["hr"], 7),
    "hotel_rates": ("arrival_date", [], 1000),
}


def split(name):
    """Train on the first four fifths of the times."""
    X, y, _ = read(name)
    time = TABLES[name][0]
    if time != "year":
        X[time] = pd.to_datetime(X[time])
    times = np.unique(X[time])
    early = (X[time] < times[4 * len(times) // 5]).to_numpy()
    return X[early], y[early], X[~early], y[~early]


def repeated(name, X, y, later):
    _, series, period = TABLES[name]
    keys, later_keys = (np.ravel(A[series]) if series else np.zeros(len(A)) for A in (X, later))
    guess = np.empty(len(later))
    for key in set(later_keys):
        guess[later_keys == key] = np.resize(y[keys == key][-period:], np.sum(later_keys == key))
    return guess


def boosted(name, X, y, later):
    """CatBoost takes no dates, so it gets the time as a number, the month and the weekday."""
    time = TABLES[name][0]

    def numbers(A):
        if time == "year":
            return A
        parts = {"month": A[time].dt.month, "weekday": A[time].dt.day_of_week}
        return A.assign(**parts, **{time: (A[time] - X[time].min()).dt.days})

    _, (model, A, B), _ = contestants(name, numbers(X), numbers(later), False)
    # Its default encoding of a category cannot tell series of very different sizes apart.
    return model.set_params(one_hot_max_size=100).fit(A, y).predict(B)


def panels():
    ratios = "÷ CatBoost's", "÷ the repeat's", "Claimed ÷ it", "Time ÷ no backtest's"
    header("Table", "Rows", "RMSE", "Interval score", "90% covers", *ratios)
    lines = []
    covered = []
    for name in TABLES:
        X, y, later, truth = split(name)
        model, flat = minlearn.MLMRegressor(), minlearn.MLMRegressor(time_feature=None)
        repeats = 3 if len(y) > 1000 else 12
        times = [seconds(lambda m=m, X=X, y=y: m.fit(X, y), repeats) for m in (model, flat)]
        guesses = model.predict(later), boosted(name, X, y, later), repeated(name, X, y, later)
        ours, *theirs = (np.sqrt(np.mean((guess - truth) ** 2)) for guess in guesses)
        low, high = model.predict_interval(later)
        claimed = float(re.search(r"Later error +RMSE (\S+),", model.summary())[1])
        covered.append(100 * np.mean((low <= truth) & (truth <= high)))
        lines.append([*ours / np.array(theirs), claimed / ours, times[0] / times[1]])
        row(name, f"{len(y):,}", ours, interval_score(low, high, truth), covered[-1], *lines[-1])
    means = np.mean(covered), *geometric_mean(lines)
    row("**Mean**", "", "", "", *(f"**{mean:.3g}**" for mean in means))


def series():
    table = pd.read_csv(data_folder() / "series" / "seasonal.csv.gz")
    header("Series", "Rows", "MAPE, %", "The last year repeated", "90% covers")
    for name, rows in table.groupby("series"):
        X, y, n = rows[["date"]], rows.target.to_numpy(), 3 * len(rows) // 4
        model = minlearn.MLMRegressor().fit(X[:n], y[:n])
        low, high = model.predict_interval(X[n:])
        last_year = np.resize(y[n - X.date.str[5:7].nunique() : n], len(y) - n)
        errors = (100 * np.mean(np.abs(g / y[n:] - 1)) for g in (model.predict(X[n:]), last_year))
        row(name, len(y), *errors, 100 * np.mean((low <= y[n:]) & (y[n:] <= high)))


if __name__ == "__main__":
    run([panels, series])
