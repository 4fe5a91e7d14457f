"""The log link, monotone rules and limits on interactions."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers import close, compiled, coverage, easy
from hypothesis import given, settings
from hypothesis import strategies as st

import minlearn as ml
from minlearn._data import limits

pytestmark = compiled


def policies(rng, n):
    X = pd.DataFrame({"age": rng.uniform(18, 80, n), "area": rng.choice(list("abcd"), n)})
    exposure, rate = rng.uniform(0.05, 1, n), 0.06 * np.exp((X.area == "a") - X.age / 50)
    return X, rng.poisson(rate * exposure), exposure


@pytest.mark.parametrize(("n", "costs"), [(1500, False), (1500, True), (6000, False)])
def test_rare_claims_get_positive_rates_that_add_up(rng, n, costs):
    X, claims, exposure = policies(rng, n)
    totals = claims * rng.gamma(2, 900, n) if costs else claims
    model = ml.MLMRegressor().fit(X, totals / exposure, exposure)
    assert model.loss_ == "poisson"
    close(exposure @ model.predict(X) / totals.sum(), 1, 0.01)
    assert model.predict(policies(rng, 500)[0]).min() > 0


@pytest.mark.parametrize("costs", [False, True])
def test_rates_follow_the_risk(rng, costs):
    X, claims, exposure = policies(rng, 20_000)
    rate = 0.06 * np.exp((X.area == "a") - X.age / 50)
    totals = claims * rng.gamma(2, 0.5, len(X)) if costs else claims
    model = ml.MLMRegressor().fit(X, totals / exposure, exposure)
    assert np.mean((model.predict(X) - rate) ** 2) < 0.35 * rate.var()


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_rates_unit_changes_nothing(rng, unit):
    X = np.c_[rng.normal(size=300), rng.integers(30, size=300)]
    y = rng.poisson(np.exp(X[:, 0] + np.sin(7 * X[:, 1])))
    plain, scaled = (ml.MLMRegressor(loss="poisson").fit(X, u * y) for u in (1, unit))
    close(scaled.predict(X) / unit, plain.predict(X), 1e-4)


def test_rules_in_a_series_are_not_taken_by_position(rng):
    X, rules = pd.DataFrame(rng.normal(size=(60, 2)), columns=["a", "b"]), {"b": -1, "a": 1}
    with pytest.raises(ValueError, match="to_dict"):
        ml.MLMRegressor(monotonic_cst=pd.Series(rules)).fit(X, X.a - X.b)
    model = ml.MLMRegressor(monotonic_cst=pd.Series(rules).to_dict()).fit(X, X.a - X.b)
    assert model.score(X, X.a - X.b) > 0.95


def test_intervals_suit_counts(rng):
    X = rng.normal(size=(3600, 3))
    y = rng.poisson(np.exp(0.8 * X[:, 0] - 0.7))
    model = ml.MLMRegressor().fit(X[:600], y[:600])
    for third in np.array_split(600 + np.argsort(X[600:, 0]), 3):
        assert 0.85 < coverage(model, X[third], y[third]) < 0.995
    assert not np.any(np.array(model.predict_interval(X)) % 1)


def test_the_loss_is_chosen_by_the_data_or_by_the_user(rng):
    X, y = easy(100)
    counts = rng.poisson(np.exp(y / 2))
    for target in (y, np.exp(y), 1 * (y > 0), counts + 1000, np.c_[counts, counts]):
        assert ml.MLMRegressor().fit(X, target).loss_ == "squared_error"
    assert ml.MLMRegressor(loss="squared_error").fit(X, counts).loss_ == "squared_error"
    for model in (ml.MLMRegressor(loss="poisson"), ml.MLMRegressor(20, loss="poisson", alpha=1)):
        guess = model.fit(X, np.c_[np.exp(y), counts]).predict(X)
        assert model.loss_ == "poisson" and guess.min() > 0
        close(guess.sum(axis=0), [np.exp(y).sum(), counts.sum()], 1e-6)
    for bad in (y, 0 * y):
        with pytest.raises(ValueError, match="needs y ≥ 0"):
            ml.MLMRegressor(loss="poisson").fit(X, bad)


def test_counts_in_batches_and_in_dask(rng):
    X = rng.normal(size=(3000, 3))
    y, model = rng.poisson(np.exp(0.8 * X[:, 0] - 2)), ml.MLMRegressor(50)
    for rows in np.split(np.arange(3000), 10):
        model.partial_fit(X[rows], y[rows])
    lazy = ml.MLMRegressor(50).fit(da.from_array(X, (700, 3)), da.from_array(y, 700))
    assert model.loss_ == lazy.loss_ == "poisson"
    close([model.predict(X).sum() / y.sum(), lazy.predict(X).sum() / y.sum()], 1, 0.01)


def unruly(rng, n):
    """Return a table whose target breaks the rules (1, −1, 0, 0) here and there."""
    X = np.c_[rng.normal(size=(n, 3)), rng.integers(3, size=n)]
    y = X[:, 0] * (1 + X[:, 2]) + np.sin(4 * X[:, 0]) - X[:, 1] + X[:, 0] * X[:, 1] + X[:, 2] ** 2
    X[rng.random(n) < 0.05, 0] = np.nan
    return X, y + 0.3 * rng.normal(size=n)


def assert_monotone(model, rng):
    rows, steps = unruly(rng, 30)[0] * rng.choice([1, 10], (30, 1)), np.linspace(-4, 4, 60)
    for column, sign in enumerate((1, -1)):
        X = rows.repeat(64, axis=0)
        X[:, column] = np.tile(np.r_[-1e9, -20, steps, 20, 1e9], 30)
        guess = model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)
        rises = sign * np.diff(guess.reshape(30, -1))
        assert rises.min() >= -1e-12 * np.abs(guess).max() and rises.max() > 0


TARGETS = {"real": lambda y: y, "count": lambda y: np.exp(y / 4) // 1, "class": lambda y: y > 1}
SETTINGS = [{}, {"n_references": 20}, {"alpha": 0.1, "metric": "euclidean"}, {"solver": "lm"}]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", TARGETS)
@settings(max_examples=5)
@given(
    seed=st.integers(0, 10**6),
    given=st.sampled_from([*SETTINGS, {"interaction_cst": "pairwise"}]),
)
def test_rules_hold_for_every_input(kind, seed, given, tmp_path_factory):
    rng = np.random.default_rng(seed)
    (X, y), Model = unruly(rng, 450), ml.MLMClassifier if kind == "class" else ml.MLMRegressor
    y, path = TARGETS[kind](y), tmp_path_factory.mktemp("rules") / "model.npz"
    model = Model(monotonic_cst=[1, -1, 0, 0], categorical_features=[3], **given)
    assert_monotone(model.fit(X[:300], y[:300]), rng)
    assert_monotone(model.partial_fit(X[300:400] * [-1, -1, 1, 1], y[300:400]), rng)
    ml.save(model.calibrate(X[400:] * [-1, -1, 1, 1], y[400:]), path)
    assert_monotone(ml.load(path), rng)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_rules_hold_on_many_rows_and_leave_the_other_columns_free(rng):
    X = rng.normal(size=(4000, 4))
    y = X[:, 0] - X[:, 1] + np.sin(2 * X[:, 2] * X[:, 3]) + 0.1 * rng.normal(size=4000)
    model = ml.MLMRegressor(monotonic_cst={0: 1, 1: -1}).fit(X[:3000], y[:3000])
    assert_monotone(model, rng)
    assert model.score(X[3000:], y[3000:]) > 0.96
    close(coverage(model, X[3000:], y[3000:]), 0.9, 0.04)


def test_a_ruled_column_follows_a_steep_rise_on_few_rows(rng):
    X = rng.uniform(size=(650, 2))
    truth = np.tanh(15 * (X[:, 0] - 0.4)) + X[:, 1]
    y = truth[:150] + 0.05 * rng.normal(size=150)
    guess = ml.MLMRegressor(monotonic_cst=[1, 0]).fit(X[:150], y).predict(X[150:])
    assert np.mean((guess - truth[150:]) ** 2) < 0.05**2 / 2


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"monotonic_cst": {"area": 1}}, "'area'.*no order"),
        ({"monotonic_cst": {"agee": 1}}, "'agee', which is not among"),
        ({"monotonic_cst": [1]}, "1 entries"),
        ({"monotonic_cst": [2, 0]}, "monotonic_cst"),
        ({"monotonic_cst": [1, 0], "references": [0, 1]}, "cannot be kept"),
        ({"interaction_cst": "triples"}, "interaction_cst"),
        ({"loss": "gamma"}, "loss"),
    ],
)
def test_rules_that_cannot_be_kept(rng, given, message):
    with pytest.raises(ValueError, match=message):
        ml.MLMRegressor(**given).fit(*policies(rng, 40)[:2])


def test_too_many_rules_are_refused(rng):
    with pytest.raises(ValueError, match="301 columns, and the limit is 300"):
        ml.MLMRegressor(monotonic_cst=[1] * 301).fit(rng.random((30, 301)), rng.random(30))


def test_a_rule_needs_one_output(rng):
    X, y = easy(40)
    with pytest.raises(ValueError, match="one target or two classes"):
        ml.MLMClassifier(monotonic_cst=[1, 0, 0]).fit(X, np.arange(40) % 3)
    with pytest.raises(ValueError, match="one target or two classes"):
        ml.MLMRegressor(monotonic_cst=[1, 0, 0]).fit(X, np.c_[y, y])


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("order", [1, 2])
def test_interactions_are_limited_on_the_links_scale(rng, kind, order):
    X = rng.normal(size=(400, 3))
    y = X[:, 0] * X[:, 1] * (2 + X[:, 2]) + X.sum(axis=1) + 0.3 * rng.normal(size=400)
    Model = ml.MLMClassifier if kind == "class" else ml.MLMRegressor
    model = Model(interaction_cst=["no_interactions", "pairwise"][order - 1])
    model.fit(X, TARGETS[kind](y))
    corners = np.stack(np.meshgrid(*rng.normal(size=(3, 2)), indexing="ij"), -1).reshape(8, 3)
    if kind == "class":
        cube = np.diff(np.log(model.predict_proba(corners)))
    else:
        cube = np.log(model.predict(corners)) if kind == "count" else model.predict(corners)
    second = np.diff(np.diff(cube.reshape(2, 2, 2), axis=0), axis=1)
    close(np.diff(second) if order == 2 else second, 0)
    assert order == 1 or np.abs(second).max() > 0.01


def test_a_rule_that_the_data_contradicts_is_named(rng):
    X = pd.DataFrame({"debt": rng.random(500), "age": rng.random(500)})
    y = np.where(rng.random(500) < X.debt, "bad", "good")
    with pytest.warns(UserWarning, match=r"probability of 'good' never falls with .*'debt'"):
        model = ml.MLMClassifier(monotonic_cst={"debt": 1}).fit(X, y)
    assert "probability of 'good' never falls with debt" in model.summary()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ml.MLMClassifier(monotonic_cst={"debt": -1, "age": 1}).fit(X, y)


@pytest.mark.parametrize("rule", [{"monotonic_cst": [1, 0]}, {"interaction_cst": "pairwise"}])
def test_neighbours_and_intervals_see_a_ruled_column(rng, rule):
    X = np.c_[rng.uniform(30, 200, 600), rng.random(600)]
    y = X[:, 0] * (1 + 0.1 * rng.normal(size=600)) + 20 * X[:, 1]
    model = ml.MLMRegressor(**rule).fit(X, y)
    close(X[model.kneighbors([[40, 0.5]])[1], 0], 40, 10)
    low, high = model.predict_interval([[40, 0.5], [190, 0.5]])
    assert (high - low)[1] > 2.5 * (high - low)[0]


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_every_level_has_a_factor_of_its_own(rng, loss):
    code, x = rng.integers(300, size=5000), rng.random(5000)
    X, y = np.c_[code, x], np.exp(rng.normal(size=300)[code] / 2 + x / 4) + rng.random(5000) / 10
    model = ml.MLMRegressor(interaction_cst="no_interactions", categorical_features=[0], loss=loss)
    assert model.fit(X[:4000], y[:4000]).score(X[4000:], y[4000:]) > 0.96


@pytest.mark.parametrize("most", [10**6, 3000])
def test_every_row_counts_under_a_rule_or_the_summary_says_so(monkeypatch, most):
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 2000)
    monkeypatch.setattr(limits, "MOST_ROWS", most)
    X, y = easy(6000)
    model = ml.MLMRegressor(20, monotonic_cst=[0, 1, 0]).fit(X, y)
    assert ("random sample" in " ".join(model.summary().split())) == (most < 6000)
    assert (abs(model.predict(X).mean() - y.mean()) < 1e-4) == (most > 6000)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=14)
@given(
    seed=st.integers(0, 10**6),
    mix=st.sets(
        st.sampled_from(
            ["rule", "pairs", "weights", "groups", "date", "text", "counts", "batch", "file"]
        )
    ),
)
def test_features_keep_their_promises_in_any_mix(seed, mix, tmp_path_factory):
    rng, n = np.random.default_rng(seed), 1100
    X = pd.DataFrame({"area": rng.uniform(1, 3, n), "town": rng.choice(list("ABC"), n)})
    mean = X.area.to_numpy() ** 2 + 2 * (X.town == "A").to_numpy()
    if "date" in mix:
        days = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=n), "D")
        X["day"] = days.strftime("%d.%m.%Y")
    if "text" in mix:
        is_new, words = rng.random(n) < 0.3, ["a", "flat", "by", "the", "old", "town", "park"]
        X["note"] = [" ".join([*rng.choice(words, 6), "new" * int(flag)]) for flag in is_new]
        mean += 2 * is_new
    y = 4 * mean + np.sqrt(4 * mean) * rng.normal(size=n)
    if "counts" in mix:  # under the log link, effects multiply
        mean = 2 * np.exp(mean / 6)
        y = rng.poisson(4 * mean)
    model = ml.MLMRegressor(
        monotonic_cst={"area": 1} if "rule" in mix else None,
        interaction_cst="pairwise" if "pairs" in mix else None,
        loss="poisson" if "counts" in mix else "auto",
    )
    weights = rng.integers(4, size=400) if "weights" in mix else None
    model.fit(X[:400], y[:400], weights, groups=np.arange(400) // 2 if "groups" in mix else None)
    if "counts" in mix:
        close(np.average(model.predict(X[:400]) - y[:400], weights=weights), 0, 0.3)
    if "batch" in mix:
        assert "Later batches" in model.partial_fit(X[400:600], y[400:600]).summary()
    new, truth = X[600:], y[600:]
    if "file" in mix:
        expected, path = model.predict_interval(new), tmp_path_factory.mktemp("mix") / "model"
        ml.save(model, path, training_rows=True)
        model = ml.load(path)
        close(model.predict_interval(new), expected, 0)

    assert np.mean((model.predict(new) - 4 * mean[600:]) ** 2) < 0.06 * np.var(4 * mean)
    close(coverage(model, new, truth), 0.9, 0.08)
    assert (
        np.abs(X.area.to_numpy()[model.kneighbors(new[:40], 1)[1][:, 0]] - new.area[:40]).mean()
        < 0.25
    )
    reasons = model.explain(new[:2])
    close(reasons.base_values + reasons.values.sum(axis=1), model.predict(new[:2]), 1e-6)
    if "rule" in mix:
        line = new.iloc[[0] * 50].assign(area=np.linspace(0, 5, 50))
        assert np.diff(model.predict(line)).min() > -1e-9
