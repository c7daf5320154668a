"""How a model was asked for, and what to type for the model at another `lam`."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from shrinkage.model.model import Model
from shrinkage.text import shell_quoted

# They choose `lam`, or something that the new command gives as it was chosen.
_CHOOSING = frozenset(
    {
        "lam",
        "budget",
        "max_features",
        "scoring",
        "nested",
        "penalty",
        "l1_ratio",
        "degree",
        "relax",
        "blend",
        "out",
    }
)
_REFIT = "refit"


@dataclass(frozen=True)
class Invocation:
    """A `shrinkage fit` command: its file, and each option's parameter with the words that gave it."""

    file: str
    options: tuple[tuple[str, tuple[str, ...]], ...]
    out: Path | None = None

    def __str__(self) -> str:
        return self._line(word for _, words in self.options for word in words)

    def _line(self, words: Iterable[str]) -> str:
        file = f"./{self.file}" if self.file.startswith("-") and self.file != "-" else self.file
        line = ["shrinkage", "fit", file, *words]
        return " ".join(word if shlex.quote(word) == word else shell_quoted(word) for word in line)

    def before_lam(self, model: Model) -> str:
        """The command for this model's other choices, up to the value of --lam."""
        words = [word for name, own in self.options if name not in _CHOOSING for word in own]
        named = {0.0: "ridge", 1.0: "lasso"}.get(model.l1_ratio)
        words += ["--penalty", named] if named else ["--l1-ratio", repr(model.l1_ratio)]
        words += ["--degree", str(model.degree)] * (model.degree > 1)
        words += ["--blend", repr(model.blend)] * (model.blend < 1)
        return self._line([*words, f"--out={(self.out or Path()) / _REFIT}", "--lam"]) + " "


def around_lam(model: Model, invocation: Invocation | None) -> tuple[str, str]:
    """The text before and after a value of `lam`, in a command or a line of Python that fits that model."""
    if invocation:
        return invocation.before_lam(model), ""
    settings = model.settings
    fixed = {
        "l1_ratio": model.l1_ratio if isinstance(settings.get("l1_ratio"), list) else None,
        "degree": model.degree if settings.get("degree") == "cv" else None,
        "relax": (model.blend < 1 and model.blend) if settings.get("relax") is True else None,
        "nested": False if settings.get("nested") else None,
    }
    more = "".join(f", {name}={value!r}" for name, value in fixed.items() if value is not None)
    more += ", max_features=None" * (settings.get("max_features") is not None)
    beside = ", offset=offset" * model.has_offset + ", exposure=exposure" * model.has_exposure
    beside += ", strata=strata" * (len(model.baseline) > 1)
    return "model.set_params(lam=", f'{more}).fit(X, y{beside}).report("{_REFIT}.html")'
