"""From format 2, which version 0.2 wrote, to format 3."""

from typing import Any

import numpy as np

from .format2_intervals import fit_spread

Fields = dict[str, Any]


def migrate(content: Fields) -> Fields:
    """Return the content as format 3 has it."""
    state = content["state"]
    state["schema"] |= {"zoned": {}, "texts": {}}
    tables: list[Any] = []
    for model, history in zip(state["models"], state["histories"], strict=False):
        history["ranges"] = None
        sample = history["sample"]
        tables.append(sample["X"])
        sample["X"] = sum(map(len, tables[:-1])) + np.arange(len(tables[-1]))
        if model["warp"]:  # the second column was the transform of the first
            sample["Y"] = sample["Y"][:, :1]
        if history["equations"] and "points" in model["targets"]:
            _from_knots(history["equations"], model["targets"])
    state["models"] = [_model(old) for old in state["models"]]
    return content | {"rows": np.vstack(tables or [np.zeros((1, 1))])}


def _width(targets: Fields) -> int:
    if "center" in targets:
        return len(targets["center"])
    return targets["points"].size if targets["separate"] else len(targets["points"])


def _from_knots(equations: Fields, targets: Fields) -> None:
    """Finish one target's products, if they were summed at its points and one beyond each end."""
    points = targets["points"]
    if points.shape[1] == 1 and len(equations["products"]) == len(points) + 2:
        knots = np.sort(points[:, 0])
        knots = np.r_[2 * knots[0] - knots[-1], knots, 2 * knots[-1] - knots[0]]
        equations["products"] = np.abs(points - knots) / targets["scale"] @ equations["products"]


def _model(old: Fields) -> Fields:
    errors = old["calibration"]
    family = old["readout"] | (old["warp"] or {}) | {"ceiling": np.inf, "blend": 0.0}
    family["record"] = "box-cox" if old["warp"] else "gaussian"
    if "links" in errors:
        biased = "links" in old["readout"]
        family = errors | {"record": "logistic", "biased": biased, "alone": False, "cutoffs": None}
        errors = None
    elif not len(errors["errors"]):
        errors = None
    elif errors["record"] == "residuals":
        errors = fit_spread(errors)

    # Columns past the targets' own were a classifier's log odds.
    old["basis"]["rows"] = None
    width = _width(old["targets"])
    expansion = old | {"coef": old["coef"][:, :width], "intercept": old["intercept"][:width]}
    odds = old | {"coef": old["coef"][:, width:], "intercept": old["intercept"][width:]}
    odds["targets"] = {"center": 0 * odds["intercept"]}
    return {
        "family": family,
        "expansion": expansion,
        "corrections": old["corrections"],
        "linked": [odds] if odds["coef"].size else [],
        "errors": errors,
        "calibrated_on": None,
        "stacked": 0.0,
        "trends": (),
        "kept": None,
        "report": {},
    }
