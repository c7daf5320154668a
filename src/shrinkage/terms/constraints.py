"""From `lower`, `upper`, `feature_groups` and `grouped` to a bound and a group for each column."""

from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.terms.features import Features


def read_bounds(features: Features, options: ModelSpec) -> Array | None:
    """(2, features); None if nothing is bounded."""
    if options.lower is None and options.upper is None:
        return None
    any_degree = options.degree == "cv"
    lower = features.values(options.lower, "lower", -np.inf, any_degree, inherit=False)
    upper = features.values(options.upper, "upper", np.inf, any_degree, inherit=False)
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
                f"The bounds of feature {features.label(at)}, {lower[at]:g} and {upper[at]:g}, {fault}."
            )
    bounds = np.array([lower, upper])
    return bounds if np.isfinite(bounds).any() else None


def read_groups(features: Features, given: Any, factors: Array) -> Array:
    """A code for each feature. A power or spline joins its feature's group; products across the same
    groups make one of their own."""
    codes = _given_codes(features, given)
    if features.terms and len(codes) == features.inputs:
        own = codes.tolist()
        spans = [frozenset([code]) for code in own]
        codes = _codes(spans + [frozenset(own[j] for j in source) for source in features.terms.sources])
    finite = np.flatnonzero(factors < np.inf)
    shared = np.zeros(codes.max() + 1)
    shared[codes[finite]] = factors[finite]
    if (uneven := finite[shared[codes[finite]] != factors[finite]]).size:
        raise InputError(
            f"penalty_factor differs within the group of feature {features.label(int(uneven[0]))}. "
            "A group is penalised as one, so give its features the same factor."
        )
    return codes


def _given_codes(features: Features, given: Any) -> Array:
    sizes = np.diff(features.encoding.starts) if features.encoding else np.ones(features.inputs, int)
    if isinstance(given, str):
        return _codes(np.repeat(np.arange(len(sizes)), sizes).tolist())
    if features.is_by_name(given, "feature_groups"):
        return _from_mapping(features, given)
    labels = np.asarray(given, object)
    if labels.ndim != 1 or len(labels) not in (len(sizes), features.inputs, features.width):
        made = f", which make {features.width:,} features" if features.width != len(sizes) else ""
        raise InputError(
            f"feature_groups has {labels.size:,} labels, but X has {len(sizes):,} columns{made}. "
            "Give one label for each."
        )
    if missing := [at for at, label in enumerate(labels) if label is None or label != label]:
        raise InputError(f"feature_groups[{missing[0]}] is missing. Give that feature a label of its own.")
    return _codes((np.repeat(labels, sizes) if len(labels) == len(sizes) else labels).tolist())


def _from_mapping(features: Features, given: Any) -> Array:
    """From {column: label} or {label: [columns]}. A feature that is not named is a group of its own."""
    labels: dict[int, Any] = {}
    for key, value in given.items():
        label, names = (key, value) if np.iterable(value) and not isinstance(value, str) else (value, [key])
        for name in names:
            for at in features.named(name, "feature_groups").tolist():
                if labels.setdefault(at, label) != label:
                    raise InputError(f"feature_groups puts {name!r} in two groups. Groups cannot overlap.")
    return _codes([("named", labels[at]) if at in labels else at for at in range(features.inputs)])


def _codes(labels: list[Any]) -> Array:
    seen: dict[Any, int] = {}
    return np.array([seen.setdefault(label, len(seen)) for label in labels], np.intp)
