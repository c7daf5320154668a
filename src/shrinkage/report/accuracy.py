"""The page's account of how well a model predicts some rows: its pictures, and the figures behind them."""

import math
from dataclasses import dataclass

import numpy as np

from shrinkage.metrics import ranking
from shrinkage.plot import held_out, survival
from shrinkage.plot.chart import Chart
from shrinkage.plot.shown_predictions import Predictions


@dataclass(frozen=True)
class Accuracy:
    """`ranks` is a sentence on how well the model orders the rows, and `warning` one on its calibration."""

    shown: Predictions
    charts: list[Chart]
    ranks: str = ""
    warning: str = ""


def accuracy(shown: Predictions, horizons: tuple[float, ...] = ()) -> Accuracy:
    """`horizons` are the times of a Cox model's calibration pictures."""
    rows = shown.rows
    if shown.is_of_numbers:
        return Accuracy(shown, [held_out.predictions(shown), held_out.residuals(shown)])
    if not rows.family.rowwise:
        return _of_survival(shown, horizons)
    y, mean, weights = rows.y[0], rows.mean[0], rows.weights
    if rows.family.non_negative:
        gini = math.nan if shown.is_sample else ranking.gini_of_curve(*shown.gains)
        ranks = _sentence(f"Gini{', weighted by exposure,' * rows.is_rate}", gini, "0 is guessing")
        return Accuracy(shown, [held_out.calibration(shown), held_out.gains(shown)], ranks)
    auc = math.nan if shown.is_sample or len(rows.y) > 1 else ranking.area_under_roc(y, mean, weights)
    ranks = _sentence("AUC", auc, "0.5 is guessing and 1 is perfect")
    return Accuracy(
        shown, [held_out.roc(shown), held_out.calibration(shown)], ranks, held_out.miscalibration(shown)
    )


def _of_survival(shown: Predictions, horizons: tuple[float, ...]) -> Accuracy:
    rows = shown.rows
    if rows.survival is None:
        return Accuracy(shown, [])
    charts = [survival.by_risk_group(shown)]
    if not np.any(rows.survival.start > 0):  # A row that enters late has no chance from time 0.
        charts += [survival.calibration_at(shown, horizon) for horizon in horizons or (None,)]
    found = ranking.concordance(rows.mean[0], rows.survival, rows.y[0] > 0, rows.weights)
    meaning = "of two rows, how often the one with the earlier event was given the higher risk"
    return Accuracy(shown, charts, _sentence("concordance", found, f"{meaning}; 0.5 is guessing"))


def _sentence(name: str, value: float, meaning: str) -> str:
    return "" if math.isnan(value) else f"{name} is {value:.3f} ({meaning})."
