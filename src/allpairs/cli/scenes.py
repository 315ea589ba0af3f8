"""Commands that need no model: generate and show."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from allpairs.cli import options
from allpairs.errors import AllPairsError
from allpairs.files import refuse_to_overwrite, replacing, safe_name
from allpairs.quantities import counted, parse_count

if TYPE_CHECKING:
    from allpairs.tasks import Task


def _has_random_corruption(task: "Task") -> bool:
    from allpairs.tasks import Variant

    return Variant.of(task).corruption in ("noise", "clutter")


def _used_seed(text: str, task: "Task", split: str) -> int:
    """Refuses a seed that would change nothing, lest someone take two copies for two samples."""
    from allpairs.tasks import NaturalImages
    from allpairs.tasks.files import FileTask

    seed = options.index(text, "--seed")
    if seed and split in ("validation", "test"):
        raise AllPairsError(f"the {split} split is the same for every seed; leave out --seed, or move on with --start")
    if seed and isinstance(task, NaturalImages | FileTask) and not _has_random_corruption(task):
        raise AllPairsError(f"the images of {task.name} are the same for every seed; leave out --seed")
    return seed


def generate(
    dest: Annotated[Path, Option(help="A folder for PNG files, or FILE.npz.")],
    task: Annotated[str | None, Argument(metavar="TASK", help=options.TASK_HELP)] = None,
    num: Annotated[str, Option(metavar="N", help="How many scenes.")] = "1000",
    csv: Annotated[Path | None, Option(help="The labels, one to a line. For PNG files: DEST/labels.csv.")] = None,
    num_pairs: Annotated[str | None, Option(metavar="N", help="With --num-classes, in place of TASK.")] = None,
    num_classes: Annotated[str | None, Option(metavar="K")] = None,
    size: options.Size = None,
    symbols: options.Symbols = None,
    corruption: options.Corruption = None,
    seed: options.Seed = "0",
    split: options.Split = "train",
    start: options.Start = "0",
    zoom: Annotated[str, Option(metavar="N", help="Draw each pixel as a square of N by N.")] = "1",
    data_dir: options.DataDir = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write scenes and their labels to files."""
    from allpairs import tasks
    from allpairs.cli.progress import counting
    from allpairs.io.export import Export

    if (num_pairs is None, num_classes is None) != (task is not None,) * 2:
        raise AllPairsError("name the task once: as TASK, such as 7-7, or with both --num-pairs and --num-classes")
    name = task or f"{options.count(num_pairs, '--num-pairs')}-{options.count(num_classes, '--num-classes')}"
    chosen = tasks.task(name, options.count(size, "--size"), data_dir, symbols=symbols, corruption=corruption)
    count = parse_count(num, "--num")
    scene_seed = _used_seed(seed, chosen, split)
    with counting(count) as advance:
        first = options.index(start, "--start")
        export = Export(chosen, count, scene_seed, split, first, advance, parse_count(zoom, "--zoom"))
        if dest.suffix.lower() == ".npz":
            export.to_npz(dest, csv, overwrite)
        else:
            export.to_pngs(dest, csv, overwrite)
    print(f"wrote {counted(count, 'scene')} of {tasks.Variant.of(chosen).title(chosen.name)} to {dest}")


def show(
    task: options.TaskName,
    out: Annotated[Path | None, Option(help="The picture. Default: TASK.png.")] = None,
    size: options.Size = None,
    symbols: options.Symbols = None,
    corruption: options.Corruption = None,
    seed: options.Seed = "0",
    data_dir: options.DataDir = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw true and false scenes of a task, with the examples that its symbols come from; or the 18 symbols."""
    from allpairs import tasks
    from allpairs.reporting.pictures import gallery

    chosen = tasks.task(task, options.count(size, "--size"), data_dir, symbols=symbols, corruption=corruption)
    out = out or Path(f"{safe_name('_'.join([chosen.name, *tasks.Variant.of(chosen).notes().values()]))}.png")
    if chosen.size == 1 or chosen.channels not in (1, 3):
        raise AllPairsError(f"{chosen.name} has no pictures")
    if (kind := {".png": "png", ".pdf": "pdf", ".jpg": "jpeg", ".jpeg": "jpeg"}.get(out.suffix.lower())) is None:
        raise AllPairsError(f"--out must end in .png, .jpg or .pdf, unlike {out}")
    if (scene_seed := _used_seed(seed, chosen, "train")) and isinstance(chosen, tasks.Symbols):
        raise AllPairsError("the sheet of symbols is the same for every seed; leave out --seed")
    refuse_to_overwrite(out, overwrite=overwrite)
    picture = gallery(chosen, scene_seed)
    with replacing(out, overwrite) as file:
        picture.save(file, kind)
    print(f"wrote {out}")
