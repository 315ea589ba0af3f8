"""The paper's human test as one offline page. It holds no label."""

import json
from pathlib import Path

from PIL import Image

from allpairs.io.export import Export, file_names
from allpairs.io.origin import scenes_in_words
from allpairs.reporting.pictures import data_url, png, type_examples
from allpairs.reporting.question import QUESTION, RULE, askable, refuse_too_many, scene_in_words, types_in_words
from allpairs.tasks import Variant


def quiz_page(scenes: Export) -> str:
    """Its sheet of answers fits the files that `scenes` would write."""
    task = askable(scenes.task)
    refuse_too_many(task, scenes.count)
    shapes, images = types_in_words(task), task.batch(scenes.count, scenes.start, scenes.seed, scenes.split).images
    content = {
        "title": f"All-Pairs {Variant.of(task).title(task.name)}",
        "question": QUESTION,
        "rule": f"{scene_in_words(task)} {RULE}",
        "legend": [[name, shapes[name], data_url(png(strip))] for name, strip in type_examples(task).items()],
        "scenes": scenes_in_words(scenes.origin),
        "files": file_names(scenes.count),
        "images": [data_url(png(Image.fromarray(image))) for image in images],
    }
    template = Path(__file__).with_name("quiz.html").read_text("utf-8")
    return template.replace("CONTENT", json.dumps(content).replace("<", r"\u003c"))  # so no name can end the script
