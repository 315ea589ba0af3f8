"""`allpairs.train`: check the request, claim its folder, and run or resume."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from allpairs import tasks
from allpairs.data.tensors import pick_device
from allpairs.models import Factory
from allpairs.models.torch_state import default_settings, seeded
from allpairs.quantities import parse_count
from allpairs.runs.recorder import Result
from allpairs.runs.resolve import Count, make_request, merged_options
from allpairs.training.callbacks import Callback, TensorBoard
from allpairs.training.distributed import process_group
from allpairs.training.identity import locate
from allpairs.training.optimizers import OptimizerFactory
from allpairs.training.own_code import ExtraLoss, OwnCode
from allpairs.training.run import Run


def train(
    task: str | Path | tasks.Task,
    model: str | Factory | None = None,
    *,
    recipe: str | None = None,
    samples: Count = None,
    minutes: float | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    device: str | torch.device = "auto",
    size: int | None = None,
    symbols: str | Path | None = None,
    corruption: str | None = None,
    train_set: Count = None,
    labels: Count = None,
    eval_samples: Count = None,
    batch_size: Count = None,
    lr: float | None = None,
    optimizer: str | OptimizerFactory | None = None,
    extra_loss: ExtraLoss | Sequence[ExtraLoss] | None = None,
    model_options: dict[str, Any] | None = None,
    recipe_options: dict[str, Any] | None = None,
    preset: str | None = None,
    data_dir: str | Path | None = None,
    csv: str | Path | None = None,
    label_column: str | int | None = None,
    tensorboard: bool = False,
    callbacks: Sequence[Callback] = (),
) -> Result:
    """Train a model on a task or on files, and score it. The same call again resumes the run, or returns its result."""
    began, device = time.perf_counter(), pick_device(device)
    task = tasks.task(task, size, data_dir, symbols=symbols, corruption=corruption, csv=csv, label_column=label_column)
    with default_settings():
        code = OwnCode.given(model, optimizer, extra_loss)
    recipe_options = merged_options(
        recipe_options,
        batch_size=None if batch_size is None else parse_count(batch_size, "the batch size", 2),
        lr=lr,
        optimizer=None if code.optimizer else optimizer,
    )
    name, budgets = code.model.name if code.model else None, (samples, minutes, train_set, eval_samples)
    request = make_request(
        task, name, recipe, seed, *budgets, preset, model_options, recipe_options, code.parts, labels
    )
    folder, stored, config = locate(request, task, code, out, device)
    if (result := folder.result()) is None:
        callbacks = [*callbacks, *([TensorBoard()] if tensorboard else [])]
        with (
            process_group(device) as distributed,
            default_settings(distributed.device, benchmark=True),
            seeded(request.seed, distributed.device),
        ):
            run = Run(config, task, code, distributed, estimates=bool(callbacks))
            distributed.barrier()  # all have looked at the folder before the main rank writes to it
            with folder.claimed(run.config, stored) if distributed.is_main else nullcontext():
                result = run.execute(folder, callbacks if distributed.is_main else [], began)
    return Result(result, folder=folder.path)
