"""Workers as Ray actors. Only orders, reports and stored state go through Ray's calls."""

import math
import os
import socket
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

import ray
from msgspec import convert
from msgspec.structs import replace
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from anybolt.cluster import wire
from anybolt.cluster.hosting.hosting import Hosting, WorkerHandle, WorkerProcess, patience_secs
from anybolt.cluster.hosting.messages import WorkerConfig
from anybolt.cluster.hosting.remote_storage import StorageServer
from anybolt.cluster.links.peer import Keys
from anybolt.placement.scheduler import place_workers
from anybolt.worker.mailbox import Mailbox
from anybolt_bridge.curve import new_pair
from anybolt_bridge.guardian import Guardian

_WORKER_BYTES = 64 << 20


class WorkerActor:
    """It runs a worker as a child, away from Ray's threads, and passes requests on to it."""

    def __init__(self, supervisor: Any, keys: Keys) -> None:
        self._supervisor = supervisor
        self._keys = keys
        self._guardian = Guardian()
        self._process: WorkerProcess | None = None
        self._last: tuple[bytes, bytes | str] = b"", b""

    def exchange(self, call: bytes, request: bytes) -> bytes | str:
        """Return the worker's reply, or what has become of it."""
        if call != self._last[0]:  # Ray repeats a call whose reply was lost
            self._last = call, self._pass_on(request)
        return self._last[1]

    def _pass_on(self, request: bytes) -> bytes | str:
        verb, arguments = wire.decode(request)
        if verb == "begin":
            config = self._spawn(convert(arguments["config"], WorkerConfig))
            request = wire.encode([verb, {"config": config}])
        if not self._process:  # Ray has restarted this actor
            return "was lost with its node or its actor"
        try:
            return wire.exchange(self._process.connection, request)
        except TimeoutError:
            self.end()
            return "hung"
        except OSError:
            return self.end()

    def end(self) -> str:
        process, self._process = self._process, None
        return process.end() if process else "has ended"

    def _spawn(self, config: WorkerConfig) -> WorkerConfig:
        self.end()
        ours, theirs = socket.socketpair()
        threading.Thread(target=self._relay_storage, args=[ours], daemon=True).start()
        with theirs:
            self._process = WorkerProcess(self._guardian, [theirs.fileno()])
            self._process.connection.settimeout(patience_secs(config.topology))
            return replace(
                config,
                topology=replace(config.topology, directory=os.getcwd()),
                host=ray.util.get_node_ip_address(),  # type: ignore[no-untyped-call]
                keys=self._keys,
                storage_fd=theirs.fileno(),
            )

    def _relay_storage(self, connection: socket.socket) -> None:
        with connection, suppress(OSError, RayError):
            while True:
                request = wire.receive_frame(connection)
                wire.send_frame(connection, ray.get(self._supervisor.store.remote(request)))


class _Remote:
    """A thread waits for each answer in turn, however long Ray takes to find a node dead."""

    def __init__(self, actor: Any, mailbox: Mailbox, on_loss: Callable[[str], None]) -> None:
        self._actor = actor
        self._mailbox = mailbox
        self._on_loss = on_loss
        self._requests: SimpleQueue[tuple[bytes, wire.Reply] | None] = SimpleQueue()
        self._is_closed, self._sending = False, threading.Lock()
        threading.Thread(target=self._work, daemon=True).start()

    def ask(self, verb: str, arguments: dict[str, Any], then: wire.Reply) -> None:
        self._requests.put((wire.encode([verb, arguments]), then))

    def close(self) -> None:
        """Requests that still wait are dropped, or they would reach the actor's next worker."""
        with self._sending:
            self._is_closed = True
        self._requests.put(None)

    def _work(self) -> None:
        for request, then in iter(self._requests.get, None):
            try:
                with self._sending:
                    if self._is_closed:
                        return
                    call = self._actor.exchange.remote(os.urandom(8), request)
                reply = ray.get(call)
            except RayError as error:
                reply = f"failed in Ray: {error}"
            if isinstance(reply, str):
                self._mailbox.post(partial(self._on_loss, reply))
                return
            self._mailbox.post(partial(then, wire.decode_reply(reply)))


class Nodes(Hosting):
    review_secs = 0.1
    patience_secs = math.inf  # the actor watches its worker, and Ray watches the node

    def __init__(
        self, supervisor: Any, storage: StorageServer, mailbox: Mailbox, pinned: Collection[str]
    ) -> None:
        self._storage = storage
        self.pinned = pinned
        self._supervisor = supervisor
        self._mailbox = mailbox
        self._head: str = ray.get_runtime_context().get_node_id()
        self._keys = Keys(new_pair(), new_pair())
        self._actor_class: Any = ray.remote(WorkerActor)
        self._actors: dict[int, Any] = {}
        self._places: dict[int, str] = {}

    def start(self, index: int, workers: int, on_loss: Callable[[str], None]) -> WorkerHandle:
        if index not in self._actors:
            stays = bool(self.pinned) and index == 0
            self._places[index] = self._head if stays else self._place(index, workers)
            self._actors[index] = self._actor_class.options(
                num_cpus=0,
                memory=_WORKER_BYTES,  # Ray puts an actor that asks for nothing on a random node
                max_restarts=-1,
                max_task_retries=-1,
                scheduling_strategy=NodeAffinitySchedulingStrategy(self._places[index], not stays),
            ).remote(self._supervisor, self._keys)
        return _Remote(self._actors[index], self._mailbox, on_loss)

    def release(self, index: int) -> None:
        if index in self._actors:
            ray.kill(self._actors.pop(index))
            del self._places[index]

    def close(self) -> None:
        self._storage.close()

    def _place(self, index: int, workers: int) -> str:
        """A node with no CPUs, as a head often is, takes no workers."""
        nodes = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        usable: list[str] = [node["NodeID"] for node in nodes if node["Resources"].get("CPU")]
        slots = dict.fromkeys(usable or [self._head], workers)
        return place_workers(workers, slots, self._places)[index]
