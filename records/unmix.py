"""Makes the weights that ship in the package: python records/unmix.py RUN, where RUN repeats records/general.

That run's channels each count a set of types, so their errors add up in a large scene. This finds the matrix that turns
them into one count for each type, from images and labels of up to 18 pairs. It takes minutes on a CPU.
"""

import json
import sys

import safetensors.torch
import torch
from scipy.cluster import hierarchy
from torch.nn import functional

import allpairs
from allpairs.files import write_json
from allpairs.kernels.floats import as_floats
from allpairs.models import fast
from allpairs.runs.folder import CONFIG, PRETRAINED, WEIGHTS, RunFolder
from allpairs.tasks.pairs.task import standard_side

TYPES, VOTE_STEPS, SURE_WITHIN, RIDGE = 18, 500, 0.35, 0.01
TRAINED_FOR = "N-K with N from 1 to 18 and K from 2 to 18, on canvases from the standard side to 1.6 times that"


@torch.no_grad()
def counted_scenes(model):
    """(pairs, alphabet, counts, labels) of training scenes."""
    for pairs in range(1, 19):
        for alphabet in sorted({max(pairs, 2), TYPES, (2, 4, 9)[pairs % 3]}):
            for widening, scenes in ((1, 400), (1.6, 200)):
                batch = allpairs.task(f"{pairs}-{alphabet}", int(standard_side(pairs) * widening)).batch(scenes)
                counts = torch.cat([model.counts(each) for each in torch.from_numpy(as_floats(batch.images)).split(8)])
                yield pairs, alphabet, counts.double(), torch.from_numpy(batch.labels)


def first_unmixing(scenes):
    """A true scene of one pair is twice one type, so such scenes fall into one cluster for each type."""
    halves = torch.cat([counts[labels == 1] / 2 for *task, counts, labels in scenes if task == [1, TYPES]])
    clusters = torch.from_numpy(hierarchy.cut_tree(hierarchy.ward(halves), TYPES)).flatten()
    return torch.linalg.pinv(torch.stack([halves[clusters == n].mean(0) for n in range(TYPES)]))


def refined(unmixing, counts):
    """Least squares towards its own output, rounded, on the scenes where that is near whole numbers."""
    wholes = (counts @ unmixing).round()
    sure = (counts @ unmixing - wholes).abs().amax(1) < SURE_WITHIN
    weights = wholes[sure].sum(1, keepdim=True).clamp(min=1).rsqrt()
    counts, wholes = weights * counts[sure], weights * wholes[sure]
    return torch.linalg.solve(counts.T @ counts + RIDGE * torch.eye(counts.shape[1]), counts.T @ wholes)


def fit_votes(model, counts, labels):
    """All types vote alike, which leaves a scale and a threshold for the labels to set."""
    model.head.votes.data[1] = 1
    with torch.no_grad():
        tally = model.head(counts)[:, 1]
    best, line = tally.max(), torch.zeros(2, requires_grad=True)
    optimizer = torch.optim.LBFGS([line], max_iter=VOTE_STEPS, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        value = functional.binary_cross_entropy_with_logits(line[0] * (tally - best) + line[1], labels.float())
        value.backward()
        return value

    optimizer.step(loss)
    model.head.votes.data[1], model.head.prior.data[1] = line[0].item(), (line[1] - line[0] * best).item()


def publish(run, scenes):
    unmixing = first_unmixing(scenes)
    for most_pairs in (1, 3, 6, 10, 18, 18):  # each fit is good enough to round the next
        unmixing = refined(unmixing, torch.cat([counts for pairs, _, counts, _ in scenes if pairs <= most_pairs]))
    config = json.loads((RunFolder.named(run).path / CONFIG).read_bytes())
    config["model_options"]["unmixed"] = TYPES
    model, trained = fast(1, config["request"]["size"], 2, **config["model_options"]), allpairs.load(run)
    model.trunk = trained.trunk
    model.head.unmixing.data = unmixing.T.float().contiguous()
    fit_votes(model, torch.cat([each[2] for each in scenes]).float(), torch.cat([each[3] for each in scenes]))
    write_json(PRETRAINED / CONFIG, config)
    (PRETRAINED / WEIGHTS).write_bytes(safetensors.torch.save(model.state_dict(), {"trained_for": TRAINED_FOR}))


if __name__ == "__main__":
    publish(sys.argv[1], list(counted_scenes(allpairs.load(sys.argv[1]))))
