"""One job's process: `python -m benchmarks.jobs NAME DATA` prints its rows as JSON."""

import json
import sys
import warnings
from pathlib import Path

from benchmarks.install import Unavailable
from benchmarks.jobs import JOBS

warnings.simplefilter("ignore")
try:
    found = list(JOBS[sys.argv[1]](Path(sys.argv[2])))
except FileNotFoundError as absent:
    found = [{"skipped": f"{absent.filename} is absent; give its folder with --data"}]
except Unavailable as reason:
    found = [{"skipped": str(reason)}]
except ModuleNotFoundError as absent:
    found = [{"skipped": f"{absent.name} is absent; run `pip install --group peers`"}]
print(json.dumps(found))
