"""Scores of the kept weights beyond their own test sets: python records/evaluate.py (a minute on a GPU)."""

import json
from pathlib import Path

import allpairs

STRICT = "records/7-7-strict/seed-{}"
WANTED = [
    *(("pretrained", task, 20_000, 0) for task in (*(f"{n}-{n}" for n in range(2, 19)), "1-18", "3-9", "18-2", "64-18")),
    *((STRICT.format(seed), "7-7", 200_000, 20_000) for seed in range(3)),
]

scores = []
for run, task, samples, start in WANTED:
    if run == "pretrained" or Path(run, "model.safetensors").exists():
        scored = allpairs.evaluate(run, task, samples=samples, start=start)
        scores.append({"run": run, "start": start} | {key: scored[key] for key in ("task", "size", "count", "errors")})
        print(*scores[-1].values())
Path(__file__).with_name("evaluations.json").write_text(json.dumps(scores, indent=1) + "\n")
