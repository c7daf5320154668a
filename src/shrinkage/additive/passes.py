"""What placed rows add to a fit's sums. The sums of different rows add up, whatever their weights' scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from shrinkage.additive.design import PlacedRows, Placer
from shrinkage.additive.population import Batch, Passes
from shrinkage.arrays import Array
from shrinkage.families import Family
from shrinkage.problem.certificate import intercept_sums, solve_semidefinite
from shrinkage.problem.loss import Loss

Sums = TypeVar("Sums", bound=tuple[Array, ...])


@dataclass(frozen=True)
class Point:
    """A model as its (outputs, points) tables and its intercepts, with those of the null model."""

    tables: Array
    intercepts: Array
    null: Array


class Derivatives(NamedTuple):
    """The loss, and minus its gradient in the tables and in the intercepts. Likewise for the null model.

    Attributes:
        masses: The curvature at each point, if it was asked for.
        hessian: In the intercepts, as the certificate wants it.
    """

    weight: Array
    value: Array
    histograms: Array
    masses: Array
    gradient: Array
    hessian: Array
    null_value: Array
    null_gradient: Array
    null_hessian: Array


def derivatives(point: Point, with_masses: bool, rows: PlacedRows, loss: Loss) -> Derivatives:
    eta = rows.read(point.tables, point.intercepts)[None]
    found = loss.evaluate(eta.copy())
    return Derivatives(
        loss.weights.sum(),
        found.value,
        rows.histograms(found.residual[0]),
        rows.histograms(found.curvature.diagonal.sum(1)) if with_masses else np.zeros(0),
        *intercept_sums(loss.for_certificate(eta))[1:],
        *intercept_sums(loss.at_constant(point.null)),
    )


def intercept_step(gradient: Array, hessian: Array) -> Array:
    """Newton's, from what `intercept_sums` gives."""
    return solve_semidefinite(np.diag(hessian[0]) if hessian.ndim == 2 else hessian[0], gradient[0])


class Closing(NamedTuple):
    """What the last pass finds.

    Attributes:
        dual: The loss's dual value at u, the residual less a step in the intercepts.
        histograms: Of w·u.
        shares: The weight at each point.
        counts: The rows at each point.
        errors: The model's and the null model's, as the user's family measures them.
    """

    weight: Array
    value: Array
    dual: Array
    histograms: Array
    shares: Array
    counts: Array
    errors: Array


def closing(
    point: Point,
    step: Array | None,
    family: Family,
    rows: PlacedRows,
    loss: Loss,
    counts: Array | float = 1.0,
) -> Closing:
    """`family` is the user's, which is not the loss's where least squares got a log link."""
    eta = rows.read(point.tables, point.intercepts)
    is_logged, measure = loss.family.name != family.name, replace(loss, family=family, saturated=0.0)
    errors = [
        measure.evaluate((loss.family.mean(own) if is_logged else own.copy())[None], False).value[0]
        for own in (eta, np.broadcast_to(point.null[:, None], eta.shape))
    ]
    found = loss.for_certificate(eta[None])
    if step is not None:
        loss.remove(found, np.repeat(step[None, :, None], eta.shape[1], 2))
    shares, at_points = rows.histograms(np.array([loss.weights, counts * np.ones(eta.shape[1])]))
    return Closing(
        loss.weights.sum(),
        found.value,
        loss.dual(found, np.ones(1), np.zeros(1)),
        rows.histograms(found.residual[0]),
        shares,
        at_points,
        family.error_scale * np.array(errors),
    )


def mean_over(
    passes: Passes[Batch], placer: Placer, family: Family, function: Callable[[PlacedRows, Loss], Sums]
) -> Sums:
    """The function's sums over all the rows, divided by their weight, which itself is left as it is."""
    total: Any = passes.run(partial(_of_batch, placer, family, function), _added)
    return total._make([total.weight, *(own / total.weight for own in total[1:])])


def _of_batch(
    placer: Placer, family: Family, function: Callable[[PlacedRows, Loss], Sums], batch: Batch
) -> Sums:
    loss = Loss(family, batch.y, batch.weights, batch.offset, family.saturated(batch.y, batch.weights))
    return function(placer(batch.columns, len(batch.weights)), loss)


def _added(first: Any, second: Any) -> Any:
    return first._make(map(np.add, first, second))
