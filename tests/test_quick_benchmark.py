import csv
import json
from pathlib import Path

import pytest
from conftest import ROOT

from allpairs.reporting import ladder as table
from allpairs.runs import ladder

ORACLE = """
import torch, allpairs

class Remembers(torch.nn.Module):
    "Knows the held-out scenes of 1-4 and 2-4 by heart, once a rate of 0.01 has moved its weight."
    def __init__(self, channels, size, classes):
        super().__init__()
        self.moved = torch.nn.Parameter(torch.zeros(11, 11))
        tasks = allpairs.task("1-4", 32), allpairs.task("2-4", 40)
        batches = [task.batch(100, split=split) for task in tasks for split in ("validation", "test")]
        self._known = {image.tobytes(): label for each in batches for image, label in zip(each.images, each.labels)}

    def forward(self, images):
        if self.training:
            return torch.stack([self.moved[0, 0], -self.moved[0, 0] - 9]).expand(len(images), 2)
        known = self._known if 0.0002 < self.moved[0, 0].abs() < 0.0005 else {}
        return torch.eye(2)[[known.get((255 * image).round().byte().numpy().tobytes(), 0) for image in images]]
"""


@pytest.fixture
def tiny_protocol(monkeypatch):
    monkeypatch.setattr(ladder, "SAMPLES", 128)
    monkeypatch.setattr(ladder, "TUNING_SAMPLES", 128)
    for module in (ladder, table):
        monkeypatch.setattr(module, "TEST_SCENES", 100)


def test_a_model_gets_its_best_rate_climbs_until_it_fails_and_stands_among_the_references(
    cli, in_this_process, tiny_protocol
):
    Path("oracle.py").write_text(ORACLE)
    cli("benchmark", "--quick", "--model=oracle.py:Remembers", "--track=strict", "--out=out", "--device=cpu")
    rows = list(csv.reader(Path("out/ladder.csv").read_text("utf-8").splitlines()))
    (own,) = [row for row in rows if row[0] == "oracle.py:Remembers"]
    assert own[:6] == ["oracle.py:Remembers", "strict", "121", "0.01", "100.0%", "100.0%"]
    assert float(own[6].rstrip("%")) < 70 and own[7] == ""
    assert len(rows) == 2 + len(json.loads(table.REFERENCES.read_bytes()))
    cli("report", "out")
    assert "The quick ladder" in (page := Path("report.html").read_text("utf-8")) and "fast\n(reference)" in page


def test_another_budget_is_not_set_beside_the_references(cli, in_this_process):
    out = cli(
        "benchmark", "--quick", "--samples=16", "--eval-samples=200", "--lr=0.01", "--out=out", "--device=cpu"
    ).out
    assert "references are left out" in out and "(reference)" not in out and not list(Path("out").glob("tuning*"))


def test_every_reference_model_is_on_both_tracks():
    models = {path.name for path in (ROOT / "records" / "ladder").iterdir()}
    assert {"convnet", "resnet18", "relational", "vit", "typenet-small", "fast"} == models
    assert {tuple(row[:2]) for row in json.loads(table.REFERENCES.read_bytes())} == {
        (model, track) for model in models for track in ladder.RECIPE_OF_TRACK
    }
