"""A fitted model's training data, when the user passes it again."""

from dataclasses import replace

import numpy as np

from shrinkage.analysis.settings import with_choices_made
from shrinkage.api.fitting import fit_with_engine
from shrinkage.api.memory_engine import InMemoryEngine
from shrinkage.errors import InputError
from shrinkage.model.model import Model
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations

# Two certified fits of one problem differ in solver error by far less than this share of the null's.
SAME_ERROR = 1e-4


def training_data(model: Model, given: Observations, spec: ModelSpec) -> InMemoryEngine:
    """The engine on these rows, checked by fitting them at the model's `lam`."""
    categories = model.encoding.categories if model.encoding else None
    fixed = replace(with_choices_made(spec, model), categorical=categories, device="cpu")
    again, engine = fit_with_engine(replace(given, stream=False), fixed)
    assert isinstance(engine, InMemoryEngine)
    if not (
        again.given_names == model.given_names
        and again.coef.shape == model.coef.shape
        and again.rows == model.rows
        and np.allclose(again.sds, model.sds, rtol=1e-6, atol=0)
        and abs(again.training_error - model.training_error) <= SAME_ERROR * model.null_error
    ):
        raise InputError(
            "These data do not give this model. Pass the rows and other arguments that fit was given."
        )
    return engine
