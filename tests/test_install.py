"""The package as users install it, away from the checkout. The dependencies are borrowed, to spare gigabytes."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from conftest import ROOT, python


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_train_predict_and_report_work_once_installed(tmp_path, source):
    project = tmp_path / "project"
    shutil.copytree(ROOT / "src", project / "src", ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
    shutil.copytree(ROOT / "requirements", project / "requirements")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, project)
    if source == "wheel":
        python("-m", "build", "--wheel", "--outdir", tmp_path, project)
        (wanted,) = tmp_path.glob("*.whl")
    else:
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All"],
        ):
            run("git", "-C", project, *words)
        wanted = f"git+{project.as_uri()}"
    venv.create("fresh")
    paths = sysconfig.get_paths("venv", vars={"base": str(tmp_path / "fresh"), "platbase": str(tmp_path / "fresh")})
    interpreter, command = (Path(paths["scripts"], name) for name in ("python", "allpairs"))
    run(sys.executable, "-m", "pip", "--python", interpreter, "install", "--no-deps", wanted)
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    assert str(tmp_path / "fresh") in run(interpreter, "-c", "import allpairs; print(allpairs.__file__)")
    assert "curriculum track" in run(command, "train", "4-4", "--samples=200", "--eval-samples=20")
    run(command, "generate", "7-7", "--num=4", "--dest=scenes")
    answers = [line.split("\t")[1] for line in run(command, "predict", "pretrained", "scenes").splitlines()]
    assert answers == [["false", "true"][int(label)] for label in Path("scenes/labels.csv").read_text().split()]
    if source == "wheel":
        assert "wrote" in run(command, "report", "runs")


def test_help_loads_nothing_heavy():
    imports = python("-X", "importtime", "-m", "allpairs", "--help", stderr_too=True)
    assert "generate" in imports and not any(f" {name}\n" in imports for name in ("torch", "numba", "numpy"))
