"""A solver's cost against its iterations."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shrinkage.errors import InputError
from shrinkage.plot.chart import PALETTE, Axis, Chart, Line
from shrinkage.plot.evidence import model_of

# Below this share of its start, the cost's distance from its end is rounding.
_ROUNDING = 1e-15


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
    histories = [model.cost_history for model in models]
    rounds = [np.arange(len(history)) for history in histories]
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
