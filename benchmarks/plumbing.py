"""Each hand-written part beside the plain way to do its job: python benchmarks/plumbing.py [PART...].

All on one thread, by the best of many calls.
"""

import io
import itertools
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import numba
import numpy as np
import plain_kernels
import timm.optim
import torch
from PIL import Image
from timing import best_rate

import allpairs
from allpairs.data.recycling import Recycler
from allpairs.hardware import processor_name
from allpairs.io.png import PngEncoder
from allpairs.models.sparse.product import add_product
from allpairs.reporting.tables import Table
from allpairs.tasks.pairs.placing import fill_scenes
from allpairs.training.muon import Muon


def speed_up(ours, plain):
    """They take turns, so that a busy spell of the machine hits both."""
    rates = np.max([[best_rate(work, 1, seconds=0.3) for work in (ours, plain)] for _ in range(4)], axis=0)
    return rates[0] / rates[1]


def generator():
    for task in map(allpairs.task, ("4-4", "8-8")):
        indices, batches = np.arange(256, dtype=np.uint64), [task.empty_batch(256) for _ in range(2)]
        calls = (
            partial(fill, np.uint64(1), indices, each.images, each.labels, each.types, each.boxes, task.alphabet, None)
            for fill, each in zip((fill_scenes, plain_kernels.fill_scenes), batches, strict=True)
        )
        yield "LLVM vectors in the generator", task.name, "Numba loops", speed_up(*calls)
        assert np.array_equal(batches[0].images, batches[1].images)


@numba.njit
def _product(c, c_rows, a, a_rows, a_columns, b, b_rows):
    add_product(c, c_rows, a, a_rows, a_columns, b, b_rows)


def sparse_product():
    random = np.random.default_rng(0)
    for width in (32, 64):
        a, b = random.random((512, width), np.float32), random.random((width, width), np.float32)
        rows, channels = np.sort(random.permutation(512)[:256]).astype(np.int32), np.arange(width, dtype=np.int32)
        operands = (rows, a, rows, channels, b, channels)
        for name, plain in (("Numba loops", plain_kernels.product_by_loops), ("BLAS", plain_kernels.product_by_blas)):
            sums = np.zeros((2, *a.shape), np.float32)
            _product(sums[0], *operands), plain(sums[1], *operands)
            assert np.allclose(*sums)
            ratio = speed_up(partial(_product, sums[0], *operands), partial(plain, sums[1], *operands))
            yield "LLVM vectors in the sparse product", f"{width} channels", name, ratio


def recycler():
    for name, batch_size in (("4-4", 128), ("4-4", 512), ("7-7", 512), ("7-7", 2048)):

        def draw(batches, count=16_384 // batch_size):
            for _ in itertools.islice(batches, count):
                pass

        def draw_plainly(batches):
            with mock.patch.object(Recycler, "empty", lambda self: np.empty(self.shape, np.float32)):
                draw(batches)

        ours, plain = (allpairs.stream(name, batch_size, threads=1) for _ in range(2))
        ratio = speed_up(partial(draw, ours), partial(draw_plainly, plain))
        yield "recycled buffers in the stream", f"{name}, batch {batch_size}", "np.empty", ratio


def png():
    images = allpairs.task("4-4").batch(200).images

    def ours():
        return list(map(PngEncoder(images, "key", "text").encode, range(len(images))))

    def pillow():
        for image in images:
            Image.fromarray(image).save(io.BytesIO(), "png", compress_level=1, compress_type=3)  # run lengths, as ours

    yield "PNG encoder", "4-4", "Pillow", speed_up(ours, pillow)


def muon():
    for name, run in (
        ("4-4's model for a CPU", Path(__file__).parent.parent / "records/4-4-cpu/seed-0"),
        ("the pretrained model", "pretrained"),
    ):
        weights = [each.detach() for each in allpairs.load(run).parameters() if each.ndim > 1 and len(each) > 10]

        def stepper(optimizer, tensors):
            parameters = [torch.nn.Parameter(each.clone()) for each in tensors]
            gradients = [torch.randn_like(each) for each in parameters]
            built = optimizer(parameters, lr=1e-4, weight_decay=0.01, momentum=0.9)

            def step():
                for parameter, gradient in zip(parameters, gradients, strict=True):
                    parameter.grad = gradient.clone()
                built.step()

            return step

        ours = stepper(Muon, weights)
        flat = [each.flatten(1) for each in weights]  # torch's takes only matrices
        yield "Muon's step", name, "torch.optim.Muon", speed_up(ours, stepper(torch.optim.Muon, flat))
        yield "Muon's step", name, "timm.optim.Muon", speed_up(ours, stepper(timm.optim.Muon, weights))


PARTS = {part.__name__: part for part in (generator, sparse_product, recycler, png, muon)}

if __name__ == "__main__":
    torch.set_num_threads(1)
    rows = [[*words, f"{ratio:.1f}×"] for name in sys.argv[1:] or PARTS for *words, ratio in PARTS[name]()]
    print(Table(["ours", "on", "beside", "speed-up"], rows, processor_name()).markdown())
