"""A table of text, as Markdown, CSV and LaTeX. Whatever a cell holds stays text in each."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from allpairs.files import write_text
from allpairs.reporting.latex import latex_table

SUFFIXES = (".md", ".csv", ".tex")


def one_line(text: str) -> str:
    """Without line breaks or a terminal's control codes."""
    return "".join(character if character.isprintable() else " " for character in text)


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    def _lines(self) -> list[list[str]]:
        return [[one_line(cell) for cell in row] for row in (self.header, *self.rows)]

    def markdown(self) -> str:
        header, *rows = (list(map(_markdown, row)) for row in self._lines())
        lines = [f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows)]
        return "".join(lines) + (f"\n{_markdown(one_line(self.note))}\n" if self.note else "")

    def csv(self) -> str:
        """A spreadsheet would run a cell that starts like a formula, so such a cell gets an apostrophe."""
        text = io.StringIO()
        csv.writer(text).writerows([re.sub(r"^(?=\s*[=+\-@])", "'", cell) for cell in row] for row in self._lines())
        return text.getvalue()

    def latex(self) -> str:
        return latex_table(self._lines(), one_line(self.note))

    def plain(self) -> str:
        lines = self._lines()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in lines]
        return "\n".join(rows + [one_line(self.note)] * bool(self.note))

    def save(self, folder: Path, name: str, suffixes: Sequence[str] = SUFFIXES) -> None:
        """A table without rows gets no file, and loses an earlier one."""
        forms = dict(zip(SUFFIXES, (self.markdown, self.csv, self.latex), strict=True))
        for suffix in suffixes:
            if self.rows:
                write_text(folder / f"{name}{suffix}", forms[suffix]())
            else:
                (folder / f"{name}{suffix}").unlink(missing_ok=True)
