"""The processes that train one run together. Without torchrun there is one, and every method is trivial."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

Value = TypeVar("Value")


@dataclass(frozen=True)
class Distributed:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def all_gather(self, share: Tensor, rows: int) -> Tensor:
        """All ranks' rows, interleaved as the loader dealt them. Each rank can then compute the one-process loss."""
        if self.world_size == 1:
            return share
        whole = share.new_zeros(rows, *share.shape[1:])
        whole[self.rank :: self.world_size] = share.detach()
        distributed.all_reduce(whole)
        if share.requires_grad:  # the ranks' gradients are averaged, where this loss needs their sum
            whole[self.rank :: self.world_size] += self.world_size * (share - share.detach())
        return whole

    def all_max(self, *values: float) -> list[float]:
        if self.world_size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tensor.tolist()

    def barrier(self) -> None:
        self.all_max(0)

    def broadcast(self, value: Value) -> Value:
        """The main rank's `value`, in every rank."""
        box: list[Any] = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]

    def broadcast_weights(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.world_size > 1 else ():
            distributed.broadcast(whole := tensor.detach().contiguous(), 0)
            tensor.detach().copy_(whole)

    def average_gradients(self, parameters: Sequence[nn.Parameter]) -> None:
        """A parameter that no rank used keeps no gradient, so the optimiser skips it as in one process."""
        if self.world_size == 1:
            return
        by_dtype = defaultdict(list)
        for each, used in zip(parameters, self.all_max(*(each.grad is not None for each in parameters)), strict=True):
            if used:
                each.grad = torch.zeros_like(each) if each.grad is None else each.grad
                by_dtype[each.dtype].append(each.grad)
        for gradients in by_dtype.values():
            distributed.all_reduce(flat := torch.cat([each.flatten() for each in gradients]) / self.world_size)
            for gradient, mean in zip(gradients, flat.split([each.numel() for each in gradients]), strict=True):
                gradient.copy_(mean.view(gradient.shape))


def with_synced_batch_norm(model: nn.Module) -> nn.Module:
    """timm's converter, because torch's drops the activations that timm fuses into its norms."""
    from timm.layers import convert_sync_batchnorm  # takes seconds

    return convert_sync_batchnorm(model)


@contextmanager
def process_group(device: torch.device) -> Iterator[Distributed]:
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield Distributed(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield Distributed(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
