"""Makes the weights that ship in the package: python records/refit_head.py RUN, where RUN repeats records/general.

That run saw each number of pairs on few canvases, and its head came to lean on how crowded a scene is. So the head
alone is fitted again, from images and labels of up to 18 pairs on two canvases each. It takes minutes on a CPU.
"""

import shutil
import sys
from pathlib import Path

import safetensors.torch
import torch
from torch.nn import functional

import allpairs
from allpairs.tasks.all_pairs import standard_side
from allpairs.tasks.floats import as_floats
from allpairs.training.folder import CONFIG, PRETRAINED, WEIGHTS

STEPS = 1500
TRAINED_FOR = "N-K with N from 1 to 18 and K from 2 to 18, on canvases from the standard side to 1.6 times that"


@torch.no_grad()
def counted_scenes(model):
    for pairs in range(1, 19):
        for alphabet in sorted({max(pairs, 2), 18, (2, 4, 9)[pairs % 3]}):
            for widening, scenes in ((1, 400), (1.6, 200)):
                batch = allpairs.task(f"{pairs}-{alphabet}", int(standard_side(pairs) * widening)).batch(scenes)
                chunks = torch.from_numpy(as_floats(batch.images)).split(8)
                yield torch.cat([model.count(model.features(each)) for each in chunks]), torch.from_numpy(batch.labels)


def refit(model, counts, labels):
    torch.manual_seed(0)
    model.votes.data.zero_()
    rates = ((model.votes, 0.01), (model.prior, 0.1), (model.log_scale, 3e-4))
    optimizer = torch.optim.Adam([{"params": [parameter], "lr": rate} for parameter, rate in rates])
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEPS)
    for _ in range(STEPS):
        rows = torch.randint(len(counts), (512,))
        optimizer.zero_grad()
        functional.cross_entropy(model.decide(counts[rows]), labels[rows]).backward()
        optimizer.step()
        schedule.step()


def main(run):
    model = allpairs.load(run)
    refit(model, *map(torch.cat, zip(*counted_scenes(model), strict=True)))
    PRETRAINED.mkdir(exist_ok=True)
    shutil.copy(Path(run, CONFIG), PRETRAINED)
    (PRETRAINED / WEIGHTS).write_bytes(safetensors.torch.save(model.state_dict(), {"trained_for": TRAINED_FOR}))


if __name__ == "__main__":
    main(sys.argv[1])
