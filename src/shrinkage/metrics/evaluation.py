"""The named scores of one model on rows whose target is known. None stands for an undefined score.

y and η are (outputs, rows), η includes any offset, and the weights sum to 1.
"""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families import Family
from shrinkage.families.cox import Survival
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
        "log_loss": float(row_errors(family, y, eta[None])[0] @ weights),
        "accuracy": float(np.average(hits(y, family.mean(eta[None]))[0].sum(0), weights=weights)),
    }
    return scores | {"auc": _defined(area_under_roc(y[0], eta[0], weights))} if len(y) == 1 else scores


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
        "concordance": _defined(concordance(eta[0], survival, happened, weights)),
        "partial_likelihood_deviance": deviance,
        "deviance_explained": 1 - deviance / null if null > _ROUNDING else None,
    }


def _defined(score: float) -> float | None:
    return None if np.isnan(score) else float(score)
