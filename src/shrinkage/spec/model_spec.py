"""Every choice that a fit takes, as one checked record."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from numbers import Integral
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.checks import is_number, is_whole, one_of
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES, Family, Target
from shrinkage.spec.additive_options import MODELS, check_additive_options
from shrinkage.spec.settings import Settings, Unsaved, plain

# Picks binomial or multinomial by the number of classes.
LOGISTIC = "logistic"
# The command's `l1_ratio` when it is told none: the family and the other options settle it.
USUAL_PENALTY: Any = object()
HELD_OUT_RULES = ("cv", "1se")
RULES = (*HELD_OUT_RULES, "aic", "bic", "evidence")
# Parts of the names of the measures that rank rows, ours and scikit-learn's.
_RANKING_SCORES = ("auc", "average_precision")
# Float64 cannot tell powers apart long before this.
MOST_DEGREE = 100
# The blends that cross-validation tries for relax=True, as in glmnet.
BLENDS = (1.0, 0.75, 0.5, 0.25, 0.0)
SOLVERS = ("auto", "normal", "gd", "lbfgs", "bfgs", "cg")
# The options that belong to one call, and not to the model that it gives.
_NOT_SAVED = ("lams", "force", "progress")


@dataclass(frozen=True)
class ModelSpec:
    """The options of `cv_path` and of the estimators, which describe them. A model saves the whole record."""

    family: str = "gaussian"
    l1_ratio: float | Sequence[float] = 1.0
    lam: float | str = "cv"
    lams: Any = None
    cv: Any = 10
    standardize: bool = True
    fit_intercept: bool = True
    penalty_factor: Sequence[float] | Mapping[Any, float] | Array | None = None
    tol: float = 1e-4
    n_jobs: int | None = None
    random_state: Any = 0
    keep_predictions: bool = False
    categorical: Sequence[str] | None = None
    degree: int | str = 1
    interactions: Sequence[Any] | None = None
    splines: Sequence[Any] | Mapping[Any, int] | None = None
    budget: float | None = None
    solver: str = "auto"
    # For tests and benchmarks: the names of methods to use, whatever the cost models say.
    force: tuple[str, ...] = ()
    learning_rate: float | None = None
    max_iter: int | None = None
    log_target: bool = False
    decimal: str | None = None
    day_first: bool | None = None
    missing: Sequence[Any] | Mapping[str, Any] | None = None
    device: str = "cpu"
    power: float = 1.5
    dispersion: float | None = None
    threshold: float | None = None
    ties: str = "efron"
    event: Any = None
    class_weight: Mapping[Any, float] | str | None = None
    grouped: bool = False
    lower: Any = None
    upper: Any = None
    feature_groups: Any = None
    within_groups: float = 0.0
    # False is stored as None, because a blend of 0 equals False.
    relax: bool | float | None = None
    adaptive: bool = False
    max_features: int | None = None
    scoring: Any = None
    nested: bool = False
    model: str = "linear"
    pairs: Any = "auto"
    monotone: Mapping[Any, int] | None = None
    # The additive estimators' `shape`, which here is a family's own parameter.
    curve_shape: str | Mapping[Any, str] = "smooth"
    # Whether an additive model of a numeric target may take a log link.
    may_multiply: bool = False
    # Whether an additive model's held-out error is measured. Its fit needs no folds.
    validate: bool = True
    # Told (fits done, fits planned), from any thread.
    progress: Callable[[int, int], None] | None = None

    @classmethod
    def pick(cls, arguments: Mapping[str, Any]) -> "ModelSpec":
        """The record of those of a function's arguments that are options."""
        return cls(**{name: value for name, value in arguments.items() if name in cls.__dataclass_fields__})

    def saved(self) -> Settings:
        """The options as a model's file holds them. Folds listed row by row are data, and left out."""
        given = {name: getattr(self, name) for name in SAVED}
        if not np.isscalar(self.cv):
            given["cv"] = Unsaved(type(self.cv).__name__)
        return {name: plain(value) for name, value in given.items()}

    def __post_init__(self) -> None:
        for name, lost in vars(self).items():
            if type(lost) is Unsaved:
                raise InputError(
                    f"This model was fitted with a {lost.kind} as {name}, which its file cannot hold. "
                    f"Give it again with set_params({name}=...)."
                )
        one_of("family", self.family, [*FAMILIES, LOGISTIC])
        for name in ("cv", "pairs"):  # They may be needed more than once.
            if isinstance(getattr(self, name), Iterator):
                object.__setattr__(self, name, list(getattr(self, name)))
        if isinstance(self.relax, bool | np.bool_):
            object.__setattr__(self, "relax", True if self.relax else None)
        # It has no intercept either way, but its columns are centred.
        if self._family.target is Target.SURVIVAL:
            object.__setattr__(self, "fit_intercept", True)
        if self.l1_ratio is USUAL_PENALTY:
            object.__setattr__(self, "l1_ratio", self._usual_ratio())
        if not (self.l1_ratios and all(is_number(ratio) and 0 <= ratio <= 1 for ratio in self.l1_ratios)):
            raise InputError(
                f"l1_ratio is {self.l1_ratio!r}. Give a number from 0 (ridge) to 1 (lasso), or a list."
            )
        if isinstance(self.lam, str):
            one_of("lam", self.lam, RULES, "a number or ")
        elif not (is_number(self.lam) and 0 <= self.lam < np.inf):
            raise InputError(f"lam is {self.lam!r}. Give a finite number that is not negative, or 'cv'.")
        if not (is_number(self.tol) and 0 < self.tol < np.inf):
            raise InputError(f"tol is {self.tol!r}. Give a positive number, such as 1e-4.")
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs != 0):
            raise InputError(f"n_jobs is {self.n_jobs!r}. Give a number of threads, or -1 for all cores.")
        for name in ("standardize", "fit_intercept", "log_target", "grouped", "adaptive", "nested"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} is {getattr(self, name)!r}. Give True or False.")
        if self.log_target and self._family.target is not Target.REAL:
            raise InputError(
                f"A log target needs the gaussian family, not {self.family}. Leave out one of them."
            )
        one_of("model", self.model, MODELS)
        check_additive_options(self.pairs, self.monotone, self.curve_shape)
        one_of("device", self.device, ("cpu", "cuda"))
        if self.cv is None:
            object.__setattr__(self, "cv", 10)
        if is_whole(self.cv) and self.cv < 2 and self.needs_folds:
            raise InputError(
                f"cv is {self.cv}, but cross-validation needs at least 2 folds. Or give lam a number."
            )
        if self.is_leave_one_out and any(word in str(self.scoring) for word in _RANKING_SCORES):
            raise InputError(
                f"scoring={self.scoring!r} ranks rows against each other, but leave-one-out predicts each "
                "from another fit, which shifts it towards the other class. Use cv=10, or scoring='deviance'."
            )
        self._check_degree()
        self._check_solver()
        self._check_budget()
        self._check_family()
        self._check_penalty()
        self._check_choice()

    def _usual_ratio(self) -> float:
        """Ridge for classes, as in `LogisticRegression`, unless an option is about choosing features."""
        choosing = self.relax, self.feature_groups, self.max_features, self.budget
        selects = self.adaptive or self.grouped or any(option is not None for option in choosing)
        return 0.0 if self._family.has_classes and not selects else 1.0

    @cached_property
    def l1_ratios(self) -> tuple[float, ...]:
        given: Any = self.l1_ratio
        return tuple(given) if np.iterable(given) else (given,)

    @property
    def shape(self) -> float | None:
        """The family's own parameter, if it has one and it is given."""
        return getattr(self, name) if (name := self._family.shape_name) else None

    @property
    def _family(self) -> Family:
        return FAMILIES["binomial" if self.family == LOGISTIC else self.family]

    @property
    def reading_family(self) -> Family:
        """The family as far as it is known before y is read, which may add classes or targets."""
        return self._family if self.shape is None else self._family.with_shape(self.shape)

    @property
    def estimates_shape(self) -> bool:
        """Whether the family has a parameter of its own that must come from the data."""
        return self._family.shape_name is not None and self.shape is None

    @property
    def fold_column(self) -> str | None:
        """The column of fold labels, if `cv` names one."""
        cv = self.cv
        return cv if isinstance(cv, str) and cv != "loo" and not self.folds_in_time else None

    @property
    def categorical_names(self) -> list[str]:
        given = [] if self.categorical is None else self.categorical
        return [given] if isinstance(given, str) else [str(name) for name in given]

    def check_has_names(self, is_table: bool) -> None:
        """Refuses the options that name columns, if X has no names."""
        if self.categorical_names and not is_table:
            raise InputError("categorical names columns of a table, but X is an array. Pass a dataframe.")
        if self.missing is not None and not is_table:
            raise InputError("missing is for the columns of a table, but X is an array. Pass a dataframe.")
        if self.fold_column and not is_table:
            one_of("cv", self.cv, ("loo", "time"), "a count, a splitter, (train, test) pairs, or ")

    @property
    def folds_in_time(self) -> bool:
        return isinstance(self.cv, str) and self.cv.partition(":")[0] == "time"

    @property
    def is_leave_one_out(self) -> bool:
        return isinstance(self.cv, str) and self.cv == "loo"

    @property
    def needs_folds(self) -> bool:
        """Whether fitting one model takes cross-validation."""
        by_folds = self.lam in HELD_OUT_RULES and self.budget is None
        return by_folds or self.degree == "cv" or len(self.l1_ratios) > 1

    @property
    def is_unpenalised(self) -> bool:
        """Whether no coefficient has a penalty, so that each category needs a reference level."""
        lams, factors = self.sorted_lams(), self.penalty_factor
        all_free = factors is not None and not isinstance(factors, Mapping) and not np.any(factors)
        return all_free or (self.lam == 0 if lams is None else lams[0] == 0)

    @property
    def varies_penalty(self) -> bool:
        """Whether features may differ in their penalty: by a factor, a bound or a group."""
        options = self.penalty_factor, self.lower, self.upper, self.feature_groups
        return any(option is not None for option in options)

    @property
    def blend(self) -> float:
        """The penalised fit's share, where cross-validation does not choose it."""
        return 1.0 if self.relax is None else 0.0 if self.relax is True else float(self.relax)

    def _check_family(self) -> None:
        if not (is_number(self.power) and 1 <= self.power <= 2):
            raise InputError(f"power is {self.power!r}. Give a number from 1 (Poisson) to 2 (gamma).")
        if self.dispersion is not None and not (is_number(self.dispersion) and 0 < self.dispersion < np.inf):
            raise InputError(
                f"dispersion is {self.dispersion!r}. Give a positive number, or None to estimate it. "
                "With none at all, use the poisson family."
            )
        one_of("ties", self.ties, ("efron", "breslow"))
        if self.class_weight is not None and not isinstance(self.class_weight, Mapping):
            one_of("class_weight", self.class_weight, ("balanced",), "a mapping from class to weight, or ")
        if self.threshold is not None and not (is_number(self.threshold) and 0 < self.threshold < np.inf):
            raise InputError(
                f"threshold is {self.threshold!r}. Give a positive number, or None to estimate it."
            )
        for name, owners in family_options().items():
            if self._family.name not in owners and not _is_default(name, getattr(self, name)):
                raise InputError(f"{name} is for the {owners[0]} family, not {self.family}. Leave it out.")

    def _check_penalty(self) -> None:
        if isinstance(self.feature_groups, str):
            one_of("feature_groups", self.feature_groups, ("columns",), "a label for each feature, or ")
        if not (is_number(self.within_groups) and 0 <= self.within_groups <= 1):
            raise InputError(
                f"within_groups is {self.within_groups!r}. Give a share from 0 to 1, such as 0.3."
            )
        if not (self.relax is None or self.relax is True or (is_number(self.relax) and 0 <= self.relax <= 1)):
            raise InputError(
                f"relax is {self.relax!r}. Give True, or a blend from 0 (refitted) to 1 (lasso)."
            )
        if self.blend < 1 and not any(self.l1_ratios):
            raise InputError("relax refits the features that an L1 penalty keeps. Give an l1_ratio above 0.")
        if self.max_features is not None and not (is_whole(self.max_features) and self.max_features >= 0):
            raise InputError(f"max_features is {self.max_features!r}. Give a whole number, or None.")

    def _check_choice(self) -> None:
        by_folds = self.lam in HELD_OUT_RULES and self.budget is None
        if self.nested and not by_folds:
            raise InputError("nested=True measures a choice of lam by folds. Use lam='cv' or '1se'.")
        if isinstance(self.lam, str) and not by_folds:
            rule = "budget" if self.budget is not None else f"lam={self.lam!r}"
            asked = {
                "A list for l1_ratio": len(self.l1_ratios) > 1,
                "scoring": self.scoring is not None,
                "max_features": self.max_features is not None,
            }
            for name in filter(asked.get, asked):
                raise InputError(f"{name} does not work with {rule}. Use lam='cv', or leave it out.")

    def _check_degree(self) -> None:
        if isinstance(self.degree, str):
            one_of("degree", self.degree, ("cv",), "a whole number or ")
        elif not (is_whole(self.degree) and 1 <= self.degree <= MOST_DEGREE):
            raise InputError(
                f"degree is {self.degree!r}. Give a whole number from 1 to {MOST_DEGREE}, or 'cv'."
            )

    def _check_solver(self) -> None:
        one_of("solver", self.solver, SOLVERS)
        if self.max_iter is not None and not (is_whole(self.max_iter) and self.max_iter >= 1):
            raise InputError(f"max_iter is {self.max_iter!r}. Give a whole number from 1, or None.")
        if (rate := self.learning_rate) is not None:
            if not (is_number(rate) and 0 < rate < np.inf):
                raise InputError(
                    f"learning_rate is {rate!r}. Give a positive number, or None for a safe one."
                )
            if self.solver != "gd":
                raise InputError(
                    f"learning_rate is the step of solver='gd', but solver is {self.solver!r}. "
                    "Use solver='gd', or leave learning_rate out."
                )
        if self.solver == "normal" and not self._family.quadratic:
            raise InputError(
                "solver='normal' is for least squares only. Use 'auto', 'gd', 'lbfgs', 'bfgs' or 'cg'."
            )
        if self.solver not in ("auto", "gd") and any(self.l1_ratios) and self.lam != 0:
            raise InputError(
                f"solver={self.solver!r} cannot do an L1 penalty, which has no gradient at zero. "
                "Use solver='auto' or 'gd', or the ridge penalty (l1_ratio=0)."
            )

    def _check_budget(self) -> None:
        if self.budget is None:
            return
        if not (is_number(self.budget) and self.budget >= 0):
            raise InputError(f"budget is {self.budget!r}. Give a number that is not negative, or None.")
        if self.budget == 0 and not any(self.l1_ratios):
            raise InputError("No finite lam holds ridge coefficients at 0. Give a budget above 0.")
        if self.lam != "cv":
            raise InputError(
                f"budget takes the place of lam, but lam is {self.lam!r}. Give only one of them."
            )
        if self.degree == "cv":
            raise InputError("A budget means another thing at each degree. Give degree a number, or use lam.")

    def sorted_lams(self) -> Array | None:
        """The given values, largest first."""
        if self.lams is None:
            return None
        try:
            lams = np.array(self.lams, np.float64, ndmin=1)
        except (TypeError, ValueError):
            lams = np.zeros(0)
        if lams.ndim != 1 or not len(lams):
            raise InputError("lams must be a list of one or more numbers, or None for an automatic grid.")
        rising = np.sort(lams)  # NaN comes last.
        if not (rising[0] >= 0 and rising[-1] < np.inf):
            at = ((lams >= 0) & (lams < np.inf)).argmin()
            raise InputError(f"lams[{at}] is {lams[at]}. Each lam must be finite and not negative.")
        return rising[::-1].copy()

    def generator(self) -> np.random.Generator:
        state = self.random_state
        try:
            return np.random.default_rng(
                state.randint(2**31) if isinstance(state, np.random.RandomState) else state
            )
        except (TypeError, ValueError):
            raise InputError(
                f"random_state is {state!r}. Give a whole number that is not negative."
            ) from None


SAVED = tuple(name for name in ModelSpec.__dataclass_fields__ if name not in _NOT_SAVED)


@cache
def family_options() -> dict[str, list[str]]:
    """The options that only some families take, each with the names of those families."""
    families = FAMILIES.values()
    survival = [family.name for family in families if family.target is Target.SURVIVAL]
    classes = [family.name for family in families if family.has_classes]
    several = [family.name for family in families if family.several_targets]
    shapes = {family.shape_name: [family.name] for family in families if family.shape_name}
    return shapes | {
        "ties": survival,
        "event": survival,
        "class_weight": classes,
        "grouped": classes[::-1] + several,
    }


def _is_default(name: str, value: Any) -> bool:
    default = getattr(ModelSpec, name)
    return value is default or (np.isscalar(value) and value == default)
