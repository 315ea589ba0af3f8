"""A table in LaTeX that compiles by itself, and also when a paper reads it with `\\input`."""

import re
import unicodedata

_GREEK = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi
chi psi omega"""
_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}", "±": r"$\pm$", "–": "--", "×": r"$\times$", "∞": r"$\infty$",
} | {letter: f"$\\{name}$" for letter, name in zip("αβγδεζηθικλμνξπρστυφχψω", _GREEK.split(), strict=True)}  # fmt: skip
# What pdfLaTeX can set with no package: ASCII, Latin letters with these accents, and a few more.
_PRINTABLE = re.compile("[ -~]|[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]|[ßæÆøØœŒłŁ…—‘’“”°]")
_START = r"""% Compile this file as it is, or \input it into a document.
\ifdefined\section \def\allpairsend{}\else
  \documentclass{article}
  \usepackage[paperwidth=WIDTHmm,paperheight=HEIGHTmm,margin=10mm]{geometry}
  \pagestyle{empty}\setlength{\parindent}{0pt}
  \def\allpairsend{\end{document}}
  \begin{document}
\fi"""


def _character(character: str) -> str:
    """One that would stop the compiler is written as its code point."""
    printable = _PRINTABLE.fullmatch(unicodedata.normalize("NFD", character))
    return _ESCAPES.get(character, character if printable else f"{{[}}U+{ord(character):04X}{{]}}")


def _escaped(text: str) -> str:
    parts = re.split(r"(?<=-)(?=-)|(?<=')(?=')", unicodedata.normalize("NFC", text))  # which would be ligatures
    return "{}".join("".join(map(_character, part)) for part in parts)


def latex_table(lines: list[list[str]], note: str) -> str:
    """The first line is the header."""
    cells = [[*map(_escaped, line)] for line in lines]
    header, *rows = (" & ".join(line) + r" \\" for line in cells)
    width = sum(5 + 2.2 * max(map(len, column)) for column in zip(*cells, strict=True))
    width, height = (min(round(mm), 5000) for mm in (max(width, 120) + 20, 35 + 4.5 * len(lines) + len(note) / 12))
    start = _START.replace("WIDTH", str(width)).replace("HEIGHT", str(height))
    table = [rf"\begin{{tabular}}{{{'l' * len(lines[0])}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join([start, *table, r"\end{tabular}", r"\par\smallskip", _escaped(note), r"\allpairsend", ""])
