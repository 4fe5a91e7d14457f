"""The package as a whole: its layers, its dependencies, its README and its examples."""

import ast
import importlib.util
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ESTIMATORS, close, compiled, each, python

from minlearn._model.basis import Kernel
from minlearn._model.links import Link
from minlearn._model.losses import Loss
from minlearn._model.terms import Term

ROOT = Path(__file__).parents[1]
SOURCES = sorted((ROOT / "minlearn").rglob("*.py"))
# Each may import only those before it.
LAYERS = ["_numerics", "_data", "_model", "_kernel", "_auto", "_inspect", "_io", "_estimators"]
HELPERS = {"_caching", "_progress", "_records", "_warnings"}


def imports(source, package):
    """Yield the full name of everything that a module imports, relatively or not."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def imported_by(path):
    package = ".".join(path.parent.relative_to(ROOT).parts)
    return list(imports(path.read_text("utf-8"), package))


def test_imports_are_seen_in_every_form():
    source = "import minlearn._io\nfrom minlearn import _io\nfrom .. import _io"
    assert list(imports(source, "minlearn._model")) == ["minlearn._io"] * 3


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    names = [name for path in SOURCES if layer in path.parts for name in imported_by(path)]
    ours = {f"{name}.".split(".")[1] for name in names if name.split(".")[0] == "minlearn"}
    assert ours
    assert ours <= {*LAYERS[: LAYERS.index(layer) + 1], *HELPERS}


def test_every_package_is_a_layer():
    assert {path.parent.name for path in ROOT.glob("minlearn/*/__init__.py")} == set(LAYERS)


def test_migrations_import_only_numpy():
    names = [name for path in SOURCES if "migrations" in path.parts for name in imported_by(path)]
    outside = {n.split(".")[0] for n in names if not n.startswith("minlearn._io.migrations")}
    assert outside - sys.stdlib_module_names == {"numpy"}


def subclasses(cls):
    return [cls, *(each for child in cls.__subclasses__() for each in subclasses(child))]


def types_asked_about(source):
    """Yield the names in each isinstance, issubclass, match and comparison with type()."""
    for node in ast.walk(ast.parse(source)):
        text = ast.unparse(node) if isinstance(node, (ast.Call, ast.Compare)) else ""
        if isinstance(node, ast.MatchClass) or text.startswith(("isinstance(", "issubcl", "type(")):
            yield from re.findall(r"\w+", ast.unparse(node))


def test_questions_about_types_are_seen_in_every_form():
    source = "isinstance(a, (b.A, B))\ntype(a) is C\nmatch a:\n case D(): pass"
    assert set("ABCD") <= set(types_asked_about(source))


@pytest.mark.parametrize("base", [Term, Kernel, Link, Loss], ids=lambda cls: cls.__name__)
def test_only_its_own_module_asks_for_the_type_of_a_part(base):
    rooms = {cls.__name__: Path(inspect.getfile(cls)).name for cls in subclasses(base)}
    assert len(rooms) > 2
    for path in SOURCES:
        asked = set(types_asked_about(path.read_text("utf-8"))) & rooms.keys()
        assert {rooms[name] for name in asked} <= {path.name}, path


def test_no_statement_packs_several_assignments():
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            pair = [*node.targets, node.value] if isinstance(node, ast.Assign) else [node]
            if all(isinstance(side, ast.Tuple) for side in pair) and len(pair) > 1:
                left, right = ({ast.unparse(item) for item in side.elts} for side in pair)
                assert left == right, f"{path}:{node.lineno} is no swap"


@each(ESTIMATORS)
def test_every_parameter_is_documented(Model):
    assert re.findall(r"^(\w+) :", inspect.getdoc(Model).split("Attributes")[0], re.M) == list(
        Model().get_params()
    )


@compiled
def test_four_dependencies_are_enough():
    code = f"""
        import runpy, sys
        for name in "sklearn pandas polars pyarrow dask distributed tqdm matplotlib joblib".split():
            sys.modules[name] = None
        runpy.run_path({str(ROOT / "tests" / "main_job.py")!r}, run_name="__main__")
    """
    assert python(code).endswith("9 estimators work")


@compiled
@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_the_manual_runs_and_links(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    if "import shap" in text:
        pytest.importorskip("shap")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.S)), {})
    assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!http)([^)#]+)", text))


@compiled
def test_the_readmes_figures_are_what_its_code_gives():
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    exec(code, names := {})
    model, new = names["model"], names["new"]
    reasons = model.explain(new)
    flippers = reasons.values[0, reasons.feature_names.index("flipper_length_mm")]
    found = [*model.predict(new), *np.ravel(model.predict_interval(new)), flippers]
    close(found, list(map(int, re.findall(r"(-?\d{3,4}) (?:g|to)\b", code))), 1.5)


# What an example prints, and the bounds on the number that follows. The papers have 0.011, 88%,
# 0.49 and 99.48%.
PRINTED = {
    "quickstart.py": {"new penguins:": (0.8, 0.95), "intervals cover": (82, 97)},
    "mlm_figures.py": {"parity, MSE": (0.0100, 0.0115), "Chi, accuracy": (87, 90)},
    "mlm_table.py": {"servo": (0.4, 0.55)},
    "two_moons.py": {"seconds\\s+0.25": (99.4, 100)},
    "reasons.py": {"g, from": (3100, 3500)},
}


@pytest.mark.slow
@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name)
def test_example(example, tmp_path, request):
    source, environment = example.read_text("utf-8"), os.environ | {"MPLBACKEND": "agg"}
    if "MINLEARN_DATA" in source:
        environment["MINLEARN_DATA"] = str(request.getfixturevalue("data_folder"))
    command = [sys.executable, example, *["--quick"] * ("--quick" in source)]
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, encoding="utf-8")
    assert printed
    for words, (low, high) in PRINTED.get(example.name, {}).items():
        assert low <= float(re.search(rf"{words}\s+([\d.e+]+)", printed)[1]) <= high, words
    assert all(
        (tmp_path / name).exists() for name in re.findall(r"\w+\.png", source.splitlines()[0])
    )
