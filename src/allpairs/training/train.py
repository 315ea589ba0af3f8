"""`allpairs.train`: check, claim the folder, and run or resume."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from allpairs import tasks
from allpairs.data.tensors import pick_device
from allpairs.errors import AllPairsError
from allpairs.kernels.rng import stream_key
from allpairs.models import Architecture, Factory, architecture, known_architecture
from allpairs.quantities import parse_count
from allpairs.runs.config import Config
from allpairs.runs.folder import RunFolder
from allpairs.runs.recorder import Result, RunRecorder
from allpairs.runs.resolve import Count, configure, make_request, on_one_canvas, preset_for
from allpairs.training.callbacks import Callback, TensorBoard
from allpairs.training.distributed import Team, joined
from allpairs.training.estimate import estimated_seconds
from allpairs.training.learner import Learner
from allpairs.training.losses import ExtraLoss, Objective
from allpairs.training.optimizers import OptimizerFactory, Optimizers
from allpairs.training.trainer import Training
from allpairs.user_code import callable_hash, imported_if_named

_LEAST_ROWS_FOR_A_RANK = 4


@dataclass(frozen=True)
class _Code:
    """What a configuration cannot hold."""

    model: Architecture | None
    optimizer: OptimizerFactory | None
    extra_loss: ExtraLoss | None

    @classmethod
    def given(cls, model: str | Factory | None, optimizer: Any, extra_loss: Any) -> "_Code":
        optimizer, extra_loss = imported_if_named(optimizer), imported_if_named(extra_loss)
        if extra_loss is not None and not callable(extra_loss):
            raise AllPairsError(f"the extra loss must be a function, or file.py:function, not {extra_loss!r}")
        if isinstance(optimizer, torch.optim.Optimizer):
            raise AllPairsError("optimizer must be a function from parameters to an optimizer, not one already built")
        return cls(
            None if model is None else architecture(model), optimizer if callable(optimizer) else None, extra_loss
        )

    def hashes(self) -> dict[str, str]:
        functions = {"optimizer": self.optimizer, "extra_loss": self.extra_loss}
        hashes = {name: callable_hash(function) for name, function in functions.items() if function is not None}
        return hashes | ({"model": self.model.source_hash} if self.model and self.model.source_hash else {})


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
    callbacks: Sequence[Callback] = (),
) -> Result:
    """Train a model on a task and score it. The same call again resumes the run, or returns its result."""
    began = time.perf_counter()
    task, device, code = (
        tasks.task(task, size, data_dir),
        pick_device(device),
        _Code.given(model, optimizer, extra_loss),
    )
    named = {
        "batch_size": None if batch_size is None else parse_count(batch_size, "the batch size", 2),
        "lr": lr,
        "optimizer": None if code.optimizer else optimizer,
    }
    recipe_options = (recipe_options or {}) | {name: value for name, value in named.items() if value is not None}
    if code.optimizer and "lr" in recipe_options:
        raise AllPairsError("an optimizer of your own sets its own rate; leave out lr")
    budgets = samples, minutes, train_set, eval_samples
    name = code.model.name if code.model else None
    request = make_request(task, name, recipe, seed, *budgets, preset, model_options, recipe_options, code.hashes())
    folder = RunFolder.of(request, out)
    stored = folder.stored_config(request)
    if (result := folder.result()) is None:
        config = stored or configure(request, task, preset_for(device.type))
        callbacks = [*callbacks, *([TensorBoard()] if tensorboard else [])]
        with joined(device) as team, _torch_settings(team.device):
            result = _run(config, task, code, folder, team, callbacks if team.leads else [], began)
    return Result(result, folder=folder.path)


def _run(
    config: Config,
    task: tasks.Task,
    code: _Code,
    folder: RunFolder,
    team: Team,
    callbacks: Sequence[Callback],
    began: float,
) -> dict[str, Any]:
    request, least_batch = config.request, _LEAST_ROWS_FOR_A_RANK * team.ranks
    if team.ranks > 1 and min(config.recipe.batch_size, config.recipe.samples) < least_batch:
        raise AllPairsError(f"{team.ranks} ranks need a batch of at least {least_batch}")
    torch.manual_seed(int(stream_key("weights", request.seed)))
    model = (code.model or known_architecture(request.model)).build(task, config.model_options)
    config = config if getattr(model, "any_size", False) else on_one_canvas(config)
    seconds = estimated_seconds(config, model, task, team.device) / team.ranks if callbacks else 0.0
    objective = Objective(model, task, config.recipe, team, code.extra_loss).to(team.device).train()
    if "model" not in request.code:  # a user's `view` may need the usual layout
        objective.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    learner = Learner(config, objective, Optimizers(config.recipe, objective, code.optimizer))
    team.largest(0)  # all have looked at the folder before the leader writes to it
    with closing(learner), folder.claimed(config) if team.leads else nullcontext():
        return Training(learner, RunRecorder(folder, config, task), callbacks, began).run(seconds)


@contextmanager
def _torch_settings(device: torch.device) -> Iterator[None]:
    """For this run only: the caller's generators and settings are as they were afterwards."""
    cuda = device.type == "cuda"
    with (
        torch.cuda.device(device) if cuda else nullcontext(),
        torch.random.fork_rng([device] if cuda else []),
        torch.backends.cudnn.flags(enabled=True, benchmark=True),
        torch.enable_grad(),
    ):
        yield
