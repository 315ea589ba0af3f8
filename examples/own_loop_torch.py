"""A plain PyTorch loop, scored by the benchmark: python examples/own_loop_torch.py [SAMPLES [EVAL_SAMPLES]]."""

import sys

import torch
from my_model import convolutional

import allpairs

samples, eval_samples = [*sys.argv[1:], None, None][:2]
model = convolutional(channels=1, size=76, classes=2)
optimizer = torch.optim.AdamW(model.parameters())


@torch.no_grad()
def predict(images):
    return model.eval()(torch.from_numpy(images)).numpy()


run = allpairs.metered("2-2", predict, name="torch-example", samples=samples or "100k", eval_samples=eval_samples)
for images, labels in run:
    loss = torch.nn.functional.cross_entropy(model.train()(torch.from_numpy(images)), torch.from_numpy(labels))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(run.finish().test_accuracy)
