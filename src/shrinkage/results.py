"""What a fit returns: frozen records of plain arrays, in the user's units."""

from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array, DenseOrSparse

# The rows whose held-out predictions are kept along a whole path.
KEPT_ROWS = 5000


@dataclass(frozen=True, repr=False, eq=False)
class Path:
    """The solutions along a decreasing sequence of `lam`.

    Attributes:
        lams: The values, largest first.
        coefs: (n_lams, p), or (n_lams, classes, p) for the multinomial family. Past 64 MB, mostly
            zero coefficients come as a SciPy CSR array, with the classes side by side.
        intercepts: (n_lams,), or (n_lams, classes).
        gaps: Each solution's duality gap over the null model's loss.
        training_error: Mean squared error, or log-loss, on the training rows.
        null_error: The same for the intercept-only model.
        sds: Each feature's standard deviation; `coefs * sds` are the standardised coefficients.
        feature_names: From a table's columns; None for an array.
        classes: The labels in order; a binomial model predicts the second. None for regression.
        shape: The family's own parameter, given or estimated: a power, dispersion or threshold.
        blend: For a relaxed path, the share of the penalised fit beside its unpenalised refit.
        solvers: The methods that ran, by the names that `force` takes. Cross-validation
            also has "anchors" and "joint_lbfgs", which solve all the folds together.
    """

    family: str
    l1_ratio: float
    lams: Array
    coefs: DenseOrSparse
    intercepts: Array
    gaps: Array
    training_error: Array
    null_error: float
    sds: Array
    feature_names: tuple[str, ...] | None = None
    classes: Array | None = None
    blend: float = 1.0
    solvers: tuple[str, ...] = ()
    shape: float | None = None

    @property
    def dispersion(self) -> float | None:
        """The negative binomial's `shape`."""
        return self.shape if self.family == "negative_binomial" else None

    def coef(self, index: int) -> Array:
        """One solution's coefficients as a dense (outputs, p) array."""
        row = self.coefs[index] if isinstance(self.coefs, np.ndarray) else self.coefs[[index]].toarray()
        return row.reshape(-1, len(self.sds))

    @property
    def n_features(self) -> Array:
        """How many features each solution uses."""
        return np.array([self.coef(i).any(0).sum() for i in range(len(self.lams))])

    def __repr__(self) -> str:
        return (
            f"Path({self.family}, l1_ratio={self.l1_ratio:g}, {len(self.lams)} values of lam from "
            f"{self.lams[0]:.3g} to {self.lams[-1]:.3g}, largest gap {self.gaps.max():.1e})"
        )


@dataclass(frozen=True, repr=False, eq=False)
class HeldOut:
    """Predictions for rows by the fold that did not train on them.

    Attributes:
        rows: Their positions in the data.
        y: Their targets; for classes, positions in `Path.classes`.
        weights: Their sample weights.
        predictions: (n_lams, rows) means or probabilities; multinomial (n_lams, rows, classes).
        offset: The part of their linear predictor that was given, with the logarithm of an exposure that
            did not divide `y`. None without one, and for least squares.
        class_weights: Each class's factor in `weights`, if the fit had any.
    """

    rows: Array
    y: Array
    weights: Array
    predictions: Array
    offset: Array | None = None
    class_weights: Array | None = None


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation:
    """Held-out error along a path.

    Attributes:
        mean: The weighted mean held-out error for each of `lams`: mean squared error, or log-loss.
        se: Its standard error across folds.
        error_name: What the error is.
        null_mean: The intercept-only model's held-out error on the same folds.
        null_se: Its standard error.
        n_folds: The number of folds.
        fold_errors: (n_folds, n_lams); None for closed-form leave-one-out.
        fold_gaps: The largest duality gap of any fold at each value.
        path: The path on all rows.
        held_out: Held-out predictions, for at most 5,000 rows unless all were asked for.
        higher_is_better: Whether `mean` is a score, such as AUC. `lam_min` is then where it is greatest.
        by_blend: Where the relaxed lasso's blend was chosen, `mean` for each one tried.
    """

    mean: Array
    se: Array
    error_name: str
    null_mean: float
    null_se: float
    n_folds: int
    fold_errors: Array | None
    fold_gaps: Array
    path: Path
    held_out: HeldOut
    higher_is_better: bool = False
    by_blend: dict[float, Array] | None = None

    @property
    def lams(self) -> Array:
        """The values tried, largest first."""
        return self.path.lams

    @property
    def _error(self) -> Array:
        return -self.mean if self.higher_is_better else self.mean

    @property
    def index_min(self) -> int:
        """The position of `lam_min`. Of values that tie to within rounding, the largest."""
        return int(np.argmax(self._error <= self._error.min() + 1e-10 * abs(self._error.min())))

    @property
    def index_1se(self) -> int:
        """The position of `lam_1se`."""
        return int(np.argmax(self._error <= self._error[self.index_min] + self.se[self.index_min]))

    @property
    def lam_min(self) -> float:
        """The value with the least held-out error."""
        return float(self.lams[self.index_min])

    @property
    def lam_1se(self) -> float:
        """The largest value whose error is within one standard error of the least."""
        return float(self.lams[self.index_1se])

    def __repr__(self) -> str:
        best = self.index_min
        return (
            f"CrossValidation({self.n_folds} folds, lam_min={self.lam_min:.3g}, lam_1se={self.lam_1se:.3g}, "
            f"{self.error_name} {self.mean[best]:.4g} ± {self.se[best]:.2g})"
        )
