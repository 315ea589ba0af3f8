"""The caller's settings of torch change no score, and are as they were afterwards."""

import pytest
import torch
from conftest import TINY, python
from torch import nn

import allpairs
from allpairs.data.tensors import pick_device

PRECISIONS = """
import sys, torch, allpairs
from torch import backends

def precisions():
    operations = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv
    return [each.fp32_precision for each in operations]

class Spy(torch.nn.Linear):
    def forward(self, images):
        if len(images) == 23:
            seen.update(precisions())
        return super().forward(images.flatten(1))

for seed, setting in enumerate(sys.argv[1:]):
    exec(setting)
    seen, before, model = set(), precisions(), lambda channels, size, classes: Spy(size**2, classes)
    result = allpairs.train("2-2", model, samples=8, eval_samples=23, seed=seed)
    allpairs.evaluate(result.folder, model=model)
    assert seen and seen <= {"ieee", "none"} and precisions() == before, (setting, seen)
"""


def test_evaluation_is_float32_whatever_precision_is_allowed():
    settings = [
        "backends.fp32_precision = 'tf32'",
        "backends.fp32_precision = 'ieee'; assert 'tf32' not in precisions()[2:]",  # so they still inherit
        "torch.set_float32_matmul_precision('high')",
        "torch.set_float32_matmul_precision('medium')",
    ]
    python("-c", PRECISIONS, *settings)


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    assert torch.get_default_dtype() == torch.float64
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu"), lambda: torch.device("meta"), None]
)
def test_the_callers_context_changes_nothing(tiny_run, request, context):
    with context() if context else torch.set_grad_enabled(request.getfixturevalue("float64") is None):
        result = allpairs.train("4-4", **TINY)
        errors = allpairs.evaluate(tiny_run)["errors"]
    assert (result.folder / "model.safetensors").read_bytes() == (tiny_run / "model.safetensors").read_bytes()
    assert errors == result.test_errors


def test_a_gpu_that_is_counted_but_cannot_run_is_not_taken(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert pick_device().type != "cuda"
    with pytest.raises(allpairs.AllPairsError, match="not available"):
        pick_device("cuda")


def test_synchronised_batch_norm_keeps_timms_fused_activations():
    from timm.layers import BatchNormAct2d

    from allpairs.training.distributed import with_synced_batch_norm

    model = with_synced_batch_norm(nn.Sequential(BatchNormAct2d(2), nn.BatchNorm2d(2))).eval()
    assert all(isinstance(each, nn.SyncBatchNorm) for each in model) and model(-torch.ones(1, 2, 1, 1)).min() == 0
