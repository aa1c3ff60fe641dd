"""The built-in spout `rpc_calls`."""

import atexit
import os
import socket
import threading
from collections.abc import Sequence
from queue import SimpleQueue
from typing import Any

from anybolt.cluster.control.home import Listing
from anybolt.cluster.errors import RefusedError
from anybolt.connectors.handshake import options_in
from anybolt.connectors.listening import Guard, ListenError, after_handover, is_loopback, listen
from anybolt.connectors.rpc.bodies import FOLDER
from anybolt.connectors.rpc.errors import CallTimeoutError
from anybolt.connectors.rpc.open_calls import OpenCalls
from anybolt.connectors.rpc.server import Rules, Server
from anybolt.connectors.rpc.spec import CallsOptions
from anybolt.connectors.system import allow_open_files
from anybolt.topology.model import config_key
from anybolt_client import Spout

_MOST_OPEN = 1000
_IDLE_CONNECTIONS = 1000
_STARTING_SECS = 10.0  # a call that comes early waits this long for the other components
_LAST_REPLIES_SECS = 2.0


class RpcCalls(Spout):
    """Calls are emitted as they come, not when the host asks."""

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._options = options = options_in(conf, CallsOptions)
        if conf[config_key("acker_executors")] == 0:
            self.abort_run("calls need tracked tuples. Remove `topology.acker.executors: 0`")
        most_open = conf[config_key("max_spout_pending")] or _MOST_OPEN
        # Ids have a random prefix, since bolts may still hold requests of an earlier process.
        self._calls = OpenCalls(options.functions, most_open, os.urandom(4).hex())
        self._waiting: SimpleQueue[tuple[str, str, Any]] = SimpleQueue()
        connections = most_open + _IDLE_CONNECTIONS
        allow_open_files(2 * connections + 100)
        listing = self._take_name()
        atexit.register(listing.close)
        listing.listener.listen(socket.SOMAXCONN)
        size = options.max_request_bytes
        self._servers = [Server(listing.listener, Rules(size, connections), self._call)]
        if options.port is not None:
            rules = Rules(size, connections, Guard(options.token, is_loopback(options.host)))
            self._servers.append(Server(self._listen(options.port), rules, self._call))
        self._activated = threading.Event()
        threading.Thread(target=self._emit_calls, daemon=True).start()
        for server in self._servers:
            server.start()

    def activate(self) -> None:
        self._calls.active = True
        self._activated.set()

    def deactivate(self) -> None:
        self._calls.active = False

    def next_tuple(self) -> None:
        pass

    def ack(self, tup_id: str) -> None:
        self._calls.acked(tup_id)

    def fail(self, tup_id: str) -> None:
        self._calls.failed(tup_id, self.fail_reason())

    def process_answers(self, columns: Sequence[Any]) -> None:
        for request, answer in zip(*columns):
            self._calls.answered(request, answer)

    def cleanup(self) -> None:
        self._calls.close()
        for server in self._servers:
            server.replying.wait_for_none(_LAST_REPLIES_SECS)

    def _call(self, function: str, args: Any) -> Any:
        self._activated.wait(_STARTING_SECS)
        call, timeout = self._calls.open(function), self._options.timeout
        self._waiting.put((function, call.request, args))
        try:
            call.outcome.exception(timeout)
        except TimeoutError:
            raise CallTimeoutError(f"no answer in {timeout:g} s (rpc_calls' timeout)") from None
        return call.outcome.result()

    def _emit_calls(self) -> None:
        """On its own thread, since backpressure blocks an emit and a caller must still time out."""
        while True:
            function, request, args = self._waiting.get()
            self.emit([request, args], tup_id=request, stream=function)

    def _take_name(self) -> Listing:
        try:
            return after_handover(
                lambda: Listing(self.topology_name, exact=True, folder=FOLDER), RefusedError
            )
        except RefusedError:
            self.abort_run(
                f"another rpc_calls already takes the calls to {self.topology_name!r}. Give "
                "each topology a name of its own, and one rpc_calls with all of its functions"
            )
        except OSError as error:
            self.abort_run(f"cannot take calls by name: {error}")

    def _listen(self, port: int) -> socket.socket:
        try:
            listener, url = listen(self._options.host, port)
        except ListenError as error:
            self.abort_run(str(error))
        self.log(f"taking calls at {url}drpc/FUNCTION")
        return listener


if __name__ == "__main__":
    RpcCalls().run()
