"""A fitted model in plain words, as text or as HTML."""

import html
import textwrap

import numpy as np

from .._data.schema import Schema
from .._model.model import Model
from .._numerics import Array

_KINDS = {
    "Numbers": ("number",),
    "Categories": ("category", "code"),
    "Ordered levels": ("ordered",),
    "Dates": ("date",),
    "Free text": ("text",),
    "Left out": ("ignored", "empty"),
}
_MOST_NAMES = 100
_LEADING = 5
_WIDTH = 100
_MARGIN = 17


def facts(
    schema: Schema, classes: Array | None, models: tuple[Model, ...], importances: Array | None
) -> list[tuple[str, str]]:
    """Return each heading, and what there is to say under it.

    Precomputed input has no columns to speak of, and so no `importances`.
    """
    found = []
    titles = np.array(schema.titles, dtype=object)
    for heading, kinds in () if importances is None else _KINDS.items():
        names = titles[np.isin(schema.kinds[: len(titles)], kinds)].tolist()
        more = f" and {len(names) - _MOST_NAMES:,} more" * (len(names) > _MOST_NAMES)
        if names:
            found.append((heading, ", ".join(names[:_MOST_NAMES]) + more))
    if classes is not None:
        found.append(("Classes", ", ".join(map(str, classes[:_MOST_NAMES]))))
    for number, model in enumerate(models, 1):
        if len(models) > 1:
            found.append(("Model", f"{number} of {len(models)}"))
        found += _of_model(model, titles[schema.owners])
    if importances is not None:
        leading = np.argsort(-importances, kind="stable")[:_LEADING]
        fractions = (f"{titles[j]} {importances[j]:.0%}" for j in leading)
        found.append(("Leading columns", ", ".join(fractions)))
    return found


def _of_model(model: Model, titles: Array) -> list[tuple[str, str]]:
    lines: dict[str, list[str]] = {}
    for each in model.terms:
        for heading, text in each.term.describe(titles).items():
            lines.setdefault(heading, []).append(text)
    lines["Loss"] = [model.link.description]
    report = model.report
    if report:
        errors = "; ".join(
            f"{name} {error:.4g}, against {report.constant[name]:.4g} for a constant"
            for name, error in report.errors.items()
        )
        way = "in groups" if report.groups else "singly"
        lines["Held-out error"] = [f"{errors}, on {report.n_rows:,} rows left out {way} at fit"]
    return [(heading, "; ".join(dict.fromkeys(texts))) for heading, texts in lines.items()]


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
