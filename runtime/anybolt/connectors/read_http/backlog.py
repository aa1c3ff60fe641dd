"""The requests that wait for the spout's turn. The server's thread adds, and the spout's takes."""

import math
import threading
from asyncio import Future
from collections import deque
from dataclasses import dataclass

from anybolt.connectors.read_http.bodies import Columns
from anybolt.connectors.read_http.refusal import RefusalError

_PATIENCE_SECS = 2.0
_STARTING_SECS = 10.0  # a request that comes early waits so long for the other components
_TURN_BYTES = 4 << 20  # so that many posts make no larger a step than one may

FULL = "the topology is full, so nothing was taken"
_INACTIVE = "the topology is starting, stopping, deactivated or rebalancing, so nothing was taken"


@dataclass(slots=True, eq=False)
class Post:
    columns: Columns
    size: int
    key_record: bytes | None
    arrived_at: float
    answered: Future[None]
    is_repeat: bool = False
    refusal: RefusalError | None = None


class Backlog:
    """A post that is refused here has not been emitted, and its key is still free."""

    def __init__(self) -> None:
        self._posts: deque[Post] = deque()
        self._lock = threading.Lock()
        self._has_started = False
        self._refusal: tuple[int, str] | None = None  # what any new post gets

    def count_events(self) -> int:
        with self._lock:
            return sum(len(post.columns[0]) for post in self._posts)

    def check_open(self) -> None:
        if refusal := self._refusal:
            raise RefusalError(*refusal)

    def add(self, post: Post) -> None:
        with self._lock:
            self.check_open()
            self._posts.append(post)

    def take(self, count: int) -> list[Post]:
        """Whole posts, until they have `count` events."""
        taken: list[Post] = []
        room = _TURN_BYTES
        with self._lock:
            self._refusal = None
            while self._posts and count > 0 and (not taken or self._posts[0].size <= room):
                taken.append(post := self._posts.popleft())
                count -= len(post.columns[0])
                room -= post.size
        return taken

    def activate(self) -> None:
        with self._lock:
            self._has_started, self._refusal = True, None

    def deactivate(self) -> list[Post]:
        """Return the posts that this refuses."""
        with self._lock:
            return self._refuse((503, _INACTIVE), math.inf)

    def refuse_overdue(self, now: float) -> list[Post]:
        """Return them. Until the next turn, later posts need not wait to hear the same."""
        with self._lock:
            cut = now - (_PATIENCE_SECS if self._has_started else _STARTING_SECS)
            if not self._posts or self._posts[0].arrived_at > cut:
                return []
            return self._refuse((429, FULL) if self._has_started else (503, _INACTIVE), cut)

    def _refuse(self, refusal: tuple[int, str], until: float) -> list[Post]:
        self._refusal, refused = refusal, []
        while self._posts and self._posts[0].arrived_at <= until:
            refused.append(post := self._posts.popleft())
            post.refusal = RefusalError(*refusal)
        return refused
