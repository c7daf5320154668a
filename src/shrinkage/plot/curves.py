"""Errors against what they depend on: `lam` and rows in a diagnosis, and iterations in a solver."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shrinkage.diagnosis.findings import Curve, Findings
from shrinkage.errors import InputError
from shrinkage.plot.along_path import LAM_LABEL, error_axis, error_marks
from shrinkage.plot.chart import (
    BLUE,
    FAINT,
    GREEN,
    INK,
    ORANGE,
    PALETTE,
    Axis,
    Chart,
    Line,
    Mark,
    Points,
    Rule,
)
from shrinkage.plot.evidence import model_of
from shrinkage.text import number

# Past this ratio between the errors, the part that matters would be flat on a linear axis.
_WIDE_RANGE = 20
# Below this share of its start, the cost's distance from its end is rounding.
_ROUNDING = 1e-15


def _checked(found: Any) -> Findings:
    if not isinstance(found, Findings):
        raise InputError(
            f"This picture needs a diagnosis, not a {type(found).__name__}. Pass sh.diagnose(model, X, y)."
        )
    return found


def _errors(found: Findings, curve: Curve, shown: Any) -> tuple[Axis, list[Mark]]:
    x, training, mean, se = (values[shown] for values in (curve.x, curve.training, curve.held_out, curve.se))
    worst, least = max(found.held_out_error, found.null_error), np.nanmin(curve.held_out)
    if least > 0 and _WIDE_RANGE * least < worst < np.inf:
        floor = least / _WIDE_RANGE
        y = Axis.around(
            found.error_name, np.minimum(mean, 10 * worst), np.maximum(training, floor), worst, log=True
        )
        se, training = np.minimum(se, 0.9 * mean), np.maximum(training, floor / 10)
    else:
        y = error_axis(found.error_name, mean, np.nan_to_num(se), training, found.null_error, worst)
    return y, error_marks(x, training, mean, np.nan_to_num(se), found.null_error, "no features")


def validation_curve(found: Any) -> Chart:
    curve = _checked(found).validation_curve
    lams = curve.x[curve.x > 0]
    y, marks = _errors(found, curve, curve.x > 0)
    x = Axis.around(LAM_LABEL, lams, log=True)
    best = np.nanargmin(curve.held_out)
    if curve.x[best] > 0 and curve.x[best] != found.lam:
        marks.append(Rule("x", curve.x[best], FAINT, f"best lam = {number(curve.x[best], 3)}", dashed=False))
    # A lam of 0 has no place on the axis, so it stands at the end.
    own = np.array([found.lam or lams[-1]]), np.array([found.held_out_error])
    marks.append(Points(*own, INK, f"this model, lam = {number(found.lam, 3)}", radius=5))
    caption = "To the left of the least held-out error a model underfits, and to the right it overfits."
    return Chart("Validation curve", caption, Axis(x.label, x.limits[::-1], log=True), y, tuple(marks))


def learning_curve(found: Any) -> Chart:
    curve = _checked(found).learning_curve
    y, marks = _errors(found, curve, slice(None))
    marks += [
        Points(curve.x, np.maximum(curve.training, 1e-300), ORANGE),
        Points(curve.x, curve.held_out, BLUE),
    ]
    caption = "While the two errors are apart, more rows help. Once they have met, only another model can."
    return Chart("Learning curve", caption, Axis.around("training rows", curve.x, 0.0), y, tuple(marks))


def cost_history(fitted: Sequence[Any]) -> Chart:
    models = [model_of(one) for one in fitted]
    if not models or any(model.cost_history is None or len(model.cost_history) < 2 for model in models):
        raise InputError(
            "This picture needs a solver's iterations, which a model file does not keep. "
            "Fit with solver='gd', 'lbfgs', 'bfgs' or 'cg'."
        )
    labels = [
        model.solver + (f", learning_rate={rate:g}" if (rate := getattr(one, "learning_rate", None)) else "")
        for one, model in zip(fitted, models, strict=True)
    ]
    histories, rounds = (
        [model.cost_history for model in models],
        [np.arange(len(m.cost_history)) for m in models],
    )
    if len(models) == 1:
        y = Axis.around("cost", histories[0])
    else:  # They all end at the same optimum, and differ in how fast they close on it.
        least = min(history.min() for history in histories)
        histories = [np.maximum(history - least, _ROUNDING * history[0]) for history in histories]
        y = Axis.around("cost above the least reached", *histories, log=True)
    lines = (
        Line(*line, PALETTE[i % len(PALETTE)], labels[i])
        for i, line in enumerate(zip(rounds, histories, strict=True))
    )
    caption = "The loss plus the penalty. With a step that is small enough it falls at every iteration."
    return Chart("Cost by iteration", caption, Axis.around("iteration", *rounds), y, tuple(lines))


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
