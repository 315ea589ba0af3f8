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
    name: Annotated[
        list[str] | None, Option(metavar="[ENTRY=]LABEL", help="Labels an entry, or the one entry of each DIR in turn.")
    ] = None,
    columns: Annotated[
        str | None, Option(metavar="A,B,…", help="Up to eight for the main table, such as entry,labels,accuracy.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write one self-contained page about runs, finished or under way, and about scored answers."""
    refuse_to_overwrite(out, overwrite=overwrite)
    from allpairs.reporting import page
    from allpairs.reporting.finding import find_entries
    from allpairs.reporting.naming import renamed
    from allpairs.reporting.results import chosen_columns

    chosen = None if columns is None else chosen_columns(columns)
    entries = renamed(find_entries(folders), name or [], folders)
    if export is not None:
        if not overwrite and is_occupied(export):
            raise AllPairsError(f"{export} is not an empty folder; choose another, or pass --overwrite")
        page.export(entries, export, chosen)
    write_text(out, page.page(entries, chosen))
    print(f"wrote {out}" + (f", and figures and tables in {export}" if export else ""))
