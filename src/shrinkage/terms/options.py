"""Options that name features, or that give a value for each."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product as every_choice
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.checks import is_whole
from shrinkage.errors import InputError
from shrinkage.spec.model_spec import MOST_DEGREE
from shrinkage.terms.terms import Terms

_POWER = re.compile(r"(.*)\^\s*([0-9]{1,9})\s*", re.DOTALL)


def is_by_name(terms: Terms, given: Any, option: str) -> bool:
    """Whether an option is a mapping, or a pandas series that stands for one."""
    if not (hasattr(given, "iloc") and terms.names):
        return isinstance(given, Mapping)
    if given.index.dtype.kind == "O":
        return True
    labels, encoding = tuple(map(str, given.index)), terms.encoding
    if encoding and labels != encoding.names and set(labels) == set(encoding.names):
        raise InputError(
            f"The index of {option} has X's columns in another order. Pass {option}.to_dict() to match "
            f"them by name, or {option}.to_numpy() by position."
        )
    return False


def factors_of(terms: Terms, product: Any, option: str) -> list[Array]:
    """The input features that each factor may be, from "a^2*b", ("a", "a", "b") or {"a": 2, "b": 1}."""
    if isinstance(product, str):
        pieces = re.split("[*:]", product.replace("**", "^"))
        matches = [(piece, _POWER.fullmatch(piece)) for piece in pieces]
        powers = [(m[1].strip(), int(m[2])) if m else (piece.strip(), 1) for piece, m in matches]
    elif isinstance(product, Mapping):
        powers = list(product.items())
    else:
        powers = [(key, 1) for key in (product if np.iterable(product) else [product])]
    if not all(is_whole(power) and 1 <= power <= MOST_DEGREE for _, power in powers):
        raise InputError(f"{option} has {product!r}. Each power is a whole number, 1 to {MOST_DEGREE}.")
    return [terms.named(key, option) for key, power in powers for _ in range(power)]


@dataclass(frozen=True)
class FeatureOption:
    """Reads an option that gives each feature a number.

    Attributes:
        any_degree: Whether a mapping may name products that are not among these terms.
        inherited: Whether a product or spline with no value takes the largest of its inputs', and not
            the default.
    """

    terms: Terms
    option: str
    default: float
    any_degree: bool = False
    inherited: bool = True

    def read(self, given: Any) -> Array:
        """A value for each feature, from one number, one for each column or feature, or a mapping."""
        terms = self.terms
        try:
            if is_by_name(terms, given, self.option):
                return self._from_mapping(given)
            numbers = np.asarray(self.default if given is None else given, np.float64)
        except InputError:
            raise
        except (TypeError, ValueError):
            raise InputError(
                f"{self.option} must hold numbers: one for each feature, or a mapping from column name."
            ) from None
        columns = len(terms.starts) - 1
        if terms.encoding and numbers.shape == (columns,):
            return self._extended(numbers[terms.origins])
        if numbers.shape in ((), (terms.width,)):
            return np.full(terms.width, numbers)
        if numbers.shape == (terms.inputs,):
            return self._extended(numbers)
        made = f", which make {terms.width:,} terms" if terms.is_expanded else ""
        raise InputError(
            f"{self.option} has {numbers.size:,} values, but X has {columns:,} columns{made}. "
            "Give one for each."
        )

    def _extended(self, values: Array) -> Array:
        """From a value for each input feature to one for each feature."""
        if self.inherited:
            return self.terms.largest_of_sources(values)
        return np.append(values, np.full(len(self.terms.sources), self.default))

    def _from_mapping(self, given: Any) -> Array:
        values = np.full(self.terms.inputs, self.default)
        added: dict[int, Any] = {}
        for key, value in given.items():
            try:
                values[self.terms.named(key, self.option)] = value
            except InputError:
                features = self._added_features(key)
                if not features and not (self.any_degree and isinstance(key, str)):
                    raise
                added |= dict.fromkeys(features, value)
        values = self._extended(values)
        values[list(added)] = list(added.values())
        return values

    @cached_property
    def _positions(self) -> dict[Any, int]:
        """The position of each feature after the inputs, by its name and by its product."""
        terms = self.terms
        keys = (terms.names or ())[terms.inputs :], terms.products
        return {key: at for kind in keys for at, key in enumerate(kind, terms.inputs)}

    def _added_features(self, key: Any) -> list[int]:
        if not self.terms.encoding and is_whole(key):
            return [key] if 0 <= key < self.terms.width else []
        if not isinstance(key, str):
            return []
        if key in self._positions:
            return [self._positions[key]]
        choices = every_choice(*(factor.tolist() for factor in factors_of(self.terms, key, self.option)))
        return [at for choice in choices if (at := self._positions.get(tuple(sorted(choice)))) is not None]
