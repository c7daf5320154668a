"""Each contestant's error and time over tuned LightGBM's on the same splits, as a table and a chart."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy.contestants import EBM_BAGS
from benchmarks.accuracy.tasks import TASKS, TUNED_ON, UNSEEN

REFERENCE = "lightgbm"
STYLES = {
    "additive": ("shrinkage, additive", "#2a6fb0"),
    "linear": ("shrinkage, linear", "#8a8a8a"),
    "ebm": (f"EBM, {EBM_BAGS} of its 14 bags", "#c8553d"),
}


def ratios(results: list[dict], measure: str) -> pd.DataFrame:
    """For each table and contestant, the geometric mean over splits of the measure over LightGBM's."""
    logs = np.log(pd.DataFrame(results).pivot(index=["table", "split"], columns="contestant", values=measure))
    by_table = np.exp(logs.sub(logs[REFERENCE], axis=0).groupby("table").mean())
    return by_table.loc[[name for name in TASKS if name in by_table.index]].drop(columns=REFERENCE)


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def print_table(results: list[dict]) -> None:
    if not any(row["contestant"] == REFERENCE for row in results):
        print(pd.DataFrame(results).to_string())
        return
    table = pd.concat({measure: ratios(results, measure) for measure in ("error", "seconds")}, axis=1)
    for title, names in (("mean, tuned on", TUNED_ON), ("mean, unseen", UNSEEN)):
        if table.index.isin(names).any():
            table.loc[title] = geometric_mean(table[table.index.isin(names)])
    print("Over tuned LightGBM's:\n" + table.to_string(float_format="{:.3f}".format, na_rep=""))


def draw(results: list[dict], file: Path) -> None:
    from matplotlib.figure import Figure

    errors, seconds = ratios(results, "error"), ratios(results, "seconds")
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    ax = figure.subplots()
    for name in errors:
        (label, colour), x, y = STYLES[name], seconds[name].dropna(), errors[name].dropna()
        ax.scatter(x, y, 14, colour, alpha=0.45, linewidths=0)
        mean = geometric_mean(x), geometric_mean(y)
        label = f"{label}: {mean[1]:.2f}× the error in {mean[0]:.2g}× the time ({len(x)} tables)"
        ax.scatter(*mean, 130, colour, edgecolors="white", label=label, zorder=3)
    ax.scatter(1, 1, 130, "#222222", marker="+", label="tuned LightGBM", zorder=4)
    ax.axhline(1, color="#222222", linewidth=0.5)
    ax.set(xscale="log", yscale="log", xlabel="processor time", ylabel="held-out error")
    ax.set_yticks([0.8, 1, 1.5, 2, 3, 5, 10])
    ax.minorticks_off()
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:g}×")
    ax.set_title("A small dot for each table; the large one is their geometric mean", loc="left", fontsize=10)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, fontsize=9, loc="upper right")
    figure.savefig(file, dpi=130)
