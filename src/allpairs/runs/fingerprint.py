"""What a user's model, optimiser and loss are and do once built, in a form that survives another CPU's rounding.

`training/probe.py` takes the fingerprint. Comparing two needs no torch.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

CODE_PARTS = ("model", "optimizer", "extra_loss")
_CONSTANT_TOLERANCE = 1e-5
_OUTCOME_TOLERANCE = 1e-2  # a whole step gathers rounding errors, and a ReLU near zero may fall either way


@dataclass(frozen=True)
class Fingerprint:
    platform: str  # the versions and the random generator, on which operations and dropout masks depend
    shapes: str  # a digest of the names and shapes of all weights
    parts: dict[str, dict[str, Any]]  # for each: a digest of its `operations`, and the `constants` that they use
    outcome: dict[str, list[float]] | None  # of the first probe step; None if the probe could not run
    sources: str  # digests of the files that were named, whose edits might first matter after the probe's steps

    def matches(self, other: "Fingerprint") -> bool:
        edited = self.sources and other.sources and self.sources != other.sources
        return not (edited or self.differences(other))

    def differences(self, other: "Fingerprint") -> list[str]:
        """What the probe saw that tells the two apart."""
        if self.shapes != other.shapes:
            return ["weights' names or shapes"]
        if self.outcome is None or other.outcome is None:
            return ["behaviour, which could not be probed"]
        parts = [
            name.replace("_", " ")
            for name, part in self.parts.items()
            if part["operations"] != other.parts.get(name, {}).get("operations")
            or not _close(part["constants"], other.parts[name]["constants"], _CONSTANT_TOLERANCE, 0)
        ]
        return parts or [
            f"{name} in a probe step"
            for name, values in self.outcome.items()
            if not _close(values, other.outcome.get(name, []), _OUTCOME_TOLERANCE, _OUTCOME_TOLERANCE / 10)
        ]

    def is_comparable(self, other: "Fingerprint") -> bool:
        """Whether a difference shows that the code differs, and not merely where it was probed."""
        probed = self.outcome is not None and other.outcome is not None
        return self.shapes != other.shapes or (probed and self.platform == other.platform)


def _close(these: list[float], those: list[float], relative: float, of_largest: float) -> bool:
    floor = of_largest * max(map(abs, these), default=0)
    return len(these) == len(those) and np.allclose(these, those, rtol=relative, atol=floor)
