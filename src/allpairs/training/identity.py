"""Finding a request's folder, and deciding whether the run in it is the one that is asked for."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from allpairs.errors import AllPairsError
from allpairs.evaluation.load import load_into
from allpairs.runs.config import Config, Request
from allpairs.runs.fingerprint import Fingerprint
from allpairs.runs.folder import RESULT, WEIGHTS, RunFolder
from allpairs.runs.resolve import configure, preset_for, with_task_described
from allpairs.tasks import Task
from allpairs.training.own_code import OwnCode
from allpairs.training.probe import take_fingerprint
from allpairs.user_code import file_hash, named_in_file


class Located(NamedTuple):
    folder: RunFolder
    stored: Config | None  # None if the run has not begun
    config: Config


def locate(request: Request, task: Task, code: OwnCode, out: str | Path | None, device: torch.device) -> Located:
    folder = RunFolder.of(request, out)
    stored = folder.stored_config(request) if out is not None or not code.parts else None
    config = stored or configure(request, task, preset_for(device.type))
    if code.parts:
        probe = partial(take_fingerprint, code, config, task, device)
        fingerprint = probe()
        digests = request.code | {name: part["digest"] for name, part in fingerprint.parts.items()}
        if out is None:
            folder, stored = _default_folder(replace(request, code=digests), fingerprint)
        elif stored:
            _check_same_code(folder, stored, code, fingerprint, probe)
        config = stored or config
        config = replace(config, request=replace(config.request, code=digests), fingerprint=fingerprint)
    return Located(folder, stored, with_task_described(replace(config, named_by=code.named_by), task))


def _default_folder(request: Request, fingerprint: Fingerprint) -> tuple[RunFolder, Config | None]:
    """The first that is free, or that holds this very code."""
    for attempt in itertools.count():
        folder = RunFolder(Path("runs", request.folder_name(attempt)))
        stored = folder.stored_config(request)
        if stored is None or (stored.fingerprint and stored.fingerprint.matches(fingerprint)):
            break
    return folder, stored


def _check_same_code(
    folder: RunFolder, stored: Config, code: OwnCode, fingerprint: Fingerprint, probe: Callable[[], Fingerprint]
) -> None:
    """For a folder that the user named. Where it cannot be told, the run may resume, but no result is handed back."""
    if stored.fingerprint:
        if stored.fingerprint.matches(fingerprint):
            return
        differences = stored.fingerprint.differences(fingerprint)
        if differences and stored.fingerprint.is_comparable(fingerprint) and fingerprint.matches(probe()):
            raise folder.holds_another_run(f"its code differs in the {differences[0]}")
    if code.model and code.model.is_users and folder.has(WEIGHTS):
        load_into(code.model, folder)
    place = named_in_file(code.named_by.get("model"))
    same_file_as_in_version_1 = place is not None and stored.request.code == {"model": file_hash(place[0])}
    if folder.has(RESULT) and not same_file_as_in_version_1:
        raise AllPairsError(
            f"{folder.path} holds a finished run, and it cannot be told for certain that its code was the same; "
            f"read its {RESULT}, or choose another folder with --out"
        )
