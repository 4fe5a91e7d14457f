"""Ordinary tables on which an answer could be wrong in silence, and the remedies that are given."""

import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import close, compiled, coverage, each, easy, problem, quick
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_predict

import minlearn as ml
from minlearn._data.schema import Schema

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
BOTH = each([ml.MLMRegressor, ml.RLSRegressor])


def plain(**settings):
    return quick(ml.RLSRegressor, **settings)


def column(values):
    return pd.DataFrame({"a": values})


@compiled
@BOTH
@pytest.mark.parametrize("mark", ["level", "stretch", "gap"])
def test_far_targets_with_a_cause_are_kept(Model, mark, rng):
    X = pd.DataFrame({"plan": rng.choice(["basic", "plus"], 600), "x": rng.normal(size=600)})
    rare = np.arange(600) < 10
    y = 20 + X.x + rng.normal(size=600) + 1000 * rare
    X["z"] = np.where(rare, 0.5, rng.choice([0.0, 1.0], 600))
    X.loc[rare, "plan"] = "enterprise" if mark == "level" else X.plan
    X["z"] = {"level": 0.0, "stretch": X.z, "gap": X.z.mask(rare)}[mark]
    close(Model().fit(X, y).predict(X[:10]).mean(), 1020, 30)


@compiled
def test_far_targets_without_one_are_named(rng):
    X, y = easy(600)
    with pytest.warns(UserWarning, match="y is -25 at row 7, .* kept"):
        ml.MLMRegressor(50).fit(X, np.where(np.arange(600) == 7, -25, y))


@compiled
@each([ml.MLMRegressor, ml.RLSRegressor, ml.KMeansRLSRegressor])
@pytest.mark.parametrize("n_far", [1, 8])
def test_far_targets_count_in_the_mean_and_steer_nothing(Model, n_far):
    (X, y), (new, truth) = easy(800), easy(500, 1)
    wild = np.where(np.arange(800) < n_far, 5000, 100 + y)
    with pytest.warns(UserWarning, match="y is 5000 at row 0.* kept"):
        model = Model().fit(X, wild)
    close(model.predict(new).mean(), wild.mean(), 0.3)
    assert np.corrcoef(model.predict(new), truth)[0, 1] > 0.99
    close(coverage(model, new, 100 + truth), 0.9, 0.05)
    assert model.kneighbors(X[:1], 1)[1] == 0
    assert "Outliers of y" in model.summary()


@compiled
@pytest.mark.parametrize("code", [-99, -999, 9999, 999.9, np.float32(-9999.99)])
@pytest.mark.parametrize("alpha", ["auto", 0.1])
def test_a_code_for_a_missing_target_is_an_error(code, alpha):
    X, y = easy(120)
    model = ml.RLSRegressor(alpha=alpha).fit(X[:60], y[:60])
    before = model.predict(X)
    for n_coded, n_rows in ((1, 60), (20, 60), (1, 1)):
        coded = np.where(np.arange(n_rows) < n_coded, code, y[60:][:n_rows])
        for job in (model.partial_fit, model.calibrate, model.fit)[: 2 + (n_rows > 1)]:
            with pytest.raises(ValueError, match=r"y is -?[9.]+ at row 0.*code for a missing"):
                job(X[60:][:n_rows], coded)
    close(model.predict(X), before, 0)
    prices = np.r_[999, 400 + 100 * y[1:]]
    assert model.fit(X, prices).score(X, prices) > 0.7


@compiled
@BOTH
@pytest.mark.parametrize(
    ("kind", "share"),
    [("real", 0.03), ("real", 0.6), ("grade", 0.2), ("flag", 0.03), ("day", 0.1), ("slips", 0.03)],
)
def test_placeholders_leave_their_column_its_scale(Model, kind, share, rng):
    x = {"grade": rng.integers(5, size=900), "flag": rng.integers(2, size=900)}
    x = x.get(kind, rng.uniform(1, 5, 900))
    y, hidden = x + 0.1 * x.std() * rng.normal(size=900), rng.random(900) < share
    marked = np.where(hidden, 1000 * x if kind == "slips" else -999999, x)
    if kind == "day":
        marked = np.where(hidden, 2_900_000, 19_000 + 200 * x).astype(int).astype("M8[D]")
    X = pd.DataFrame({"x": marked, "other": rng.normal(size=900)})
    clean = np.flatnonzero(~hidden[500:]) + 500
    assert Model().fit(X[:500], y[:500]).score(X.iloc[clean], y[clean]) > 0.93


@compiled
def test_far_levels_stay_apart(rng):
    dose = rng.choice([0, 1, 100, 1000], 400)
    y = np.searchsorted([0, 1, 100, 1000], dose) % 2 + 0.1 * rng.normal(size=400)
    X = np.c_[dose, rng.normal(size=400)]
    assert ml.MLMRegressor().fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize(
    "levels",
    [
        ["<30", "30-60", ">60"],
        ["≤ 1.5", "1.5 to 2.5", "> 2.5"],
        ["0", "1", "2", "3-5"],
        ["< 1 year", "1 year", "2 years", "3 years", "10+ years"],
        ["01234", *map(str, range(20_000, 20_020))],
        [f"store {i}" for i in range(40)],
        [f"{i}{seat}" for i in range(8) for seat in "ABCDEF"],
        [f"20{i:02}-{i + 1:02}" for i in range(5, 19)],
    ],
)
def test_labels_with_digits_are_levels(levels):
    assert Schema.learn(column(levels * 4), "auto")[0].levels == {0: sorted(levels)}


def test_ids_in_digits(rng):
    X, y = column([str(10_000 + i % 200) for i in range(400)]), np.arange(400) % 2
    y = y + 0.01 * rng.normal(size=400)
    with pytest.raises(ValueError, match=r"^X's column 0 \('a'\) holds digits as text.*IDs"):
        plain().fit(X, y)
    assert ml.MLMRegressor(categorical_features=["a"]).fit(X, y).score(X, y) > 0.98


def test_every_spelling_of_a_date():
    months = pd.period_range("1992-01", periods=40, freq="M")
    schema, expected = Schema.learn(column(months.to_timestamp()), "auto")
    spellings = "%Y-%m", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S.0", "%Y-%m-%dT%H:%M:%S,0000000"
    for form in (months, *map(months.to_timestamp().strftime, spellings)):
        close(
            [Schema.learn(column(form), "auto")[1], schema.read(column(form), "")],
            [expected] * 2,
            0,
        )
    zoned = [[f"1970-01-01T{time}"] for time in ("00:00Z", "01:00+01", "05:30+0530", "00:00-00:00")]
    close(Schema.learn(zoned, "auto")[1], 0, 0)


@pytest.mark.parametrize("rows", [10, 60])
@pytest.mark.parametrize("start", [10**18, np.datetime64("2024-01-01")])
def test_each_named_value_is_a_level(start, rows):
    codes, y = start + np.arange(rows) % 5, np.arange(rows) % 5 % 2
    tables = (
        column(codes),
        pl.DataFrame({"a": codes}),
        codes[:, None],
        [[c] for c in codes.tolist()],
    )
    for table in tables:
        model = plain(categorical_features=[0], alpha=1e-6).fit(table, y)
        close([model.predict(other) for other in tables], [y] * 4, 1e-4)
    if start == 10**18:
        close(model.predict(pl.DataFrame({"a": [start + 1] * 9 + [None]}))[0], 1, 1e-4)


def test_rows_in_another_order():
    X, y = easy(60)
    X, y = pd.DataFrame(X).sort_values(1), pd.Series(y)
    model = plain().fit(X, y.loc[X.index])
    assert model.score(X, y.loc[X.index].to_numpy()) > 0.95
    for job in (model.score, model.calibrate, model.partial_fit, model.fit):
        with pytest.raises(ValueError, match=r"same index labels in another order.*y.loc\[X.index"):
            job(X, y)
    with pytest.raises(ValueError, match="X and sample_weight"):
        model.fit(X, y.to_numpy(), y**2)


def test_a_polars_category_through_pyarrow():
    frame = pl.DataFrame({"a": ["x", "y", None] * 9}).cast(pl.Categorical)
    close(plain().fit(pa.table(frame.to_arrow()), [0, 1, 2] * 9).predict(frame[:3]), [0, 1, 2], 0.1)
    close(plain().fit(pa.table(frame), [0, 1, 2] * 9).predict(frame[:3]), [0, 1, 2], 0.1)


@pytest.mark.parametrize("spacing", [3, 5, 10, 20, 100, 1000])
@pytest.mark.parametrize("size", [5, 8, 30])
def test_two_labels_hold_beyond_their_clusters(spacing, size):
    X = np.r_[np.linspace(0, 2, size), spacing + np.linspace(0, 2, size)][:, None]
    model = ml.LapRLSClassifier().fit(X, ["p", *[None] * (2 * size - 2), "q"])
    queries = np.r_[-6, -3, spacing + np.array([5, 8, 15])][:, None]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that these rows lie far outside the others
        assert "".join(model.predict(queries)) == "ppqqq"


CELLS = [
    ["01", "02", "2A"],
    ["1.50", "1e3", "x", "y", "z"],
    ["TRUE", "FALSE", "maybe"],
    ["2024-01-05", "2024-02-06T10:00", None],
    ["3", "4.5", None],
    ["rent", "Own", None],
]


@given(data=st.data())
def test_a_cell_has_one_meaning(data):
    def read(frame):
        return pd.read_csv(io.StringIO(frame.to_csv(index=False)))

    text = pd.DataFrame({f"c{j}": (cells * 20)[:45] for j, cells in enumerate(CELLS)})
    order = data.draw(st.permutations(range(45)))
    schema, matrix = Schema.learn(read(text), "auto")
    np.testing.assert_equal(Schema.learn(read(text.iloc[order]), "auto")[1], matrix[order])
    rows = order[: data.draw(st.sampled_from([1, 1, 2, 33]))]
    batch = read(text.iloc[rows])
    records = batch.astype(object).where(batch.notna(), None).to_dict("records")
    for form in (
        batch,
        batch.convert_dtypes(),
        pl.DataFrame(records),
        pa.Table.from_pylist(records),
    ):
        np.testing.assert_equal(schema.read(form, ""), matrix[rows])


def test_a_number_that_may_be_two_levels():
    model = plain().fit(column(["1", "01", "x"] * 9), [0, 1, 2] * 9)
    with pytest.raises(ValueError, match=r"any of the levels \['01', '1'\].*dtype=str"):
        model.predict(column([1]))
    close(model.predict(pd.read_csv(io.StringIO("a\n01"), dtype=str)), 1, 0.1)


def test_true_is_not_one_in_any_order():
    for cells in ([True, 1, "x", "y"], [1, True, "x", "y"]):
        assert Schema.learn([[c] for c in cells], [0])[0].levels == {0: ["1", "True", "x", "y"]}


@pytest.mark.parametrize("rows", [1, 50])
@pytest.mark.parametrize(
    "form", [lambda X: X, pl.from_pandas, pa.Table.from_pandas, lambda X: X.astype({"a": str})]
)
def test_zones_must_be_given_alike(form, rows):
    naive = pd.DataFrame({"a": pd.date_range("2024-01-01", periods=50, freq="5h"), "b": 1.0})
    zoned, y = naive.assign(a=naive.a.dt.tz_localize("America/New_York")), np.arange(50) % 5
    for first, later in ((naive, zoned), (zoned, naive)):
        model = plain().fit(first, y)
        with pytest.raises(ValueError, match=r"column 0 \('a'\) has times with.* a zone"):
            model.predict(form(later[:rows]))
        close(model.predict(form(first[:rows])), model.predict(first)[:rows])
    tokyo = zoned.assign(a=zoned.a.dt.tz_convert("Asia/Tokyo"))
    close(model.predict(tokyo), model.predict(zoned))


def houses(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"area": rng.uniform(500, 4000, n), "town": rng.choice(list("ABC"), n)})
    X["id"] = np.arange(n) + 10_000.0 * seed
    return X, X.area / 10 + 100 * (X.town == "A") + 10 * rng.normal(size=n)


@compiled
@BOTH
def test_unlike_rows_are_named_and_their_intervals_widen(Model):
    model, (X, y) = Model().fit(*houses(400, 0)), houses(500, 1)
    close(coverage(model, X.assign(id=np.nan), y), 0.9, 0.05)  # a column that does not matter
    for change, words in (
        ({"area": np.nan}, r"column 0 \('area'\) has missing values"),
        ({"town": None}, r"column 1 \('town'\) has missing values"),
        ({"town": "Ay"}, r"column 1 \('town'\) has levels"),
        ({"area": X.area / 10.76}, r"column 0 \('area'\) has values such as.*units"),
        ({"area": X.area * 10.76}, r"column 0 \('area'\) has values such as.*units"),
    ):
        odd = X.assign(**change)
        with pytest.warns(UserWarning, match=words):
            model.predict(odd)
        with pytest.warns(UserWarning, match=words):
            model.predict(odd.iloc[[np.argmin(np.abs(X.area - 2000))]])
        if change.keys() == {"town"} or np.ndim(change["area"]) == 0:
            low, high = model.predict_interval(pd.concat([odd, *[X] * 9]))
            assert np.mean((low[:500] <= y) & (y <= high[:500])) > 0.85


def test_records():
    X, y = houses(40, 0)
    model, records = plain().fit(X, y), X[X.columns[::-1]].assign(note="x").to_dict("records")
    close(model.predict(records), model.predict(X))
    close(plain().fit(X.to_dict("records"), y).predict(X), model.predict(X))
    short = {"area": 800, "town": "A"}
    with pytest.warns(UserWarning, match="'id'. has missing values"):
        close(model.predict([short]), model.predict([short, *records])[:1])
    with pytest.raises(ValueError, match=r"unseen.*\n- size"):
        model.predict([{"size": 800}])
    with pytest.raises(ValueError, match=r"Pass \[X\] for one row"):
        model.predict(records[0])


def test_remedies_work():
    X, y = houses(40, 0)
    model = plain().fit(X, y)
    for row in (X.iloc[0], X.iloc[0].tolist()):
        with pytest.raises(ValueError, match=r"one row is frame.iloc\[\[i\]\] or \[row\]"):
            model.predict(row)
        close(model.predict([row]), model.predict(X.iloc[[0]]))
    with pytest.raises(ValueError, match=r"- area\nAdd the missing columns"):
        model.predict(X.drop(columns="area"))
    with pytest.raises(ValueError, match=r"y has text.*to_numeric.*classifier"):
        plain().fit(X, X.town)
    close(plain().fit(X, pd.to_numeric(y.astype(str))).predict(X), model.predict(X))
    with pytest.raises(AttributeError, match=r"no loo_predictions_.*cross_val_predict"):
        _ = model.loo_predictions_
    assert np.corrcoef(cross_val_predict(model, X[["area"]], y), y)[0, 1] > 0.8


@compiled
@BOTH
@pytest.mark.parametrize("noise", [0, 0.05])
def test_intervals_widen_in_a_hole(Model, noise):
    shares = []
    for seed in range(3):
        X = (rng := np.random.default_rng(seed)).uniform(0, 10, (900, 2))
        y, hole = np.sin(X[:, 0]) * np.cos(X[:, 1]), np.hypot(*(X - 5).T) < 2.8
        y += noise * rng.normal(size=900)
        shares.append(coverage(Model().fit(X[~hole], y[~hole]), X[hole], y[hole]))
    assert np.mean(shares) > 0.75


@compiled
@pytest.mark.slow
def test_deviations_beat_a_constant_one(data):
    X, y = data("regression/protein")
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [40_000])
    mean, std = ml.MLMRegressor().fit(X[train], y[train]).predict(X[test], return_std=True)
    assert (
        np.mean(np.log(std) + ((y[test] - mean) / std) ** 2 / 2)
        < np.log(np.std(y[test] - mean)) + 0.5
    )


@compiled
@BOTH
@pytest.mark.parametrize("top", [1, 100])
def test_a_share_stays_a_share(Model, top):
    X, y = easy(400)
    model = Model().fit(X, top * (0.5 + y / 3).clip(0, 1))
    values = np.r_[model.predict(X), model.predict_quantiles(X, [0.01, 0.99]).ravel()]
    assert (values.min(), values.max()) == (0, top)


@compiled
@BOTH
@pytest.mark.slow
def test_noise_is_not_claimed_as_skill(Model):
    tables = (np.random.default_rng(seed).normal(size=(40, 7)) for seed in range(40))
    pairs = ((Model().fit(t[:, 1:], t[:, 0]).loo_predictions_, t[:, 0]) for t in tables)
    assert sum(np.mean((loo - y) ** 2) < 0.85 * y.var() for loo, y in pairs) <= 3


@compiled
@BOTH
def test_calibrating_on_targets_past_a_bound(Model):
    X, y = easy(1500)
    model = Model().fit(X[:300], np.exp(y[:300] / 2))
    before, later = model.predict(X[:300]), np.exp(y / 2) - 1.5
    model.calibrate(X[300:900], later[300:900])
    close(coverage(model, X[900:], later[900:]), 0.9, 0.04)
    close(model.predict(X[:300]), before, 0)


def test_calibrate_checks_as_fit_does():
    X, y = problem(ml.RLSClassifier, 90)
    model = quick(ml.RLSClassifier, alpha="auto").fit(X, y)
    with pytest.raises(ValueError, match=r"only one class, and none of \[0, 2\]"):
        model.calibrate(X, y, sample_weight=y == 1)
    assert model.loo_proba_.shape == (90, 3)
    with pytest.warns(UserWarning, match=r"no row of the classes \[2\]"):
        model.calibrate(X[y < 2] + 0.01, y[y < 2])
    assert not hasattr(model, "loo_proba_")
    X, y = easy(60)
    with pytest.warns(UserWarning, match="y is -800 at row 5"):
        plain(alpha="auto").fit(X, y).calibrate(X + 0.1, np.where(np.arange(60) == 5, -800, y))
    K, Y = np.exp(-ml.pairwise_distances(X)), np.c_[y, X[:, 0]]
    model = ml.RLSRegressor("precomputed", alpha_per_target=True).fit(K[:30, :30], Y[:30])
    close(coverage(model.calibrate(K[30:, :30], Y[30:]), K[30:, :30], Y[30:], 0.8), 0.8, 0.15)
    with pytest.raises(ValueError, match="Negative"):
        ml.MLMRegressor(metric="precomputed").fit(1 - K, y).calibrate(K - 1, y)


@compiled
@pytest.mark.slow
@pytest.mark.parametrize("most", [400, pytest.param(6000, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("third", range(3))
def test_clean_tables_raise_no_warning(data_folder, most, third):
    noisy = []
    for path in sorted(data_folder.glob("**/*.csv.gz"))[third::3]:
        X = pd.read_csv(path).sample(frac=1, random_state=0)
        y = X.filter(regex="^target").squeeze()
        X = X.drop(columns=[*pd.DataFrame(y), "fold", "group", "cost"], errors="ignore")
        classes = "classification" in path.parts or pd.DataFrame(y).iloc[:, 0].dtype.kind == "O"
        cut = min(2 * len(X) // 3, most)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = (ml.MLMClassifier if classes else ml.MLMRegressor)().fit(X[:cut], y[:cut])
            model.predict(X[cut : cut + 2000])
        noisy += [f"{path.name}: {each.message}" for each in caught]
    unusable = ["'product'"]  # an ID
    if most < 1000:  # so few rows cannot show that these IDs recur
        unusable += [f"({name!r}) is left" for name in ("MGR_ID", "s", "tailnum")]
    assert [line for line in noisy if not any(name in line for name in unusable)] == []
