"""One whole additive fit on some training rows. Nothing in it sees any other row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shrinkage import threads
from shrinkage.additive import shapes
from shrinkage.additive.final import Final, finish
from shrinkage.additive.population import Population
from shrinkage.additive.search import Pair, Search
from shrinkage.additive.sides import Sides
from shrinkage.additive.state import State
from shrinkage.additive.tall import TallState
from shrinkage.additive.variables import Source, Variable, strongest_sources, variables_of
from shrinkage.arrays import Array
from shrinkage.families import FAMILIES
from shrinkage.problem.data import Data, Sample
from shrinkage.problem.loss import Loss
from shrinkage.terms.lookup import Part

# The variance of this family grows with its mean, yet it keeps the total of the fitted means.
MULTIPLICATIVE = FAMILIES["poisson"]
# A log link must leave less than this share of the error.
_CLEARLY_LESS = 0.99
# A link is given up after the first fit of the curves if it has this many times the other's error.
_FAR_BEHIND = 1.25
# A log link is refused if changing one column of a row can predict this many times the largest target.
# Tables that gain from the link reached 12, and those where it did harm over 30.
_RUNAWAY = 20.0
# The two links hardly differ unless the target's deviation is this share of its mean.
_LEAST_VARIATION = 0.2
# Whole weights count cases if no more than this share of the rows have features of their own.
_AGGREGATED = 0.75
# A fit reports its progress this many times: after the curves, the surfaces and the last solve.
STAGES = 3
# Rows that are predicted at a time.
_RUN = 1 << 14


@dataclass(frozen=True, eq=False)
class Job:
    """What all the fits of one model share.

    Attributes:
        pairs: The most surfaces, or the (column, part of a date) on both sides of each; None to choose.
        may_multiply: Whether a numeric target may get a log link.
        copies: For each row, a code that its copies share, if the data has copies.
        groups: A code for each row's group, if the user gave groups.
        stage_done: Is called after each stage of a fit.
    """

    data: Data
    sources: list[Source]
    pairs: int | Sequence[tuple[tuple[int, Part | None], ...]] | None = None
    may_multiply: bool = False
    copies: Array | None = None
    groups: Array | None = None
    stage_done: Callable[[], None] = lambda: None

    @property
    def categories(self) -> set[int]:
        return {source.column for source in self.sources if source.kind == "category"}


@dataclass(frozen=True, eq=False)
class Fit(Final):
    """A fitted additive model, and whether least squares got a log link."""

    multiplicative: bool

    def eta(self, sources: list[Source], rows: Array) -> Array:
        """(outputs, rows) without any offset, on the scale of the job's own family."""
        used = {axis.column for table in self.tables for axis in table.lookup.axes}
        eta = np.repeat(self.intercepts[:, None], len(rows), 1)

        def add(run: slice) -> None:
            columns = {source.column: source.values[rows[run]] for source in sources if source.column in used}
            for table in self.tables:
                eta[:, run] += table.lookup.effect(columns, table.values)

        threads.each(add, threads.slices(len(rows), _RUN))
        return MULTIPLICATIVE.mean(eta) if self.multiplicative else eta


def fit_additive(
    job: Job, sample: Sample, tol: float | None = None, population: Population | None = None
) -> Fit:
    """Chooses the terms and fits them. With a `tol`, the fit is solved well past it, and certified.

    If the sample was drawn from a `population`, the smoothness and the fit are for all of that.
    """
    drawn, (sample, counts) = sample, _without_copies(job, sample)
    search = _with_curves(job, sample, is_drawn=population is not None)
    listed = job.pairs if isinstance(job.pairs, Sequence) else ()
    shapes.choose_bands(search, {column for pair in listed for column, _ in pair})
    job.stage_done()
    own = search.variables
    pairs = _listed_pairs(job.pairs, own) if isinstance(job.pairs, Sequence) else job.pairs
    search.fit_surfaces(pairs, [variable for variable in own if not variable.source.direction])
    job.stage_done()
    if population:
        chances = population.chances[np.searchsorted(drawn.rows, sample.rows)]
        search.state = TallState(search.state, replace(population, chances=chances))
        search.state.settle()
    search.prune(keep_surfaces=isinstance(pairs, Sequence))
    final = finish(search.state, counts, job.data.family, tol)
    job.stage_done()
    return Fit(**vars(final), multiplicative=search.state.family is not job.data.family)


def _without_copies(job: Job, sample: Sample) -> tuple[Sample, Array]:
    """Copies as one row with their total weight, since they are no new evidence; and each row's count."""
    if job.copies is None:
        return sample, np.ones(len(sample.rows))
    _, first, at = np.unique(job.copies[sample.rows], return_index=True, return_inverse=True)
    order = np.argsort(first)
    return Sample(sample.rows[first[order]], np.bincount(at, sample.weights)[order]), np.bincount(at)[order]


def _with_curves(job: Job, sample: Sample, is_drawn: bool) -> Search:
    """The search once each column has its curve, under the better link."""
    rows, weights = sample.rows, sample.weights
    loss = job.data.loss(rows, weights)
    loss = replace(loss, saturated=loss.family.saturated(loss.y, weights))
    sources = strongest_sources(job.sources, rows, loss.at_constant(loss.null_intercepts()).residual[0])
    variables = [variable for source in sources for variable in variables_of(source, rows, weights)]
    sides = Sides(weights, 3 * len(variables) + 16, None if job.groups is None else job.groups[rows])
    plain = Search(loss, variables, sides, _cases_in_draw(loss) if is_drawn else _cases(job, sample))
    plain.start_curves()
    searches, mean = [plain], float(loss.y[0] @ weights)
    if job.may_multiply and (loss.y[0] - mean) ** 2 @ weights > (_LEAST_VARIATION * mean) ** 2:
        searches.append(Search(replace(loss, family=MULTIPLICATIVE), variables, sides))
        searches[1].start_curves(plain.state.blocks)
        searches = _within(searches, _FAR_BEHIND)
    for search in searches:
        search.refit_curves()
    best = _within(searches, 1.0)[0]
    if best is plain or not _can_run_away(best.state):
        return best
    if plain not in searches:
        plain.refit_curves()
    return plain


def _can_run_away(state: State) -> bool:
    """Whether a log link could predict far above any target, as where correlated columns' effects cancel."""
    limit, tables = np.log(_RUNAWAY * state.loss.y.max()), state.design.tables(state.theta)
    for term in range(len(state.blocks)):
        if state.eta.max() + np.ptp(tables[:, state.design.span(term)]) > limit:
            own = state.design.only(term).read(tables, np.zeros(1))
            if (state.eta - own).max() + own.max() > limit:
                return True
    return False


def _within(searches: list[Search], ratio: float) -> list[Search]:
    """Those whose expected error is at most this many times the least."""
    if len(searches) == 1:
        return searches
    errors = [_expected_error(searches[0]), _expected_error(searches[1]) / _CLEARLY_LESS]
    return [search for search, error in zip(searches, errors, strict=True) if not error > ratio * min(errors)]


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


def _cases_in_draw(loss: Loss) -> float:
    """The equally weighted rows that would tell as much. A rare class's rows tell more than they weigh."""
    null = loss.at_constant(loss.null_intercepts())
    return float(null.curvature_sum.sum() / ((null.residual**2).sum() or 1.0))


def _listed_pairs(
    listed: Sequence[tuple[tuple[int, Part | None], ...]], variables: list[Variable]
) -> list[Pair]:
    """The pairs whose two sides both vary in these rows."""
    known = {(variable.source.column, variable.part): variable for variable in variables}
    return [(known[first], known[second]) for first, second in listed if first in known and second in known]
