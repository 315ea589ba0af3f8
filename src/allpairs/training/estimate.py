"""About how long a run will take, from its arithmetic and a nominal rate for the device."""

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from allpairs.models.compact import CompactNet
from allpairs.models.sparse import SparseCountingNet, runs_on_kernels
from allpairs.models.sparse.linear import InkLinear
from allpairs.runs.config import Config
from allpairs.tasks import Task

# What the fast model reaches on a server core, and on each multiprocessor of an H100.
_FLOPS_PER_CORE, _FLOPS_PER_MULTIPROCESSOR, _FLOPS_ELSEWHERE = 45e9, 1.2e12, 1e12
_STEP_OVERHEAD_SECONDS = {"cpu": 3e-3, "cuda": 4e-4}
_PASSES_PER_STEP = 3  # forward, and backward to inputs and weights
_VIEWS_COST = 0.85
_PIXELS_A_SPARSE_SYMBOL_COSTS = 75


def _forward_flops(model: nn.Module, task: Task) -> int:
    """An input that wants a gradient takes our sparse layers through torch's operations, which can be counted."""
    sparse = any(isinstance(each, SparseCountingNet | InkLinear) for each in model.modules())
    with torch.set_grad_enabled(sparse), FlopCounterMode(display=False) as counter:
        model(torch.zeros(1, task.channels, task.size, task.size, requires_grad=sparse))
    views = 2 if isinstance(model, CompactNet) and model.mirrored else 1  # training has one
    return counter.get_total_flops() // views


def estimated_seconds(config: Config, model: nn.Module, task: Task, device: torch.device) -> float:
    """`model` is on the CPU in evaluation mode. Stages are taken to last as long as they may."""
    limit = 60 * (config.request.minutes or float("inf"))
    if config.sample_budget is None:
        return limit
    sparse = runs_on_kernels(model, device) and task.objects > 0
    pixels, start = 0.0, 0.0
    for stage, (first, *_) in zip(config.stages, config.stage_tasks(), strict=True):
        scene = _PIXELS_A_SPARSE_SYMBOL_COSTS * first.objects if sparse else first.size**2
        pixels += max(stage.until - start, 0) * scene / stage.candidates
        start = max(stage.until, start)
    scenes = pixels / task.size**2 * (1 + _VIEWS_COST * config.recipe.agreement_until)
    flops = _PASSES_PER_STEP * _forward_flops(model, task) * scenes
    if device.type == "cuda":
        rate = _FLOPS_PER_MULTIPROCESSOR * torch.cuda.get_device_properties(device).multi_processor_count
    else:
        rate = _FLOPS_PER_CORE * torch.get_num_threads() if device.type == "cpu" else _FLOPS_ELSEWHERE
    overhead = _STEP_OVERHEAD_SECONDS.get(device.type, 3e-3) / config.recipe.batch_size
    return min(limit, config.sample_budget * (flops / rate + overhead))
