"""A diagnosis's curves: the errors against `lam`, and against the number of rows."""

from typing import Any

import numpy as np

from shrinkage.analysis.diagnosis.findings import Curve, Findings
from shrinkage.errors import InputError
from shrinkage.plot.along_path import LAM_LABEL, error_axis, error_marks
from shrinkage.plot.chart import BLUE, FAINT, INK, ORANGE, Axis, Chart, Mark, Points, Rule
from shrinkage.text import number

# Past this ratio between the errors, the part that matters would be flat on a linear axis.
_WIDE_RANGE = 20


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
