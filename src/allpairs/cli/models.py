"""Commands about a trained model: evaluate, predict and verify."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from allpairs.cli import options
from allpairs.errors import AllPairsError
from allpairs.limits import MAX_SCENES, MAX_SIDE

_PAIRS_LISTED = 21


def evaluate(
    run: options.RunName,
    task: Annotated[str | None, Option(help="Another task than the run's own.")] = None,
    data: Annotated[Path | None, Option(help="FILE.npz with images and labels, or a folder of images.")] = None,
    csv: Annotated[Path | None, Option(help="The labels of a folder. Default: DATA/labels.csv.")] = None,
    model: options.OwnModel = None,
    size: options.Size = None,
    eval_samples: options.EvalSamples = None,
    start: options.Start = "0",
    split: options.Split = "test",
    device: options.Device = "auto",
    data_dir: options.DataDir = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a trained model, and show which symbols it confuses."""
    import allpairs
    from allpairs.io.images import refuse_oversized
    from allpairs.reporting.diagnosis import error_rate, explanation
    from allpairs.reporting.scores import with_interval
    from allpairs.reporting.tables import Table

    side, samples = options.count(size, "--size", MAX_SIDE), options.count(eval_samples, "--eval-samples", MAX_SCENES)
    if data is not None and (data.is_dir() or data.suffix.lower() == ".npz"):
        refuse_oversized(data)
    chosen = None if task is None else allpairs.task(task, side, data_dir)
    scored = allpairs.evaluate(
        run,
        chosen,
        size=side,
        samples=samples,
        start=start,
        split=split,
        data=data,
        csv=csv,
        model=model,
        device=device,
        data_dir=data_dir,
    )
    if as_json:
        print(json.dumps(scored))
        return
    errors, count, pairs = scored["errors"], scored["count"], scored["pairs"]
    print(f"{scored.get('task') or data}: accuracy {with_interval(errors, count)}, {errors:,} errors in {count:,}")
    if pairs:
        worst = sorted(pairs, key=error_rate, reverse=True)[:_PAIRS_LISTED]
        rows = [[" and ".join(pair["types"]), f"{pair['errors']:,}", f"{pair['scenes']:,}"] for pair in worst]
        rows += [
            [
                "true scenes",
                f"{errors - sum(pair['errors'] for pair in pairs):,}",
                f"{count - sum(pair['scenes'] for pair in pairs):,}",
            ]
        ]
        header = "odd types" if len(worst) == len(pairs) else f"odd types (the worst {len(worst)} of {len(pairs)})"
        print(Table([header, "errors", "scenes"], rows, explanation(pairs, errors, count)).plain())


def predict(
    run: options.RunName,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Files, or folders of them.")],
    model: options.OwnModel = None,
    device: options.Device = "auto",
) -> None:
    """Print a line for each image: its path, true or false, and the probability of that answer."""
    from allpairs.io.images import image_paths, refuse_oversized
    from allpairs.reporting.tables import one_line

    paths = [path for given in images for path in (image_paths(given) if given.is_dir() else [given])]
    if not paths:
        raise AllPairsError(f"{images[0]} holds no images")
    for path in paths:
        refuse_oversized(path)
    from allpairs.evaluation.evaluate import TrainedModel

    trained = TrainedModel(run, model, device)
    for path, odds in zip(paths, trained.classify(paths), strict=True):
        print(f"{one_line(str(path))}\t{trained.task.class_names[odds.argmax()]}\t{odds.max():.4f}")


def verify(
    run: options.RunName,
    model: options.OwnModel = None,
    device: options.Device = "auto",
    data_dir: options.DataDir = None,
) -> None:
    """Recompute a run's result from its weights and its curve."""
    from allpairs.evaluation.evaluate import verify

    figures = verify(run, model, device, data_dir)
    if wrong := [
        f"{key} is stated as {said!r} but is {found!r}" for key, (said, found) in figures.items() if said != found
    ]:
        raise AllPairsError(f"{run} does not verify: {'; '.join(wrong)}")
    print(
        f"verified: {figures['test_errors'][1]:,} errors in {figures['test_count'][1]:,}, {figures['track'][1]} track"
    )
