"""Rows of results as text or Markdown. A row is {"name", "shape", "task", "results", "baseline"}."""

from statistics import geometric_mean
from typing import NamedTuple

WIDTHS = {"workload": 28, "shape": 14, "fastest peer": 12, "speed-up": 9}
CONTESTANT_WIDTH, OTHER_WIDTH = 17, 8


class Leader(NamedTuple):
    name: str
    seconds: float
    bound: str  # ">" where it was cut off, so that `seconds` is a lower bound


def leader(row: dict) -> Leader | None:
    """The fastest peer. One that failed or returned a short path does not count."""
    peers = {name: result for name, result in row["results"].items() if name not in ("ours", "floor")}
    finished = [Leader(name, r["seconds"], "") for name, r in peers.items() if r["status"] == "ok"]
    cut_off = [Leader(name, r["limit"], ">") for name, r in peers.items() if r["status"] == "cut off"]
    return min(finished + cut_off, key=lambda peer: peer.seconds, default=None)


def our_time(row: dict) -> float | None:
    ours = row["results"].get("ours", {})
    return ours["seconds"] if ours.get("status") == "ok" else None


def speed_up(row: dict) -> float | None:
    peer, ours = leader(row), our_time(row)
    return peer.seconds / ours if peer and ours else None


def _seconds(value: float) -> str:
    return f"{value:.3g}"


def _outcome(result: dict) -> str:
    if result["status"] == "cut off":
        return f">{_seconds(result['limit'])}"
    if result["status"] == "short":
        return f"{_seconds(result['seconds'])} (short)"
    if result["status"] != "ok":
        return result["status"]
    return _seconds(result["seconds"]) + (f" ({abs(result['gap']):.0e})" if "gap" in result else "")


def cells(row: dict, rows: list[dict]) -> dict[str, str]:
    """Whatever this row has to show, by column."""
    results, ours = row["results"], our_time(row)
    shown = {"workload": row["name"], "shape": row.get("shape", ""), **row.get("cells", {})}
    shown |= {name: _outcome(result) for name, result in results.items()}
    if peer := leader(row):
        shown["fastest peer"] = peer.name
        if ours:
            shown["speed-up"] = f"{peer.bound}{speed_up(row):.2f}x"
    baseline = next((our_time(other) for other in rows if other["name"] == row.get("baseline")), None)
    if ours and baseline:
        shown["cost"] = f"{ours / baseline:.2f}x"
    if ours and "extra_bytes" in results["ours"]:
        shown["extra MB"] = f"{results['ours']['extra_bytes'] / 1e6:.0f}"
    if ours and "excess" in results["ours"]:
        shown["excess"] = f"{results['ours']['excess']:.0e}"
    return shown


def line(report: dict, values: dict[str, str], markdown: bool = False) -> str:
    if markdown:
        return "| " + " | ".join(values.get(column, "") for column in report["columns"]) + " |"
    widths = WIDTHS | dict.fromkeys(report["contestants"], CONTESTANT_WIDTH)
    return " ".join(values.get(c, "").ljust(widths.get(c, OTHER_WIDTH)) for c in report["columns"]).rstrip()


def header(report: dict, markdown: bool = False) -> str:
    columns = report["columns"]
    lines = [f"{report['machine']}. Seconds (worst gap); >: cut off there.", ""]
    lines.append(line(report, {column: column for column in columns}, markdown))
    if markdown:
        lines.append(line(report, dict.fromkeys(columns, "---"), markdown))
    return "\n".join(lines)


def footer(report: dict) -> str:
    """Geometric means, then why any result is missing."""
    rows, lines, causes = report["rows"], [], {}
    for task in dict.fromkeys(row["task"] for row in rows):
        raced = [row for row in rows if row["task"] == task and leader(row)]
        if ratios := [ratio for ratio in map(speed_up, raced) if ratio]:
            lines.append(
                f"Speed-up, {task}: geometric mean {geometric_mean(ratios):.2f}x, "
                f"worst {min(ratios):.2f}x, over {len(ratios)} of {len(raced)} workloads."
            )
    for row in rows:
        for name, result in row["results"].items():
            if result.get("reason"):
                causes.setdefault(f"{name}, {result['status']}: {result['reason']}", []).append(row["name"])
    lines += [f"{cause} ({', '.join(names)})" for cause, names in causes.items()]
    lines += [f"{name}, skipped: {reason}" for name, reason in report["skipped"].items()]
    return "".join(f"\n- {text}" for text in lines)


def table(report: dict, markdown: bool = False) -> str:
    body = [line(report, cells(row, report["rows"]), markdown) for row in report["rows"]]
    return "\n".join([header(report, markdown), *body, footer(report)])
