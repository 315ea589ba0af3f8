"""Commands about one model: train, evaluate, predict and verify."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from allpairs.cli import options
from allpairs.errors import AllPairsError
from allpairs.limits import MAX_SCENES, MAX_SIDE
from allpairs.quantities import rough_count

_PAIRS_LISTED = 21


def train(
    task: options.TaskName,
    recipe: Annotated[
        str | None, Option(help="fast (the default), strict, paper, or plain (the default with --model).")
    ] = None,
    model: Annotated[
        str | None, Option(help="A name such as typenet or resnet18, timm:NAME, or file.py:factory.")
    ] = None,
    samples: options.Samples = None,
    minutes: options.Minutes = None,
    eval_samples: options.EvalSamples = None,
    seed: options.Seed = "0",
    device: options.Device = "auto",
    out: Annotated[Path | None, Option(help="The run's folder. Default: under runs/, named after the run.")] = None,
    size: options.Size = None,
    train_set: Annotated[str | None, Option(metavar="N", help="Train on this many distinct scenes only.")] = None,
    batch_size: options.BatchSize = None,
    lr: options.Rate = None,
    optimizer: options.Optimizer = None,
    extra_loss: options.ExtraLoss = None,
    model_option: options.ModelOptions = None,
    recipe_option: options.RecipeOptions = None,
    preset: Annotated[str | None, Option(help="The recipe's sizes for cpu or gpu. Default: by the device.")] = None,
    data_dir: options.DataDir = None,
    tensorboard: Annotated[bool, Option("--tensorboard", help="Also log to OUT/tensorboard.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Train a model and score it. The same command again resumes the run, or prints its result."""
    import allpairs
    from allpairs.cli.progress import LiveProgress, stopping_cleanly
    from allpairs.training.planning import make_request

    chosen = allpairs.task(task, options.count(size, "--size"), data_dir)
    settings = options.training_settings(samples, minutes, eval_samples, batch_size, lr, model_option, recipe_option)
    settings |= {"recipe": recipe, "seed": options.index(seed, "--seed"), "train_set": train_set, "preset": preset}
    make_request(chosen, model, **settings)  # refuses bad input before torch takes seconds to load
    settings |= {"optimizer": optimizer, "extra_loss": extra_loss, "tensorboard": tensorboard}
    with stopping_cleanly():
        result = allpairs.train(chosen, model, **settings, device=device, out=out, watchers=[LiveProgress()])
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(result, default=str) if as_json else _describe(result))


def _describe(result: dict[str, Any]) -> str:
    from allpairs.reporting.scores import with_interval
    from allpairs.reporting.tables import one_line

    errors, count = result["test_errors"], result["test_count"]
    verdict = "perfect" if not errors else "solved" if result["solved"] else "not solved"
    verdict = verdict if result["official"] else "unofficial, as the test set is not the official one"
    lines = [
        f"{result['task']}, {result['track']} track, model {result['model']}, seed {result['seed']}",
        f"test accuracy {with_interval(errors, count)}: {errors:,} errors in {count:,}, {verdict}",
        f"trained on {result['samples']:,} samples in {result['train_seconds']:.1f} s on {result['device']}",
        *(
            f"{name} from {rough_count(result[f'samples_to_{level}'])} samples "
            f"and {result[f'seconds_to_{level}']:.1f} s on validation"
            for level, name in (("99", "99%"), ("solved", "solved"))
            if result[f"samples_to_{level}"] is not None
        ),
        f"run folder: {result['folder']}",
    ]
    return "\n".join(map(one_line, lines))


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
    from allpairs.data.image_files import refuse_oversized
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
    from allpairs.data.image_files import image_paths, refuse_oversized
    from allpairs.reporting.tables import one_line

    paths = [path for given in images for path in (image_paths(given) if given.is_dir() else [given])]
    if not paths:
        raise AllPairsError(f"{images[0]} holds no images")
    for path in paths:
        refuse_oversized(path)
    from allpairs.training.evaluation import TrainedModel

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
    from allpairs.training.evaluation import verify

    figures = verify(run, model, device, data_dir)
    if wrong := [
        f"{key} is stated as {said!r} but is {found!r}" for key, (said, found) in figures.items() if said != found
    ]:
        raise AllPairsError(f"{run} does not verify: {'; '.join(wrong)}")
    print(
        f"verified: {figures['test_errors'][1]:,} errors in {figures['test_count'][1]:,}, {figures['track'][1]} track"
    )
