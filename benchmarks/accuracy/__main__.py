"""Runs the contestants, keeps each result in a JSON file, and prints errors over tuned LightGBM's."""

import argparse
import json
import time
import warnings
from itertools import product
from pathlib import Path

from benchmarks import accuracy, machine
from benchmarks.accuracy.contestants import CONTESTANTS
from benchmarks.accuracy.results import draw, print_table
from benchmarks.accuracy.tasks import TASKS, Split

# So that no contestant's time includes its imports, or the loading of compiled code.
WARM_UP_ROWS = 120


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=accuracy.__doc__)
    add = parser.add_argument
    add("--only", nargs="+", default=list(TASKS), choices=list(TASKS), metavar="TABLE")
    add("--contestants", nargs="*", default=list(CONTESTANTS), choices=list(CONTESTANTS))
    add("--splits", type=int, default=3, help="75/25 splits of each table (3)")
    add("--json", type=Path, metavar="FILE", help="results; those already in it are not measured again")
    add("--again", nargs="+", default=[], choices=list(CONTESTANTS), help="but measure these afresh")
    add("--chart", type=Path, metavar="FILE", help="draw error against time, as .png or .svg")
    add("--data", type=Path, default=machine.DATA, metavar="DIR")
    return parser.parse_args()


def measure(contestant: str, split: Split) -> dict[str, float]:
    start = time.process_time()
    model = CONTESTANTS[contestant](split)
    seconds = time.process_time() - start
    predict = model.predict_proba if split.classes else model.predict
    return {"error": split.error(predict(split.X_test)), "seconds": seconds}


def main() -> None:
    options, warm = parse(), set()
    warnings.simplefilter("ignore")
    results = json.loads(options.json.read_text()) if options.json and options.json.exists() else []
    results = [
        row for row in results if row["contestant"] not in options.again or row["table"] not in options.only
    ]
    done = {(row["table"], row["split"], row["contestant"]) for row in results}
    for seed, table, contestant in product(range(options.splits), options.only, options.contestants):
        if (table, seed, contestant) in done or (seed and TASKS[table].exposure):
            continue
        split = TASKS[table].split(options.data, seed)
        if (contestant, split.classes) not in warm:
            warm.add((contestant, split.classes))
            few = split.X.iloc[:WARM_UP_ROWS, :2], split.y[:WARM_UP_ROWS]
            CONTESTANTS[contestant](split._replace(X=few[0], y=few[1], exposure=None))
        results.append({"table": table, "split": seed, "contestant": contestant} | measure(contestant, split))
        if options.json:
            options.json.write_text(json.dumps(results))
    print_table(results)
    if options.chart:
        draw(results, options.chart)


if __name__ == "__main__":
    main()
