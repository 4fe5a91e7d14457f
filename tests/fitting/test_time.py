"""Later rows: the time column, trends, and what backtests say of the errors."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import HEAVY, close, compiled, coverage, each

import minlearn as ml
from minlearn._auto.time.columns import find_time
from minlearn._data.data import Data
from minlearn._data.schema import Schema

pytestmark = compiled
MODELS = [ml.MLMRegressor, ml.RLSRegressor, ml.KMeansRLSRegressor]


def months(n):
    return pd.DataFrame({"month": pd.date_range("2015", periods=n, freq="MS")})


@pytest.mark.parametrize("Model", [ml.MLMRegressor, ml.RLSRegressor])
@pytest.mark.parametrize("slope", [5, -1.5])
def test_a_trend_goes_on_and_its_interval_widens(rng, Model, slope):
    X, y = months(72), 100 + slope * np.arange(72) + 0.5 * rng.normal(size=72)
    model = Model().fit(X[:36], y[:36])
    close(model.predict(X)[47] / (100 + slope * 47), 1, 0.03 if slope > 0 else 0.1)
    low, high = model.predict_interval(X[36:60])
    assert (high - low)[-1] > 2 * (high - low)[0]
    assert coverage(model, X[36:60], y[36:60]) > 0.8


@pytest.mark.parametrize("n_series", [6, pytest.param(60, marks=HEAVY)])
def test_level_and_wandering_series_get_no_trend(rng, n_series):
    X, drifts = months(180), []
    for k in range(n_series):
        y = rng.normal(size=60).cumsum() if k % 2 else rng.normal(size=60)
        guess = ml.MLMRegressor().fit(X[:60], y).predict(X[168:])
        drifts.append(abs(guess.mean() - y[-3:].mean()) / np.ptp(y))
    assert np.mean(np.array(drifts) > 0.6) <= 1 / 6


def test_other_numbers_go_flat(rng):
    X = np.arange(60.0)[:, None]
    model = ml.MLMRegressor().fit(X, X[:, 0] + rng.normal(size=60))
    with pytest.warns(UserWarning, match="ran from 0 to 59"):
        close(*model.predict([[100], [1000]]))


def test_strong_seasons_do_not_hide_a_trend(rng):
    t = np.arange(130)  # so that the spans of the history hold no whole number of years
    months = pd.DataFrame({"month": pd.date_range("2000", periods=130, freq="MS")})
    y = 0.1 * t + 30 * np.sin(t * np.pi / 6) - 100 + 0.2 * rng.normal(size=130)
    model = ml.MLMRegressor().fit(months[:94], y[:94])
    assert np.abs(model.predict(months[94:]) - y[94:]).mean() < 1


def later_error(model):
    return float(re.search(r"Later error +RMSE (\S+),", model.summary())[1])


def panel(rng, time):
    X = pd.DataFrame({"shop": np.tile([*"abcd"], len(time)), time.name: time.repeat(4).to_numpy()})
    steps = np.arange(len(time)).repeat(4)
    return X, 300 + np.tile([5, 3, -2, -4], len(time)) * steps + 3 * rng.normal(size=len(X))


@each(MODELS)
@pytest.mark.parametrize("time", [months(60).month, pd.Series(range(1960, 2020), name="year")])
def test_each_series_has_its_own_trend(rng, Model, time, tmp_path):
    X, y = panel(rng, time)
    ml.save(Model().fit(X[:192], y[:192]), tmp_path / "model")
    model = ml.load(tmp_path / "model")
    assert model.time_feature_ == time.name and "4, by shop" in model.summary()
    close((model.predict(X[192:]) / y[192:]).reshape(12, 4).mean(axis=0), 1, 0.05)
    assert coverage(model, X[192:], y[192:]) > 0.8
    low, high = model.predict_interval(X[188::4])
    assert np.diff(high - low).min() > 0
    reasons = model.explain(X[-4:])
    close(reasons.base_values + reasons.values.sum(axis=1), model.predict(X[-4:]), 1e-6)
    with pytest.warns(UserWarning, match="levels"):
        start, end = model.predict(X.iloc[[192, -1]].assign(shop="new"))
    close(end / start, 1, 0.06)  # the shared drift is about 0


def test_the_time_column_is_found_or_named(rng):
    n = 80
    X = pd.DataFrame({"year_built": rng.integers(1900, 2000, n), "area": rng.random(n)})
    y = rng.normal(size=n)

    def found(table, **given):
        return ml.RLSRegressor(**given).fit(table, y).time_feature_

    dates = months(n).month
    assert found(X) is None and found(X, time_feature="area") == "area"
    assert found(X.assign(YrSold=rng.integers(2006, 2011, n))) == "YrSold"
    assert found(X.assign(born=rng.permutation(dates), paid=dates)) == "paid"
    assert found(X.assign(paid=dates), time_feature=None) is None
    assert found(np.c_[X.area, 2000 + np.arange(n) // 8]) == 1
    for given, message in [
        ({"time_feature": "town"}, "neither dates nor numbers"),
        ({"time_feature": "day"}, "not among"),
        ({"time_feature": "area", "scaling": None}, "needs scaling"),
    ]:
        with pytest.raises(ValueError, match=message):
            found(X.assign(town=["a", "b"] * 40), **given)


@pytest.mark.parametrize(("start", "most"), [(27, 0.06), (51, 0.15)])
def test_a_dip_does_not_move_the_forecast(rng, start, most):
    t = np.arange(72)
    y = (100 + t) * (1 + 0.15 * np.sin(t * np.pi / 6)) * (1 + 0.02 * rng.normal(size=72))
    y[start : start + 5] *= 0.4
    guess = ml.MLMRegressor().fit(months(60), y[:60]).predict(months(72)[60:])
    assert np.abs(guess / y[60:] - 1).mean() < most


@pytest.mark.slow
def test_the_summary_knows_that_a_level_wanders():
    X, ratios = pd.DataFrame({"day": pd.date_range("2020", periods=750)}), []
    for seed in range(12):  # one walk's ratio is uncertain by a factor of two
        y = np.random.default_rng(seed).normal(size=750).cumsum()
        model = ml.MLMRegressor().fit(X[:600], y[:600])
        ratios.append(
            later_error(model) / np.sqrt(np.mean((model.predict(X[600:]) - y[600:]) ** 2))
        )
    assert 0.5 < np.exp(np.log(ratios).mean()) < 2


def test_days_with_levels_of_their_own(rng):
    X = pd.DataFrame({"hour": pd.date_range("2020", periods=84 * 24, freq="h")})
    y = rng.normal(size=84).repeat(24) + np.sin(X.hour.dt.hour / 4) + 0.2 * rng.normal(size=len(X))
    assert coverage(ml.MLMRegressor().fit(X[:1680], y[:1680]), X[1680:], y[1680:]) > 0.8


def test_a_trend_passes_one(rng):
    y = np.linspace(0.2, 1.2, 48) + 0.005 * rng.normal(size=48)
    close(ml.MLMRegressor().fit(months(36), y[:36]).predict(months(48))[-1], 1.2, 0.04)


@pytest.mark.parametrize("slip", ["placeholder", "year"])
def test_stray_dates_do_not_move_a_trend(rng, slip):
    days = np.datetime64("2020-01-01") + np.arange(360)
    y = 100 + np.arange(360) / 3 + rng.normal(size=360)
    typed = days[:300].copy()
    if slip == "year":
        typed[150] = np.datetime64("2002-05-30")
    else:
        typed[5::10] = np.datetime64("9999-12-31")
    model = ml.MLMRegressor().fit(typed[:, None], y[:300])
    close(model.predict(days[330:, None]), y[330:], 8)
    if slip == "placeholder":
        close(model.predict(typed[5:6, None]), 150, 15)


def test_holidays_come_again(rng):
    X = pd.DataFrame({"day": pd.date_range("2019", "2023-12-31")})
    in_december = X.day.dt.day.where(X.day.dt.month == 12).to_numpy()
    factor = np.select([in_december == 25, abs(in_december - 22) <= 2], [0, 2], 1)
    y = factor * (100 + 5 * rng.normal(size=len(X)))
    guess = ml.MLMRegressor().fit(X[:-365], y[:-365]).predict(X[-365:])
    close(guess[factor[-365:] == 2], 200, 40)
    assert guess[factor[-365:] == 0] < 25


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_rules_and_the_log_link_hold_beyond_the_last_date(rng):
    X, y = panel(rng, months(60).month)
    X["price"] = rng.random(len(X))
    rules = {"month": 1, "price": -1}
    model = ml.MLMRegressor(monotonic_cst=rules, loss="poisson").fit(X, y / (1 + X.price))
    for shop in "ad":
        line = months(600).assign(shop=shop, price=0.5)[X.columns]
        assert np.diff(model.predict(line)).min() > -1e-9
        assert (model.predict(line.assign(price=0.9)) < model.predict(line)).all()
    falling = ml.MLMRegressor(loss="poisson").fit(X, y).predict(line)
    assert 0 < falling[-1] < 1


@pytest.mark.slow
def test_intervals_suit_small_cities_and_large_ones(data_folder):
    table = pd.read_csv(data_folder / "time" / "house_sales.csv.gz")
    y, is_later = table.pop("target").to_numpy(), (table.date >= "2014-08").to_numpy()
    model = ml.MLMRegressor().fit(table[~is_later], y[~is_later])
    sizes = pd.Series(y).groupby(table.city).transform("mean").to_numpy()
    fifths = np.array_split(np.flatnonzero(is_later)[np.argsort(sizes[is_later])], 5)
    assert min(coverage(model, table.iloc[rows], y[rows]) for rows in fifths) > 0.75
    low, high = model.predict_interval(table.iloc[fifths[0]])
    assert np.mean(high - low) < 1.5 * y[fifths[0]].mean()


@pytest.mark.parametrize("sign", [1, -1])
def test_other_dates_are_covered_beyond_their_range(rng, sign):
    days = np.c_[np.arange(500), rng.integers(500, size=500)]
    X = np.datetime64("2020-01-01") + days
    y = sign * (50 + np.sum(days * [0.02, 0.06], axis=1) + rng.normal(size=500))
    known = days[:, 1] < 400
    model = ml.MLMRegressor().fit(X[known], y[known])
    assert model.time_feature_ == 0 and coverage(model, X[~known], y[~known]) > 0.85
    assert np.abs(model.predict(X[~known]) - y[~known]).mean() < 1.5


def test_earlier_rows_are_covered_too(rng):
    X, y = months(72), 100 + 2 * np.arange(72) + rng.normal(size=72)
    assert coverage(ml.MLMRegressor().fit(X[12:], y[12:]), X[:12], y[:12]) > 0.8


@pytest.mark.parametrize(
    ("time", "unknown"),
    [(months(60).month, pd.Timestamp("1900")), (pd.Series(range(1960, 2020), name="year"), 0)],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_trend_is_carried_back_to_a_placeholder(rng, time, unknown):
    y = 2 * np.arange(60) - 10 + rng.normal(size=60)
    guess = ml.MLMRegressor().fit(time.to_frame(), y).predict(pd.DataFrame({time.name: [unknown]}))
    assert -30 < guess[0] < y.max()


def test_the_later_error_counts_a_wild_target(rng):
    X, y = panel(rng, months(48).month)
    y[70] = 50_000
    with pytest.warns(UserWarning, match="far beyond"):
        assert later_error(ml.MLMRegressor().fit(X, y)) > 3000


def test_later_rows_can_calibrate_and_extend_a_model(rng):
    X = pd.DataFrame({"day": pd.date_range("2020", periods=500).repeat(3), "a": rng.random(1500)})
    t = np.arange(1500) / 1500
    y = 50 + 30 * t + 10 * X.a + 8 * (np.abs(t - 0.45) < 0.05) + rng.normal(size=1500)
    model = ml.MLMRegressor().fit(X[:900], y[:900])
    error = np.abs(model.predict(X[900:]) - y[900:]).mean()
    model.calibrate(X[900::2], y[900::2])
    close(coverage(model, X[901::2], y[901::2]), 0.92, 0.06)
    model.partial_fit(X[900::2], y[900::2])
    assert np.abs(model.predict(X[901::2]) - y[901::2]).mean() < 1.05 * error


@pytest.mark.parametrize("n_years, n_rows", [(4, 2400), (6, 4800), (10, 18_000)])
def test_a_long_panel_keeps_its_years_whatever_their_period(n_years, n_rows):
    index = np.arange(n_rows)
    X = np.c_[index // n_years, 2000.0 + index % n_years]
    schema = Schema.of_numbers(2, ("person", "year"))
    assert find_time("auto", schema, Data(X, X[:, :1])) == 1
