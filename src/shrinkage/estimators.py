"""The scikit-learn estimators: thin adapters over `api`.

Each is a dataclass only so that its constructor, which scikit-learn reads, is written once.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from shrinkage.api import selectors
from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.io.atomic import FileName, write_text
from shrinkage.model.intervals import predict_interval
from shrinkage.model.model import HeldOutError, Model
from shrinkage.spec.model_spec import LOGISTIC, ModelSpec
from shrinkage.spec.settings import Unsaved
from shrinkage.targets.observations import Observations

if TYPE_CHECKING:
    from shrinkage.report.summary import Summary


class ModelEstimator(BaseEstimator):
    """What every estimator does with its fitted model, linear or additive."""

    _fixed: ClassVar[Mapping[str, Any]] = {}

    def options(self) -> ModelSpec:
        """This estimator's settings as one checked record."""
        return ModelSpec.pick({**vars(self), **self._fixed})

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        groups: Any = None,
        trials: Any = None,
        strata: Any = None,
    ) -> Self:
        """Fit to an array, a sparse matrix, a table or files. The arguments are those of `cv_path`."""
        # Not at the top, so that a loaded model predicts without Numba.
        from shrinkage.api.fitting import fit_with_engine
        from shrinkage.api.memory_engine import InMemoryEngine

        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected. It was read as y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        given = Observations(X, y, sample_weight, offset, groups, trials, strata, exposure)
        model, engine = fit_with_engine(given, self.options())
        self._engine = engine if isinstance(engine, InMemoryEngine) else None
        return self._adopt(replace(model, estimator=type(self).__name__))

    def _adopt(self, model: Model) -> Self:
        self.model_, self.lam_, self.gap_ = model, model.lam, model.gap
        self.l1_ratio_, self.blend_, self.nested_ = model.l1_ratio, model.blend, model.nested_error
        self.path_, self.cv_ = model.path, model.cv
        self.degree_, self.n_iter_, self.cost_history_ = model.degree, model.n_iter, model.cost_history
        self.n_features_in_ = len(model.encoding.names) if model.encoding else model.n_inputs
        if model.encoding:
            self.feature_names_in_ = np.array(model.encoding.names, object)
        else:
            self.__dict__.pop("feature_names_in_", None)
        if model.classes is not None:
            self.classes_ = model.classes
        self.intercept_: Any = model.intercept[0] if self._has_one_output else model.intercept
        return self

    @property
    def _has_one_output(self) -> bool:
        return self._model.classes is None and len(self._model.coef) == 1

    @property
    def coef_(self) -> Array:
        model = self._model
        if selectors.is_read_by_selector() and not selectors.has_a_feature_for_each_column(model):
            return selectors.column_norms(model)
        return model.coef[0] if self._has_one_output else model.coef

    @property
    def _model(self) -> Model:
        if not hasattr(self, "model_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.model_

    @property
    def feature_names_(self) -> tuple[str, ...]:
        return self._model.feature_names

    def predict(self, X: Any, *, offset: Any = None, exposure: Any = None, lam: float | None = None) -> Array:
        """The expected target, the likeliest class or the relative hazard. A table's columns go by name.

        `lam` picks another point of the fitted path, interpolated between its values.
        """
        return self._model.at(lam).predict(X, offset, exposure)

    def predict_interval(
        self, X: Any, level: float = 0.95, *, noise: bool = True, offset: Any = None, exposure: Any = None
    ) -> tuple[Array, Array]:
        """The lower and upper ends of an interval for each row's y, or with `noise=False` for its mean.

        For two classes it is of the second one's probability, and for Cox of the relative hazard.
        """
        given = Observations(X, None, offset=offset, exposure=exposure)
        return predict_interval(self._model, given, level, noise)

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
        strata: Any = None,
    ) -> float:
        """How well the model predicts y. As in a fit, a table's rows with no target are left out.

        It is R² for numbers, averaged if there are several targets; accuracy for classes; D², the share of
        the deviance explained beyond an intercept and any offset, for counts and amounts; and Harrell's
        concordance within strata for Cox.
        """
        from shrinkage.model.evaluation import score

        return score(self._model, Observations(X, y, sample_weight, offset, None, trials, strata, exposure))

    def evaluate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
        strata: Any = None,
        times: Any = None,
    ) -> dict[str, Any]:
        """The scores of `shrinkage evaluate` on rows whose target is known, calibration included.

        `times` adds a Cox model's Brier score at each.
        """
        from shrinkage.model.evaluation import evaluate

        given = Observations(X, y, sample_weight, offset, None, trials, strata, exposure)
        return evaluate(self._model, given, times)

    def summary(self) -> "Summary":
        """`lam`, the held-out error and the features kept, in words. `.to_dict()` has the values."""
        from shrinkage.report.summary import Summary

        return Summary(self._model)

    def effects(self) -> Any:
        """A frame with a row for each level or point of each term: `term`, `value`, `effect` and `rows`."""
        from shrinkage.model.effects import effects

        return effects(self._model)

    def explain(self, X: Any, *, offset: Any = None, exposure: Any = None) -> Any:
        """A frame with `baseline` and a column for each term. Each row sums to its linear predictor."""
        from shrinkage.model.explanation import explain

        return explain(self._model, X, offset, exposure)

    def to_sql(
        self,
        table: str | Sequence[str],
        dialect: str = "duckdb",
        *,
        keep: Sequence[str] = (),
        offset: str | None = None,
        exposure: str | float | None = None,
    ) -> str:
        """One SELECT on the raw columns of `table`, whose column `prediction` equals `predict`.

        Args:
            table: Its name, as "policies" or "sales.policies", or the parts of that.
            dialect: "duckdb", "sqlite" or "postgres".
            keep: Columns to copy to the result, such as a key.
            offset: Its column, if the model does not know it by name. Likewise `exposure`, or 1 for the rate.
        """
        from shrinkage.export.sql import to_sql

        return to_sql(self._model, table, dialect, keep, offset, exposure)

    def report(self, path: FileName, diagnosis: Any = None) -> None:
        """Write one self-contained HTML page that explains the model, with `diagnose`'s result if given."""
        from shrinkage.report.page import render

        write_text(path, render(self._model, diagnosis))

    def save(self, path: FileName) -> None:
        """Write the model as JSON, for `shrinkage.load` and `shrinkage predict`."""
        from shrinkage.model.saving import save_model

        save_model(self._model, path)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle must not carry the training rows."""
        return {name: value for name, value in super().__getstate__().items() if name != "_engine"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@dataclass(repr=False, eq=False)
class Estimator(ModelEstimator):
    """What the linear estimators share.

    Args:
        lam: The strength of the penalty: a number, "cv" for the least held-out error, or "1se"
            for the largest value within one standard error of that; or "aic", "bic" or "evidence".
        cv: A number of folds, a scikit-learn splitter, (train, test) pairs, "loo", "time",
            "time:COL" or a column of fold labels.
        penalty_factor: A multiple of the penalty for each feature, or by column name.
        standardize: Whether the penalty measures coefficients in standard deviations.
        fit_intercept: Whether there is an intercept. It is never penalised.
        categorical: Columns of a table whose numbers are codes for categories.
        missing: Values that mean missing in every column of a table, or a mapping from column to such.
        degree: Adds every product of features up to this total degree. "cv" chooses it with `lam`.
        interactions: Chosen products, each as "a^2*b", ("a", "a", "b") or {"a": 2, "b": 1}.
        splines: Columns that get a natural cubic spline, or a mapping to the number of knots.
        budget: In place of `lam`, a limit on ‖θ‖₁ (lasso) or ‖θ‖₂² (ridge), on the penalty's scale.
        lower: The least coefficient, at most 0: one number, one for each feature, or by column name.
        upper: The greatest, at least 0.
        feature_groups: Features that enter together: a label for each, a mapping, or "columns".
        within_groups: The share of a group penalty's L1 term that acts on single features.
        relax: True blends the fit with its unpenalised refit, as cross-validation finds best; with a
            given `lam` it is the refit. A number is the penalised fit's share.
        adaptive: Divide each feature's penalty by the size of its coefficient in a ridge fit.
        max_features: End the path before it uses more features than this.
        scoring: What cross-validation measures: "deviance", "mse", "mae", "auc", "accuracy",
            "concordance", or a scikit-learn scorer or its name.
        nested: Also measure the error of the whole choice on rows that had no part in it.
        keep_predictions: Keep every row's held-out predictions in `cv_.held_out`, not only 5,000.
        solver: "auto", "normal", "gd", "lbfgs", "bfgs" or "cg", for the final fit.
        learning_rate: The step of "gd". None finds a safe one.
        max_iter: A limit on the solver's iterations.
        tol: The largest duality gap along the path. The returned model is polished beyond it.
        n_jobs: Threads to use. None takes as many as BLAS is allowed.
        random_state: Seeds the folds.
        device: "cuda" sums blocks of rows on a GPU, through CuPy.

    Attributes:
        coef_: The coefficients, in the columns' own units.
        intercept_: The intercept.
        lam_: The strength used; with `budget`, the constraint's multiplier.
        l1_ratio_: The mix used.
        blend_: The penalised fit's share; below 1 only with `relax`.
        nested_: With `nested`, the error's `name`, `mean` and `se`; else None.
        degree_: The degree used.
        n_iter_: The solver's iterations; for "auto", the values of `lam` on the path.
        cost_history_: The objective at the start and after each iteration. "auto" and "normal" give
            only the last.
        gap_: The model's duality gap over the null model's loss.
        path_: The `Path`; one point if `lam` was a number.
        cv_: The `CrossValidation`; None if `lam` was a number.
        feature_names_: The name of each coefficient.
    """

    lam: float | str = "cv"
    _: KW_ONLY
    cv: Any = 10
    penalty_factor: Sequence[float] | Mapping[Any, float] | Array | None = None
    standardize: bool = True
    fit_intercept: bool = True
    categorical: Sequence[str] | None = None
    missing: Sequence[Any] | Mapping[str, Any] | None = None
    degree: int | str = 1
    interactions: Sequence[Any] | None = None
    splines: Sequence[Any] | Mapping[Any, int] | None = None
    budget: float | None = None
    lower: Any = None
    upper: Any = None
    feature_groups: Any = None
    within_groups: float = 0.0
    relax: bool | float = False
    adaptive: bool = False
    max_features: int | None = None
    scoring: Any = None
    nested: bool = False
    keep_predictions: bool = False
    solver: str = "auto"
    learning_rate: float | None = None
    max_iter: int | None = None
    tol: float = 1e-4
    n_jobs: int | None = None
    random_state: Any = 0
    device: str = "cpu"

    def posterior(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
        strata: Any = None,
        **options: Any,
    ) -> Any:
        """The coefficients' posterior under the prior that the penalty stands for.

        It uses the training data, to which the estimator keeps a reference. A model that was pickled
        or loaded has none, and takes it again.

        Args:
            X: The training features, if they must be given again.
            y: Their target.
            sample_weight: Their weights.
            offset: Their offset; likewise `exposure`, `trials` and `strata`.
            **options: `draws` (4,000) and `random_state` for the lasso's sampler, `noise_sd` if the
                noise of least squares is known, and `n_jobs`.
        """
        from shrinkage.analysis.bayes.posterior import posterior
        from shrinkage.analysis.bayes.refitting import training_data

        model, prepared = self._model, getattr(self, "_engine", None)
        if X is not None:
            # The choice of lam is not made again, so a splitter or scorer that was not saved is no loss.
            unchosen = {name: getattr(ModelSpec, name) for name in ("cv", "scoring", "random_state")}
            lost = {name: value for name, value in unchosen.items() if isinstance(vars(self)[name], Unsaved)}
            settings = ModelSpec.pick(vars(self) | lost | dict(self._fixed))
            given = Observations(X, y, sample_weight, offset, None, trials, strata, exposure)
            prepared = training_data(model, given, settings)
        elif prepared is None:
            raise InputError("A pickled, loaded or streamed model holds no rows. Call posterior(X, y).")
        return posterior(model, prepared, **options)


@dataclass(repr=False, eq=False, kw_only=True)
class LeastSquares(RegressorMixin, Estimator):
    """What the least-squares estimators share. See `Estimator` for the other options.

    Args:
        log_target: Fit the logarithm of y. `predict` undoes it with e^η, which is the typical
            (geometric mean) y and lies below the mean.
    """

    log_target: bool = False

    score = Estimator.score  # Not the mixin's, which takes no offset.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class Ridge(LeastSquares):
    """Least squares with an L2 penalty, which shrinks every coefficient. See `Estimator` for the options."""

    _fixed: ClassVar = {"family": "gaussian", "l1_ratio": 0.0}


class Lasso(LeastSquares):
    """Least squares with an L1 penalty, which sets coefficients to zero. See `Estimator` for the options.

    Examples:
        >>> import shrinkage as sh
        >>> from sklearn.datasets import load_diabetes
        >>> model = sh.Lasso(lam=10).fit(*load_diabetes(return_X_y=True))
        >>> int((model.coef_ != 0).sum())
        4
    """

    _fixed: ClassVar = {"family": "gaussian", "l1_ratio": 1.0}


@dataclass(repr=False, eq=False, kw_only=True)
class ElasticNet(LeastSquares):
    """Least squares with both penalties, `l1_ratio` of it L1. See `Estimator` for the other options."""

    _fixed: ClassVar = {"family": "gaussian"}

    l1_ratio: float | Sequence[float] = 0.5


@dataclass(repr=False, eq=False, kw_only=True)
class HuberRegression(RegressorMixin, Estimator):
    """Regression that resists outliers in y: the loss is squared up to `threshold`, and absolute beyond.

    Args:
        l1_ratio: 0 is the L2 penalty, and 1 the L1. A list is searched on the same folds.
        threshold: In the units of y. None takes 1.345 robust standard deviations of held-out residuals.
        log_target: As for least squares.
    """

    _fixed: ClassVar = {"family": "huber"}

    l1_ratio: float | Sequence[float] = 0.0
    threshold: float | None = None
    log_target: bool = False

    score = Estimator.score

    @property
    def threshold_(self) -> float | None:
        """The threshold used."""
        return self._model.shape


class Classifier(ClassifierMixin, ModelEstimator):
    """What the estimators of classes share."""

    score = ModelEstimator.score

    def decision_function(self, X: Any, *, offset: Any = None, lam: float | None = None) -> Array:
        """The log odds of the second class, or each class's score."""
        eta = self._model.at(lam).linear_predictor(X, offset)
        return eta[:, 0] if eta.shape[1] == 1 else eta

    def predict_proba(self, X: Any, *, offset: Any = None, lam: float | None = None) -> Array:
        """Each class's probability, in the order of `classes_`."""
        return self._model.at(lam).probabilities(X, offset)

    def predict_log_proba(self, X: Any, *, offset: Any = None, lam: float | None = None) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(np.maximum(self.predict_proba(X, offset=offset, lam=lam), np.finfo(float).tiny))


@dataclass(repr=False, eq=False, kw_only=True)
class LogisticRegression(Classifier, Estimator):
    """Logistic regression, multinomial for three or more classes. See `Estimator` for the other options.

    Args:
        l1_ratio: 0 is the L2 penalty, and 1 the L1. A list is searched on the same folds.
        class_weight: A weight for each class by label, or "balanced". It weights held-out rows too.
        grouped: With three or more classes, whether a feature enters for all of them at once.
    """

    _fixed: ClassVar = {"family": LOGISTIC}

    l1_ratio: float | Sequence[float] = 0.0
    class_weight: Mapping[Any, float] | str | None = None
    grouped: bool = False


@dataclass(repr=False, eq=False, kw_only=True)
class LogLinear(RegressorMixin, Estimator):
    """What the estimators with a log link share. See `Estimator` for the other options.

    Args:
        l1_ratio: 0 is the L2 penalty, and 1 the L1. A list is searched on the same folds.
    """

    l1_ratio: float | Sequence[float] = 0.0

    score = Estimator.score

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


class PoissonRegression(LogLinear):
    """Counts whose variance is their mean. For a rate, pass `exposure`."""

    _fixed: ClassVar = {"family": "poisson"}


@dataclass(repr=False, eq=False, kw_only=True)
class NegativeBinomialRegression(LogLinear):
    """Counts with the variance μ + dispersion·μ².

    Args:
        dispersion: None estimates it from a Poisson fit's held-out predictions.
    """

    _fixed: ClassVar = {"family": "negative_binomial"}

    dispersion: float | None = None

    @property
    def dispersion_(self) -> float | None:
        """The dispersion used."""
        return self._model.shape


class GammaRegression(LogLinear):
    """Positive amounts whose standard deviation is in proportion to their mean."""

    _fixed: ClassVar = {"family": "gamma"}


@dataclass(repr=False, eq=False, kw_only=True)
class TweedieRegression(LogLinear):
    """Amounts that may be zero, with a variance in proportion to μ^power.

    Args:
        power: From 1 (Poisson) to 2 (gamma).
    """

    _fixed: ClassVar = {"family": "tweedie"}

    power: float = 1.5


@dataclass(repr=False, eq=False, kw_only=True)
class CoxRegression(Estimator):
    """Proportional hazards. y has the columns (time, event) or (start, stop, event). There is no intercept.

    Args:
        l1_ratio: 0 is the L2 penalty, and 1 the L1. A list is searched on the same folds.
        ties: "efron" or "breslow".
        event: The value that marks an event, unless that column is 0/1, true/false or 1/2.
    """

    _fixed: ClassVar = {"family": "cox"}

    l1_ratio: float | Sequence[float] = 0.0
    ties: str = "efron"
    event: Any = None

    def predict_survival(self, X: Any, times: Any, *, strata: Any = None, offset: Any = None) -> Array:
        """(rows, times): the chance of no event up to and including each time."""
        return self._model.survival(Observations(X, None, offset=offset, strata=strata), times)


@dataclass(repr=False, eq=False, kw_only=True)
class Additive(ModelEstimator):
    """A curve for each column and a surface for some pairs, each as smooth as the data asks.

    Args:
        pairs: "auto", the most surfaces to fit, or a list of pairs of columns.
        monotone: A mapping from column to 1 if its effect may only rise, or -1 if it may only fall.
        shape: "smooth", or "steps" for a few bands; for all the numeric columns, or a mapping by name.
        cv: The folds for the held-out error, as for the linear estimators; None skips it. A count gives at
            most 5, and on a tall table only as many are fitted as score about 3,000 rows.
        scoring: What that error measures, as for the linear estimators.
        categorical: Columns of a table whose numbers are codes for categories.
        missing: Values that mean missing in every column of a table, or a mapping from column to such.
        tol: The largest duality gap.
        n_jobs: Threads to use. None takes as many as BLAS is allowed.
        random_state: Seeds the folds. The model does not depend on them.

    Attributes:
        terms_: The name of each curve and surface that was kept.
        held_out_error_: Its `name`, `mean` and `se`, from folds that each chose their own terms.
        coef_: The values of every term's table, end to end. `effects()` has them as a frame.
        intercept_: The mean of the linear predictor on the training rows.
        gap_: The model's duality gap over the null model's loss.
    """

    pairs: Any = "auto"
    monotone: Mapping[Any, int] | None = None
    shape: str | Mapping[Any, str] = "smooth"
    cv: Any = 5
    scoring: Any = None
    categorical: Sequence[str] | None = None
    missing: Sequence[Any] | Mapping[str, Any] | None = None
    tol: float = 1e-4
    n_jobs: int | None = None
    random_state: Any = 0

    def options(self) -> ModelSpec:
        own = {"model": "additive", "curve_shape": self.shape, "validate": self.cv is not None}
        if vars(self).get("family") == "auto":
            own |= {"family": "gaussian", "may_multiply": True}
        return ModelSpec.pick({**vars(self), **self._fixed, **own})

    @property
    def terms_(self) -> tuple[str, ...]:
        model = self._model
        return tuple(term.name for term in model.terms if model.coef[:, term.features].any())

    @property
    def held_out_error_(self) -> HeldOutError | None:
        return self._model.held_out_error

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


@dataclass(repr=False, eq=False)
class AdditiveRegressor(RegressorMixin, Additive):
    """An additive model of numbers, counts, amounts or survival times. See `Additive` for the other options.

    Args:
        family: "gaussian", "huber", "poisson", "negative_binomial", "gamma", "tweedie" or "cox". "auto" is
            "gaussian", but gives a target that is never negative a log link if that fits clearly better.
        log_target: Fit the logarithm of y, as for least squares.
        power: Tweedie's. Likewise `dispersion`, `threshold`, `ties` and `event` for their own families.

    Examples:
        >>> import numpy as np, shrinkage as sh
        >>> X = np.random.default_rng(0).uniform(-2, 2, (500, 2))
        >>> model = sh.AdditiveRegressor().fit(X, np.sin(2 * X[:, 0]) + X[:, 1] ** 2)
        >>> model.predict([[0.8, 1.0]]).round(1)
        array([2.])
    """

    family: str = "gaussian"
    _: KW_ONLY
    log_target: bool = False
    power: float = 1.5
    dispersion: float | None = None
    threshold: float | None = None
    ties: str = "efron"
    event: Any = None

    score = ModelEstimator.score

    def options(self) -> ModelSpec:
        spec = super().options()
        if spec.reading_family.has_classes:
            raise InputError(f"family is {self.family!r}, which is for classes. Use AdditiveClassifier.")
        return spec

    def predict_survival(self, X: Any, times: Any, *, strata: Any = None, offset: Any = None) -> Array:
        """(rows, times): the chance of no event up to and including each time."""
        return self._model.survival(Observations(X, None, offset=offset, strata=strata), times)


@dataclass(repr=False, eq=False, kw_only=True)
class AdditiveClassifier(Classifier, Additive):
    """An additive model of the log odds of two or more classes. See `Additive` for the other options.

    Args:
        class_weight: A weight for each class by label, or "balanced". It weights held-out rows too.
    """

    _fixed: ClassVar = {"family": LOGISTIC}

    class_weight: Mapping[Any, float] | str | None = None


# The most specific first: a file from the command line takes the first that can have fitted it.
ESTIMATORS: tuple[type[Estimator], ...] = (
    Ridge,
    Lasso,
    ElasticNet,
    LogisticRegression,
    CoxRegression,
    GammaRegression,
    HuberRegression,
    NegativeBinomialRegression,
    PoissonRegression,
    TweedieRegression,
)


def load(path: FileName) -> Any:
    """The fitted estimator that `save` or `shrinkage fit --out` wrote. It has no `path_` or `cv_`.

    Raises:
        InputError: If the file is damaged, is from a newer version, or is not a model.
    """
    from shrinkage.model.saving import load_model, settings_of

    model = load_model(path)
    settings = settings_of(model)
    if model.is_additive:
        kind: Any = AdditiveRegressor if model.classes is None else AdditiveClassifier
        settings["shape"] = settings.get("curve_shape", "smooth")
        settings |= {"family": "auto"} if settings.get("may_multiply") else {}
        settings |= {} if settings.get("validate", True) else {"cv": None}
    else:
        kind = _linear_estimator(model, settings)
    known: dict[str, Any] = {
        field.name: settings[field.name] for field in fields(kind) if field.name in settings
    }
    return kind(**known)._adopt(model)


def _linear_estimator(model: Model, settings: Mapping[str, Any]) -> type[Estimator]:
    general = {"multigaussian": "gaussian", "binomial": LOGISTIC, "multinomial": LOGISTIC}
    settings = {**settings, "family": general.get(model.family, model.family)}
    suitable = [kind for kind in ESTIMATORS if all(settings[key] == kind._fixed[key] for key in kind._fixed)]
    if not suitable:
        raise InputError(
            f"No estimator has the {model.family} family. Use `shrinkage predict` with this file."
        )
    return next((kind for kind in suitable if kind.__name__ == model.estimator), suitable[0])
