"""The promises to users of earlier releases: their programs run, and their files load."""

import json
from pathlib import Path

import numpy as np
import pytest
import released
from helpers import close, outputs

import minlearn as ml
from minlearn._io import format2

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


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", released.SAVED)
def test_variants_of_format_1_load(name, saved_again, tmp_path):
    model = ml.load(SAVED / "format_1" / "variants" / f"{name}.npz")
    if saved_again:
        ml.save(model, tmp_path / "model")
        model = ml.load(tmp_path / "model")
    form = (released.EXPLICIT | released.AUTOMATIC)[name][2]
    check(model, form, recorded("format_1/variants/expected.json")[name])


def test_signatures_only_grow():
    today = released.signatures()
    for name, arguments in recorded("signatures.json").items():
        # The one default that has changed, to a better choice of its own.
        arguments = [
            a.replace("metric='euclidean'", "metric='auto'") if "MLM" in name else a
            for a in arguments
        ]
        positional = [argument for argument in arguments if not argument.startswith("*")]
        assert today[name][: len(positional)] == positional, name
        assert set(arguments) <= set(today[name]), name
        assert all("=" in new for new in set(today[name]) - set(arguments)), name


def test_the_keys_of_format_2():
    found = {name: keys for name, (_, keys) in format2.SCHEMA.items()}
    assert found | {"state": " ".join(format2.STATE)} == recorded("format_2/keys.json")


@pytest.mark.parametrize("path", sorted(SAVED.glob("format_2/*.npz")), ids=lambda path: path.stem)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_format_2_loads(path):
    model, expected = ml.load(path), recorded("format_2/expected.json")[path.stem]
    assert set(expected["attributes"]) <= set(vars(model))
    for method, values in expected["answers"].items():
        close(getattr(model, method)(expected["X"]), values, 1e-6)
    if "after_partial_fit" in expected:
        close(
            outputs(model.partial_fit(expected["X"], expected["y"]), expected["X"]),
            expected["after_partial_fit"],
            1e-5,
        )


def test_every_record_of_format_2_is_in_a_saved_model():
    headers = "".join(np.load(path)["header"].item() for path in SAVED.glob("format_2/*.npz"))
    assert all(f'"type": "{name}"' in headers for name in format2.SCHEMA)
