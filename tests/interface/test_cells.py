"""Cells as people write them give the clean table's predictions, or one message."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import close, compiled, each, easy, python, quick

import minlearn as ml

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
RNG = np.random.default_rng(0)
AMOUNTS = (RNG.lognormal(7, 1.5, 80) * RNG.choice([1, 1, -1], 80)).round(2)
WHOLE = np.abs(AMOUNTS).round()
TIMES = pd.Timestamp("2016") + pd.to_timedelta(RNG.integers(10**6, size=80), "min")
Y = RNG.normal(size=80)


def plain(**settings):
    return quick(ml.RLSRegressor, **settings)


def tables(**columns):
    columns = {name: list(values) for name, values in columns.items()}
    frame = pd.DataFrame(columns)
    return [frame, pl.DataFrame(columns), pa.table(columns), frame.to_dict("records")]


def assert_read_as(cells, clean, tmp_path):
    clean = pd.DataFrame({"a": clean})
    expected = plain().fit(clean, Y).predict(clean)
    for table in tables(a=cells):
        model = plain().fit(table, Y)
        close(model.predict(table), expected)
    ml.save(model, tmp_path / "model")
    model = ml.load(tmp_path / "model")
    close([model.predict([{"a": cell}])[0] for cell in cells[:9]], expected[:9])
    close(model.predict(clean), expected)
    close(model.predict([{"a": "N/A"}] + table * 9)[0], model.predict([{"a": None}] + table * 9)[0])
    assert "Read from text" in model.summary()


def european(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    ("spell", "values"),
    [
        ("${:,.2f}".format, AMOUNTS),
        (lambda v: f"${v:,.2f}" if v > 0 else f"(${-v:,.2f})", AMOUNTS),
        (lambda v: european(f"{v:,.2f} €"), AMOUNTS),
        (lambda v: european(f"{v:,.2f}").replace(".", "\u202f").replace("-", "−"), AMOUNTS),
        (lambda v: f"CHF {v:,.2f}".replace(",", "’"), AMOUNTS),
        (lambda v: f"{abs(v)}" + "-" * int(v < 0), AMOUNTS),
        ("{:.8E}".format, AMOUNTS),
        ("₩{:,.0f}".format, WHOLE),
        (lambda v: f"${v}" if v else "0", AMOUNTS * (np.arange(80) % 10 == 0)),
        *((f"{{:.0f}}{unit}".format, WHOLE % 100) for unit in ("", "%", "kg", " months", " m²")),
    ],
)
def test_numbers(spell, values, tmp_path):
    assert_read_as(list(map(spell, values)), values, tmp_path)


@pytest.mark.parametrize("marker", ["N/A", "?", "-", "null", "#DIV/0!", " "])
def test_markers_of_missing_values(marker, tmp_path):
    clean = np.where(np.arange(80) % 7, WHOLE % 6, np.nan)
    cells = [marker if v != v else f"{v:.0f}" + ".0" * marker.isspace() for v in clean]
    assert_read_as(cells, clean, tmp_path)


@pytest.mark.parametrize(
    "form", ["%d.%m.%Y", "%m/%d/%y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%y", "%A, %B %dth, %Y"]
)
@pytest.mark.parametrize("clock", ["", " %H:%M", " %I:%M:%S %p"])
def test_dates(form, clock, tmp_path):
    assert_read_as(
        list(TIMES.strftime(form + clock)), TIMES if clock else TIMES.floor("D"), tmp_path
    )


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S UTC", "%Y年%m月%d日 %H:%M"])
def test_exported_times(form):
    X = pd.DataFrame({"a": TIMES.strftime(form)})
    close(*(plain().fit(each, Y).predict(each) for each in (X, pd.DataFrame({"a": TIMES}))))


def test_a_short_year_may_come_last_but_is_not_taken_for_the_day(tmp_path):
    assert_read_as(list(TIMES.strftime("%d.%m.%y")), TIMES.floor("D"), tmp_path)
    with pytest.raises(ValueError, match="day-month-year dates, or of year-month-day"):
        plain().fit(pd.DataFrame({"a": TIMES.strftime("%y-%m-%d")}), Y)


@pytest.mark.parametrize("form", ["%m/%Y", "%B %Y"])
def test_months(form, tmp_path):
    assert_read_as(list(TIMES.strftime(form)), TIMES.to_period("M").to_timestamp(), tmp_path)


@pytest.mark.parametrize("form", ["%H:%M", "%I:%M %p"])
def test_clock_times(form, tmp_path):
    cells = [text.removeprefix("0") for text in TIMES.strftime(form)]
    assert_read_as(cells, [datetime.time(t.hour, t.minute) for t in TIMES], tmp_path)


def test_one_error_names_every_column_that_cannot_be_read():
    faulty = {
        "days": [f"{k % 12 + 1}/{k % 7 + 1}/2024" for k in range(80)],
        "thousands": [f"{1 + k % 9},{100 + k}" for k in range(80)],
        "word": ["about 3", *map(str, AMOUNTS[1:])],
        "units": [f"{k}.5 {'kg' if k % 2 else 'lb'}" for k in range(80)],
        "no such day": ["31.02.2016", *TIMES[1:].strftime("%d.%m.%Y")],
    }
    for table in tables(fine=Y, **faulty):
        with pytest.raises(ValueError, match="categorical_features") as caught:
            plain().fit(table, Y)
        assert [name for name in ["fine", *faulty] if repr(name) in str(caught.value)] == [*faulty]
        assert "'about 3'" in str(caught.value) and "'31.02.2016'" in str(caught.value)
    assert plain(categorical_features=list(faulty)).fit(table, Y).n_features_in_ == 6


def test_one_column_settles_how_another_is_spelled():
    first = TIMES.to_period("M").to_timestamp()
    clean = pd.DataFrame({"a": TIMES.floor("D"), "b": first})
    typed = clean.apply(lambda column: column.dt.strftime("%d/%m/%Y"))
    close(plain().fit(typed, Y).predict(typed), plain().fit(clean, Y).predict(clean))


@pytest.mark.parametrize(
    "cells",
    [
        list(TIMES.strftime("%b-%y")),
        list(TIMES.to_period("Q").astype(str)),
        [f"{k % 3}h {k % 5}m" for k in range(80)],
        [f"{k % 60}x{k % 60 + 7}x2" for k in range(80)],
    ],
)
def test_spellings_that_are_not_known_get_a_warning(cells):
    with pytest.warns(UserWarning, match=r"'a'. is used as a category.*Convert"):
        plain().fit(pd.DataFrame({"a": cells}), Y)


@each([ml.MLMRegressor, ml.LapRLSRegressor])
def test_targets_in_text(Model, tmp_path):
    X, cells = np.c_[Y], [european(f"{v:,.2f} €") for v in AMOUNTS]
    for y in (cells, pd.Series(cells), pl.Series(cells), pa.array(cells)):
        ml.save(quick(Model).fit(X, y), tmp_path / "model")
        model = ml.load(tmp_path / "model")
        close(model.predict(X), quick(Model).fit(X, AMOUNTS).predict(X))
    close(model.score(X[:2], ["1.234 €", "2.000 €"]), model.score(X[:2], [1234, 2000]))
    with pytest.raises(ValueError, match=r"NaN.* at row 1"):
        plain().fit(X, [cells[0], "N/A", *cells[2:]])


def test_case_does_not_count_unless_it_is_the_meaning():
    y = [0, 0, 0, 1] * 9
    model = plain().fit([["rent"], ["RENT"], ["rent "], ["own"]] * 9, y)
    assert model.effect(0).values.tolist() == ["own", "rent"]
    model = plain().fit([["AA"], ["Aa"], ["aa"]] * 9, [0, 1, 2] * 9)
    close(model.predict([["AA"], ["Aa"], ["aa"]]), [0, 1, 2], 0.1)


@each([ml.MLMClassifier, ml.LapRLSClassifier])
def test_labels_have_one_spelling(Model):
    y = ["yes", "no", "yes ", "no", "Yes", "NO"] * 5
    X = np.c_[np.arange(30) % 2 + np.arange(30) / 100]
    model = quick(Model, class_weight={"YES": 1.1}).fit(X, y)
    assert model.classes_.tolist() == ["no", "yes"] and model.score(X, y) == 1
    if Model is ml.MLMClassifier:
        assert model.partial_fit(X + 0.005, y).score(X, y) == 1
        with pytest.raises(ValueError, match=r"empty label. at row 2"):
            model.fit(X, [*y[:2], "", *y[3:]])


@compiled
def test_new_rows_in_float32(rng):
    level = rng.integers(300, size=3000)
    X = np.c_[rng.random(300).round(4)[level], rng.normal(size=3000)]
    model = ml.MLMRegressor().fit(X, rng.normal(size=300)[level] + X[:, 1])
    assert "Target encoding" in model.summary()
    assert np.std(model.predict(X.astype(np.float32)) - model.predict(X)) < 0.01


def test_declared_types_are_honoured():
    codes = np.arange(80) % 5
    for table in (
        pd.DataFrame({"a": pd.Categorical(codes)}),
        pa.table({"a": pa.array(codes).dictionary_encode()}),
    ):
        assert "Categories       a" in plain().fit(table, Y).summary()
    for order in (["low", "mid", "high", "top", "best"], [5, 4, 3, 2, 1]):
        frame = pd.DataFrame({"a": pd.Categorical.from_codes(codes, order, ordered=True)})
        arrow = pa.Table.from_pandas(frame)
        for table in (
            frame,
            arrow,
            arrow.to_batches()[0],
            arrow.to_pandas(types_mapper=pd.ArrowDtype),
        ):
            model = plain().fit(table, Y)
            assert model.effect("a").values.tolist() == list(map(str, order))
            close(model.predict(table), plain().fit(np.c_[codes], Y).predict(np.c_[codes]))


def test_a_label_is_not_taken_for_a_position():
    X, y = easy(60)
    X = pd.DataFrame(X, columns=[1, 2, 3])
    with pytest.raises(ValueError, match=r"label and another's position.*'1'"):
        ml.MLMRegressor(monotonic_cst={1: 1}).fit(X, y)
    assert "never falls with 3" in ml.MLMRegressor(monotonic_cst={3: 1}).fit(X, y).summary()


def test_rows_of_no_weight_leave_no_name(tmp_path):
    X = pd.DataFrame({"who": ["Zebulon", *["a", "b"] * 20], "size": ["huge", *map(str, Y[:40])]})
    model = plain().fit(X, Y[:41], np.arange(41) > 0)
    ml.save(model, tmp_path / "model")
    assert "Zebulon" not in np.load(tmp_path / "model")["header"].item()
    close(model.predict(X[1:]), plain().fit(X[1:], Y[1:41]).predict(X[1:]))


@compiled
def test_hundreds_of_categories_and_a_multiindex(rng):
    X = pd.DataFrame(rng.choice(["a", "b"], (60, 301)))
    X.index = pd.MultiIndex.from_product([range(6), range(10)])
    y = pd.Series(1.0 * (X[0] == "a").to_numpy())
    assert ml.MLMRegressor().fit(X, y).score(X, y.set_axis(X.index)) > 0.9


@compiled
@pytest.mark.slow
def test_long_cells_under_a_cap_on_memory_and_time():
    code = """
        import resource, numpy as np, polars as pl, minlearn
        def fit(cell, table, y=np.arange(2000.0) % 7):
            others = ["0.5", "1.5", "2.5"] if cell[0] == "1" else ["a", "b", "c"]
            X = table([cell, *others * 667][:2000])
            try:
                return minlearn.RLSRegressor(gamma=1, alpha=1).fit(X, y).predict(X).shape
            except ValueError as error:
                return len(str(error)) < 500 and "limit" in str(error) or "refused"
        tables = lambda cells: pl.DataFrame({"a": cells}), lambda cells: [[c] for c in cells]
        fit("a", tables[0])
        used = resource.getrusage(resource.RUSAGE_SELF)
        resource.setrlimit(resource.RLIMIT_CPU, (int(used.ru_utime + used.ru_stime) + 20,) * 2)
        for table in tables:
            cells = "x" * 2 * 10**6, "x" * 10**8, "1" + " " * 10**6 + "x"
            print(*(fit(cell, table) for cell in cells))
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1.5e6)
    """
    assert python(code).splitlines() == ["(2000,) True refused"] * 2 + ["True"]
    with pytest.raises(ValueError, match="label of over 1,000"):
        ml.RLSClassifier().fit([[0], [1]], ["a", "b" * 10**6])


@compiled
def test_users_text_stays_text_in_the_summary_and_in_plots():
    from matplotlib import pyplot

    levels = [f"{'a' * 30}{k}{'z' * 30}" for k in range(4)] * 20
    days = np.where(
        np.arange(80) % 9, TIMES.to_numpy().astype("M8[D]"), np.datetime64("9999-12-31")
    )
    model = plain().fit(pd.DataFrame({"\x1b[2Jname": levels, "until": days}), Y)
    assert "\x1b" not in model.summary() and "\\x1b[2Jname" in model.summary()
    figure = ml.plot_effects(model, [0, 1])
    figure.canvas.draw()
    assert len({label.get_text() for label in figure.axes[0].get_xticklabels()}) == 4
    pyplot.close("all")
