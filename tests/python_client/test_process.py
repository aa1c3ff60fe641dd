import json
import subprocess
import sys

import pytest
import zmq

from python_client.host import Host
from scripted_host import PATIENCE
from support import wait_until

ECHO = "class It(Bolt):\n def process(self, tup): self.emit(tup.values)"


@pytest.mark.parametrize("dialect", ["batch", "storm"])
def test_prints_and_children_cannot_touch_the_wire(start, dialect):
    source = """
        print("early", flush=True)
        os.system("echo child; cat")
        class It(Bolt):
            def process(self, tup):
                print("x" * 100_000)
                os.write(1, b"raw")
                self.emit([sys.stdin.read()])
    """
    host = start(source, dialect, env={"ANYBOLT_STDIO": "1"})
    host.send(1)
    assert host.values == [""]
    assert host.stderr.startswith("early\nchild\nxxx")


def test_a_buffered_early_print_is_harmless_under_any_host(start):
    host = start("print('early')\n" + ECHO, "storm")
    assert host.hang_up() == 0
    assert host.stderr == "early\n"


def test_importing_changes_no_descriptor_and_loads_little():
    code = "import sys; from anybolt_client import *; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "anybolt_client" in loaded.split()
    assert {"zmq", "logging", "numpy", "anybolt", "subprocess"}.isdisjoint(loaded.split())


@pytest.mark.parametrize(("dialect", "printed"), [("storm", "totals\n"), ("batch", "")])
def test_the_end_of_input_means_cleanup_only_under_storm(start, dialect, printed):
    host = start("class It(Bolt):\n def cleanup(self): self.logger.info('totals')", dialect)
    assert host.hang_up() == 0
    assert host.stderr == printed


def test_a_users_thread_does_not_keep_the_process_alive(start):
    host = start("threading.Thread(target=gate).start()\n" + ECHO)
    assert host.hang_up() == 0


@pytest.mark.parametrize("hook", ["initialize", "cleanup"])
def test_an_exception_in_set_up_or_cleanup_exits_with_a_traceback(launch, hook):
    host = launch(f"class It(Bolt):\n def {hook}(self, *_): 1 / 0")
    with pytest.raises(EOFError, match="ZeroDivisionError"):
        host.start().request("cleanup")
    assert host.status() == 1


def test_any_thread_can_abort_the_run(start):
    source = """
        class It(Bolt):
            def process(self, tup):
                threading.Thread(target=self.abort_run, args=["a broken promise"]).start()
    """
    host = start(source)
    host.send(1, wait=False)
    assert host.status() == 78
    assert "a broken promise" in host.stderr


@pytest.mark.parametrize(
    ("source", "options", "advice"),
    [
        (ECHO, {"role": "spout"}, "runs it as a spout"),
        (ECHO + "\n def __init__(self): self.lock = threading.Lock()", {"tasks": [3, 4]}, "`initi"),
    ],
)
def test_a_component_that_cannot_serve_says_why(launch, source, options, advice):
    host = launch(source, **options)
    host.shake_hands()
    assert host.status() == 78
    assert advice in host.stderr


class ZeroMqHost(Host):
    def __init__(self, folder, source, dialect, keys="right", **options):
        self.context = zmq.Context()
        self.socket = self.context.socket(zmq.ROUTER)
        self.socket.rcvtimeo = PATIENCE * 1000
        server, self.socket.curve_secretkey = zmq.curve_keypair()
        self.socket.curve_server = True
        self.socket.bind("tcp://127.0.0.1:*")
        env = {"ANYBOLT_ENDPOINT": self.socket.last_endpoint.decode()}
        if keys:
            public, secret = zmq.curve_keypair()
            found = {
                "public": public,
                "secret": secret,
                "server": server if keys == "right" else public,
            }
            (folder / "key").write_text(json.dumps({k: v.decode() for k, v in found.items()}))
            env["ANYBOLT_KEY_FILE"] = "key"
        super().__init__(folder, source, dialect, env=env, **options)

    def shake_hands(self):
        self.peer, greeting = self.socket.recv_multipart()
        assert greeting == b"hello"
        super().shake_hands()

    def write(self, data):
        self.socket.send_multipart([self.peer, data])

    def read(self):
        return self.socket.recv_multipart()[1]

    def close(self):
        super().close()
        self.context.destroy(linger=0)


@pytest.mark.parametrize("dialect", ["batch", "msgpack"])
def test_zeromq_carries_the_stream_and_leaves_stdout_alone(start, dialect):
    host = start("print('mine')\n" + ECHO, dialect, host=ZeroMqHost)
    host.send("a", "x" * 3_000_000)
    assert host.values == ["a", "x" * 3_000_000]
    host.write(b"")
    assert host.status() == 0
    assert host.process.stdout.read() == b"mine\n"


def test_zeromq_serves_threads_that_write_while_the_bolt_reads(start):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        class It(Bolt):
            auto_ack = False
            def initialize(self, conf, context): self.pool = ThreadPoolExecutor(2)
            def process(self, tup): self.pool.submit(self.ack, tup)
    """
    host = start(source, host=ZeroMqHost)
    for serial in range(1, 201):
        host.send(serial, wait=False)
        host.until(lambda: len(host.acked) == host.sent)
    assert host.acked == list(range(1, 201))


def test_losing_the_connection_ends_the_process(start):
    host = start(ECHO, host=ZeroMqHost)
    host.socket.close(linger=0)
    assert host.status() == 0


@pytest.mark.parametrize("keys", [None, "wrong"])
def test_tcp_needs_the_right_keys(launch, keys):
    host = launch(ECHO, host=ZeroMqHost, keys=keys)
    assert host.status() == 78
    assert "ANYBOLT_KEY_FILE" in host.stderr
    assert not host.socket.poll(0)


def test_a_component_waits_for_a_late_host(launch, tmp_path_factory):
    endpoint = f"ipc://{tmp_path_factory.mktemp('z')}/s"
    host = launch(ECHO, env={"ANYBOLT_ENDPOINT": endpoint})
    wait_until(lambda: "waiting" in host.stderr)
    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
        socket.rcvtimeo = PATIENCE * 1000
        socket.bind(endpoint)
        assert socket.recv_multipart()[1] == b"hello"
