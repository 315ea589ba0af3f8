"""Counts and durations, as people type and read them."""

import re
from decimal import Decimal

from allpairs.errors import AllPairsError, whole_number
from allpairs.limits import MAX_COUNT

_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9}
_COUNT = re.compile(r"(\d{1,3}(?:,\d{3}){1,9}|\d[\d_]{0,30}(?:\.\d{1,30})?(?:e[+-]?\d{1,2})?) ?([kmbg]?)", re.ASCII)
_DOT_BEFORE_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")


def parse_count(value: str | float, what: str = "the count", low: int = 1, high: int = MAX_COUNT) -> int:
    """A whole number from forms such as 2M, 500k, 1e6 and 1_000_000."""
    text = str(value).strip().lower()
    if _DOT_BEFORE_THOUSANDS.fullmatch(text):
        raise AllPairsError(f"{what} is ambiguous as {value!r}: write {text[:-4]} or {text[:-4]}k")
    match = _COUNT.fullmatch(text)
    number = Decimal(re.sub("[,_]", "", match[1])) * _SUFFIXES[match[2]] if match else None
    if number is None or number != int(number):
        raise AllPairsError(f"{what} must be a whole number such as 20000, 500k or 2M, not {value!r}")
    return whole_number(what, int(number), low, high)


def exact_count(count: int) -> str:
    """The shortest form that `parse_count` reads back as `count`."""
    if count >= 10**6 and count % 1000 == 0:
        return f"{Decimal(count) / 10**6:f}M"
    return f"{count // 1000}k" if count and count % 1000 == 0 else str(count)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def rough_count(count: float) -> str:
    count = float(f"{count:.3g}")
    scale, suffix = next((unit for unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if count >= unit[0]), (1, ""))
    return f"{count / scale:g}{suffix}"


def rough_duration(seconds: float) -> str:
    for length, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * length:
            return f"{float(f'{seconds / length:.2g}'):,g} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
