"""The event loop that a supervisor waits on. A lone worker shares it, which saves a process."""

import tempfile
from contextlib import ExitStack, closing

from anybolt.cluster.hosting.agent import Agent
from anybolt.cluster.hosting.hosting import WorkerHandle
from anybolt.worker.mailbox import Mailbox
from anybolt.worker.poller import Poller
from anybolt_bridge.guardian import Guardian


class Loop:
    workers: tuple[WorkerHandle, ...] = ()  # those that share it; they take the first slots

    def __init__(self, resources: ExitStack) -> None:
        self.scratch = tempfile.mkdtemp(prefix="anybolt-")
        self.guardian = resources.enter_context(closing(Guardian(self.scratch)))
        self.poller = resources.enter_context(closing(Poller()))
        self.mailbox = resources.enter_context(closing(Mailbox(self.poller)))

    def wait(self, until: float) -> None:
        self.poller.wait(until)

    def has_aborted(self) -> bool:
        return False

    def activity(self) -> int:
        return 0


class SharedLoop(Loop):
    def __init__(self, agent: Agent) -> None:
        self._agent, worker = agent, agent.worker
        self.workers = (agent,)
        self.scratch, self.guardian = str(worker.scratch), worker.guardian
        self.poller, self.mailbox = worker.poller, worker.mailbox

    def wait(self, until: float) -> None:
        self._agent.turn(until)

    def has_aborted(self) -> bool:
        return self._agent.worker.aborted

    def activity(self) -> int:
        return self._agent.worker.engine.activity
