"""The idempotency keys that have been taken, each with a checksum of its body. No I/O.

Each is a record of 16 bytes. State has them in numbered pages, oldest first, so that a step writes
little and a key costs no Python object. An index in memory has the same records in buckets.
"""

import struct
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator, MutableMapping
from enum import Enum, auto
from hashlib import blake2b

_KEY_BYTES, _RECORD_BYTES = 12, 16
_BUCKET_BYTES = 2  # of the key's hash
_WRITTEN = struct.Struct("<d")  # a page begins with the Unix time of its last record
_FULL_PAGE_BYTES = 32 * _RECORD_BYTES
_OPEN_SHARE = 0.01  # of the time that keys are kept: for so long, a page takes more records
_MOST_EXPIRED = 20_000  # at once, so that no turn is slow


class Verdict(Enum):
    NEW = auto()
    REPEAT = auto()
    OTHER_BODY = auto()
    NO_ROOM = auto()


def record_for(key: str, body: bytes) -> bytes:
    digest = blake2b(key.encode(errors="surrogatepass"), digest_size=_KEY_BYTES).digest()
    return digest + zlib.crc32(body).to_bytes(_RECORD_BYTES - _KEY_BYTES)


class Keys:
    def __init__(
        self, state: MutableMapping[int, bytes], keep_secs: float, most: int, now: float
    ) -> None:
        self._state = state
        self._keep_secs = keep_secs
        self._most = most
        self._pages = deque(sorted(state))
        self._opened_at = -keep_secs  # of the last page
        self._unwritten: list[bytes] = []
        self._buckets: defaultdict[bytes, bytearray] = defaultdict(bytearray)
        self.count = 0
        while self._oldest_has_expired(now):
            del state[self._pages.popleft()]
        for page in self._pages:
            for record in _records_in(state[page]):
                self._index(record)

    def take(self, record: bytes) -> Verdict:
        """A new key is in state once `write` has been called."""
        bucket = self._buckets.get(record[:_BUCKET_BYTES], b"")
        if (at := bucket.find(record[:_KEY_BYTES])) >= 0:
            return Verdict.REPEAT if bucket.startswith(record, at) else Verdict.OTHER_BODY
        if self.count >= self._most:
            return Verdict.NO_ROOM
        self._index(record)
        self._unwritten.append(record)
        return Verdict.NEW

    def write(self, now: float) -> None:
        if not self._unwritten:
            return
        pages, earlier = self._pages, b""
        is_open = pages and now - self._opened_at < _OPEN_SHARE * self._keep_secs
        if is_open and len(last := self._state[pages[-1]]) < _FULL_PAGE_BYTES:
            earlier = last[_WRITTEN.size :]
            now = max(now, *_WRITTEN.unpack_from(last))  # the clock may have been set back
        else:
            pages.append(pages[-1] + 1 if pages else 0)
            self._opened_at = now
        self._state[pages[-1]] = b"".join([_WRITTEN.pack(now), earlier, *self._unwritten])
        self._unwritten.clear()

    def expire(self, now: float) -> None:
        least = self.count - _MOST_EXPIRED
        while self.count > least and self._oldest_has_expired(now):
            for record in _records_in(self._state.pop(self._pages.popleft())):
                bucket = self._buckets[record[:_BUCKET_BYTES]]
                del bucket[:_RECORD_BYTES]  # a bucket is in the order of the pages
                if not bucket:
                    del self._buckets[record[:_BUCKET_BYTES]]
                self.count -= 1

    def secs_to_expiry(self, now: float) -> float:
        """Of the oldest key."""
        written = _WRITTEN.unpack_from(self._state[self._pages[0]])[0] if self._pages else now
        return float(written + self._keep_secs - now)

    def _oldest_has_expired(self, now: float) -> bool:
        return bool(self._pages) and self.secs_to_expiry(now) < 0

    def _index(self, record: bytes) -> None:
        self._buckets[record[:_BUCKET_BYTES]] += record
        self.count += 1


def _records_in(page: bytes) -> Iterator[bytes]:
    return (page[at : at + _RECORD_BYTES] for at in range(_WRITTEN.size, len(page), _RECORD_BYTES))
