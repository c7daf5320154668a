"""From a fit to the estimates of some columns' effects, their standard errors and their tests."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from shrinkage.analysis.inference.controls import Controls
from shrinkage.analysis.inference.regression import Regression
from shrinkage.analysis.inference.sandwich import JACKKNIFE, UNBIASED, Bias, Spread, robust_spreads
from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families import Target
from shrinkage.selection.standard_errors import classical_covariance

# With fewer controls than this for each event, the bias is under a tenth of a standard error at t = 20.
_NEGLIGIBLE_BIAS = 0.005
# A first-order bias of more than this share is not to be trusted.
_MOST_BIAS = 0.15
# A column with under this share of its variance its own is the others' sum, but for rounding in a file.
_LEAST_OWN_SHARE = 1e-8
# Where the ridge is this share of the data's curvature along a direction, the fit is running off along it.
_MOST_HELD = 0.01


@dataclass(frozen=True, eq=False)
class Estimates:
    """The effects of some columns of the matrix, in the user's units.

    With more than two classes there is a run of them for each class but the first, against the first.
    An effect that the data do not determine is NaN.

    Attributes:
        controls: The number of other columns in the fit.
    """

    values: Array
    spread: Spread
    controls: int

    @property
    def se(self) -> Array:
        return np.where(np.isnan(self.values), np.nan, np.sqrt(self.spread.covariance.diagonal()))

    @property
    def p_values(self) -> Array:
        with np.errstate(all="ignore"):
            return 2 * special.stdtr(self.spread.df, -np.abs(self.values) / self.se)

    def inflated(self, factor: float) -> "Estimates":
        """The same with this multiple of the covariance."""
        return replace(self, spread=self.spread._replace(covariance=factor * self.spread.covariance))

    def margins(self, level: float) -> Array:
        """Half the width of each interval."""
        return special.stdtrit(self.spread.df, (1 + level) / 2) * self.se

    def joint_p_value(self, exact: bool = False) -> float:
        """Wald's test that all are 0: Hotelling's T², or the F test if the covariance's shape is `exact`."""
        (covariance, _, df), count, se = self.spread, len(self.values), self.se
        residual_df = df if exact else df - count + 1
        if not (se > 0).all() or residual_df <= 0:
            return np.nan
        t = self.values / se
        wald = float(t @ np.linalg.lstsq(covariance / np.outer(se, se), t)[0])
        if df == np.inf:
            return float(special.chdtrc(count, wald))
        return float(special.fdtrc(count, residual_df, wald / count * residual_df / df))


def estimates_in(
    fit: Regression, wanted: list[Array], errors: str, clusters: Array | None, power: float = UNBIASED
) -> list[Estimates]:
    """The effects of each set of the matrix's columns. The column −1 stands for the intercept."""
    contrasts = [_contrasts(fit, columns) for columns in wanted]
    if errors == "classical":
        if (classical := classical_covariance(fit.solver, fit.solution)) is None:
            raise InputError(
                f"There are too many coefficients ({len(fit.columns):,}) for classical standard errors on "
                f"{fit.solver.n_rows:,} rows. Use a penalised model, which chooses among the other columns."
            )
        information, spreads = classical.information, []
        for own in contrasts:
            root = own @ information.free_root
            spreads.append(
                Spread(root @ root.T * classical.factors[0], np.full(len(own), classical.df), classical.df)
            )
    else:
        information, spreads = fit.information, robust_spreads(fit, contrasts, clusters, power)
    found = []
    for columns, own, spread in zip(wanted, contrasts, spreads, strict=True):
        determined = information.free_variance(own) > 0
        values = np.where(determined, own @ fit.theta[fit.chosen], np.nan)
        if columns[0] < 0 and not fit.solver.data.family.coupled:
            values += fit.solver.scaling.y_centre
        found.append(Estimates(values, spread, len(fit.columns) - int((columns >= 0).sum())))
    return found


def _contrasts(fit: Regression, columns: Array) -> Array:
    """Rows that take the coefficients marked by `fit.chosen` to these columns' effects."""
    scaling, outputs = fit.solver.scaling, len(fit.theta)
    if columns[0] < 0:
        of_columns = -(scaling.centre * scaling.scale)[None]
    else:
        of_columns = (np.searchsorted(fit.columns, columns)[:, None] == fit.every_column) * scaling.scale
    of_outputs = np.eye(outputs)[1:] - np.eye(outputs)[0] if outputs > 1 else np.ones((1, 1))
    return np.kron(of_outputs, of_columns)[:, fit.chosen.ravel()] * scaling.y_scale


def after_selection(controls: Controls, wanted: list[Array]) -> list[Estimates]:
    """The effects of each set of columns beside its own controls. Sets with the same fit share it."""
    sharing = defaultdict(list)
    for at, columns in enumerate(wanted):
        sharing[tuple(controls.of(columns).tolist())].append(at)
    found, family = {}, controls.data.family
    is_biased = family.has_classes or family.target is Target.SURVIVAL
    for kept, places in sharing.items():
        fit = Regression.of(controls.data, np.array(kept))
        # A choice of controls adds variance of its own, which the jackknife's slight excess covers.
        power = UNBIASED if controls.keeps_all(wanted[places[0]]) else JACKKNIFE
        in_fit = estimates_in(fit, [wanted[at] for at in places], "robust", controls.clusters, power)
        bias = Bias(fit) if is_biased and len(fit.columns) > _NEGLIGIBLE_BIAS * controls.size else None
        for at, own in zip(places, in_fit, strict=True):
            found[at] = _corrected(own, fit, _contrasts(fit, wanted[at]), bias, controls.size)
    return [found[at] for at in range(len(wanted))]


def _corrected(
    found: Estimates, fit: Regression, contrasts: Array, bias: Bias | None, size: float
) -> Estimates:
    """Less the bias that many controls give, and NaN where only rounding or the ridge sets an effect."""
    root = fit.information.free_root
    variance = fit.information.free_variance(contrasts)
    alone = np.square(contrasts).sum(1) / fit.at_optimum.curvature.diagonal.sum()
    running = fit.solution.lams[0] * np.square(root).sum(0) > _MOST_HELD
    held = np.square(contrasts @ root[:, running]).sum(1)
    sound = (alone > _LEAST_OWN_SHARE * variance) & (held < variance / 2)
    values = np.where(sound, found.values, np.nan)
    if bias is None:
        return replace(found, values=values)
    values[sound] -= bias.of(contrasts[sound])
    # Taking off a share of the estimate takes off that share of its error.
    return replace(found, values=values).inflated(
        (1 - min(bias.share, len(fit.columns) / size, _MOST_BIAS)) ** 2
    )
