"""Pictures, drawn with Matplotlib. Each function draws on `ax`, or on a new figure, and returns the axes.

Those of the path and of held-out predictions take a fitted estimator or a `CrossValidation`; the two
paths take a `Path` too. `lam` picks the nearest value on the path in place of the chosen one.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.checks import one_of
from shrinkage.plot import (
    along_path,
    beliefs,
    constraint,
    curves,
    fits,
    held_out,
    iterations,
    survival,
    term_pictures,
)
from shrinkage.plot.axes import draw, side_by_side
from shrinkage.plot.evidence import Evidence, model_of
from shrinkage.plot.shown_predictions import Predictions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "calibration",
    "coefficient_path",
    "compare_fits",
    "cost_history",
    "cv_curve",
    "decision_boundary",
    "effect",
    "fitted_curve",
    "gains",
    "learning_curve",
    "loss_contours",
    "odds_ratios",
    "posterior",
    "predictions",
    "priors",
    "ratios",
    "residuals",
    "risk_groups",
    "robustness",
    "roc",
    "survival_curves",
    "validation_curve",
]


def cv_curve(fitted: Any, ax: "Axes | None" = None) -> "Axes":
    """The held-out error with its standard error, and the training error, against `lam`."""
    return draw(along_path.cv_curve(Evidence.of(fitted)), ax)


def coefficient_path(fitted: Any, ax: "Axes | None" = None, *, lam: float | None = None) -> "Axes":
    """The standardised coefficients against `lam`: the largest 50, of which 8 are named."""
    return draw(along_path.coefficient_path(Evidence.of(fitted, lam)), ax)


def odds_ratios(fitted: Any, ax: "Axes | None" = None, *, lam: float | None = None) -> "Axes":
    """For classes: the odds ratio for one standard deviation of each feature, against `lam`."""
    return draw(along_path.odds_ratio_path(Evidence.of(fitted, lam)), ax)


def ratios(fitted: Any, ax: "Axes | None" = None, *, lam: float | None = None) -> "Axes":
    """The rate, mean, hazard or odds ratio for one standard deviation of each feature, against `lam`."""
    return draw(along_path.ratio_path(Evidence.of(fitted, lam)), ax)


def gains(fitted: Any, ax: "Axes | None" = None, *, lam: float | None = None) -> "Axes":
    """For counts and amounts: the share of the total in the exposure with the highest held-out rates."""
    return draw(held_out.gains(Predictions.held_out(fitted, lam)), ax)


def predictions(fitted: Any, ax: "Axes | None" = None, *, lam: float | None = None) -> "Axes":
    """For a numeric target: its actual values against the held-out predictions."""
    return draw(held_out.predictions(Predictions.held_out(fitted, lam)), ax)


def residuals(fitted: Any, ax: "Axes | None" = None, *, lam: float | None = None) -> "Axes":
    """For a numeric target: the held-out residuals against the predictions."""
    return draw(held_out.residuals(Predictions.held_out(fitted, lam)), ax)


def roc(fitted: Any, ax: "Axes | None" = None, *, lam: float | None = None) -> "Axes":
    """For classes: the held-out ROC curve and its area; of several classes, each against the rest."""
    return draw(held_out.roc(Predictions.held_out(fitted, lam)), ax)


def calibration(
    fitted: Any, ax: "Axes | None" = None, *, lam: float | None = None, time: float | None = None
) -> "Axes":
    """How often a class occurs, or the mean of a count or amount, against its held-out prediction.

    For a Cox model it is the chance of an event by `time`, which by default half of the rows reach.
    """
    shown = Predictions.held_out(fitted, lam)
    return draw(
        held_out.calibration(shown) if shown.rows.family.rowwise else survival.calibration_at(shown, time), ax
    )


def risk_groups(fitted: Any, ax: "Axes | None" = None, *, lam: float | None = None) -> "Axes":
    """For a Cox model: the Kaplan-Meier curves of rows grouped by their held-out risk."""
    return draw(survival.by_risk_group(Predictions.held_out(fitted, lam)), ax)


def effect(fitted: Any, term: Any, ax: "Axes | None" = None, *, output: Any = None) -> "Axes":
    """One term's curve, levels or surface, against its base.

    Args:
        fitted: A fitted estimator, which may have been loaded from its file.
        term: A name from `effects()`, a pair of columns, or a position in an array.
        ax: The axes to draw on.
        output: The class or target that a surface shows, if there are several; by default the first.
    """
    model = model_of(fitted)
    several = len(model.coef) > 1 and output is not None
    if several:
        one_of("output", str(output), model.output_names)
    at = model.output_names.index(str(output)) if several else 0
    return draw(term_pictures.effect(model, model.breakdown.find(term), at), ax)


def survival_curves(
    fitted: Any,
    X: Any,
    ax: "Axes | None" = None,
    *,
    strata: Any = None,
    offset: Any = None,
    labels: Sequence[str] | None = None,
) -> "Axes":
    """For a Cox model: the chance of no event by each time, for up to 8 rows of `X`, named by `labels`."""
    return draw(survival.survival_curves(model_of(fitted), X, strata, offset, labels), ax)


def fitted_curve(
    fitted: Any, X: Any, y: Any, ax: "Axes | None" = None, *, title: str | None = None
) -> "Axes":
    """For one feature: the model's prediction, or each class's probability, over the data."""
    return fits.fitted_curve(fits.Scene.of(fitted, X, y, 1), title, ax)


def decision_boundary(
    fitted: Any, X: Any, y: Any, ax: "Axes | None" = None, *, title: str | None = None
) -> "Axes":
    """For classes and two features: where each class is the likeliest, under the data."""
    return fits.decision_boundary(fits.Scene.of(fitted, X, y, 2), title, ax)


def compare_fits(fitted: Mapping[str, Any] | Sequence[Any], X: Any, y: Any, ax: Any = None) -> Any:
    """Fitted curves or decision boundaries side by side.

    Args:
        fitted: The models, or a mapping from title to model.
        X: One feature, or two for classes.
        y: The target.
        ax: One set of axes for each model. They are returned.
    """
    titled: Any = fitted.items() if isinstance(fitted, Mapping) else [(None, one) for one in fitted]
    pictures = [fitted_curve if model_of(one).n_inputs == 1 else decision_boundary for _, one in titled]
    axes = side_by_side(len(pictures), ax)
    for picture, (title, one), each in zip(pictures, titled, np.ravel(axes), strict=True):
        picture(one, X, y, each, title=title)
    return axes


def loss_contours(
    fitted: Any, X: Any, y: Any, ax: "Axes | None" = None, *, sample_weight: Any = None
) -> "Axes":
    """For two features: the loss's contours, touching the L1 diamond or the L2 circle at the fit.

    `X`, `y` and `sample_weight` are those that the model was fitted on.
    """
    return constraint.constraint(fitted, X, y, sample_weight, ax)


def priors(ax: "Axes | None" = None, *, sd: float = 1.0) -> "Axes":
    """The Gaussian prior of ridge and the Laplace prior of the lasso, with the same standard deviation."""
    return draw(beliefs.priors(sd), ax)


def posterior(
    found: Any, ax: "Axes | None" = None, *, feature: int | str | None = None, output: int = 0
) -> "Axes":
    """One coefficient's prior and posterior, and its fitted value.

    Args:
        found: A fitted estimator, or the result of its `posterior()`.
        ax: The axes to draw on.
        feature: A name or position. None takes the one that is most clearly not zero.
        output: With three or more classes, the position of the class.
    """
    return draw(
        beliefs.posterior(found.posterior() if hasattr(found, "posterior") else found, feature, output), ax
    )


def validation_curve(diagnosis: Any, ax: "Axes | None" = None) -> "Axes":
    """From the result of `diagnose`: training and held-out error against `lam`, with the model's marked."""
    return draw(curves.validation_curve(diagnosis), ax)


def learning_curve(diagnosis: Any, ax: "Axes | None" = None) -> "Axes":
    """From the result of `diagnose`: training and held-out error against the number of training rows."""
    return draw(curves.learning_curve(diagnosis), ax)


def cost_history(fitted: Any, ax: "Axes | None" = None) -> "Axes":
    """A solver's cost by iteration. For a list of fits to one problem, its excess over the least."""
    return draw(iterations.cost_history(fitted if isinstance(fitted, list | tuple) else [fitted]), ax)


def robustness(result: Any, ax: "Axes | None" = None) -> "Axes":
    """From the result of `sh.robustness`: how far coefficients and predictions move, against `lam`."""
    return draw(along_path.robustness(result), ax)
