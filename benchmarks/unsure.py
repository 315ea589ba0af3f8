"""How often `predict` is sure and wrong, and how often unsure, on altered scenes.

python benchmarks/unsure.py [--scenes N] [--split validation] [--details] [RUN ...]
"""

import argparse
import io
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageEnhance, ImageFilter, ImageOps

import allpairs
from allpairs.evaluation.reader import in_batches
from allpairs.evaluation.trained import TrainedModel
from allpairs.reporting.tables import Table
from allpairs.tasks import alphabet_of

ROOT = Path(__file__).parent.parent
FILTERS = {name: Image.Resampling[name.upper()] for name in ("nearest", "bilinear", "lanczos")}
NOISE = np.random.default_rng(0)


def toned(curve):
    table = np.clip(curve(np.arange(256.0)).round(), 0, 255).astype(int).tolist()
    return lambda picture: picture.point(table)


def resized(factor, how):
    return lambda picture: picture.resize([round(factor * side) for side in picture.size], how)


def compressed(kind, quality):
    def alter(picture):
        picture.save(file := io.BytesIO(), kind, quality=quality)
        return Image.open(file).convert("L")

    return alter


def noisy(noise):
    return lambda picture: Image.fromarray((np.asarray(picture) + noise(picture.size)).clip(0, 255).astype(np.uint8))


def shifted(across, down):
    """On a larger canvas, so that no symbol is lost."""
    return lambda picture: (wider := ImageOps.expand(picture, 4)).transform(
        wider.size, Image.Transform.AFFINE, (1, 0, across, 0, 1, down), FILTERS["bilinear"]
    )


# By kind and then by name. None changes the label.
ALTERATIONS = {
    "tone": {
        **{f"brightness {k}": toned(lambda v, k=k: k * v) for k in (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 1.2)},
        **{f"contrast {k}": lambda p, k=k: ImageEnhance.Contrast(p).enhance(k) for k in (0.7, 0.9, 1.3, 2)},
        **{f"gamma {k}": toned(lambda v, k=k: 255 * (v / 255) ** k) for k in (0.45, 0.8, 1.25, 1.5, 2.2)},
        **{f"threshold {k}": toned(lambda v, k=k: 255.0 * (v >= k)) for k in (1, 64, 100, 128, 200)},
        **{f"background {k}": toned(lambda v, k=k: np.maximum(v, k)) for k in (10, 20, 60)},
        "dithering": lambda p: p.convert("1").convert("L"),
    },
    "geometry": {
        **{
            f"resize {k} {name}": resized(k, how)
            for k in (0.25, 0.5, 0.75, 0.9, 0.97, 0.99, 1.01, 1.03, 1.1, 1.26, 2)
            for name, how in FILTERS.items()
        },
        **{
            f"rotate {k} {name}": lambda p, k=k, name=name: p.rotate(k, FILTERS[name], expand=True)
            for k in (1, 10, 45)
            for name in ("nearest", "bilinear")
        },
        **{
            f"border {w} of {k}": lambda p, w=w, k=k: ImageOps.expand(p, w, k)
            for w in (1, 5)
            for k in (0, 30, 128, 255)
        },
        **{f"shift {offset}": shifted(*offset) for offset in ((3, -1), (0.5, 0), (0.2, 0.2))},
        **{turn.name.lower(): lambda p, turn=turn: p.transpose(turn) for turn in Image.Transpose},
        **{f"wrap around {k}": lambda p, k=k: ImageChops.offset(p, k) for k in (5, 9, 30)},
        "crop black": lambda p: p.crop(p.getbbox()),
    },
    "noise": {
        **{f"JPEG {k}": compressed("jpeg", k) for k in (20, 50, 75, 95)},
        "WebP 80": compressed("webp", 80),
        **{f"noise {k}": noisy(lambda size, k=k: NOISE.normal(0, k, size)) for k in (2, 6, 12, 25)},
        "salt": noisy(lambda size: 255 * (NOISE.random(size) < 0.002)),
        **{f"blur {k}": lambda p, k=k: p.filter(ImageFilter.GaussianBlur(k)) for k in (0.2, 0.3, 0.5, 1)},
        "sharpen": lambda p: p.filter(ImageFilter.SHARPEN),
    },
}


def shares(trained, task, count, split, alter=lambda picture: picture):
    """Of the scenes, with no note of their task: wrong, sure and wrong, and unsure."""
    # Past the validation scenes that a calibration uses.
    batch = allpairs.task(task).batch(count, 10_000 * (split == "validation"), split=split)
    scenes = (trained.reader.scene(np.array(alter(Image.fromarray(image)))) for image in batch.images)
    logits, reasons = map(np.concatenate, zip(*map(trained.assess, in_batches(scenes)), strict=True))
    wrong, unsure = logits.argmax(1) != batch.labels, reasons != ""
    return np.array([wrong.mean(), (wrong & ~unsure).mean(), unsure.mean()])


def row(run, count, split, details):
    trained = TrainedModel(run, device="cpu")
    own = allpairs.task("4-4") if run == "pretrained" else trained.task
    found = defaultdict(dict)
    for kind, alterations in ALTERATIONS.items():
        for name, alter in alterations.items():
            found[kind][name] = shares(trained, own, count, split, alter)
    pairs, types = own.pairs, own.alphabet
    others = {(n, types) for n in (1, 2, pairs - 1, pairs + 1, 2 * pairs) if n} | {(4, min(types, 4))}
    unseen = {(n, min(k, 18)) for n in (2, pairs) for k in (types + 1, types + 3, 18) if types < 18}
    for kind, tasks in (("pairs", others), ("types", unseen)):
        for n, k in sorted(tasks):
            found[kind][f"{n}-{k}"] = shares(trained, allpairs.task(f"{n}-{k}", symbols=alphabet_of(own)), count, split)
    if details:
        for name, each in ((name, each) for kind in found.values() for name, each in kind.items()):
            print(run, name, "wrong {:.1%}, sure and wrong {:.1%}, unsure {:.1%}".format(*each), sep="\t")
    worst = [f"{max(each[1] for each in kind.values()):.1%}" for kind in found.values()]
    clean = shares(trained, own, 10 * count, split)
    name = f"{run}, on 4-4" if run == "pretrained" else str(Path(run)).removeprefix(f"{ROOT}/records/")
    return [name, f"{clean[2]:.2%}", *worst, *[""] * (5 - len(worst))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*")
    parser.add_argument("--scenes", type=int, default=200, help="for each alteration; ten times as many clean ones")
    parser.add_argument("--split", default="test")
    parser.add_argument("--details", action="store_true", help="also print a line for each alteration")
    given = parser.parse_args()
    kept = [file.parent for file in sorted(ROOT.glob("records/*/seed-*/calibration.npz"))]
    rows = [row(run, given.scenes, given.split, given.details) for run in given.runs or ["pretrained", *kept]]
    print(Table(["weights", "clean: unsure", *ALTERATIONS, "other pairs", "unseen types"], rows).markdown())
