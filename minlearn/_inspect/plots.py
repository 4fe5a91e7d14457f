"""Pictures of a model's effects. matplotlib is imported only here, and only when asked for."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._numerics import Array
from .summary import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ACROSS = 3  # panels
_MOST_LEVELS = 12  # of more, those with the lowest and the highest response are shown
_MOST_OUTPUTS = 10
_LONGEST_NAME = 24
_DATES = np.datetime64("1000"), np.datetime64("5000")


def draw(
    panels: Sequence[tuple[str, bool, tuple[Array, Array]]], quantity: str, outputs: list[str]
) -> "Figure":
    """Draw panels on one scale. Each has a title, whether it is a curve, and an effect."""
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError("plot_effects needs matplotlib. Run: pip install matplotlib") from None
    across = min(len(panels), _ACROSS)
    down = math.ceil(len(panels) / across)
    figure = pyplot.figure(figsize=(3.8 * across, 3 * down), layout="constrained")
    for k, (title, is_curve, (values, response)) in enumerate(panels):
        ax = figure.add_subplot(down, across, k + 1, sharey=figure.axes[0] if k else None)
        shown = response.reshape(len(values), -1)[:, :_MOST_OUTPUTS]
        (_curve if is_curve else _dots)(ax, values, shown)
        ax.set(xlabel=_plain(title), ylabel="" if k % across else _plain(quantity))
        ax.grid(axis="y", alpha=0.3)
    names = list(map(_plain, outputs[:_MOST_OUTPUTS]))
    if len(names) > 1:
        figure.legend(figure.axes[0].lines[: len(names)], names, loc="outside right upper")
    return figure


def _plain(name: object) -> str:
    """Keep matplotlib from reading a name as a formula."""
    return printable(name).replace("$", r"\$")


def _shortened(names: list[str]) -> list[str]:
    """Cut the middle out of long names, and number any that then look alike."""
    half = _LONGEST_NAME // 2
    short = [n if len(n) <= _LONGEST_NAME else f"{n[: half - 1]}…{n[-half:]}" for n in names]
    return [_plain(n if short.count(n) == 1 else f"{n} ({k})") for k, n in enumerate(short, 1)]


def _curve(ax: "Axes", values: Array, response: Array) -> None:
    from matplotlib import dates, ticker

    known = ~np.isnan(values)
    if values.dtype.kind == "M" and np.any((values < _DATES[0]) | (values > _DATES[1])):
        years = (values - np.datetime64("1970")) / np.timedelta64(31_556_952, "s")
        values = 1970 + years  # matplotlib's ticks and margins would pass the year 9999
    lines = ax.plot(
        values[known], response[known], marker="o" * int(known.sum() <= 20), markersize=4
    )
    for missing in response[~known]:
        for line, height in zip(lines, missing, strict=True):
            dashes = ax.axhline(height, color=line.get_color(), linestyle="--", linewidth=1)
        ax.legend([dashes], ["missing"], frameon=False)
    if values.dtype.kind == "M":
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=not np.any(values[known] % 1)))


def _dots(ax: "Axes", values: Array, response: Array) -> None:
    if len(values) > _MOST_LEVELS:
        ax.set_title(f"the lowest and highest of {len(values)} levels", fontsize="small")
        order = np.argsort(response[:, -1], kind="stable")
        half = _MOST_LEVELS // 2
        kept = np.r_[order[:half], order[-half:]]
        values = values[kept]
        response = response[kept]
    names = _shortened(["missing" if v is None or v != v else str(v) for v in values])
    ax.plot(response, "o")
    slanted: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(
        range(len(names)), names, **(slanted if len(names) * max(map(len, names)) > 30 else {})
    )
    ax.set_xlim(-0.5, len(names) - 0.5)
