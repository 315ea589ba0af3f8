"""Commands for anything that answers, be it a person or a language model: score and quiz."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from allpairs.cli import options
from allpairs.files import refuse_to_overwrite, write_text
from allpairs.limits import MAX_QUESTIONS
from allpairs.quantities import parse_count

_EXAMPLES = 3


def score(
    answers: Annotated[Path, Argument(metavar="ANSWERS.csv", help="A file's name and an answer in each row.")],
    data: Annotated[Path, Option(help="The scenes that were answered: a folder of images, or FILE.npz.")],
    csv: options.Csv = None,
    label_column: options.LabelColumn = None,
    answer_column: Annotated[str | None, Option(metavar="NAME|N", help="The heading or number of the answers.")] = None,
    name: Annotated[str | None, Option(help="Who answered, for the report. Default: the sheet's name.")] = None,
    out: Annotated[Path | None, Option(help="A folder for the result. Default: a new one in runs/.")] = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Score a sheet of answers from a person or any system. Missing and unreadable answers are errors."""
    from allpairs.evaluation.answers import save_score, score_answers

    scored = {"name": name or answers.stem, **score_answers(answers, data, csv, label_column, answer_column)}
    scored["folder"] = str(save_score(scored, out, overwrite))
    print(json.dumps(scored) if as_json else _in_words(scored))


def _in_words(scored: dict[str, Any]) -> str:
    from allpairs.reporting.diagnosis import pairs_table
    from allpairs.reporting.runs import answered_task
    from allpairs.reporting.scores import score_in_words
    from allpairs.reporting.tables import one_line

    lines = [f"{answered_task(scored)}: {score_in_words(scored)}"]
    unreadable = [f"{file} {reply[:40]!r}" for file, reply in scored["first_unreadable"].items()]
    for kind, examples in (("missing", scored["first_missing"]), ("unreadable", unreadable)):
        if count := scored[kind]:
            listed = ", ".join(examples[:_EXAMPLES] + ["…"] * (count > _EXAMPLES))
            lines.append(f"{count:,} {kind}, counted as errors: {listed}")
    if scored["seconds_per_scene"] is not None:
        lines.append(f"median time: {scored['seconds_per_scene']:.1f} s a scene")
    table = [pairs_table(scored).plain()] if scored["pairs"] else []
    return "\n".join([*map(one_line, lines), *table, one_line(f"wrote {scored['folder']}")])


def quiz(
    task: Annotated[str, Argument(metavar="N-K", help="Such as 4-4.")],
    out: Annotated[Path, Option(help="The HTML page.")] = Path("quiz.html"),
    num: Annotated[str, Option(metavar="N", help="How many test scenes.")] = "100",
    start: options.Start = "0",
    size: options.Size = None,
    symbols: options.Symbols = None,
    corruption: options.Corruption = None,
    data_dir: options.DataDir = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write one offline page that puts scenes to a person, and saves a sheet for `score`. It holds no labels."""
    count, first = parse_count(num, "--num", high=MAX_QUESTIONS), options.index(start, "--start")
    refuse_to_overwrite(out, overwrite=overwrite)
    from allpairs import tasks
    from allpairs.io.export import Export
    from allpairs.reporting.question import askable
    from allpairs.reporting.quiz import quiz_page

    chosen = tasks.task(task, options.count(size, "--size"), data_dir, symbols=symbols, corruption=corruption)
    write_text(out, quiz_page(Export(askable(chosen), count, split="test", start=first)))
    given = {"num": count, "start": first, "size": size, "symbols": symbols, "corruption": corruption}
    flags = [f"--{flag}={value}" for flag, value in (given | {"data-dir": data_dir}).items() if value]
    print(f"wrote {out}. To score the sheet that it saves:")
    print(f"  {shlex.join(['allpairs', 'generate', task, '--split=test', *flags, '--dest=key.npz'])}")
    print("  allpairs score answers.csv --data key.npz")
