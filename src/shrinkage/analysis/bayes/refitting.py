"""A fitted model's training data, when the user passes it again."""

from dataclasses import replace

import numpy as np

from shrinkage.api.fitting import fit_with_engine
from shrinkage.api.memory_engine import InMemoryEngine
from shrinkage.errors import InputError
from shrinkage.model.model import Model
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations

# Two certified fits of one problem differ in training error by far less than this share of the null's.
SAME_ERROR = 1e-4


def training_data(model: Model, given: Observations, options: ModelSpec) -> InMemoryEngine:
    """Checked by fitting at the model's `lam`: other rows or settings would give another model."""
    fixed = replace(
        options,
        lam=model.lam,
        degree=model.degree,
        categorical=model.encoding.categories if model.encoding else None,
        l1_ratio=model.l1_ratio,
        relax=model.blend if model.blend < 1 else None,
        dispersion=model.shape if model.family == "negative_binomial" else None,
        nested=False,
        budget=None,
        solver="auto",
        learning_rate=None,
        max_iter=None,
    )
    again, prepared = fit_with_engine(given, fixed)
    if not (
        again.given_names == model.given_names
        and again.coef.shape == model.coef.shape
        and again.rows == model.rows
        and np.allclose(again.sds, model.sds, rtol=1e-6, atol=0)
        and abs(again.training_error - model.training_error) <= SAME_ERROR * model.null_error
    ):
        raise InputError(
            "These data do not give this model. Pass the rows, weights and offset that it was fitted on."
        )
    return prepared
