"""What a bolt's call has emitted, acked and failed so far. No I/O."""

from anybolt_client._emits import Emit, Route, Staged
from anybolt_client._outbox import Outbox
from anybolt_client._spans import SENT, Span, Spans, size_of


class Staging:
    """A loose emit is one that a retry of its call's input must not repeat, yet has no anchor.

    Where steps are marked, that is any emit without anchors. Elsewhere it is only a tracked one.
    """

    def __init__(self, outbox: Outbox) -> None:
        self.emits: list[Staged] = []
        self.acked: list[Span] = []
        self.failed: list[Span] = []
        self.sent_anchors: list[Span] = []  # Those of the emits that left before the call ended.
        self._fails: list[tuple[Spans, object, str, bool | None]] = []
        self._outbox = outbox
        self.clear()

    def clear(self) -> None:
        self.acked.clear()
        self.failed.clear()
        self.sent_anchors.clear()
        self.is_undone = self.will_be_retried = False
        self.has_loose = self.sent_loose = False
        self._failures = 0
        self._last_anchors: Spans = ()

    def emit(self, item: Staged) -> None:
        self.emits.append(item)
        self.has_loose = self.has_loose or self._is_loose(item)

    def note_sent(self, item: Staged) -> None:
        """It leaves while its call may yet be undone."""
        if self._is_loose(item):
            self.has_loose = self.sent_loose = True
        if _route(item).anchored:
            for cause in _causes(item):
                if cause is not self._last_anchors:  # A long list often serves many emits.
                    self.sent_anchors += cause
                    self._last_anchors = cause

    def _is_loose(self, item: Staged) -> bool:
        route = _route(item)
        if not self._outbox.step.is_marked:
            return route.tracked
        return not route.anchored or any(map(_was_settled, _causes(item)))

    def fail(self, spans: Spans, why: object, kind: str, alone: bool | None = None) -> None:
        if spans:
            self._failures += size_of(spans)
            self._add_fail(spans, why, kind, alone)

    def fail_bystanders(self, spans: Spans, why: object) -> None:
        """These are not at fault, so they do not keep another from having failed alone."""
        if spans:
            self._add_fail(spans, why, "retry", False)

    def _add_fail(self, spans: Spans, why: object, kind: str, alone: bool | None) -> None:
        self._fails.append((spans, why, kind, alone))
        self.failed += spans
        self.will_be_retried |= kind != "never"

    def causes(self) -> list[Span]:
        """The inputs behind the emits, sent or not."""
        causes = {id(cause): cause for item in self.emits for cause in _causes(item)}
        return [span for cause in causes.values() for span in cause] + self.sent_anchors

    def drop_loose(self) -> None:
        self.emits = [item for item in self.emits if not self._is_loose(item)]

    def commit_early(self, keep_loose: bool) -> None:
        """Commit during the call. With `keep_loose`, the emits from the first loose one on stay."""
        count = 0
        for item in self.emits:
            if keep_loose and self._is_loose(item):
                break
            self.note_sent(item)
            count += 1
        self.commit(count)

    def commit(self, count: int | None = None) -> None:
        """Move the fails to the outbox, and the emits, or only the first `count` of them."""
        for item in self.emits[:count]:
            self._outbox.add(item)
        del self.emits[:count]
        for spans, reason, kind, alone in self._fails:
            self._outbox.fail(spans, reason, kind, self._failures == 1 if alone is None else alone)
        self._fails.clear()


def _route(item: Staged) -> Route:
    return item[0] if isinstance(item, tuple) else item.route


def _was_settled(cause: Spans) -> bool:
    return not cause or cause[0][0].status[cause[0][1]] == SENT


def _causes(item: Staged) -> list[Spans]:
    if not isinstance(item, Emit):
        return [item[1][1]]
    return [(item.lineage.span,)] if item.lineage else item.causes
