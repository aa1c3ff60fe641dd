"""The stream of bytes to and from the host."""

import os
import select
import sys
from functools import cache
from io import TextIOWrapper
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from anybolt_client._zeromq import ZeroMq

Transport: TypeAlias = "Stdio | ZeroMq"  # On either, one thread may read while another writes.

# The allocator serves a buffer of this size from its heap. A larger one costs system calls.
_READ_BYTES = 120 << 10


class Stdio:
    """Moves the pipes to private descriptors, leaving an empty stdin, and stderr as stdout."""

    def __init__(self) -> None:
        self._input = os.dup(0)
        self._output = os.dup(1)
        with open(os.devnull, "rb") as empty:
            os.dup2(empty.fileno(), 0)
        os.dup2(2, 1)
        # This flushes earlier prints, so it must come after stdout has been moved.
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")

    def read(self, timeout: float | None = None) -> bytes | None:
        """Return some bytes, empty ones at the end, or None if the time ran out."""
        if timeout is not None and not select.select([self._input], [], [], timeout)[0]:
            return None
        try:
            return os.read(self._input, _READ_BYTES)
        except ConnectionError:
            return b""

    def write(self, data: bytes) -> None:
        """Send all of the bytes. If the host is gone, the next read says so."""
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[os.write(self._output, rest) :]
        except ConnectionError:
            pass

    def host_has_hung_up(self) -> bool:
        """Even if some input is still unread."""
        poll = select.poll()
        poll.register(self._input, select.POLLIN)
        return any(events & select.POLLHUP for _, events in poll.poll(0))

    def close(self) -> None:
        """The pipes close with the process, so that the host gets any traceback first."""


_claim_stdio = cache(Stdio)


def claim_stdio_if_hosted() -> None:
    """Keep prints off the wire from the first import on, if the host sets ANYBOLT_STDIO."""
    # The variable is taken away so that this process's children keep their own stdio.
    if os.environ.pop("ANYBOLT_STDIO", None) and not os.environ.get("ANYBOLT_ENDPOINT"):
        _claim_stdio()


def connect() -> Transport:
    if endpoint := os.environ.pop("ANYBOLT_ENDPOINT", None):
        from anybolt_client._zeromq import ZeroMq

        return ZeroMq(endpoint, os.environ.get("ANYBOLT_KEY_FILE"), _READ_BYTES)
    if os.isatty(0):
        sys.exit("This is an anybolt component. Name it in a topology, and use `anybolt run`.")
    return _claim_stdio()
