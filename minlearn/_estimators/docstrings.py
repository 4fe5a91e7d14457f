"""Docstring entries that several estimators share, written once."""

import re
import textwrap
from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_ENTRIES = {
    "references": """
        references : {"auto", "random", "maximin", "kmeans"} or array of int, default="auto"
            Which rows are references: random ones; each as far as possible from those before;
            the row nearest each k-means centre; or these row numbers, whatever `n_references`
            is. ``"auto"`` is random, but makes sure of rare classes and rare values.""",
    "alpha": """
        alpha : "auto", float or list of float, default="auto"
            λ, the weight of the penalty. ``"auto"`` searches by exact leave-one-out, and a list
            limits that search to its values.""",
    "gamma": """
        gamma : "auto" or float, default="auto"
            The kernel's γ; a larger one is narrower. ``"auto"`` searches by leave-one-out.""",
    "kernel": """
        kernel : str or callable, default="rbf"
            With r = ‖x − z‖: ``"rbf"`` exp(−γr²); ``"laplacian"`` exp(−γ‖x − z‖₁); ``"matern32"``
            and ``"matern52"``, of length scale 1/γ; ``"linear"`` x·z; ``"poly"``
            (γ x·z + coef0)^degree; ``"distance"`` −r; ``"precomputed"``, where X is (N, N) at fit
            and (n, N) later; or a function from blocks (n, d) and (K, d) to (n, K).
        {gamma}
        degree : int, default=3
            The degree of ``"poly"``.
        coef0 : float, default=1.0
            The constant of ``"poly"``.
        {alpha}
        fit_intercept : bool, default=True
            Whether to add a constant that is not penalised.""",
    "common": """
        scaling : {"auto", None, "standard", "learned"}, default="auto"
            None takes X and y as given, ``"standard"`` gives features unit variance, and
            ``"learned"`` learns their weights from the targets. ``"auto"`` learns them if there
            are enough rows, but means None where you fixed the geometry yourself: with an explicit
            `gamma`, a callable kernel, cosine distances or precomputed input.
        categorical_features : "auto", or names, positions or a mask, default="auto"
            Text is a category unless it is free text, which is used by its words. The columns
            that this names are categories too, whatever they hold.
        {seed}""",
    "seed": """
        random_state : int, numpy generator or None, default=0
            The seed of every random choice.
        verbose : bool, default=False
            Whether to show progress, the choices made, and the validation error.""",
    "time_feature": """
        time_feature : "auto", str, int or None, default="auto"
            The column along which new rows will come later. The model backtests itself on its
            latest times, carries each series' trend on beyond them, and widens its intervals
            there. ``"auto"`` finds a date, or whole years in a column such as ``year``; among
            several, the one that orders the rows. With an explicit `alpha` it finds none.""",
    "time_feature_": """
        time_feature_ : str, int or None
            The time column that was taken.""",
    "class_weight": """
        class_weight : None, "balanced" or dict, default=None
            Multiplies each row's weight. ``"balanced"`` gives all classes the same total.""",
    "inputs": """
        n_features_in_ : int
            The number of columns of X.
        feature_names_in_ : ndarray of shape (d,)
            The names of X's columns, if it had any.""",
    "attributes": """
        references_ : ndarray of shape (K, d)
            The references as rows of X; for precomputed input, their row numbers.
        n_references_, alpha_, scaling_
            The values that were used.
        feature_importances_ : ndarray of shape (d,)
            Each column's share of the variation in the predictions.
        loo_predictions_ : ndarray, shaped as y
            What the model predicts for each row when that row is left out, with its copies or
            its group. Set when `alpha` was searched and the search covered every row.
        {inputs}""",
    "classes": """
        classes_ : ndarray of shape (C,)
            The labels, sorted.
        loo_proba_ : ndarray of shape (N, C)
            The probabilities that go with `loo_predictions_`, for choosing a threshold.""",
}


def _expand(text: str, entries: dict[str, str]) -> str:
    def fill(match: re.Match[str]) -> str:
        entry = textwrap.dedent(entries[match[2]]).strip("\n")
        return textwrap.indent(_expand(entry, entries), match[1])

    return re.sub(r"^( *)\{(\w+)\}$", fill, text, flags=re.MULTILINE)


def documented(**own: str) -> Callable[[Class], Class]:
    """Replace each ``{name}`` line of a class's docstring with the shared entry, or its `own`."""

    def decorate(cls: Class) -> Class:
        cls.__doc__ = _expand(cls.__doc__ or "", _ENTRIES | own)
        return cls

    return decorate
