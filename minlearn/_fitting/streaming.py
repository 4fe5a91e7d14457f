"""Adding batches to a fitted model, whose references, scaling and ``alpha`` stay fixed."""

import warnings
from dataclasses import dataclass

import numpy as np

from . import Track
from .data import Sample, Table
from .model import CALIBRATION_ROWS, Model
from .problem import Problem
from .reduced import Columns, Reduced, Sums, gather
from .targets import Anchors
from .tuning import Loss

_MOST_TWINS = 20_000  # rows kept for calibration, duplicates included


@dataclass(frozen=True)
class History:
    """What a model remembers of its rows: all of them, or their sums and a random few."""

    sample: Sample
    n_rows: int
    optimism: float
    columns: Columns | None = None
    sums: Sums | None = None

    @classmethod
    def start(
        cls, sample: Sample, n_rows: int, system: Reduced | None, optimism: float
    ) -> "History":
        """Keep the rows or the sums, whichever is smaller."""
        if system is None or (sample.whole and sample.X.size <= system.sums.gram.size):
            return cls(sample, n_rows, optimism)
        return cls(sample.last(CALIBRATION_ROWS), n_rows, optimism, system.columns, system.sums)


def _mix(history: History, batch: Sample, n_rows: int, rng: np.random.Generator) -> Sample:
    """Return rows that represent the past and a batch of `n_rows` in proportion to their sizes."""
    total = history.n_rows + n_rows
    n_new = rng.binomial(CALIBRATION_ROWS, n_rows / total) if total > CALIBRATION_ROWS else n_rows
    old = history.sample.last(CALIBRATION_ROWS - min(n_new, len(batch)))
    joined = (old + batch.last(n_new)).table()
    if len(joined) > _MOST_TWINS:
        joined = joined[np.sort(rng.choice(len(joined), _MOST_TWINS, replace=False))]
    return Sample.draw(joined, rng, at_least=_MOST_TWINS)


def extend(
    model: Model, history: History, task: str, table: Table, track: Track
) -> tuple[Model, History]:
    """Return the model that all the rows so far would give, and its history."""
    basis, coder, alpha = model.basis, model.coder, model.alpha
    rng = np.random.default_rng(history.n_rows)
    batch = Sample.draw(table, rng, at_least=CALIBRATION_ROWS)
    if isinstance(coder, Anchors):
        blind = np.ptp(coder.points, axis=0) == 0
        if not coder.classes and np.any(batch.Y[:, blind] != coder.points[0, blind]):
            raise ValueError(
                "The first batch fixed the output references, and a target had only one value "
                "in it. Start again from a batch whose targets vary."
            )

    columns, sums = history.columns, history.sums
    if columns is None or sums is None:
        past = history.sample
        loss = Loss(past, coder, np.ones(past.Y.shape[1]))
        problem = Problem(basis, basis.points, past.table(), loss, exact=False)
        system = problem.reduced_system(past).accurate(alpha, problem.table, track)[0]
        columns, sums = system.columns, system.sums
    sums = sums + gather(basis, columns, coder, table, track)
    held = _mix(history, batch, len(table), rng)
    penalty = columns.penalty(basis, basis.points) if alpha else None
    solution = Reduced(basis, columns, coder, sums, penalty, held).solve(alpha)
    if solution.error > 1e-4 and columns.preconditioner is None:
        warnings.warn(
            "The running sums have lost precision, so this model may differ from one fit to all "
            "the rows. Start again from a larger first batch, or raise alpha.",
            stacklevel=4,
        )
    return (
        Model.calibrated(basis, coder, solution, held, task, history.optimism),
        History(held, history.n_rows + len(table), history.optimism, columns, sums),
    )
