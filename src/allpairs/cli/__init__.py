"""The command line: parse, call, print. Commands import what they need when they run, so that help is quick."""

import io
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from allpairs import __version__
from allpairs.cli import answers, experiments, models, report, scenes, train
from allpairs.dependencies import naming_missing_packages
from allpairs.errors import AllPairsError

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    scenes.generate, scenes.show, train.train, models.evaluate, models.predict, models.explain, models.verify,
    answers.score, answers.quiz, experiments.study, experiments.benchmark, report.report,
):  # fmt: skip
    app.command()(command)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print it.")] = False
) -> None:
    """All-Pairs: does every symbol in the image have a partner? Generate the task, train on it, and compare."""
    if version or context.invoked_subcommand is None:
        print(__version__ if version else context.get_help())
        raise typer.Exit


def _fail(message: str, status: int) -> NoReturn:
    print(" ".join(message.splitlines()), file=sys.stderr)
    sys.exit(status)


def main(arguments: list[str] | None = None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up as Ctrl-C does
    if Path("/sys/kernel/mm/transparent_hugepage").is_dir():  # else torch would warn
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # large tensors get huge pages, and so few page faults
    for output in (sys.stdout, sys.stderr):
        if isinstance(output, io.TextIOWrapper):  # whose encoding may lack our signs, or the letters of a file's name
            output.reconfigure(errors="backslashreplace")
    try:
        with naming_missing_packages("this command"):
            app(arguments, prog_name="allpairs")
    except AllPairsError as error:
        _fail(f"error: {error}", 1)
    except OSError as error:
        _fail(f"error: {error.strerror}: {error.filename}" if error.filename else f"error: {error}", 1)
