"""Tables as people have them: with text, gaps, dates and slips."""

import datetime
import io
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import (
    CLASSIFIERS,
    REGRESSORS,
    STREAMING,
    SUPERVISED,
    close,
    compiled,
    each,
    each_in_depth,
    easy,
    outputs,
    peak_bytes,
    quick,
)

import minlearn as ml


def homes(Model=ml.MLMRegressor, n=120, seed=0):
    rng = np.random.default_rng(seed)
    size, tenure = rng.uniform(30, 120, n).round(1), rng.choice(["rent", "own", "free"], n)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=n), "D")
    y = size / 30 + 2 * (tenure == "own") + 0.1 * rng.normal(size=n)
    frame = pd.DataFrame({"size": size, "tenure": tenure, "day": day, "lift": rng.random(n) < 0.5})
    frame.loc[[3, 8], "size"], frame.loc[5, "tenure"], frame.loc[6, "day"] = np.nan, None, pd.NaT
    return frame, y > 3 if Model in CLASSIFIERS else y


def objects(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy()


@each([ml.MLMRegressor])
def test_every_form_of_a_mixed_table(Model):
    frame, y = homes(Model, 40)
    forms = [
        pl.from_pandas(frame),
        pl.from_pandas(frame).cast({"tenure": pl.Categorical, "day": pl.Date}),
        pa.Table.from_pandas(frame),
        pa.Table.from_pandas(frame.astype({"tenure": "category"})),
        frame.astype({"tenure": "category", "size": "Float64", "lift": "boolean"}),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.assign(day=frame.day.dt.strftime("%Y-%m-%d")),
        frame.assign(day=frame.day.dt.strftime("%Y-%m-%dT%H:%M:%S")),
        frame.to_numpy(),
        objects(frame).tolist(),
    ]
    model, before = quick(Model).fit(frame, y), frame.copy()
    for form in forms:
        close(outputs(quick(Model).fit(form, y), frame), outputs(model, frame))
        close(outputs(model, form), outputs(model, frame))
    pd.testing.assert_frame_equal(frame, before)


@compiled
@each(SUPERVISED)
def test_defaults_learn_from_a_mixed_table(Model, tmp_path):
    (frame, y), (new, truth) = homes(Model), homes(Model, 500, 1)
    model = Model().fit(frame, y)
    assert model.score(new, truth) > 0.85
    assert model.feature_importances_[:2].sum() > 0.85
    assert model.references_.shape[1] == len(model.feature_importances_) == 4
    assert set(model.references_[:, 1]) <= {"rent", "own", "free", None}
    ml.save(model, tmp_path / "model")
    close(outputs(ml.load(tmp_path / "model"), new), outputs(model, new), 0)
    if Model in STREAMING:
        assert model.partial_fit(*homes(Model, seed=2)).score(new, truth) > 0.85


@each([ml.RLSClassifier])
def test_new_rows(Model):
    frame, y = homes(Model, 40)
    model = quick(Model).fit(frame.assign(note=np.nan), y)
    frame = frame.assign(note="a remark")
    expected = outputs(model, frame)
    for i in (0, 3, 5, 6):  # each gap, with the types guessed afresh
        row = dict(zip(frame.columns, objects(frame)[i], strict=True))
        for table in (pd.DataFrame([row]), pl.DataFrame([row]), pa.Table.from_pylist([row])):
            close(outputs(model, table), expected[[i]])
    close(outputs(model, frame.assign(tenure=" " + frame.tenure.str.upper())), expected)
    for odd in ({"tenure": "boat"}, {"lift": None}, dict.fromkeys(frame.columns)):
        assert np.abs(outputs(model, frame.assign(**odd))).max() < 2 * np.abs(expected).max()
    for odd, message in [
        ({"size": "1,234"}, r"\('size'\) has text \('1,234'\) at row 0.*unlike the numbers"),
        ({"day": "1/2/2024"}, r"\('day'\) has text \('1/2/2024'\) at row 0.*unlike the dates"),
        ({"day": 5, "size": "big"}, r"(?s)'size'.*'day'. has a number"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(frame.assign(**odd))


def test_levels_that_a_reader_takes_for_numbers():
    X, y = [["1"], ["2"], ["3+"]] * 4, [5, 1, 9] * 4
    model = quick(ml.RLSRegressor).fit(X, y)
    close(model.predict(np.array([[1.0], [2.0]])), model.predict(X[:2]), 0)


@compiled
@each_in_depth(STREAMING)
def test_numeric_codes(Model, rng, tmp_path):
    # With only one number beside the codes, a Gaussian kernel would be singular but for rounding.
    codes, (x, z) = rng.integers(12, size=300), rng.normal(size=(2, 300))
    y = rng.normal(size=12)[codes] + 0.3 * x
    X, y = (
        np.c_[x, np.where(np.arange(300) % 50, codes / 10, np.nan), z],
        y > 0 if Model in CLASSIFIERS else y,
    )
    text = pd.DataFrame({"x": x, "code": [None if c != c else f"c{c:.1f}" for c in X[:, 1]]})
    text["z"] = z
    method = "predict_proba" if Model in CLASSIFIERS else "predict"
    expected = getattr(Model().fit(text, y), method)(text)
    np.save(tmp_path / "X.npy", X)
    for form, named in [
        (np.load(tmp_path / "X.npy", mmap_mode="r"), [False, True, False]),
        (da.from_array(X, (70, -1)), [1]),
        (pd.DataFrame(X, columns=["x", "code", "z"]), ["code"]),
    ]:
        close(getattr(Model(categorical_features=named).fit(form, y), method)(X), expected, 1e-6)


@pytest.mark.parametrize(
    ("named", "message"),
    [(["z"], "names 'z'"), ([4], "names 4"), ([True], "mask of 1, but X has 4")],
)
def test_bad_categorical_features(named, message):
    with pytest.raises(ValueError, match=message):
        ml.MLMRegressor(categorical_features=named).fit(*homes())


@np.errstate(invalid="ignore")  # older pandas warns as it writes gaps
def saved(frame, read=(), **write):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False, **write)), **dict(read))


def test_tables_from_csv_files():
    frame, y = homes(n=60)
    expected = quick(ml.RLSRegressor).fit(frame, y).predict(frame)
    padded = frame.assign(tenure=frame.tenure + np.where(frame.lift, " ", ""))
    for table in (
        saved(frame),
        saved(frame, quoting=1, lineterminator="\r\n", na_rep="NA"),
        saved(frame, {"sep": ";", "decimal": ","}, sep=";", decimal=","),
        saved(padded),
        saved(frame, date_format="%Y-%m-%d %H:%M:%S"),
        *(saved(frame, na_rep=marker) for marker in ("?", "-", "unknown", "n.a.")),
        saved(frame, {"sep": ";"}, sep=";", decimal=",", date_format="%d.%m.%Y"),
        saved(frame, float_format="$%.2f", date_format="%m/%d/%y"),
        saved(frame, float_format="%.1f%%", date_format="%B %d, %Y"),
    ):
        close(quick(ml.RLSRegressor).fit(table, y).predict(table), expected)
    table = saved(frame.drop(columns="day").round(-1), na_rep="?")
    assert quick(ml.RLSRegressor, categorical_features=["size"]).fit(table, y).score(table, y) > 0.8


@pytest.mark.parametrize("spelling", ["name {}", "{0}/x/2024"])
def test_text_that_never_repeats_is_left_out(spelling):
    frame, y = homes(n=28)
    extra = frame.assign(who=[spelling.format(i + 1) for i in range(28)])
    with pytest.warns(UserWarning, match=r"column 4 \('who'\) is left out"):
        model = quick(ml.RLSRegressor).fit(extra, y)
    close(model.predict(extra), quick(ml.RLSRegressor).fit(frame, y).predict(frame))
    assert model.feature_importances_[4] == 0


def test_accents_have_one_spelling():
    model = quick(ml.RLSRegressor).fit([["caf\u00e9"], ["tea"]] * 9, [0, 1] * 9)
    close(model.predict([["cafe\u0301"]]), model.predict([["caf\u00e9"]]), 0)


@compiled
@each_in_depth(REGRESSORS)
def test_a_weekly_pattern_carries_on(Model, rng):
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=260, tz="Europe/Paris")})
    y = np.array([0, 1, 0, 2, 1, 5, 4])[days.day.dt.day_of_week] + 0.1 * rng.normal(size=260)
    assert Model().fit(days[:200], y[:200]).score(days[200:], y[200:]) > 0.9


def test_durations():
    spans, y = pd.to_timedelta(np.arange(20), "h"), np.arange(20)
    expected = quick(ml.RLSRegressor).fit(y[:, None], y).predict(y[:, None])
    clock = [[datetime.time(hour)] for hour in y]
    for form in (pd.DataFrame({"t": spans}), [[span] for span in spans.to_pytimedelta()], clock):
        close(quick(ml.RLSRegressor).fit(form, y).predict(form), expected)


@compiled
@each_in_depth(REGRESSORS)
def test_a_wild_cell_and_a_row_number(Model):
    (X, y), (new, truth) = easy(), easy(999, 1)
    dirty = X * [1, 1, 1000]
    dirty[0, 1] = 99999
    assert Model().fit(dirty, y).score(new * [1, 1, 1000], truth) > 0.9
    assert (
        Model().fit(np.c_[X, range(200)], y).score(np.c_[new, 10**5 + np.arange(999)], truth) > 0.9
    )


@compiled
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(4))
def test_a_long_tail_keeps_its_mean(seed):
    X, rng = easy(500, seed)[0], np.random.default_rng(seed + 9)
    y = np.exp(0.5 * X[:, 0] + 1.5 * rng.normal(size=500))
    close(ml.MLMRegressor().fit(X, y).predict(X).mean() / y.mean(), 1, 0.2)


@compiled
@each_in_depth(REGRESSORS)
def test_a_positive_target_stays_positive(Model, rng):
    X = rng.normal(size=(2400, 3))
    mean = np.exp(1.5 * X[:, 0] + 0.5 * X[:, 1])
    model = Model().fit(X[:400], mean[:400] * rng.lognormal(0, 0.5, 400))
    assert min(model.predict(X).min(), model.predict_interval(X)[0].min()) > 0
    close(np.median(model.predict(X) / mean), np.exp(0.125), 0.15)  # a mean, not a median


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        ml.MLMRegressor(50),
        pytest.param(quick(ml.RLSRegressor, n_references=50), marks=pytest.mark.heavy),
    ],
    ids=repr,
)
def test_many_levels_cost_memory_by_the_row(model, rng):
    frame = pd.DataFrame(
        {"who": np.char.add("id", (np.arange(200_000) // 2).astype(str)), "x": rng.random(200_000)}
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        assert peak_bytes(lambda: model.fit(frame, frame.x), warm=False) < 1500 * len(frame)
