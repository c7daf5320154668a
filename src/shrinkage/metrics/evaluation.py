"""The named scores of one model on rows whose target is known. None stands for an undefined score.

y and η are (outputs, rows), η includes any offset, and the weights sum to 1.
"""

from functools import partial

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families import FAMILIES, Family
from shrinkage.families.cox import Survival
from shrinkage.metrics.calibration import calibration_line, cox_slope
from shrinkage.metrics.held_out import row_errors
from shrinkage.metrics.ranking import area_under_roc, concordance
from shrinkage.metrics.scoring import absolute_errors, hits, squared_errors

Scores = dict[str, float | None]

# A null deviance this small is zero, and there is nothing to explain.
_ROUNDING = 1e-12


def number_scores(y: Array, predicted: Array, weights: Array) -> Scores:
    """The errors of one row of predictions in the target's own units."""
    error = float(weights @ squared_errors(y, predicted))
    varies = np.ptp(y[weights > 0]) > 0
    return {
        "mean_squared_error": error,
        "root_mean_squared_error": error**0.5,
        "mean_absolute_error": float(weights @ absolute_errors(y, predicted)),
        "r_squared": 1 - error / float(weights @ squared_errors(y, weights @ y)) if varies else None,
    }


def class_scores(family: Family, y: Array, eta: Array, weights: Array) -> Scores:
    """Log-loss, accuracy and, for two classes, AUC. y is each row's share of each class."""
    scores: Scores = {
        "log_loss": float(_log_losses(family, y, eta) @ weights),
        "accuracy": float(np.average(hits(y, family.mean(eta[None]))[0].sum(0), weights=weights)),
    }
    return scores | {"auc": defined(area_under_roc(y[0], eta[0], weights))} if len(y) == 1 else scores


def _log_losses(family: Family, y: Array, eta: Array) -> Array:
    """From η where the family's own loss is the log-loss, which keeps the digits of a tiny probability."""
    if family is FAMILIES["binomial"] or family.coupled:
        return row_errors(family, y, eta[None])[0]
    chance = family.mean(eta[0]).clip(_ROUNDING, 1 - _ROUNDING)
    return -y[0] * np.log(chance) - (1 - y[0]) * np.log1p(-chance)


def deviance_scores(family: Family, y: Array, eta: Array, weights: Array, offset: Array | None) -> Scores:
    """The mean deviance, and the share of the null model's that is explained.

    The null model keeps the offset, so the model gets no credit for knowing each row's exposure.
    """

    def mean_deviance(eta: Array) -> float:
        return float(row_errors(family, y, eta[None])[0] @ weights)

    deviance, null, mean = mean_deviance(eta), 0.0, float(y[0] @ weights)
    if mean > 0:
        intercept = family.null_intercepts(y, weights, offset)[:, None]
        null = mean_deviance(intercept + (np.zeros_like(eta) if offset is None else offset))
    explained = 1 - deviance / null if null > _ROUNDING * family.unit(mean) else None
    return {"mean_deviance": deviance, "deviance_explained": explained}


def survival_scores(
    family: Family, survival: Survival, events: Array, eta: Array, weights: Array, offset: Array | None
) -> Scores:
    """Concordance and the partial likelihood's deviance."""
    from shrinkage.families.partial_likelihood import cox_loss

    happened, etas = events[0] > 0, np.vstack([eta, np.zeros_like(eta) if offset is None else offset])
    deviance, null = (family.error_scale * cox_loss(survival, happened, weights, etas)).tolist()
    return {
        "events": int(happened.sum()),
        "concordance": defined(concordance(eta[0], survival, happened, weights)),
        "partial_likelihood_deviance": deviance,
        "deviance_explained": 1 - deviance / null if null > _ROUNDING else None,
    }


def calibration_scores(family: Family, y: Array, eta: Array, weights: Array, offset: Array) -> Scores:
    """The calibration slope and intercept of one output. A robust model's are those of least squares."""
    family = FAMILIES["gaussian"] if family.standardizes_y else family
    slope, intercept = calibration_line(family, y, eta, weights, offset)
    return {"calibration_slope": defined(slope), "calibration_intercept": defined(intercept)}


def survival_slope(
    survival: Survival, events: Array, eta: Array, weights: Array, offset: Array
) -> float | None:
    """A Cox model's calibration slope."""
    from shrinkage.families.partial_likelihood import cox_loss

    return defined(cox_slope(partial(cox_loss, survival, events, weights), eta - offset, offset))


def defined(score: float) -> float | None:
    return None if np.isnan(score) else float(score)
