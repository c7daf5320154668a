"""One whole additive fit on some training rows. Nothing in it sees any other row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shrinkage.additive import final, shapes
from shrinkage.additive.search import Pair, Search
from shrinkage.additive.sides import Sides
from shrinkage.additive.tables import Table, tables_of
from shrinkage.additive.variables import Source, Variable, strongest_sources, variables_of
from shrinkage.arrays import Array
from shrinkage.families import FAMILIES
from shrinkage.problem.data import Data, Sample
from shrinkage.terms.lookup import Part

# The variance of this family grows with its mean, yet it keeps the total of the fitted means.
MULTIPLICATIVE = FAMILIES["poisson"]
# A log link must leave less than this share of the error.
_CLEARLY_LESS = 0.99
# The two links hardly differ unless the target's deviation is this share of its mean.
_LEAST_VARIATION = 0.2
# Whole weights count cases if no more than this share of the rows have features of their own.
_AGGREGATED = 0.75
# A fit that is only scored stops within this share of the noise from its optimum.
_ROUGH = 1.0
_GAP_BELOW_TOL = 1e-3


@dataclass(frozen=True, eq=False)
class Job:
    """What all the fits of one model share.

    Attributes:
        pairs: The most surfaces, or the (column, part of a date) on both sides of each; None to choose.
        may_multiply: Whether a numeric target may get a log link.
        copies: For each row, a code that its copies share, if the data has copies.
        groups: A code for each row's group, if the user gave groups.
    """

    data: Data
    sources: list[Source]
    pairs: int | Sequence[tuple[tuple[int, Part | None], ...]] | None = None
    may_multiply: bool = False
    copies: Array | None = None
    groups: Array | None = None


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted additive model. `gap` is NaN unless it was certified."""

    tables: list[Table]
    intercepts: Array
    multiplicative: bool
    fused: bool
    freedom: float
    steps: int
    gap: float

    def eta(self, sources: list[Source], rows: Array) -> Array:
        """(outputs, rows) without any offset, on the scale of the job's own family."""
        used = {axis.column for table in self.tables for axis in table.lookup.axes}
        columns = {source.column: source.values[rows] for source in sources if source.column in used}
        eta = np.repeat(self.intercepts[:, None], len(rows), 1)
        for table in self.tables:
            eta += table.lookup.effect(columns, table.values)
        return MULTIPLICATIVE.mean(eta) if self.multiplicative else eta


def fit_additive(job: Job, sample: Sample, tol: float | None = None) -> Fit:
    """Chooses the terms and fits them. With a `tol`, the fit is solved well past it, and certified."""
    sample, counts = _without_copies(job, sample)
    search = _with_curves(job, sample)
    shapes.choose_bands(search)
    own = search.variables
    pairs = _listed_pairs(job.pairs, own) if isinstance(job.pairs, Sequence) else job.pairs
    search.fit_surfaces(pairs, [variable for variable in own if not variable.source.direction])
    search.prune(keep_surfaces=isinstance(pairs, Sequence))

    state, loss = search.state, search.state.loss
    bounded, slopes = shapes.constrain(state)
    null_loss = float(loss.at_constant(loss.null_intercepts()).value[0])
    goal = _ROUGH * state.noise if tol is None else _GAP_BELOW_TOL * tol * (null_loss or 1.0)
    steps = final.converge(state, bounded, slopes, goal)
    gap = np.nan if tol is None else final.gap_of(state, bounded, slopes, null_loss)
    multiplicative, freedom = state.family is not job.data.family, state.outputs * float(state.freedom.sum())
    return Fit(*tables_of(state, counts), multiplicative, bool(slopes.any()), freedom, steps, gap)


def _without_copies(job: Job, sample: Sample) -> tuple[Sample, Array]:
    """Copies as one row with their total weight, since they are no new evidence; and each row's count."""
    if job.copies is None:
        return sample, np.ones(len(sample.rows))
    _, first, at = np.unique(job.copies[sample.rows], return_index=True, return_inverse=True)
    order = np.argsort(first)
    return Sample(sample.rows[first[order]], np.bincount(at, sample.weights)[order]), np.bincount(at)[order]


def _with_curves(job: Job, sample: Sample) -> Search:
    """The search once each column has its curve, under the better link."""
    rows, weights = sample.rows, sample.weights
    loss = job.data.loss(rows, weights)
    loss = replace(loss, saturated=loss.family.saturated(loss.y, weights))
    sources = strongest_sources(job.sources, rows, loss.at_constant(loss.null_intercepts()).residual[0])
    variables = [variable for source in sources for variable in variables_of(source, rows, weights)]
    sides = Sides(weights, 3 * len(variables) + 16, None if job.groups is None else job.groups[rows])
    search = Search(loss, variables, sides, _cases(job, sample))
    search.fit_curves()
    mean = float(loss.y[0] @ weights)
    if not (job.may_multiply and (loss.y[0] - mean) ** 2 @ weights > (_LEAST_VARIATION * mean) ** 2):
        return search
    other = Search(replace(loss, family=MULTIPLICATIVE), variables, sides)
    other.fit_curves()
    return other if _expected_error(other) < _CLEARLY_LESS * _expected_error(search) else search


def _expected_error(search: Search) -> float:
    """The error to expect on new rows, by generalised cross-validation.

    It is that of y's root, which is midway between the scales that suit the two links.
    """
    state, weights = search.state, search.state.loss.weights
    y, means = state.loss.y[0], state.family.mean(state.eta[0])
    roots = np.sqrt(y) - np.sqrt(np.maximum(means, 0))
    return float(roots**2 @ weights / max(1 - state.freedom.sum() * (weights @ weights), 0.01) ** 2)


def _cases(job: Job, sample: Sample) -> float | None:
    """The total weight, for a table of counts: whole weights, on rows that differ only in their class."""
    weights = job.data.weights[sample.rows]
    if not job.data.family.has_classes or (weights % 1).any() or (weights == 1).all():
        return None
    key: Array = np.zeros(len(weights), np.intp)
    for source in job.sources:
        codes = np.unique(source.values[sample.rows], return_inverse=True)[1]
        distinct, key = np.unique(key * len(key) + codes, return_inverse=True)
        if len(distinct) > _AGGREGATED * len(key):
            return None
    return float(weights.sum())


def _listed_pairs(
    listed: Sequence[tuple[tuple[int, Part | None], ...]], variables: list[Variable]
) -> list[Pair]:
    """The pairs whose two sides both vary in these rows."""
    known = {(variable.source.column, variable.part): variable for variable in variables}
    return [(known[first], known[second]) for first, second in listed if first in known and second in known]
