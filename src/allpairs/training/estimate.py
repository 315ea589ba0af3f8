"""About how long a run will take, from its arithmetic and a nominal rate for the device."""

from contextlib import ExitStack

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from allpairs.models.compact import CompactNet
from allpairs.models.sparse import SparseTrunk
from allpairs.models.sparse.linear import InkLinear
from allpairs.models.torch_state import seeded, setting
from allpairs.models.winograd import WinogradConv2d
from allpairs.runs.config import Config
from allpairs.tasks import Task

# What the fast model reaches on a server core, and on each multiprocessor of an H100.
_FLOPS_PER_CORE, _FLOPS_PER_MULTIPROCESSOR, _FLOPS_ELSEWHERE = 45e9, 1.2e12, 1e12
_STEP_OVERHEAD_SECONDS = {"cpu": 3e-3, "cuda": 4e-4}
_PASSES_PER_STEP = 3  # forward, and backward to inputs and weights
_AGREEMENT_COST = 0.85
_PIXELS_A_SPARSE_SYMBOL_COSTS = 75
_PIXELS_TO_A_SYMBOL = 700  # as in 4-4, for a task that does not tell its objects


def _forward_flops(model: nn.Module, task: Task, device: torch.device) -> int:
    """An input that wants a gradient takes our sparse layers through torch's operations, which can be counted."""
    sparse = any(isinstance(each, SparseTrunk | InkLinear) for each in model.modules())
    with ExitStack() as stack, torch.enable_grad(), torch.compiler.set_stance("force_eager"):
        for layer in model.modules():
            if isinstance(layer, WinogradConv2d) and device.type != "cpu":
                stack.enter_context(setting(layer, "fused", False))
        counter = stack.enter_context(FlopCounterMode(display=False))
        model(torch.zeros(2, task.channels, task.size, task.size, requires_grad=sparse))
    views = 2 if isinstance(model, CompactNet) and model.mirrored else 1  # training has one
    return counter.get_total_flops() // (2 * views)


def _pixels_trained(config: Config, task: Task, sparse: bool) -> float:
    """Over the whole run, as pixels of a dense training step. Stages are taken to last as long as they may."""
    total = 0.0
    for phase in config.recipe.phases:
        pixels, start = 0.0, 0.0
        for stage, (first, *_) in zip(config.stages_of(phase), config.stage_tasks(task, phase), strict=True):
            symbols = first.objects or first.size**2 / _PIXELS_TO_A_SYMBOL
            scene = _PIXELS_A_SPARSE_SYMBOL_COSTS * symbols if sparse else first.size**2
            pixels += max(stage.until - start, 0) * scene / stage.candidates
            start = max(stage.until, start)
        steps = phase.cached_scenes / _PASSES_PER_STEP if phase.cache else phase.samples
        total += pixels * steps * (1 + _AGREEMENT_COST * phase.agreement_until)
    return total


def estimated_seconds(config: Config, model: nn.Module, task: Task, device: torch.device) -> float:
    """`model` is on the CPU in evaluation mode."""
    limit = 60 * (config.request.minutes or float("inf"))
    if config.sample_budget is None:
        return limit
    sparse = any(isinstance(each, SparseTrunk) and each.uses_kernels(device) for each in model.modules())
    scenes = _pixels_trained(config, task, sparse) / task.size**2
    flops = _PASSES_PER_STEP * _forward_flops(model, task, device) * scenes
    if device.type == "cuda":
        rate = _FLOPS_PER_MULTIPROCESSOR * torch.cuda.get_device_properties(device).multi_processor_count
    else:
        rate = _FLOPS_PER_CORE * torch.get_num_threads() if device.type == "cpu" else _FLOPS_ELSEWHERE
    steps = sum(phase.samples / phase.batch_size for phase in config.recipe.phases)
    return min(limit, flops / rate + steps * _STEP_OVERHEAD_SECONDS.get(device.type, 3e-3))


def rough_seconds(config: Config, model: nn.Module, task: Task, device: torch.device) -> float | None:
    """None for a model that torch's counter cannot follow: an estimate must never stop a run, or change one."""
    try:
        with seeded(0):
            return estimated_seconds(config, model, task, device)
    except Exception:
        return None
