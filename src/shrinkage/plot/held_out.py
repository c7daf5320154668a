"""The pictures of held-out predictions: each row as predicted by the fold that did not train on it."""

from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES
from shrinkage.metrics import ranking
from shrinkage.plot.chart import FAINT, GREY, PALETTE, Axis, Chart, Line, Mark, Points, Rule
from shrinkage.plot.evidence import LABEL_LENGTH, Evidence
from shrinkage.text import printable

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
    predicted, actual, names, note = _numbers(evidence)
    target = evidence.target if len(names) == 1 else "(standardised)"
    x = Axis.around(f"predicted {target}", predicted, actual)
    marks: tuple[Mark, ...] = (*_clouds(predicted, actual, names), _diagonal(x.limits))
    caption = f"A perfect model would put every row on the dashed line.{note}"
    return Chart("Held-out predictions", caption, x, Axis(f"actual {target}", x.limits), marks)


def residuals(evidence: Evidence) -> Chart:
    predicted, actual, names, note = _numbers(evidence)
    x = Axis.around(f"predicted {evidence.target if len(names) == 1 else '(standardised)'}", predicted)
    y = Axis.around("actual − predicted", actual - predicted, 0.0)
    caption = (
        "An even band about zero is good. A curve suggests a missing term, and a funnel means that the "
        f"error's size depends on the prediction.{note}"
    )
    marks: tuple[Mark, ...] = (*_clouds(predicted, actual - predicted, names), Rule("y", 0))
    return Chart("Held-out residuals", caption, x, y, marks)


def gains(evidence: Evidence) -> Chart:
    cv, index = evidence.validated()
    family, held = FAMILIES[cv.path.family], cv.held_out
    if not family.non_negative:
        raise InputError("This picture needs a model of counts or amounts. Use predictions or roc.")
    curve = _thinned(*ranking.gain_points(held.y, held.predictions[index], held.weights))
    best = _thinned(*ranking.gain_points(held.y, held.y, held.weights))
    marks = _diagonal((0, 1)), Line(*best, FAINT, "perfect ranking"), Line(*curve, label="this model")
    caption = (
        "How much of the total lies in the rows with the highest predictions, any exposure included. "
        "The dashed line is guessing."
    )
    x, y = Axis("share of rows, highest prediction first", _UNIT), Axis(f"share of {evidence.target}", _UNIT)
    return Chart("Held-out gains", caption, x, y, marks)


def events_by_risk(evidence: Evidence) -> Chart:
    cv, index = evidence.validated()
    held = cv.held_out
    risk, share = ranking.calibration_points(held.y, held.predictions[index], held.weights)
    marks = (
        Rule("y", np.average(held.y, weights=held.weights), label="all rows"),
        Line(risk, share, width=1.5),
    )
    caption = (
        "Each point is a tenth of the rows, in order of hazard. A rising line means that riskier rows had "
        "more events. It does not allow for how long each row was followed."
    )
    x = Axis.around("predicted relative hazard", risk, log=True)
    y = Axis.around("share with an event", share, 0.0)
    return Chart("Events by held-out risk", caption, x, y, (*marks, Points(risk, share)))


def roc(evidence: Evidence) -> Chart:
    classes, note = _classes(evidence)
    marks: list[Mark] = [_diagonal((0, 1))]
    for one in classes:
        false, true = ranking.roc_points(one.hit, one.probability, one.weights)
        label = f"{one.name} (AUC {ranking.area_under_roc(one.hit, one.probability, one.weights):.3f})"
        marks.append(Line(*_thinned(false, true), one.colour, label))
    caption = (
        "AUC is the chance that a row of the class is ranked above a row that is not: 1 is perfect, "
        f"and 0.5, the dashed line, is guessing.{note}"
    )
    x, y = Axis("false positive rate", _UNIT), Axis("true positive rate", _UNIT)
    return Chart("Held-out ROC curve", caption, x, y, tuple(marks))


def calibration(evidence: Evidence) -> Chart:
    if evidence.path.classes is None:
        return _calibration_of_means(evidence)
    classes, note = _classes(evidence)
    curves = [ranking.calibration_points(one.hit, one.probability, one.weights) for one in classes]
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


def _calibration_of_means(evidence: Evidence) -> Chart:
    """A single count says little, but the mean of many can be set against its prediction."""
    cv, index = evidence.validated()
    family, held = FAMILIES[cv.path.family], cv.held_out
    if not family.non_negative:
        raise InputError("This picture needs a model of classes, counts or amounts. Use residuals.")
    curve = ranking.calibration_points(held.y, held.predictions[index], held.weights)
    x = Axis.around(f"mean predicted {evidence.target}", 0.0, *curve)
    caption = (
        "Each point is a tenth of the rows, in order of prediction. On the dashed line, their mean is right."
    )
    marks = _diagonal(x.limits), Line(*curve, width=1.5), Points(*curve)
    return Chart("Held-out calibration", caption, x, Axis(f"mean actual {evidence.target}", x.limits), marks)


def _thinned(x: Array, y: Array) -> tuple[Array, Array]:
    """A rising curve in the unit square, by distance along it, so that no corner moves by over a pixel."""
    steps = np.floor((x + y) * _MOST_CORNERS / 2)
    changes = steps[1:] != steps[:-1]
    kept = np.r_[True, changes] | np.r_[changes, True] | (len(steps) <= _MOST_CORNERS)
    return x[kept], y[kept]


def _numbers(evidence: Evidence) -> tuple[Array, Array, list[str], str]:
    """The predicted and actual values as (targets, rows), each target's label, and a note on them."""
    cv, index = evidence.validated()
    if cv.path.classes is not None:
        raise InputError("This picture needs a numeric target. For classes, use roc or calibration.")
    if not FAMILIES[cv.path.family].rowwise:
        raise InputError("A Cox model predicts hazards, not times. Use survival_curves.")
    held, n = cv.held_out, len(cv.held_out.rows)
    predicted, actual = (part.reshape(n, -1).T[: len(PALETTE)] for part in (held.predictions[index], held.y))
    names, note = [""], ""
    if len(actual) > 1:
        centre, sd = actual.mean(1, keepdims=True), actual.std(1, keepdims=True)
        predicted, actual = ((part - centre) / np.where(sd > 0, sd, 1) for part in (predicted, actual))
        names = [printable(label, LABEL_LENGTH) for label in evidence.labels[: len(actual)]]
        note = " Each target is in standard deviations from its own mean."
        if len(names) < len(evidence.labels):
            note += f" The first {len(names)} of {len(evidence.labels):,} are drawn."
    if actual.size > MOST_POINTS:
        rows = np.random.default_rng(0).choice(n, MOST_POINTS // len(actual), replace=False)
        predicted, actual = predicted[:, rows], actual[:, rows]
    return predicted, actual, names, note


def _classes(evidence: Evidence) -> tuple[list[_OneClass], str]:
    """The classes to draw, and a note on which they are."""
    cv, index = evidence.validated()
    labels, held = cv.path.classes, cv.held_out
    if labels is None:
        raise InputError("This picture needs a model of classes. For a numeric target, use residuals.")
    y, predicted, weights = held.y.astype(np.intp), held.predictions[index], held.weights
    if (y != held.y).any():  # A share of trials stands for its failures and its successes.
        y, predicted = np.repeat([0, 1], len(y)), np.tile(predicted, 2)
        weights = np.r_[weights * (1 - held.y), weights * held.y]
    totals = np.bincount(y, weights, len(labels))
    if np.count_nonzero(totals) < 2:
        return [], " The held-out rows have only one class, so there is nothing to draw."
    if predicted.ndim == 1:
        columns, note = {1: predicted}, ""
    else:
        commonest = np.sort(np.argsort(-totals, kind="stable")[: min(len(PALETTE), np.count_nonzero(totals))])
        columns = {k: predicted[:, k] for k in commonest.tolist()}
        note = " Each class is set against the rest."
        if len(columns) < len(labels):
            note += f" The commonest {len(columns)} of {len(labels):,} are drawn."
    return [
        _OneClass(f"class {printable(labels[k], LABEL_LENGTH)}", colour, y == k, column, weights)
        for (k, column), colour in zip(columns.items(), PALETTE, strict=False)
    ], note


def _clouds(x: Array, y: Array, names: list[str]) -> list[Points]:
    crowding = min(1.0, (100 / x.size) ** 0.3)
    radius, opacity = round(1.2 + 2 * crowding, 1), 0.8 * crowding
    return [Points(*cloud, radius, opacity) for cloud in zip(x, y, PALETTE, names, strict=False)]


def _diagonal(ends: tuple[float, float]) -> Line:
    return Line(np.array(ends), np.array(ends), GREY, width=1.2, dashed=True)
