"""The names of the files in the folder that `shrinkage fit --out` writes."""

from pathlib import Path

MODEL, REPORT, EVALUATION = "model.json", "report.html", "evaluation.html"


def model_path(path: Path) -> Path:
    """The model's file, given either that or the folder that holds it."""
    return path / MODEL if path.is_dir() else path
