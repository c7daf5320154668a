"""A scikit-learn scorer as a `Scoring`. It is shown a stand-in model, whose X is the held-out η."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from shrinkage.api.scorers import suited_scorings
from shrinkage.arrays import Array
from shrinkage.errors import InputError, did_you_mean
from shrinkage.families import Family
from shrinkage.metrics.scoring import Scoring
from shrinkage.model.model import class_probabilities, likeliest
from shrinkage.problem.data import Data
from shrinkage.targets.response import Response
from shrinkage.targets.rows import Rows


def _flat(eta: Array) -> Array:
    return eta[:, 0] if eta.shape[1] == 1 else eta


@dataclass(repr=False, eq=False)
class _Regressor(RegressorMixin, BaseEstimator):
    family: Family

    def predict(self, eta: Array) -> Array:
        return self.family.mean(_flat(eta))


@dataclass(repr=False, eq=False)
class _Classifier(ClassifierMixin, BaseEstimator):
    family: Family
    classes_: Array

    def predict(self, eta: Array) -> Array:
        return self.classes_[likeliest(eta)]

    def predict_proba(self, eta: Array) -> Array:
        return class_probabilities(self.family, eta)

    def decision_function(self, eta: Array) -> Array:
        return _flat(eta)


def adapted(given: Any, response: Response, read: Rows) -> Scoring:
    own_names = suited_scorings(response.family)
    if not (given in get_scorer_names() if isinstance(given, str) else callable(given)):
        raise InputError(
            f"scoring is {given!r}.{did_you_mean(str(given), [*own_names, *get_scorer_names()])} "
            f"Give one of {own_names}, or a scikit-learn scorer or its name."
        )
    family, classes, scorer = response.family, response.labels, get_scorer(given)
    name = given if isinstance(given, str) else getattr(given, "__name__", repr(given))
    model = _Regressor(family) if classes is None else _Classifier(family, classes)
    truth = _flat(read.y.T) if classes is None else classes[response.codes(read)]
    # Least squares has its offset taken off y, and a scorer such as R² must see it.
    offset = read.offset if family.standardizes_y else None

    def measure(data: Data, rows: Array, eta: Array) -> Array:
        weights, eta = data.weights[rows], eta if offset is None else eta + offset[rows]
        extra = {"sample_weight": weights} if np.ptp(weights) else {}
        try:
            return np.array([scorer(model, one.T, truth[rows], **extra) for one in eta], np.float64)
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"The scorer {name} failed on held-out rows: {error} "
                f"Give one that suits the {family.name} family; wrap a metric in make_scorer."
            ) from error

    return Scoring(name, measure, higher_is_better=True)
