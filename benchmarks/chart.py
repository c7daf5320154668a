"""Our speed-up over the fastest peer, as bars from 1x on a log scale, one panel for each report."""

from pathlib import Path

from benchmarks.tables import leader, speed_up

WIN, LOSS, INK = "#2a6fb0", "#c8553d", "#333333"
TITLES = {"jobs": "Real jobs, against LIBLINEAR, glum and scikit-learn", "real": "Paths and cross-validation"}
TITLES |= {"path": "Whole path", "cv": "Cross-validation"}


def draw(reports: list[dict], file: Path) -> None:
    from matplotlib.figure import Figure

    panels = [[row for row in report["rows"] if speed_up(row)] for report in reports]
    if not all(panels):
        raise SystemExit("Nothing to draw: a chart needs a run with both our times and a peer's.")
    figure = Figure(figsize=(6 * len(panels), 1.2 + 0.27 * max(map(len, panels))), layout="constrained")
    axes = figure.subplots(1, len(panels), sharex=True, squeeze=False)[0]
    everything = [speed_up(row) for rows in panels for row in rows]
    for ax, report, rows in zip(axes, reports, panels, strict=True):
        ratios = [speed_up(row) for row in rows]
        colours = [WIN if ratio >= 1 else LOSS for ratio in ratios]
        ax.barh([row["name"] for row in rows], [ratio - 1 for ratio in ratios], 0.7, left=1, color=colours)
        for place, (ratio, peer) in enumerate(zip(ratios, map(leader, rows), strict=True)):
            label = f" {peer.bound}{ratio:.1f}× {peer.name.removeprefix('peer')}"
            ax.text(max(ratio, 1), place, label, va="center", fontsize=8, color=INK)
        ax.axvline(1, color=INK, linewidth=0.8)
        ax.set_xscale("log")
        ax.set_xticks([0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500])
        ax.xaxis.set_major_formatter("{x:g}×")
        ax.minorticks_off()
        ax.set(xlim=(0.9 * min(1, *everything), 2.5 * max(1, *everything)), ylim=(len(rows) - 0.4, -0.6))
        ax.set_xlabel("times faster than the fastest peer")
        ax.set_title(TITLES.get(report["suite"], report["suite"]), loc="left")
        ax.tick_params(axis="y", length=0)
        ax.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(file, dpi=150)
