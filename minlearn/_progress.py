"""What ``verbose=True`` shows: a bar for each long loop, and the choices made."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

_CHOICES = (
    "scaling", "n_references", "n_clusters", "gamma", "alpha", "solver", "graph_alpha",
    "n_neighbors", "graph_power", "n_iter", "inertia",
)  # fmt: skip
_verbose = ContextVar("verbose", default=False)


@contextmanager
def showing_progress(verbose: bool) -> Iterator[None]:
    """Turn the bars on or off, for this thread alone."""
    token = _verbose.set(verbose)
    try:
        yield
    finally:
        _verbose.reset(token)


def track(steps: Sequence[Any], label: str) -> Iterable[Any]:
    """Show how far a loop over `steps` has come, if the bars are on."""
    if not _verbose.get():
        return steps
    try:
        from tqdm.auto import tqdm
    except ImportError:
        return _plain_lines(steps, label)
    return tqdm(steps, desc=label)


def _plain_lines(steps: Sequence[Any], label: str) -> Iterator[Any]:
    shown = -np.inf
    for done, step in enumerate(steps, 1):
        yield step
        if done == len(steps) or time.monotonic() > shown + 2:
            shown = time.monotonic()
            print(f"{label}: {done}/{len(steps)} ({done / len(steps):.0%})", flush=True)


def report(name: str, fitted: dict[str, Any], notes: Iterable[str] = ()) -> None:
    """Print the choices among the fitted attributes, and some notes."""
    values = {key: fitted[f"{key}_"] for key in _CHOICES if f"{key}_" in fitted}
    words = (
        f"{k}={v:.4g}" if isinstance(v, (float, np.floating)) else f"{k}={v!r}"
        for k, v in values.items()
    )
    print(f"{name}: {', '.join(words)}", *notes, sep="\n", flush=True)
