"""`allpairs.train`: check, claim the folder, and run or resume."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch

from allpairs import tasks
from allpairs.data.tensors import pick_device
from allpairs.errors import AllPairsError
from allpairs.models import Factory, architecture
from allpairs.models.user_code import callable_hash, imported_if_named
from allpairs.quantities import parse_count
from allpairs.tasks.rng import stream_key
from allpairs.training.estimate import estimated_seconds
from allpairs.training.folder import RunFolder
from allpairs.training.journal import Journal, Result
from allpairs.training.learner import Learner
from allpairs.training.loop import Training
from allpairs.training.objective import ExtraLoss, Objective
from allpairs.training.optimizers import OptimizerFactory, Optimizers
from allpairs.training.planning import Count, configure, make_request, on_one_canvas, preset_for
from allpairs.training.team import joined
from allpairs.training.watcher import TensorBoard, Watcher


def train(
    task: str | tasks.Task,
    model: str | Factory | None = None,
    *,
    recipe: str | None = None,
    samples: Count = None,
    minutes: float | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    device: str | torch.device = "auto",
    size: int | None = None,
    train_set: Count = None,
    eval_samples: Count = None,
    batch_size: Count = None,
    lr: float | None = None,
    optimizer: str | OptimizerFactory | None = None,
    extra_loss: str | ExtraLoss | None = None,
    model_options: dict[str, Any] | None = None,
    recipe_options: dict[str, Any] | None = None,
    preset: str | None = None,
    data_dir: str | Path | None = None,
    tensorboard: bool = False,
    watchers: Sequence[Watcher] = (),
) -> Result:
    """Train a model on a task and score it. The same call again resumes the run, or returns its result."""
    began = time.perf_counter()
    task, device = tasks.task(task, size, data_dir), pick_device(device)
    data_dir = task.data_dir if isinstance(task, tasks.NaturalImages) else None
    chosen = None if model is None else architecture(model)
    optimizer, extra_loss = imported_if_named(optimizer), imported_if_named(extra_loss)
    if isinstance(extra_loss, str):
        raise AllPairsError(f"the extra loss must be a function, or file.py:function, not {extra_loss!r}")
    own_optimizer = optimizer if callable(optimizer) else None
    if own_optimizer and lr is not None:
        raise AllPairsError("an optimizer of your own sets its own rate; leave out lr")
    code = {name: callable_hash(each) for name, each in (("optimizer", own_optimizer), ("extra_loss", extra_loss)) if each}
    code |= {"model": chosen.source_hash} if chosen and chosen.source_hash else {}
    named = {"batch_size": batch_size and parse_count(batch_size, "the batch size", 2), "lr": lr, "optimizer": None if own_optimizer else optimizer}
    recipe_options = (recipe_options or {}) | {name: value for name, value in named.items() if value is not None}
    request = make_request(
        task, chosen and chosen.name, recipe, seed, samples, minutes, train_set, eval_samples, preset, model_options, recipe_options, code
    )
    folder = RunFolder.of(request, out)
    stored = folder.stored_config(request)
    if result := folder.result():
        return Result(result, folder=folder.path)
    config = stored or configure(request, task, preset_for(device.type))

    with joined(device) as team, _torch_settings(team.device):
        if min(config.recipe.batch_size, config.recipe.samples) < 4 * team.ranks and team.ranks > 1:
            raise AllPairsError(f"{team.ranks} ranks need a batch of at least {4 * team.ranks}")
        torch.manual_seed(int(stream_key("weights", request.seed)))
        module = (chosen or architecture(request.model)).build(task, config.model_options)
        config = config if getattr(module, "any_size", False) else on_one_canvas(config)
        seconds = estimated_seconds(config, module, task, team.device) / team.ranks if watchers else 0.0
        objective = Objective(module, task, config.recipe, team, extra_loss).to(team.device).train()
        if "model" not in code:  # a user's `view` may need the usual layout
            objective.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        learner = Learner(config, objective, Optimizers(config.recipe, objective, own_optimizer), data_dir)
        watchers = [*watchers, *([TensorBoard()] if tensorboard else [])] if team.leads else []
        team.largest(0)  # all have looked at the folder before the leader writes to it
        with closing(learner), folder.claimed(config) if team.leads else nullcontext():
            result = Training(learner, Journal(folder, config, task), watchers, began).run(seconds)
    return Result(result, folder=folder.path)


@contextmanager
def _torch_settings(device: torch.device) -> Iterator[None]:
    """For this run only: the caller's generators and settings are as they were afterwards."""
    tuned = torch.backends.cudnn.flags(enabled=True, benchmark=True)
    with torch.random.fork_rng([device] if device.type == "cuda" else []), tuned, torch.enable_grad():
        with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
            yield
