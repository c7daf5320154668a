"""`select_features`: keep some columns, and refit them without a penalty."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.analysis.inference.subjects import cluster_codes
from shrinkage.analysis.refit import ridge_on
from shrinkage.analysis.subsets.candidates import Candidates, Columns
from shrinkage.analysis.subsets.discoveries import q_values
from shrinkage.analysis.subsets.result import Selection
from shrinkage.analysis.subsets.search import Search, Sizes, is_plain_least_squares
from shrinkage.analysis.subsets.stability import PAIRS_OF_HALVES, selection_frequencies
from shrinkage.api.building import build_model
from shrinkage.api.choice import Choice
from shrinkage.api.finishing import finished
from shrinkage.api.memory_engine import InMemoryEngine, prepare
from shrinkage.arrays import Array
from shrinkage.checks import is_number, one_of
from shrinkage.errors import InputError
from shrinkage.model.model import Model
from shrinkage.path.classic import Solved
from shrinkage.path.collect import collect
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.selection.folds import Fold
from shrinkage.spec.model_spec import LOGISTIC, ModelSpec
from shrinkage.targets.observations import ColumnNames, Observations, target_columns
from shrinkage.targets.sources import likely_family

METHODS = ("forward", "backward", "best", "lasso", "stability")
# Beyond these numbers of columns, a search on weak signals runs for many minutes.
_MOST_FOR_LEAST_SQUARES = {"best": 40, "backward": 2000}
_MOST_BY_NEWTON = {"best": 15, "backward": 200}
# Scores closer than this share are a tie, which the smaller subset wins.
_TIE = 1e-10


def select_features(
    X: Any,
    y: Any,
    method: str = "forward",
    criterion: str = "cv",
    *,
    fdr: float | None = None,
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
    exposure: Any = None,
    trials: Any = None,
    strata: Any = None,
    penalty_factor: Sequence[float] | Mapping[Any, float] | Array | None = None,
    lower: Any = None,
    upper: Any = None,
    feature_groups: Any = None,
    adaptive: bool = False,
    power: float = 1.5,
    dispersion: float | None = None,
    huber_threshold: float | None = None,
    ties: str = "efron",
    event: Any = None,
    class_weight: Mapping[Any, float] | str | None = None,
    fit_intercept: bool = True,
    categorical: Sequence[str] | None = None,
    log_target: bool = False,
    decimal: str | None = None,
    day_first: bool | None = None,
    missing: Sequence[Any] | Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Selection:
    """Choose a subset of the columns. Arguments that are not listed are those of `cv_path`.

    Args:
        method: "forward", "backward", "best" (exact), "lasso" (the subsets on its path), or
            "stability" (the columns that the lasso picks in most halves of the rows).
        criterion: What chooses the size: "cv", "aic" or "bic".
        fdr: In place of a method and a criterion: keep the columns that have an effect of their own, so
            that on average at most this share of those kept have none. `groups` are then clusters.
        family: Any family. None takes "cox" with `strata`, "poisson" with `exposure`, "logistic" with
            `trials` or for text, booleans or two distinct values, and otherwise "gaussian".
        n_features: Keep exactly this many columns, the forced ones included.
        max_features: Try every size up to this one, and none beyond.
        force_in: Names or positions of columns that every subset has.
        force_out: Those that none has.
        threshold: For "stability", the share of halves in which a column must be picked.
        penalty_factor: 0 forces a column in and `inf` out. Other values weight the lasso's penalty.
        lower: Bounds that every subset's fit obeys, with `upper`.
        feature_groups: Columns that go in or out together. A group counts as one towards a size.
        adaptive: For "lasso" and "stability", whether to use the adaptive lasso.
        huber_threshold: The Huber family's `threshold`.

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
    if adaptive and method not in ("lasso", "stability"):
        raise InputError(
            f"adaptive=True weights the lasso's penalty, and method={method!r} has none. "
            "Use method='lasso' or 'stability', or leave it out."
        )
    if fdr is not None:
        sized = {"n_features": n_features, "max_features": max_features, "lower": lower, "upper": upper}
        others = {"method": method != "forward", "criterion": criterion != "cv"}
        _check_fdr(fdr, others | {name: value is not None for name, value in sized.items()})
    given = Observations(X, y, sample_weight, offset, groups, trials, strata, exposure, stream=False)
    family = family or ("gaussian" if log_target else _likely_family(given, decimal))
    # lam=0 leaves out each category's reference level, so that its group has full rank.
    spec = ModelSpec.pick(locals() | {"lam": 0.0, "max_features": None, "threshold": huber_threshold})
    with threads.budget(n_jobs):
        engine = prepare(given, spec)
        columns = Columns(engine, penalty_factor, force_in, force_out)
        engine = replace(engine, data=replace(engine.data, factors=columns.factors))
        if fdr is None:
            sizes = (
                columns.to_choose("n_features", n_features),
                columns.to_choose("max_features", max_features),
            )
            chosen, evidence = _by_search(engine, columns, method, criterion, threshold, *sizes)
        else:
            chosen, evidence = _by_tests(engine, columns, fdr)
        model = _refit(engine, columns.candidates.with_forced(chosen))
    if engine.data.bounds is not None and n_features is None:
        # A column that a bound keeps at zero is unused.
        used, kept = np.abs(model.coef).sum(0), engine.data.kept
        chosen = chosen[columns.candidates.sums(used if kept is None else used[kept])[chosen] > 0]
    return Selection(
        support=np.isin(np.arange(len(columns.names)), columns.positions(chosen)),
        names=columns.names,
        model=model,
        **evidence,
    )


def _check_fdr(fdr: Any, others: dict[str, bool]) -> None:
    if not (is_number(fdr) and 0 < fdr < 1):
        raise InputError(f"fdr is {fdr!r}. Give a share between 0 and 1, such as 0.1.")
    if name := next((name for name, is_given in others.items() if is_given), None):
        raise InputError(f"fdr chooses the columns and their number by tests, without {name}. Leave one out.")


def _by_tests(engine: InMemoryEngine, columns: Columns, fdr: float) -> tuple[Array, dict[str, Any]]:
    """The chosen candidates, and the fields of `Selection` that give the evidence."""
    found = q_values(engine.data, columns.candidates, cluster_codes(engine))
    by_column = columns.spread(found, np.nan, left_out=np.nan)
    evidence = {"method": "fdr", "criterion": "q-value", "fdr": float(fdr), "q_values": by_column}
    return np.flatnonzero(found <= fdr), evidence


def _by_search(
    engine: InMemoryEngine,
    columns: Columns,
    method: str,
    criterion: str,
    threshold: float,
    exact: int | None,
    most: int | None,
) -> tuple[Array, dict[str, Any]]:
    """The same for a search, which keeps `exact` candidates, or at `most` that many."""
    _check_limits(method, engine, columns.candidates)
    folds = engine.folds() if criterion == "cv" else None
    search = Search(engine.data, columns.candidates, "lasso" if method == "stability" else method, folds)
    found = search.sizes(criterion, most if exact is None else exact)
    size = _best_size(found) if exact is None else exact
    if size >= len(found.fits):
        raise InputError(
            f"n_features is {size + columns.forced_count}, but the lasso never uses more than "
            f"{len(found.fits) - 1 + len(columns.forced):,} columns here. "
            "Ask for fewer, or use method='forward'."
        )
    chosen, frequencies = np.array(found.fits[size].groups, np.intp), None
    if method == "stability":
        shares = np.zeros(len(columns.candidates))
        # All the halves share one sample's luck, so the luckiest column of pure noise can look stable.
        if found.has_signal or exact:
            shares = selection_frequencies(search, _halves(engine), size, threshold)
        order = np.argsort(-shares, kind="stable")
        chosen = order[shares[order] >= threshold][:most] if exact is None else order[:exact]
        frequencies = columns.spread(shares, forced=1.0)
    subsets = tuple(columns.positions(fit.groups) for fit in found.fits)
    return chosen, {
        "method": method,
        "criterion": criterion,
        "sizes": np.array([len(subset) for subset in subsets]),
        "subsets": subsets,
        "scores": found.scores,
        "score_se": found.se,
        "training_error": found.training_error,
        "frequencies": frequencies,
    }


def _best_size(found: Sizes) -> int:
    scores = found.scores[: found.informed]
    least = scores.min()
    return int(np.argmax(scores <= least + _TIE * abs(least)))


def _halves(engine: InMemoryEngine) -> list[Fold]:
    """Complementary halves of the rows, which keep groups together and classes in proportion."""
    seeds = engine.spec.generator().integers(2**31, size=PAIRS_OF_HALVES)
    return [half for seed in seeds for half in engine.folds(replace(engine.spec, cv=2, random_state=seed))]


def _likely_family(given: Observations, decimal: str | None) -> str:
    for role, family in {"strata": "cox", "exposure": "poisson", "trials": LOGISTIC}.items():
        if role in given.roles:
            return family
    given = given.with_target_names()
    several = isinstance(given.y, ColumnNames) and len(given.y) > 1
    return "gaussian" if several or target_columns(given.y) else likely_family(given, decimal)


def _check_limits(method: str, engine: InMemoryEngine, candidates: Candidates) -> None:
    data = engine.data
    limits = _MOST_FOR_LEAST_SQUARES if is_plain_least_squares(data) else _MOST_BY_NEWTON
    if method not in limits:
        return
    size, rows = len(candidates.columns) + len(candidates.forced), len(data.everything.rows)
    model = f"the {data.family.name} family" if data.bounds is None else "a fit with bounds"
    remedy = "Use method='forward' or 'lasso', or leave some out with force_out."
    for count, most, what in (
        (len(candidates), limits[method], "columns"),
        (size, limits["backward"], "features"),
    ):
        if count > most:
            raise InputError(
                f"method={method!r} takes at most {most:,} {what} for {model}, "
                f"and there are {count:,}. {remedy}"
            )
    if size + data.fit_intercept >= rows:
        raise InputError(
            f"method={method!r} starts from the fit with all {size:,} features, which needs more rows than "
            f"{rows:,}. {remedy}"
        )


def _refit(engine: InMemoryEngine, columns: Array) -> Model:
    """Refits these columns without a penalty. Separated classes have no such fit, and get a ridge."""
    data = ridge_on(engine.data, np.sort(columns))

    def at(lam: float) -> Solved:
        solver = InMemorySolver.on_all_rows(data)
        return Solved.directly(solver, next(solver.solve(np.array([lam]), 0.0)))

    solved = None
    with suppress(InputError):
        solved = at(0.0)
    if solved is None or not (data.family.free_scale or solved.solution.gaps[0] <= engine.spec.tol):
        solved = at(1 / len(data.everything.rows))
    point = finished(collect(solved.solver, [solved.solution], 1), engine)
    # Errors from the refit would ignore the search.
    return build_model(Choice(engine, float(point.lams[0])), solved, point, with_errors=False)
