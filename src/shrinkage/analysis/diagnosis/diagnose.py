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
from shrinkage.analysis.diagnosis.verdict import examine
from shrinkage.analysis.refit import Subsampler
from shrinkage.analysis.settings import chooses_beyond_lam, linear_spec_of, with_choices_made
from shrinkage.api.fitting import fit_model
from shrinkage.api.memory_engine import InMemoryEngine, prepare
from shrinkage.arrays import Array
from shrinkage.jsonable import jsonable
from shrinkage.model.model import Model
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
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    groups: Any = None,
    exposure: Any = None,
    trials: Any = None,
    strata: Any = None,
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
        exposure: For counts and amounts, each row's time or size.
        trials: For proportions, the number of trials in each row.
        strata: For the Cox family, a label for each row.

    Examples:
        >>> import numpy as np, shrinkage as sh
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(200, 3))
        >>> found = sh.diagnose(sh.Ridge(), X, X[:, 0] * X[:, 2] + rng.normal(size=200))
        >>> found.verdict, found.remedy.degree, found.remedy.terms
        ('underfit', 2, ('x0*x2',))
    """
    given = Observations(X, y, sample_weight, offset, groups, trials, strata, exposure, stream=False)
    return diagnose_with(given, linear_spec_of(model, "diagnose"), getattr(model, "model_", None))


def diagnose_with(given: Observations, spec: ModelSpec, model: Model | None = None) -> Diagnosis:
    """Diagnoses these options. `model` is what they gave, if they have been fitted."""
    tuned = spec.lam in HELD_OUT_RULES and spec.budget is spec.scoring is spec.max_features is None
    # The validation curve makes the plain choice of lam itself. Any other choice takes a fit.
    if model is None and (chooses_beyond_lam(spec) or (isinstance(spec.lam, str) and spec.lam != "cv")):
        model = fit_model(given, replace(spec, nested=False))
    spec = with_choices_made(spec, model)
    # The verdict needs each row's held-out error on a few folds, not a fit for every row.
    spec = replace(spec, cv=ModelSpec.cv) if spec.is_leave_one_out else spec
    with threads.budget(spec.n_jobs):
        engine = prepare(given, spec)
        at_degree = cache(lambda other: engine.at_degree(other, _for_any_degree(spec, engine)))
        case = Case(
            data=engine.data,
            folds=engine.folds(),
            lam=None if isinstance(spec.lam, str) else float(spec.lam),
            tuned=tuned,
            degree=engine.degree,
            at_degree=lambda other: at_degree(other).data,
            name_of=lambda term: _name(at_degree(1), term),
            origins=_origins(at_degree(1)),
            groups=engine.splitter.group_codes,
            exchangeable=isinstance(spec.cv, Integral) and engine.splitter.groups is None,
            subsampler=Subsampler(engine.data, spec.generator()),
        )
        return Diagnosis(**vars(examine(case)))


def _for_any_degree(spec: ModelSpec, engine: InMemoryEngine) -> ModelSpec:
    """The options without the values that they list for the terms of one degree."""
    shortened: dict[str, Any] = {
        name: np.asarray(given)[: engine.terms.inputs]
        for name in ("penalty_factor", "lower", "upper", "feature_groups")
        if np.shape(given := getattr(spec, name)) == (engine.terms.width,) and not hasattr(given, "iloc")
    }
    return replace(spec, degree="cv", budget=None, **shortened)


def _origins(engine: InMemoryEngine) -> Array:
    terms, kept = engine.terms, engine.data.kept
    origins = np.pad(terms.origins, (0, len(terms.sources)), constant_values=-1)
    return origins if kept is None else origins[kept]


def _name(engine: InMemoryEngine, term: tuple[int, ...]) -> str:
    """The name of a product of the matrix's columns."""
    kept, names = engine.data.kept, engine.terms.names
    features = term if kept is None else kept[list(term)].tolist()
    return product_name(tuple(map(term.index, term)), [names[j] if names else f"x{j}" for j in features])
