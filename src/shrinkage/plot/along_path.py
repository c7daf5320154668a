"""The pictures with `lam` across them. It falls to the right, so the model grows in reading order."""

from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES
from shrinkage.model.effects import family_ratio
from shrinkage.plot.chart import (
    BLUE,
    FAINT,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    Axis,
    Band,
    Chart,
    Line,
    Mark,
    Rule,
)
from shrinkage.plot.evidence import LABEL_LENGTH, Evidence, compares_with_training
from shrinkage.plot.terms import Ranking, largest_first, ratios
from shrinkage.results import Path
from shrinkage.text import counted, number

LAM_LABEL = "lam (the penalty weakens to the right)"
MOST_LINES = 50  # Past this the lines merge into a grey block.
# Separable classes can take a ratio past what a float, or the axis's margin, can hold.
_LARGEST_RATIO = 1e100


def drawable(path: Path) -> Array:
    """The positions whose `lam` has a place on a log axis; none unless they span a range."""
    positions = np.flatnonzero(path.lams > 0)
    return positions if len(np.unique(path.lams[positions])) > 1 else positions[:0]


def lam_axis(path: Path) -> Axis:
    lams = path.lams[drawable(path)]
    if not len(lams):
        raise InputError(
            "This picture needs at least two positive values of lam. Fit with lam='cv', or use fit_path."
        )
    return Axis(LAM_LABEL, (float(lams[0]), float(lams[-1])), log=True)


def error_marks(x: Array, training: Array, mean: Array, se: Array, null: float, baseline: str) -> list[Mark]:
    return [
        Line(x, training, ORANGE, "training", width=1.5),
        Line(x, mean, BLUE, "held out"),
        Band(x, mean - se, mean + se, BLUE, "± 1 standard error"),
        Rule("y", null, GREY, baseline),
    ]


def error_axis(name: str, mean: Array, se: Array, training: Array, null: float, shown: float) -> Axis:
    """With room for the error `shown`."""
    # An overfitted tail can be orders of magnitude worse, and would flatten the part that matters.
    top = min((mean + se).max(), 2 * max(null, shown))
    return Axis.around(name, np.clip(mean - se, 0, top), top, training, null, shown)


def cv_curve(evidence: Evidence) -> Chart:
    cv, index = evidence.validated()
    x, at = lam_axis(cv.path), drawable(cv.path)
    lams, mean, se, training = cv.lams[at], cv.mean[at], np.nan_to_num(cv.se[at]), cv.path.training_error[at]
    marks = error_marks(lams, training, mean, se, cv.null_mean, evidence.baseline)
    caption = "The error on rows that the fit did not see. Lower is better."
    if compares_with_training(cv.path.family, cv.error_name):
        caption += " Where it rises while the training error still falls, the model is fitting noise."
    else:
        marks, training = marks[1:], training[:0]
    y = error_axis(cv.error_name, mean, se, training, cv.null_mean, np.nanmin(mean))
    if cv.higher_is_better or np.nanmin(mean) < 0:
        y = Axis.around(cv.error_name, mean - se, mean + se, cv.null_mean)
    if cv.higher_is_better:
        caption = "The score on rows that the fit did not see. Higher is better."
    for name, position in {"lam_min": cv.index_min, "lam_1se": cv.index_1se}.items():
        if cv.lams[position] > 0:
            lam, shown = cv.lams[position], position == index
            marks.append(Rule("x", lam, INK if shown else FAINT, f"{name} = {number(lam)}", dashed=False))
    return Chart("Cross-validation", caption, x, y, tuple(marks))


def coefficient_path(evidence: Evidence) -> Chart:
    path, terms = evidence.path, _terms(evidence)
    x, (chosen, note) = lam_axis(path), _leading_terms(evidence)
    values = np.array([terms.standardised(path.coef(i), chosen) for i in drawable(path)])
    caption = f"Each line is a coefficient times its feature's standard deviation, so sizes compare.{note}"
    y = Axis.around("standardised coefficient", values, 0.0)
    return Chart("Coefficient path", caption, x, y, _lines(evidence, chosen, values, 0.0))


def odds_ratio_path(evidence: Evidence) -> Chart:
    if family_ratio(FAMILIES[evidence.path.family]) != "odds ratio":
        raise InputError("Odds ratios need a model of classes. Use coefficient_path for this one, or ratios.")
    return ratio_path(evidence)


def ratio_path(evidence: Evidence) -> Chart:
    path = evidence.path
    if (ratio := family_ratio(FAMILIES[path.family])) is None:
        raise InputError("This model's effects add up, so it has no ratios. Use coefficient_path.")
    x, (chosen, note) = lam_axis(path), _leading_terms(evidence)
    values = np.array([ratios(path.coef(i) * path.sds, chosen) for i in drawable(path)])
    values = values.clip(1 / _LARGEST_RATIO, _LARGEST_RATIO)
    caption = f"The factor on the {ratio.split()[0]} when a feature rises by one standard deviation.{note}"
    y = Axis.around(f"{ratio} per standard deviation", values, 1.0, log=True)
    return Chart(f"{ratio.capitalize()}s", caption, x, y, _lines(evidence, chosen, values, 1.0))


def robustness(result: Any) -> Chart:
    if not hasattr(result, "coef_shift"):
        raise InputError(
            f"This picture needs the result of sh.robustness(model, X, y), not a {type(result).__name__}."
        )
    shown = result.lams > 0
    if len(lams := result.lams[shown]) < 2:
        raise InputError("This picture needs at least two positive values of lam. Leave lams out.")
    series = {
        "shift in the coefficients": (result.coef_shift, ORANGE),
        "shift in a prediction": (result.prediction_shift, BLUE),
        "size of the coefficients": (result.coef_norm, GREEN),
    }
    marks: list[Mark] = [
        Line(lams, values[shown], colour, label) for label, (values, colour) in series.items()
    ]
    if result.lam > 0:
        label = f"lam = {number(result.lam, 3)}, condition number {number(result.condition[result.index], 3)}"
        marks.append(Rule("x", result.lam, INK, label, dashed=False))
    y = Axis.around("root mean square, standardised", *(values[shown] for values, _ in series.values()), 0.0)
    how = "resampled rows" if result.perturb == "rows" else "noisy features"
    caption = "Coefficients that move by as much as their size say nothing about their features."
    return Chart(f"Refits on {how}", caption, Axis(LAM_LABEL, (lams[0], lams[-1]), log=True), y, tuple(marks))


def _terms(evidence: Evidence) -> Ranking:
    path = evidence.path
    return Ranking(path.feature_names, path.sds, evidence.labels, path.intercepts[0].size)


def _leading_terms(evidence: Evidence) -> tuple[Array, str]:
    """The largest terms at the `lam` shown, then the largest elsewhere; and a note if some are not drawn."""
    path, terms = evidence.path, _terms(evidence)
    peak: Array = np.zeros((terms.outputs, len(path.sds)))
    for i in drawable(path):
        np.maximum(peak, np.abs(path.coef(i)), out=peak)
    peak = (peak * path.sds).ravel()
    first = terms.largest(path.coef(-1 if evidence.index is None else evidence.index), MOST_LINES)
    used = np.flatnonzero(peak)
    others = used[~np.isin(used, first)]
    chosen = np.r_[first, others[largest_first(peak[others], MOST_LINES - len(first))]]
    if len(used) <= len(chosen):
        return chosen, ""
    return chosen, f" The largest {len(chosen)} of {counted(len(used), 'coefficient')} are drawn."


def _lines(evidence: Evidence, chosen: Array, values: Array, no_effect: float) -> tuple[Mark, ...]:
    path, terms = evidence.path, _terms(evidence)
    lams = path.lams[drawable(path)]
    marks: list[Mark] = [Line(lams, column, FAINT, width=1) for column in values.T[len(PALETTE) :]]
    marks.append(Rule("y", no_effect, GREY, dashed=False))
    for term, column, colour in zip(chosen.tolist(), values.T, PALETTE, strict=False):
        marks.append(Line(lams, column, colour, terms.name(term, LABEL_LENGTH)))
    if evidence.index is not None and (lam := path.lams[evidence.index]) > 0:
        marks.append(Rule("x", lam, INK, f"lam = {number(lam)}", dashed=False))
    return tuple(marks)
