"""Lightning, scored by the benchmark: python examples/own_loop_lightning.py [SAMPLES [EVAL_SAMPLES]]."""

import sys

import lightning
import torch
from my_model import convolutional

import allpairs


class Learner(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = convolutional(channels=1, size=76, classes=2)

    def training_step(self, batch):
        images, labels = (torch.as_tensor(array, device=self.device) for array in batch)
        return torch.nn.functional.cross_entropy(self.model.train()(images), labels)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())

    @torch.no_grad()
    def scores(self, images):
        return self.model.eval()(torch.as_tensor(images, device=self.device)).cpu().numpy()


samples, eval_samples = [*sys.argv[1:], None, None][:2]
learner = Learner()
run = allpairs.metered(
    "2-2", learner.scores, name="lightning-example", samples=samples or "100k", eval_samples=eval_samples
)
lightning.Trainer(max_epochs=1, devices=1, logger=False, enable_checkpointing=False).fit(learner, run)
print(run.finish().test_accuracy)
