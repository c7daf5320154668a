"""How well a model predicts rows whose target is known, in memory or a chunk at a time."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.metrics import evaluation as metrics
from shrinkage.model.chunks import map_chunks
from shrinkage.model.model import Model, likeliest
from shrinkage.targets.classes import indicators, target_name
from shrinkage.targets.observations import Observations
from shrinkage.targets.response import check_has_rows, find_class
from shrinkage.targets.rows import RowReader, Rows
from shrinkage.targets.survival import read_strata, survival_of

_UNKNOWN = -1


@dataclass(frozen=True)
class _Known:
    """Rows with a target and a weight, and their η. Rows run along the last axis of each array.

    Attributes:
        y: As `Rows` has it, but with each class's position among the model's.
        exposure: What y was divided by to make it a rate, or 1.
        strata: Each row's label.
    """

    y: Array
    eta: Array
    weights: Array
    offset: Array
    exposure: Array
    strata: Array


def evaluate(model: Model, given: Observations, decimal: str | None = None) -> dict[str, Any]:
    """Weighted scores by name; None for one that these rows cannot give."""
    reader = RowReader(model.fitted_family, model.log_target, decimal, model.coding)
    known, without_target = _known_rows(model, given, reader, refuse_unknown=True)
    counts = {"rows": len(known.weights), "rows_without_target": without_target}
    return counts | _scores(model, known, labelled=given.trials is None)


def score(model: Model, given: Observations) -> float:
    """An estimator's one score: R², accuracy, the share of deviance explained, or concordance."""
    family = model.fitted_family
    known, _ = _known_rows(model, given, RowReader(family, coding=model.coding), refuse_unknown=False)
    if family.has_classes and given.trials is None:  # A class that the model lacks is never predicted.
        return float(np.average(likeliest(known.eta.T) == known.y[0], weights=known.weights))
    if family.standardizes_y or model.multiplicative:
        predicted = np.exp(known.eta) if model.log_target or model.multiplicative else known.eta
        return float(
            np.mean([_r_squared(*pair, known.weights) for pair in zip(known.y, predicted, strict=True)])
        )
    name = "accuracy" if family.has_classes else "deviance_explained" if family.rowwise else "concordance"
    found = _scores(model, known, labelled=False)[name]
    return np.nan if found is None else found


def _r_squared(y: Array, predicted: Array, weights: Array) -> float:
    """R², which for a constant target is 1 if that is predicted and else 0, as in scikit-learn."""
    scores = metrics.number_scores(y, predicted, weights)
    return float(scores["mean_squared_error"] == 0) if scores["r_squared"] is None else scores["r_squared"]


def _known_rows(
    model: Model, given: Observations, reader: RowReader, refuse_unknown: bool
) -> tuple[_Known, int]:
    """The rows that count, with weights that sum to 1, and the number of rows with no target."""
    parts, lacking = zip(
        *map_chunks(model, given, partial(_of_chunk, model.light(), reader, refuse_unknown)), strict=True
    )
    known = _Known(
        *(np.concatenate(own, -1) for own in zip(*(vars(part).values() for part in parts), strict=True))
    )
    check_has_rows(len(known.weights), sum(lacking), target_name(given))
    return replace(known, weights=known.weights / known.weights.sum()), sum(lacking)


def _of_chunk(
    model: Model, reader: RowReader, refuse_unknown: bool, given: Observations
) -> tuple[_Known, int]:
    model.check_beside(given)
    # Every row is predicted, so that a message counts rows as the file does.
    eta, rows = model.base_predictor(given.X), reader.read(given).with_weight()
    n, family = len(rows.weights), model.fitted_family
    if family.several_targets and len(rows.y) != len(model.coef):
        raise InputError(
            f"The model has {len(model.coef)} target columns, but {len(rows.y)} were given. Give as many."
        )
    offset = np.zeros(n) if rows.offset is None else rows.offset
    labels, strata = read_strata(given, rows.mask)
    known = _Known(
        y=_class_codes(model, given, rows, refuse_unknown)[None] if rows.classes else rows.y,
        eta=eta[rows.mask].T + offset,
        weights=rows.weights,
        offset=offset,
        exposure=np.ones(n) if rows.exposure is None else rows.exposure,
        strata=np.array(labels)[strata] if labels else strata,
    )
    return known, rows.without_target


def _class_codes(model: Model, given: Observations, rows: Rows, refuse_unknown: bool) -> Array:
    """Each row's position among the model's classes."""
    assert rows.classes and model.classes is not None
    classes, labels = model.classes.tolist(), rows.classes.as_given.tolist()
    found = [find_class(classes, label) for label in labels]
    codes = np.array([_UNKNOWN if code is None else code for code in found], np.intp)[rows.y[0]]
    if refuse_unknown and (unknown := np.flatnonzero(codes == _UNKNOWN)).size:
        from shrinkage.columns.levels import level_text
        from shrinkage.columns.names import list_names

        raise InputError(
            f"{target_name(given)} has {level_text(labels[rows.y[0, unknown[0]]])!r} in row "
            f"{rows.original(unknown)[0] + 1:,}, but the model's classes are "
            f"{list_names([level_text(label) for label in classes])}. Fix or drop such rows."
        )
    return codes


def _scores(model: Model, known: _Known, labelled: bool) -> dict[str, Any]:
    family, y, eta, weights = model.fitted_family, known.y, known.eta, known.weights
    offset = known.offset[None] if known.offset.any() else None
    if not family.rowwise:
        survival = survival_of(y, np.unique(known.strata, return_inverse=True)[1], model.ties or "efron")
        if not y[-1].any():
            raise InputError("y has no events: every row is censored. Check which value marks an event.")
        return metrics.survival_scores(family, survival, y[-1:], eta, weights, offset)
    if family.has_classes:
        return metrics.class_scores(family, indicators(y[0], len(eta)) if labelled else y, eta, weights)
    if model.multiplicative:
        return metrics.number_scores(y[0], family.mean(eta[0]), weights)
    if family.non_negative:
        # The deviance is of the rate that was fitted, and the other scores are of the amounts themselves.
        actual, predicted = y[0] * known.exposure, family.mean(eta[0]) * known.exposure
        shares = weights / known.exposure / np.sum(weights / known.exposure)
        means = {"mean_actual": float(shares @ actual), "mean_predicted": float(shares @ predicted)}
        deviances = metrics.deviance_scores(family, y, eta, weights, offset)
        return deviances | means | metrics.number_scores(actual, predicted, shares)
    each = [_number_scores(*pair, weights, model.log_target) for pair in zip(y, eta, strict=True)]
    return each[0] if len(each) == 1 else {"targets": dict(zip(model.targets, each, strict=True))}


def _number_scores(y: Array, eta: Array, weights: Array, log: bool) -> metrics.Scores:
    scores = metrics.number_scores(y, eta, weights)
    if not log:
        return scores
    of_log = {f"{name}_of_log": scores[name] for name in ("mean_squared_error", "r_squared")}
    return metrics.number_scores(np.exp(y), np.exp(eta), weights) | of_log
