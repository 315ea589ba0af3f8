"""Checking a finished run: its stored files against one another, and against its weights."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from allpairs import tasks
from allpairs.data.tensors import pick_device
from allpairs.errors import AllPairsError
from allpairs.evaluation import consistency
from allpairs.evaluation.consistency import Points, differences
from allpairs.evaluation.trained import TrainedModel
from allpairs.models import Factory, count_parameters, known_architecture
from allpairs.models.wrappers import load_weights
from allpairs.runs.config import Config
from allpairs.runs.folder import CONFIG, DIAGNOSIS, METRICS, MISTAKES, RESULT, STATE, WEIGHTS, RunFolder
from allpairs.runs.metrics import Score, held_out, score
from allpairs.runs.migrations import checkpoint_from_version_1
from allpairs.runs.recorder import outcome
from allpairs.tasks import NaturalImages, Task

_MARGIN_ROUNDING = 0.01


@dataclass
class Verification:
    result: dict[str, Any]
    rescored: bool  # whether there were weights to score
    contradictions: list[str]
    unchecked: list[str]


def verify(
    run: str | Path,
    model: str | Factory | None = None,
    device: str | torch.device = "auto",
    data_dir: str | Path | None = None,
    task: str | Path | Task | None = None,
    csv: str | Path | None = None,
    label_column: str | int | None = None,
    symbols: str | Path | None = None,
) -> Verification:
    """`model`, `task` and `symbols` name the user's own again. `csv` and `label_column` go with a folder as `task`."""
    folder, device = RunFolder.named(run), pick_device(device)
    config, result, points = folder.config(), folder.result(), folder.metrics()
    if result is None or not points:
        raise AllPairsError(f"{run} holds no finished result to verify")
    if task is None and (csv, label_column) != (None, None):
        raise AllPairsError("--csv and --label-column need --task, the folder of images")
    if model is not None and not folder.has(WEIGHTS):
        raise AllPairsError(f"{run} has no weights, so --model has no use")
    given = task and tasks.task(task, csv=csv, label_column=label_column)
    own = config.task(data_dir, tasks.task(given or config.task(), symbols=symbols) if symbols else given)
    found = Verification(
        result, folder.has(WEIGHTS), [], ["seconds, hardware and versions, which are the run's own word"]
    )
    wrong = found.contradictions

    with folder.reading(CONFIG):
        contradictions, tuned = consistency.recipe_against_request(config, own)
    wrong += contradictions
    if tuned:
        found.unchecked.append(f"{', '.join(tuned)}, which differ from today's {config.preset} preset")
    with folder.reading(METRICS):
        wrong += consistency.curve_against_itself(config, own, points)
        wrong += consistency.curve_against_grid(config, points)
        wrong += consistency.curve_against_budget(config, points)
        wrong += consistency.curve_against_stages(config, points)

    trained = TrainedModel(run, model, device) if found.rescored else None
    tested = trained.score_task(own) if trained else None
    with folder.reading(RESULT):
        as_stated = Score(config.held_out_length(own, "test"), result["test_errors"], [], [], [])
        wrong += differences(result, outcome(config, own, points, tested or as_stated) | {"task_version": own.version})
        wrong += consistency.command_against_request(config, result["command"])
    _check_diagnosis(found, folder, own, tested, has_scenes=bool(trained or data_dir) or _draws_scenes(config))
    _check_parameters(found, config, own, trained)
    if trained:
        end = points[-1]
        length = min(max(end["count"], 1), config.held_out_length(own, "validation"))
        validated = score(trained.logits, held_out(own, "validation", length), None)
        wrong += differences(end, {"errors": validated.errors}, "the last validation's ")
        found.unchecked.append("the curve's earlier errors, and that these weights came from this training")
    else:
        found.unchecked.append(f"every count of errors, since there is no {WEIGHTS}")
    if folder.has(STATE):
        wrong += _checkpoint_contradictions(folder, config, points, trained.module if trained else None)
    elif not config.self_reported:
        found.unchecked.append(f"the checkpoint, since there is no {STATE}")
    return found


def _draws_scenes(config: Config) -> bool:
    return not config.keeps_mistakes and not isinstance(config.task(), NaturalImages)


def _check_parameters(found: Verification, config: Config, task: Task, trained: TrainedModel | None) -> None:
    if trained:
        module = trained.module
    elif config.self_reported or "model" in config.request.code:
        found.unchecked.append("the number of parameters")
        return
    else:
        with torch.random.fork_rng([]):
            module = known_architecture(config.request.model).build(task, config.model_options)
    found.contradictions += differences(found.result, {"parameters": count_parameters(module)})


@lru_cache(maxsize=16)
def _test_set(task: Task, count: int) -> tuple[np.ndarray, list[int]]:
    """Its labels, and its false scenes for each pair of types."""
    labels = []

    def batches() -> Iterator[tasks.Batch]:
        for batch in held_out(task, "test", count):
            labels.append(batch.labels)
            yield batch

    pairs = score(lambda images: np.zeros((len(images), task.classes)), batches(), task).pairs
    return np.concatenate(labels), [pair["scenes"] for pair in pairs]


def _check_diagnosis(
    found: Verification, folder: RunFolder, task: Task, tested: Score | None, has_scenes: bool
) -> None:
    if (diagnosis := folder.diagnosis()) is None:
        found.unchecked.append(f"the diagnosis, since there is no {DIAGNOSIS}")
        return
    with folder.reading(DIAGNOSIS):
        wrong, mistakes = list(consistency.diagnosis_against_result(diagnosis, found.result)), diagnosis["mistakes"]
        if tested:
            tables: dict[str, Any] = {key: getattr(tested, key) for key in ("pairs", "classes") if key in diagnosis}
            wrong += differences(diagnosis, tables, "the diagnosis's ")
            if not _same_mistakes(mistakes, tested):
                wrong.append("the diagnosis's mistakes are not those of the weights")
        elif has_scenes and not (wrong or found.contradictions):
            labels, scenes = _test_set(task, folder.config().held_out_length(task, "test"))
            if [pair["scenes"] for pair in diagnosis["pairs"]] != scenes:
                wrong.append("the diagnosis's pairs are not those of the test set")
            if any(labels[each["index"]] == each["answer"] for each in mistakes):
                wrong.append("the diagnosis lists a right answer as a mistake")
            on_true = diagnosis["errors"] - sum(pair["errors"] for pair in diagnosis["pairs"])
            listed = sum(each["answer"] == 0 for each in mistakes)
            if scenes and not listed <= on_true <= listed + diagnosis["errors"] - len(mistakes):
                wrong.append("the diagnosis's errors by pair do not add up")
        if has_scenes and not wrong and (kept := folder.mistakes()) is not None:
            drawn = task.take([each["index"] for each in mistakes], split="test")
            if not all(map(np.array_equal, asdict(kept).values(), asdict(drawn).values())):
                wrong.append(f"{MISTAKES} does not hold the scenes of the mistakes")
    found.contradictions += wrong


def _same_mistakes(stated: list[dict[str, Any]], tested: Score) -> bool:
    """Only the most confident are listed, and rounding can change which of a near tie comes last."""
    margins = [[each["margin"] for each in mistakes] for mistakes in (stated, tested.mistakes)]
    if len(stated) != len(tested.mistakes) or not np.allclose(margins[0], margins[1], 1e-3, _MARGIN_ROUNDING):
        return False
    least = margins[1][-1] + 2 * _MARGIN_ROUNDING if tested.errors > len(stated) else -1
    listed = {(each["index"], each["answer"]) for each in stated}
    return all((each["index"], each["answer"]) in listed for each in tested.mistakes if each["margin"] > least)


def _checkpoint_contradictions(
    folder: RunFolder, config: Config, points: Points, module: nn.Module | None
) -> list[str]:
    with folder.reading(STATE) as path:
        state = torch.load(path, map_location="cpu", weights_only=True)
        state = checkpoint_from_version_1(state) if "objective" in state else state
        wrong = list(consistency.checkpoint_against_curve(config, state, points))
        if module is not None:  # only parameters, since batch norm is refitted for the saved weights
            load_weights(resumed := deepcopy(module), state["model"])
            if not all(map(torch.equal, module.parameters(), resumed.parameters())):
                wrong.append(f"the checkpoint's weights are not those of {WEIGHTS}")
    return wrong
