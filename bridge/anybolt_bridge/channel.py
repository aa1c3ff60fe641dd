"""A two-way stream of bytes to a client, whatever carries it."""

from typing import Protocol


class Channel(Protocol):
    @property
    def read_fd(self) -> int | None:
        """Poll this for reading. None means that the channel's owner polls for it."""

    @property
    def write_fd(self) -> int | None:
        """Poll this for writing while `write` returns False."""

    @property
    def backlog(self) -> int:
        """How many bytes wait to be sent."""

    def read(self) -> bytes | None:
        """Return what has come, b"" if nothing has, or None once the stream has ended."""

    def write(self, data: bytes) -> bool:
        """Send without blocking and keep the rest. Return whether all has gone."""

    def end_output(self) -> None:
        """Tell the client that no more is coming."""

    def close(self) -> None: ...
