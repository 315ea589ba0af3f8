"""The paper's augmentation of natural images, for a whole batch at once on its own device."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from allpairs.data.tensors import model_input
from allpairs.tasks import NaturalImages, Task

_PADDING = 4
_MOST_ROTATION = math.radians(4)


def augment(images: Tensor, mirror: bool, generator: torch.Generator | None = None) -> Tensor:
    """A random crop after black padding, a rotation of 0° to 4° and perhaps a flip, as one resampling."""
    count, _, side, _ = images.shape
    angle, flip, across, down = torch.rand(4, count, 1, 1, device=images.device, generator=generator)
    cosine, sine = (angle * _MOST_ROTATION).cos(), (angle * _MOST_ROTATION).sin()
    across, down = ((shift * (2 * _PADDING + 1)).floor().sub(_PADDING) * 2 / side for shift in (across, down))
    centres = (torch.arange(side, device=images.device) * 2 + 1) / side - 1
    x, y = centres * torch.where(flip < 0.5 * mirror, -1, 1), centres[:, None]
    grid = torch.stack([cosine * x - sine * y + across, sine * x + cosine * y + down], dim=-1)
    return functional.grid_sample(images, grid, mode="nearest", align_corners=False)


def training_input(task: Task, images: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """A batch's bytes as a model sees them in training."""
    images = model_input(images)
    return augment(images, task.mirrors, generator) if isinstance(task, NaturalImages) else images
