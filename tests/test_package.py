"""The package as a whole: its layers, its dependencies, its README and its examples."""

import ast
import importlib.util
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ESTIMATORS, compiled, each, python

ROOT = Path(__file__).parents[1]
# Each may import only those after it.
LAYERS = [
    "_estimators",
    "_io",
    "_inputs",
    "_fitting",
    "_solvers",
    "_core",
    "_numerics",
    "_warnings",
    "_progress",
]


def imports(source, package):
    """Yield the full name of everything that a module imports, relatively or not."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def test_imports_are_seen_in_every_form():
    source = "import minlearn._io\nfrom minlearn import _io\nfrom .. import _io"
    assert list(imports(source, "minlearn._core")) == ["minlearn._io"] * 3


@pytest.mark.parametrize("layer", LAYERS[:-2])
def test_imports_run_one_way(layer):
    sources = [path.read_text("utf-8") for path in (ROOT / "minlearn" / layer).glob("*.py")]
    names = [name for source in sources for name in imports(source, f"minlearn.{layer}")]
    ours = {f"{name}.".split(".")[1] for name in names if name.split(".")[0] == "minlearn"}
    assert ours
    assert ours <= set(LAYERS[LAYERS.index(layer) :])


@each(ESTIMATORS)
def test_every_parameter_is_documented(Model):
    assert re.findall(r"^(\w+) :", inspect.getdoc(Model).split("Attributes")[0], re.M) == list(
        Model().get_params()
    )


@compiled
def test_three_dependencies_are_enough():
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


@pytest.mark.slow
@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name)
def test_example(example, tmp_path, request):
    source, environment = example.read_text("utf-8"), os.environ | {"MPLBACKEND": "agg"}
    if "MINLEARN_DATA" in source:
        environment["MINLEARN_DATA"] = str(request.getfixturevalue("data_folder"))
    command = [sys.executable, example, *["--quick"] * ("--quick" in source)]
    assert subprocess.check_output(command, cwd=tmp_path, env=environment)
    assert all(
        (tmp_path / name).exists() for name in re.findall(r"\w+\.png", source.splitlines()[0])
    )
