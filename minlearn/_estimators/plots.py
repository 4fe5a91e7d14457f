"""Pictures of a model's effects. matplotlib is imported only here, and only when asked for."""

import math
from typing import Any

import numpy as np

from .insight import Effect, Insight

_LEADING, _ACROSS = 6, 3  # panels
_MOST_LEVELS = 12  # of more, those with the lowest and the highest response are shown
_MOST_OUTPUTS, _LONGEST_NAME = 10, 24


def plot_effects(model: Any, columns: Any = None) -> Any:
    """Draw a panel for each column's ``effect``, all on one scale.

    Numbers and dates get a line, and levels get dots. A gap is a dashed line, or a level of its
    own. This needs matplotlib, and costs one ``effect`` for each column.

    Parameters
    ----------
    model : estimator
        Any fitted regressor or classifier of minlearn.
    columns : list of names or positions, optional
        By default, the six with the greatest ``feature_importances_``.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from minlearn import MLMRegressor, datasets, plot_effects
    >>> model = MLMRegressor().fit(*datasets.make_smoothed_parity(300))
    >>> len(plot_effects(model, [0, 1]).axes)
    2
    """
    if not isinstance(model, Insight):
        raise TypeError(
            f"plot_effects takes a regressor or classifier of minlearn, not a "
            f"{type(model).__name__}. Of a pipeline, pass the last step."
        )
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError("plot_effects needs matplotlib. Run: pip install matplotlib") from None
    schema = model._with_rows("plot_effects").schema
    if columns is None:
        order = np.argsort(-model.feature_importances_, kind="stable")
        columns = order[~np.isin(schema.kinds[order], ("text", "ignored", "empty"))][:_LEADING]
    places = [schema.position(each, "columns") for each in np.atleast_1d(np.array(columns, object))]
    if not places:
        raise ValueError("There is no column to plot. Name numbers, dates or categories.")
    effects, across = [model.effect(j) for j in places], min(len(places), _ACROSS)
    down = math.ceil(len(places) / across)
    figure = pyplot.figure(figsize=(3.8 * across, 3 * down), layout="constrained")
    quantity, outputs = _response(model)
    for place, (j, effect) in enumerate(zip(places, effects, strict=True)):
        ax = figure.add_subplot(down, across, place + 1, sharey=figure.axes[0] if place else None)
        draw = _curve if schema.kinds[j] in ("number", "date") else _dots
        shown = effect.response.reshape(len(effect.values), -1)[:, :_MOST_OUTPUTS]
        draw(ax, Effect(effect.values, shown))
        ax.set(xlabel=_plain(schema.titles[j]), ylabel="" if place % across else _plain(quantity))
        ax.grid(axis="y", alpha=0.3)
    if names := [_plain(name) for name in outputs[:_MOST_OUTPUTS]]:
        figure.legend(figure.axes[0].lines[: len(names)], names, loc="outside right upper")
    return figure


def _plain(name: Any) -> str:
    """Keep matplotlib from reading a name as a formula."""
    return str(name).replace("$", r"\$")


def _response(model: Any) -> tuple[str, list[Any]]:
    """Name the response, and its outputs if it has several."""
    count, classes = math.prod(model._fitted.target_shape), getattr(model, "classes_", None)
    if classes is None:
        return "mean prediction", [f"target {j}" for j in range(count)] * (count > 1)
    if model._fitted.target_shape:
        return "log odds", [f"label {j}" for j in classes]
    if len(classes) == 2:
        return f"log odds of {classes[1]}", []
    return "log probability", list(classes)


def _curve(ax: Any, effect: Effect) -> None:
    from matplotlib import dates, ticker

    values, response = effect
    known = ~np.isnan(values)
    lines = ax.plot(
        values[known], response[known], marker="o" * int(known.sum() <= 20), markersize=4
    )
    for gap in response[~known]:
        for line, height in zip(lines, gap, strict=True):
            dashes = ax.axhline(height, color=line.get_color(), linestyle="--", linewidth=1)
        ax.legend([dashes], ["missing"], frameon=False)
    if values.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=not np.any(values[known] % 1)))


def _dots(ax: Any, effect: Effect) -> None:
    values, response = effect
    if len(values) > _MOST_LEVELS:
        ax.set_title(f"the lowest and highest of {len(values)} levels", fontsize="small")
        order, half = np.argsort(response[:, -1], kind="stable"), _MOST_LEVELS // 2
        values, response = (each[np.r_[order[:half], order[-half:]]] for each in effect)
    names = ["missing" if v is None or v != v else _plain(str(v)[:_LONGEST_NAME]) for v in values]
    ax.plot(response, "o")
    slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(
        range(len(names)), names, **(slanted if len(names) * max(map(len, names)) > 30 else {})
    )
    ax.set_xlim(-0.5, len(names) - 0.5)
