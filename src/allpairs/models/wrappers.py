"""Seeing through `torch.compile` and `DataParallel`, which put their own names into a model's weights."""

from torch import Tensor, nn

_WRAPPER_NAMES = {"_orig_mod", "module"}


def without_data_parallel(model: nn.Module) -> nn.Module:
    """A run has one device in each process, and `torchrun` spreads it over several."""
    if isinstance(model, nn.DataParallel):
        return without_data_parallel(model.module)
    for name, child in model.named_children():
        if (bare := without_data_parallel(child)) is not child:
            model.add_module(name, bare)
    return model


def uncompiled(model: nn.Module) -> nn.Module:
    return getattr(model, "_orig_mod", model)


def is_compiled(model: nn.Module) -> bool:
    return any(uncompiled(each) is not each or each._compiled_call_impl is not None for each in model.modules())


def stored_name(key: str) -> str:
    return key.replace("_orig_mod.", "")


def load_weights(model: nn.Module, weights: dict[str, Tensor]) -> None:
    """Whichever of the two was wrapped."""

    def bare(key: str) -> tuple[str, ...]:
        return tuple(part for part in key.split(".") if part not in _WRAPPER_NAMES)

    model = uncompiled(model)
    own = model.state_dict().keys()
    by_bare_name = {bare(key): key for key in own}
    model.load_state_dict(
        {key if key in own else by_bare_name.get(bare(key), key): each for key, each in weights.items()}
    )
