"""`state.pt`: all that a run needs in order to resume."""

import io
from typing import Any

import torch

from allpairs.files import write_bytes
from allpairs.runs.folder import STATE, RunFolder
from allpairs.runs.migrations import checkpoint_from_version_1


def write_checkpoint(folder: RunFolder, state: dict[str, Any]) -> None:
    content = io.BytesIO()  # torch would hide a full disk behind an error of its own
    torch.save(state, content)
    write_bytes(folder.path / STATE, content.getvalue())


def read_checkpoint(folder: RunFolder) -> dict[str, Any] | None:
    if not folder.has(STATE):
        return None
    with folder.reading(STATE) as path:
        state = torch.load(path, map_location="cpu", weights_only=True)
        return checkpoint_from_version_1(state) if "objective" in state else state
