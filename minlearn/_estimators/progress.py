"""What ``verbose=True`` shows: a bar for each long loop, and the choices made."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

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


def _plain_lines(steps: Sequence[Any], label: str) -> Iterator[Any]:
    shown = -np.inf
    for done, step in enumerate(steps, 1):
        yield step
        if done == len(steps) or time.monotonic() > shown + 2:
            shown = time.monotonic()
            print(f"{label}: {done}/{len(steps)} ({done / len(steps):.0%})", flush=True)
