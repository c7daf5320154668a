"""What a diagnosis finds: frozen records of plain values. Errors are those of cross-validation."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from shrinkage.arrays import Array

Verdict: TypeAlias = Literal["underfit", "good", "overfit", "no signal"]
Action: TypeAlias = Literal["raise lam", "lower lam", "higher degree", "fewer features", "more rows"]


@dataclass(frozen=True)
class Remedy:
    """A change that was tried, and what it did to the held-out error.

    Attributes:
        action: The kind of change.
        gain: The share of the error that it removed. A change of degree or features is measured from
            the best `lam`, and "more rows" is what the last doubling of the rows gave.
        se: The standard error of `gain`, from the rows' paired errors.
        lam: The value to use, for a change of `lam`.
        degree: The degree to use, for a change of degree. Without one, "fewer features" is the lasso.
        terms: The terms that the model misses, the clearest first.
        splines: Columns that are curved, but have values so extreme that their powers would run away
            there. A spline does not. Those powers are left out of `terms`.
    """

    action: Action
    gain: float
    se: float
    lam: float | None = None
    degree: int | None = None
    terms: tuple[str, ...] = ()
    splines: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Curve:
    """The training error, and held-out error with its standard error, at each value of `x`."""

    x: Array
    training: Array
    held_out: Array
    se: Array


@dataclass(frozen=True, repr=False, eq=False)
class Findings:
    """The verdict on a model, and its evidence.

    Attributes:
        verdict: "underfit" or "overfit" if a more flexible or a simpler model is clearly better. Else it
            is "good", or "no signal" if the model is not clearly better than one with no features.
        remedy: The change that decided the verdict; None if there is none.
        remedies: Every change that lowered the held-out error, the largest gain first.
        lam: The model's `lam`.
        degree: The model's degree.
        error_name: What the errors are.
        training_error: The error on the rows that were fitted.
        held_out_error: The error by cross-validation.
        held_out_se: Its standard error.
        null_error: The intercept-only model's held-out error.
        variance: The part of the error that comes from which rows were drawn, by the bootstrap.
        validation_curve: The errors against `lam`, largest first.
        learning_curve: The errors against the number of training rows, at the model's `lam`.
        probed_degree: The highest degree among the terms that were searched.
    """

    verdict: Verdict
    remedy: Remedy | None
    remedies: tuple[Remedy, ...]
    lam: float
    degree: int
    error_name: str
    training_error: float
    held_out_error: float
    held_out_se: float
    null_error: float
    variance: float
    validation_curve: Curve
    learning_curve: Curve
    probed_degree: int
