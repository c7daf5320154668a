"""Learning the products and splines that `degree`, `interactions` and `splines` ask for.

`learn_terms` reads only a `FeatureSummary`, so streamed rows give the same terms as rows in memory.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from itertools import product as every_choice
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.checks import is_whole
from shrinkage.errors import InputError
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.terms.options import factors_of
from shrinkage.terms.products import Factors, Product
from shrinkage.terms.splines import FEWEST_KNOTS, KNOTS, Spline
from shrinkage.terms.summary import FeatureSummary
from shrinkage.terms.terms import Terms

# Features are listed and named one by one, which takes about a second for this many.
MOST_TERMS = 200_000
MOST_KNOTS = 200
# The solver squares each feature, and float64 ends at 1e308.
_LARGEST_DIGITS = 150
# A mean this many sds from zero gives x and x² a correlation over 0.997, and x³ is worse.
_FAR_FROM_ZERO = 10


def adds_terms(spec: ModelSpec, degree: int) -> bool:
    """Whether there is anything for `learn_terms` to learn, and so a summary to make."""
    return degree > 1 or bool(_listed(spec.interactions) or _listed(spec.splines))


def spline_knots(terms: Terms, spec: ModelSpec) -> dict[int, int]:
    """For each input feature that is to have a spline, the number of knots that is asked for."""
    asked = spec.splines if isinstance(spec.splines, Mapping) else dict.fromkeys(_listed(spec.splines), KNOTS)
    knots = {}
    for key, count in asked.items():
        if not (is_whole(count) and FEWEST_KNOTS <= count <= MOST_KNOTS):
            raise InputError(f"splines gives {key!r} {count!r} knots. Give {FEWEST_KNOTS} to {MOST_KNOTS}.")
        features = _without_mark(terms, terms.named(key, "splines"))
        if len(features) != 1:
            raise _no_spline(repr(key))
        knots[features[0]] = int(count)
    return knots


def count_features(terms: Terms, summary: FeatureSummary, degree: int) -> int:
    """The number of input features and their products up to this degree."""
    return Factors(terms.starts, summary.is_binary).count(degree)


def learn_terms(
    terms: Terms, summary: FeatureSummary, spec: ModelSpec, degree: int, room: float = math.inf
) -> Terms:
    """The columns' terms, with their fills from the summary, and the products and splines of `spec`.

    Args:
        room: The number of features that may be added, if memory allows fewer than `MOST_TERMS`.
    """
    terms = Terms(terms.inputs, terms.encoding).relearnt(summary.observed)
    factors, most = Factors(terms.starts, summary.is_binary), int(min(room, MOST_TERMS))
    count = factors.count(degree)
    _refuse_too_many(terms, count, most, f"degree={degree}")
    named = [(given, factors_of(terms, given, "interactions")) for given in _listed(spec.interactions)]
    count += sum(math.prod(map(len, choices)) for _, choices in named)
    _refuse_too_many(terms, count, most, "The interactions")
    products = (product for given, choices in named for product in _products(terms, factors, given, choices))
    interactions = tuple(product for product in dict.fromkeys(products) if len(product) > degree)
    splines = tuple(
        Spline.learn(j, summary.observed.distinct[j], knots) for j, knots in spline_knots(terms, spec).items()
    )
    for spline in splines:
        if not spline.width:
            raise _no_spline(terms.label(spline.feature))
    _refuse_too_many(terms, count + sum(spline.width for spline in splines), most, "The splines")
    terms = replace(terms, polynomial=factors.polynomial(degree), interactions=interactions, splines=splines)
    if spec.fit_intercept:  # Without one, (x - c)² would bring in a constant.
        terms = replace(terms, centres=_centres(terms, summary))
    _refuse_overflow(terms, summary)
    return terms


def _centres(terms: Terms, summary: FeatureSummary) -> dict[int, float]:
    """A round value near the mean of each date, and of each number far from zero, that is in a product."""
    means, sds = summary.means_and_sds()
    multiplied = {j for product in terms.products for j in product} - _changed_by_centring(terms)
    centres = {}
    for j in sorted(multiplied):
        if summary.is_binary[j] or not 0 < sds[j] < np.inf:
            continue
        # The margin keeps an sd of exactly 1 or 10 from being rounded either way.
        decimals = -math.floor(math.log10(sds[j]) + 1e-6)
        if terms.is_date(j):
            centres[j] = _rounded(means[j], max(decimals, 0))
        elif abs(means[j]) > _FAR_FROM_ZERO * sds[j]:
            centres[j] = _rounded(means[j], decimals)
    return centres


def _rounded(mean: float, decimals: int) -> float:
    """Halves, which evenly spaced values often give, round up however the blocks were summed."""
    return round(float(mean) + 1e-4 * 10.0**-decimals, decimals)


def _changed_by_centring(terms: Terms) -> set[int]:
    """The features whose centring would give another model: (a - c)²·b brings in a·b, which may be absent."""
    present = set(terms.products) if terms.interactions else set()
    return {
        j
        for product in terms.interactions
        for at, j in enumerate(product)
        if len(product) > 2 and product[:at] + product[at + 1 :] not in present
    }


def _products(terms: Terms, factors: Factors, given: Any, choices: list[Array]) -> list[Product]:
    """The products that one entry of `interactions` stands for."""
    if len(choices) < 2:
        raise InputError(
            f"interactions has {given!r}, which is no product. Give a list of products, "
            "such as ['a*b', 'a^2*c'] or [('a', 'b')]."
        )
    candidates = every_choice(*(_without_mark(terms, features) for features in choices))
    products = [product for choice in candidates if factors.is_term(product := tuple(sorted(choice)))]
    if not products:
        raise InputError(
            f"interactions has {given!r}, which makes no new term: it has a power of an indicator or "
            "a category, or a column that was left out. Remove it."
        )
    return products


def _without_mark(terms: Terms, features: Array) -> list[int]:
    """A column of numbers stands for its number, not also for its indicator of missing values."""
    listed = features.tolist()
    return listed[:1] if listed and listed[0] in terms.fills else listed


def _no_spline(label: str) -> InputError:
    return InputError(
        f"splines names {label}, but a spline needs numbers or dates with at least {FEWEST_KNOTS} "
        "distinct values. Leave that column out of splines."
    )


def _refuse_too_many(terms: Terms, count: int, most: int, cause: str) -> None:
    if count - terms.inputs > most:
        shown = f"{count:,}" if count < 1e18 else f"{Decimal(count):.2e}"
        raise InputError(
            f"{cause} would turn {terms.inputs:,} features into {shown} terms. "
            f"The limit for these rows is {most:,} new terms. "
            "Lower the degree, drop columns, or name the products that matter with interactions."
        )


def _refuse_overflow(terms: Terms, summary: FeatureSummary) -> None:
    digits = np.log10(np.maximum(summary.largest, 1)).tolist()
    for feature, product in enumerate(terms.products, terms.inputs):
        if (size := sum(digits[j] for j in product)) > _LARGEST_DIGITS:
            raise InputError(
                f"The term {terms.label(feature)} reaches about 1e{size:.0f}, too large to square. "
                "Lower the degree, or divide its columns by a constant."
            )


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if np.iterable(given) and not isinstance(given, str) else [given]
