"""Commands about many runs: study and benchmark."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from allpairs.cli import options
from allpairs.errors import AllPairsError
from allpairs.limits import MAX_RUN_SEEDS
from allpairs.quantities import parse_count, rough_duration

if TYPE_CHECKING:
    from allpairs.reporting.runs import Entry, Run
    from allpairs.studies.launcher import Launcher


def _launcher(device: str, jobs: str | None, cluster: str | None, cluster_option: list[str] | None) -> "Launcher":
    from allpairs.cli.progress import tell
    from allpairs.studies.launcher import Launcher

    def announce(run: "Run") -> None:
        result = run.result
        outcome = (
            f"{result['test_errors']:,} errors in {result['test_count']:,}" if result else f"failed: {run.failure}"
        )
        tell(f"{run.folder.path}: {outcome}")

    return Launcher(device, options.count(jobs, "--jobs"), cluster, options.settings(cluster_option), announce)


def _conclude(out: Path, entries: Sequence["Entry"]) -> None:
    print(f"Written to {out}. `allpairs report` on that folder shows the curves and the errors.")
    if failed := sum(run.result is None for entry in entries for run in entry.runs):
        raise AllPairsError(f"{failed} of the runs failed; the same command tries them again")


def study(
    name: Annotated[str | None, Argument(help="Without it, list the studies.")] = None,
    quick: Annotated[bool, Option("--quick", help="A smaller protocol, of minutes a row on a laptop.")] = False,
    seeds: Annotated[str | None, Option(metavar="N", help="Default: as many as the paper ran; 1 with --quick.")] = None,
    scale: Annotated[str, Option(metavar="X", help="Shrinks the training and evaluation budgets.")] = "1",
    only: Annotated[list[str] | None, Option(metavar="ROW", help="Run just this row; may be repeated.")] = None,
    out: Annotated[Path | None, Option(help="Default: runs/study_NAME.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the rows and the cost, and stop.")] = False,
    data_dir: options.DataDir = None,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    cluster_option: options.ClusterOptions = None,
) -> None:
    """Reproduce a table and figure of the paper. The same command again resumes."""
    seed_count = None if seeds is None else parse_count(seeds, "--seeds", high=MAX_RUN_SEEDS)
    factor = options.number(scale, "--scale") or 0.0
    from allpairs.cli.progress import stopping_cleanly, tell
    from allpairs.studies.catalogue import STUDIES

    if name is None:
        print("\n".join(f"{key:18} {make().question}" for key, make in STUDIES.items()))
        return
    from allpairs.data.tensors import pick_device
    from allpairs.hardware import device_name
    from allpairs.studies.study import StudyRun

    chosen, launcher = (
        StudyRun(name, factor, seed_count, only or (), data_dir, quick),
        _launcher(device, jobs, cluster, cluster_option),
    )
    here = pick_device("auto" if cluster else device)
    tell(f"{name}: {', '.join(row.name for row in chosen.rows)}. {chosen.protocol}")
    tell(f"Estimated cost: {rough_duration(chosen.estimated_seconds(here))} of training on {device_name(here)}.")
    if not dry_run:
        out = out or Path("runs", f"study_{name}" + "_quick" * quick + f"_scale-{factor:g}" * (factor < 1))
        with stopping_cleanly():
            table, entries = chosen.run(out, launcher)
        print(table.plain())
        _conclude(out, entries)


def benchmark(
    model: Annotated[str, Option(help="A name such as typenet, timm:NAME, or file.py:factory.")] = "fast",
    quick: Annotated[bool, Option("--quick", help="Small tasks at one small budget, beside reference models.")] = False,
    seeds: Annotated[str | None, Option(metavar="N", help="Seeds 0 to N-1. Default: 10, or 1 with --quick.")] = None,
    track: Annotated[list[str] | None, Option(help="strict or curriculum. Default: both.")] = None,
    up_to: Annotated[str, Option(metavar="N", help="The most pairs to climb to.")] = "18",
    recipe: Annotated[str | None, Option(help="On the strict track: plain (the default), strict or paper.")] = None,
    out: Annotated[Path | None, Option(help="Default: under runs/, named after the model.")] = None,
    symbols: options.Symbols = None,
    corruption: options.Corruption = None,
    data_dir: options.DataDir = None,
    samples: options.Samples = None,
    minutes: options.Minutes = None,
    eval_samples: options.EvalSamples = None,
    batch_size: options.BatchSize = None,
    lr: options.Rate = None,
    optimizer: options.Optimizer = None,
    extra_loss: options.ExtraLoss = None,
    model_option: options.ModelOptions = None,
    recipe_option: options.RecipeOptions = None,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    cluster_option: options.ClusterOptions = None,
) -> None:
    """Climb the ladder 2-2, 3-3, … on each track, until a task is not solved. The same command again resumes."""
    seed_count = options.count(seeds, "--seeds", MAX_RUN_SEEDS) or (1 if quick else 10)
    last = parse_count(up_to, "--up-to")
    settings = options.training_settings(samples, minutes, eval_samples, batch_size, lr, model_option, recipe_option)
    settings |= {"optimizer": optimizer, "extra_loss": extra_loss}
    settings |= {"symbols": symbols, "corruption": corruption, "data_dir": data_dir}
    from allpairs.cli.progress import stopping_cleanly, tell
    from allpairs.studies.benchmark import TRACKS, Benchmark
    from allpairs.studies.quick_benchmark import QuickBenchmark

    chosen = (QuickBenchmark if quick else Benchmark)(model, seed_count, track or TRACKS, last, recipe, settings)
    with stopping_cleanly():
        out, tables, entries = chosen.run(out, _launcher(device, jobs, cluster, cluster_option), tell)
    print("\n\n".join(table.plain() for table in tables.values()))
    _conclude(out, entries)
