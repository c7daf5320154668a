"""What the target is as a whole: its family and classes, and the arrays that the engines fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import add
from typing import Any, NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.checks import is_number
from shrinkage.columns.codes import CodeCounts
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES, Family, Target
from shrinkage.spec.model_spec import LOGISTIC, ModelSpec
from shrinkage.targets.classes import Classes, check_classes, indicators
from shrinkage.targets.rows import Rows, codes_if_repeated


@dataclass(frozen=True)
class TargetSummary:
    """What some rows show of the target. Summaries of different rows add up.

    Attributes:
        rows: Those with a target and a weight.
        low: The least value of each of y's columns.
        high: The greatest.
        counts: With trials, what the rows have shown: True for counts of successes, False for shares.
        codes: For each column, the numbers that may stand for "missing".
        has_suspects: Whether some rows were left out for holding one.
        rates: Whether y was divided by an exposure, which weights it.
        copies: For rates, the sum of the rows' weights without their exposures.
    """

    rows: int
    without_target: int
    low: Array
    high: Array
    classes: Classes | None
    counts: frozenset[bool]
    rates: bool
    codes: tuple[CodeCounts, ...]
    has_suspects: bool
    copies: float = 0.0
    without_weight: int = 0

    @classmethod
    def of(cls, rows: Rows) -> "TargetSummary":
        y = rows.with_weight().y.astype(np.float64, copy=False)
        low, high = y.min(1, initial=np.inf), y.max(1, initial=-np.inf)
        counts = frozenset([] if rows.is_count is None else [rows.is_count])
        has_suspects = any(map(codes_if_repeated, rows.missing_codes))
        return cls(
            y.shape[1],
            rows.without_target,
            low,
            high,
            rows.classes,
            counts,
            rows.exposure is not None,
            rows.missing_codes,
            has_suspects,
            0.0 if rows.exposure is None else float((rows.weights / rows.exposure).sum()),
            rows.without_weight,
        )

    def __add__(self, other: "TargetSummary") -> "TargetSummary":
        return TargetSummary(
            self.rows + other.rows,
            self.without_target + other.without_target,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.classes + other.classes if self.classes and other.classes else None,
            self.counts | other.counts,
            self.rates or other.rates,
            tuple(map(add, self.codes, other.codes)) or self.codes or other.codes,
            self.has_suspects or other.has_suspects,
            self.copies + other.copies,
            self.without_weight + other.without_weight,
        )


def check_has_rows(rows: int, without_target: int, name: str) -> None:
    if not rows and without_target:
        raise InputError(
            f"{name} is missing in every row that has a weight. Check that it is the right column."
        )
    if not rows:
        raise InputError(
            "Every sample_weight is zero, or trials is zero in every row, which leaves no rows. "
            "Give some rows a positive weight."
        )


class EncodedTarget(NamedTuple):
    """What the engines fit. y is (outputs, rows); the weights include the classes' own."""

    y: Array
    weights: Array
    offset: Array | None


class UnknownClass(Exception):
    """A block has a class that the response was learnt without."""


@dataclass(frozen=True, eq=False)
class Response:
    """The family that suits the whole target, with its classes and their weights."""

    family: Family
    outputs: int = 1
    classes: Classes | None = None
    class_weights: Array | None = None
    rates: bool = False
    mean_copies: float = 1.0

    @classmethod
    def learn(cls, summary: TargetSummary, spec: ModelSpec, name: str) -> "Response":
        """`name` is what messages call the target."""
        check_has_rows(summary.rows, summary.without_target, name)
        family = spec.reading_family
        if summary.classes:
            return cls._of_classes(summary.classes, spec, name)
        if family.has_classes:
            _check_proportions(summary, spec, name)
        elif family.target is Target.SURVIVAL and summary.high[-1] == 0:
            raise InputError("y has no events: every row is censored. Check which value marks an event.")
        elif family.non_negative and summary.high[0] == 0:
            raise InputError(f"{name} is zero in every row, so its mean has no logarithm. Check the column.")
        elif family.several_targets:
            outputs = len(summary.low)
            return cls(FAMILIES["gaussian" if outputs == 1 else "multigaussian"], outputs)
        return cls(family, rates=summary.rates, mean_copies=summary.copies / summary.rows or 1.0)

    @classmethod
    def _of_classes(cls, classes: Classes, spec: ModelSpec, name: str) -> "Response":
        count, family = len(classes.labels), spec.reading_family
        if spec.family == LOGISTIC and count > 2:
            family = FAMILIES["multinomial"]
        check_classes(classes, name, two_only=not family.coupled)
        weights = None if spec.class_weight is None else _class_weights(spec.class_weight, classes)
        return cls(family, count if family.coupled else 1, classes, weights)

    @property
    def labels(self) -> Array | None:
        """The classes as predictions give them. Proportions have the classes 0 and 1."""
        if self.classes:
            return self.classes.as_given
        return np.arange(2) if self.family.has_classes else None

    def codes(self, rows: Rows) -> Array:
        """Each row's position among all the classes."""
        assert self.classes and rows.classes
        if rows.classes is self.classes:
            return rows.y[0]
        known = {label: code for code, label in enumerate(self.classes.labels.tolist())}
        if any(label not in known for label in rows.classes.labels.tolist()):
            raise UnknownClass
        return np.array([known[label] for label in rows.classes.labels.tolist()], np.intp)[rows.y[0]]

    def encode(self, rows: Rows) -> EncodedTarget:
        y, weights, offset = rows.y, rows.weights, rows.offset
        if self.classes:
            codes = self.codes(rows)
            y = indicators(codes, self.outputs)
            weights = weights if self.class_weights is None else weights * self.class_weights[codes]
        elif self.family.target is Target.SURVIVAL:
            y = y[-1:]
        if offset is not None and self.family.standardizes_y:
            return EncodedTarget(y - offset, weights, None)
        if offset is not None and self.outputs > 1:
            raise InputError("An offset adds the same to every class, which changes nothing. Leave it out.")
        return EncodedTarget(y, weights, offset)

    def same_as(self, other: "Response") -> bool:
        """Whether both encode rows alike."""
        labels = [own.classes.labels.tolist() if own.classes else None for own in (self, other)]
        weights = [1.0 if own.class_weights is None else own.class_weights for own in (self, other)]
        return labels[0] == labels[1] and np.allclose(weights[0], weights[1], rtol=1e-12, atol=0)


def _check_proportions(summary: TargetSummary, spec: ModelSpec, name: str) -> None:
    if spec.class_weight is not None:
        raise InputError("class_weight needs one class in each row, but y is proportions. Leave it out.")
    if len(summary.counts) > 1:
        raise InputError(
            f"{name} has both fractions and values above 1. Give counts of successes, or shares."
        )
    if summary.high[0] == 0 or summary.low[0] == 1:
        share = summary.low[0]
        raise InputError(f"{name} is {share:g} in every row. A fit needs both successes and failures.")


def _class_weights(given: Any, classes: Classes) -> Array:
    """A weight for each class: as given by label, or so that all have the same total."""
    if not isinstance(given, Mapping):
        return classes.weights.sum() / (len(classes.weights) * classes.weights)
    for label, weight in given.items():
        if not (is_number(weight) and 0 < weight < np.inf):
            raise InputError(
                f"class_weight is {weight!r} for {label!r}. Give a positive number, or drop those rows."
            )
    labels = classes.as_given.tolist()
    codes = {key: find_class(labels, key) for key in given}
    # A fold of an outer search may lack a class; a key is a mistake only if some class has no weight.
    unknown = [key for key, code in codes.items() if code is None]
    if unknown and len(given) - len(unknown) < len(labels):
        raise InputError(f"class_weight names {unknown[0]!r}, but the classes are {labels[:10]}. Use those.")
    weights = np.ones(len(labels))
    for key, code in codes.items():
        if code is not None:
            weights[code] = given[key]
    return weights


def find_class(labels: list[Any], wanted: Any) -> int | None:
    """The position of a class, also where a file or a command spells it otherwise: "1.0" for 1."""
    if wanted in labels:
        return labels.index(wanted)
    from shrinkage.columns.levels import level_text, loose_key

    texts, text = [level_text(label) for label in labels], level_text(wanted)
    if text in texts:
        return texts.index(text)
    near = [code for code, own in enumerate(texts) if loose_key(own) == loose_key(text)]
    return near[0] if len(near) == 1 else None
