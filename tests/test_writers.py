"""Two writers, killed writers, and links."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import allpairs
from allpairs import AllPairsError
from allpairs.files import replacing, write_text
from allpairs.io.export import Export

TASK = allpairs.task("4-4")
KILLED = """
import os, sys
from allpairs.cli import main
call, survived = getattr(os, sys.argv[1]), iter(range(int(sys.argv[2])))
setattr(os, sys.argv[1], lambda *given: os._exit(9) if next(survived, None) is None else call(*given))
main(["generate", "4-4", "--num=9", "--seed=1", *sys.argv[3:]])
"""


def kill_generate(at, after, *arguments):
    assert subprocess.run([sys.executable, "-c", KILLED, at, str(after), *arguments]).returncode == 9


def everything():
    return sorted(str(path) for path in Path().rglob("*"))


def assert_whole(count):
    names = [f"out/{n:06}.png" for n in range(count)]
    assert everything() == ["out", *names, "out/labels.csv", "out/metadata.jsonl"]
    assert len(Path("out/metadata.jsonl").read_text().splitlines()) == count
    assert np.array_equal([Image.open(name) for name in names], TASK.batch(count).images)
    assert np.array_equal(np.loadtxt("out/labels.csv"), TASK.batch(count).labels)


@pytest.mark.parametrize("kind", ["to_npz", "to_pngs"])
def test_a_second_writer_is_refused(kind):
    def second(done):
        with pytest.raises(AllPairsError, match="in use by another process"):
            getattr(Export(TASK, 7, seed=1), kind)(Path("out"), Path("other.csv"), overwrite=True)
        Export(TASK, 1).to_npz(Path("beside.npz"))  # which must not take the first one's files for debris
        Path("beside.npz").unlink()

    getattr(Export(TASK, 3, advance=second), kind)(Path("out"))
    if kind == "to_pngs":
        assert_whole(3)
    else:
        assert everything() == ["out"] and np.array_equal(np.load("out")["images"], TASK.batch(3).images)


@pytest.mark.parametrize(("at", "after"), [("rename", 0), ("rename", 6), ("fsync", 0)])
def test_a_rerun_clears_up_after_a_killed_export(cli, at, after):
    kill_generate(at, after, "--dest=out")
    cli("generate", "4-4", "--num=3", "--dest=out")
    assert_whole(3)


def test_old_labels_never_meet_new_images(cli):
    cli("generate", "4-4", "--num=9", "--dest=out")
    cli("generate", "4-4", "--dest=out", "--csv=other.csv", "--overwrite", fails="would not match")
    kill_generate("fsync", 0, "--dest=out", "--overwrite")
    assert not Path("out/labels.csv").exists()


def test_the_next_export_removes_a_killed_archive(cli):
    kill_generate("fsync", 0, "--dest=a.npz", "--csv=a.csv")
    Path(".mine.partial").touch()
    cli("generate", "4-4", "--num=3", "--dest=b.npz")
    assert everything() == [".mine.partial", "b.npz"]


def test_overwrite_replaces_an_export_and_no_other_image(cli):
    cli("generate", "4-4", "--num=5", "--seed=1", "--dest=out")
    cli("generate", "4-4", "--dest=out", "--csv=other.csv", fails="--overwrite")
    cli("generate", "4-4", "--num=3", "--dest=out", "--overwrite")
    assert_whole(3)
    Image.new("L", (9, 9)).save("out/000001.png")
    cli("generate", "4-4", "--dest=out", "--overwrite", fails="not an export")
    assert Image.open("out/000001.png").size == (9, 9)


@pytest.mark.parametrize(
    "arguments",
    ["generate 4-4 --num=2 --dest=link.npz", "generate 4-4 --num=2 --dest=a --csv=link.csv", "show 4-4 --out=link.png"],
)
def test_overwriting_a_link_writes_its_target(cli, arguments):
    link, target = Path(arguments.split("=")[-1]), Path("elsewhere/target")
    write_text(target, "old")
    target.chmod(0o600)
    link.symlink_to(target)
    cli(*arguments.split(), fails="exists")
    cli(*arguments.split(), "--overwrite")
    assert link.is_symlink() and target.read_bytes() != b"old" and target.stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_not_replaced():
    os.mkfifo("pipe")
    with pytest.raises(AllPairsError, match="pipe; name a file"), replacing(Path("pipe")):
        pass
    assert Path("pipe").is_fifo()
