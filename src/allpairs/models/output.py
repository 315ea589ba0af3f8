"""A model's logits together with its features, for losses that need both."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from torch import Tensor, nn

from allpairs.errors import AllPairsError


class Output(NamedTuple):
    logits: Tensor  # (batch, classes)
    features: Tensor | None  # the input of the model's `head`, or else of the last linear layer that ran
    returned: Any  # all that `forward` gave: in training it may be a tuple or a mapping, with auxiliary outputs


def logits_in(returned: Any) -> Tensor:
    """The tensor itself, the entry called `logits`, or else the first of a tuple, as in torchvision and timm."""
    logits = returned.get("logits") if isinstance(returned, Mapping) else getattr(returned, "logits", returned)
    logits = logits[0] if isinstance(logits, tuple | list) and logits else logits
    if not isinstance(logits, Tensor):
        raise AllPairsError(
            f"a model must return logits, or a tuple that starts with them, not {type(logits).__name__}"
        )
    return logits


@contextmanager
def with_features(model: nn.Module, wanted: bool = True) -> Iterator[Callable[[Tensor], Output]]:
    """Yields the model's forward pass as a function to `Output`. Unless `wanted`, its features are None."""
    head, latest = getattr(model, "head", None), {}
    layers = (
        [head] if isinstance(head, nn.Module) else [each for each in model.modules() if isinstance(each, nn.Linear)]
    )

    def keep(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        latest["features"] = inputs[0] if inputs else None

    def forward(images: Tensor) -> Output:
        returned = model(images)
        return Output(logits_in(returned), latest.pop("features", None), returned)

    with ExitStack() as hooks:
        for layer in layers if wanted else ():
            hooks.enter_context(layer.register_forward_pre_hook(keep))
        yield forward
