"""A fitted model in plain words, as text or as HTML."""

import html
import textwrap
from itertools import islice

import numpy as np

from .._auto import constraints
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
LEADING = 5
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
    if schema.spellings:
        rules = (f"{titles[j]} as {rule}" for j, rule in schema.spellings.items())
        found.append(("Read from text", "; ".join(islice(rules, _MOST_NAMES))))
    if classes is not None:
        found.append(("Classes", ", ".join(map(str, classes[:_MOST_NAMES]))))
    for number, model in enumerate(models, 1):
        if len(models) > 1:
            found.append(("Model", f"{number} of {len(models)}"))
        found += _of_model(model, titles[schema.owners], classes)
    if importances is not None:
        leading = np.argsort(-importances, kind="stable")[:LEADING]
        fractions = (f"{titles[j]} {importances[j]:.0%}" for j in leading)
        found.append(("Leading columns", ", ".join(fractions)))
    return [(heading, printable(text)) for heading, text in found]


def printable(text: object) -> str:
    """Escape what would control a terminal, rather than show in it."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def _of_model(model: Model, titles: Array, classes: Array | None) -> list[tuple[str, str]]:
    lines: dict[str, list[str]] = {}
    for each in model.terms:
        for heading, text in each.term.describe(titles).items():
            lines.setdefault(heading, []).append(text)
    if "Rules" in lines:
        lines["Rules"] = [f"{constraints.subject(classes)} {lines['Rules'][0]}"]
    lines |= _rows_used(model)
    lines["Loss"] = [model.link.description]
    report = model.report
    if report:
        errors = "; ".join(
            f"{name} {error:.4g}, against {report.constant[name]:.4g} for a constant"
            for name, error in report.errors.items()
        )
        way = "in groups" if report.groups else "singly"
        lines["Held-out error"] = [f"{errors}, on {report.n_rows:,} rows left out {way} at fit"]
        excesses = [t.term.later_excess for t in model.terms if t.term.later_excess is not None]
        if excesses:
            later = np.sqrt(report.errors["RMSE"] ** 2 + np.mean(excesses))
            lines["Later error"] = [f"RMSE {later:.4g}, by backtests on the latest times"]
    return [(heading, "; ".join(dict.fromkeys(texts))) for heading, texts in lines.items()]


def _rows_used(model: Model) -> dict[str, list[str]]:
    """Say which parts have not seen every row."""
    training = model.training
    held = f"holds {training.n_held:,}; a saved file needs {training.n_needed:,} distinct ones"
    lines = {"Training rows": [held if training.n_held else "holds 0"]}
    if training.is_sampled:
        lines["Sample"] = [
            f"the {training.n_fitted:,} rows were too many to hold at once, so the choices, and "
            "any effects, local fits or fit to their residuals, rest on a random sample of them"
        ]
    if training.n_rows > training.n_fitted:
        stale = dict.fromkeys(each.term.name for each in model.terms if not each.learns)
        parts = ["the references, the distance and the levels", *stale]
        parts += [] if training.recalibrate else ["the error bars"]
        added = f"{training.n_rows - training.n_fitted:,} further rows"
        lines["Later batches"] = [f"{added}, which did not update {', nor '.join(parts)}"]
    return lines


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
