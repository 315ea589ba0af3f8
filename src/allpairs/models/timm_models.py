"""Any architecture that timm defines, untrained."""

import re
from typing import Any

from torch import Tensor, nn

from allpairs.errors import AllPairsError
from allpairs.models.layers import adaptive_average
from allpairs.models.winograd import with_winograd

_LEAST_SIDE = {"inception": 75, "vgg": 32}
_DEEPEST_STRIDE = 32


def timm_model(name: str, channels: int, size: int, classes: int, **options: object) -> nn.Module:
    """The canvas is padded with black to whole patches: a patch embedding drops the rest, symbols included."""
    import timm  # takes seconds

    if ":" in name or not timm.is_model(name):
        raise AllPairsError(f"timm has no model called {name!r}")
    if any(key.startswith(("pretrained", "checkpoint", "cache")) for key in options):
        raise AllPairsError("timm's models are trained from scratch here, so their options cannot name weights")
    side = max([size, *(least for family, least in _LEAST_SIDE.items() if family in name)])
    settings = timm.get_pretrained_cfg(name)
    if settings is not None and settings.fixed_input_size:
        patch = re.search(r"patch(\d+)", f"patch{options.get('patch_size', '')} {name}")
        side += -side % (int(patch[1]) if patch and "swin" not in name else _DEEPEST_STRIDE)
        options = {"img_size": side, **options}
    model = timm.create_model(name, in_chans=channels, num_classes=classes, **options)  # type: ignore[arg-type]
    stem = next((layer for layer in model.modules() if isinstance(layer, nn.Conv2d)), None)
    if stem is not None and stem.kernel_size == stem.stride and "img_size" not in options:
        side += -side % stem.stride[0]
    if isinstance(model, timm.models.VGG):
        model.pre_logits.register_forward_pre_hook(_stretched)
    return nn.Sequential(nn.ZeroPad2d((0, side - size, 0, side - size)), with_winograd(model))


def _stretched(layer: Any, inputs: tuple[Tensor]) -> Tensor:
    """VGG's head would stretch small maps to its kernel by an adaptive pool, which Apple's GPUs refuse."""
    (maps,), least = inputs, layer.input_kernel_size
    return adaptive_average(maps, max(maps.shape[2], least), max(maps.shape[3], least))


def small_vit(channels: int, size: int, classes: int, **options: object) -> nn.Module:
    layout = {"patch_size": 8, "embed_dim": 96, "depth": 4, "num_heads": 4, "mlp_ratio": 2, "global_pool": "avg"}
    return timm_model("vit_tiny_patch16_224", channels, size, classes, **layout | options)
