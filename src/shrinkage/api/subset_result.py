"""What `select_features` returns, and how it is shown."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage.arrays import Array

_LINES_SHOWN = 15


@dataclass(frozen=True, repr=False, eq=False)
class Selection:
    """The columns that were kept, and the evidence.

    Attributes:
        support: A boolean mask over the columns of X.
        names: The names of all those columns.
        sizes: The numbers of columns that were tried, the forced ones included.
        subsets: For each size, its columns' positions: the forced ones, then in order of entry.
        scores: For each size: AIC, BIC, or the held-out mean squared error or log-loss.
        score_se: The held-out error's standard error; None for AIC and BIC.
        training_error: For each size, the mean squared error or log-loss on the training rows.
        frequencies: For "stability", the share of subsamples that picked each column; else None.
        feature_names: The names of the encoded features, one for each coefficient.
        coef: The refitted coefficients, zero for those left out; (classes, features) past two classes.
        intercept: The refitted intercept, or one for each class.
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
        plain = {name: getattr(self, name) for name in ("method", "criterion", "family", "lam")}
        return plain | {
            "selected": list(self.selected),
            "support": self.support.tolist(),
            "classes": None if self.classes is None else [str(label) for label in self.classes],
            "intercept": np.asarray(self.intercept).tolist(),
            "coefficients": {name: values.tolist() for name, values in self._coefficients()},
            "frequencies": None
            if self.frequencies is None
            else dict(zip(self.names, self.frequencies.tolist(), strict=True)),
            "sizes": [
                {
                    "size": len(subset),
                    "score": float(score) if np.isfinite(score) else None,
                    "columns": list(self._named(subset)),
                }
                for subset, score in zip(self.subsets, self.scores, strict=True)
            ],
        }

    def _coefficients(self) -> list[tuple[str, Array]]:
        return [
            (self.feature_names[j], self.coef[..., j])
            for j in np.flatnonzero(np.atleast_2d(self.coef).any(0))
        ]

    def __repr__(self) -> str:
        kept, score = (
            int(self.support.sum()),
            "held-out error" if self.criterion == "cv" else self.criterion.upper(),
        )
        lines = [
            f"{self.method.capitalize()} selection by {score} keeps {kept:,} of {len(self.names):,} columns."
        ]
        if self.frequencies is not None:
            lines += ["", "picked in  column"]
            order = np.argsort(-self.frequencies, kind="stable")[: kept + 5]
            lines += [
                f"{self.frequencies[j]:>8.0%}{' *'[int(self.support[j])]}  {self.names[j]}" for j in order
            ]
        else:
            lines += ["", f"size  {score:>14}  change"]
            first = max(0, min(kept - self.sizes[0] - _LINES_SHOWN // 2, len(self.sizes) - _LINES_SHOWN))
            for k in range(first, min(first + _LINES_SHOWN, len(self.sizes))):
                now, before = set(self.subsets[k]), set(self.subsets[k - 1] if k else ())
                change = [f"+{name}" for name in self._named(sorted(now - before))]
                change += [f"-{name}" for name in self._named(sorted(before - now))]
                lines.append(
                    " ".join([f"{len(now):>3}{' *'[len(now) == kept]}  {self.scores[k]:>14.6g} ", *change])
                )
        terms = [("(intercept)", self.intercept), *self._coefficients()]
        width = max(len(name) for name, _ in terms)
        how = (
            f"with ridge at lam={self.lam:.3g}, as they separate the classes"
            if self.lam
            else "without a penalty"
        )
        lines += ["", f"Refitted {how}:"]
        lines += [
            f"{name:<{width}}" + "".join(f"{v:>13.6g}" for v in np.atleast_1d(values))
            for name, values in terms
        ]
        return "\n".join(lines)
