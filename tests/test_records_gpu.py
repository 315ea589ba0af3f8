"""`make records-gpu`, on the CPU with tiny budgets."""

import importlib.util
import json
import tarfile

import pytest
from conftest import ROOT, TINY_FLAGS

import allpairs
from allpairs.runs.resolve import configure, make_request

spec = importlib.util.spec_from_file_location("gpu", ROOT / "records" / "gpu.py")
spec.loader.exec_module(gpu := importlib.util.module_from_spec(spec))


def call(minutes=5):
    with pytest.raises(SystemExit) as ended:
        gpu.main([f"--minutes={minutes}", "--archive=a.tar.gz", "--device=cpu", f"--extra={' '.join(TINY_FLAGS)}"])
    with tarfile.open("a.tar.gz") as packed:
        return ended.value.code, {each.name: packed.extractfile(each).read() for each in packed if each.isfile()}


def test_it_stops_at_the_limit_and_goes_on_from_its_archive(monkeypatch, capfd, tmp_path):
    # The deadline falls on the long run's third step: that run's loss sends the signal, as the timer would.
    (tmp_path / "late.py").write_text(
        "import os, signal, pathlib\ncalls = []\ndef loss(model, images, labels, logits):\n"
        "    calls.extend([1] * (len(labels) == 16))\n"
        "    if len(calls) == 3 and pathlib.Path(__file__).with_name('limited').exists():\n"
        "        signal.raise_signal(signal.SIGTERM)\n    return 0 * logits.sum()\n"
    )
    (tmp_path / "limited").touch()
    run_until = gpu.run_until
    monkeypatch.setattr(gpu, "run_until", lambda *given: None if (status := run_until(*given)) == 143 else status)
    records = [
        gpu.Record("4-4-cpu", "is already among the records"),
        gpu.Record("bad", "2-99"),
        gpu.Record("long", f"2-2 --samples 160 --extra-loss {tmp_path}/late.py:loss", keeps_weights=True),
    ]
    monkeypatch.setattr(gpu, "RECORDS", records)
    status, files = call()
    assert status == "Failed: bad/seed-0" and "Time is up" in capfd.readouterr().out
    assert set(files) == {
        f"runs-gpu/{name}" for name in ("tests-passed.txt", "long/seed-0/config.json", "long/seed-0/state.pt")
    }

    (tmp_path / "limited").unlink()
    del records[1]
    status, files = call()
    out, err = capfd.readouterr()
    assert status == 0 and "Resuming after 48 samples" in err and "skipped" not in out
    assert json.loads(files["runs-gpu/long/seed-0/result.json"])["samples"] == 160
    assert "runs-gpu/long/seed-0/model.safetensors" in files and "runs-gpu/long/seed-0/state.pt" not in files
    assert call(minutes=0) == (0, files)


def test_a_command_past_its_deadline_gets_sigterm(tmp_path):
    program = "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [15]); signal.sigwait([15]); "
    program += f"open({str(tmp_path / 'saved')!r}, 'w')"
    assert gpu.run_until(gpu.time.monotonic() + 2, "-S", "-c", program) is None and (tmp_path / "saved").exists()


@pytest.mark.parametrize("record", gpu.RECORDS, ids=lambda record: record.name)
def test_every_record_is_a_valid_request(cli, monkeypatch, record):
    def resolve(task, model, **options):
        named = ("recipe", "samples", "labels", "model_options", "recipe_options")
        configs.append(configure(make_request(task, model, **{key: options[key] for key in named}), task, "gpu"))
        return {}

    configs = []
    monkeypatch.setattr(allpairs, "train", resolve)
    cli("train", *record.arguments.split(), "--json")
    assert configs[0].request.task == record.arguments.split()[0]
