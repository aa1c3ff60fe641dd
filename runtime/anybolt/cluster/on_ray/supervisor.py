"""The actor that supervises one topology. It is on the head node, and outlives the submitter."""

import os
import threading
from concurrent.futures import Future
from pathlib import Path
from urllib.parse import quote

import ray
from msgspec import convert
from msgspec.structs import replace

from anybolt.cluster import wire
from anybolt.cluster.errors import ControlError
from anybolt.cluster.hosting.remote_storage import StorageServer
from anybolt.cluster.on_ray import rules
from anybolt.cluster.on_ray.nodes import Nodes
from anybolt.cluster.supervisor import unattended, verbs
from anybolt.cluster.supervisor.supervisor import Supervisor
from anybolt.state.dead_letters import dead_letter_path
from anybolt.state.home import private_folder
from anybolt.state.storage import LocalStorage
from anybolt.topology.model import Topology
from anybolt.worker.errors import StartError
from anybolt.worker.log import LogFormat
from anybolt.worker.mailbox import Mailbox

_LAST_REPLIES_SECS = 5.0


class SupervisorActor:
    _storage: StorageServer

    def __init__(self) -> None:
        self._supervisor: Future[Supervisor] = Future()
        self._itself = ray.get_runtime_context().current_actor

    def start(
        self, packed: bytes, fresh: bool, inputs: list[str], log_format: LogFormat
    ) -> str | None:
        """Return once it is running, or with the reason why it is not."""

        def make_hosting(mailbox: Mailbox, state_directory: str) -> Nodes:
            durable, letters = topology.state is not None, dead_letter_path(topology)
            self._storage = StorageServer(LocalStorage(Path(state_directory), durable, letters))
            return Nodes(self._itself, self._storage, mailbox, rules.pinned(topology))

        def supervise() -> None:
            try:
                unattended.complete(supervisor, log, started.set_result)
            finally:
                threading.Timer(_LAST_REPLIES_SECS, ray.kill, [self._itself]).start()

        if why := rules.left_behind(inputs, os.getcwd()):
            return why
        topology = convert(wire.decode(packed), Topology)
        log = unattended.FileLog(topology.name, log_format)
        try:
            # Dead letters and a relative `state:` go here: Ray deletes its copy of the folder.
            (folder := private_folder("ray") / quote(topology.name, safe="")).mkdir(exist_ok=True)
            topology = replace(topology, directory=str(folder))
            supervisor = Supervisor(
                topology, log, fresh=fresh, submitted=True, elsewhere=make_hosting
            )
        except (StartError, OSError) as error:
            return str(error)
        self._supervisor.set_result(supervisor)
        started: Future[ControlError | None] = Future()
        threading.Thread(target=supervise, daemon=True).start()
        return None if (problem := started.result()) is None else str(problem)

    def has_ended(self) -> bool:
        return self._supervisor.done() and self._supervisor.result().ended

    def control(self, request: bytes) -> bytes:
        supervisor = self._supervisor.result()
        reply, (verb, arguments) = supervisor.call(request), wire.decode(request)
        if verb == "follow" and supervisor.ended:
            return wire.encode_reply(convert(arguments, verbs.Follow).at_end(supervisor.run))
        return reply

    def store(self, request: bytes) -> bytes:
        return self._storage.answer(request)
