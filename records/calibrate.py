"""Stores the calibration behind `unsure` with the shipped and the kept weights: python records/calibrate.py.

Training does this for a new run. The shipped weights serve many tasks, so for each alphabet their threshold is
the highest that any number of pairs needs. It takes minutes on a CPU.
"""

from pathlib import Path

import torch

import allpairs
from allpairs.evaluation.calibration import calibrate, calibrate_run, is_calibrated, observer, save_calibration
from allpairs.runs.folder import PRETRAINED, WEIGHTS, RunFolder

CPU = torch.device("cpu")
TASKS = {
    "pretrained": [allpairs.task(f"{pairs}-{types}") for pairs in (1, 2, 3, 5, 8, 18) for types in (4, 9, 18)],
    "pretrained-novel": [allpairs.task(f"{pairs}-{max(pairs, 4)}", symbols="novel") for pairs in (1, 2, 4, 7)],
}

for name, tasks in TASKS.items():
    if not is_calibrated(shipped := RunFolder.named(name)):
        observe = observer(allpairs.load(name).to(memory_format=torch.channels_last), tasks[0], CPU)
        save_calibration(shipped, calibrate(observe, tasks, fitted=400, scanned=2400, judged=1000))
for weights in (*PRETRAINED.glob(f"*/{WEIGHTS}"), *sorted(Path(__file__).parent.glob(f"*/seed-*/{WEIGHTS}"))):
    if not is_calibrated(folder := RunFolder(weights.parent)):
        calibrate_run(folder, allpairs.load(folder.path), folder.config().task(), CPU)
