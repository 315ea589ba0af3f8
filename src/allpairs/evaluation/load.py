"""A run's weights on disk, and the check that a model named for them is the one that was trained."""

import base64
import io
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn

from allpairs.data.tensors import model_input
from allpairs.errors import AllPairsError
from allpairs.files import write_bytes
from allpairs.models import Architecture, Factory, architecture, known_architecture
from allpairs.models.torch_state import default_settings, exact_float32, seeded, seeded_torch
from allpairs.models.wrappers import load_weights, stored_name
from allpairs.runs.folder import WEIGHTS, RunFolder
from allpairs.runs.metrics import Predictor
from allpairs.tasks import NaturalImages, Task

_CHECK_KEY, _CHECK_SCENES, _CHECK_BYTES = "allpairs_check", 16, 2**17
_TOLERANCE = 1e-3  # of the largest logit: above any device's rounding in float32


def save_weights(folder: RunFolder, model: nn.Module, check: tuple[Task, Predictor] | None = None) -> None:
    """With `check`, the file's metadata also gets a few scenes and the model's logits for them."""
    # Copies, because safetensors refuses tied weights and channels-last strides.
    tensors = {stored_name(name): each.to("cpu", copy=True).contiguous() for name, each in model.state_dict().items()}
    metadata = None
    if check is not None:
        task, predict = check
        count = min(
            _CHECK_SCENES, max(_CHECK_BYTES // (task.channels * task.size**2), 1), task.official_length("validation")
        )
        images, content = task.batch(count, split="validation").images, io.BytesIO()
        np.savez_compressed(content, images=images, logits=predict(images))
        metadata = {_CHECK_KEY: base64.b64encode(content.getvalue()).decode()}
    write_bytes(folder.path / WEIGHTS, safetensors.torch.save(tensors, metadata))


def load(run: str | Path, model: str | Factory | None = None) -> nn.Module:
    """A run's model, or "pretrained", on the CPU in evaluation mode. A model of your own must be named again."""
    folder = RunFolder.named(run)
    config = folder.config()
    if config.self_reported:
        raise AllPairsError(f"{run} comes from a training loop of the user's own, and holds no weights")
    if model is None and "model" in config.request.code:
        raise AllPairsError(f"{run} was trained with the user's model {config.request.model}; name it with --model")
    return load_into(known_architecture(config.request.model) if model is None else architecture(model), folder)


def load_into(chosen: Architecture, folder: RunFolder) -> nn.Module:
    config = folder.config()
    with folder.reading(WEIGHTS) as path, safetensors.safe_open(path, "pt") as file:
        tensors, check = {name: file.get_tensor(name) for name in file.keys()}, (file.metadata() or {}).get(_CHECK_KEY)  # noqa: SIM118
    with (
        default_settings(),
        seeded(config.request.seed),
    ):  # for random tensors that are not saved
        module = chosen.build(config.task(), config.model_options).eval()
        try:
            load_weights(module, tensors)
        except RuntimeError as error:
            cause = " ".join(str(error).split())[:300]
            raise AllPairsError(f"the weights in {folder.path} do not fit {chosen.name}: {cause}") from None
    if chosen.is_users or chosen.name != config.request.model:
        with folder.reading(WEIGHTS):
            stored = check and dict(np.load(io.BytesIO(base64.b64decode(check))))
        if not (_gives_logits(module, **stored) if stored else _makes_mistakes(module, folder)):
            raise AllPairsError(
                f"{chosen.name} is not the model that was trained in {folder.path}: with the same weights it gives "
                "other outputs. Its code has changed, or it has state outside its state_dict"
            )
    return module


def _logits(model: nn.Module, images: np.ndarray) -> tuple[np.ndarray, float]:
    """With the leeway for rounding, and for a model that samples in evaluation mode."""
    draws = []
    for seed in range(2):
        with exact_float32(), seeded_torch(seed), torch.compiler.set_stance("force_eager"):
            draws.append(model(model_input(torch.tensor(images))).float().numpy())
    return draws[0], 3 * np.abs(draws[0] - draws[1]).max() + _TOLERANCE * np.abs(draws[0]).max() + 1e-6


def _gives_logits(model: nn.Module, images: np.ndarray, logits: np.ndarray) -> bool:
    found, leeway = _logits(model, images)
    return bool(np.abs(found - logits).max() <= leeway)


def _makes_mistakes(model: nn.Module, folder: RunFolder) -> bool:
    """Whether it errs as the diagnosis says. Weights of format version 1, and of our own models, have only that."""
    config, diagnosis = folder.config(), folder.diagnosis()
    if diagnosis is None or config.keeps_mistakes or isinstance(task := config.task(), NaturalImages):
        return True
    mistakes, first = diagnosis["mistakes"], range(min(_CHECK_SCENES * 4, diagnosis["count"]))
    batch = task.take([*(each["index"] for each in mistakes), *first], split=diagnosis["split"])
    logits, leeway = _logits(model, batch.images)
    margins, leeway = np.diff(np.sort(logits)[:, -2:])[:, 0], 2 * leeway + 1e-3  # stored to three decimals
    plainly_wrong = (logits.argmax(1) != batch.labels) & (margins > leeway)
    same_margins = np.allclose(margins[: len(mistakes)], [each["margin"] for each in mistakes], 0, leeway)
    return same_margins and plainly_wrong[len(mistakes) :].sum() <= diagnosis["errors"]
