"""`infer`: the effects of chosen columns, with intervals and p-values."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.analysis.columns import positions_of
from shrinkage.analysis.inference import subjects
from shrinkage.analysis.inference.controls import Controls
from shrinkage.analysis.inference.estimates import Estimates, after_selection, estimates_in
from shrinkage.analysis.inference.regression import Regression, each_target
from shrinkage.analysis.inference.subjects import Subject
from shrinkage.analysis.inference.table import EffectTable, rows_of
from shrinkage.analysis.settings import spec_of, with_choices_made
from shrinkage.api.fitting import fit_model
from shrinkage.api.memory_engine import InMemoryEngine, prepare
from shrinkage.arrays import Array
from shrinkage.checks import one_of
from shrinkage.columns import arrays
from shrinkage.errors import InputError
from shrinkage.families import Target
from shrinkage.model.frames import frame_like
from shrinkage.model.intervals import tail_of
from shrinkage.model.model import Model
from shrinkage.problem.data import Data
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations, target_columns
from shrinkage.targets.sources import read_into_memory

# Each column takes lassos of its own, so more than this must be asked for by name.
_MOST_UNNAMED = 200
# The options that shape only the model's own penalty or choice, which the effects do not use.
_PENALTY = ("l1_ratio", "standardize", "budget", "grouped", "feature_groups", "within_groups", "adaptive")
_CHOICE = ("cv", "scoring", "relax", "max_features", "class_weight", "lower", "upper", "progress", "device")


def infer(
    model: Any,
    X: Any,
    y: Any,
    of: Any = None,
    clusters: Any = None,
    level: float = 0.95,
    *,
    errors: str | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    exposure: Any = None,
    groups: Any = None,
    trials: Any = None,
    strata: Any = None,
) -> Any:
    """The effects of some columns with the others held fixed, each with an interval and a p-value.

    With a penalty, the other columns are chosen by double selection, so there may be more of them than
    rows. At `lam=0` all are kept, and the result is the classical table.

    Args:
        model: An estimator, fitted or not. It gives the family, how the columns are read, and whether
            the other columns act through lines or, for an additive one, through curves and surfaces.
        X: The features, as for `fit`; likewise `y` and the arguments that are not listed.
        of: The names or positions of the columns. None takes them all.
        clusters: A label for each row, or a column's name. Rows with one label may have related errors.
        level: The share of such intervals that hold the true effect.
        errors: "robust", which allows unequal variances, or "classical". None takes "robust", except at
            `lam=0` without clusters.
        groups: The same as `clusters`.

    Returns:
        A frame with `term`, `estimate`, `se`, `lower`, `upper` and `p_value`, and `ratio` with its own
        bounds where the link has one. A category has a row for each level against the first, and then
        one for their joint test.

    Examples:
        >>> import numpy as np, shrinkage as sh
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(200, 500))
        >>> X[:, 0] += X[:, 1]
        >>> found = sh.infer(sh.Lasso(), X, X[:, 0] + 2 * X[:, 1] + rng.normal(size=200), of=[0])
        >>> found["lower"][0] < 1 < found["upper"][0]
        True
    """
    if clusters is not None and groups is not None:
        raise InputError("clusters and groups both say which rows belong together. Give only one of them.")
    spec, fitted = spec_of(model, "infer"), getattr(model, "model_", None)
    groups = clusters if groups is None else groups
    given = Observations(X, y, sample_weight, offset, groups, trials, strata, exposure)
    return frame_like(effect_table(given, spec, fitted, of, level, errors).columns, X, fitted)


def effect_table(
    given: Observations,
    spec: ModelSpec,
    model: Model | None,
    of: Any,
    level: float = 0.95,
    errors: str | None = None,
) -> EffectTable:
    """What `infer` returns as a frame. `given.groups` are the clusters."""
    tail_of(level)
    if model is None and (spec.degree == "cv" or spec.model == "auto"):
        model = fit_model(given, spec)
    if model is not None:
        spec = replace(spec, model="additive" if model.is_additive else "linear")
    spec = with_choices_made(spec, model)
    unpenalised = spec.is_unpenalised
    errors = _kind_of_errors(errors, unpenalised, given.groups is not None)
    if unpenalised and not (spec.lower is None and spec.upper is None and spec.class_weight is None):
        raise InputError("The classical table is of a fit without bounds or class_weight. Leave them out.")
    with threads.budget(spec.n_jobs):
        engine = _engine(given, spec, model)
        clusters, asked = subjects.cluster_codes(engine), _subjects(engine, of, unpenalised)
        rows = []
        for data, outputs in zip(each_target(engine.data), _output_labels(engine), strict=True):
            if unpenalised:
                found = _in_full_fit(data, asked, errors, clusters, strict=of is not None)
            else:
                found = _with_selected_controls(engine, data, asked, clusters)
            for subject, own in zip(asked, found, strict=True):
                rows += rows_of(subject, own, outputs, level, exact=errors == "classical")
    has_ratios = spec.log_target or engine.data.family.target is not Target.REAL
    return EffectTable.of(rows, has_ratios, level, _method(spec, errors, clusters))


def _kind_of_errors(errors: str | None, unpenalised: bool, clustered: bool) -> str:
    if errors is None:
        return "classical" if unpenalised and not clustered else "robust"
    one_of("errors", errors, ("robust", "classical"))
    if errors == "classical" and (clustered or not unpenalised):
        raise InputError("errors='classical' is for lam=0 without clusters. Use errors='robust'.")
    return errors


def _method(spec: ModelSpec, errors: str, clusters: Array | None) -> str:
    selected = f"Effects after double selection of {spec.model} controls"
    fit = "Effects in the unpenalised fit" if spec.is_unpenalised else selected
    kind = f"{errors} errors" if clusters is None else f"errors robust to {clusters.max() + 1:,} clusters"
    return f"{fit}, with {kind}:"


def _engine(given: Observations, spec: ModelSpec, model: Model | None) -> InMemoryEngine:
    """The data with a base level for each category. A fitted model's table has only that model's columns."""
    given = read_into_memory(replace(given, stream=False), spec.categorical_names).with_target_names()
    if model is not None:
        model.check_beside(given)
    if arrays.is_table(given.X):
        from shrinkage.columns.frames import open_frame, split_columns

        names, unused = open_frame(given.X).names, [spec.fold_column] if spec.fold_column else []
        if model is not None and model.encoding:
            known = set(model.encoding.names)
            unused = [name for name in names if name not in known]
            if isinstance(given.groups, str) and given.groups in known:  # It stays a feature too.
                given = replace(given, groups=split_columns(given.X)[given.groups])
        given = replace(given, drop=[*given.drop, *unused])
    defaults = {name: getattr(ModelSpec, name) for name in (*_PENALTY, *_CHOICE)}
    return prepare(given, replace(spec, lam=0.0, **defaults))


def _subjects(engine: InMemoryEngine, of: Any, unpenalised: bool) -> list[Subject]:
    if of is not None:
        if not (positions := positions_of(engine.terms, of, "of")):
            raise InputError("of is empty. Name at least one column.")
    elif unpenalised:
        return subjects.every_term(engine)
    elif len(positions := np.unique(engine.terms.origins).tolist()) > _MOST_UNNAMED:
        raise InputError(
            f"X has {len(positions):,} columns, and each effect takes fits of its own. Name some with of=, "
            "or search among them with select_features(fdr=0.1)."
        )
    return [subjects.subject_of_column(engine, position, whole=unpenalised) for position in positions]


def _output_labels(engine: InMemoryEngine) -> list[list[str | None]]:
    """For each of y's columns, a label for each run of its effects."""
    if engine.data.family.coupled:
        assert engine.response.labels is not None
        first, *others = engine.response.labels.tolist()
        return [[f"{label} against {first}" for label in others]]
    if engine.data.outputs == 1:
        return [[None]]
    return [[name] for name in engine.named.get("y") or target_columns(engine.given.y)]


def _in_full_fit(
    data: Data, asked: list[Subject], errors: str, clusters: Array | None, strict: bool
) -> list[Estimates]:
    """Without `strict`, an effect that cannot be estimated is NaN, so that the rest of the table is shown."""
    wanted = [subject.columns for subject in asked]
    columns = np.union1d(np.flatnonzero(data.factors < np.inf), np.concatenate(wanted))
    found = estimates_in(Regression.of(data, columns[columns >= 0], finite=False), wanted, errors, clusters)
    for subject, own in zip(asked, found, strict=True):
        if strict:
            subjects.check_estimated(subject, own, errors, clusters is not None)
    return found


def _with_selected_controls(
    engine: InMemoryEngine, data: Data, asked: list[Subject], clusters: Array | None
) -> list[Estimates]:
    for subject in asked:
        subjects.check_events(data, len(subject.columns), repr(subject.name))
        subjects.check_varies(data, subject)
    fixed_effects, found = _levels_of_clusters(engine, clusters), {}

    def data_for(subject: Subject) -> Data:
        factors = data.factors.copy()
        factors[[*subject.kept, *fixed_effects]], factors[list(subject.left_out)] = 0, np.inf
        return replace(data, factors=factors)

    if engine.spec.model == "additive":
        from shrinkage.analysis.inference.curves import Curves

        curves = Curves(engine)
        found = {subject: curves.effects(Controls(data_for(subject), clusters), subject) for subject in asked}
    else:
        sharing = defaultdict(list)
        for subject in asked:
            sharing[subject.kept, subject.left_out].append(subject)
        for own in sharing.values():
            controls = Controls(data_for(own[0]), clusters)
            found |= zip(own, after_selection(controls, [subject.columns for subject in own]), strict=True)
    for subject in asked:
        subjects.check_estimated(subject, found[subject], "robust", clusters is not None)
    return [found[subject] for subject in asked]


def _levels_of_clusters(engine: InMemoryEngine, clusters: Array | None) -> list[int]:
    """The indicators of a category that is the clusters themselves. No lasso could tell them from noise."""
    encoding, rows = engine.terms.encoding, engine.data.everything.rows
    if clusters is None or encoding is None:
        return []
    for name in encoding.categories:
        if len(features := encoding.features_of(name)) == clusters.max():
            marked = (clusters[engine.data.matrix.column(j)[rows] == 1] for j in features)
            if all(np.ptp(own) == 0 for own in marked):
                return features.tolist()
    return []
