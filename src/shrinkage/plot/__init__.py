"""The report's pictures, drawn with Matplotlib.

Each function takes a fitted estimator or a `CrossValidation`; the two paths take a `Path` too. It draws
on `ax`, or on a new figure, and returns the axes. `lam` picks the nearest value on the path in place
of the chosen one.
"""

from typing import TYPE_CHECKING, Any

from shrinkage.plot import along_path, held_out
from shrinkage.plot.axes import draw
from shrinkage.plot.evidence import Evidence

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["calibration", "coefficient_path", "cv_curve", "odds_ratios", "predictions", "residuals", "roc"]


def cv_curve(fitted: Any, ax: "Axes | None" = None) -> "Axes":
    """The held-out error with its standard error, and the training error, against `lam`."""
    return draw(along_path.cv_curve(Evidence.of(fitted)), ax)


def coefficient_path(fitted: Any, ax: "Axes | None" = None, *, lam: float | None = None) -> "Axes":
    """The standardised coefficients against `lam`: the largest 50, of which 8 are named."""
    return draw(along_path.coefficient_path(Evidence.of(fitted, lam)), ax)


def odds_ratios(fitted: Any, ax: "Axes | None" = None, *, lam: float | None = None) -> "Axes":
    """For classes: the odds ratio for one standard deviation of each feature, against `lam`."""
    return draw(along_path.odds_ratio_path(Evidence.of(fitted, lam)), ax)


def predictions(fitted: Any, ax: "Axes | None" = None, *, lam: float | None = None) -> "Axes":
    """For a numeric target: its actual values against the held-out predictions."""
    return draw(held_out.predictions(Evidence.of(fitted, lam)), ax)


def residuals(fitted: Any, ax: "Axes | None" = None, *, lam: float | None = None) -> "Axes":
    """For a numeric target: the held-out residuals against the predictions."""
    return draw(held_out.residuals(Evidence.of(fitted, lam)), ax)


def roc(fitted: Any, ax: "Axes | None" = None, *, lam: float | None = None) -> "Axes":
    """For classes: the held-out ROC curve and its area; of several classes, each against the rest."""
    return draw(held_out.roc(Evidence.of(fitted, lam)), ax)


def calibration(fitted: Any, ax: "Axes | None" = None, *, lam: float | None = None) -> "Axes":
    """For classes: how often the class occurs, against its held-out probability."""
    return draw(held_out.calibration(Evidence.of(fitted, lam)), ax)
