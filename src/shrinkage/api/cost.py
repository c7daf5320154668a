"""The textbook cost function, for any optimiser."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES
from shrinkage.penalties import Penalty
from shrinkage.problem.limits import ROWWISE
from shrinkage.problem.loss import Loss
from shrinkage.solvers.cost_function import penalised
from shrinkage.spec.model_spec import LOGISTIC, ModelSpec
from shrinkage.targets.response import checked_amounts
from shrinkage.targets.rows import Observations, read_rows


def cost(
    theta: Any,
    X: Any,
    y: Any,
    family: str = "gaussian",
    lam: float = 0.0,
    l1_ratio: float = 0.0,
    *,
    sample_weight: Any = None,
) -> tuple[float, Array]:
    """The mean loss plus the penalty at `theta`, and its gradient. Nothing is standardised.

    Args:
        theta: The intercept, then a coefficient for each column. For the multinomial family, one
            such row for each class, or those rows end to end.
        X: Numbers, dense or sparse, with no column of ones.
        y: The target. Classes are 0 and 1, or any labels, taken in sorted order.
        family: "gaussian", "binomial", "multinomial", "poisson" or "gamma".
        lam: The strength of the penalty. A textbook's λ/(2m)·Σθ² is `lam = λ/m`.
        l1_ratio: 0 is ridge and 1 the lasso, whose gradient counts as 0 at a coefficient of 0.
        sample_weight: How many copies of each row there are.

    Returns:
        The value, and the gradient in the shape of `theta`: what `scipy.optimize.minimize` takes
        with `jac=True`.

    Examples:
        >>> import shrinkage as sh
        >>> sh.cost([0, 1], [[1], [2]], [2, 4], lam=0.5)
        (1.5, array([-1.5, -2. ]))
    """
    if isinstance(lam, str):
        raise InputError(f"lam is {lam!r}, but a cost needs a number. Give one, such as a model's lam_.")
    ModelSpec(family=family, lam=lam, l1_ratio=l1_ratio)
    if family not in (*ROWWISE, LOGISTIC) or family in ("negative_binomial", "tweedie"):
        raise InputError(f"cost does not work with the {family} family. A fitted model has cost_history_.")
    X, labelled = arrays.as_features(X), family == LOGISTIC or FAMILIES[family].has_classes
    rows = read_rows(Observations(X, y, sample_weight), labelled)
    arrays.one_per_row(rows.y, "y", X.shape[0])
    if not labelled and FAMILIES[family].non_negative:
        rows = replace(rows, y=checked_amounts(Observations(X, y), rows, FAMILIES[family], "y"))
    targets = _one_hot(rows.y, family) if labelled else rows.y[None]
    outputs, p = len(targets), X.shape[1]
    flat = arrays.as_numbers(theta, "theta")
    if flat.size != outputs * (p + 1):
        each = f", for each of {outputs:,} classes" if outputs > 1 else ""
        raise InputError(
            f"theta has {flat.size:,} values, but it needs the intercept and then {p:,} coefficients{each}. "
            "X takes no column of ones."
        )
    table = flat.astype(np.float64).reshape(outputs, p + 1)
    kind = ("multinomial" if outputs > 1 else "binomial") if labelled else family
    loss = Loss(FAMILIES[kind], targets, rows.weights / rows.weights.sum(), None)
    with np.errstate(all="ignore"):  # An optimiser may try a wild step, and expects inf back.
        found = loss.evaluate(np.ascontiguousarray((X @ table[:, 1:].T + table[:, 0]).T)[None], False)
        pull = np.column_stack([found.residual[0].sum(1), found.residual[0] @ X])
        held = 1.0 * (np.arange(p + 1) > 0)
        penalty = Penalty(held * l1_ratio, held * (1 - l1_ratio), l1_ratio)
        value, gradient = penalised(found.value[0], pull, table, penalty, lam)
    if not np.isfinite(pull).all():
        arrays.as_matrix(X).check_finite()
    return value, (gradient + lam * penalty.l1 * np.sign(table)).reshape(flat.shape)


def _one_hot(labels: Array, family: str) -> Array:
    """A batch of 0s and 1s may lack one of the two."""
    if family != "multinomial" and labels.dtype.kind in "biuf" and ((labels == 0) | (labels == 1)).all():
        return labels[None].astype(np.float64)
    classes, codes = arrays.class_codes(labels, np.ones(len(labels), bool), "y")
    return arrays.class_targets(family, len(classes), codes, "y")[1]
