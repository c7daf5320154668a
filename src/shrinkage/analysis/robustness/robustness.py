"""`robustness`: how far a model moves when its data are perturbed."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.analysis.robustness.perturbation import jittered, measure, resampled
from shrinkage.api.fitting import fit_model
from shrinkage.api.memory_engine import prepare
from shrinkage.arrays import Array
from shrinkage.checks import is_number, is_whole, one_of
from shrinkage.errors import ConvergenceWarning, InputError
from shrinkage.path.grid import DEEP, SHALLOW, automatic_grid
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.route import choose_route
from shrinkage.problem.limits import BASIC, require_plain
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations

# Every fourth value of the usual grid: the curves are smooth, and each value costs all the refits.
_STRIDE = 4
_LINES_SHOWN = 9


@dataclass(frozen=True, repr=False, eq=False)
class Robustness:
    """How far refits on perturbed data move. Each array has one entry for each of `lams`.

    Attributes:
        lams: The values, largest first.
        index: The position of the model's own `lam`.
        coef_shift: The root mean square distance of a refit's standardised coefficients from the fit's.
        coef_norm: The length of the fit's standardised coefficients, to compare that with.
        prediction_shift: The root mean square change in a prediction: in y, or in a probability.
        support_shift: Of the features that the fit or a refit uses, the mean share that only one does.
        condition: The condition number of the penalised Hessian of the features in use; NaN where
            they are too many to decompose.
    """

    perturb: str
    repeats: int
    lams: Array
    index: int
    coef_shift: Array
    coef_norm: Array
    prediction_shift: Array
    support_shift: Array
    condition: Array

    @property
    def lam(self) -> float:
        """The model's own `lam`."""
        return float(self.lams[self.index])

    def to_dict(self) -> dict[str, Any]:
        """The result in types that JSON can hold, with None for what is not finite."""
        return {"lam": self.lam} | {
            name: np.where(np.isfinite(value), value.astype(object), np.array(None)).tolist()
            if isinstance(value, np.ndarray)
            else value
            for name, value in vars(self).items()
        }

    def __repr__(self) -> str:
        how = "resampled rows" if self.perturb == "rows" else "noisy features"
        columns = {
            "lam": self.lams,
            "coef norm": self.coef_norm,
            "coef shift": self.coef_shift,
            "prediction shift": self.prediction_shift,
            "condition": self.condition,
        }
        lines = [
            f"Over {self.repeats} refits on {how}, at lam={self.lam:.3g} (*) the standardised coefficients "
            f"move by {self.coef_shift[self.index]:.3g} and the predictions by "
            f"{self.prediction_shift[self.index]:.3g}.",
            "",
            " " + "".join(f"{name:>{len(name) + 3}}" if name != "lam" else f"{name:>9}" for name in columns),
        ]
        for i in sorted({self.index, *np.linspace(0, len(self.lams) - 1, _LINES_SHOWN).astype(int)}):
            cells = (f"{values[i]:>{max(len(name) + 3, 9)}.3g}" for name, values in columns.items())
            lines.append(" *"[int(i == self.index)] + "".join(cells))
        return "\n".join(lines)


def robustness(
    model: Any,
    X: Any,
    y: Any,
    *,
    perturb: str = "rows",
    noise: float = 0.1,
    repeats: int = 30,
    lams: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    random_state: Any = 0,
) -> Robustness:
    """Refit a model's path on perturbed data, and measure how far it moves.

    Args:
        model: An estimator, fitted or not. It is not changed.
        X: As for `fit`, and so are `y`, `sample_weight`, `offset` and `groups`.
        perturb: "rows" resamples them with replacement. "features" adds normal noise to each.
        noise: For "features", the noise's size in standard deviations of the feature.
        repeats: The number of refits.
        lams: The values to measure at, beside the model's own. None takes 25 along its path.
        random_state: Seeds the perturbations.
    """
    if not callable(getattr(model, "options", None)) or isinstance(model, type):
        raise InputError(f"model is {model!r}. Give one of this package's estimators, such as Ridge().")
    one_of("perturb", perturb, ("rows", "features"))
    if not (is_whole(repeats) and repeats >= 1):
        raise InputError(f"repeats is {repeats!r}. Give a whole number from 1, such as 30.")
    if not (is_number(noise) and 0 <= noise < np.inf):
        raise InputError(f"noise is {noise!r}. Give a number that is not negative, such as 0.1.")
    options: ModelSpec = replace(model.options(), random_state=random_state, lams=lams)
    given = Observations(X, y, sample_weight, offset, groups)
    with threads.budget(options.n_jobs):
        lam, options = _settled(model, given, options)
        prepared = prepare(given, options)
        require_plain(prepared.data, BASIC, "robustness", "Compare fits on resampled rows instead.")
        data, grid = prepared.data, options.sorted_lams()
        whole = InMemorySolver(
            data, lambda: data.everything, choose_route(data, 25 if grid is None else len(grid))
        )
        if grid is None:
            tall = len(data.everything.rows) > data.matrix.shape[1]
            grid = automatic_grid(whole, DEEP if tall else SHALLOW)[_STRIDE - 1 :: _STRIDE]
        grid = np.union1d(grid, [lam])[::-1].copy()
        change = resampled(prepared.codes) if perturb == "rows" else jittered(noise)
        moved = measure(whole, grid, options.tol, change, repeats, options.generator())
    if (loose := ~(moved.gaps <= options.tol)).any():
        warnings.warn(
            f"Some refits did not reach tol={options.tol:g}, from lam={grid[loose][0]:.3g} down, so the "
            "shifts there include rounding. Give larger lams, or raise tol.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return Robustness(
        perturb=perturb,
        repeats=int(repeats),
        lams=grid,
        index=int(np.argmax(grid == lam)),
        coef_shift=moved.coefficients,
        coef_norm=moved.size,
        prediction_shift=moved.predictions,
        support_shift=moved.support,
        condition=moved.condition,
    )


def _settled(model: Any, given: Observations, options: ModelSpec) -> tuple[float, ModelSpec]:
    """The model's `lam`, and its options with nothing left to choose."""
    if hasattr(model, "lam_"):
        lam, degree = model.lam_, model.degree_
        options = replace(options, l1_ratio=model.l1_ratio_)
    elif isinstance(options.lam, str) or options.degree == "cv" or len(options.l1_ratios) > 1:
        fitted = fit_model(given, model.options())
        lam, degree = fitted.lam, fitted.degree
        options = replace(options, l1_ratio=fitted.l1_ratio)
    else:
        lam, degree = options.lam, options.degree
    return float(lam), replace(
        options,
        lam=float(lam),
        degree=degree,
        nested=False,
        budget=None,
        solver="auto",
        learning_rate=None,
        max_iter=None,
    )
