"""The pictures of held-out predictions: each row as predicted by the fold that did not train on it."""

from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.plot import scores
from shrinkage.plot.chart import GREY, PALETTE, Axis, Chart, Line, Mark, Points, Rule
from shrinkage.plot.evidence import LABEL_LENGTH, Evidence
from shrinkage.plot.text import printable

MOST_POINTS = 5000  # More only darken the cloud, at 40 bytes each.
_MOST_CORNERS = 500  # Of a ROC curve: about one for each pixel of its length.
_UNIT = (-0.02, 1.02)


@dataclass(frozen=True)
class _OneClass:
    """One class against the rest."""

    name: str
    colour: str
    hit: Array
    probability: Array
    weights: Array


def predictions(evidence: Evidence) -> Chart:
    predicted, actual = _numbers(evidence)
    x = Axis.around(f"predicted {evidence.target}", predicted, actual)
    marks = _cloud(predicted, actual), _diagonal(x.limits)
    caption = "A perfect model would put every row on the dashed line."
    return Chart("Held-out predictions", caption, x, Axis(f"actual {evidence.target}", x.limits), marks)


def residuals(evidence: Evidence) -> Chart:
    predicted, actual = _numbers(evidence)
    x = Axis.around(f"predicted {evidence.target}", predicted)
    y = Axis.around("actual − predicted", actual - predicted, 0.0)
    caption = (
        "An even band about zero is good. A curve suggests a missing term, and a funnel means that the "
        "error's size depends on the prediction."
    )
    return Chart("Held-out residuals", caption, x, y, (_cloud(predicted, actual - predicted), Rule("y", 0)))


def roc(evidence: Evidence) -> Chart:
    classes, note = _classes(evidence)
    marks: list[Mark] = [_diagonal((0, 1))]
    for one in classes:
        false, true = scores.roc_points(one.hit, one.probability, one.weights)
        label = f"{one.name} (AUC {scores.area_under(false, true):.3f})"
        # Thinned by distance along the curve, so that no corner moves by more than a pixel.
        steps = np.floor((false + true) * _MOST_CORNERS / 2)
        changes = steps[1:] != steps[:-1]
        kept = np.r_[True, changes] | np.r_[changes, True] | (len(steps) <= _MOST_CORNERS)
        marks.append(Line(false[kept], true[kept], one.colour, label))
    caption = (
        "AUC is the chance that a row of the class is ranked above a row that is not: 1 is perfect, "
        f"and 0.5, the dashed line, is guessing.{note}"
    )
    x, y = Axis("false positive rate", _UNIT), Axis("true positive rate", _UNIT)
    return Chart("Held-out ROC curve", caption, x, y, tuple(marks))


def calibration(evidence: Evidence) -> Chart:
    classes, note = _classes(evidence)
    curves = [scores.calibration_points(one.hit, one.probability, one.weights) for one in classes]
    # A rare class's probabilities would huddle in one corner of the unit square.
    x = Axis.around("predicted probability", 0.0, *(values for curve in curves for values in curve))
    marks: list[Mark] = [_diagonal((0, 1))]
    for one, curve in zip(classes, curves, strict=True):
        marks += [Line(*curve, one.colour, one.name, width=1.5), Points(*curve, one.colour)]
    caption = (
        "Each point is a tenth of the rows, in order of probability. On the dashed line, the probabilities "
        f"mean what they say.{note}"
    )
    return Chart("Held-out calibration", caption, x, Axis("observed share", x.limits), tuple(marks))


def _numbers(evidence: Evidence) -> tuple[Array, Array]:
    """The predicted and actual values."""
    cv, index = evidence.validated()
    if cv.path.classes is not None:
        raise InputError("This picture needs a numeric target. For classes, use roc or calibration.")
    predicted, actual = cv.held_out.predictions[index], cv.held_out.y
    if len(actual) <= MOST_POINTS:
        return predicted, actual
    rows = np.random.default_rng(0).choice(len(actual), MOST_POINTS, replace=False)
    return predicted[rows], actual[rows]


def _classes(evidence: Evidence) -> tuple[list[_OneClass], str]:
    """The classes to draw, and a note on which they are."""
    cv, index = evidence.validated()
    labels, held = cv.path.classes, cv.held_out
    if labels is None:
        raise InputError("This picture needs a model of classes. For a numeric target, use residuals.")
    y, predicted = held.y.astype(np.intp), held.predictions[index]
    totals = np.bincount(y, held.weights, len(labels))
    if np.count_nonzero(totals) < 2:
        return [], " The held-out rows have only one class, so there is nothing to draw."
    if predicted.ndim == 1:
        columns, note = {1: predicted}, ""
    else:
        commonest = np.sort(np.argsort(-totals, kind="stable")[: min(len(PALETTE), np.count_nonzero(totals))])
        columns, note = (
            {k: predicted[:, k] for k in commonest.tolist()},
            " Each class is set against the rest.",
        )
        if len(columns) < len(labels):
            note += f" The commonest {len(columns)} of {len(labels):,} are drawn."
    return [
        _OneClass(f"class {printable(labels[k], LABEL_LENGTH)}", colour, y == k, column, held.weights)
        for (k, column), colour in zip(columns.items(), PALETTE, strict=False)
    ], note


def _cloud(x: Array, y: Array) -> Points:
    crowding = min(1.0, (100 / len(x)) ** 0.3)
    return Points(x, y, radius=round(1.2 + 2 * crowding, 1), opacity=0.8 * crowding)


def _diagonal(ends: tuple[float, float]) -> Line:
    return Line(np.array(ends), np.array(ends), GREY, width=1.2, dashed=True)
