"""What a run tells the outside while it goes on."""

from pathlib import Path
from typing import Any, NamedTuple

from allpairs.errors import AllPairsError
from allpairs.runs.config import Config


class Start(NamedTuple):
    folder: Path
    config: Config
    device: str
    parameters: int
    samples: int  # above 0 when the run resumes
    estimated_seconds: float | None  # of the whole run; None if the model's arithmetic cannot be counted


class Callback:
    """Does nothing. Subclasses show or log what they care for."""

    def started(self, start: Start) -> None:
        pass

    def stepped(self, samples: int, progress: float, stage: int, accuracy: float | None) -> None:
        pass

    def validated(self, point: dict[str, Any]) -> None:
        pass

    def ended(self) -> None:
        pass


class TensorBoard(Callback):
    def __init__(self) -> None:
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            raise AllPairsError("TensorBoard logging needs `pip install tensorboard`") from None
        self._open = SummaryWriter

    def started(self, start: Start) -> None:
        self._writer = self._open(str(start.folder / "tensorboard"), purge_step=start.samples + 1)

    def validated(self, point: dict[str, Any]) -> None:
        for key in ("accuracy", "train_accuracy", "train_loss", "stage"):
            self._writer.add_scalar(key, point[key], point["samples"])

    def ended(self) -> None:
        self._writer.close()
