"""Keeping two processes from writing to the same place."""

import errno
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from allpairs.errors import AllPairsError

_NO_FLOCK = {errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP}
LEASE_SECONDS = 15.0


@contextmanager
def exclusive(lock_path: Path, what: object) -> Iterator[None]:
    """Hold a lock against other processes, or say that `what` is in use. A killed holder never blocks the next."""
    import filelock  # slow to import, and `--help` does not need it

    held: AbstractContextManager[object]
    try:
        try:
            held = filelock.FileLock(lock_path, fallback_to_soft=False, thread_local=False).acquire(blocking=False)
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            # Some cluster file systems have no flock. filelock's own fallback would wait for ever for a holder that
            # was killed on another node, whereas a lease runs out once its holder stops renewing it.
            lease = filelock.SoftFileLease(f"{lock_path}.lease", lease_duration=LEASE_SECONDS, thread_local=False)
            held = lease.acquire(timeout=1.25 * LEASE_SECONDS)
    except filelock.Timeout:
        raise AllPairsError(f"{what} is in use by another process") from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # safe while held: filelock does not accept a lock on a deleted file
                lock_path.unlink()
