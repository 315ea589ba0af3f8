"""Locks hold against a live process and never against a dead one, with or without flock."""

import errno
import subprocess
import sys
from pathlib import Path

import pytest

from allpairs import AllPairsError, locks

fcntl = pytest.importorskip("fcntl")
LEASE_SECONDS = 1.0
HOLDER = f"""
import fcntl, os, pathlib, socket, sys
code, host = int(sys.argv[1]), sys.argv[2]
def flock(*arguments):
    raise OSError(code, os.strerror(code))
if code:
    fcntl.flock = flock
if host:
    socket.gethostname = lambda: host
from allpairs import locks
locks.LEASE_SECONDS = {LEASE_SECONDS}
with locks.exclusive(pathlib.Path(".lock"), "it"):
    print("held", flush=True)
    input()
"""


@pytest.mark.parametrize(("code", "host"), [(0, ""), (errno.ENOSYS, ""), (errno.ENOLCK, "another-node")])
def test_a_lock_lasts_as_long_as_its_holder(monkeypatch, code, host):
    def flock(*arguments):
        raise OSError(code, "no flock here")

    if code:
        monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", LEASE_SECONDS)
    command = [sys.executable, "-c", HOLDER, str(code), host]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "held\n"
        with pytest.raises(AllPairsError, match="the run is in use"), locks.exclusive(Path(".lock"), "the run"):
            pass
        holder.kill()
    with locks.exclusive(Path(".lock"), "the run"):
        pass
    assert not list(Path().iterdir())
