"""The command line."""

import argparse
import json
import signal
from collections.abc import Iterator
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory

import benchmarks
from benchmarks import chart, install, jobs, machine, raw_tables, startup, tables
from benchmarks.race import Race
from benchmarks.suites import PEERS, SUITES, Case

CONTESTANTS = ["ours", *PEERS]


def parse() -> argparse.Namespace:
    suites = {"jobs": jobs, **SUITES, "startup": startup, "tables": raw_tables}
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=benchmarks.__doc__,
        epilog="suites:\n" + "\n".join(f"  {name:12} {suite.__doc__}" for name, suite in suites.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suite", nargs="?", default="path", choices=[*suites, "show"], metavar="suite", help="or `show`")
    add("files", nargs="*", type=Path, help="for `show`: the JSON of earlier runs")
    add("--only", nargs="+", default=["*"], metavar="NAME", help="workloads, by name or shell pattern")
    add("--contestants", nargs="+", default=CONTESTANTS, choices=CONTESTANTS)
    add("--json", type=Path, metavar="FILE", help="save the results, after each workload")
    add("--markdown", action="store_true", help="print the table as Markdown")
    add("--chart", type=Path, metavar="FILE", help="draw the speed-ups, as .png or .svg")
    add("--excess", action="store_true", help="also measure our objective's excess over a tight solve")
    add("--seed", type=int, default=0, help="for `fresh`")
    add("--splits", type=int, default=0, help="for `tables`: this many splits of every table")
    add("--cap", type=float, default=60, help="seconds that any one call may take (60)")
    add("--patience", type=float, default=1.2, help="cut a peer off at this multiple of the fastest (1.2)")
    add("--lead", type=float, default=float("inf"), help="and at this multiple of our time (never)")
    add("--peers", type=Path, default=install.PEERS, metavar="DIR", help="where the peers are installed")
    add(
        "--data",
        type=Path,
        default=machine.DATA,
        metavar="DIR",
        help="the data sets",
    )
    options = parser.parse_args()
    if (options.suite == "show") != bool(options.files):
        parser.error("JSON files go with `show`, and `show` needs at least one")
    return options


def matching(names: list[str], patterns: list[str]) -> list[str]:
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise SystemExit(f"No workload matches {pattern!r}. This suite has: {', '.join(names)}")
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def race_rows(cases: list[Case], options, folder: Path, skipped: dict) -> Iterator[dict]:
    race = Race(
        folder,
        options.peers.absolute(),
        options.contestants,
        options.cap,
        options.patience,
        options.lead,
        options.excess,
    )
    with closing(race):
        for case in cases:
            try:
                problem = case.build()
            except install.Unavailable as reason:
                skipped[case.name] = str(reason)
                continue
            row = {"name": case.name, "task": case.task, "baseline": case.baseline}
            yield row | {"shape": "{:,}x{:,}".format(*problem.X.shape), "results": race.run(case, problem)}


def plan(options, folder: Path, skipped: dict) -> tuple[list[str], list[str], Iterator[dict]]:
    """The contestants, the table's columns, and its rows, which are measured as they are asked for."""
    if options.suite == "jobs":
        return (
            ["ours", "peer"],
            jobs.COLUMNS,
            jobs.rows(matching(list(jobs.JOBS), options.only), options, skipped),
        )
    if options.suite == "tables":
        chosen = matching(raw_tables.NAMES, options.only)
        return ["ours", "sklearn"], raw_tables.COLUMNS, raw_tables.rows(chosen, options, folder, skipped)
    if options.suite == "startup":
        trials, names = startup.trials(folder, options.cap), ["ours", "numpy", "sklearn"]
        chosen = matching(list(trials), options.only)
        rows = ({"name": name, "task": "startup", "results": trials[name]()} for name in chosen)
        return names, ["workload", *names, "speed-up"], rows
    cases = SUITES[options.suite](options)
    chosen = matching([case.name for case in cases], options.only)
    chosen += [case.baseline for case in cases if case.name in chosen]
    cases = [case for case in cases if case.name in chosen]
    entered = {"ours"}.union(*(case.peers for case in cases))
    names = [name for name in CONTESTANTS if name in entered and name in options.contestants]
    ours, peers = "ours" in names, any(name in PEERS for name in names)
    optional = {
        "fastest peer": peers,
        "speed-up": ours and peers,
        "cost": any(case.baseline for case in cases),
        "floor": ours and any(case.peers for case in cases),
        "extra MB": ours,
        "excess": ours and options.excess,
    }
    columns = ["workload", "shape", *names, *(column for column, shown in optional.items() if shown)]
    return names, columns, race_rows(cases, options, folder, skipped)


def run(options) -> dict:
    machine.use_two_cores()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so that the workers stop too
    report = {"suite": options.suite, "machine": machine.describe(), "rows": [], "skipped": {}}
    with TemporaryDirectory() as folder:
        report["contestants"], report["columns"], rows = plan(options, Path(folder), report["skipped"])
        print(tables.header(report, options.markdown), flush=True)
        with closing(rows):
            for row in rows:
                report["rows"].append(row)
                print(tables.line(report, tables.cells(row, report["rows"]), options.markdown), flush=True)
                if options.json:
                    options.json.write_text(json.dumps(report, indent=1))
    print(tables.footer(report))
    return report


def main() -> None:
    options = parse()
    if options.suite == "show":
        reports = [json.loads(file.read_text()) for file in options.files]
        print("\n\n".join(tables.table(report, options.markdown) for report in reports))
    else:
        reports = [run(options)]
    if options.chart:
        chart.draw(reports, options.chart)
    ours = [row["results"].get("ours") for report in reports for row in report["rows"]]
    if any(result["status"] != "ok" for result in ours if result):
        raise SystemExit("shrinkage did not finish every workload.")


if __name__ == "__main__":
    main()
