"""What a person or a language model meant by a reply. A reply that could mean either answer has none."""

import re

from allpairs.io.sheets import key

_SPELLINGS = (
    "false no f n unpaired not-paired not-all-paired ✗ ✘ ❌ falsch faux falso",  # with spreadsheets' other languages
    "true yes t y paired all-paired ✓ ✔ ✅ wahr vrai verdadero vero",
)
WORDS = {word.replace("-", " "): label for label, words in enumerate(_SPELLINGS) for word in words.split()}
_DECORATION = re.compile(r"\\(?:text|mathrm)\w*|</\w+>|[*_`\"'“”‘’()\[\]{}$#\ufe0f]")
_MARKER = re.compile(r"\b(?:answer|verdict)(?: is\b ?:?| ?[:=])|<answer>|\\boxed")
_BREAK = re.compile(r"[,;!\n—–]|\.(?!\d)| - ")
_HEDGE = re.compile(r"\b(?:can ?t|can ?not|unable|not sure|unsure|don ?t know|do not know|maybe|perhaps|sorry)\b")


def read_reply(reply: str, classes: int = 2) -> int | None:
    """The class in a bare word or number, after the last "answer:", or in a first or last clause such as "Yes, …"."""
    words = WORDS if classes == 2 else {}
    *before, text = _MARKER.split(" ".join(_DECORATION.sub(" ", reply.lower().replace("\n", " , ")).split()))
    if not (clauses := [key(clause) for clause in _BREAK.split(text) if clause.strip()]):
        return None
    first, last = clauses[0], clauses[-1]
    if first.isdecimal() and len(first) < 9:  # in a longer reply, a number is more likely a count
        alone = len(clauses) == 1 or (bool(before) and not clauses[1].isdecimal())
        return int(first) if alone and (int(first) < 2 or classes > 2) else None
    found = {words[clause] for clause in clauses if clause in words}
    if before and first in words:
        return words[first] if len(found) == 1 else None
    return found.pop() if len(found) == 1 and {first, last} & words.keys() and not _HEDGE.search(text) else None
