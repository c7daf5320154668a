"""Whether a model underfits or overfits, and what would cure it."""

from dataclasses import asdict, replace
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.analysis.diagnosis import account
from shrinkage.analysis.diagnosis.case import Case
from shrinkage.analysis.diagnosis.findings import Findings
from shrinkage.analysis.diagnosis.refit import Draws
from shrinkage.analysis.diagnosis.verdict import examine
from shrinkage.api.fitting import fit_model
from shrinkage.api.memory_engine import InMemoryEngine, prepare
from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.jsonable import jsonable
from shrinkage.model.model import Model
from shrinkage.problem.limits import BASIC, require_plain
from shrinkage.spec.model_spec import HELD_OUT_RULES, ModelSpec
from shrinkage.targets.observations import Observations
from shrinkage.terms.products import product_name


class Diagnosis(Findings):
    """The verdict on a model, with its evidence and remedy. It prints as a short account.

    The attributes are those of `Findings`.
    """

    def __repr__(self) -> str:
        return account.describe(self)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, under the attributes' names. A number that is not finite is None."""
        return jsonable(asdict(self))


def diagnose(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, groups: Any = None
) -> Diagnosis:
    """Say whether a model underfits, overfits or is good, and measure what each remedy would gain.

    Args:
        model: A shrinkage estimator, fitted or not. It is not changed. Its `cv`, `random_state` and
            `n_jobs` apply here too.
        X: The features that it is, or would be, fitted on.
        y: The target.
        sample_weight: How many copies of each row there are.
        offset: A known part of each row's linear predictor.
        groups: A label for each row. The rows of a group stay in one fold.

    Examples:
        >>> import numpy as np, shrinkage as sh
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(200, 3))
        >>> found = sh.diagnose(sh.Ridge(), X, X[:, 0] * X[:, 2] + rng.normal(size=200))
        >>> found.verdict, found.remedy.degree, found.remedy.terms
        ('underfit', 2, ('x0*x2',))
    """
    if isinstance(model, type) or not callable(getattr(model, "options", None)):
        passed = f"the class {model.__name__}" if isinstance(model, type) else f"a {type(model).__name__}"
        raise InputError(
            f"diagnose takes a shrinkage estimator, not {passed}. Pass one such as sh.Ridge(), then X and y."
        )
    given = Observations(X, y, sample_weight, offset, groups)
    return diagnose_with(given, model.options(), getattr(model, "model_", None))


def diagnose_with(given: Observations, options: ModelSpec, model: Model | None = None) -> Diagnosis:
    """`model` is what these options gave, if they have been fitted. It has the `lam` and degree chosen."""
    chosen, options = isinstance(options.lam, str), replace(options, nested=False)
    if given.trials is not None:
        raise InputError("diagnose does not work with trials. Read the held-out error in summary().")
    # Its own curves are of the family's loss along the whole path, so it must be told where these led.
    steered = len(options.l1_ratios) > 1 or options.scoring is not None or options.max_features is not None
    if model is None and (
        steered or options.degree == "cv" or options.budget is not None or (chosen and options.lam != "cv")
    ):
        model = fit_model(given, options)
    lam = float(options.lam) if not chosen else model.lam if model else None
    degree = model.degree if model and options.degree == "cv" else int(options.degree)
    tuned = (
        options.lam in HELD_OUT_RULES
        and options.budget is None
        and options.scoring is None
        and options.max_features is None
    )
    # The verdict needs each row's held-out error on a few folds, not a fit for every row.
    cv = 10 if options.cv is None or (isinstance(options.cv, str) and options.cv == "loo") else options.cv
    options = replace(
        options, cv=cv, max_iter=None, l1_ratio=model.l1_ratio if model and steered else options.l1_ratio
    )
    with threads.budget(options.n_jobs):
        prepared = prepare(given, options).at_degree(degree)
        require_plain(prepared.data, BASIC, "diagnose", "Read the held-out error in summary().")
        at_degree = cache(lambda other: prepared.at_degree(other, _for_any_degree(options, prepared)))
        folds = prepared.folds(options)
        assert folds is not None
        case = Case(
            data=prepared.data,
            folds=folds,
            lam=lam,
            tuned=tuned,
            degree=degree,
            at_degree=lambda other: at_degree(other).data,
            name_of=lambda term: _name(at_degree(1), term),
            origins=_origins(at_degree(1)),
            groups=prepared.splitter.group_codes,
            exchangeable=isinstance(cv, Integral) and prepared.splitter.groups is None,
            draws=Draws(prepared.data, options.generator()),
        )
        return Diagnosis(**vars(examine(case)))


def _for_any_degree(options: ModelSpec, prepared: InMemoryEngine) -> ModelSpec:
    """Without the penalty factors that are for the terms of one degree."""
    factors: Any = options.penalty_factor
    if np.shape(factors) == (prepared.data.n_features,) and not hasattr(factors, "iloc"):
        factors = np.asarray(factors)[: prepared.terms.inputs]
    return replace(options, degree="cv", budget=None, penalty_factor=factors)


def _origins(prepared: InMemoryEngine) -> Array:
    terms, kept = prepared.terms, prepared.data.kept
    origins = np.pad(terms.origins, (0, len(terms.sources)), constant_values=-1)
    return origins if kept is None else origins[kept]


def _name(prepared: InMemoryEngine, term: tuple[int, ...]) -> str:
    """From columns of the matrix."""
    kept, names = prepared.data.kept, prepared.terms.names
    features = term if kept is None else kept[list(term)].tolist()
    return product_name(tuple(map(term.index, term)), [names[j] if names else f"x{j}" for j in features])
