"""The train command."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from allpairs.cli import options
from allpairs.quantities import rough_count


def train(
    task: options.TaskName,
    recipe: Annotated[
        str | None,
        Option(help="fast (the default), strict, count, compare, typenet, paper, or plain (for most models)."),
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
    symbols: options.Symbols = None,
    corruption: options.Corruption = None,
    train_set: Annotated[str | None, Option(metavar="N", help="Train on this many distinct scenes only.")] = None,
    labels: Annotated[str | None, Option(metavar="N", help="Only the first N training scenes have labels.")] = None,
    batch_size: options.BatchSize = None,
    lr: options.Rate = None,
    optimizer: options.Optimizer = None,
    extra_loss: options.ExtraLoss = None,
    model_option: options.ModelOptions = None,
    recipe_option: options.RecipeOptions = None,
    preset: Annotated[str | None, Option(help="The recipe's sizes for cpu or gpu. Default: by the device.")] = None,
    data_dir: options.DataDir = None,
    csv: Annotated[Path | None, Option(help="The labels of a folder of images. Default: its labels.csv.")] = None,
    label_column: Annotated[str | None, Option(help="The heading or number of the labels' column.")] = None,
    tensorboard: Annotated[bool, Option("--tensorboard", help="Also log to OUT/tensorboard.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Train a model and score it. The same command again resumes the run, or prints its result."""
    import allpairs
    from allpairs.cli.progress import LiveProgress, stopping_cleanly
    from allpairs.runs.resolve import make_request

    scenes: dict[str, Any] = {"symbols": symbols, "corruption": corruption, "csv": csv, "label_column": label_column}
    chosen = allpairs.task(task, options.count(size, "--size"), data_dir, **scenes)
    settings = options.training_settings(samples, minutes, eval_samples, batch_size, lr, model_option, recipe_option)
    settings |= {"recipe": recipe, "seed": options.index(seed, "--seed"), "preset": preset}
    settings |= {"train_set": train_set, "labels": labels}
    make_request(chosen, model, **settings)  # refuses bad input before torch takes seconds to load
    settings |= {"optimizer": optimizer, "extra_loss": extra_loss, "tensorboard": tensorboard}
    with stopping_cleanly():
        result = allpairs.train(chosen, model, **settings, device=device, out=out, callbacks=[LiveProgress()])
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(result, default=str) if as_json else _describe(result))


def _describe(result: dict[str, Any]) -> str:
    from allpairs.reporting.scores import concepts_in_words, with_interval
    from allpairs.reporting.tables import one_line
    from allpairs.tasks import Variant

    errors, count = result["test_errors"], result["test_count"]
    verdict = "perfect" if not errors else "solved" if result["solved"] else "not solved"
    verdict = verdict if result["official"] else "unofficial, as the test set is not one of the benchmark's"
    few = f", {result['labels']:,} labels" if result.get("labels") != result.get("scenes") else ""
    lines = [
        f"{Variant.noted(result).title(result['task'])}, {result['track']} track, model {result['model']}, "
        f"recipe {result['recipe']}, seed {result['seed']}{few}",
        f"test accuracy {with_interval(errors, count)}: {errors:,} errors in {count:,}, {verdict}",
        *([concepts_in_words(result["concepts"])] if result.get("concepts") else []),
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
