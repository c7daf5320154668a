"""How well a model predicts rows whose target is known."""

from dataclasses import replace

import numpy as np

from shrinkage.api import arrays
from shrinkage.api.model import Model, likeliest
from shrinkage.api.rows import Observations, Rows, name_of, read_rows
from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.tables.levels import level_text, loose_key
from shrinkage.tables.names import list_names


def evaluate(model: Model, given: Observations, decimal: str | None = None) -> dict[str, float | None]:
    """Weighted scores by name; None for one that these rows cannot give."""
    if not arrays.is_table(given.X):
        given = replace(given, X=arrays.as_features(given.X))
    rows = read_rows(given, model.classes is not None, model.log_target, decimal)
    # Every row is predicted, so that a message counts rows as the file does.
    kept, offset = rows.original(np.arange(len(rows.y))), None
    if rows.offset is not None:
        offset = np.bincount(kept, rows.offset, given.X.shape[0])
    eta, shares = model.linear_predictor(given.X, offset)[kept], rows.weights / rows.weights.sum()
    counts = {"rows": int(np.count_nonzero(shares)), "rows_without_target": rows.without_target}
    if model.classes is not None:
        codes = _class_codes(model.classes, rows, name_of(given.y) or "y")
        return counts | _class_scores(codes, eta, shares)
    if not model.log_target:
        return counts | _number_scores(rows.y, model.to_predictions(eta), shares)
    on_log_scale = {"mean_squared_error_of_log": float(shares @ (rows.y - eta[:, 0]) ** 2)}
    return counts | _number_scores(np.exp(rows.y), model.to_predictions(eta), shares) | on_log_scale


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
    ranks = np.unique(scores, return_inverse=True)[1]
    first, second = (np.bincount(ranks, shares * (codes == code)) for code in (0, 1))
    pairs = first.sum() * second.sum()
    return float(second @ (np.cumsum(first) - first / 2) / pairs) if pairs else None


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
