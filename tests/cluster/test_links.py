"""Links over TCP, between stand-ins for engines, through a relay that can listen in or cut."""

import contextlib
import random
import select
import socket

import numpy as np
import pytest
import zmq

from anybolt.cluster.links import frames
from anybolt.cluster.links.links import Links
from anybolt.cluster.links.peer import Keys, Peer
from anybolt.core.batch import Batch
from anybolt.core.failure import Failure
from anybolt.core.outbox import Outbox
from anybolt.core.peers import (
    Acks,
    Confirmed,
    Fails,
    Marker,
    PartStored,
    Renewals,
    Taken,
    TreesLost,
)
from anybolt.worker.log import Log
from anybolt.worker.poller import Poller
from anybolt_bridge.columns import Column, Rows
from anybolt_bridge.curve import new_pair
from anybolt_bridge.values import pack
from support import wait_until

KEYS = Keys(new_pair(), new_pair())
TREES = np.array([1, 2**64 - 1], np.uint64)


def batch(text):
    return Batch(
        3, "s", "default", 1, Rows(2, [Column(pack([text, text]))], 9.0), TREES, TREES, 0, 0, 0.0
    )


class End(Log):
    """Both the engine and the log of one worker's links."""

    def __init__(self, poller, index, keys, incarnation=0):
        super().__init__()
        self.outbox, self.heard, self.lost, self.logged = Outbox(index, 2), [], [], []
        me = Peer(index, incarnation, "tcp://127.0.0.1:*")
        self.links = Links(self, poller, self, me, 2, keys)
        self.peer = Peer(index, incarnation, self.links.address)

    def from_peer(self, message, now):
        self.heard.append(message.rows.columns[0].values()[0])

    def peer_replaced(self, worker):
        pass

    def peer_lost(self, worker, now):
        self.lost.append(worker)

    def write(self, level, text, **tags):
        self.logged.append(text)


class Relay:
    def __init__(self, address):
        self._port = int(address.rpartition(":")[2])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._partners = {}
        self.address = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        self.overheard = b""
        self.swallowing = False

    def pump(self):
        for ready in select.select([self._listener, *self._partners], [], [], 0)[0]:
            if ready is self._listener:
                near, far = ready.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                self._partners |= {near: far, far: near}
                continue
            with contextlib.suppress(ConnectionError):
                self.overheard += (data := ready.recv(1 << 20))
                if not self.swallowing:
                    self._partners[ready].sendall(data)

    def cut(self):
        while self._partners:
            self._partners.popitem()[0].close()
        self.swallowing = False

    def close(self):
        self.cut()
        self._listener.close()


class World:
    def __init__(self, resources):
        self._resources = resources
        self._poller = resources.enter_context(contextlib.closing(Poller()))
        self._pumps = []

    def end(self, index, keys=KEYS, incarnation=0):
        end = End(self._poller, index, keys, incarnation)
        self._resources.callback(end.links.close)
        self._pumps.append(end.links.exchange)
        return end

    def relay(self, sender, receiver):
        relay = self._resources.enter_context(contextlib.closing(Relay(receiver.links.address)))
        sender.links.meet(Peer(receiver.peer.index, 0, relay.address))
        self._pumps.append(relay.pump)
        return relay

    def until(self, condition):
        def turn():
            self._poller.wait(0)
            for pump in self._pumps:
                pump()
            return condition()

        wait_until(turn)


@pytest.fixture
def world():
    with contextlib.ExitStack() as resources:
        yield World(resources)


def test_frames_carry_every_message_and_leave_columns_as_they_are():
    odd = batch("x")
    odd.rows.columns = [Column(b"\x92\xcc\x01\xcc\x02"), Column(values=["\ud800", 2**70])]
    failure = Failure("bad \udc00", "never", alone=True, bolt="b")
    sent = [odd, Taken(3, 1), Taken(3, 4), Acks(TREES[:1], TREES[1:]), Acks(TREES[1:], TREES[:1])]
    sent = [Confirmed(5, 7), *sent]
    sent += [Renewals(TREES), Fails(TREES, failure), TreesLost(failure, 5, 2)]
    frame = frames.read(frames.pack(frames.Label(5, 0, "", (0, 0), 0, 0), sent))
    fails, forgotten, came, confirmed, taken, acks, renewals = frames.unpack(frame)
    assert (forgotten, confirmed) == (TreesLost(failure, 5, 2), Confirmed(5, 7))
    assert came.rows.columns[0].packed() == b"\x92\xcc\x01\xcc\x02"
    assert came.rows.columns[1].values() == ["\ud800", 2**70]
    assert (came.task, came.from_worker, came.rows.count, taken) == (3, 5, 2, Taken(3, 5))
    assert fails.failure == failure
    for trees in (came.refs, came.edges, acks.refs, acks.edges[::-1], renewals.refs, fails.refs):
        assert trees.tolist() == TREES.tolist()


def between_markers(messages):
    """What lies between each two markers, as a set. A frame merges some kinds of message."""
    stretches = [set()]
    for message in messages:
        match message:
            case Marker():
                stretches += [message, set()]
            case Batch():
                stretches[-1].add(message.rows.columns[0].values()[0])
            case Acks() | Fails() | Renewals():
                stretches[-1] |= {(type(message), ref) for ref in message.refs.tolist()}
            case Taken():
                stretches[-1].add((Taken, message.task))
            case _:
                stretches[-1].add((type(message), message.number))
    return stretches


def test_nothing_overtakes_a_marker_or_falls_behind_it(world):
    def message(n):
        refs, failure = np.array([n], np.uint64), Failure("no")
        others = [Taken(n, 1), Confirmed(0, n), TreesLost(failure, 0, n), PartStored(0, n)]
        trees = [Acks(refs, refs), Fails(refs, failure), Renewals(refs)]
        return rng.choice([batch(str(n)), *others, *trees, Marker(0, n), Marker(0, n)])

    rng, sender, receiver, heard = random.Random(1), world.end(0), world.end(1), []
    receiver.from_peer = lambda message, now: heard.append(message)
    sent = [*map(message, range(1, 400)), Marker(0, 400)]
    sender.outbox.messages += [(1, it) for it in sent[:100]]
    sender.links.exchange()  # these wait for the receiver's address
    sender.links.meet(receiver.peer)
    for start in range(100, len(sent), 30):
        sender.outbox.messages += [(1, it) for it in sent[start : start + 30]]
        sender.links.exchange()
    world.until(lambda: sent[-1] in [it for it in heard if type(it) is Marker])
    assert between_markers(heard) == between_markers(sent)
    assert sender.lost == receiver.lost == []


def test_nobody_on_the_way_can_read_a_tuple(world):
    sender, receiver = world.end(0), world.end(1)
    relay = world.relay(sender, receiver)
    sender.outbox.messages += [(1, batch(f"top secret {number}")) for number in range(100)]
    world.until(lambda: len(receiver.heard) == 100)
    assert receiver.heard == [f"top secret {number}" for number in range(100)]
    assert len(relay.overheard) > 2000
    assert b"secret" not in relay.overheard
    assert sender.lost == receiver.lost == []


def test_a_peer_without_the_keys_cannot_inject_a_tuple(world):
    """One speaks in the clear, and one knows the receiver's public key."""
    receiver, stranger = world.end(1), world.end(0, Keys(KEYS.server, new_pair()))
    stranger.links.meet(receiver.peer)
    stranger.outbox.send(1, batch("forged"))
    with zmq.Context() as context, context.socket(zmq.PUSH) as plain:
        plain.linger = 0
        with plain.get_monitor_socket(zmq.EVENT_DISCONNECTED) as hung_up:
            plain.connect(receiver.peer.address)
            label = frames.Label(0, 0, stranger.peer.address, (1, 0), 0, 0)
            plain.send(frames.pack(label, [batch("forged")]))
            world.until(lambda: hung_up.poll(0) and "turned away" in str(receiver.logged))
            plain.disable_monitor()
    friend = world.end(0)
    friend.links.meet(receiver.peer)
    friend.outbox.send(1, batch("genuine"))
    world.until(lambda: receiver.heard)
    assert receiver.heard == ["genuine"]


def test_a_peer_without_the_keys_cannot_pose_as_the_receiver(world):
    sender = world.end(0)
    impostor = world.end(1, Keys(new_pair(), KEYS.client))
    failure = zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    with impostor.links._inbound.get_monitor_socket(failure) as failed:
        relay = world.relay(sender, impostor)
        sender.outbox.send(1, batch("top secret"))
        world.until(lambda: failed.poll(0))
        impostor.links._inbound.disable_monitor()
    assert impostor.heard == []
    assert b"secret" not in relay.overheard


def test_both_ends_hear_of_a_break_even_if_nothing_follows_it(world):
    sender, receiver = world.end(0), world.end(1)
    relay = world.relay(sender, receiver)
    sender.outbox.send(1, batch("before"))
    world.until(lambda: receiver.heard)
    relay.swallowing, relay.overheard = True, b""
    sender.outbox.send(1, batch("lost" * 1000))
    world.until(lambda: len(relay.overheard) > 8000)
    relay.cut()
    world.until(lambda: sender.lost and receiver.lost)
    sender.outbox.send(1, batch("after"))
    world.until(lambda: len(receiver.heard) == 2)
    assert (receiver.heard, sender.lost[0], receiver.lost[0]) == (["before", "after"], 1, 0)


def test_what_is_sent_while_a_worker_is_down_waits_for_its_successor(world):
    sender, first = world.end(0), world.end(1)
    sender.links.meet(first.peer)
    sender.links.meet(Peer(1, 1, None))
    assert sender.lost == [1]
    sender.outbox.send(1, batch("kept"))
    second = world.end(1, incarnation=1)
    second.links.meet(sender.peer)
    world.until(lambda: second.heard)
    assert (first.heard, second.heard, sender.lost) == ([], ["kept"], [1])


def test_a_link_is_dialled_again_after_a_peer_breaks_the_protocol(world):
    """ZeroMQ gives such an address up for good, and a send would then block for ever."""
    sender, receiver = world.end(0), world.end(1)
    relay, first = world.relay(sender, receiver), sender.links._links[1].socket
    first.sndtimeo = 0
    with relay._listener.accept()[0] as keyless:
        keyless.sendall(b"\xff" + bytes(8) + b"\x7f\x03\x01" + b"NULL".ljust(52, b"\0"))
        wait_until(lambda: not first.poll(0, zmq.POLLOUT))
    sender.outbox.send(1, batch("after"))
    world.until(lambda: receiver.heard)
    assert receiver.heard == ["after"]
