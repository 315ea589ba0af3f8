"""Scores of kept weights beyond their own test sets, into evaluations.json: python records/evaluate.py [SCENES].

With the default of 20,000 scenes for each task, this takes about an hour on a CPU core.
"""

import json
import sys
from pathlib import Path

import allpairs

FILE = Path(__file__).with_name("evaluations.json")
SCENES = int(sys.argv[1]) if sys.argv[1:] else 20_000
TASKS = (*(f"{n}-{n}" for n in range(2, 19)), "1-18", "3-9", "18-2", "64-18")
CHANGED = (("2-4", 76), ("4-2", 76), ("8-4", 96), ("4-4", 114))
WANTED = [
    *(("pretrained", task, allpairs.task(task).size, SCENES, 0) for task in TASKS),
    *((f"records/7-7-strict/seed-{seed}", "7-7", 96, 200_000, 20_000) for seed in range(3)),
    *((f"records/few-labels-100/seed-{seed}", *task, SCENES, 0) for task in CHANGED for seed in range(3)),
]

scores = {(each["run"], each["task"]): each for each in json.loads(FILE.read_text())}
for run, task, size, samples, start in WANTED:
    if samples > scores.get((run, task), {"count": 0})["count"]:
        scored = allpairs.evaluate(run, task, size=size, samples=samples, start=start)
        scores[run, task] = {"run": run, "start": start} | {
            key: scored[key] for key in ("task", "size", "count", "errors")
        }
        FILE.write_text(json.dumps(list(scores.values()), indent=1) + "\n")
