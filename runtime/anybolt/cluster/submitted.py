"""The program that `submit` starts. Its argument is a socket, which brings the topology.

It stays as the supervisor, or hands the topology to Ray. There, a job takes its folder as it
connects, so each submission needs a process of its own.
"""

import os
import socket
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import convert

from anybolt.cluster import wire
from anybolt.cluster.errors import ControlError
from anybolt.topology.model import Topology

if TYPE_CHECKING:
    from anybolt.worker.log import LogFormat


def main() -> None:
    def tell(error: ControlError | None) -> None:
        with connection, suppress(ConnectionError):
            wire.send_frame(connection, wire.encode_reply(error))

    connection = socket.socket(fileno=int(sys.argv[1]))
    plain, ray, fresh, log_format = wire.decode(wire.receive_frame(connection))
    topology = convert(plain, Topology)
    try:
        if ray:
            from anybolt.cluster.on_ray import client

            client.submit(topology, ray, fresh, log_format)
            tell(None)
        elif not os.fork():  # so that the submitter is left no child to reap
            _supervise(topology, fresh, log_format, tell)
    except ControlError as error:
        tell(error)


def _supervise(topology: Topology, fresh: bool, log_format: "LogFormat", tell: wire.Reply) -> None:
    """numpy starts threads, so this imports it only after the fork."""
    from anybolt.cluster.supervisor import unattended
    from anybolt.cluster.supervisor.signals import stop_on_signals
    from anybolt.cluster.supervisor.supervisor import Supervisor
    from anybolt.worker.errors import StartError

    log = unattended.FileLog(topology.name, log_format)
    try:
        supervisor = Supervisor(topology, log, fresh=fresh, submitted=True)
    except StartError as error:
        raise ControlError(str(error)) from None
    stop_on_signals(supervisor)
    unattended.complete(supervisor, log, tell)


if __name__ == "__main__":
    main()
