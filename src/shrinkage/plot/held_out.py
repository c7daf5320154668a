"""The pictures of predictions against what happened, for numbers, classes, counts and amounts."""

from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.metrics import ranking
from shrinkage.plot.chart import FAINT, GREY, PALETTE, Axis, Chart, Line, Mark, Points, Rule
from shrinkage.plot.shown_predictions import Predictions
from shrinkage.text import counted, number, percent

MOST_POINTS = 5000  # More only darken the cloud, at 40 bytes each.
_MOST_CORNERS = 500  # Of a ROC curve: about one for each pixel of its length.
_UNIT = (-0.02, 1.02)
# A sample with fewer rows of a class, or fewer counts above zero, gives a curve that is mostly chance.
_FEWEST_IN_SAMPLE = 50
# A tenth of the rows is clearly off if it misses by this many standard errors, and by this much probability.
_CLEAR_ERRORS, _NOTICEABLE = 3.0, 0.02


@dataclass(frozen=True)
class _OneClass:
    """One class against the rest. `hit` is each row's share of it."""

    name: str
    colour: str
    hit: Array
    probability: Array
    weights: Array


def predictions(shown: Predictions) -> Chart:
    predicted, actual, names, note = _numbers(shown)
    target = shown.target if len(names) == 1 else "(standardised)"
    x = Axis.around(f"predicted {target}", predicted, actual)
    marks: tuple[Mark, ...] = (*_clouds(predicted, actual, names), diagonal(x.limits))
    caption = f"A perfect model would put every row on the dashed line.{note}"
    return Chart(shown.title("predictions"), caption, x, Axis(f"actual {target}", x.limits), marks)


def residuals(shown: Predictions) -> Chart:
    predicted, actual, names, note = _numbers(shown)
    x = Axis.around(f"predicted {shown.target if len(names) == 1 else '(standardised)'}", predicted)
    y = Axis.around("actual − predicted", actual - predicted, 0.0)
    caption = (
        "An even band about zero is good. A curve suggests a missing term, and a funnel means that the "
        f"error's size depends on the prediction.{note}"
    )
    marks: tuple[Mark, ...] = (*_clouds(predicted, actual - predicted, names), Rule("y", 0))
    return Chart(shown.title("residuals"), caption, x, y, marks)


def gains(shown: Predictions) -> Chart:
    rows = shown.rows
    if not rows.family.non_negative:
        raise InputError("This picture needs a model of counts or amounts. Use predictions or roc.")
    across = "exposure, highest predicted rate" if rows.is_rate else "rows, highest prediction"
    x, y = Axis(f"share of {across} first", _UNIT), Axis(f"share of {shown.target}", _UNIT)
    if note := _too_few(shown, rows.y[0]):
        return Chart(shown.title("gains"), note, x, y, ())
    curve, best = shown.gains, _thinned(*ranking.gain_points(rows.y[0], rows.y[0], rows.weights))
    label = f"this model (Gini {np.nan_to_num(ranking.gini_of_curve(*curve)):.3f})"
    marks = diagonal((0, 1)), Line(*best, FAINT, "perfect ranking"), Line(*_thinned(*curve), label=label)
    caption = (
        f"The fifth of the {'exposure' if rows.is_rate else 'rows'} that the model rates highest holds "
        f"{percent(float(np.interp(0.2, *curve)))} of the total. The dashed line is guessing."
    )
    return Chart(shown.title("gains"), caption, x, y, marks)


def roc(shown: Predictions) -> Chart:
    classes, note = _classes(shown)
    marks: list[Mark] = [diagonal((0, 1))]
    for one in classes:
        false, true = ranking.roc_points(one.hit, one.probability, one.weights)
        label = f"{one.name} (AUC {np.trapezoid(true, false):.3f})"
        marks.append(Line(*_thinned(false, true), one.colour, label))
    caption = (
        "AUC is the chance that a row of the class is ranked above a row that is not: 1 is perfect, "
        f"and 0.5, the dashed line, is guessing.{note}"
    )
    x, y = Axis("false positive rate", _UNIT), Axis("true positive rate", _UNIT)
    return Chart(shown.title("ROC curve"), caption, x, y, tuple(marks))


def calibration(shown: Predictions) -> Chart:
    if not shown.rows.family.has_classes:
        return _calibration_of_means(shown)
    classes, note = _classes(shown)
    curves = [ranking.calibration_points(one.hit, one.probability, one.weights) for one in classes]
    # A rare class's probabilities would huddle in one corner of the unit square.
    x = Axis.around("predicted probability", 0.0, *(values for curve in curves for values in curve))
    marks: list[Mark] = [diagonal((0, 1))]
    for one, curve in zip(classes, curves, strict=True):
        marks += [Line(*curve, one.colour, one.name, width=1.5), Points(*curve, one.colour)]
    caption = (
        "Each point is a tenth of the rows, in order of probability, and should lie on the dashed line. "
        f"{miscalibration(shown) or ('None is clearly off it.' if classes else '')}{note}"
    )
    return Chart(shown.title("calibration"), caption, x, Axis("observed share", x.limits), tuple(marks))


def miscalibration(shown: Predictions) -> str:
    """A sentence on the tenth of the rows whose probabilities are furthest off; empty if none clearly is."""
    worst, name = 0.0, ""
    for one in _classes(shown)[0]:
        groups = ranking.equal_groups(one.probability, one.weights, ranking.BINS)
        total, gap = (np.bincount(groups, one.weights * part) for part in (1, one.probability - one.hit))
        variance = np.bincount(groups, one.weights**2 * one.probability * (1 - one.probability))
        clear = (gap**2 > _CLEAR_ERRORS**2 * variance) & (np.abs(gap) > _NOTICEABLE * total)
        if abs(own := max((gap[clear] / total[clear]).tolist(), key=abs, default=0.0)) > abs(worst):
            worst, name = own, one.name
    if not worst:
        return ""
    cause = " Class weights do that: fit without them for true probabilities." * shown.rows.class_weighted
    return (
        f"The probabilities of {name} run up to {number(100 * abs(worst), 2)} percentage points too "
        f"{'high' if worst > 0 else 'low'}.{cause}"
    )


def _calibration_of_means(shown: Predictions) -> Chart:
    """A single count says little, but the mean of many can be set against its prediction."""
    rows = shown.rows
    if not rows.family.non_negative:
        raise InputError("This picture needs a model of classes, counts or amounts. Use residuals.")
    curve = ranking.calibration_points(rows.y[0], rows.mean[0], rows.weights)
    what = f"rate of {shown.target}" if rows.is_rate else f"mean {shown.target}"
    x = Axis.around(f"predicted {what}", *curve)
    caption = (
        f"Each point is a tenth of the {'exposure' if rows.is_rate else 'rows'}, in order of prediction, and "
        "should lie on the dashed line."
    )
    marks: tuple[Mark, ...] = diagonal(x.limits), Line(*curve, width=1.5), Points(*curve)
    if note := _too_few(shown, rows.y[0]):
        caption, marks = note, ()
    return Chart(shown.title("calibration"), caption, x, Axis(f"actual {what}", x.limits), marks)


def _too_few(shown: Predictions, events: Array) -> str:
    """Why a sample with few events is not drawn; empty if it can be."""
    if not shown.is_sample or (count := int(np.count_nonzero(events))) >= _FEWEST_IN_SAMPLE:
        return ""
    return (
        f"Only a sample of the rows was kept, with {counted(count, 'event')}: too few to draw. Fit with the "
        "rows in memory, or evaluate the model on other rows."
    )


def _thinned(x: Array, y: Array) -> tuple[Array, Array]:
    """A rising curve in the unit square, by distance along it, so that no corner moves by over a pixel."""
    steps = np.floor((x + y) * _MOST_CORNERS / 2)
    changes = steps[1:] != steps[:-1]
    kept = np.r_[True, changes] | np.r_[changes, True] | (len(steps) <= _MOST_CORNERS)
    return x[kept], y[kept]


def _numbers(shown: Predictions) -> tuple[Array, Array, list[str], str]:
    """The predicted and actual values as (targets, rows), each target's label, and a note on them."""
    rows = shown.rows
    if rows.family.has_classes:
        raise InputError("This picture needs a numeric target. For classes, use roc or calibration.")
    if not rows.family.rowwise:
        raise InputError("A Cox model predicts hazards, not times. Use survival_curves.")
    predicted, actual, n = rows.mean[: len(PALETTE)], rows.y[: len(PALETTE)], len(rows.weights)
    names, note = [""], ""
    if len(actual) > 1:
        centre, sd = actual.mean(1, keepdims=True), actual.std(1, keepdims=True)
        predicted, actual = ((part - centre) / np.where(sd > 0, sd, 1) for part in (predicted, actual))
        names = shown.labels[: len(actual)]
        note = " Each target is in standard deviations from its own mean."
        if len(names) < len(shown.labels):
            note += f" The first {len(names)} of {len(shown.labels):,} are drawn."
    if actual.size > MOST_POINTS:
        some = np.random.default_rng(0).choice(n, MOST_POINTS // len(actual), replace=False)
        predicted, actual, note = predicted[:, some], actual[:, some], f"{note} A sample is drawn."
    return predicted, actual, names, note


def _classes(shown: Predictions) -> tuple[list[_OneClass], str]:
    """The classes to draw, and a note on which they are."""
    rows = shown.rows
    if not rows.family.has_classes:
        raise InputError("This picture needs a model of classes. For a numeric target, use residuals.")
    shares = np.vstack([1 - rows.y, rows.y]) if len(rows.y) == 1 else rows.y
    totals = shares @ rows.weights
    if len(rows.y) == 1 and (note := _too_few(shown, shares[totals.argmin()])):
        return [], f" {note}"
    if np.count_nonzero(totals) < 2:
        return [], " These rows have only one class, so there is nothing to draw."
    columns, note = {1: rows.mean[0]}, ""
    if len(rows.y) > 1:
        commonest = np.sort(np.argsort(-totals, kind="stable")[: min(len(PALETTE), np.count_nonzero(totals))])
        columns, note = {k: rows.mean[k] for k in commonest.tolist()}, " Each class is set against the rest."
        if len(columns) < len(totals):
            note += f" The commonest {len(columns)} of {len(totals):,} are drawn."
    return [
        _OneClass(f"class {shown.labels[k]}", colour, shares[k], column, rows.weights)
        for (k, column), colour in zip(columns.items(), PALETTE, strict=False)
    ], note


def _clouds(x: Array, y: Array, names: list[str]) -> list[Points]:
    crowding = min(1.0, (100 / x.size) ** 0.3)
    radius, opacity = round(1.2 + 2 * crowding, 1), 0.8 * crowding
    return [Points(*cloud, radius, opacity) for cloud in zip(x, y, PALETTE, names, strict=False)]


def diagonal(ends: tuple[float, float]) -> Line:
    return Line(np.array(ends), np.array(ends), GREY, width=1.2, dashed=True)
