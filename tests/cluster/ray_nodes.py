"""A Ray cluster whose nodes each have their own network, processes and scratch disk.

The networks are joined to each other and to nothing else, so Ray cannot reach outside.
"""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support import ANYBOLT

ADDRESS = "10.77.0.1:6379"
_RAY = str(Path(sys.executable).with_name("ray"))
_SET_UP = """
    mount -t tmpfs scratch "$HOME" && ip link set lo up &&
    echo '{}' > "$HOME/ray_bootstrap_config.yaml" && echo ready && read -r _
"""


class Node:
    """All its processes end with it, and it ends with this process."""

    def __init__(self, number, env):
        self.ip, self.wire, self._env = f"10.77.0.{number}", f"wire{number}", env
        spaces = ["--net", "--pid", "--mount-proc", "--kill-child"]
        self._holder = subprocess.Popen(
            ["unshare", *spaces, "bash", "-c", _SET_UP],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"ready\n", "namespaces need root"
        self.pid = self._holder.pid

    def run(self, *command, status=0):
        result = subprocess.run(
            self._inside(command), env=self._env, capture_output=True, text=True, timeout=200
        )
        assert status in (None, result.returncode), result.stdout + result.stderr
        return result

    def start(self, *command):
        """It goes on until it ends, or the node does."""
        return subprocess.Popen(
            self._inside(command), env=self._env, stdout=subprocess.PIPE, text=True
        )

    def configure(self, *commands):
        for command in commands:
            enter = ["nsenter", "-t", str(self.pid), "--net"]
            subprocess.run([*enter, "ip", *command.split()], check=True)

    def start_ray(self, *options):
        small = ["--num-cpus=1", "--object-store-memory=80000000"]
        self.run(_RAY, "start", f"--node-ip-address={self.ip}", *small, *options)

    @property
    def is_up(self):
        return self._holder.poll() is None

    def destroy(self):
        with self._holder:
            self._holder.kill()

    def _inside(self, command):
        processes = f"--pid=/proc/{self.pid}/ns/pid_for_children"
        return ["nsenter", "-t", str(self.pid), "--net", "--mount", processes, *map(str, command)]


class Cluster:
    def __init__(self, scratch, resources):
        env = {name: os.environ[name] for name in ("PATH", "LANG") if name in os.environ} | {
            "HOME": scratch,
            "TMPDIR": scratch,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
        }
        self.nodes, self._resources, self._env = [], resources, env
        self.head = self._new_node()
        self.head.configure(
            "link add hub type bridge", f"addr add {self.head.ip}/24 dev hub", "link set hub up"
        )
        self.head.start_ray("--head", "--include-dashboard=false", "--disable-usage-stats")
        self.add_node()
        self.add_node()

    def add_node(self):
        node = self._new_node()
        self.head.configure(
            f"link add {node.wire} type veth peer name eth0 netns {node.pid}",
            f"link set {node.wire} master hub up",
        )
        node.configure(f"addr add {node.ip}/24 dev eth0", "link set eth0 up")
        node.start_ray(f"--address={ADDRESS}")

    def anybolt(self, *arguments, status=0):
        return self.head.run(*ANYBOLT, *arguments, "--ray", ADDRESS, status=status)

    def start(self, *arguments):
        process = self.head.start(*ANYBOLT, *arguments, "--ray", ADDRESS)
        self._resources.enter_context(process)
        self._resources.callback(process.kill)
        return process

    def plug(self, node, plugged):
        self.head.configure(f"link set {node.wire} {'master hub' if plugged else 'nomaster'}")

    def _new_node(self):
        self.nodes.append(node := Node(len(self.nodes) + 1, self._env))
        self._resources.callback(node.destroy)
        return node


@contextmanager
def three_nodes():
    with ExitStack() as resources:
        # A short path, since Ray puts sockets under it.
        scratch = resources.enter_context(tempfile.TemporaryDirectory(prefix="r", dir="/tmp"))
        yield Cluster(scratch, resources)
