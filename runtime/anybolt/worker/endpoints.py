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
from anybolt.worker.context import Site
from anybolt.worker.slot import Seat
from anybolt_bridge.channel import Channel

if TYPE_CHECKING:
    from anybolt_bridge.zeromq import Hub

_EVERY_INTERFACE = re.compile(r"^tcp://(\*|0\.0\.0\.0|\[::\]):")


@dataclass(eq=False)
class Endpoint:
    address: str
    hub: "Hub"
    seats: list[Seat]
    admit: Callable[[Channel], bool]  # False leaves the client waiting for a seat
    spares: Sequence[Channel] = ()  # the arrivals that have been reported as waiting

    @property
    def reading(self) -> bool:
        """A component's executors are paused together, but for those that are starting."""
        seated = [seat.executor.paused for seat in self.seats if seat.conversation]
        return not (seated and all(seated))


class Endpoints:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._numbers = itertools.count()
        self._attach: dict[str, Endpoint] = {}
        self.open: list[Endpoint] = []

    def private(self, seat: Seat, converse: Callable[[Channel], None]) -> Endpoint:
        def admit(channel: Channel) -> bool:
            if vacant := not admitted:
                admitted.append(channel)
                converse(channel)
            return vacant

        admitted: list[Channel] = []
        address = f"ipc://{self._site.scratch}/{next(self._numbers)}"
        return self._listen(address, None, seat.executor.component, [seat], admit)

    def set_attached(self, seats: list[Attached]) -> None:
        """Listen for exactly these."""
        components = {seat.executor.name: seat.executor.component for seat in seats}
        for name in self._attach.keys() - components.keys():
            self.close(self._attach.pop(name))
        for name, component in components.items():
            if name not in self._attach:
                self._attach[name] = self._listen_for_attach(component)
            self._attach[name].seats[:] = [seat for seat in seats if seat.executor.name == name]

    def pump(self) -> None:
        for endpoint in list(self.open):
            hub = endpoint.hub
            hub.pump(endpoint.reading)
            for address in hub.refused:
                text = f"turned away a peer at {address}, whose key is not known"
                self._site.tell(endpoint.seats[0].executor, "warning", text, "key")
            hub.refused.clear()
            for seat in endpoint.seats:
                while seat.conversation and seat.conversation.read():
                    pass
            if hub.arrivals:
                self._seat_arrivals(endpoint)

    def have_input(self) -> bool:
        return any(endpoint.hub.has_input(endpoint.reading) for endpoint in self.open)

    def close(self, endpoint: Endpoint) -> None:
        self.open.remove(endpoint)
        for fd in endpoint.hub.fds:
            self._site.poller.forget(fd)
        endpoint.hub.close()

    def _seat_arrivals(self, endpoint: Endpoint) -> None:
        arrivals, spares = endpoint.hub.arrivals, []
        for channel in arrivals:
            if channel.ended:
                channel.close()
            elif not endpoint.admit(channel):
                if channel not in endpoint.spares:
                    text = "a process is waiting as a spare, since all of its seats are taken"
                    self._site.tell(endpoint.seats[0].executor, "info", text)
                spares.append(channel)
        arrivals[:] = endpoint.spares = spares

    def _listen_for_attach(self, component: Component) -> Endpoint:
        def admit(channel: Channel) -> bool:
            for seat in seats:
                if isinstance(seat, Attached) and seat.is_vacant:
                    seat.admit(channel)
                    return True
            return False

        assert component.attach
        seats: list[Seat] = []
        directory, address = Path(self._site.topology.directory), component.attach.endpoint
        if address.startswith("ipc://"):
            address = f"ipc://{directory / address.removeprefix('ipc://')}"
        keys = directory / component.attach.keys if component.attach.keys else None
        endpoint = self._listen(address, keys, component, seats, admit)
        address = _EVERY_INTERFACE.sub(f"tcp://{socket.gethostname()}:", address)
        variables = f"ANYBOLT_ENDPOINT={address}"
        variables += " ANYBOLT_DIALECT=msgpack" if component.dialect == "msgpack" else ""
        variables += " and ANYBOLT_KEY_FILE" if keys else ""
        text = f"waiting for {component.name!r}: start it with {variables}"
        self._site.log.write("info", text)
        return endpoint

    def _listen(
        self,
        address: str,
        keys: Path | None,
        component: Component,
        seats: list[Seat],
        admit: Callable[[Channel], bool],
    ) -> Endpoint:
        from anybolt_bridge.curve import read_host_keys  # most runs start sooner without ZeroMQ
        from anybolt_bridge.zeromq import Hub

        limit = self._site.topology.settings(component).max_frame_bytes
        hub = Hub(address, read_host_keys(keys) if keys else None, limit)
        for fd in hub.fds:
            self._site.poller.on_readable(fd, lambda: None)  # `pump` follows every wait
        self.open.append(endpoint := Endpoint(address, hub, seats, admit))
        return endpoint
