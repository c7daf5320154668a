"""Which predictions the pictures of accuracy show: held-out ones for every row, as far as they can be had."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES
from shrinkage.metrics.ranking import gain_points
from shrinkage.model.known import Known
from shrinkage.model.model import Model
from shrinkage.model.predicted import Predicted
from shrinkage.plot.evidence import LABEL_LENGTH, Evidence, model_of, target_label
from shrinkage.results import KEPT_ROWS, CrossValidation, HeldOut, Path
from shrinkage.text import printable

HELD_OUT, TRAINING, NEW = "Held-out", "Training", "New rows:"
# A report fits the folds for a given `lam` only up to this many cells, where that takes about a second.
_MOST_CELLS_REFITTED = 5_000_000
# A cloud of points needs no more rows, and nor do the pictures of training rows.
_MOST_TRAINING_ROWS = 200_000


@dataclass(frozen=True, eq=False)
class Predictions:
    """Some rows' predictions, with what to call them.

    Attributes:
        labels: The classes, or the targets.
        kind: `HELD_OUT`, `TRAINING` or `NEW`, which starts each picture's title.
        is_sample: Whether these are a random sample of the rows.
    """

    rows: Predicted
    labels: list[str]
    target: str
    kind: str
    is_sample: bool = False
    model: Model | None = None

    @classmethod
    def held_out(cls, source: Any, lam: float | None = None) -> "Predictions":
        """From a fitted estimator or a `CrossValidation`, at the `lam` on its path that is nearest."""
        model = (
            None if isinstance(source, Path | CrossValidation) else model_of(source, ", or cv_path's result")
        )
        if model and model.held_out:
            return cls._of_model(model, model.held_out, 0)
        evidence = Evidence.of(source, lam)
        cv, index = evidence.validated()
        family = FAMILIES[cv.path.family]
        if model is None:
            rows = Predicted.of_held_out(family, cv.held_out, index)
            return cls(
                rows, _shown(evidence.labels), evidence.target, HELD_OUT, len(cv.held_out.rows) == KEPT_ROWS
            )
        # A sample serves for a cloud of numbers. A curve of classes, counts or events needs the rare ones.
        if (
            _is_sample(model, cv.held_out)
            and not family.standardizes_y
            and (every := _refitted(model, cv.lams[index]))
        ):
            return cls._of_model(model, every, 0, is_sample=False)
        return cls._of_model(model, cv.held_out, index)

    @classmethod
    def best_of(cls, model: Model) -> "Predictions | None":
        """Held-out predictions if the model has them or they are quick to make; else the training rows'."""
        if model.cv or model.held_out:
            return cls.held_out(model)
        if not (model.training and model.training.is_at_hand):
            return None
        if model.rows * model.coef.size <= _MOST_CELLS_REFITTED and (every := _refitted(model, model.lam)):
            return cls._of_model(model, every, 0, is_sample=False)
        _, known, share = model.training.rows(
            model, _MOST_TRAINING_ROWS if model.fitted_family.standardizes_y else None
        )
        return cls.of_known(model, known, TRAINING, share < 1)

    @classmethod
    def of_known(cls, model: Model, known: Known, kind: str, is_sample: bool = False) -> "Predictions":
        rows = Predicted.of_known(model, known)
        return cls(rows, _shown(model.output_names), target_label(model), kind, is_sample, model)

    @classmethod
    def _of_model(
        cls, model: Model, held: HeldOut, index: int, is_sample: bool | None = None
    ) -> "Predictions":
        rows = Predicted.of_held_out(model.fitted_family, held, index, model.has_exposure)
        if model.baseline and model.training and model.training.is_at_hand:
            known = model.training.targets(model)
            rows = rows.with_times(model, known.take(np.searchsorted(known.positions, held.rows)))
        is_sample = _is_sample(model, held) if is_sample is None else is_sample
        return cls(rows, _shown(model.output_names), target_label(model), HELD_OUT, is_sample, model)

    @property
    def is_of_numbers(self) -> bool:
        """Whether the target is a measurement, which is shown row by row."""
        return self.rows.family.standardizes_y or bool(self.model and self.model.multiplicative)

    @cached_property
    def gains(self) -> tuple[Array, Array]:
        """The gains curve of counts or amounts."""
        return gain_points(self.rows.y[0], self.rows.mean[0], self.rows.weights)

    def title(self, what: str) -> str:
        return f"{self.kind} {what}"


def _is_sample(model: Model, held: HeldOut) -> bool:
    return len(held.rows) <= KEPT_ROWS < model.rows and not model.settings.get("keep_predictions")


def _shown(labels: Any) -> list[str]:
    return [printable(label, LABEL_LENGTH) for label in labels]


def _refitted(model: Model, lam: float) -> HeldOut | None:
    """Every row's held-out prediction at one `lam`; None if the rows are gone, or make no folds."""
    training = model.training
    if training and training.held_out and training.is_at_hand:
        with warnings.catch_warnings(), suppress(InputError):
            warnings.simplefilter("ignore")  # The fit itself has given any that are about the model.
            return training.held_out(float(lam))
    return None
