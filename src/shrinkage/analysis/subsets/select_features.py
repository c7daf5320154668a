"""`select_features`: keep some columns, and refit them without a penalty."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.analysis.subsets.columns import Columns
from shrinkage.analysis.subsets.fits import Candidates
from shrinkage.analysis.subsets.result import Selection
from shrinkage.analysis.subsets.search import Search
from shrinkage.api.finishing import finished
from shrinkage.api.memory_engine import InMemoryEngine, prepare
from shrinkage.arrays import Array
from shrinkage.checks import is_number, one_of
from shrinkage.design.rules import ColumnRules
from shrinkage.errors import InputError
from shrinkage.path.collect import collect
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.route import choose_route
from shrinkage.problem.limits import BASIC, require_plain
from shrinkage.results import Path
from shrinkage.spec.model_spec import LOGISTIC, ModelSpec
from shrinkage.targets.classes import looks_like_classes
from shrinkage.targets.observations import Observations, name_of

METHODS = ("forward", "backward", "best", "lasso", "stability")
# For (least squares, other families): beyond these, a search on weak signals runs for many minutes.
_MOST = {"best": (40, 15), "backward": (2000, 200)}
# Meinshausen and Bühlmann found the result insensitive above some tens of subsamples.
_PAIRS_OF_HALVES = 25
# Scores closer than this share are a tie, which the smaller subset wins.
_TIE = 1e-10


def select_features(
    X: Any,
    y: Any,
    method: str = "forward",
    criterion: str = "cv",
    *,
    family: str | None = None,
    n_features: int | None = None,
    max_features: int | None = None,
    force_in: Any = (),
    force_out: Any = (),
    threshold: float = 0.6,
    cv: Any = 10,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    penalty_factor: Sequence[float] | Mapping[Any, float] | Array | None = None,
    fit_intercept: bool = True,
    categorical: Sequence[str] | None = None,
    log_target: bool = False,
    decimal: str | None = None,
    day_first: bool | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Selection:
    """Choose a subset of the columns. Arguments that are not listed are those of `cv_path`.

    Args:
        method: "forward", "backward", "best" (exact), "lasso" (the subsets on its path), or
            "stability" (the columns that the lasso picks in most halves of the rows).
        criterion: What chooses the size: "cv", "aic" or "bic".
        family: "gaussian" or "logistic". None takes logistic for text, booleans or two distinct values.
        n_features: Keep exactly this many columns, the forced ones included.
        max_features: Try every size up to this one, and none beyond.
        force_in: Names or positions of columns that every subset has.
        force_out: Those that none has.
        threshold: For "stability", the share of halves in which a column must be picked.
        penalty_factor: 0 forces a column in and `inf` out. Other values weight the lasso's penalty.

    Examples:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(200, 10))
        >>> select_features(X, X[:, 1] - X[:, 4] + rng.normal(size=200), "best", n_features=2).selected
        ('x1', 'x4')
    """
    one_of("method", method, METHODS)
    one_of("criterion", criterion, ("cv", "aic", "bic"))
    if not (is_number(threshold) and 0 < threshold <= 1):
        raise InputError(f"threshold is {threshold!r}. Give a share above 0 and up to 1, such as 0.6.")
    family = family or ("gaussian" if log_target or y is None else _likely_family(y, decimal))
    # lam=0 leaves out each category's reference level, so that its group has full rank.
    options = ModelSpec.pick(locals() | {"lam": 0.0, "max_features": None})
    with threads.budget(n_jobs):
        prepared = prepare(Observations(X, y, sample_weight, offset, groups), options)
        require_plain(prepared.data, BASIC, "select_features", "Use a lasso fit with max_features.")
        columns = Columns(prepared, penalty_factor, force_in, force_out)
        prepared = replace(prepared, data=replace(prepared.data, factors=columns.factors))
        exact, most = columns.room("n_features", n_features), columns.room("max_features", max_features)
        _check_limits(method, prepared, columns.candidates)
        folds = prepared.folds(options) if criterion == "cv" else None
        search = Search(
            prepared.data, columns.candidates, "lasso" if method == "stability" else method, folds
        )
        found = search.sizes(criterion, most if exact is None else exact)
        least = found.scores.min()
        size = int(np.argmax(found.scores <= least + _TIE * abs(least))) if exact is None else exact
        if size >= len(found.fits):
            raise InputError(
                f"n_features is {n_features}, but the lasso never uses more than "
                f"{len(found.fits) - 1 + len(columns.forced):,} columns here. "
                "Ask for fewer, or use method='forward'."
            )
        chosen, frequencies = np.array(found.fits[size].groups, np.intp), None
        if method == "stability":
            seeds = options.generator().integers(2**31, size=_PAIRS_OF_HALVES)
            pairs = [prepared.folds(replace(options, cv=2, random_state=seed)) or [] for seed in seeds]
            shares = search.frequencies([half for pair in pairs for half in pair], size)
            chosen = (
                np.flatnonzero(shares >= threshold)
                if exact is None
                else np.argsort(-shares, kind="stable")[:size]
            )
            frequencies = np.zeros(len(columns.names))
            frequencies[columns.forced], frequencies[columns.open] = 1, shares
        refit = _refit(prepared, columns.candidates.with_forced(chosen), options.tol)
    subsets = tuple(columns.positions(fit.groups) for fit in found.fits)
    coef = refit.coef(0)
    return Selection(
        method=method,
        criterion=criterion,
        family=refit.family,
        support=np.isin(np.arange(len(columns.names)), columns.positions(chosen)),
        names=columns.names,
        sizes=np.array([len(subset) for subset in subsets]),
        subsets=subsets,
        scores=found.scores,
        score_se=found.se,
        training_error=found.training_error,
        frequencies=frequencies,
        feature_names=prepared.terms.names or columns.names,
        coef=coef[0] if len(coef) == 1 else coef,
        intercept=refit.intercepts[0],
        lam=float(refit.lams[0]),
        classes=prepared.response.labels,
    )


def _likely_family(y: Any, decimal: str | None) -> str:
    if not (isinstance(y, np.ndarray) and y.dtype.kind in "iuf"):
        from shrinkage.columns.target import read_target

        target = read_target(y, name_of(y) or "y", "auto", decimal)
        y = target.values[~target.missing]
    return LOGISTIC if looks_like_classes(y) else "gaussian"


def _check_limits(method: str, prepared: InMemoryEngine, candidates: Candidates) -> None:
    if method not in _MOST:
        return
    data, other = prepared.data, not prepared.data.family.quadratic
    size, rows = len(candidates.columns) + len(candidates.forced), len(data.everything.rows)
    remedy = "Use method='forward' or 'lasso', or leave some out with force_out."
    for count, most, what in (
        (len(candidates), _MOST[method][other], "columns"),
        (size, _MOST["backward"][other], "features"),
    ):
        if count > most:
            raise InputError(
                f"method={method!r} takes at most {most:,} {what} for the {data.family.name} family, "
                f"and there are {count:,}. {remedy}"
            )
    if size + data.fit_intercept >= rows:
        raise InputError(
            f"method={method!r} starts from the fit with all {size:,} features, which needs more rows than "
            f"{rows:,}. {remedy}"
        )


def _refit(prepared: InMemoryEngine, columns: Array, tol: float) -> Path:
    """Without a penalty. Separated classes have no such fit, and get a unit normal prior."""
    data, columns = prepared.data, np.sort(columns)
    factors = np.full(len(data.factors), np.inf)
    factors[columns] = 1
    if len(columns):
        kept = columns if data.kept is None else data.kept[columns]
        data, factors = replace(data, matrix=data.matrix.columns(columns), kept=kept), factors[columns]
    data = replace(data, factors=factors, l1_ratio=0.0, rules=ColumnRules())

    def at(lam: float) -> Path:
        training = InMemorySolver(data, lambda: data.everything, choose_route(data, 1))
        return finished(collect(training, training.solve(np.array([lam]), 0.0), 1), prepared)

    try:
        return at(0.0)
    except InputError:
        return at(1 / len(data.everything.rows))
