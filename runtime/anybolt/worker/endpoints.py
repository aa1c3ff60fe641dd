"""The worker's ZeroMQ endpoints: private ones for its own children, and those for `attach`."""

import itertools
import re
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from anybolt.topology.model import Component
from anybolt.worker.attached import Attached
from anybolt.worker.context import WorkerContext
from anybolt.worker.slot import ExecutorSlot
from anybolt_bridge.channel import Channel

if TYPE_CHECKING:
    from anybolt_bridge.zeromq import Hub

_EVERY_INTERFACE = re.compile(r"^tcp://(\*|0\.0\.0\.0|\[::\]):")


@dataclass(eq=False)
class Endpoint:
    address: str
    hub: "Hub"
    slots: list[ExecutorSlot]
    admit: Callable[[Channel], bool]  # False leaves the client waiting for a slot
    spares: Sequence[Channel] = ()  # the arrivals that have been reported as waiting

    @property
    def reading(self) -> bool:
        """They share a socket, so it is left unread only while all of them are paused."""
        paused = [slot.executor.process.paused for slot in self.slots if slot.conversation]
        return not (paused and all(paused))


class Endpoints:
    def __init__(self, context: WorkerContext) -> None:
        self._context = context
        self._numbers = itertools.count()
        self._attach: dict[str, Endpoint] = {}
        self.open: list[Endpoint] = []

    def private(self, slot: ExecutorSlot, converse: Callable[[Channel], None]) -> Endpoint:
        def admit(channel: Channel) -> bool:
            if vacant := not admitted:
                admitted.append(channel)
                converse(channel)
            return vacant

        admitted: list[Channel] = []
        address = f"ipc://{self._context.scratch}/{next(self._numbers)}"
        return self._listen(address, None, slot.executor.component, [slot], admit)

    def set_attached(self, slots: list[Attached]) -> None:
        """Listen for exactly these."""
        components = {slot.executor.name: slot.executor.component for slot in slots}
        for name in self._attach.keys() - components.keys():
            self.close(self._attach.pop(name))
        for name, component in components.items():
            if name not in self._attach:
                self._attach[name] = self._listen_for_attach(component)
            self._attach[name].slots[:] = [slot for slot in slots if slot.executor.name == name]

    def pump(self) -> None:
        for endpoint in list(self.open):
            hub = endpoint.hub
            hub.pump(endpoint.reading)
            for address in hub.refused:
                text = f"turned away a peer at {address}, whose key is not known"
                self._context.tell(endpoint.slots[0].executor, "warning", text, "key")
            hub.refused.clear()
            for slot in endpoint.slots:
                while slot.conversation and slot.conversation.read():
                    pass
            if hub.arrivals:
                self._admit_arrivals(endpoint)

    def have_input(self) -> bool:
        return any(endpoint.hub.has_input(endpoint.reading) for endpoint in self.open)

    def close(self, endpoint: Endpoint) -> None:
        self.open.remove(endpoint)
        for fd in endpoint.hub.fds:
            self._context.poller.forget(fd)
        endpoint.hub.close()

    def close_all(self) -> None:
        for endpoint in list(self.open):
            self.close(endpoint)

    def _admit_arrivals(self, endpoint: Endpoint) -> None:
        arrivals, spares = endpoint.hub.arrivals, []
        for channel in arrivals:
            if channel.ended:
                channel.close()
            elif not endpoint.admit(channel):
                if channel not in endpoint.spares:
                    text = "a process is waiting as a spare, since all of its seats are taken"
                    self._context.tell(endpoint.slots[0].executor, "info", text)
                spares.append(channel)
        arrivals[:] = endpoint.spares = spares

    def _listen_for_attach(self, component: Component) -> Endpoint:
        def admit(channel: Channel) -> bool:
            for slot in slots:
                if isinstance(slot, Attached) and slot.is_vacant:
                    slot.admit(channel)
                    return True
            return False

        assert component.attach
        slots: list[ExecutorSlot] = []
        directory, address = Path(self._context.topology.directory), component.attach.endpoint
        if address.startswith("ipc://"):
            address = f"ipc://{directory / address.removeprefix('ipc://')}"
        keys = directory / component.attach.keys if component.attach.keys else None
        endpoint = self._listen(address, keys, component, slots, admit)
        address = _EVERY_INTERFACE.sub(f"tcp://{socket.gethostname()}:", address)
        variables = f"ANYBOLT_ENDPOINT={address}"
        variables += " ANYBOLT_DIALECT=msgpack" if component.dialect == "msgpack" else ""
        variables += " and ANYBOLT_KEY_FILE" if keys else ""
        text = f"waiting for {component.name!r}: start it with {variables}"
        self._context.log.write("info", text)
        return endpoint

    def _listen(
        self,
        address: str,
        keys: Path | None,
        component: Component,
        slots: list[ExecutorSlot],
        admit: Callable[[Channel], bool],
    ) -> Endpoint:
        from anybolt_bridge.curve import read_host_keys  # most runs start sooner without ZeroMQ
        from anybolt_bridge.zeromq import Hub

        limit = self._context.topology.settings(component).max_frame_bytes
        hub = Hub(address, read_host_keys(keys) if keys else None, limit)
        for fd in hub.fds:
            self._context.poller.on_readable(fd, lambda: None)  # `pump` follows every wait
        self.open.append(endpoint := Endpoint(address, hub, slots, admit))
        return endpoint
