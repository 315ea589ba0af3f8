"""Commands about a trained model: evaluate, predict, explain and verify."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from allpairs.cli import options
from allpairs.errors import AllPairsError
from allpairs.limits import MAX_SCENES, MAX_SIDE

_REASONS_LISTED = 4


def evaluate(
    run: options.RunName,
    task: Annotated[str | None, Option(help="Another task than the run's own, or your own task again.")] = None,
    data: Annotated[Path | None, Option(help="FILE.npz with images and labels, or a folder of images.")] = None,
    csv: options.Csv = None,
    label_column: options.LabelColumn = None,
    model: options.OwnModel = None,
    size: options.Size = None,
    symbols: options.Symbols = None,
    corruption: options.Corruption = None,
    suite: Annotated[bool, Option("--suite", help="One table of how the model generalises.")] = False,
    eval_samples: options.EvalSamples = None,
    start: Annotated[str | None, Option(metavar="N", help="The index of the first scene. Default: 0.")] = None,
    split: Annotated[str | None, Option(help="train, validation or test (the default).")] = None,
    device: options.Device = "auto",
    data_dir: options.DataDir = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a trained model, and show which symbols it confuses."""
    import allpairs
    from allpairs.io.images import refuse_oversized
    from allpairs.reporting.suite import suite_table
    from allpairs.runs.folder import RunFolder
    from allpairs.runs.resolve import task_to_score

    side, samples = options.count(size, "--size", MAX_SIDE), options.count(eval_samples, "--eval-samples", MAX_SCENES)
    named: dict[str, Any] = {"symbols": symbols, "corruption": corruption, "csv": csv, "label_column": label_column}
    chosen: Any = task
    if data is not None and (data.is_dir() or data.suffix.lower() == ".npz"):
        refuse_oversized(data)
    elif data is None and task is not None:  # so that a bad task is refused before torch loads
        chosen, named = task_to_score(RunFolder.named(run).config(), task, side, data_dir, **named), {}
    scenes: dict[str, Any] = {"size": side, "samples": samples, "start": start, "split": split, "data": data}
    scored = allpairs.evaluate(
        run, chosen, **scenes, **named, suite=suite, model=model, device=device, data_dir=data_dir
    )
    print(json.dumps(scored) if as_json else suite_table([scored["suite"]]).plain() if suite else _in_words(scored))


def _in_words(scored: dict[str, Any]) -> str:
    from allpairs.reporting.diagnosis import explanation, pairs_table
    from allpairs.reporting.scores import concepts_in_words, score_in_words
    from allpairs.reporting.tables import one_line
    from allpairs.tasks import Variant

    pairs, reasons = scored["pairs"], scored["unsure_reasons"]
    source, sure_errors = Variant.noted(scored).title(scored.get("task") or scored["data"]), scored["sure_errors"]
    training = {
        True: f"outside its training: {scored['outside_reason']}",
        False: "within its training",
        None: "the files do not say their task, so it may lie outside the training",
    }
    lines = [
        f"{source}: {score_in_words(scored)}",
        training[scored["outside_training"]],
        f"unsure of {sum(reasons.values()):,} scenes ({scored['unsure']:.1%}); {sure_errors:,} errors in the rest",
        *(f"  {scenes:,}: {reason}" for reason, scenes in list(reasons.items())[:_REASONS_LISTED]),
        *([concepts_in_words(scored["concepts"])] if scored.get("concepts") else []),
    ]
    lines = list(map(one_line, lines))
    if pairs:
        lines.append(pairs_table(scored, explanation(scored)).plain())
    return "\n".join(lines)


def predict(
    run: options.RunName,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Files, or folders of them.")],
    model: options.OwnModel = None,
    device: options.Device = "auto",
) -> None:
    """Print a line for each image: its path; true, false or unsure; and the probability of that answer."""
    from allpairs.io.images import image_paths, refuse_oversized
    from allpairs.reporting.tables import one_line

    paths = []
    for given in images:
        if not (found := image_paths(given) if given.is_dir() else [given]):
            raise AllPairsError(f"{given} holds no images")
        paths += found
    for path in paths:
        refuse_oversized(path)
    from allpairs.evaluation.predict import predict
    from allpairs.evaluation.trained import TrainedModel

    unsure = defaultdict(list)
    for path, prediction in zip(paths, predict(TrainedModel(run, model, device), paths), strict=True):
        print(f"{one_line(str(path))}\t{one_line(prediction.answer)}\t{prediction.probability:.4f}")
        if prediction.reason:
            unsure[prediction.reason].append(path)
    for reason, (first, *others) in unsure.items():
        print(one_line(f"unsure of {first}{f' and {len(others):,} more' * bool(others)}: {reason}"), file=sys.stderr)


def explain(
    run: options.RunName,
    image: Annotated[Path, Argument(help="An image file.")],
    out: Annotated[Path | None, Option(help="The picture: .png, .pdf or .svg. Without it, none is drawn.")] = None,
    model: options.OwnModel = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Print the count of each type in an image, and the odd ones; and draw where the model sees them."""
    from allpairs.files import refuse_to_overwrite, replacing
    from allpairs.io.images import refuse_oversized
    from allpairs.reporting.tables import one_line

    if image.is_dir():
        raise AllPairsError(f"{image} is a folder; explain takes one image")
    refuse_oversized(image)
    if out is not None:
        if out.suffix.lower() not in (".png", ".pdf", ".svg"):
            raise AllPairsError(f"--out must end in .png, .pdf or .svg, unlike {out}")
        if out.exists() and out.samefile(image):
            raise AllPairsError(f"--out would overwrite the image {image}")
        refuse_to_overwrite(out, overwrite=overwrite)
    from allpairs.evaluation.explain import explain
    from allpairs.evaluation.trained import TrainedModel

    found = explain(TrainedModel(run, model, device), image)
    facts, captions = found.as_dict(), found.captions()
    if out is not None:
        from allpairs.reporting.explanation import explanation_figure
        from allpairs.reporting.figures import rendered

        odd = facts["odd"] or ()
        panels = [(caption, each.where, each.name in odd) for caption, each in zip(captions, found.seen, strict=True)]
        with replacing(out, overwrite) as file:
            file.write(rendered(explanation_figure(found.image, facts["answer"], panels), out.suffix.lower()[1:]))
    lines = [": ".join(filter(None, (facts["answer"], facts["reason"])))]
    if found.are_counts:
        lines += [", ".join(captions) or "no symbols", f"odd: {', '.join(facts['odd']) or 'none'}"]
    else:
        lines += ["no counts: the model's channels are not one whole number for each type"]
    print(json.dumps(facts) if as_json else "\n".join(map(one_line, lines + [f"wrote {out}"] * bool(out))))


def verify(
    run: options.RunName,
    model: options.OwnModel = None,
    task: Annotated[str | None, Option(help="Needed if the run is of your own task, or its data has moved.")] = None,
    symbols: Annotated[str | None, Option(metavar="DIR", help="Needed if the run's symbols have moved.")] = None,
    csv: options.Csv = None,
    label_column: options.LabelColumn = None,
    device: options.Device = "auto",
    data_dir: options.DataDir = None,
) -> None:
    """Check all that a run has stored against all else, and score its weights again."""
    from allpairs.evaluation.verify import verify
    from allpairs.reporting.tables import one_line

    found = verify(run, model, device, data_dir, task, csv, label_column, symbols)
    if found.contradictions:
        raise AllPairsError(one_line(f"{run} does not verify: {'; '.join(found.contradictions)}"))
    result = found.result
    figures = f"{result['test_errors']:,} errors in {result['test_count']:,}, {result['track']} track"
    print(f"verified: {figures}" if found.rescored else f"verified without weights; as stated, {figures}")
    print(f"not checked: {'; '.join(found.unchecked)}")
