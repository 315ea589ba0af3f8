"""Options that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from allpairs.errors import AllPairsError
from allpairs.limits import MAX_BATCH_SIZE, MAX_COUNT, MAX_SCENES, MAX_SEED
from allpairs.quantities import parse_count

TASK_HELP = (
    "N-K such as 7-7, or pentomino, symbols, histogram-N-K, mnist, fashion-mnist, cifar10; "
    "or your own: file.py:factory, FILE.npz, or a folder of images."
)

TaskName = Annotated[str, Argument(metavar="TASK", help=TASK_HELP)]
RunName = Annotated[
    str, Argument(metavar="MODEL", help="A run's folder, `pretrained`, `pretrained-typenet` or `pretrained-novel`.")
]
Size = Annotated[str | None, Option("--size", "--pixels", metavar="N", help="The side of the canvas.")]
Symbols = Annotated[
    str | None,
    Option(metavar="NAME|DIR", help="For N-K: paper, digits, novel, or a folder with a subfolder for each type."),
]
Corruption = Annotated[str | None, Option(metavar="NAME", help="noise, dim, blur, clutter, rescale or none.")]
Seed = Annotated[str, Option(metavar="N", help="Chooses the training scenes, and a model's first weights.")]
Split = Annotated[str, Option(help="train, validation or test.")]
Start = Annotated[str, Option(metavar="N", help="The index of the first scene.")]
Device = Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")]
DataDir = Annotated[
    Path | None, Option(help="Local files of a natural-image set or of the digits, in place of a download.")
]
Csv = Annotated[Path | None, Option(help="The labels of a folder of images. Default: its labels.csv.")]
LabelColumn = Annotated[str | None, Option(metavar="NAME|N", help="The heading or number of the column of labels.")]
OwnModel = Annotated[str | None, Option(metavar="FILE.py:FACTORY", help="Needed if the run is of your own model.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output file if it exists.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]

Samples = Annotated[str | None, Option(metavar="N", help="The budget in samples, such as 2M.")]
Minutes = Annotated[str | None, Option(metavar="X", help="The budget in minutes of training.")]
EvalSamples = Annotated[str | None, Option(metavar="N", help="Held-out scenes to score; the official number is 20k.")]
BatchSize = Annotated[str | None, Option(metavar="N", help="Over all ranks.")]
Rate = Annotated[str | None, Option(metavar="X", help="The learning rate.")]
Optimizer = Annotated[str | None, Option(help="adam, adamw, adadelta, muon, or file.py:factory(parameters).")]
ExtraLoss = Annotated[
    str | None, Option(metavar="FILE.py:NAME", help="An allpairs.Loss, or (model, images, labels, logits) -> loss.")
]
ModelOptions = Annotated[
    list[str] | None, Option("--model-option", metavar="NAME=VALUE", help="For the model's factory.")
]
RecipeOptions = Annotated[
    list[str] | None, Option("--recipe-option", metavar="NAME=VALUE", help="A field of the recipe.")
]

Jobs = Annotated[str | None, Option(metavar="N", help="Runs at once. Default: one per GPU, or per two cores.")]
Cluster = Annotated[str | None, Option(help="slurm, or submitit's local executor.")]
ClusterOptions = Annotated[list[str] | None, Option("--cluster-option", metavar="NAME=VALUE", help="For submitit.")]


def count(text: str | None, flag: str, most: int = MAX_COUNT) -> int | None:
    return None if text is None else parse_count(text, flag, high=most)


def index(text: str, flag: str) -> int:
    return parse_count(text, flag, 0, MAX_SEED)


def number(text: str | None, flag: str) -> float | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        raise AllPairsError(f"{flag} must be a number such as 0.5, not {text!r}") from None


def settings(assignments: list[str] | None) -> dict[str, Any]:
    """A value is JSON, a list with commas, or else text."""
    found = {}
    for assignment in assignments or ():
        name, equals, text = assignment.partition("=")
        if not (name and equals):
            raise AllPairsError(f"an option must be NAME=VALUE, not {assignment!r}")
        if (name := name.strip().replace("-", "_")) in found:
            raise AllPairsError(f"the option {name} is given twice")
        found[name] = _value(text.strip())
    return found


def _value(text: str) -> Any:
    try:
        return json.loads(text.lower() if text in ("True", "False") else f"0{text}" if text.startswith(".") else text)
    except ValueError:
        return [_value(part.strip()) for part in text.strip("[]").split(",")] if "," in text else text


def training_settings(
    samples: str | None,
    minutes: str | None,
    eval_samples: str | None,
    batch_size: str | None,
    lr: str | None,
    model_options: list[str] | None,
    recipe_options: list[str] | None,
) -> dict[str, Any]:
    from allpairs.runs.resolve import merged_options

    named = {"batch_size": count(batch_size, "--batch-size", MAX_BATCH_SIZE), "lr": number(lr, "--lr")}
    return {
        "samples": count(samples, "--samples"),
        "minutes": number(minutes, "--minutes"),
        "eval_samples": count(eval_samples, "--eval-samples", MAX_SCENES),
        "model_options": settings(model_options),
        "recipe_options": merged_options(settings(recipe_options), **named),
    }
