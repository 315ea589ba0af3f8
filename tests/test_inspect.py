"""The Inspect task, found by its entry point and answered by Inspect's mock model."""

import base64
import io
import json
import os

import numpy as np
import pytest
from conftest import python, write_symbols
from PIL import Image

import allpairs

# In a process of its own, since Inspect takes over logging and the event loop.
EVALUATE = """
import base64, io, json, sys
import inspect_ai, numpy as np
from importlib.metadata import entry_points
from inspect_ai.log import list_eval_logs, read_eval_log
from inspect_ai.model import ModelAPI, ModelOutput, get_model
from PIL import Image
import allpairs

async def one_token(self, *given):
    return 1
ModelAPI.count_text_tokens = one_token  # which would download a tokeniser

batch = allpairs.task("3-4").batch(6, split="test")

def truth(content):
    if len(content) == 1:
        names = [line for line in content[0].text.splitlines() if line.startswith("- ")]
        return all(names.count(name) % 2 == 0 for name in names)
    image = np.asarray(Image.open(io.BytesIO(base64.b64decode(content[-2].image.split(",")[1]))))[::4, ::4]
    return bool(batch.labels[(batch.images == image).all((1, 2))].item())

def metrics(log):
    assert log.status == "success", log.error
    found = {name: each for score in log.results.scores for name, each in score.metrics.items()}
    return [log.results.completed_samples, found["accuracy"].value, found["unreadable"].value]

def run(reply, **options):
    def answer(messages, *rest):
        return ModelOutput.from_content("mock", reply(truth(messages[0].content)))
    model = get_model("mockllm/model", custom_outputs=answer, memoize=False)
    options |= {"task": "3-4", "count": 6}
    return metrics(*inspect_ai.eval("allpairs/all_pairs", model, task_args=options, display="none"))

results = {
    "right": run(lambda true: f"Two circles, no lines.\\n\\n**ANSWER:** {'Yes' if true else 'No'}"),
    "wrong": run(lambda true: f"ANSWER: {not true}"),
    "evasive": run(lambda true: "I cannot tell whether it is yes or no."),
    "text": run(lambda true: f"ANSWER: {true}", text_only=True),
}
sys.argv = "inspect eval allpairs/all_pairs -T task=7-7 -T count=3 --model mockllm/model --log-dir cli".split()
try:
    entry_points(group="console_scripts")["inspect"].load()()
except SystemExit as ended:
    assert not ended.code
print("\\n" + json.dumps(results | {"command": metrics(read_eval_log(*list_eval_logs("cli")))}))
"""


def test_right_wrong_and_evasive_models(tmp_path):
    folders = {f"XDG_{kind}_HOME": str(tmp_path / kind) for kind in ("DATA", "CACHE")}
    out = python("-c", EVALUATE, env=os.environ | folders | {"INSPECT_DISPLAY": "none"})
    expected = {"right": [6, 1, 0], "wrong": [6, 0, 0], "evasive": [6, 0, 1], "text": [6, 1, 0], "command": [3, 0, 1]}
    assert json.loads(out.splitlines()[-1]) == expected


@pytest.fixture
def all_pairs():
    from allpairs.inspect_task import all_pairs  # slow, so not while tests are collected

    return all_pairs


@pytest.mark.parametrize(
    ("options", "said", "pictures"),
    [
        ({}, "angle: two lines that meet", 2),
        ({"symbols": "novel", "corruption": "clutter"}, "same figure, at any angle", 1),
        ({"symbols": "letters"}, "- K\n", 2),
    ],
)
def test_the_prompt_says_what_one_type_is(all_pairs, options, said, pictures):
    write_symbols("letters")
    sample, batch = all_pairs("4-4", 2, **options).dataset[1], allpairs.task("4-4", **options).batch(2, split="test")
    images = [part.image for part in sample.input[0].content if part.type == "image"]
    scene = Image.open(io.BytesIO(base64.b64decode(images[-1].split(",")[1])))
    assert said in sample.input[0].text and len(images) == pictures
    assert np.array_equal(scene, np.kron(batch.images[1], np.ones((4, 4))))
    assert (sample.target, len(sample.metadata["odd_types"])) == (("no", 2), ("yes", 0))[batch.labels[1]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"task": "pentomino"}, "N-K"), ({"count": "1M"}, "between"), ({"text_only": True, "zoom": 2}, "no image")],
)
def test_bad_options(all_pairs, options, cause):
    with pytest.raises(allpairs.AllPairsError, match=cause):
        all_pairs(**options)
