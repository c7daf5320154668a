"""The textbook cost function, for any optimiser."""

from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.errors import InputError
from shrinkage.penalties import Penalty
from shrinkage.problem.loss import Loss
from shrinkage.solvers.cost_function import penalised
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations
from shrinkage.targets.response import Response, TargetSummary, check_has_rows
from shrinkage.targets.rows import RowReader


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
    spec, X = ModelSpec(family=family, lam=lam, l1_ratio=l1_ratio), arrays.as_features(X)
    kind = spec.reading_family
    if not kind.rowwise or kind.shape_name:
        raise InputError(f"cost does not work with the {family} family. A fitted model has cost_history_.")
    rows = RowReader(kind).read(Observations(X, y, sample_weight))
    check_has_rows(int(np.count_nonzero(rows.weights)), 0, "y")
    if rows.classes and not kind.coupled and rows.classes.labels.tolist() in ([0], [1]):
        targets = rows.classes.labels[rows.y].astype(np.float64)  # A batch may lack one of the two classes.
    else:
        response = Response.learn(TargetSummary.of(rows), spec, "y") if rows.classes else Response(kind)
        kind, targets = response.family, response.encode(rows).y
    outputs, p = len(targets), X.shape[1]
    flat = arrays.as_numbers(theta, "theta")
    if flat.size != outputs * (p + 1):
        each = f", for each of {outputs:,} classes" if outputs > 1 else ""
        raise InputError(
            f"theta has {flat.size:,} values, but it needs the intercept and then {p:,} coefficients{each}. "
            "X takes no column of ones."
        )
    table = flat.astype(np.float64).reshape(outputs, p + 1)
    loss = Loss(kind, targets, rows.weights / rows.weights.sum(), None)
    with np.errstate(all="ignore"):  # An optimiser may try a wild step, and expects inf back.
        found = loss.evaluate(np.ascontiguousarray((X @ table[:, 1:].T + table[:, 0]).T)[None], False)
        descent = np.column_stack([found.residual[0].sum(1), found.residual[0] @ X])
        is_penalised = 1.0 * (np.arange(p + 1) > 0)
        penalty = Penalty(is_penalised * l1_ratio, is_penalised * (1 - l1_ratio), l1_ratio)
        value, gradient = penalised(found.value[0], descent, table, penalty, lam)
    if not np.isfinite(descent).all():
        arrays.as_matrix(X).check_finite()
    return value, (gradient + lam * penalty.l1 * np.sign(table)).reshape(flat.shape)
