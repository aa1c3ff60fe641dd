"""What a process needs to host a worker or a supervisor. The two may share one."""

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from anybolt.worker.mailbox import Mailbox
from anybolt.worker.poller import Poller
from anybolt_bridge.guardian import Guardian


class Site:
    def __init__(self) -> None:
        with ExitStack() as resources:
            self.scratch = Path(tempfile.mkdtemp(prefix="anybolt-"))
            (self.scratch / "pids").mkdir()
            self.guardian = resources.enter_context(closing(Guardian(str(self.scratch))))
            self.poller = resources.enter_context(closing(Poller()))
            self.mailbox = resources.enter_context(closing(Mailbox(self.poller)))
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._resources.close()
