"""What `select_features` returns, and how it is shown."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families import FAMILIES, Target
from shrinkage.jsonable import jsonable
from shrinkage.text import printable

_LINES_SHOWN, _RUNNERS_UP = 15, 5


@dataclass(frozen=True, repr=False, eq=False)
class Selection:
    """The columns that were kept, and the evidence.

    Attributes:
        support: A boolean mask over the columns of X.
        names: The names of all those columns.
        sizes: The numbers of columns that were tried, the forced ones included.
        subsets: For each size, its columns' positions: the forced ones, then in order of entry.
        scores: For each size: AIC, BIC, or the held-out error that cross-validation reports.
        score_se: The held-out error's standard error; None for AIC and BIC.
        training_error: For each size, the same error on the training rows.
        frequencies: For "stability", the share of halves that picked each column, or a
            correlated one that it stands for; else None.
        feature_names: The names of the encoded features, one for each coefficient.
        coef: The refitted coefficients, zero for those left out; (outputs, features) for several
            targets or more than two classes.
        intercept: The refitted intercept, or one for each output. 0 for the Cox family.
        lam: 0; or, where the kept columns separate the classes, the ridge penalty of the refit.
        classes: The labels in order; a two-class model predicts the second. None for regression.
    """

    method: str
    criterion: str
    family: str
    support: Array
    names: tuple[str, ...]
    sizes: Array
    subsets: tuple[tuple[int, ...], ...]
    scores: Array
    score_se: Array | None
    training_error: Array
    frequencies: Array | None
    feature_names: tuple[str, ...]
    coef: Array
    intercept: Any
    lam: float
    classes: Array | None

    @property
    def selected(self) -> tuple[str, ...]:
        """The names of the columns that were kept."""
        return self._named(np.flatnonzero(self.support))

    def _named(self, positions: Any) -> tuple[str, ...]:
        return tuple(self.names[j] for j in positions)

    def to_dict(self) -> dict[str, Any]:
        """The result in types that JSON can hold."""
        shares = self.frequencies
        sizes = zip(self.subsets, self.scores, strict=True)
        values = {name: getattr(self, name) for name in ("method", "criterion", "family", "lam", "selected")}
        values |= {
            "support": self.support,
            "classes": None if self.classes is None else [str(label) for label in self.classes],
            "intercept": self.intercept,
            "coefficients": dict(self._coefficients()),
            "frequencies": None if shares is None else dict(zip(self.names, shares, strict=True)),
            "sizes": [
                {"size": len(own), "score": score, "columns": self._named(own)} for own, score in sizes
            ],
        }
        return jsonable(values)

    def _coefficients(self) -> list[tuple[str, Array]]:
        return [
            (self.feature_names[j], self.coef[..., j])
            for j in np.flatnonzero(np.atleast_2d(self.coef).any(0))
        ]

    def __repr__(self) -> str:
        score = "held-out error" if self.criterion == "cv" else self.criterion.upper()
        kept = f"{self.support.sum():,} of {len(self.names):,} columns"
        evidence = self._by_size(score) if self.frequencies is None else self._by_frequency(self.frequencies)
        lines = [
            f"{self.method.capitalize()} selection by {score} keeps {kept}.",
            "",
            *evidence,
            "",
            *self._refit(),
        ]
        return "\n".join(map(printable, lines))

    def _by_frequency(self, shares: Array) -> list[str]:
        order = np.argsort(-shares, kind="stable")[: self.support.sum() + _RUNNERS_UP]
        rows = (f"{shares[j]:>8.0%}{'*' if self.support[j] else ' '}  {self.names[j]}" for j in order)
        return ["picked in  column", *rows]

    def _by_size(self, score: str) -> list[str]:
        """A line for each size near the chosen one."""
        lines, chosen = [f"size  {score:>14}  change"], int(np.argmax(self.sizes >= self.support.sum()))
        first = max(0, min(chosen - _LINES_SHOWN // 2, len(self.sizes) - _LINES_SHOWN))
        for k in range(first, min(first + _LINES_SHOWN, len(self.sizes))):
            now, before = set(self.subsets[k]), set(self.subsets[k - 1] if k else ())
            change = [f"+{name}" for name in self._named(sorted(now - before))]
            change += [f"-{name}" for name in self._named(sorted(before - now))]
            mark = "*" if k == chosen else " "
            lines.append(" ".join([f"{len(now):>3}{mark}  {self.scores[k]:>14.6g} ", *change]))
        return lines

    def _refit(self) -> list[str]:
        has_intercept = FAMILIES[self.family].target is not Target.SURVIVAL
        terms = [*([("(intercept)", self.intercept)] if has_intercept else []), *self._coefficients()]
        width = max((len(name) for name, _ in terms), default=0)
        cause = "separate the classes" if self.classes is not None else "have no finite unpenalised fit"
        ridge = f"with ridge at lam={self.lam:.3g}, as they {cause}"
        rows = (f"{name:<{width}}" + "".join(f"{v:>13.6g}" for v in np.ravel(own)) for name, own in terms)
        return [f"Refitted {ridge if self.lam else 'without a penalty'}:", *rows]
