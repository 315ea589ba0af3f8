"""The report command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from allpairs.cli import options
from allpairs.errors import AllPairsError
from allpairs.files import is_occupied, refuse_to_overwrite, write_text


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Runs, or folders with runs at any depth.")],
    out: Annotated[Path, Option(help="The HTML page.")] = Path("report.html"),
    export: Annotated[
        Path | None, Option(help="A folder for figures (PDF, PNG) and tables (CSV, Markdown, LaTeX).")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write one self-contained page about runs, finished or under way."""
    refuse_to_overwrite(out, overwrite=overwrite)
    from allpairs.reporting import page
    from allpairs.reporting.finding import find_entries

    entries = find_entries(folders)
    if export is not None:
        if not overwrite and is_occupied(export):
            raise AllPairsError(f"{export} is not an empty folder; choose another, or pass --overwrite")
        page.export(entries, export)
    write_text(out, page.page(entries))
    print(f"wrote {out}" + (f", and figures and tables in {export}" if export else ""))
