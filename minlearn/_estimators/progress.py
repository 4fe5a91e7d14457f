"""What ``verbose=True`` shows: a bar for each long loop, and the choices made."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.families import BoxCox, Logistic
from .._core.features import CODE, LEVEL
from .._core.importances import importances
from .._core.kernels import Learned
from .._core.terms import Leaves
from .._fitting.fit import Fit
from .._inputs.schema import Schema

_CHOICES = (
    "scaling", "n_references", "n_clusters", "gamma", "alpha", "solver", "graph_alpha",
    "n_neighbors", "graph_power", "n_iter", "inertia",
)  # fmt: skip


@dataclass(frozen=True)
class Progress:
    """Reports on a fit, or stays silent."""

    verbose: bool

    def track(self, steps: Sequence[Any], label: str) -> Iterable[Any]:
        """Show how far a loop over `steps` has come."""
        if not self.verbose:
            return steps
        try:
            from tqdm.auto import tqdm
        except ImportError:
            return _plain_lines(steps, label)
        return tqdm(steps, desc=label)

    def report(self, name: str, fitted: dict[str, Any], notes: Iterable[str] = ()) -> None:
        """Print the choices among the fitted attributes, and some notes."""
        if self.verbose:
            values = {key: fitted[f"{key}_"] for key in _CHOICES if f"{key}_" in fitted}
            words = (
                f"{k}={v:.4g}" if isinstance(v, (float, np.floating)) else f"{k}={v!r}"
                for k, v in values.items()
            )
            print(f"{name}: {', '.join(words)}", *notes, sep="\n", flush=True)


def describe(fit: Fit, schema: Schema) -> str:
    """Say in plain words what a fit chose, and how well it did on the rows that it held out."""
    model, cases, lines = fit.model, fit.holdout.cases, []
    features, kernel = model.basis.features, model.basis.kernel
    if n := len(np.unique(features.source[np.isin(features.kind, (CODE, LEVEL))])):
        lines.append(f"{n} of the {len(schema.kinds)} columns are used as categories.")
    if features.scaling == "learned" and fit.history:
        shares = importances(model, fit.history.sample)
        top = (f"{schema.label(j)} {shares[j]:.0%}" for j in np.argsort(-shares)[:3])
        what = "distance" if isinstance(kernel, Learned) else "scaling"
        how = "each column" if features.mixing is None else "the columns and combinations of them"
        lines.append(
            f"The {what} was learned, with weights for {how}. Most used: {', '.join(top)}."
        )
    if isinstance(model.family, BoxCox):
        warp = f"power {model.family.power:g}" if model.family.power else "logarithm"
        lines.append(f"The target is skewed, so its {warp} was fitted too.")
    if any(isinstance(each, Leaves) for each in model.corrections):
        lines.append("Local fits correct the global one.")
    known = fit.held_out.known[cases.place]
    if known.any():
        guess = model.family.estimate(fit.held_out.at(cases.place[known]))
        truth, weights = cases.Y[known], cases.row_weights[known]
        if isinstance(model.family, Logistic):
            one_label = guess.argmax(axis=1) != truth.argmax(axis=1)
            wrong = (
                np.mean((guess > 0.5) != truth, axis=1) if model.family.multilabel else one_label
            )
            error = f"{np.average(wrong, weights=weights):.1%} wrong"
        else:
            error = f"RMSE {np.sqrt(np.average((guess - truth) ** 2, 0, weights).mean()):.4g}"
        how = "singly" if fit.holdout.groups is None else "in groups"
        lines.append(f"Validation error, on {known.sum():,} rows left out {how}: {error}.")
    return "\n".join(f"  {line}" for line in lines)


def _plain_lines(steps: Sequence[Any], label: str) -> Iterator[Any]:
    shown = -np.inf
    for done, step in enumerate(steps, 1):
        yield step
        if done == len(steps) or time.monotonic() > shown + 2:
            shown = time.monotonic()
            print(f"{label}: {done}/{len(steps)} ({done / len(steps):.0%})", flush=True)
