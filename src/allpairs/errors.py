"""The error for faults that a user can mend, and the range check that raises it most often."""

import operator
from typing import Any


class AllPairsError(ValueError):
    """Bad input, or a run that cannot go on. The message is one line and names the cause."""


def whole_number(what: str, value: Any, low: int, high: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise AllPairsError(f"{what} must be a whole number, not {value!r}") from None
    if not low <= number <= high:
        raise AllPairsError(f"{what} must be between {low:,} and {high:,}, not {number:,}")
    return number
