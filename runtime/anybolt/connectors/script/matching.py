"""Which input each line of output answers. No I/O."""

from collections import defaultdict, deque
from itertools import accumulate, compress, repeat
from operator import add, indexOf, not_

from anybolt.connectors.script.errors import UnusableScriptError
from anybolt.connectors.script.lines import quote


class Replies:
    """Counts the replies to one bundle in `map` mode, however the output is cut into reads."""

    def __init__(self, expected: int, marker: bytes | None) -> None:
        self.expected = expected
        self.count = 0
        self.size = 0
        self._marker = marker
        self._chunks: list[bytes] = []
        self._open_line = b""  # only as much of it as it takes to tell it from the marker

    def feed(self, chunk: bytes) -> None:
        if not chunk:
            return
        self._chunks.append(chunk)
        self.size += len(chunk)
        if self._marker is None:
            self.count += chunk.count(b"\n")
        else:
            lines = (self._open_line + chunk).split(b"\n")
            self._open_line = lines.pop()[: len(self._marker) + 1]
            self.count += lines.count(self._marker)

    def finish(self) -> None:
        """The output has ended, which ends its last line too."""
        if self._chunks and not self._chunks[-1].endswith(b"\n"):
            self.feed(b"\n")

    @property
    def owed(self) -> int:
        return self.expected - self.count

    @property
    def output(self) -> bytes:
        return b"".join(self._chunks)

    def has_surplus(self) -> bool:
        if self.owed:
            return self.owed < 0
        ending = b"\n" if self._marker is None else b"\n" + self._marker + b"\n"
        return not (b"\n" + self.output).endswith(ending)


def without_markers(output: bytes, marker: bytes) -> tuple[bytes, list[int]]:
    """The other lines, and for each the index of the input that it answers."""
    lines = output.split(b"\n")[:-1]
    is_marker = list(map(marker.__eq__, lines))
    is_reply = list(map(not_, is_marker))
    replies = b"\n".join([*compress(lines, is_reply), b""])
    return replies, list(compress(accumulate(is_marker, initial=0), is_reply))


def find_survivors(given: list[bytes], printed: list[bytes]) -> list[int]:
    """For each line that a filter printed, the index of the input that it is.

    Among equal lines it is the first that keeps the order, or the first unused one if the filter
    reorders.
    """
    try:
        gaps = map(indexOf, repeat(iter(given)), printed)
        return list(map(add, accumulate(gaps), range(len(printed))))
    except ValueError:
        return _find_reordered(given, printed)


def _find_reordered(given: list[bytes], printed: list[bytes]) -> list[int]:
    unused: defaultdict[bytes, deque[int]] = defaultdict(deque)
    for index, line in enumerate(given):
        unused[line].append(index)
    survivors = []
    for line in printed:
        if not unused.get(line):
            how = "more often than it was given it" if line in unused else "but was not given it"
            raise UnusableScriptError(
                f"the script printed the line {quote(line)} {how}. In `mode: filter` a script may "
                "only drop lines. Use `mode: batch` for one that changes or adds them."
            )
        survivors.append(unused[line].popleft())
    return survivors
