"""Reaching a cluster, and the supervisors on it."""

import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from anybolt.cluster import wire
from anybolt.cluster.control.control import Control
from anybolt.cluster.errors import ControlError, NotRunningError
from anybolt.cluster.on_ray.rules import travelling_inputs
from anybolt.topology.model import Topology
from anybolt.worker.log import LogFormat

try:
    import ray
    from ray.exceptions import RayActorError, RayError, RayTaskError
except ImportError:
    raise ControlError("--ray needs the `ray` extra: pip install 'anybolt[ray]'") from None

NAMESPACE = "anybolt"
HEAD_RESOURCE = "node:__internal_head__"
_CALLS_AT_ONCE = 64
_DIAL_SECS = 10.0

T = TypeVar("T")

_attached_to: str | None = None


def submit(topology: Topology, address: str, fresh: bool, log_format: LogFormat) -> None:
    from anybolt.cluster.on_ray.supervisor import SupervisorActor

    name, inputs = topology.name, travelling_inputs(topology)
    taken = ControlError(f"a topology named {name!r} is running already")
    environment: dict[str, Any] = {"working_dir": topology.directory}
    if topology.packages:
        environment["pip"] = list(topology.packages)
    _attach(address, environment)
    with suppress(ValueError, RayActorError):
        if not ray.get((before := ray.get_actor(name, NAMESPACE)).has_ended.remote()):
            raise taken
        ray.kill(before)
    actor_class: Any = ray.remote(SupervisorActor)
    try:
        supervisor = actor_class.options(
            name=name,
            namespace=NAMESPACE,
            lifetime="detached",
            num_cpus=0,
            resources={HEAD_RESOURCE: 0.001},
            max_concurrency=_CALLS_AT_ONCE,
            max_task_retries=-1,  # which carries workers' calls over a partition
        ).remote()
    except ValueError:
        raise taken from None
    try:
        problem = ray.get(supervisor.start.remote(wire.encode(topology), fresh, inputs, log_format))
    except RayError as error:
        problem = f"Ray could not start it: {error}"
    if problem is not None:
        ray.kill(supervisor)
        raise ControlError(problem)


def connect(name: str, address: str) -> Control:
    def call(request: bytes) -> bytes:
        try:
            return bytes(ray.get(supervisor.control.remote(request)))
        except RayActorError:
            raise NotRunningError(f"the topology {name!r} has ended") from None
        except RayError as error:
            raise ControlError(f"cannot reach the topology {name!r}: {error}") from None

    _attach(address)
    try:
        supervisor: Any = ray.get_actor(name, NAMESPACE)
    except ValueError:
        raise NotRunningError(f"no topology named {name!r} is running at {address}") from None
    return Control(name, call)


def names(address: str) -> list[str]:
    _attach(address)
    actors: Any = ray.util.list_named_actors(all_namespaces=True)
    return sorted(actor["name"] for actor in actors if actor["namespace"] == NAMESPACE)


def on_the_head(address: str, job: Callable[[], T]) -> T:
    """Do the job once, where the head's files and sockets are. It raises what the job does."""
    _attach(address)
    task: Any = ray.remote(lambda: job())
    options = {"num_cpus": 0, "resources": {HEAD_RESOURCE: 0.001}, "max_retries": 0}
    try:
        value: T = ray.get(task.options(**options).remote())
    except RayTaskError as error:
        raise error.cause from None
    except RayError as error:
        raise ControlError(f"cannot reach the head node: {error}") from None
    return value


def _attach(address: str, environment: dict[str, Any] | None = None) -> None:
    """A process has one connection to Ray. If the program made it, that one serves."""
    global _attached_to
    if ray.is_initialized():
        if _attached_to not in (None, address):
            raise ControlError(f"this process is connected to Ray at {_attached_to} already")
        return
    try:
        if address != "auto":
            _knock(address)
        ray.init(address, runtime_env=environment, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError, RayError) as error:
        raise ControlError(f"cannot use Ray at {address}: {error}") from None
    _attached_to = address


def _knock(address: str) -> None:
    """Ray would keep trying a wrong address for minutes, or take it as a wish for a new cluster."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError("write HOST:PORT, or auto")
    socket.create_connection((host.strip("[]"), int(port)), _DIAL_SECS).close()
