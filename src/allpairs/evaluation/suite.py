"""How a model generalises: its score on one task, and on that task with one thing changed at a time."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from allpairs.errors import AllPairsError
from allpairs.evaluation.trained import TrainedModel, WrongSizeError
from allpairs.files import write_json
from allpairs.runs.config import Config
from allpairs.runs.folder import RESULT, SUITE
from allpairs.runs.metrics import exact_interval
from allpairs.tasks import AllPairs, Task, Variant, alphabet_of
from allpairs.tasks.corruptions import CORRUPTIONS
from allpairs.tasks.described import DescribedTask
from allpairs.tasks.pairs.alphabets import PAPER, Novel
from allpairs.tasks.pairs.task import standard_side

_SCENES = 2000  # for each row, by default
_WIDENING = 32


def _fewer_pairs(task: AllPairs) -> Task:
    if task.pairs == 1:
        raise AllPairsError("there is only one pair")
    return task.with_changes(pairs=task.pairs // 2)


def _twice_the_pairs(task: AllPairs) -> Task:
    return task.with_changes(
        pairs=2 * task.pairs, size=max(standard_side(2 * task.pairs, alphabet_of(task)), task.size)
    )


def _wider_canvas(task: AllPairs) -> Task:
    return task.with_changes(size=task.size + _WIDENING)


def _unseen_symbols(task: AllPairs) -> Task:
    """The test figures of `novel`; or the paper's symbols, if those figures are the task itself."""
    symbols = PAPER if alphabet_of(task) == Novel() else Novel()
    return task.with_changes(alphabet=min(task.alphabet, len(symbols.type_names))).with_symbols(symbols)


def _if_n_k(change: Callable[[AllPairs], Task], task: Task) -> Task:
    if not isinstance(task, AllPairs):
        raise AllPairsError("only for N-K tasks")
    return change(task)


_TESTS: dict[str, Callable[[Task], Task]] = {
    "the task itself": lambda task: task,
    "fewer pairs": partial(_if_n_k, _fewer_pairs),
    "twice the pairs": partial(_if_n_k, _twice_the_pairs),
    "wider canvas": partial(_if_n_k, _wider_canvas),
    **{name: partial(Task.corrupted, corruption=name) for name in CORRUPTIONS},
    "unseen symbols": partial(_if_n_k, _unseen_symbols),
}


def run_suite(
    trained: TrainedModel, task: Task, count: int | None, outside_training: Callable[[Task], str]
) -> list[dict[str, Any]]:
    """A row for each test. Those of a finished run on its own task are also kept in its folder, for the report."""
    count = min(count or min(_SCENES, trained.config.held_out_length(task, "test")), task.length("test") or 2**63)
    rows = [
        {"test": name} | _row(trained, partial(test, task), count, outside_training) for name, test in _TESTS.items()
    ]
    if _is_own(trained.config, task) and trained.folder.has(RESULT):
        with suppress(AllPairsError, OSError):  # a folder that cannot be written still gets its table
            write_json(trained.folder.path / SUITE, {"suite": rows})
    return rows


def _is_own(config: Config, task: Task) -> bool:
    if isinstance(task, DescribedTask):
        return Variant.of(task).corruption == config.request.corruption
    with suppress(AllPairsError):
        own = config.task(given=task)
        return (own.size, Variant.of(own)) == (task.size, Variant.of(task))
    return False


def _row(
    trained: TrainedModel, make_task: Callable[[], Task], count: int, outside_training: Callable[[Task], str]
) -> dict[str, Any]:
    try:
        task = make_task()
    except AllPairsError as error:
        return {"not_scored": str(error)}
    row = {"task": task.name, "size": task.size, **Variant.of(task).notes()}
    try:
        scored = trained.score_task(task, count)
    except WrongSizeError:
        return row | {"not_scored": "the model cannot take this canvas"}
    figures = {"accuracy": scored.accuracy, "errors": scored.errors, "count": scored.count}
    interval = list(exact_interval(scored.errors, scored.count))
    return row | figures | {"interval": interval, "outside_training": bool(outside_training(task))}
