"""What a process needs to host a worker or a supervisor. The two may share one."""

import fcntl
import os
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from anybolt.worker.head_start import HeadStart
from anybolt.worker.mailbox import Mailbox
from anybolt.worker.poller import Poller
from anybolt_bridge.guardian import Guardian


class Site:
    def __init__(self) -> None:
        with ExitStack() as resources:
            self.scratch = Path(tempfile.mkdtemp(prefix="anybolt-"))
            (self.scratch / "pids").mkdir()
            # systemd deletes old files in /tmp, but not from a folder that is locked.
            resources.callback(os.close, lock := os.open(self.scratch, os.O_RDONLY))
            with suppress(OSError):  # some network file systems cannot lock a folder
                fcntl.flock(lock, fcntl.LOCK_SH)
            self.guardian = resources.enter_context(closing(Guardian(str(self.scratch))))
            self.head_start = HeadStart(self.scratch, self.guardian)
            resources.callback(self.head_start.close)
            self.poller = resources.enter_context(closing(Poller()))
            self.mailbox = resources.enter_context(closing(Mailbox(self.poller)))
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._resources.close()
