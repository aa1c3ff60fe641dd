"""The built-in spout `read_http`. Its position is the idempotency keys that it has taken."""

import math
import time
from collections import deque
from itertools import chain
from typing import Any

from anybolt.connectors.handshake import options_in, setting
from anybolt.connectors.listening import ListenError, listen
from anybolt.connectors.read_http.backlog import Backlog, Post
from anybolt.connectors.read_http.bodies import BodyParser
from anybolt.connectors.read_http.keys import Keys, Verdict
from anybolt.connectors.read_http.refusal import RefusalError
from anybolt.connectors.read_http.server import Server
from anybolt.connectors.read_http.spec import ReadHttpOptions
from anybolt.connectors.system import allow_open_files
from anybolt.topology.model import config_key
from anybolt_client import Spout

_LONGEST_RETRY_AFTER = 60
_SECS_BETWEEN_WARNINGS = 60
_OTHER_BODY = "this Idempotency-Key came with another body before; give each request its own key"
_UNSURE = "the topology stopped before the events were safe; send them again, with the same key"


class ReadHttp(Spout):
    keeps_position = True

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._options = options = options_in(conf, ReadHttpOptions)
        if conf[config_key("acker_executors")] == 0:
            self.abort_run(
                "read_http answers once events are safe, and so needs tracked tuples."
                " Remove `topology.acker.executors: 0`"
            )
        self._keys = Keys(self.state, options.keep_keys_secs, options.max_keys, time.time())
        self._parser = BodyParser(context["stream->outputfields"]["default"], options.into)
        self._backlog = Backlog()
        self._unsaved: deque[list[Post]] = deque()  # for each turn
        self._warn_at = 0.0
        allow_open_files()
        try:
            listener, url = listen(options.host, options.port)
        except ListenError as error:
            self.abort_run(str(error))
        frame_bytes = setting(conf, "max_frame_bytes")
        self._server = Server(options, frame_bytes, self._parser, self._backlog, self.wake)
        self._server.start(listener)
        self.log(f"taking events at {url}")

    def activate(self) -> None:
        self._backlog.activate()

    def deactivate(self) -> None:
        self._server.answer(self._backlog.deactivate())

    def next_columns(self, count: int) -> None:
        self._keys.expire(now := time.time())
        if not (posts := self._backlog.take(count)):
            return
        for post in posts:
            if post.key_record:
                self._take_key(post, post.key_record, now)
        self._keys.write(now)
        new = [post.columns for post in posts if not (post.is_repeat or post.refusal)]
        columns = [list(chain.from_iterable(parts)) for parts in zip(*new)]
        if columns and columns[0]:
            self.emit_columns(columns)
        else:
            self.wake()  # The worker would take the spout for idle, though more posts may wait.
        for post in posts:
            post.columns = []
        # Steps are saved in order. So a repeat is answered no sooner than its first, even if an
        # earlier process emitted that.
        self._unsaved.append(posts)
        self.when_saved(self._answer_oldest)
        self._warn_of_keys(self._parser.take_unseen_keys())

    def measure_lag(self) -> dict[str, int]:
        return {"records": self._backlog.count_events()}

    def cleanup(self) -> None:
        self.deactivate()
        while self._unsaved:
            for post in self._unsaved[0]:
                post.refusal = post.refusal or RefusalError(504, _UNSURE)
            self._answer_oldest()
        self._server.stop()
        self._warn_of_keys(self._parser.take_unseen_keys(least_events=1))

    def _answer_oldest(self) -> None:
        if self._unsaved:  # `cleanup` has not answered them all
            self._server.answer(self._unsaved.popleft())

    def _take_key(self, post: Post, record: bytes, now: float) -> None:
        verdict = self._keys.take(record)
        if verdict is Verdict.REPEAT:
            post.is_repeat = True
        elif verdict is Verdict.OTHER_BODY:
            post.refusal = RefusalError(422, _OTHER_BODY)
        elif verdict is Verdict.NO_ROOM:
            post.refusal = self._no_room(now)

    def _no_room(self, now: float) -> RefusalError:
        reason = f"{self._keys.count:,} idempotency keys are kept already (max_keys)"
        if now >= self._warn_at:
            self._warn_at = now + _SECS_BETWEEN_WARNINGS
            self.logger.warning(
                f"{reason}, so requests with new keys get 429. Raise `max_keys`, lower"
                " `keep_keys_secs`, or send more events in each request"
            )
        wait = min(max(math.ceil(self._keys.secs_to_expiry(now)), 1), _LONGEST_RETRY_AFTER)
        return RefusalError(429, f"{reason}, so nothing was taken", wait)

    def _warn_of_keys(self, unseen: list[str]) -> None:
        for key in unseen:
            self.logger.warning(
                f"no event so far has had the key {key!r}, so that field is all null"
            )


if __name__ == "__main__":
    ReadHttp().run()
