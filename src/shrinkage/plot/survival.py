"""A Cox model's chance of no event, against time."""

from typing import Any

import numpy as np

from shrinkage.errors import InputError
from shrinkage.plot.chart import PALETTE, Axis, Chart, Line
from shrinkage.plot.evidence import LABEL_LENGTH
from shrinkage.targets.observations import Observations
from shrinkage.text import printable

_MOST_STEPS = 500  # About one for each pixel.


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
        Line(np.repeat(times, 2)[1:], np.repeat(curve, 2)[:-1], colour, printable(name, LABEL_LENGTH))
        for curve, colour, name in zip(curves, PALETTE, names, strict=False)
    )
    x = Axis.around(printable(model.targets[-2], LABEL_LENGTH) if model.targets else "time", times)
    caption = "The chance that the event has not happened by each time."
    return Chart("Survival", caption, x, Axis("chance of no event", (-0.02, 1.02)), marks)
