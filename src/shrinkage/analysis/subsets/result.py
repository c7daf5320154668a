"""What `select_features` returns, and how it is shown."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES, Target
from shrinkage.jsonable import jsonable
from shrinkage.model.model import Model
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
        fdr: The false discovery rate, if one chose the columns. No sizes are then tried.
        q_values: With `fdr`, the least rate at which each column is kept; NaN if it was forced in or out.
        model: The refit of the kept columns.
    """

    method: str
    criterion: str
    support: Array
    names: tuple[str, ...]
    model: Model
    sizes: Array = field(default_factory=lambda: np.zeros(0, np.intp))
    subsets: tuple[tuple[int, ...], ...] = ()
    scores: Array = field(default_factory=lambda: np.zeros(0))
    score_se: Array | None = None
    training_error: Array = field(default_factory=lambda: np.zeros(0))
    frequencies: Array | None = None
    fdr: float | None = None
    q_values: Array | None = None

    @property
    def family(self) -> str:
        return self.model.family

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The names of the encoded features, one for each coefficient."""
        return self.model.feature_names

    @property
    def coef(self) -> Array:
        """The refit's coefficients, zero for those left out; (outputs, features) if there are several."""
        return self.model.coef[0] if len(self.model.coef) == 1 else self.model.coef

    @property
    def intercept(self) -> Any:
        """The refit's intercept, or one for each output. 0 for the Cox family."""
        return self.model.intercept[0] if len(self.model.coef) == 1 else self.model.intercept

    @property
    def lam(self) -> float:
        """0; or, where the kept columns separate the classes, the ridge penalty of the refit."""
        return self.model.lam

    @property
    def classes(self) -> Array | None:
        """The labels in order; a two-class model predicts the second. None for regression."""
        return self.model.classes

    def predict(self, X: Any, *, offset: Any = None, exposure: Any = None) -> Array:
        """The refit's expected target, likeliest class or relative hazard, for X as it was given."""
        return self.model.predict(X, offset, exposure)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The refit's probability of each of `classes`."""
        if self.classes is None:
            raise InputError(
                f"Probabilities are of classes, and this selection is {self.family}. Use predict."
            )
        return self.model.probabilities(X, offset)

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
            "fdr": self.fdr,
            "q_values": None if self.q_values is None else dict(zip(self.names, self.q_values, strict=True)),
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
        heading = f"{self.method.capitalize()} selection by {score}"
        if self.q_values is not None:
            heading, evidence = f"A false discovery rate of {self.fdr:g}", self._by_q_value(self.q_values)
        elif self.frequencies is not None:
            evidence = self._by_frequency(self.frequencies)
        else:
            evidence = self._by_size(score)
        return "\n".join(map(printable, [f"{heading} keeps {kept}.", "", *evidence, "", *self._refit()]))

    def _by_q_value(self, q_values: Array) -> list[str]:
        order = np.argsort(q_values, kind="stable")[: self.support.sum() + _RUNNERS_UP]
        tested = order[q_values[order] < 1]
        rows = (f"{q_values[j]:>8.2g}{'*' if self.support[j] else ' '}  {self.names[j]}" for j in tested)
        return [" q-value   column", *rows]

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
