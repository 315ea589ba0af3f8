"""Scores of kept weights beyond their own test sets, into evaluations.json: python records/evaluate.py [SCENES].

With the default of 20,000 scenes for each task, this takes about an hour on a CPU core. It needs the folder that
`examples/glyphs.py` writes.
"""

import json
import sys
from pathlib import Path

import allpairs

FILE = Path(__file__).with_name("evaluations.json")
SCENES = int(sys.argv[1]) if sys.argv[1:] else 20_000
TASKS = (*(f"{n}-{n}" for n in range(2, 19)), "1-18", "3-9", "18-2", "64-18")
CHANGED = {
    **{
        f"{name}/seed-{seed}": (("2-4", 76), ("4-2", 76), ("8-4", 96), ("4-4", 114))
        for name in ("4-4-cpu", "few-labels-100")
        for seed in range(3)
    },
    **{
        f"{name}/seed-0": (("3-7", 96), ("7-4", 96), ("14-7", 144), ("7-7", 144))
        for name in ("7-7-cpu", "few-labels-7-7")
    },
}
NOVEL = (("4-4", "novel", 1), ("7-7", "novel", 1), ("18-18", "novel", 4), ("64-18", "novel", 20))
UNSEEN = (("4-4", "paper", 10), ("7-7", "paper", 10), ("4-4", "glyphs", 10), ("7-7", "glyphs", 10))
WANTED = [
    *(("pretrained", task, "paper", allpairs.task(task).size, SCENES, 0) for task in TASKS),
    *((f"records/7-7-strict/seed-{seed}", "7-7", "paper", 96, 200_000, 20_000) for seed in range(3)),
    *((f"records/{run}", task, "paper", size, SCENES // 4, 0) for run in CHANGED for task, size in CHANGED[run]),
    *(("pretrained-novel", task, symbols, None, SCENES // fewer, 0) for task, symbols, fewer in NOVEL + UNSEEN),
]

scores = {(each["run"], each["task"], each["symbols"]): each for each in json.loads(FILE.read_text())}
for run, task, symbols, size, samples, start in WANTED:
    if samples > scores.get((run, task, symbols), {"count": 0})["count"]:
        scored = allpairs.evaluate(run, task, size=size, symbols=symbols, samples=samples, start=start)
        scores[run, task, symbols] = {"run": run, "symbols": symbols, "start": start} | {
            key: scored[key] for key in ("task", "size", "count", "errors")
        }
        FILE.write_text(json.dumps(list(scores.values()), indent=1) + "\n")
