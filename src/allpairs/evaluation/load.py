"""A run's weights on disk."""

from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from allpairs.errors import AllPairsError
from allpairs.files import write_bytes
from allpairs.models import Factory, architecture, known_architecture
from allpairs.runs.folder import WEIGHTS, RunFolder


def save_weights(folder: RunFolder, model: nn.Module) -> None:
    # Copies, because safetensors refuses tied weights and channels-last strides.
    tensors = {name: each.to("cpu", copy=True).contiguous() for name, each in model.state_dict().items()}
    write_bytes(folder.path / WEIGHTS, safetensors.torch.save(tensors))


def load(run: str | Path, model: str | Factory | None = None) -> nn.Module:
    """A run's model, or "pretrained", on the CPU in evaluation mode. A model of your own must be named again."""
    folder = RunFolder.named(run)
    config = folder.config()
    if config.self_reported:
        raise AllPairsError(f"{run} comes from a training loop of the user's own, and holds no weights")
    if model is None and "model" in config.request.code:
        raise AllPairsError(f"{run} was trained with the user's model {config.request.model}; name it with --model")
    with folder.reading(WEIGHTS) as path:
        tensors = safetensors.torch.load(path.read_bytes())
    chosen = known_architecture(config.request.model) if model is None else architecture(model)
    with torch.random.fork_rng([]):
        module = chosen.build(config.task(), config.model_options)
    try:
        module.load_state_dict(tensors)
    except RuntimeError as error:
        raise AllPairsError(
            f"the weights in {run} do not fit {chosen.name}: {' '.join(str(error).split())[:300]}"
        ) from None
    return module.eval()
