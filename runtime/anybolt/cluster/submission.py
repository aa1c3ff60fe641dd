"""Starting a topology that outlives its submitter."""

import socket
import subprocess
import sys

from anybolt.cluster import wire
from anybolt.cluster.control.control import Control
from anybolt.cluster.discovery import connect
from anybolt.cluster.errors import ControlError, NotRunningError, RefusedError
from anybolt.topology.functions import loading_problem
from anybolt.topology.model import Topology
from anybolt.topology.secrets import mask_for
from anybolt.topology.traits import Traits
from anybolt.worker.log import LogFormat


def submit(
    topology: Topology,
    ray: str | None = None,
    *,
    fresh: bool = False,
    log_format: LogFormat = "text",
) -> Control:
    """Return once every component has started. Raises ControlError."""
    start(topology, ray, fresh, log_format)
    try:
        return connect(topology.name, ray)
    except NotRunningError:  # its spouts were soon done
        ended = wire.encode_reply(NotRunningError(f"the topology {topology.name!r} has ended"))
        return Control(topology.name, lambda _: ended)


def start(topology: Topology, ray: str | None, fresh: bool, log_format: LogFormat) -> None:
    if problem := loading_problem():
        raise RefusedError(problem)
    if names := [it.name for it in topology.components.values() if Traits(topology, it).uses_stdio]:
        raise RefusedError(
            f"{names[0]!r} uses standard input or output, and a submitted topology has neither. "
            "Give it a file, or use `anybolt run`"
        )
    if ray:
        from anybolt.cluster.on_ray.rules import check

        check(topology)
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "anybolt.cluster.submitted", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        with process:
            try:
                request = wire.encode([topology, ray, fresh, log_format])
                error = wire.decode_reply(wire.exchange(ours, request))
            except ConnectionError:
                error = ControlError("the supervisor ended before the topology had started")
    if error:
        raise type(error)(mask_for(topology.secrets)(str(error)))
