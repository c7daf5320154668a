"""A fitted model: all that is needed to predict with it and to explain it."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.arrays import Array, DenseOrSparse
from shrinkage.checks import is_number
from shrinkage.columns import arrays
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES, Family
from shrinkage.model.baseline import Baseline, survival_curves
from shrinkage.model.chunks import map_chunks
from shrinkage.model.frames import Library
from shrinkage.model.intervals import Intervals
from shrinkage.model.marks import NOT_SAVED, Labels, WithGaps
from shrinkage.model.tally import Tally
from shrinkage.model.training import Training
from shrinkage.results import CrossValidation, HeldOut, Path
from shrinkage.spec.settings import Settings
from shrinkage.targets.beside import read_exposure, read_numbers
from shrinkage.targets.coding import TargetCoding
from shrinkage.targets.observations import Observations
from shrinkage.targets.rows import check_exposure
from shrinkage.targets.sources import is_source
from shrinkage.terms.terms import Terms

if TYPE_CHECKING:
    from shrinkage.model.breakdown import Breakdown
    from shrinkage.terms.encoding import Encoding

# As a share of the chosen model's gain. A fold's first model may have a feature or two.
_NEAR_NULL = 0.1
_NEEDS_TABLE = "This model was fitted on a table with encoded columns, so X must be a table too."


@dataclass(frozen=True)
class HeldOutError:
    """The cross-validated error at the model's `lam`, beside the intercept-only model's.

    `gain_se` is the standard error of their difference, fold by fold, where the folds give one.
    """

    name: str
    mean: float
    se: float
    null_mean: float
    null_se: float
    n_folds: int
    higher_is_better: bool = False
    gain_se: float | None = None

    @classmethod
    def of(cls, cv: CrossValidation, at: int) -> "HeldOutError":
        mean, se, gain_se = float(cv.mean[at]), float(cv.se[at]), None
        # The path's first model stands for the intercept-only one, unless it has free features.
        starts_at_null = abs(cv.mean[0] - cv.null_mean) < _NEAR_NULL * abs(mean - cv.null_mean)
        if starts_at_null and cv.fold_errors is not None and cv.n_folds > 1:
            gains = (cv.fold_errors[:, 0] - cv.fold_errors[:, at]) / (mean - cv.null_mean)
            gain_se = float(gains.std(ddof=1) / np.sqrt(cv.n_folds) * abs(mean - cv.null_mean))
        return cls(
            cv.error_name, mean, se, cv.null_mean, cv.null_se, cv.n_folds, cv.higher_is_better, gain_se
        )


@dataclass(frozen=True)
class Comparison:
    """The linear and the additive model's errors on the same held-out rows.

    `se` is the standard error of their difference.
    """

    name: str
    linear: float
    additive: float
    se: float
    higher_is_better: bool = False


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """The estimators and the command line both wrap this record. Each field is a key of the model file.

    Attributes:
        coef: (outputs, features), in the user's units.
        intercept: (outputs,).
        sds: Each feature's standard deviation on the training rows.
        chosen_by: The rule that chose `lam`; None if it was given.
        rows: The rows that were fitted: those with a target and a positive weight.
        rows_without_weight: Those left out for a weight, trials or an exposure of zero.
        target: The target column's name, if it had one.
        log_target: Whether the model is of the target's logarithm. Errors and coefficients are then on
            that scale, and `predict` gives e^η: the typical (geometric mean) target, not the mean.
        offset_column: The offset's column, if it was given by name.
        first_index: The index of the first feature, if the training file was svmlight.
        estimator: The class that fitted it, if one did.
        giveaways: A sentence for each sign that a feature gives the target away.
        held_out_error: None if nothing was cross-validated.
        degree_errors: The least held-out error of degree 1, 2, ..., if `degree` was chosen.
        terms: How the columns become features, and how each was penalised.
        budget: The limit on the coefficients' size, if `lam` is its multiplier.
        n_iter: The solver's iterations; for "auto", the values of `lam` on the path.
        standard_errors: (outputs, 1 + features), the intercept's first. NaN for a coefficient that the
            data do not determine. Only where `lam` is 0.
        shape: The Tweedie power, or the negative binomial's dispersion.
        targets: The names of y's columns, if it has several.
        blend: The penalised fit's share beside its unpenalised refit; below 1 for the relaxed lasso.
        adaptive: Whether the penalty factors were learnt from a ridge fit.
        bounded: Whether any coefficient had a bound.
        grouped: Whether the penalty was on groups of coefficients.
        nested_error: The error of the whole choice, on rows that had no part in it.
        ties: Cox's rule for tied times.
        baseline: Cox's cumulative baseline hazard, for each stratum.
        reference: For Cox, η at the features' training means. Predicted hazards are relative to that row's.
        exposure_column: The exposure's name, if it had one.
        strata_column: The strata's column, if they were given by name. Likewise `trials_column`.
        coding: What the target's values stand for.
        ranges: The least and greatest "y" and "exposure", where the saved name came from a series.
        settings: The whole `ModelSpec`, as plain values.
        comparison: Of the linear and the additive model, if both were tried.
        edf: An additive model's effective degrees of freedom.
        multiplicative: Whether a numeric target was given a log link. `family` is then "poisson", and
            the errors are mean squared errors.
        library: The dataframe library of the training table, if it was one.
        intervals: What `predict_interval` needs; None if the fit could not give it.
        means: Of an array's columns in use, as saved. Read `array_means`.
        tallies: How the training rows spread over the largest terms, as saved. Read `training_tallies`.
        training: The rows that those two are worked out from, until the model is saved or pickled.
        held_out: An additive model's held-out predictions, as a path of one value.
        feature_means: For Cox, those means, which give `reference` at another `lam`.
        criterion: AIC, BIC or the evidence along `path`, if one of them chose `lam`.
        cost_history: The objective at the start and after each iteration; a direct solver's last only.
        path: The whole path if `lam` was chosen, else its one point. None in a loaded model, as `cv` is.
    """

    family: str
    l1_ratio: float
    lam: float
    chosen_by: str | None
    coef: Array
    intercept: Array
    sds: Array
    gap: float
    tol: float
    standardize: bool
    fit_intercept: bool
    has_offset: bool
    rows: int
    rows_without_target: int
    training_error: float
    null_error: float
    classes: Labels | None
    terms: Terms
    rows_without_weight: int = 0
    target: str | None = None
    log_target: bool = False
    offset_column: str | None = None
    first_index: int | None = None
    estimator: str | None = None
    giveaways: tuple[str, ...] = ()
    held_out_error: HeldOutError | None = None
    degree: int = 1
    degree_errors: tuple[float, ...] = ()
    budget: float | None = None
    solver: str = "auto"
    n_iter: int = 1
    standard_errors: WithGaps | None = None
    shape: float | None = None
    targets: tuple[str, ...] = ()
    blend: float = 1.0
    adaptive: bool = False
    bounded: bool = False
    grouped: bool = False
    nested_error: HeldOutError | None = None
    ties: str | None = None
    baseline: tuple[Baseline, ...] = ()
    reference: float = 0.0
    has_exposure: bool = False
    exposure_column: str | None = None
    strata_column: str | None = None
    trials_column: str | None = None
    coding: TargetCoding = field(default_factory=TargetCoding)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    settings: Settings = field(default_factory=dict)
    comparison: Comparison | None = None
    edf: float | None = None
    multiplicative: bool = False
    library: Library | None = None
    intervals: Intervals | None = None
    means: Array | None = None
    tallies: tuple[Tally, ...] = ()
    training: Training | None = field(default=None, metadata=NOT_SAVED)
    held_out: HeldOut | None = field(default=None, metadata=NOT_SAVED)
    feature_means: Array | None = field(default=None, metadata=NOT_SAVED)
    criterion: Array | None = field(default=None, metadata=NOT_SAVED)
    cost_history: Array | None = field(default=None, metadata=NOT_SAVED)
    path: Path | None = field(default=None, metadata=NOT_SAVED)
    cv: CrossValidation | None = field(default=None, metadata=NOT_SAVED)

    @property
    def encoding(self) -> "Encoding | None":
        """How a table's columns become features; None for an array."""
        return self.terms.encoding

    @property
    def is_additive(self) -> bool:
        return bool(self.terms.lookups)

    @property
    def target_family(self) -> Family:
        """The family that reads and scores the target. A multiplicative model's target is any number."""
        return FAMILIES["gaussian"] if self.multiplicative else self.fitted_family

    @property
    def error_name(self) -> str:
        """What `training_error` and `null_error` are."""
        return self.target_family.error_name

    @cached_property
    def used_columns(self) -> Array:
        """The positions of the input columns that any prediction depends on."""
        terms = self.terms
        if terms.lookups:
            return np.unique([axis.column for lookup in terms.lookups for axis in lookup.axes])
        used = np.count_nonzero(self.coef, axis=0) > 0
        for added in np.flatnonzero(used[terms.inputs :]).tolist():
            used[list(terms.sources[added])] = True
        return np.unique(terms.origins[used[: terms.inputs]])

    @property
    def needed_columns(self) -> tuple[str, ...]:
        """The columns of a table that predictions read."""
        return tuple(self.encoding.names[j] for j in self.used_columns.tolist()) if self.encoding else ()

    @cached_property
    def _needed(self) -> "tuple[Encoding, Array]":
        """The encoding of the needed columns alone, and the positions of their features."""
        assert self.encoding
        features = np.flatnonzero(np.isin(self.terms.origins, self.used_columns))
        every = len(features) == self.terms.inputs
        return self.encoding if every else some_columns(self.encoding, self.used_columns), features

    @cached_property
    def breakdown(self) -> "Breakdown":
        """The linear predictor as a baseline and a part for each column or pair."""
        from shrinkage.model.breakdown import AdditiveBreakdown, LinearBreakdown

        return (AdditiveBreakdown if self.is_additive else LinearBreakdown)(self)

    @cached_property
    def array_means(self) -> Array | None:
        if self.training is None or self.encoding or self.is_additive:
            return self.means
        return self.training.array_means(self)

    @cached_property
    def training_tallies(self) -> tuple[Tally, ...]:
        if self.training is None:
            return self.tallies
        from shrinkage.model.tallying import tally_terms

        return tally_terms(self, self.training)

    def tallied_on(self, rows: Training) -> "Model":
        """The same model and bases, with its tallies from other rows."""
        from shrinkage.model.tallying import tally_terms

        model = self.without_rows()
        return replace(model, tallies=tally_terms(model, rows))

    def without_rows(self) -> "Model":
        """The model as a file or a pickle holds it: with what its training rows show, in place of them."""
        if self.training is None:
            return self
        return replace(self, means=self.array_means, tallies=self.training_tallies, training=None)

    def __getstate__(self) -> dict[str, Any]:
        model = self.without_rows()
        return {own.name: getattr(model, own.name) for own in fields(model)}

    @property
    def output_kind(self) -> str | None:
        """What tells the outputs apart, "class" or "target"; None if there is one."""
        return None if len(self.coef) == 1 else "target" if self.classes is None else "class"

    @property
    def output_names(self) -> list[str]:
        """The classes or the targets, as text. Those of an array are y0, y1 and so on."""
        if self.classes is not None:
            return [str(own).lower() if isinstance(own, bool) else str(own) for own in self.classes.tolist()]
        return (
            list(self.targets)
            if len(self.targets) == len(self.coef)
            else [f"y{k}" for k in range(len(self.coef))]
        )

    def text_columns(self, decimal: str | None) -> tuple[str, ...]:
        """The columns that a file's reader must leave as text, given any decimal mark that the user names."""
        return self.encoding.text_columns(decimal) if self.encoding else ()

    @property
    def fitted_family(self) -> Family:
        family = FAMILIES[self.family]
        return family if self.shape is None else family.with_shape(self.shape)

    @property
    def n_inputs(self) -> int:
        """The features before any term is added."""
        return self.terms.inputs

    @property
    def given_names(self) -> tuple[str, ...] | None:
        """Each coefficient's name; None for a plain array, which may have millions."""
        return self.terms.names

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.given_names or tuple(f"x{j}" for j in range(len(self.sds)))

    def at(self, lam: float | None) -> "Model":
        """For predicting at another `lam` of the path; between two of its values, linear in `lam`."""
        if lam is not None and not is_number(lam):
            raise InputError(f"lam is {lam!r}. Give a number on the fitted path, such as cv_.lam_1se.")
        if lam is None or lam == self.lam:
            return self
        if (path := self.path) is None or len(path.lams) == 1:
            raise InputError(
                f"This model has only lam={self.lam:g}: it was loaded, or lam was not chosen along "
                "a path. Fit with lam='cv' to predict along one."
            )
        if not path.lams[-1] <= lam <= path.lams[0]:
            raise InputError(
                f"lam is {lam:g}, outside the fitted path ({path.lams[-1]:g} to {path.lams[0]:g}). "
                "Give a value within it, or fit again with that lam."
            )
        below = max(int(np.argmax(path.lams <= lam)), 1)
        share = (lam - path.lams[below]) / ((path.lams[below - 1] - path.lams[below]) or 1.0)
        coef = share * path.coef(below - 1) + (1 - share) * path.coef(below)
        intercept = share * path.intercepts[below - 1] + (1 - share) * path.intercepts[below]
        reference = 0.0 if self.feature_means is None else float(self.feature_means @ coef[0])
        intercept = np.atleast_1d(intercept)
        return replace(self, lam=float(lam), coef=coef, intercept=intercept, reference=reference, baseline=())

    def survival(self, given: Observations, times: Any) -> Array:
        """(rows, times): a Cox model's chance of no event up to and including each time."""
        if not self.baseline:
            raise InputError(f"Survival curves need a Cox model, and this one is {self.family}.")
        return np.concatenate(map_chunks(self, given, partial(self.light()._survival, times)))

    def _survival(self, times: Any, given: Observations) -> Array:
        return survival_curves(self.baseline, self.eta(given)[:, 0], times, given)

    def features(self, X: Any) -> DenseOrSparse:
        """The matrix that the coefficients multiply."""
        if self.is_additive:
            return self.terms.lookup_features(self._table_or_inputs(X))
        return self._expanded(self.inputs(X))

    def _expanded(self, X: DenseOrSparse) -> DenseOrSparse:
        if not self.terms.is_expanded:
            return X
        check_finite(X)
        expanded = self.terms.expand(X)
        with np.errstate(all="ignore"):
            overflowing = np.flatnonzero(~np.isfinite(expanded.sum(1)))
        if len(overflowing):
            raise InputError(
                f"Row {overflowing[0]} (counting from 0) has values so large that their products overflow. "
                "Check its units."
            )
        return expanded

    def inputs(self, X: Any) -> DenseOrSparse:
        """The features that the columns give, before any product or spline."""
        encoding, width = self.encoding, self.n_inputs
        if arrays.is_table(X):
            if encoding:
                return encoding.transform(X)
            X = _as_numbers(X)
        elif encoding and self.is_additive:
            width = len(encoding.names)
            if any(column.kind in ("category", "date") for column in encoding.special.values()):
                raise InputError(_NEEDS_TABLE)
        elif encoding and encoding.special:
            raise InputError(_NEEDS_TABLE)
        X = arrays.as_features(X)
        if X.shape[1] != width:
            raise InputError(
                f"X has {X.shape[1]} features, but {self.estimator or 'the model'} is expecting "
                f"{width} features as input. Pass the columns that it was fitted on, in that order."
            )
        return X

    def _table_or_inputs(self, X: Any) -> Any:
        return X if self.encoding and arrays.is_table(X) else self.inputs(X)

    def _needed_features(self, table: Any) -> tuple[DenseOrSparse, Array]:
        """The features of a table that may lack the unused columns, and their coefficients."""
        encoding, features = self._needed
        if not len(features):
            return np.zeros((Observations(table, None).n_rows, 0)), self.coef[:, :0]
        X = encoding.transform(table)
        if not self.terms.is_expanded:
            return X, self.coef[:, features]
        if len(features) < self.n_inputs:
            X = _widened(X, features, self.n_inputs)
        return self._expanded(X), self.coef

    def linear_predictor(self, X: Any, offset: Any = None, exposure: Any = None) -> Array:
        """η as (rows, outputs), for any X that a fit takes. `offset` and `exposure` may name its columns."""
        if type(X) is np.ndarray and offset is None and exposure is None and not self._needs_beside:
            return self.base_predictor(X)
        given = Observations(X, None, offset=offset, exposure=exposure)
        parts = map_chunks(self, given, (self.light() if is_source(X) else self).eta)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def base_predictor(self, X: Any) -> Array:
        """η without any offset or exposure, for rows in memory."""
        if self.is_additive:
            return self.terms.lookup_sum(self._table_or_inputs(X), self.coef) + self.intercept
        by_name = self.encoding and arrays.is_table(X)
        X, coef = self._needed_features(X) if by_name else (self.features(X), self.coef)
        with np.errstate(all="ignore"):
            eta = X @ coef.T + self.intercept
        if not by_name:  # The encoding has checked a table's cells.
            check_finite(X)
        return eta

    def eta(self, given: Observations) -> Array:
        """η for rows in memory, whose offset and exposure are values."""
        self.check_beside(given)
        eta = self.base_predictor(given.X)
        offset = self.known_part(given)
        return eta if offset is None else eta + offset[:, None]

    def known_part(self, given: Observations) -> Array | None:
        """The offset plus the logarithm of the exposure; None if these rows have neither."""
        if given.offset is None and given.exposure is None:
            return None
        check_exposure(given.exposure, self.fitted_family, self.log_target)
        every = np.ones(given.n_rows, bool)
        offset = 0.0 if given.offset is None else read_numbers(given, "offset", every)
        with np.errstate(divide="ignore"):  # No exposure gives −∞, and so a prediction of 0.
            return offset + np.log(1.0 * every if given.exposure is None else read_exposure(given, every))

    @property
    def _needs_beside(self) -> int:
        """How many of an offset and an exposure a prediction needs."""
        return self.has_offset + self.has_exposure

    def check_beside(self, given: Observations) -> None:
        """Refuses rows that lack the offset or exposure of training. Either may stand for the other alone."""
        check_exposure(given.exposure, self.fitted_family, self.log_target)
        if sum(values is not None for values in (given.offset, given.exposure)) >= self._needs_beside:
            return
        if self.has_exposure and given.exposure is None:
            raise InputError(
                "This model was fitted with an exposure. Pass exposure= here too; 1 gives the rate."
            )
        raise InputError(
            "This model was fitted with an offset. Pass offset= here too; 0 if these rows have none."
        )

    def light(self, with_bases: bool = False) -> "Model":
        """The same model, small enough to send to a cluster. Explaining needs it `with_bases`."""
        means = self.array_means if with_bases else None
        return replace(self, path=None, cv=None, held_out=None, training=None, tallies=(), means=means)

    def probabilities(self, X: Any, offset: Any = None) -> Array:
        """(rows, classes)."""
        return self.to_probabilities(self.linear_predictor(X, offset))

    def predict(self, X: Any, offset: Any = None, exposure: Any = None) -> Array:
        """The expected target, the likeliest class, or the hazard relative to an average training row's."""
        return self.to_predictions(self.linear_predictor(X, offset, exposure))

    def to_probabilities(self, eta: Array) -> Array:
        return class_probabilities(FAMILIES[self.family], eta)

    def to_predictions(self, eta: Array) -> Array:
        if self.classes is not None:
            return self.classes[likeliest(eta)]
        eta = eta[:, 0] if eta.shape[1] == 1 else eta
        return np.exp(eta) if self.log_target else FAMILIES[self.family].mean(eta - self.reference)


def some_columns(encoding: "Encoding", positions: Array) -> "Encoding":
    """The encoding of some of the columns, which reads a table that lacks the others."""
    listed = positions.tolist()
    special = {at: encoding.special[j] for at, j in enumerate(listed) if j in encoding.special}
    names = tuple(encoding.names[j] for j in listed)
    ends = None if encoding.ends is None else encoding.ends[:, positions]
    return replace(encoding, names=names, means=encoding.means[positions], special=special, ends=ends)


def _widened(X: Any, features: Array, width: int) -> DenseOrSparse:
    """A matrix that has X's columns at these positions, and zeros elsewhere."""
    if isinstance(X, np.ndarray):
        wide = np.zeros((len(X), width), order="F")
        wide[:, features] = X
        return wide
    from scipy import sparse

    return X @ sparse.eye_array(width, format="csr")[features]


def _as_numbers(table: Any) -> Any:
    """A table for a model of an array. Text such as 5% or $1,200 is read as the number that it shows."""
    from shrinkage.columns.frames import open_frame
    from shrinkage.columns.numbers import read_numbers as read_text
    from shrinkage.columns.numbers import typed_numbers

    frame = open_frame(table)
    if frame.numeric.all():
        return table
    numbers = np.empty((frame.n_rows, len(frame.names)), order="F")
    for j in range(len(frame.names)):
        cells = frame.cells(j)
        if (typed := typed_numbers(cells.values)) is not None:
            numbers[:, j] = cells.spread(typed)
        else:
            remedy = "The model was fitted on an array, so every column must hold numbers."
            numbers[:, j] = read_text(cells.distinct()).checked(remedy)
    return numbers


def check_finite(X: DenseOrSparse) -> None:
    """The sum comes first, so that predicting from sound data does not load Numba."""
    # A sparse matrix's own sum would sort and merge the caller's entries in place.
    entries = X if isinstance(X, np.ndarray) else (X if X.format == "csc" else X.tocsr()).data
    with np.errstate(all="ignore"):
        if not np.isfinite(entries.sum(dtype=np.float64)):
            arrays.as_matrix(X).check_finite()


def class_probabilities(family: Family, eta: Array) -> Array:
    return family.mean(np.hstack([-eta, eta]) if eta.shape[1] == 1 else eta)


def likeliest(eta: Array) -> Array:
    """For each row, the position of its likeliest class."""
    return (eta[:, 0] > 0).astype(np.intp) if eta.shape[1] == 1 else eta.argmax(1)
