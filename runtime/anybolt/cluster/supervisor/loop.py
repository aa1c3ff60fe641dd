"""The event loop that a supervisor waits on. A lone worker shares it, which saves a process."""

from anybolt.cluster.hosting.agent import Agent
from anybolt.worker.site import Site


class Loop:
    def __init__(self, site: Site) -> None:
        self.site, self.poller, self.mailbox = site, site.poller, site.mailbox
        self._agent: Agent | None = None

    @property
    def is_shared(self) -> bool:
        """A worker that has been replaced gets a process of its own."""
        return self._agent is not None and not self._agent.is_closed

    def share(self, agent: Agent) -> None:
        self._agent = agent

    def wait(self, until: float) -> None:
        if self._agent and self.is_shared:
            self._agent.turn(until)
        else:
            self.poller.wait(until)

    def has_aborted(self) -> bool:
        return self._agent is not None and self.is_shared and self._agent.worker.aborted

    def activity(self) -> int:
        return self._agent.worker.engine.activity if self._agent else 0
