"""What pictures are drawn from, whichever of an estimator, a model or a result was given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES
from shrinkage.plot.terms import output_labels
from shrinkage.results import CrossValidation, Path
from shrinkage.text import printable

LABEL_LENGTH = 32  # A longer name would crowd out the picture.


@dataclass(frozen=True)
class Evidence:
    """`index` is the position on the path of the `lam` to show; None for a bare path."""

    path: Path
    cv: CrossValidation | None
    index: int | None
    target: str = "target"
    baseline: str = "intercept only"
    targets: tuple[str, ...] = ()

    @classmethod
    def of(cls, source: Any, lam: float | None = None) -> "Evidence":
        """At the value on the path nearest to `lam`; by default the model's own, or `lam_min`."""
        if lam is not None and not (isinstance(lam, int | float | np.number) and 0 <= lam < np.inf):
            raise InputError(f"lam is {lam!r}. Give a finite number that is not negative.")
        if isinstance(source, Path):
            return cls(source, None, None if lam is None else _nearest(source, lam))
        if isinstance(source, CrossValidation):
            return cls(source.path, source, source.index_min if lam is None else _nearest(source.path, lam))
        model = model_of(source, ", or the result of fit_path or cv_path")
        if model.is_additive:
            raise InputError("An additive model has no path over lam. Use sh.plot.effect(model, term).")
        if model.path is None:
            raise InputError(
                "A model file holds no path or held-out predictions. Plot the model when you fit it."
            )
        return cls(
            model.path,
            model.cv,
            _nearest(model.path, model.lam if lam is None else lam),
            target_label(model),
            "intercept only" if has_intercept(model) else "no features",
            model.targets,
        )

    @property
    def labels(self) -> Array | Sequence[str]:
        return output_labels(self.path.classes, self.targets, self.path.intercepts[0].size)

    def validated(self) -> tuple[CrossValidation, int]:
        """The cross-validation, and the position to show."""
        if self.cv is None or self.index is None:
            raise InputError("This picture needs cross-validation. Fit with lam='cv', or use cv_path.")
        return self.cv, self.index


def target_label(model: Any) -> str:
    target = "target" if model.target is None else printable(model.target, LABEL_LENGTH)
    return f"log of {target}" if model.log_target else target


def has_intercept(model: Any) -> bool:
    """Cox's baseline hazard takes the intercept's place."""
    return model.fit_intercept and FAMILIES[model.family].rowwise


def compares_with_training(family: str, error_name: str) -> bool:
    """Whether a held-out error is on the training error's scale. Cox's has larger risk sets."""
    return FAMILIES[family].rowwise and error_name == FAMILIES[family].error_name


def model_of(source: Any, alternatives: str = "") -> Any:
    """The `Model` of a fitted estimator, or the model itself."""
    model = getattr(source, "model_", source)
    if hasattr(model, "held_out_error") and hasattr(model, "coef"):
        return model
    if hasattr(source, "fit") and hasattr(source, "lam"):
        raise InputError(f"This {type(source).__name__} is not fitted yet. Call fit first.")
    raise InputError(
        f"A {type(source).__name__} cannot be plotted. Pass a fitted shrinkage estimator{alternatives}."
    )


def _nearest(path: Path, lam: float) -> int:
    tiny = np.finfo(float).tiny
    return int(np.argmin(np.abs(np.log(path.lams + tiny) - np.log(float(lam) + tiny))))
