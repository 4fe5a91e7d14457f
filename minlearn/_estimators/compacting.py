"""An estimator's fitted state without its training rows, in its models or in its attributes."""

from dataclasses import replace

from .._auto import compact
from .._kernel.targets import mean_attributes
from .._model.stand_ins import CELL_ROWS
from .base import FOLLOW_THE_LINK, FittedState

_OF_EACH_ROW = *FOLLOW_THE_LINK, "unreached_", "references_"


def compacted(state: FittedState, n_centers: int | None, is_one_hot: bool) -> FittedState:
    """Return the state of the compact estimator, whose `rows` are its centres."""
    X = compact.known_rows(state.models[0])
    if len(X) < CELL_ROWS:
        raise ValueError(f"compact needs {CELL_ROWS} training rows or more, for one centre.")
    models = tuple(compact.compact(model, state.schema, X, n_centers) for model in state.models)
    schema = compact.without_rare_names(state.schema, compact.common_levels(X))
    basis = models[0].terms[0].term.references
    rows = X[:0] if basis is None or basis.rows is None else basis.rows
    attributes = {k: v for k, v in state.attributes.items() if k not in _OF_EACH_ROW}
    attributes |= dict.fromkeys(attributes.keys() & {"n_references_", "n_clusters_"}, len(rows))
    if "solver_" in attributes:
        attributes |= mean_attributes([model.training.targets for model in models], is_one_hot)
    return replace(state, attributes=attributes, schema=schema, models=models, rows=rows, refits=())
