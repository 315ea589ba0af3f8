"""The processes that train one run together. Without torchrun, a team of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

Value = TypeVar("Value")


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    ranks: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def whole_batch(self, share: Tensor, rows: int) -> Tensor:
        """All ranks' rows, interleaved as the feed dealt them. Each rank can then compute the one-process loss."""
        if self.ranks == 1:
            return share
        whole = share.new_zeros(rows, *share.shape[1:])
        whole[self.rank :: self.ranks] = share.detach()
        distributed.all_reduce(whole)
        if share.requires_grad:  # DDP averages the ranks' gradients, where this loss needs their sum
            whole[self.rank :: self.ranks] += self.ranks * (share - share.detach())
        return whole

    def largest(self, *values: float) -> list[float]:
        if self.ranks == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tensor.tolist()

    def leaders(self, value: Value) -> Value:
        """The leader's `value`, in every rank."""
        box: list[Any] = [value]
        if self.ranks > 1:
            distributed.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]


@contextmanager
def joined(device: torch.device) -> Iterator[Team]:
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield Team(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
