"""ModelSpec that name features, or that give a value for each."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product as every_choice
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.checks import is_whole
from shrinkage.errors import InputError
from shrinkage.spec.model_spec import MOST_DEGREE
from shrinkage.terms.terms import Terms

if TYPE_CHECKING:
    from shrinkage.terms.encoding import Encoding

_POWER = re.compile(r"(.*)\^\s*([0-9]{1,9})\s*", re.DOTALL)


def features_named(key: Any, option: str, p: int, encoding: "Encoding | None") -> Array:
    """An array's columns go by position, or by the names x0, x1, ... that the summary gives them."""
    if encoding:
        return encoding.features_of(key)
    position = int(key[1:]) if isinstance(key, str) and key[:1] == "x" and key[1:].isdecimal() else key
    if not (isinstance(position, Integral) and 0 <= int(position) < p):
        raise InputError(
            f"{option} names {key!r}, but X is an array. Use positions from 0 to {p - 1}, or a dataframe."
        )
    return np.array([position])


@dataclass(frozen=True)
class Features:
    """The `inputs` features of an array or an encoded table, and the terms made from them."""

    inputs: int
    encoding: "Encoding | None"
    terms: Terms | None = None

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        names = self.encoding.feature_names if self.encoding else None
        return self.terms.names(names) if self.terms else names

    @property
    def width(self) -> int:
        return self.terms.width if self.terms else self.inputs

    @cached_property
    def origins(self) -> Array:
        """For each of the `inputs`, the position of the column that it was made from."""
        widths = np.diff(self.encoding.starts) if self.encoding else np.ones(self.inputs, np.intp)
        return np.repeat(np.arange(len(widths)), widths)

    def label(self, at: int) -> str:
        """What a message calls a feature."""
        return repr(self.names[at]) if self.names else str(at)

    def named(self, key: Any, option: str) -> Array:
        return features_named(key, option, self.inputs, self.encoding)

    def is_by_name(self, given: Any, option: str) -> bool:
        """Whether an option is a mapping, or a pandas series that stands for one."""
        if not (hasattr(given, "iloc") and self.names):
            return isinstance(given, Mapping)
        if given.index.dtype.kind == "O":
            return True
        labels = tuple(map(str, given.index))
        if self.encoding and labels != self.encoding.names and set(labels) == set(self.encoding.names):
            raise InputError(
                f"The index of {option} has X's columns in another order. Pass {option}.to_dict() to match "
                f"them by name, or {option}.to_numpy() by position."
            )
        return False

    def factors_of(self, product: Any, option: str) -> list[Array]:
        """The features that each factor may be, from "a^2*b", ("a", "a", "b") or {"a": 2, "b": 1}."""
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
        return [self.named(key, option) for key, power in powers for _ in range(power)]

    def values(
        self, given: Any, option: str, default: float, any_degree: bool = False, inherit: bool = True
    ) -> Array:
        """From one number, one for each column, feature or term, or a mapping from names or positions.

        A term that is given no value takes the largest of its features', or without `inherit` the
        default. With `any_degree`, a mapping may name products that are not among these terms.
        """

        def spread(values: Array) -> Array:
            if self.terms and inherit:
                return self.terms.largest_of_sources(values)
            return np.append(values, np.full(self.width - self.inputs, default))

        try:
            if self.is_by_name(given, option):
                return self._from_mapping(given, option, default, any_degree, spread)
            numbers = np.asarray(default if given is None else given, np.float64)
        except InputError:
            raise
        except (TypeError, ValueError):
            raise InputError(
                f"{option} must hold numbers: one for each feature, or a mapping from column name."
            ) from None
        columns = len(self.encoding.names) if self.encoding else self.inputs
        width = self.width
        if self.encoding and numbers.shape == (columns,):
            return spread(np.repeat(numbers, np.diff(self.encoding.starts)))
        if numbers.shape in ((), (width,)):
            return np.full(width, numbers)
        if numbers.shape == (self.inputs,):
            return spread(numbers)
        terms = f", which make {width:,} terms" if self.terms else ""
        raise InputError(
            f"{option} has {numbers.size:,} values, but X has {columns:,} columns{terms}. Give one for each."
        )

    def _from_mapping(
        self, given: Any, option: str, default: float, any_degree: bool, spread: Callable[[Array], Array]
    ) -> Array:
        values = np.full(self.inputs, default)
        own: dict[int, Any] = {}
        for key, value in given.items():
            try:
                values[self.named(key, option)] = value
            except InputError:
                if not (at := self._terms_named(key, option)) and not (any_degree and isinstance(key, str)):
                    raise
                own |= dict.fromkeys(at, value)
        values = spread(values)
        values[list(own)] = list(own.values())
        return values

    @cached_property
    def _positions(self) -> dict[Any, int]:
        """Of each added term, by its name and by its product."""
        if not (self.terms and self.names):
            return {}
        keys = self.names[self.inputs :], self.terms.products
        return {key: at for kind in keys for at, key in enumerate(kind, self.inputs)}

    def _terms_named(self, key: Any, option: str) -> list[int]:
        if not self.encoding and self.terms and is_whole(key):
            return [key] if 0 <= key < self.terms.width else []
        if not isinstance(key, str):
            return []
        if key in self._positions:
            return [self._positions[key]]
        choices = every_choice(*(factor.tolist() for factor in self.factors_of(key, option)))
        return [at for choice in choices if (at := self._positions.get(tuple(sorted(choice)))) is not None]
