"""`transport: zmq`, and the endpoint underneath."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import zmq

from anybolt_bridge.curve import read_host_keys, write_keys
from anybolt_bridge.zeromq import Hub
from runtime.project import CLIENT, PRELUDE
from support import wait_until, write_files


@pytest.fixture
def pair(folder):
    """An endpoint, a client's socket that has said hello, and the channel between them."""
    endpoint = f"ipc://{folder}/hub"
    with (
        contextlib.closing(Hub(endpoint, None, 1 << 20)) as hub,
        zmq.Context() as context,
        context.socket(zmq.DEALER) as client,
    ):
        client.linger = 60_000
        client.connect(endpoint)
        client.send(b"hello")
        wait_until(lambda: hub.pump(True) or hub.arrivals)
        yield hub, client, hub.arrivals.pop()


def numbered(n):
    return b"%9999d\n" % n


def test_a_client_waits_at_the_hosts_high_water_mark(pair):
    hub, client, channel = pair
    sent = 0
    with contextlib.suppress(zmq.Again):
        while True:
            client.send(numbered(sent), zmq.NOBLOCK)
            sent += 1
            hub.pump(False)
    assert channel.read() == b""
    wait_until(lambda: hub.pump(True) or len(channel.received) == sent)
    assert channel.read() == b"".join(map(numbered, range(sent)))


def test_nothing_is_dropped_for_a_client_that_is_not_reading(pair):
    _, client, channel = pair
    count = 4 * client.rcvhwm
    for n in range(count):
        assert channel.write(numbered(n))
    assert all(client.recv() == numbered(n) for n in range(count))


def test_the_backlog_grows_while_a_client_does_not_read_and_is_gone_once_it_has(pair):
    _, client, channel = pair
    for _ in range(3 * client.rcvhwm):  # which fills the client's own queue
        channel.write(b"small")
    channel.write(bytes(40 << 20))
    assert 24 << 20 < channel.backlog <= 40 << 20
    unread = 3 * client.rcvhwm * len(b"small") + (40 << 20)
    while unread:
        unread -= len(client.recv())
    wait_until(lambda: channel.backlog == 0)


def test_nothing_piles_up_for_a_client_that_writes_after_the_end(pair):
    hub, client, channel = pair
    channel.close()
    for message in [b"late"] * 20 + [b"hello"]:
        client.send(message)
    wait_until(lambda: hub.pump(True) or hub.arrivals)
    hub.arrivals.pop().write(b"last")
    assert list(iter(client.recv, b"last")) == [b"", b""]


def test_what_a_client_sent_just_before_it_left_is_read_even_while_it_is_paused(pair):
    hub, client, channel = pair
    for _ in range(30):
        client.send(b"x")
    client.close()
    wait_until(lambda: hub.pump(False) or channel.ended)
    assert [channel.read(), channel.read()] == [b"x" * 30, None]


def test_a_host_name_can_be_listened_on_but_never_without_keys(folder):
    keys = read_host_keys(write_keys(folder)[0])
    Hub("tcp://localhost:0", keys, 1 << 20).close()
    with pytest.raises(OSError, match="needs CURVE"):
        Hub("tcp://localhost:0", None, 1 << 20)


def test_a_closed_endpoint_leaves_no_descriptor_or_file(folder):
    before = os.listdir("/dev/fd")
    Hub(f"ipc://{folder}/hub", None, 1 << 20).close()
    assert len(os.listdir("/dev/fd")) <= len(before)
    assert not list(folder.iterdir())


def test_an_endpoint_closes_though_its_client_leaves_at_that_moment(folder):
    def leave_when_told(client):
        with client:
            client.poll(30)

    with zmq.Context() as context, ThreadPoolExecutor(1) as thread:
        for _ in range(300):
            hub = Hub(f"ipc://{folder}/s", None, 1 << 20)
            # A connection has the listener's setting, and with none it can hold up `close`.
            assert hub._router.linger >= 0
            client = context.socket(zmq.DEALER)
            client.linger = 0
            client.connect(f"ipc://{folder}/s")
            client.send(b"hello")
            while not hub.arrivals:
                hub._router.poll(5)
                hub.pump(reading=True)
            left = thread.submit(leave_when_told, client)
            hub.arrivals[0].end_output()
            hub.close()
            left.result()


def test_every_dialect_and_client_runs_on_it_and_keeps_its_own_stdout(project):
    project.lines(300)
    talker = "print('mine', repr(sys.stdin.read()), flush=True)\n"
    source = (project.folder / "relay.py").read_text().removeprefix(PRELUDE + CLIENT)
    write_files(project.folder, {"relay.py": PRELUDE + talker + CLIENT + source})
    for dialect in ("json", "msgpack", "batch"):
        for language, program in [("python", "relay.py"), ("command", "node relay.js")]:
            name = f"{dialect}_{language}"
            keys = {"dialect": dialect, "env": {"NAME": name, "HOLD": ""}, language: program}
            project.bolt(name, transport="zmq", fields=["line"], **keys)
    project.sink()
    assert project.run().count("mine ''") == 3
    assert project.output() == [str(n) for n in range(300)]


def test_a_burst_far_past_the_high_water_marks_reaches_a_slow_bolt_whole(project):
    project.numbers(1)
    burst = """
        class Burst(Bolt):
            def process(self, tup):
                for n in range(2000):
                    self.emit([n, "x" * 100_000])
        Burst().run()
    """
    slow = """
        class Slow(Bolt):
            def initialize(self, conf, context):
                self.seen = []
            def process(self, tup):
                time.sleep(0 if self.seen else 1)
                self.seen.append([tup[0], len(tup[1])])
            def cleanup(self):
                record("seen", self.seen)
        Slow().run()
    """
    project.configure(message_timeout_secs=150)
    project.bolt("burst", burst, transport="zmq", fields=["n", "text"])
    project.bolt("slow", slow, transport="zmq")
    project.run()
    assert project.records("seen") == [[[n, 100_000] for n in range(2000)]]
    assert project.verdicts() == {0: "ack"}


def test_a_crashed_child_gets_a_new_endpoint_and_its_tuple_is_replayed(project):
    project.lines(10)
    code = """
        class Once(Bolt):
            def initialize(self, conf, context):
                record("modes", os.stat(endpoint.removeprefix("ipc://")).st_mode & 0o777)
            def process(self, tup):
                if tup[0] == "5" and first_time("crashed"):
                    os._exit(9)
                self.emit(tup.values)
        endpoint = os.environ["ANYBOLT_ENDPOINT"]
        Once().run()
    """
    project.bolt("once", code, transport="zmq", fields=["line"], stateless=True)
    project.sink()
    project.run()
    assert project.numbers_out() == set(range(10))
    assert project.records("modes") == [0o600, 0o600]
