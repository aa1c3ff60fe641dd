"""CURVE key files, and letting in only the peers that hold a known key."""

import os
from collections.abc import Collection
from pathlib import Path

import msgspec
import zmq
from msgspec import Struct
from zmq.utils import z85

from anybolt_bridge.sockets import Socket, is_readable


class HostKeys(Struct, frozen=True):
    public: str
    secret: str
    clients: tuple[str, ...]


class ClientKeys(Struct, frozen=True):
    public: str
    secret: str
    server: str


def new_pair() -> tuple[str, str]:
    public, secret = zmq.curve_keypair()
    return public.decode(), secret.decode()


def write_keys(directory: Path) -> tuple[Path, Path]:
    """Write a host's and a client's key file. Raises FileExistsError rather than replace one."""
    paths = directory / "host.key", directory / "client.key"
    for path in paths:
        if path.exists():
            raise FileExistsError(f"{path} exists already")
    host, client = new_pair(), new_pair()
    directory.mkdir(parents=True, exist_ok=True, mode=0o700)
    for path, keys in zip(paths, (HostKeys(*host, (client[0],)), ClientKeys(*client, host[0]))):
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(msgspec.json.format(msgspec.json.encode(keys)) + b"\n")
    return paths


def read_host_keys(path: Path) -> HostKeys:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=HostKeys)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise OSError(f"{path} is not a host.key from `anybolt keygen`: {error}") from None


class Doorman:
    """Answers ZeroMQ's authentication requests. Without one, CURVE lets in any client key.

    A context can have only one. Call `answer` whenever `socket` may be readable.
    """

    def __init__(self, context: "zmq.Context[Socket]", allowed: Collection[str]) -> None:
        self._allowed = allowed
        self.socket = context.socket(zmq.REP)
        self.socket.bind("inproc://zeromq.zap.01")

    def answer(self) -> list[str]:
        """Return the addresses that were turned away."""
        refused = []
        while is_readable(self.socket):
            version, request, _, address, _, mechanism, *key = self.socket.recv_multipart()
            known = mechanism == b"CURVE" and z85.encode(key[0]).decode() in self._allowed
            self.socket.send_multipart(
                [version, request, b"200" if known else b"400", b"", b"", b""]
            )
            if not known:
                refused.append(address.decode())
        return refused
