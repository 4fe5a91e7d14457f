"""The promises to users of earlier releases: their programs run, and their files load."""

import json
from pathlib import Path

import numpy as np
import pytest
import released
from helpers import close, outputs

import minlearn as ml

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


# These had log odds or ramps that were solved together with the distances. A batch now updates the
# distances alone, so it moves the model much as it did, but not to the digit.
SOLVED_TOGETHER = {
    *("KMeansRLSClassifier", "MLMClassifier", "RLSClassifier", "local"),
    *("large", "two_classes", "large_two_classes"),
}


def check_batch(name, before, after, recorded):
    if name in SOLVED_TOGETHER:
        assert np.abs(after - before).max() > 1e-5
        close(after, recorded, 0.03 * np.abs(recorded).max())
    else:
        close(after, recorded, 1e-5)


@pytest.mark.parametrize("name", released.EXPLICIT)
def test_explicit_settings_give_the_same_numbers(name):
    Model, parameters, form = released.EXPLICIT[name]
    model = getattr(ml, Model)(**parameters).fit(*released.data(form)[0])
    check(model, form, recorded("explicit_settings.json")[name])


@pytest.mark.parametrize("file", ["signatures.json", "signatures_0.2.json", "signatures_0.4.json"])
def test_signatures_only_grow(file):
    today = released.signatures()
    for name, arguments in recorded(file).items():
        if file == "signatures.json" and name in ("MLMRegressor", "MLMClassifier"):
            # The default of 0.1 is still allowed; since 0.2 the default is a learned distance.
            assert getattr(ml, name)(metric="euclidean").fit([[0], [1]], [0, 1]).n_references_ == 2
            arguments.remove("*metric='euclidean'")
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


def check_recorded(model, found, expected, tolerance=lambda values: 1e-6):
    assert set(expected["attributes"]) <= set(vars(model))
    for method, values in expected["answers"].items():
        close(found[method], values, tolerance(values))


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
        before = outputs(model, expected["X"])
        model.partial_fit(expected["X"], expected["y"])
        check_batch(path.stem, before, outputs(model, expected["X"]), expected["after_partial_fit"])


@pytest.mark.parametrize("name", released.TABLES)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tables_of_format_2_load(name, load):
    model = load(SAVED / "format_2" / "variants" / f"{name}.npz")
    expected = recorded("format_2/variants/expected.json")[name]
    _, batch, queries = released.table(*released.TABLES[name][1:])
    check_recorded(model, released.table_answers(model, queries), expected)
    before = outputs(model, queries)
    after = outputs(model.partial_fit(*batch), queries)
    check_batch(name, before, after, expected["after_partial_fit"])


@pytest.mark.parametrize("name", recorded("format_3/expected.json"))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_format_3_loads(name, load):
    model = load(SAVED / "format_3" / f"{name}.npz")
    expected = recorded("format_3/expected.json")[name]
    queries = released.format_3_queries(name)
    check_recorded(model, released.format_3_answers(model, queries), expected)
    if "after_partial_fit" in expected:
        model.partial_fit(*released.data(released.EXPLICIT[name][2])[1])
        close(outputs(model, queries), expected["after_partial_fit"], 1e-5)
    elif name in released.SHOPS:  # a batch pulls the model towards itself, and spoils nothing
        X, y, _ = released.shop(*released.SHOPS[name][2:])
        before = model.score(X, y), model.score(X[:10], y[:10]), outputs(model, X)
        model.partial_fit(X[:10], y[:10])
        assert model.score(X, y) > before[0] - 0.03
        assert model.score(X[:10], y[:10]) >= before[1] - 0.01
        assert 0 < np.std(outputs(model, X) - before[2]) < 0.1 * before[2].std()


@pytest.mark.parametrize(("version", "name"), [(1, "MLMRegressor"), (2, "local")])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_older_models_that_were_saved_in_format_3_load(version, name):
    model = ml.load(SAVED / "format_3" / f"from_format_{version}.npz")
    first = ml.load(SAVED / f"format_{version}" / f"{name}.npz")
    rows = first.references_[:5]
    close(model.predict_interval(rows), first.predict_interval(rows), 1e-6)


@pytest.mark.parametrize("name", recorded("format_4/expected.json"))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_format_4_loads(name, load):
    model = load(SAVED / "format_4" / f"{name}.npz")
    expected = recorded("format_4/expected.json")[name]
    found = released.format_4_answers(model, released.format_4_queries(name))
    check_recorded(model, found, expected, lambda values: 1e-7 * max(np.abs(values).max(), 10))
