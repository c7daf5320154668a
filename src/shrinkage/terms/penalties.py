"""From `penalty_factor`, `lower`, `upper` and `feature_groups` to each term's penalty."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.terms.options import FeatureOption, is_by_name
from shrinkage.terms.term import Penalty
from shrinkage.terms.terms import Terms


def with_penalty(terms: Terms, spec: ModelSpec) -> Terms:
    """The terms with the factors, bounds and groups that `spec` gives their features."""
    factors = read_factors(terms, spec.penalty_factor, any_degree=spec.degree == "cv")
    bounds = _read_bounds(terms, spec)
    groups = None if spec.feature_groups is None else _read_groups(terms, spec.feature_groups, factors)
    return replace(terms, penalty=Penalty(None if (factors == 1).all() else factors, bounds, groups))


def read_factors(terms: Terms, given: Any, any_degree: bool = False) -> Array:
    """Each feature's penalty factor."""
    factors = FeatureOption(terms, "penalty_factor", 1.0, any_degree).read(given)
    if not (factors >= 0).all():
        at = int((factors >= 0).argmin())
        raise InputError(
            f"penalty_factor is {factors[at]} for feature {terms.label(at)}. "
            "Give 0 (free), a positive number or inf."
        )
    return factors


def _read_bounds(terms: Terms, spec: ModelSpec) -> Array | None:
    """The lower and upper bounds, as (2, features); None if nothing is bounded."""
    if spec.lower is None and spec.upper is None:
        return None
    any_degree = spec.degree == "cv"
    lower = FeatureOption(terms, "lower", -np.inf, any_degree, inherited=False).read(spec.lower)
    upper = FeatureOption(terms, "upper", np.inf, any_degree, inherited=False).read(spec.upper)
    faults = {
        "are not numbers. Use -inf or inf for no bound": np.isnan(lower) | np.isnan(upper),
        "are crossed. Give a lower bound that is at most the upper": lower > upper,
        "exclude 0, where the path starts. Give lower ≤ 0 ≤ upper, and put a known effect in offset": (
            (lower > 0) | (upper < 0)
        ),
    }
    for fault, wrong in faults.items():
        if wrong.any():
            at = int(wrong.argmax())
            raise InputError(
                f"The bounds of feature {terms.label(at)}, {lower[at]:g} and {upper[at]:g}, {fault}."
            )
    bounds = np.array([lower, upper])
    return bounds if np.isfinite(bounds).any() else None


def _read_groups(terms: Terms, given: Any, factors: Array) -> Array:
    """The code of each feature's group.

    A power or spline joins its input's group; products across the same groups make one of their own.
    """
    codes = _given_codes(terms, given)
    if terms.is_expanded and len(codes) == terms.inputs:
        own = codes.tolist()
        spans = [frozenset([code]) for code in own]
        codes = _codes(spans + [frozenset(own[j] for j in source) for source in terms.sources])
    finite = np.flatnonzero(factors < np.inf)
    shared = np.zeros(codes.max() + 1)
    shared[codes[finite]] = factors[finite]
    if (uneven := finite[shared[codes[finite]] != factors[finite]]).size:
        raise InputError(
            f"penalty_factor differs within the group of feature {terms.label(int(uneven[0]))}. "
            "A group is penalised as one, so give its features the same factor."
        )
    return codes


def _given_codes(terms: Terms, given: Any) -> Array:
    sizes = np.diff(terms.starts)
    if isinstance(given, str):
        return _codes(terms.origins.tolist())
    if is_by_name(terms, given, "feature_groups"):
        return _from_mapping(terms, given)
    labels = np.asarray(given, object)
    if labels.ndim != 1 or len(labels) not in (len(sizes), terms.inputs, terms.width):
        made = f", which make {terms.width:,} features" if terms.width != len(sizes) else ""
        raise InputError(
            f"feature_groups has {labels.size:,} labels, but X has {len(sizes):,} columns{made}. "
            "Give one label for each."
        )
    if missing := [at for at, label in enumerate(labels) if label is None or label != label]:
        raise InputError(f"feature_groups[{missing[0]}] is missing. Give that feature a label of its own.")
    return _codes((np.repeat(labels, sizes) if len(labels) == len(sizes) else labels).tolist())


def _from_mapping(terms: Terms, given: Any) -> Array:
    """Read {column: label} or {label: [columns]}. A feature that is not named is a group of its own."""
    labels: dict[int, Any] = {}
    for key, value in given.items():
        label, names = (key, value) if np.iterable(value) and not isinstance(value, str) else (value, [key])
        for name in names:
            for at in terms.named(name, "feature_groups").tolist():
                if labels.setdefault(at, label) != label:
                    raise InputError(f"feature_groups puts {name!r} in two groups. Groups cannot overlap.")
    return _codes([("named", labels[at]) if at in labels else at for at in range(terms.inputs)])


def _codes(labels: list[Any]) -> Array:
    seen: dict[Any, int] = {}
    return np.array([seen.setdefault(label, len(seen)) for label in labels], np.intp)
