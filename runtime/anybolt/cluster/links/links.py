"""A worker's links to the others: one socket that it listens on, and one to each peer.

ZeroMQ reconnects by itself, and loses what was on its way without a word. So frames are numbered,
an empty one goes out every second, and both ends of a link hear of any gap.
"""

import math
from dataclasses import dataclass, field

import zmq

from anybolt.cluster.links import frames
from anybolt.cluster.links.peer import Keys, Peer
from anybolt.core.engine import Engine
from anybolt.core.failure import Failure
from anybolt.core.peers import Marker, PeerMessage, TreesLost
from anybolt.worker.errors import StartError
from anybolt.worker.log import Log
from anybolt.worker.poller import Poller
from anybolt_bridge.curve import Doorman
from anybolt_bridge.sockets import Socket, is_readable

_BEAT_SECS = 1.0
_SILENCE_MILLISECONDS = 5000  # after which to dial again, sooner than TCP would try


@dataclass(slots=True)
class _Link:
    incarnation: int = -1  # the peer's, once that is known
    address: str = ""
    socket: Socket | None = None
    waiting: list[PeerMessage] = field(default_factory=list)  # flow control keeps this short
    sent: int = 0
    received: int = 0
    gaps_here: int = 0
    gaps_there: int = 0


class Links:
    """`keys` is needed for any address but a socket file in a private folder."""

    def __init__(
        self, engine: Engine, poller: Poller, log: Log, me: Peer, workers: int, keys: Keys | None
    ) -> None:
        assert me.address and (keys or me.address.startswith("ipc://"))
        self._engine = engine
        self._poller = poller
        self._log = log
        self._me = me
        self._keys = keys
        self._links: dict[int, _Link] = {}
        self._beat_at = 0.0
        self._context: zmq.Context[Socket] = zmq.Context()
        self._doorman = Doorman(self._context, [keys.client[0]]) if keys else None
        self._inbound = self._socket(zmq.PULL)
        if keys:
            self._inbound.curve_secretkey = keys.server[1].encode()
            self._inbound.curve_server = True
        try:
            self._inbound.bind(me.address)
        except zmq.ZMQError as error:
            self._context.destroy(linger=0)
            hint = "" if keys else ". That folder is under $TMPDIR"
            raise StartError(f"worker {me.index} cannot listen: {error}{hint}") from None
        self.address = self._inbound.get_string(zmq.LAST_ENDPOINT)
        watched = [self._inbound, self._doorman.socket] if self._doorman else [self._inbound]
        self._fds = [int(socket.get(zmq.FD)) for socket in watched]
        for fd in self._fds:
            poller.on_readable(fd, self._receive)
        self.resize(workers)

    def resize(self, workers: int) -> None:
        for worker in [worker for worker in self._links if worker >= workers]:
            if socket := self._links.pop(worker).socket:
                socket.close()
        for worker in range(workers):
            if worker != self._me.index:
                self._links.setdefault(worker, _Link())

    def meet(self, peer: Peer) -> _Link | None:
        """Take news of a peer, from its own frame or from the supervisor, unless it is old."""
        link = self._links.get(peer.index)
        if link is None or peer.incarnation < link.incarnation:
            return None
        if link.incarnation < 0:
            link.incarnation = peer.incarnation
        elif link.incarnation < peer.incarnation:
            if link.socket:
                link.socket.close()
            link = self._links[peer.index] = _Link(peer.incarnation)
            self._engine.peer_replaced(peer.index)
            self._lose(peer.index)
        if peer.address and not link.socket:
            link.address, link.socket = peer.address, self._dial(peer.address)
        return link

    def exchange(self) -> float:
        """Send what the engine has put out. Return when to come back."""
        now = self._poller.now
        heard = self._receive()
        for worker, message in self._engine.outbox.take_messages():
            if link := self._links.get(worker):
                link.waiting.append(message)
        if beat := now >= self._beat_at:
            self._beat_at = now + _BEAT_SECS
        for worker, link in self._links.items():
            if link.socket and (link.waiting or beat):
                self._send(worker, link)
        return -math.inf if heard else self._beat_at

    def close(self) -> None:
        for fd in self._fds:
            self._poller.forget(fd)
        self._context.destroy(linger=0)

    def _send(self, worker: int, link: _Link) -> None:
        """A frame does not keep its messages in order, so each marker ends one."""
        me, receiver, waiting = self._me, (worker, link.incarnation), link.waiting
        while link.socket:
            count = next((n for n, it in enumerate(waiting, 1) if type(it) is Marker), len(waiting))
            label = frames.Label(
                me.index, me.incarnation, self.address, receiver, link.sent, link.gaps_here
            )
            try:
                link.socket.send(frames.pack(label, waiting[:count]), zmq.NOBLOCK, copy=False)
            except zmq.Again:  # after a protocol error, ZeroMQ drops the address for good
                link.socket.close()
                link.socket = self._dial(link.address)
                return
            link.sent += 1
            del waiting[:count]
            if not waiting:
                return

    def _receive(self) -> bool:
        now, heard = self._poller.now, False
        for address in self._doorman.answer() if self._doorman else ():
            text = f"turned away a peer at {address}, which lacks this topology's key"
            self._log.write_seldom("key", now, "warning", text)
        while is_readable(self._inbound):
            frame, heard = frames.read(self._inbound.recv()), True
            label = frame.label
            if label.receiver != (self._me.index, self._me.incarnation):
                continue  # for an earlier worker at this port
            if link := self.meet(Peer(label.sender, label.incarnation, label.address)):
                self._check_for_gaps(link, label)
                for message in frames.unpack(frame):
                    self._engine.from_peer(message, now)
        return heard

    def _check_for_gaps(self, link: _Link, label: frames.Label) -> None:
        missed = label.number != link.received
        if missed:
            link.gaps_here += 1
            self._beat_at = 0.0
            text = f"the link from worker {label.sender} to {self._me.index} broke, and is back"
            self._log.write_seldom("link", self._poller.now, "warning", text)
        if missed or label.gaps != link.gaps_there:
            self._lose(label.sender)
        link.received, link.gaps_there = label.number + 1, label.gaps

    def _lose(self, worker: int) -> None:
        self._engine.peer_lost(worker, self._poller.now)
        # Others' tuples may have been on that link too, or a new worker's, by way of a third.
        news = TreesLost(Failure(f"worker {worker}, or a link to it, was lost"), self._me.index)
        for other in self._links if len(self._links) > 1 else ():
            self._engine.outbox.send(other, news)

    def _dial(self, address: str) -> Socket:
        socket = self._socket(zmq.PUSH)
        if self._keys:
            socket.curve_publickey, socket.curve_secretkey = map(str.encode, self._keys.client)
            socket.curve_serverkey = self._keys.server[0].encode()
        socket.connect(address)
        return socket

    def _socket(self, kind: int) -> Socket:
        socket = self._context.socket(kind)
        socket.linger = socket.sndhwm = socket.rcvhwm = 0
        if self._keys:
            socket.ipv6 = str(self._me.address).startswith("tcp://[")
            socket.heartbeat_ivl = int(_BEAT_SECS * 1000)
            socket.heartbeat_timeout = _SILENCE_MILLISECONDS
            socket.connect_timeout = _SILENCE_MILLISECONDS
        return socket
