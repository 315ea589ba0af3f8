"""What works with requirements/scenes.txt alone. CI also runs this file in such an install, with no conftest."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from allpairs.dependencies import FOR_MODELS

ROOT = Path(__file__).parent.parent
HIDE = f"import sys; sys.modules.update(dict.fromkeys({FOR_MODELS}))\n"


def run(code, folder):
    return subprocess.run([sys.executable, "-c", HIDE + code], capture_output=True, text=True, cwd=folder, timeout=300)


def listed(name):
    return set(re.findall(r"^(\w+)>=", (ROOT / "requirements" / name).read_text(), re.MULTILINE))


def test_every_import_is_declared():
    nodes = [node for path in (ROOT / "src").rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    packages = {module.partition(".")[0].replace("PIL", "pillow") for module in modules}
    assert packages - sys.stdlib_module_names - {"allpairs", "inspect_ai"} == listed("scenes.txt") | listed(
        "models.txt"
    )
    assert set(FOR_MODELS) == listed("models.txt")


@pytest.mark.parametrize(
    "command",
    [
        "generate 4-4 --num 3 --dest out",
        "generate 4-4 --dest out.npz",
        "show 4-4",
        "show 4-4 --symbols novel --corruption blur",
    ],
)
def test_commands_that_draw_scenes(tmp_path, command):
    done = run(f"from allpairs.cli import main; main({command.split()})", tmp_path)
    assert done.returncode == 0 and (tmp_path / done.stdout.split()[-1]).exists(), done.stderr


def test_a_quiz_and_its_score(tmp_path):
    (tmp_path / "answers.csv").write_text("000001.png,maybe\n")
    commands = ["quiz 4-4 --num 2", "generate 4-4 --num 2 --dest key.npz", "score answers.csv --data key.npz"]
    code = f"from allpairs.cli import app\nfor each in {commands}: app(each.split(), standalone_mode=False)"
    done = run(code, tmp_path)
    assert "2 errors in 2" in done.stdout and (tmp_path / "quiz.html").exists(), done.stderr


def test_a_metered_run(tmp_path):
    code = """
import numpy as np, allpairs
always_true = lambda images: np.tile([0.0, 1.0], (len(images), 1))
run = allpairs.metered("2-2", always_true, name="loop", samples=512, eval_samples=50, out="run")
for _ in run:
    pass
run.finish()
print(50 - allpairs.task("2-2").batch(50, split="test").labels.sum())
"""
    done = run(code, tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "run/result.json").read_text())["test_errors"] == int(done.stdout)


@pytest.mark.parametrize(
    "command",
    ["train 4-4", "evaluate pretrained", "verify pretrained", "study histogram", "benchmark", "report ."],
)
def test_other_commands_name_what_is_missing(tmp_path, command):
    done = run(f"from allpairs.cli import main; main({command.split()})", tmp_path)
    assert done.returncode == 1 and re.fullmatch(r"error: .* needs \w+, which is not installed.*\n", done.stderr)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["train", "stream", "load"])
def test_other_functions_name_what_is_missing(tmp_path, name):
    last_line = run(f"import allpairs; allpairs.{name}", tmp_path).stderr.splitlines()[-1]
    assert re.search(rf"allpairs\.{name} needs \w+, which is not installed", last_line)
