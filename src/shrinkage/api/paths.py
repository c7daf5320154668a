"""The two functions: a path, and a cross-validated path."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.api.degrees import choose_degree, least_error
from shrinkage.api.inputs import Prepared, prepare
from shrinkage.api.scorers import read_scoring
from shrinkage.api.splits import make_folds
from shrinkage.arrays import Array
from shrinkage.errors import ConvergenceWarning, InputError
from shrinkage.io.large import is_streamed
from shrinkage.path.collect import collect
from shrinkage.path.grid import DEEP, LENGTH, SHALLOW, automatic_grid
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.limit import within_limit
from shrinkage.path.route import choose_route
from shrinkage.results import CrossValidation, Path
from shrinkage.selection.cross_validation import Plan, Validated, cross_validate
from shrinkage.spec.model_spec import BLENDS, ModelSpec
from shrinkage.targets.rows import Observations

# A deviance is a difference of large terms. Under this share of the null's it is rounding, even negative,
# and must not choose lam.
_LEAST_DEVIANCE = 1e-10
# Approximate leave-one-out holds the features in use fixed. Past this many for each row, its error was seen
# to fall below the noise itself, so each row is left out in earnest.
_CROWDED = 1 / 3


def fit_path(
    X: Any,
    y: Any,
    family: str = "gaussian",
    l1_ratio: float = 1.0,
    lams: Sequence[float] | Array | None = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    penalty_factor: Sequence[float] | Mapping[Any, float] | Array | None = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    categorical: Sequence[str] | None = None,
    missing: Sequence[Any] | None = None,
    degree: int = 1,
    interactions: Sequence[Any] | None = None,
    splines: Sequence[Any] | Mapping[Any, int] | None = None,
    power: float = 1.5,
    dispersion: float | None = None,
    threshold: float | None = None,
    ties: str = "efron",
    trials: Any = None,
    strata: Any = None,
    class_weight: Mapping[Any, float] | str | None = None,
    grouped: bool = False,
    lower: Any = None,
    upper: Any = None,
    feature_groups: Any = None,
    within_groups: float = 0.0,
    relax: bool | float = False,
    adaptive: bool = False,
    max_features: int | None = None,
    max_iter: int | None = None,
    tol: float = 1e-4,
    n_jobs: int | None = None,
    random_state: Any = 0,
    device: str = "cpu",
    force: tuple[str, ...] = (),
) -> Path:
    """Fit a model at each value of `lam`, and prove each by its duality gap.

    Args:
        X: An array, a SciPy sparse matrix, or a pandas, Polars or Arrow table. A Parquet or CSV
            file, a folder or glob of them, a LazyFrame, a large memory map, and Dask or CuPy data
            are read a block at a time.
        y: The target: numbers, or labels of any type for classes. With a table that is read in
            blocks, a column's name, as `sample_weight`, `offset`, `groups` and `cv` may be too.
        family: "gaussian", "binomial", "multinomial", "poisson", "negative_binomial", "gamma",
            "tweedie", "multigaussian" (y has a column for each target) or "cox" (y has the columns
            time and event, or start, stop and event).
        l1_ratio: 1 is the lasso, 0 is ridge, and between them is the elastic net.
        lams: The values, in any order; the path has them largest first. None makes a grid of 100.
        sample_weight: How many copies of each row there are.
        offset: A known part of each row's linear predictor.
        penalty_factor: A multiple of the penalty for each feature, or by column name. 0 leaves a
            feature free and `inf` drops it.
        standardize: Whether the penalty measures each coefficient in standard deviations of its
            column. Coefficients are always returned in the column's own units.
        fit_intercept: Whether there is an intercept. It is never penalised.
        categorical: Columns of a table whose numbers are codes for categories.
        degree: Adds every product of features up to this total degree.
        interactions: Chosen products, each as "a^2*b", ("a", "a", "b") or {"a": 2, "b": 1}.
        splines: Columns that get a natural cubic spline, or a mapping to the number of knots.
        power: For "tweedie", the power of the mean in the variance, from 1 to 2.
        dispersion: For "negative_binomial", α in the variance μ + α·μ². None estimates it. The path
            has the value used, as `dispersion`.
        ties: For "cox", "efron" or "breslow".
        trials: For "binomial", each row's number of trials; y is then the share of successes.
        strata: For "cox", a label for each row. Each stratum has a baseline hazard of its own.
        class_weight: A weight for each class by label, or "balanced" for equal totals.
        grouped: For "multinomial", whether a feature enters for all classes at once.
        lower: The least coefficient, at most 0: one number, one for each feature, or by column name.
        upper: The greatest, at least 0.
        feature_groups: Features that enter together: a label for each, a mapping from column to label
            or from label to columns, or "columns" for the features made from each column.
        relax: Refit the features in use with no penalty. A number is the penalised fit's share in a
            blend of the two; True is 0 here, and is chosen in `cv_path`.
        adaptive: Divide each feature's penalty by the size of its coefficient in a ridge fit.
        max_features: End the path before it uses more features than this.
        max_iter: A limit on the Newton steps at each value of `lam`.
        tol: The largest duality gap, as a share of the null model's loss.
        n_jobs: Threads to use. None takes as many as BLAS is allowed. Results do not depend on it.
        random_state: Seeds the folds in `cv_path`. A path alone has nothing random.
        device: "cuda" sums the blocks on a GPU, through CuPy.

    Examples:
        >>> import numpy as np, shrinkage as sh
        >>> X = np.array([[1.0], [2.0], [3.0]])
        >>> sh.fit_path(X, [2, 4, 6], lams=[10, 0]).coefs.round(6)
        array([[0.],
               [2.]])
    """
    options = ModelSpec.pick(locals())
    if options.degree == "cv":
        raise InputError("degree='cv' needs folds, which fit_path has not. Use cv_path, or give a number.")
    if len(options.l1_ratios) > 1:
        raise InputError("A list for l1_ratio needs folds, which fit_path has not. Use cv_path, or a number.")
    observations = Observations(X, y, sample_weight, offset, None, trials, strata)
    if is_streamed(X, device):
        from shrinkage.api import streamed

        return streamed.fit_path(observations, options)
    with threads.budget(n_jobs):
        prepared = prepare(observations, options)
        data, given = prepared.data, options.sorted_lams()
        route = choose_route(data, LENGTH if given is None else len(given))
        training = InMemorySolver(data, lambda: data.everything, route)
        tall = len(data.everything.rows) > data.matrix.shape[1]
        grid = automatic_grid(training, DEEP if tall else SHALLOW) if given is None else given
        if max_features is None:
            return finish(collect(training, training.solve(grid, tol), len(grid)), prepared, tol)
        segments = list(within_limit(training, grid, tol, max_features))
        return finish(collect(training, segments, sum(len(part.lams) for part in segments)), prepared, tol)


def cv_path(
    X: Any,
    y: Any,
    family: str = "gaussian",
    l1_ratio: float | Sequence[float] = 1.0,
    lams: Sequence[float] | Array | None = None,
    cv: Any = 10,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    penalty_factor: Sequence[float] | Mapping[Any, float] | Array | None = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    categorical: Sequence[str] | None = None,
    missing: Sequence[Any] | None = None,
    degree: int | str = 1,
    interactions: Sequence[Any] | None = None,
    splines: Sequence[Any] | Mapping[Any, int] | None = None,
    power: float = 1.5,
    dispersion: float | None = None,
    threshold: float | None = None,
    ties: str = "efron",
    trials: Any = None,
    strata: Any = None,
    class_weight: Mapping[Any, float] | str | None = None,
    grouped: bool = False,
    lower: Any = None,
    upper: Any = None,
    feature_groups: Any = None,
    within_groups: float = 0.0,
    relax: bool | float = False,
    adaptive: bool = False,
    max_features: int | None = None,
    scoring: Any = None,
    max_iter: int | None = None,
    keep_predictions: bool = False,
    tol: float = 1e-4,
    n_jobs: int | None = None,
    random_state: Any = 0,
    device: str = "cpu",
    force: tuple[str, ...] = (),
) -> CrossValidation:
    """Fit the path, and measure its held-out error. The other arguments are those of `fit_path`.

    Args:
        l1_ratio: A number, or a list to search on the same folds; `path.l1_ratio` is the best.
        lams: The values to try. None makes a grid, which stops once the error has clearly turned
            upward and grows while it is still falling.
        cv: A number of folds (shuffled, and stratified for classes), a scikit-learn splitter, a
            list of (train, test) indices, "time" for folds in row order, or "loo".
        groups: A label for each row. The rows of a group stay in one fold.
        degree: A number, or "cv" to choose it on the same folds. The result then has `degree`, and
            `degree_errors` for each one tried.
        scoring: "deviance" (the default), "mse", "mae", "auc", "accuracy", "concordance", or a
            scikit-learn scorer or its name.
        keep_predictions: Keep every row's held-out predictions, not only a sample of 5,000.

    Examples:
        >>> import numpy as np, shrinkage as sh
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(200, 10))
        >>> cv = sh.cv_path(X, X[:, 0] + rng.normal(size=200))
        >>> bool(cv.mean.min() < cv.null_mean and cv.lam_1se >= cv.lam_min)
        True
    """
    options = ModelSpec.pick(locals())
    observations = Observations(X, y, sample_weight, offset, groups, trials, strata)
    if is_streamed(X, device):
        from shrinkage.api import streamed

        return streamed.cv_path(observations, options)
    with threads.budget(n_jobs):
        return validate(prepare(observations, options), options).result


def validate(prepared: Prepared, options: ModelSpec) -> Validated:
    return validate_degrees(prepared, options)[1]


def validate_degrees(prepared: Prepared, options: ModelSpec) -> tuple[Prepared, Validated]:
    """The data at the degree and `l1_ratio` given or chosen, and its cross-validation."""
    scoring, lams = read_scoring(prepared, options), options.sorted_lams()
    plan = Plan(lams, options.tol, options.keep_predictions, options.progress, scoring, options.max_features)
    folds = make_folds(prepared, options, approximate=True)

    def at_ratio(ratio: float) -> tuple[Prepared, Validated]:
        # Ridge keeps every feature, so there is nothing to relax.
        blends = (1.0,) if ratio == 0 else BLENDS if options.relax is True else (options.blend,)
        own = replace(prepared, data=replace(prepared.data, l1_ratio=float(ratio), blends=blends))
        if options.degree == "cv":
            return choose_degree(own, options, lambda at: cross_validate(at.data, folds, plan))
        return own, cross_validate(own.data, folds, plan)

    best, validated = min(map(at_ratio, options.l1_ratios), key=lambda tried: least_error(tried[1].result))
    result, n = validated.result, len(prepared.data.everything.rows)
    used = result.path.coef(result.index_min).any(0).sum()
    if folds is None and best.data.l1_ratio and used > _CROWDED * n:
        return validate_degrees(prepared, replace(options, cv=n))
    prepared = replace(best, data=replace(best.data, blends=(result.path.blend,)))
    if prepared.data.family.non_negative and not scoring:
        result = replace(result, mean=np.maximum(result.mean, _LEAST_DEVIANCE * result.null_mean))
    path, held_out = finish(result.path, prepared, options.tol, result.fold_gaps), result.held_out
    if prepared.rows.offset is not None and prepared.data.family.quadratic:
        offset = prepared.rows.offset[held_out.rows].reshape(-1, *[1] * (held_out.y.ndim - 1))
        held_out = replace(held_out, y=held_out.y + offset, predictions=held_out.predictions + offset)
    held_out = replace(held_out, rows=prepared.rows.original(held_out.rows))
    return prepared, replace(validated, result=replace(result, path=path, held_out=held_out))


def finish(path: Path, prepared: Prepared, tol: float, fold_gaps: Array | float = 0.0) -> Path:
    """Adds the names, and says so if any gap is above `tol`."""
    gaps = np.maximum(path.gaps, fold_gaps)
    if not (gaps <= tol).all():
        worst = int(np.argmax(np.nan_to_num(gaps, nan=np.inf)))
        cause = (
            f"max_iter={prepared.data.max_rounds} may be too low: raise it, or leave it out."
            if prepared.data.max_rounds
            else "Rounding stopped further progress, as it does when tol or lam is tiny or columns are "
            "nearly dependent. Raise tol or lam."
        )
        warnings.warn(
            f"{np.sum(~(gaps <= tol))} of {len(gaps)} fits did not reach tol={tol:g}; the worst gap is "
            f"{gaps[worst]:.1e}, at lam={path.lams[worst]:.3g}. {cause}",
            ConvergenceWarning,
            stacklevel=3,
        )
    if path.family == "negative_binomial":
        from shrinkage.api.dispersion import DispersedPath

        path = DispersedPath(**vars(path), dispersion=prepared.data.family.shape)
    return replace(path, feature_names=prepared.feature_names, classes=prepared.classes)
