"""A fitted model in plain words, as text or as HTML."""

import html
import textwrap

import numpy as np

from .._core.families import BoxCox, Logistic, Poisson
from .._core.model import Model
from .._core.terms import Leaves, LevelEffects
from .._numerics import Array
from .base import Fitted

_KINDS = {
    "Numbers": ("number",),
    "Categories": ("category", "code"),
    "Ordered levels": ("ordered",),
    "Dates": ("date",),
    "Free text": ("text",),
    "Left out": ("ignored", "empty"),
}
_ROUTES = {
    "exact": "exact: each of the {} distinct rows is a reference",
    "reduced": "reduced: all the rows are fitted on {} references",
    "local": "local: a global fit on {} references",
    "graph": "graph: a penalty along the graph's edges, on {} references",
}
_MOST_NAMES, _LEADING = 100, 5
_WIDTH, _MARGIN = 100, 17


def facts(fitted: Fitted, importances: Array | None) -> list[tuple[str, str]]:
    """Return each heading, and what there is to say under it."""
    schema, found = fitted.schema, []
    titles = np.array(schema.titles, dtype=object)
    for heading, kinds in _KINDS.items() if fitted.histories else ():
        names = titles[np.isin(schema.kinds[: len(titles)], kinds)].tolist()
        more = f" and {len(names) - _MOST_NAMES:,} more" * (len(names) > _MOST_NAMES)
        found += [(heading, ", ".join(names[:_MOST_NAMES]) + more)] if names else []
    if "classes_" in fitted.attributes:
        found.append(("Classes", ", ".join(map(str, fitted.attributes["classes_"][:_MOST_NAMES]))))
    for number, model in enumerate(fitted.models, 1):
        found += [("Model", f"{number} of {len(fitted.models)}")] * (len(fitted.models) > 1)
        found += _of_model(model, titles[schema.owners])
    if importances is not None:
        leading = np.argsort(-importances, kind="stable")[:_LEADING]
        shares = (f"{titles[j]} {importances[j]:.0%}" for j in leading)
        found.append(("Leading columns", ", ".join(shares)))
    return found


def _of_model(model: Model, titles: Array) -> list[tuple[str, str]]:
    family, report, features = model.family, model.report, model.basis.features
    route = _ROUTES.get(report.get("route", ""), "{} references")
    route = route.format(f"{len(model.basis.points):,}")
    if any(isinstance(term, Leaves) for term in model.corrections):
        route += ", which local fits correct"
    found = [("Route", route)]
    if features.scaling == "learned":
        mixed = "" if features.mixing is None else " and for combinations of them"
        found.append(("Distance", f"learned, with weights for the columns{mixed}"))
    loss = "log loss" if isinstance(family, Logistic) else "squared error"
    if isinstance(family, Poisson):
        loss = "Poisson deviance, under a log link"
    elif isinstance(family, BoxCox):
        warp = f"power {family.power:g}" if family.power else "logarithm"
        loss += f"; the target is skewed, so its {warp} was fitted too"
    found.append(("Loss", loss))
    if effects := model.effects:
        grid = effects.grid
        pairs = [grid.columns[sides] for sides in grid.sides if sides[1]]
        pairs += [list(term.columns) for term in model.linked if isinstance(term, LevelEffects)]
        names = dict.fromkeys(" × ".join(titles[np.unique(p)]) for p in pairs if len(set(p)) > 1)
        found.append(("Effects", "; ".join(["each column", *names])))
        rules = {titles[j]: axis.sign for j, axis in zip(grid.columns, grid.axes, strict=True)}
        if rules := {name: sign for name, sign in rules.items() if sign}:
            ways = (
                f"never {'falls' if sign > 0 else 'rises'} with {name}"
                for name, sign in rules.items()
            )
            found.append(("Rules", "; ".join(ways)))
    for trend in model.trends:
        fate = "goes on" if trend.drift.any() else "stays level"
        found.append(("Trend", f"{fate} beyond the last {titles[trend.column]}"))
    if "error" in report:
        error = f"{'RMSE' if family.regression else 'log loss'} {report['error']:.4g}"
        error += f", against {report['constant']:.4g} for a constant"
        how = "in groups" if report["groups"] else "singly"
        found.append(
            ("Held-out error", f"{error}, on {report['rows']:,} rows left out {how} at fit")
        )
    return found


def as_text(title: str, lines: list[tuple[str, str]]) -> str:
    """Lay the facts out in two columns."""
    wrap = textwrap.TextWrapper(
        _WIDTH,
        subsequent_indent=" " * (_MARGIN + 2),
        break_on_hyphens=False,
        break_long_words=False,
    )
    return "\n".join([title, *(wrap.fill(f"  {name:{_MARGIN}}{fact}") for name, fact in lines)])


def as_html(title: str, lines: list[tuple[str, str]]) -> str:
    """Lay the facts out as a table. Names come from the user's data, so all text is escaped."""
    cell = '<{0} style="text-align: left; vertical-align: top">{1}</{0}>'.format
    rows = (f"<tr>{cell('th', name)}{cell('td', html.escape(fact))}</tr>" for name, fact in lines)
    return f"<div><code>{html.escape(title)}</code><table>{''.join(rows)}</table></div>"
