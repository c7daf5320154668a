"""Every choice that a fit takes, as one checked record."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.checks import is_number, is_whole, one_of
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES
from shrinkage.spec.settings import Settings, Unsaved, plain

# Picks binomial or multinomial by the number of classes.
LOGISTIC = "logistic"
CLASSIFIERS = ("binomial", "multinomial", LOGISTIC)
# The command's `l1_ratio` when it is told none: the family and the other options settle it.
USUAL_PENALTY: Any = object()
HELD_OUT_RULES = ("cv", "1se")
RULES = (*HELD_OUT_RULES, "aic", "bic", "evidence")
# Float64 cannot tell powers apart long before this.
MOST_DEGREE = 100
# The blends that cross-validation tries for relax=True, as in glmnet.
BLENDS = (1.0, 0.75, 0.5, 0.25, 0.0)
SOLVERS = ("auto", "normal", "gd", "lbfgs", "bfgs", "cg")
# The options that a model's other fields do not tell, or tell only as the value that was chosen.
REMEMBERED: tuple[str, ...] = (
    "cv",
    "random_state",
    "scoring",
    "keep_predictions",
    "max_features",
    "categorical",
    "l1_ratio",
)
REMEMBERED += ("penalty_factor", "lower", "upper", "feature_groups", "class_weight", "relax", "dispersion")
REMEMBERED += ("learning_rate", "max_iter")


@dataclass(frozen=True)
class ModelSpec:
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
    missing: Sequence[Any] | None = None
    device: str = "cpu"
    power: float = 1.5
    dispersion: float | None = None
    threshold: float | None = None
    ties: str = "efron"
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
    # Told (fits done, fits planned), from any thread.
    progress: Callable[[int, int], None] | None = None

    @classmethod
    def pick(cls, arguments: Mapping[str, Any]) -> "ModelSpec":
        """From those of a function's arguments that are options."""
        return cls(**{name: value for name, value in arguments.items() if name in cls.__dataclass_fields__})

    def remembered(self) -> Settings:
        """For the model's file. Folds that are listed row by row are data, which it does not hold."""
        given = {name: getattr(self, name) for name in REMEMBERED}
        listed = self.cv is not None and not np.isscalar(self.cv)
        folds = {"cv": Unsaved(type(self.cv).__name__)} if listed else {}
        return {name: folds.get(name) or plain(value) for name, value in given.items()}

    def __post_init__(self) -> None:
        for name in REMEMBERED:
            if isinstance(lost := getattr(self, name), Unsaved):
                raise InputError(
                    f"This model was fitted with a {lost.kind} as {name}, which its file cannot hold. "
                    f"Give it again with set_params({name}=...)."
                )
        one_of("family", self.family, [*FAMILIES, LOGISTIC])
        if isinstance(self.cv, Iterator):  # The folds may be needed more than once.
            object.__setattr__(self, "cv", list(self.cv))
        if isinstance(self.relax, bool | np.bool_):
            object.__setattr__(self, "relax", True if self.relax else None)
        if self.family == "cox":  # It has no intercept either way, but its columns are centred.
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
        if self.log_target and self.family not in ("gaussian", "multigaussian"):
            raise InputError(
                f"A log target needs the gaussian family, not {self.family}. Leave out one of them."
            )
        one_of("device", self.device, ("cpu", "cuda"))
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
        return 0.0 if self.family in CLASSIFIERS and not selects else 1.0

    @property
    def l1_ratios(self) -> tuple[float, ...]:
        given: Any = self.l1_ratio
        return tuple(given) if np.iterable(given) else (given,)

    @property
    def shape(self) -> float | None:
        """The family's own parameter, if it has one and it is given."""
        family = FAMILIES.get(self.family)
        return getattr(self, family.shape_name) if family and family.shape_name else None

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
        owners = {
            "power": ("tweedie",),
            "dispersion": ("negative_binomial",),
            "ties": ("cox",),
            "class_weight": CLASSIFIERS,
            "grouped": ("multinomial", "binomial", "multigaussian", LOGISTIC),
        }
        for name, families in owners.items():
            if self.family not in families and getattr(self, name) != getattr(ModelSpec, name):
                raise InputError(f"{name} is for the {families[0]} family, not {self.family}. Leave it out.")

    def _check_penalty(self) -> None:
        if isinstance(self.feature_groups, str):
            one_of("feature_groups", self.feature_groups, ("columns",), "a label for each feature, or ")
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
        if self.solver == "normal" and self.family != "gaussian":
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
            lams = np.atleast_1d(np.asarray(self.lams, np.float64))
        except (TypeError, ValueError):
            lams = np.zeros(0)
        if lams.ndim != 1 or not len(lams):
            raise InputError("lams must be a list of one or more numbers, or None for an automatic grid.")
        if not (usable := (lams >= 0) & (lams < np.inf)).all():
            at = usable.argmin()
            raise InputError(f"lams[{at}] is {lams[at]}. Each lam must be finite and not negative.")
        return -np.sort(-lams)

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
