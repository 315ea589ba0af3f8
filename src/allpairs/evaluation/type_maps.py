"""A picture of a model's type maps, saved with the run so that a report needs no model."""

import io

import numpy as np
import torch
from PIL import Image
from torch import nn

from allpairs.data.tensors import model_input
from allpairs.files import write_bytes
from allpairs.models.optional import optional_method
from allpairs.runs.folder import TYPE_MAPS, RunFolder
from allpairs.tasks import Task

_SCENES_SHOWN, _MAPS_SHOWN = 3, 8


def save_type_maps(folder: RunFolder, model: nn.Module, task: Task, device: torch.device) -> None:
    """A row for each of a few scenes: the scene, then the channels that vary most and least resemble one another."""
    type_maps = optional_method(model, "type_maps")
    if type_maps is None or not (task.objects or task.is_drawing) or task.size > 256:
        return
    images = task.batch(min(32, task.official_length("validation")), split="validation").images
    with torch.no_grad():
        maps = type_maps(model_input(torch.tensor(images, device=device))).float()
    maps = (maps - maps.flatten(2).median(2).values[..., None, None]).cpu()
    left, chosen = maps.transpose(0, 1).flatten(1), []
    for _ in range(min(_MAPS_SHOWN, len(left))):
        chosen.append(int(left.norm(dim=1).argmax()))
        direction = nn.functional.normalize(left[chosen[-1]], dim=0)
        left = left - torch.outer(left @ direction, direction)
    maps = maps[:_SCENES_SHOWN, chosen]
    maps = maps / maps.abs().amax((0, 2, 3), keepdim=True).clamp(min=1e-9)
    maps = nn.functional.interpolate(maps, task.size, mode="bilinear").numpy()[..., None]
    scenes = images[:_SCENES_SHOWN, None, ..., None].repeat(3, -1)
    glow = maps.clip(0) * np.array([255, 140, 0]) + (-maps).clip(0) * np.array([0, 140, 255])
    tiles = np.concatenate([scenes, (0.5 * scenes + glow).clip(0, 255).astype(np.uint8)], axis=1)
    tiles = np.pad(tiles, ((0, 0), (0, 0), (1, 1), (1, 1), (0, 0)), constant_values=255)
    picture = io.BytesIO()
    Image.fromarray(np.vstack([np.hstack(list(row)) for row in tiles])).save(picture, "png")
    write_bytes(folder.path / TYPE_MAPS, picture.getvalue())
