"""The promises to users of earlier releases: their programs run, and their files load."""

import json
from pathlib import Path

import pytest
import released
from helpers import close, outputs

import minlearn as ml
from minlearn._io import format3

SAVED = Path(__file__).parent / "saved"


def recorded(name):
    return json.loads((SAVED / name).read_text())


def check(model, form, expected):
    _, batch, queries = released.data(form)
    assert set(expected["attributes"]) <= set(vars(model))
    found = released.answers(model, queries)
    for method, values in expected["answers"].items():
        close(found[method] if method in found else getattr(model, method)(queries), values, 1e-7)
    if "after_partial_fit" in expected:
        model.partial_fit(*batch)
        scores = getattr(model, "decision_function", model.predict)(queries)
        close(scores, expected["after_partial_fit"], 1e-6)


@pytest.mark.parametrize("name", released.EXPLICIT)
def test_explicit_settings_give_the_same_numbers(name):
    Model, parameters, form = released.EXPLICIT[name]
    model = getattr(ml, Model)(**parameters).fit(*released.data(form)[0])
    check(model, form, recorded("explicit_settings.json")[name])


@pytest.mark.parametrize("file", ["signatures.json", "signatures_0.2.json"])
def test_signatures_only_grow(file):
    today = released.signatures()
    for name, arguments in recorded(file).items():
        # The one default that has changed, to a better choice of its own.
        arguments = [
            a.replace("metric='euclidean'", "metric='auto'") if "MLM" in name else a
            for a in arguments
        ]
        positional = [argument for argument in arguments if not argument.startswith("*")]
        assert today[name][: len(positional)] == positional, name
        assert set(arguments) <= set(today[name]), name
        assert all("=" in new for new in set(today[name]) - set(arguments)), name


@pytest.fixture(params=["as it is", "saved again"])
def load(request, tmp_path):
    def saved_again(path):
        ml.save(ml.load(path), tmp_path / "model")
        return ml.load(tmp_path / "model")

    return ml.load if request.param == "as it is" else saved_again


@pytest.mark.parametrize("name", released.SAVED)
def test_variants_of_format_1_load(name, load):
    model = load(SAVED / "format_1" / "variants" / f"{name}.npz")
    form = (released.EXPLICIT | released.AUTOMATIC)[name][2]
    check(model, form, recorded("format_1/variants/expected.json")[name])


@pytest.mark.parametrize("path", sorted(SAVED.glob("format_2/*.npz")), ids=lambda path: path.stem)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_format_2_loads(path, load):
    model, expected = load(path), recorded("format_2/expected.json")[path.stem]
    assert set(expected["attributes"]) <= set(vars(model))
    for method, values in expected["answers"].items():
        close(getattr(model, method)(expected["X"]), values, 1e-6)
    for name, found in released.error_bars(model, expected["X"]).items():
        close(found, recorded("format_2/error_bars.json")[path.stem][name], 1e-6)
    if "after_partial_fit" in expected:
        model.partial_fit(expected["X"], expected["y"])
        close(outputs(model, expected["X"]), expected["after_partial_fit"], 1e-5)


@pytest.mark.parametrize("name", released.TABLES)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tables_of_format_2_load(name, load):
    model = load(SAVED / "format_2" / "variants" / f"{name}.npz")
    expected = recorded("format_2/variants/expected.json")[name]
    _, batch, queries = released.table(*released.TABLES[name][1:])
    assert set(expected["attributes"]) <= set(vars(model))
    for method, found in released.table_answers(model, queries).items():
        close(found, expected["answers"][method], 1e-6)
    close(outputs(model.partial_fit(*batch), queries), expected["after_partial_fit"], 1e-5)


@pytest.mark.parametrize("name", recorded("format_3/expected.json"))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_format_3_loads(name, load):
    model = load(SAVED / "format_3" / f"{name}.npz")
    expected = recorded("format_3/expected.json")[name]
    assert set(expected["attributes"]) <= set(vars(model))
    queries = released.format_3_queries(name)
    found = released.format_3_answers(model, queries)
    for method, values in expected["answers"].items():
        close(found[method], values, 1e-6)
    if "after_partial_fit" in expected:
        model.partial_fit(*released.data(released.EXPLICIT[name][2])[1])
        close(outputs(model, queries), expected["after_partial_fit"], 1e-5)
    elif name in released.SHOPS:  # rows that it has seen already change little
        X, y, _ = released.shop(*released.SHOPS[name][2:])
        before = outputs(model, X)
        change = outputs(model.partial_fit(X[:10], y[:10]), X) - before
        assert 0 < change.std() < 0.3 * before.std()


@pytest.mark.parametrize(("version", "name"), [(1, "MLMRegressor"), (2, "local")])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_older_models_that_were_saved_in_format_3_load(version, name):
    model = ml.load(SAVED / "format_3" / f"from_format_{version}.npz")
    first = ml.load(SAVED / f"format_{version}" / f"{name}.npz")
    rows = first.references_[:5]
    close(model.predict_interval(rows), first.predict_interval(rows), 1e-6)


def test_the_keys_of_format_3_stay_as_they_are():
    today = {name: keys.split() for name, (_, keys) in format3.SCHEMA.items()}
    assert today | {"state": list(format3.STATE)} == recorded("format_3/keys.json")
