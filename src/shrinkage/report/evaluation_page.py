"""The report of `shrinkage evaluate`: how a model does on rows that it was not fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shrinkage.model.chunks import in_memory
from shrinkage.model.known import Known
from shrinkage.model.model import Model
from shrinkage.model.training import Training, quietly
from shrinkage.plot.shown_predictions import NEW, Predictions
from shrinkage.report import words
from shrinkage.report.accuracy import accuracy
from shrinkage.report.by_column import by_column
from shrinkage.report.rendering import render_page
from shrinkage.targets.observations import Observations
from shrinkage.targets.sources import is_source
from shrinkage.text import NAME_LENGTH, printable, score_text

SECTIONS = ("scores", "held_out", "effects")
_MEANINGS = {
    "root_mean_squared_error": "The typical miss, in the target's units.",
    "r_squared": "The share of the variance that is predicted. 0 is no better than the mean.",
    "accuracy": "The share of rows whose likeliest class is right.",
    "auc": "0.5 is guessing, and 1 is perfect.",
    "concordance": "0.5 is guessing, and 1 is perfect.",
    "deviance_explained": "0 is no better than a model with no columns.",
    "gini": "0 is guessing. Rows are weighted by any exposure.",
    "brier_score": "The mean squared error of the probabilities. Lower is better.",
    "calibration_slope": "1 is right. Under 1, the predictions are too extreme; over 1, too timid.",
    "calibration_intercept": "0 is right. Under 0, the predictions are too high overall; over 0, too low.",
}


@dataclass(frozen=True)
class NewRows:
    """The rows of `file`, and the model's scores on them."""

    file: str
    given: Observations
    decimal: str | None
    known: Known
    scores: Mapping[str, Any]
    horizons: Mapping[str, float]


def render_evaluation(model: Model, new: NewRows) -> str:
    """Rows that were read a block at a time are not tallied by column."""
    columns = None
    if not is_source(new.given.X):
        with quietly():
            training = Training.of(in_memory(model, new.given), new.decimal)
        columns = by_column(model.tallied_on(training))
    each = {"": new.scores} | dict(new.scores.get("targets", {}))
    scores = [
        (
            f"{target and printable(target, NAME_LENGTH) + ': '}{name.replace('_', ' ')}",
            score_text(score),
            _meaning(name),
        )
        for target, own in each.items()
        for name, score in own.items()
        if name != "targets"
    ]
    return render_page(
        f"{words.title(model)}, on {words.quoted(new.file)}",
        SECTIONS,
        model=model,
        scores=scores,
        accuracy=accuracy(Predictions.of_known(model, new.known, NEW), tuple(new.horizons.values())),
        by_column=columns,
        whole=None,
        rows_are="these rows",
    )


def _meaning(name: str) -> str:
    return _MEANINGS.get("brier_score" if name.startswith("brier_score") else name, "")
