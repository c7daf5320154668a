"""How well a model predicts rows whose target is known."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.columns.levels import level_text, loose_key
from shrinkage.columns.names import list_names
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES, Family
from shrinkage.model.model import Model, likeliest
from shrinkage.plot.scores import area_under, roc_points
from shrinkage.targets.response import checked_amounts
from shrinkage.targets.rows import Observations, Rows, name_of, read_rows, refuse_values
from shrinkage.targets.survival import read_survival

# From Poisson's exact intercept, the other families' is reached to rounding in well under this many.
_NEWTON_STEPS = 20
# A null deviance this small is zero, and there is nothing to explain.
_ROUNDING = 1e-12


def evaluate(model: Model, given: Observations, decimal: str | None = None) -> dict[str, Any]:
    """Weighted scores by name; None for one that these rows cannot give."""
    if not arrays.is_table(given.X):
        given = replace(given, X=arrays.as_features(given.X))
    family = FAMILIES[model.family]
    family = family if model.shape is None else family.with_shape(model.shape)
    if given.trials is not None and model.family != "binomial":
        raise InputError(f"Trials are for a binomial model, and this one is {model.family}. Leave them out.")
    rows = read_rows(given, model.classes is not None and given.trials is None, model.log_target, decimal)
    # Every row is predicted, so that a message counts rows as the file does.
    kept, offset = rows.original(np.arange(len(rows.y))), None
    if rows.offset is not None:
        offset = np.bincount(kept, rows.offset, given.X.shape[0])
    eta, shares = model.linear_predictor(given.X, offset)[kept], rows.weights / rows.weights.sum()
    counts = {"rows": int(np.count_nonzero(shares)), "rows_without_target": rows.without_target}
    name = name_of(given.y) or "y"
    if not family.rowwise:
        return counts | _survival_scores(model, given, rows, eta[:, 0])
    if (width := rows.y[0:1].size) != (outputs := 1 if family.has_classes else len(model.coef)):
        raise InputError(f"The model has {outputs} target columns, but {width} were given. Give as many.")
    if given.trials is not None:
        wrong = (rows.y < 0) | (rows.y > 1)
        refuse_values(given, rows, rows.y, wrong, f"{name!r} is outside 0 to 1", "Give counts or shares.")
        weights = np.r_[shares * (1 - rows.y), shares * rows.y]
        return counts | _class_scores(np.repeat([0, 1], len(eta)), np.tile(eta, (2, 1)), weights)
    if model.classes is not None:
        return counts | _class_scores(_class_codes(model.classes, rows, name), eta, shares)
    if family.non_negative:
        y = checked_amounts(given, rows, family, f"The target {name!r}")
        return counts | deviance_scores(
            family, y, eta[:, 0], shares, None if offset is None else offset[kept]
        )
    each = [
        _gaussian_scores(y, own, shares, model.log_target)
        for y, own in zip(rows.y.reshape(len(eta), -1).T, eta.T, strict=True)
    ]
    names = model.targets or [f"y{k}" for k in range(len(each))]
    return counts | (each[0] if len(each) == 1 else {"targets": dict(zip(names, each, strict=True))})


def _gaussian_scores(y: Array, eta: Array, shares: Array, log: bool) -> dict[str, float | None]:
    if not log:
        return _number_scores(y, eta, shares)
    of_log = _number_scores(y, eta, shares)
    on_log_scale = {f"{name}_of_log": of_log[name] for name in ("mean_squared_error", "r_squared")}
    return _number_scores(np.exp(y), np.exp(eta), shares) | on_log_scale


def deviance_scores(
    family: Family, y: Array, eta: Array, shares: Array, offset: Array | None
) -> dict[str, float | None]:
    """The null model keeps the offset, so the model gets no credit for knowing each row's exposure."""

    def deviance(eta: Array) -> float:
        return float(family.error_scale * shares @ family.terms(y, eta, family.shape)[0])

    own, null = deviance(eta), 0.0
    if shares @ y > 0:
        level = np.zeros(len(y)) if offset is None else offset - offset.max()
        level += np.log(shares @ y / (shares @ np.exp(level)))
        for _ in range(_NEWTON_STEPS if offset is not None else 0):
            _, residual, curvature = family.terms(y, level, family.shape)
            level += np.clip(shares @ residual / (shares @ curvature), -1, 1)
        null = deviance(level)
    predicted = family.mean(eta)
    return {
        "mean_deviance": own,
        "deviance_explained": 1 - own / null if null > _ROUNDING * family.unit(float(shares @ y)) else None,
        "mean_actual": float(shares @ y),
        "mean_predicted": float(shares @ predicted),
        **_number_scores(y, predicted, shares),
    }


def _survival_scores(model: Model, given: Observations, rows: Rows, eta: Array) -> dict[str, float | None]:
    from shrinkage.families.partial_likelihood import RiskSets
    from shrinkage.selection.scoring import concordance

    survival, events, _ = read_survival(given, rows, model.ties or "efron")
    weights, happened = rows.weights, (events > 0) & (rows.weights > 0)
    sets = RiskSets(survival, happened, weights)

    def deviance(eta: Array) -> float:
        eta = np.maximum(eta - eta.max(), -300)
        sums = np.maximum(sets.gather((weights * np.exp(eta))[None])[0], 1e-150)
        loss = sets.omega @ np.log(sums) - (weights * happened) @ eta - sets.saturated
        return float(2 * loss / weights.sum())

    own, null = deviance(eta), deviance(np.zeros_like(eta) if rows.offset is None else rows.offset)
    index = float(concordance(eta, survival, happened, weights))
    return {
        "events": int(happened.sum()),
        "concordance": None if np.isnan(index) else index,
        "partial_likelihood_deviance": own,
        "deviance_explained": 1 - own / null if null > _ROUNDING else None,
    }


def _number_scores(y: Array, predicted: Array, shares: Array) -> dict[str, float | None]:
    error = float(shares @ (y - predicted) ** 2)
    return {
        "mean_squared_error": error,
        "root_mean_squared_error": error**0.5,
        "mean_absolute_error": float(shares @ np.abs(y - predicted)),
        "r_squared": 1 - error / float(shares @ (y - shares @ y) ** 2) if np.ptp(y[shares > 0]) else None,
    }


def _class_scores(codes: Array, eta: Array, shares: Array) -> dict[str, float | None]:
    scores = np.hstack([np.zeros_like(eta), eta]) if eta.shape[1] == 1 else eta
    losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(codes)), codes]
    found = {
        "log_loss": float(shares @ losses),
        "accuracy": float(np.average(likeliest(eta) == codes, weights=shares)),
    }
    return {**found, "auc": _auc(codes, eta[:, 0], shares)} if eta.shape[1] == 1 else {**found}


def _auc(codes: Array, scores: Array, shares: Array) -> float | None:
    """The chance that a row of the second class outscores one of the first; a tie counts half."""
    if not np.ptp(codes[shares > 0]):
        return None
    return area_under(*roc_points(codes == 1, scores, shares))


def _class_codes(classes: Array, rows: Rows, name: str) -> Array:
    """A file may spell a class another way than the training data did: 1.0 for 1, or TRUE for True."""
    known = [level_text(label) for label in classes.tolist()]
    loose = {loose_key(text): code for code, text in enumerate(known)}
    labels, positions = arrays.distinct(rows.y)
    texts = [level_text(label) for label in labels.tolist()]
    codes = np.array(
        [known.index(text) if text in known else loose.get(loose_key(text), -1) for text in texts]
    )
    if (unknown := np.flatnonzero(codes[positions] < 0)).size:
        raise InputError(
            f"The target {name!r} has {texts[positions[unknown[0]]]!r} in row "
            f"{rows.original(unknown)[0] + 1:,}, but the model's classes are {list_names(known)}. "
            "Fix or drop such rows."
        )
    return codes[positions]
