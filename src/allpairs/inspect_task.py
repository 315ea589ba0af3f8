"""All-Pairs for vision-language models, as a task of Inspect: `inspect eval allpairs/all_pairs -T task=4-4`."""

from pathlib import Path
from typing import TYPE_CHECKING

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser, Content, ContentImage, ContentText
from inspect_ai.scorer import (
    CORRECT,
    INCORRECT,
    NOANSWER,
    Metric,
    SampleScore,
    Score,
    Scorer,
    Target,
    accuracy,
    metric,
    scorer,
    stderr,
)  # fmt: skip
from inspect_ai.solver import TaskState

from allpairs.errors import AllPairsError, whole_number
from allpairs.limits import MAX_QUESTIONS, MAX_SIDE
from allpairs.quantities import parse_count

# Inspect loads this module for other tasks too, so what needs Numba is imported on use.
if TYPE_CHECKING:
    import numpy as np

    from allpairs.tasks import AllPairs

# Inspect adds the package's name by itself, except in an editable install of a distribution with another name.
_NAME = "all_pairs" if Path(__file__).parent.parent.name.endswith("-packages") else "allpairs/all_pairs"
_FORM = 'End your reply with the line "ANSWER: yes" or "ANSWER: no".'
_ZOOM = 4


@inspect_ai.task(name=_NAME)
def all_pairs(
    task: str = "4-4",
    count: int | str = 100,
    text_only: bool = False,
    symbols: str | None = None,
    corruption: str | None = None,
    size: int | None = None,
    zoom: int | None = None,
    data_dir: str | None = None,
) -> inspect_ai.Task:
    """The first `count` test scenes of an N-K task. With `text_only`, a list of its symbols stands for each image."""
    from allpairs import tasks
    from allpairs.io.export import file_names
    from allpairs.reporting.question import askable, refuse_too_many

    if text_only and (corruption or zoom):
        raise AllPairsError("text_only shows no image, so it cannot go with corruption or zoom")
    count = parse_count(count, "the count", high=MAX_QUESTIONS)
    chosen = askable(tasks.task(task, size, data_dir, symbols=symbols, corruption=corruption))
    most = MAX_SIDE // chosen.size
    zoom = min(_ZOOM, most) if zoom is None else whole_number("the zoom", zoom, 1, most)
    refuse_too_many(chosen, count)
    batch = chosen.batch(count, split="test")
    prompts = _as_text(chosen, batch.types) if text_only else _as_images(chosen, batch.images, zoom)
    odd = [[chosen.type_names[n] for n in row.nonzero()[0]] for row in chosen.type_counts(batch.types) % 2]
    samples = [
        Sample([ChatMessageUser(content=prompt)], target=("no", "yes")[label], id=name, metadata={"odd_types": types})
        for name, prompt, label, types in zip(file_names(count), prompts, batch.labels, odd, strict=True)
    ]
    return inspect_ai.Task(samples, scorer=all_pairs_answer(), version=chosen.version)


def _as_text(task: "AllPairs", types: "np.ndarray") -> list[list[Content]]:
    from allpairs.reporting.question import QUESTION, RULE

    start = f"A scene has {task.objects} symbols. Two are of one type if they have the same name. These are the names:"
    lists = ("\n".join(f"- {task.type_names[n]}" for n in row) for row in types)
    return [[ContentText(text=f"{start}\n{names}\n\n{QUESTION} {RULE} {_FORM}")] for names in lists]


def _as_images(task: "AllPairs", images: "np.ndarray", zoom: int) -> list[list[Content]]:
    from PIL import Image

    from allpairs.io.zoom import zoomed
    from allpairs.reporting.pictures import data_url, legend, png
    from allpairs.reporting.question import QUESTION, RULE, scene_in_words, types_in_words

    start: list[Content] = []
    if picture := legend(task):
        types = "\n".join(f"- {name}{f': {shape}' * bool(shape)}" for name, shape in types_in_words(task).items())
        start += [
            ContentText(text=f"These are the types of symbol:\n{types}\n\nThis legend has examples of them:"),
            ContentImage(image=data_url(png(picture))),
        ]
    start += [ContentText(text=f"{scene_in_words(task)} This is the scene:")]
    end = ContentText(text=f"{QUESTION} {RULE} {_FORM}")
    return [[*start, ContentImage(image=data_url(png(Image.fromarray(zoomed(each, zoom))))), end] for each in images]


@metric(scores="unreduced")
def unreadable() -> Metric:
    """The share of replies that give no answer. They count as errors."""

    def share(scores: list[SampleScore]) -> float:
        return sum(each.score.value == NOANSWER for each in scores) / len(scores)

    return share


@scorer(metrics=[accuracy(), stderr(), unreadable()])
def all_pairs_answer() -> Scorer:
    """Reads a reply as `allpairs score` does."""
    from allpairs.io.replies import read_reply

    async def score(state: TaskState, target: Target) -> Score:
        if (meant := read_reply(state.output.completion)) is None:
            return Score(value=NOANSWER, explanation="The reply gives no answer.")
        answer = ("no", "yes")[meant]
        return Score(value=CORRECT if answer == target.text else INCORRECT, answer=answer)

    return score
