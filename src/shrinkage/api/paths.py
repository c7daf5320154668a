"""The two functions: a path, and a cross-validated path."""

from collections.abc import Mapping, Sequence
from typing import Any

from shrinkage import threads
from shrinkage.api.choice import validate
from shrinkage.api.engine_choice import engine_for
from shrinkage.api.finishing import finished
from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.path.collect import collect
from shrinkage.path.grid import DEEP, LENGTH, SHALLOW, automatic_grid
from shrinkage.path.limit import within_limit
from shrinkage.results import CrossValidation, Path
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations


def fit_path(
    X: Any,
    y: Any,
    family: str = "gaussian",
    l1_ratio: float = 1.0,
    lams: Sequence[float] | Array | None = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    exposure: Any = None,
    penalty_factor: Sequence[float] | Mapping[Any, float] | Array | None = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    categorical: Sequence[str] | None = None,
    missing: Sequence[Any] | Mapping[str, Any] | None = None,
    degree: int = 1,
    interactions: Sequence[Any] | None = None,
    splines: Sequence[Any] | Mapping[Any, int] | None = None,
    power: float = 1.5,
    dispersion: float | None = None,
    threshold: float | None = None,
    ties: str = "efron",
    event: Any = None,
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
        X: An array, a SciPy sparse matrix, a pandas, Polars or Arrow table, or a file, folder or glob.
            Large files, a LazyFrame, a large memory map, and Dask or CuPy data are read a block at a time.
        y: The target: numbers, or labels of any type for classes. With a table or a file it may be a
            column's name or a list of names, and so may each argument that has a value for each row.
        family: "gaussian", "huber", "binomial", "multinomial", "poisson", "negative_binomial", "gamma",
            "tweedie", "multigaussian" (y has a column for each target) or "cox" (y has the columns
            time and event, or start, stop and event).
        l1_ratio: 1 is the lasso, 0 is ridge, and between them is the elastic net.
        lams: The values, in any order; the path has them largest first. None makes a grid of 100.
        sample_weight: How many copies of each row there are.
        offset: A known part of each row's linear predictor.
        exposure: The time or size over which each count or amount built up.
        penalty_factor: A multiple of the penalty for each feature, or by column name. 0 leaves a
            feature free and `inf` drops it.
        standardize: Whether the penalty measures each coefficient in standard deviations of its
            column. Coefficients are always returned in the column's own units.
        fit_intercept: Whether there is an intercept. It is never penalised.
        categorical: Columns of a table whose numbers are codes for categories.
        missing: Values that mean missing in every column of a table, or a mapping from column to such.
        degree: Adds every product of features up to this total degree.
        interactions: Chosen products, each as "a^2*b", ("a", "a", "b") or {"a": 2, "b": 1}.
        splines: Columns that get a natural cubic spline, or a mapping to the number of knots.
        power: For "tweedie", the power of the mean in the variance, from 1 to 2.
        dispersion: For "negative_binomial", α in the variance μ + α·μ². None estimates it. The path
            has the value used, as `dispersion`.
        threshold: For "huber", the residual at which the loss turns from squared to absolute. None
            estimates it. The path has the value used, as `shape`.
        ties: For "cox", "efron" or "breslow".
        event: For "cox", the value that marks an event, unless the column is 0/1, true/false or 1/2.
        trials: For "binomial", each row's number of trials; y is then the share of successes, or
            their count if some value is above 1.
        strata: For "cox", a label for each row. Each stratum has a baseline hazard of its own.
        class_weight: A weight for each class by label, or "balanced" for equal totals.
        grouped: For "multinomial", whether a feature enters for all classes at once.
        lower: The least coefficient, at most 0: one number, one for each feature, or by column name.
        upper: The greatest, at least 0.
        feature_groups: Features that enter together: a label for each, a mapping from column to label
            or from label to columns, or "columns" for the features made from each column.
        within_groups: The share of a group penalty's L1 term that acts on single features.
        relax: Refit the features in use with no penalty. A number is the penalised fit's share in a
            blend of the two; True is 0 here, and is chosen in `cv_path`.
        adaptive: Divide each feature's penalty by the size of its coefficient in a ridge fit.
        max_features: End the path before it uses more features than this.
        max_iter: A limit on the Newton steps at each value of `lam`.
        tol: The largest duality gap, as a share of the null model's loss.
        n_jobs: Threads to use. None takes as many as BLAS is allowed. Results do not depend on it.
        random_state: Seeds the folds in `cv_path`. A path alone has nothing random.
        device: "cuda" sums the blocks on a GPU, through CuPy.
        force: For tests and benchmarks, the names of solvers to use whatever they are expected to cost.

    Examples:
        >>> import numpy as np, shrinkage as sh
        >>> X = np.array([[1.0], [2.0], [3.0]])
        >>> sh.fit_path(X, [2, 4, 6], lams=[10, 0]).coefs.round(6)
        array([[0.],
               [2.]])
    """
    spec = ModelSpec.pick(locals())
    if spec.degree == "cv":
        raise InputError("degree='cv' needs folds, which fit_path has not. Use cv_path, or give a number.")
    if len(spec.l1_ratios) > 1:
        raise InputError("A list for l1_ratio needs folds, which fit_path has not. Use cv_path, or a number.")
    return path_of(Observations(X, y, sample_weight, offset, None, trials, strata, exposure), spec)


def path_of(given: Observations, spec: ModelSpec) -> Path:
    grid, tol, max_features = spec.sorted_lams(), spec.tol, spec.max_features
    with threads.budget(spec.n_jobs):
        engine = engine_for(given, spec, with_folds=False)
        solver = engine.solver(LENGTH if grid is None else len(grid))
        if grid is None:
            grid = automatic_grid(solver, DEEP if solver.n_rows > len(engine.data.factors) else SHALLOW)
        if max_features is None:
            return finished(collect(solver, solver.solve(grid, tol), len(grid)), engine)
        segments = list(within_limit(solver, grid, tol, max_features))
        return finished(collect(solver, segments, sum(len(part.lams) for part in segments)), engine)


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
    exposure: Any = None,
    groups: Any = None,
    penalty_factor: Sequence[float] | Mapping[Any, float] | Array | None = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    categorical: Sequence[str] | None = None,
    missing: Sequence[Any] | Mapping[str, Any] | None = None,
    degree: int | str = 1,
    interactions: Sequence[Any] | None = None,
    splines: Sequence[Any] | Mapping[Any, int] | None = None,
    power: float = 1.5,
    dispersion: float | None = None,
    threshold: float | None = None,
    ties: str = "efron",
    event: Any = None,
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
            list of (train, test) indices, "loo", a column of fold labels, "time" for folds in time
            order, or "time:COL" for the order of that column.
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
    spec = ModelSpec.pick(locals())
    return validation_of(Observations(X, y, sample_weight, offset, groups, trials, strata, exposure), spec)


def validation_of(given: Observations, spec: ModelSpec) -> CrossValidation:
    with threads.budget(spec.n_jobs):
        return validate(engine_for(given, spec, with_folds=True))[1].result
