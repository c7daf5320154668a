"""real jobs through the estimators, each against the tool that its users would pick"""

from benchmarks.isolation import isolated_rows
from benchmarks.jobs import categories, classes, memory, text

COLUMNS = ["workload", "shape", "ours", "peer", "speed-up", "extra MB", "note"]
# Each job takes the folder of data sets, and yields rows of results.
JOBS = {
    f"{task}/{name}": job
    for task, module in {"text": text, "categories": categories, "classes": classes, "memory": memory}.items()
    for name, job in module.JOBS.items()
}


def rows(names: list[str], options, skipped: dict):
    for name in names:
        for row in isolated_rows(__name__, [name, options.data.absolute()], options.cap):
            if "skipped" in row:
                skipped[name] = row["skipped"]
            else:
                yield row | {"name": name + row.get("variant", ""), "task": name.partition("/")[0]}
