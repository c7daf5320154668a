"""An estimator's options, as the tools that refit it need them."""

from dataclasses import replace
from typing import Any

from shrinkage.errors import InputError
from shrinkage.model.model import Model
from shrinkage.spec.model_spec import ModelSpec


def spec_of(estimator: Any, tool: str) -> ModelSpec:
    """The options of one of this package's estimators. Anything else is refused."""
    if isinstance(estimator, type) or not callable(getattr(estimator, "options", None)):
        is_class = isinstance(estimator, type)
        passed = f"the class {estimator.__name__}" if is_class else f"a {type(estimator).__name__}"
        raise InputError(
            f"{tool} takes a shrinkage estimator, not {passed}. Pass one such as sh.Ridge(), then X and y."
        )
    return estimator.options()


def linear_spec_of(estimator: Any, tool: str) -> ModelSpec:
    """The same for a tool that refits a path of `lam`, which an additive model does not have."""
    spec = spec_of(estimator, tool)
    if spec.model == "additive":
        raise InputError(
            f"{tool} takes a linear estimator, such as sh.Lasso(). An additive model chooses its own "
            "smoothness, and its summary() gives its held-out error."
        )
    return spec


def chooses_beyond_lam(spec: ModelSpec) -> bool:
    """Whether a fit chooses more than `lam` from the data, or chooses `lam` by more than its own loss."""
    steered = spec.budget is not None or spec.scoring is not None or spec.max_features is not None
    searched = len(spec.l1_ratios) > 1 or spec.degree == "cv" or spec.relax is True
    return steered or searched or spec.estimates_shape


def with_choices_made(spec: ModelSpec, model: Model | None) -> ModelSpec:
    """The options for refits: the default solver, and whatever `model` chose as given."""
    spec = replace(spec, nested=False, solver="auto", learning_rate=None, max_iter=None)
    if model is None:
        return spec
    shape: dict[str, Any] = {str(spec.reading_family.shape_name): model.shape} if spec.estimates_shape else {}
    relax = model.blend if model.blend < 1 else None
    return replace(
        spec, lam=model.lam, budget=None, degree=model.degree, l1_ratio=model.l1_ratio, relax=relax, **shape
    )
