"""The counting model in a plain loop, on other data: are the two letters of an image the same one, in any size?"""

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from allpairs.nn import AgreementLoss, CosineHead, CountingNet, Muon, SparseTrunk

rng, fonts = np.random.default_rng(0), [ImageFont.load_default(size) for size in range(12, 18)]


def scene():
    image, letters = Image.new("L", (56, 28)), rng.choice(list("AEKS"), 1 if (same := rng.integers(2)) else 2, False)
    for left, letter in zip((0, 36), letters.repeat(2)[:: 2 - same], strict=True):
        ImageDraw.Draw(image).text((left + rng.integers(8), rng.integers(8)), letter, 255, rng.choice(fonts))
    return torch.tensor(np.asarray(image))[None] / 255, same


torch.manual_seed(0)
images, labels = torch.utils.data.default_collate([scene() for _ in range(3000)])  # the first 500 are held out
model = CountingNet(SparseTrunk(), CosineHead())  # or TypeNet(1, 56, 2, width=32), without the agreement loss
agreement = AgreementLoss(model.trunk.width)
matrices = [each for each in [*model.trunk.parameters(), *agreement.parameters()] if each.ndim > 1]
others = [each for each in model.parameters() if all(each is not matrix for matrix in matrices)]
optimizers = Muon(matrices, lr=0.01, weight_decay=0.1), torch.optim.Adam(others, lr=0.003)

for step in range(250):
    rows = torch.randint(500, len(labels), (100,))
    loss = torch.nn.functional.cross_entropy(model(images[rows]), labels[rows])
    (loss + agreement(model, images[rows]) if step < 80 else loss).backward()
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()

print((model(images[:500]).argmax(1) == labels[:500]).float().mean().item())
