"""The hardware: its name, since a time means little without one, and what it is quick at."""

import platform
from pathlib import Path
from typing import TYPE_CHECKING

from allpairs.cores import usable_cores
from allpairs.quantities import counted

if TYPE_CHECKING:
    import torch


def processor_name(cores: int | None = None) -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    cores = cores or usable_cores()
    return f"{next(names, platform.processor() or platform.machine())}, {counted(cores, 'core')}"


def device_name(device: "torch.device") -> str:
    import torch

    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return processor_name(torch.get_num_threads()) if device.type == "cpu" else f"{device.type} on {platform.machine()}"


def gains_from_bfloat16(device: "torch.device") -> bool:
    """Whether it has instructions for that type. Emulating it is slower than float32."""
    import torch
    from llvmlite import binding

    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and any(map(binding.get_host_cpu_features().get, ("avx512bf16", "amx-bf16")))
