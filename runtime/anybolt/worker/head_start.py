"""Connectors' processes that start before their worker, and load while it does.

A connector does nothing until its handshake, so a run that is then refused has changed nothing.
A user's own program makes no such promise, and waits for the worker.
"""

from contextlib import suppress
from pathlib import Path

from anybolt.topology.model import Topology
from anybolt.worker.launch import Started, launch_for, start_process
from anybolt_bridge.guardian import Guardian


class HeadStart:
    def __init__(self, scratch: Path, guardian: Guardian) -> None:
        self._scratch, self._guardian = scratch, guardian
        self._waiting: dict[str, list[Started]] = {}

    def give(self, topology: Topology) -> None:
        """For a topology whose only worker is about to run in this process."""
        for component in topology.components.values():
            if component.use and component.transport != "zmq":
                launch = launch_for(topology, component, self._scratch)
                waiting = self._waiting.setdefault(component.name, [])
                with suppress(OSError, ValueError):  # the worker tries again, and says why
                    for _ in range(component.parallelism):
                        waiting.append(start_process(launch, launch.command, self._guardian))

    def take(self, component: str) -> Started | None:
        waiting = self._waiting.get(component)
        return waiting.pop() if waiting else None

    def close(self) -> None:
        for component in self._waiting:
            while started := self.take(component):
                started.child.destroy()
                if started.stdio:
                    started.stdio.close()
