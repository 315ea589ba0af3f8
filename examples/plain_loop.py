"""The counting model in a plain loop, on other data: do the letters of an image come in pairs, in any sizes?"""

import numpy as np
import torch
from PIL import ImageFont

from allpairs.nn import AgreementLoss, CosineHead, CountingNet, Muon, SparseTrunk

rng, fonts = np.random.default_rng(0), [ImageFont.load_default(size) for size in range(11, 16)]
glyphs = [[np.reshape(mask := font.getmask(letter), mask.size[::-1]) / 255 for font in fonts] for letter in "AEKS"]


def scenes(count):
    images, labels = np.zeros((count, 1, 32, 48), np.float32), rng.integers(2, size=count)
    for image, label in zip(images, labels, strict=True):
        a, b = rng.integers(4, size=2)
        for cell, letter in enumerate([a, b, b, a if label else (a + rng.integers(1, 4)) % 4]):
            glyph, (top, left) = glyphs[letter][rng.integers(5)], rng.integers(4, size=2)
            image[0, top + cell // 2 * 16 :, left + cell % 2 * 32 :][: len(glyph), : glyph.shape[1]] = glyph
    return torch.from_numpy(images), torch.from_numpy(labels)


torch.manual_seed(0)
model = CountingNet(SparseTrunk(), CosineHead())  # or TypeNet(1, 48, 2, width=32), without the agreement loss
agreement = AgreementLoss(model.trunk.width)
matrices = [each for each in [*model.trunk.parameters(), *agreement.parameters()] if each.ndim > 1]
others = [each for each in model.parameters() if all(each is not matrix for matrix in matrices)]
optimizers = Muon(matrices, lr=0.01, weight_decay=0.1), torch.optim.Adam(others, lr=0.003)

for step in range(300):
    images, labels = scenes(100)
    loss = torch.nn.functional.cross_entropy(model(images), labels)
    (loss + agreement(model, images) if step < 100 else loss).backward()
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()

images, labels = scenes(1000)
print((model(images).argmax(1) == labels).float().mean().item())
