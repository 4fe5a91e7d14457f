"""Saving, loading and exporting estimators."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.parameters import check_parameters
from .._io import archive, format4, migrations
from .._io.archive import FilePath
from .._io.onnx import export
from .base import Estimator, FittedState
from .kmeans import KMeans
from .kmeans_rls import KMeansRLSClassifier, KMeansRLSRegressor
from .laplacian_rls import LapRLSClassifier, LapRLSRegressor
from .mlm import MLMClassifier, MLMRegressor
from .rls import RLSClassifier, RLSRegressor

if TYPE_CHECKING:
    from onnx import ModelProto

_ESTIMATORS: dict[str, Any] = {
    cls.__name__: cls
    for cls in (
        KMeans, KMeansRLSClassifier, KMeansRLSRegressor, LapRLSClassifier, LapRLSRegressor,
        MLMClassifier, MLMRegressor, RLSClassifier, RLSRegressor,
    )
}  # fmt: skip


def save(model: Estimator, path: FilePath, *, training_rows: bool = False) -> None:
    """Write a fitted estimator to one ``.npz`` file of arrays and JSON.

    The file is replaced in one step, so a failed save leaves the old one whole. A new one can be
    read only by its owner. It holds the training rows from which predictions are computed, which
    for a default MLM are most or all; a `compact` model has none.

    Parameters
    ----------
    model : estimator
        Any fitted minlearn estimator whose kernel is not a callable.
    path : str or path
        Used as given; no suffix is added.
    training_rows : bool, default=False
        Whether to keep the model's other training rows too, for ``kneighbors`` to search.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from minlearn import MLMRegressor, load, save
    >>> model = MLMRegressor().fit([[0], [1], [2]], [0, 2, 4])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, pathlib.Path(folder, "model.npz"))
    ...     load(pathlib.Path(folder, "model.npz"))
    MLMRegressor()
    """
    check_parameters({"training_rows": training_rows})
    _finished(model, "save(model, path)")
    hasattr(model, "loo_predictions_")  # a large fit works these out only when asked
    state = model._state if training_rows else _without_spare_rows(model._state)
    content = {"class": type(model).__name__, "params": model.get_params()}
    archive.write(path, format4.VERSION, content | format4.to_records(state))


def _finished(model: Estimator, caller: str) -> FittedState:
    """Return the state of one of our own estimators, with its error bars learned."""
    name = type(model).__name__
    if _ESTIMATORS.get(name) is not type(model):
        raise TypeError(
            f"{caller} takes one of minlearn's own estimators, not a {name}. For a pipeline or a "
            "subclass, use pickle or joblib."
        )
    for part in model._state.models:
        if part.uncertainty:
            part.uncertainty.learn()
    return model._state


def _without_spare_rows(state: FittedState) -> FittedState:
    models = tuple(replace(m, training=m.training.without_spare_rows()) for m in state.models)
    if state.rows is None or any(t.term.references for m in models for t in m.terms):
        return replace(state, models=models)
    return replace(state, models=models, rows=state.rows[:0])  # no term measures distances


def to_onnx(model: Estimator, *, level: float = 0.9, training_rows: bool = False) -> "ModelProto":
    """Write a fitted model as an ONNX graph of standard operators, in float64.

    The graph has a 1-D input for each column that is used, under its name: strings for a category,
    with ``""`` for a missing value; and doubles for numbers, with NaN, and for dates, in seconds
    since 1970. A model of a plain array has one input, ``X``. The outputs are ``prediction``,
    ``lower`` and ``upper``; or ``label`` and ``probabilities``. This needs the ``onnx`` extra, and
    costs some hundreds of predictions for each column.

    Parameters
    ----------
    model : estimator
        A regressor or classifier, without free text, a callable kernel or multilateration.
    level : float, default=0.9
        The share of targets that ``lower`` and ``upper`` are to cover.
    training_rows : bool, default=False
        Whether the graph may hold training rows. If not, pass ``model.compact()``.

    Returns
    -------
    onnx.ModelProto

    Examples
    --------
    >>> from minlearn import MLMRegressor, datasets, to_onnx
    >>> graph = to_onnx(MLMRegressor().fit(*datasets.make_smoothed_parity(200)).compact()).graph
    >>> [value.name for value in (*graph.input, *graph.output)]
    ['X', 'prediction', 'lower', 'upper']
    """
    check_parameters({"level": level, "training_rows": training_rows})
    state = _without_spare_rows(_finished(model, "to_onnx"))
    if not state.models:
        raise TypeError("to_onnx takes a regressor or a classifier, not KMeans.")
    content = format4.to_records(state)
    export.check(content["state"])
    n_rows = max(part.training.n_needed for part in state.models)
    if n_rows and not training_rows:
        raise ValueError(
            f"The graph would hold {n_rows:,} training rows. Pass model.compact(), which holds "
            "none; or allow them, with training_rows=True."
        )
    is_regression = state.models[0].link.is_regression
    return export.graph(content, level, state.drift.effects() if is_regression else None)


def load(path: FilePath) -> Any:
    """Read an estimator that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        It predicts as the saved one did, and can go on with `partial_fit`.

    Raises
    ------
    ValueError
        If the file is truncated, foreign, inconsistent, or from a newer minlearn.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from minlearn import KMeans, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(KMeans(1).fit([[0], [2]]), path := pathlib.Path(folder, "model.npz"))
    ...     load(path).cluster_centers_
    array([[1.]])
    """
    version, decode = archive.read(path, newest=format4.VERSION)
    try:
        content = decode()
        name = content["class"]
        if name not in _ESTIMATORS:
            raise archive.Unknown(f"the estimator {name!r}")
        for key in content["params"].keys() - _ESTIMATORS[name]().get_params().keys():
            raise archive.Unknown(f"the parameter {key!r}")
        for migrate in migrations.STEPS[version - 1 :]:
            content = migrate(content)
        model = _ESTIMATORS[name](**content["params"])
        state = format4.from_records("state", content["state"], content["rows"])
        if not all(key.endswith("_") and key[0] != "_" for key in state.public):
            raise ValueError("it holds unknown attributes")
        model._adopt(state)
        for part in state.models or [model]:  # they must fit together
            part.predict(np.zeros((1, len(state.schema.kinds))))
    except MemoryError:
        raise
    except archive.Unknown as novelty:
        raise archive.newer(path, str(novelty)) from None
    except Exception as error:
        raise archive.damaged(path, repr(error)) from error
    return model
