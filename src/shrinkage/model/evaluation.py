"""How well a model predicts rows whose target is known."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.metrics import evaluation as metrics
from shrinkage.metrics.calibration import brier_score, survival_brier_score
from shrinkage.metrics.ranking import gini
from shrinkage.model.baseline import checked_times
from shrinkage.model.known import Known, known_rows, row_reader
from shrinkage.model.model import Model, likeliest
from shrinkage.model.predicted import Predicted
from shrinkage.targets.observations import Observations
from shrinkage.targets.rows import RowReader


def evaluate(model: Model, given: Observations, times: Any = None) -> dict[str, Any]:
    """Weighted scores by name; None for one that these rows cannot give."""
    if times is not None and not model.baseline:
        raise InputError(f"times is for a Cox model, and this one is {model.family}. Leave it out.")
    horizons = {} if times is None else {f"{time:.12g}": time for time in checked_times(times).tolist()}
    return all_scores(model, *known_rows(model, given, row_reader(model, None)), horizons)


def all_scores(
    model: Model, known: Known, without_target: int, horizons: Mapping[str, float] | None = None
) -> dict[str, Any]:
    """`horizons` are the times of a Cox model's Brier scores, under the names to give them."""
    counts = {"rows": len(known.weights), "rows_without_target": without_target}
    known = replace(known, weights=known.weights / known.weights.sum())
    scores = _accuracy(model, known)
    if "targets" in scores:
        for k, own in enumerate(scores["targets"].values()):
            own |= metrics.calibration_scores(
                model.fitted_family, known.y[k], known.eta[k], known.weights, known.offset
            )
        return counts | scores
    return counts | scores | _calibration(model, known, horizons or {})


def score(model: Model, given: Observations) -> float:
    """An estimator's one score: R², accuracy, the share of deviance explained, or concordance."""
    family = model.target_family
    known, _ = known_rows(model, given, RowReader(family, coding=model.coding), refuse_unknown=False)
    known = replace(known, weights=known.weights / known.weights.sum())
    if family.has_classes and given.trials is None:  # A class that the model lacks is never predicted.
        return float(np.average(likeliest(known.eta.T) == known.y[0], weights=known.weights))
    if family.standardizes_y:
        predicted = np.exp(known.eta) if model.log_target or model.multiplicative else known.eta
        return float(
            np.mean([_r_squared(*pair, known.weights) for pair in zip(known.y, predicted, strict=True)])
        )
    name = "accuracy" if family.has_classes else "deviance_explained" if family.rowwise else "concordance"
    found = _accuracy(model, known)[name]
    return np.nan if found is None else found


def _r_squared(y: Array, predicted: Array, weights: Array) -> float:
    """R², which for a constant target is 1 if that is predicted and else 0, as in scikit-learn."""
    scores = metrics.number_scores(y, predicted, weights)
    return float(scores["mean_squared_error"] == 0) if scores["r_squared"] is None else scores["r_squared"]


def _accuracy(model: Model, known: Known) -> dict[str, Any]:
    family, y, eta, weights = model.fitted_family, known.y, known.eta, known.weights
    offset = known.offset[None] if known.offset.any() else None
    if not family.rowwise:
        if not y[-1].any():
            raise InputError("y has no events: every row is censored. Check which value marks an event.")
        return metrics.survival_scores(family, known.survival(model), y[-1:], eta, weights, offset)
    if family.has_classes:
        return metrics.class_scores(family, Predicted.of_known(model, known).y, eta, weights)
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
    return each[0] if len(each) == 1 else {"targets": dict(zip(model.output_names, each, strict=True))}


def _number_scores(y: Array, eta: Array, weights: Array, log: bool) -> metrics.Scores:
    scores = metrics.number_scores(y, eta, weights)
    if not log:
        return scores
    of_log = {f"{name}_of_log": scores[name] for name in ("mean_squared_error", "r_squared")}
    return metrics.number_scores(np.exp(y), np.exp(eta), weights) | of_log


def _calibration(model: Model, known: Known, horizons: Mapping[str, float]) -> metrics.Scores:
    family, rows = model.fitted_family, Predicted.of_known(model, known)
    if not family.rowwise:
        return _survival_calibration(model, known, rows, horizons)
    scores: metrics.Scores = {}
    if family.has_classes:
        scores["brier_score"] = brier_score(rows.y, rows.mean, known.weights)
    elif family.non_negative:
        scores["gini"] = metrics.defined(gini(rows.y[0], rows.mean[0], rows.weights))
    if family.coupled:
        return scores
    y = rows.y if family.has_classes else known.y
    return scores | metrics.calibration_scores(family, y[0], known.eta[0], known.weights, known.offset)


def _survival_calibration(
    model: Model, known: Known, rows: Predicted, horizons: Mapping[str, float]
) -> metrics.Scores:
    assert rows.survival
    times, events = rows.survival, rows.y[0] > 0
    expected = rows.weights @ rows.expected_events(model, times.stop, times.start)
    scores = {
        "calibration_slope": metrics.survival_slope(times, events, known.eta[0], rows.weights, known.offset),
        "calibration_intercept": float(np.log(rows.weights @ events / expected)) if expected > 0 else None,
    }
    if horizons and (times.start > 0).any():
        raise InputError("A Brier score needs rows that are all at risk from time 0. Leave out --times.")
    for name, horizon in horizons.items():
        surviving = np.exp(-rows.expected_events(model, horizon))
        brier = survival_brier_score(times, events, rows.weights, surviving, horizon)
        scores[f"brier_score_{name}"] = metrics.defined(brier)
    return scores
