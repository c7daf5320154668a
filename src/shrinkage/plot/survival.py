"""A Cox model's pictures: its chance of no event against time, and how that compares with what happened."""

from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families.cox import Survival
from shrinkage.metrics.calibration import chance_at, kaplan_meier
from shrinkage.metrics.ranking import equal_groups
from shrinkage.plot.chart import BLUE, GREEN, ORANGE, PALETTE, Axis, Chart, Line, Points
from shrinkage.plot.evidence import LABEL_LENGTH
from shrinkage.plot.held_out import diagonal
from shrinkage.plot.shown_predictions import Predictions
from shrinkage.targets.observations import Observations
from shrinkage.text import counted, number, printable

_MOST_STEPS = 500  # About one for each pixel.
_CHANCE = Axis("chance of no event", (-0.02, 1.02))
# A group with fewer events than this has a curve that is mostly chance.
_EVENTS_IN_GROUP = 40
_RISK_NAMES = {
    2: ("lower risk", "higher risk"),
    3: ("low risk", "middle", "high risk"),
    4: ("lowest risk", "second", "third", "highest risk"),
}
_RISK_COLOURS = {
    1: (BLUE,),
    2: (BLUE, ORANGE),
    3: (BLUE, GREEN, ORANGE),
    4: (BLUE, GREEN, PALETTE[4], ORANGE),
}


def survival_curves(model: Any, X: Any, strata: Any, offset: Any, labels: Any) -> Chart:
    times = np.unique(np.concatenate([[0.0], *(each.times for each in model.baseline)]))
    times = np.unique(np.r_[times[:: -(-len(times) // _MOST_STEPS)], times[-1]])
    curves = model.survival(Observations(X, None, offset=offset, strata=strata), times)
    if len(curves) > len(PALETTE):
        raise InputError(
            f"X has {len(curves):,} rows, too many curves to tell apart. Pass up to {len(PALETTE)}."
        )
    names = [f"row {row}" for row in range(len(curves))] if labels is None else list(labels)
    if len(names) != len(curves):
        raise InputError(f"labels has {len(names)} names for {len(curves)} rows. Give one for each.")
    marks = tuple(
        _steps(times, curve, colour, printable(name, LABEL_LENGTH))
        for curve, colour, name in zip(curves, PALETTE, names, strict=False)
    )
    x = Axis.around(_time_name(model), times)
    caption = "The chance that the event has not happened by each time."
    return Chart("Survival", caption, x, _CHANCE, marks)


def by_risk_group(shown: Predictions) -> Chart:
    """The Kaplan-Meier curve of each group of rows, from the lowest predicted hazard up."""
    times, events, weights = _observed(shown)
    groups = equal_groups(shown.rows.mean[0], weights, _groups_for(events, max(_RISK_NAMES)))
    present, marks = np.unique(groups).tolist(), []
    names = _RISK_NAMES.get(len(present), ("all rows",))
    for group, (name, colour) in zip(
        present, zip(names, _RISK_COLOURS[len(names)], strict=True), strict=True
    ):
        own = np.flatnonzero(groups == group)
        at, chances = kaplan_meier(times.take(own), events[own], weights[own])
        at, chances = np.r_[0, at, times.stop[own].max()], np.r_[1, chances, chances[-1:] if len(at) else 1]
        kept = np.unique(np.r_[np.arange(0, len(at), -(-len(at) // _MOST_STEPS)), len(at) - 1])
        marks.append(_steps(at[kept], chances[kept], colour, f"{name} ({counted(len(own), 'row')})"))
    caption = (
        "What happened to the rows, in groups of equal size by predicted risk (Kaplan-Meier). "
        "The further apart the curves, the better the model tells risks apart."
    )
    x = Axis.around(_time_name(shown.model), times.stop, 0.0)
    return Chart(shown.title("survival by risk group"), caption, x, _CHANCE, tuple(marks))


def calibration_at(shown: Predictions, horizon: float | None = None) -> Chart:
    """The predicted chance of an event by one time, against the Kaplan-Meier estimate, in groups."""
    times, events, weights = _observed(shown)
    assert shown.model
    if horizon is None:  # A round time that about half of the rows are followed to.
        middle = float(np.median(times.stop))
        horizon = float(f"{middle:.1g}") if float(f"{middle:.1g}") < times.stop.max() else middle
    risks = -np.expm1(-shown.rows.expected_events(shown.model, horizon))
    known, points = np.flatnonzero(np.isfinite(risks)), []
    groups = equal_groups(risks[known], weights[known], _groups_for(events, 10)) if len(known) else known
    for own in (known[groups == group] for group in np.unique(groups)):
        left = chance_at(kaplan_meier(times.take(own), events[own], weights[own]), horizon)
        if times.stop[own].max() >= horizon or not left:  # Otherwise nobody was followed for so long.
            points.append((np.average(risks[own], weights=weights[own]), 1 - left))
    predicted, observed = np.reshape(points, (-1, 2)).T
    x = Axis.around(f"predicted chance of an event by {number(horizon)}", predicted, observed, 0.0)
    caption = (
        "Each point is a group of rows with similar predictions, and should lie on the dashed line. "
        "The observed chance allows for rows whose follow-up ended early."
    )
    marks = diagonal(x.limits), Line(predicted, observed, width=1.5), Points(predicted, observed)
    title = shown.title(f"calibration at {_time_name(shown.model)} {number(horizon)}")
    return Chart(title, caption, x, Axis("observed chance", x.limits), marks)


def _observed(shown: Predictions) -> tuple[Survival, Array, Array]:
    if shown.rows.survival is None:
        raise InputError(
            "This picture needs a Cox model that still has its training rows. Plot it when you fit it."
        )
    return shown.rows.survival, shown.rows.y[0] > 0, shown.rows.weights


def _groups_for(events: Array, most: int) -> int:
    return int(np.clip(events.sum() // _EVENTS_IN_GROUP, 2, most))


def _steps(times: Array, chances: Array, colour: str, label: str) -> Line:
    return Line(np.repeat(times, 2)[1:], np.repeat(chances, 2)[:-1], colour, label)


def _time_name(model: Any) -> str:
    return printable(model.targets[-2], LABEL_LENGTH) if model.targets else "time"
