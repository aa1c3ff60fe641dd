"""What a bolt's call has emitted, acked and failed so far. No I/O."""

from anybolt_client._emits import Emit, Staged
from anybolt_client._outbox import Outbox
from anybolt_client._spans import SENT, Span, Spans, size_of


class Staging:
    """A root is a tracked emit. The host keeps it even if the call's input fails."""

    def __init__(self, outbox: Outbox) -> None:
        self.emits: list[Staged] = []
        self.acked: list[Span] = []
        self.failed: list[Span] = []
        self._fails: list[tuple[Spans, object, str, bool | None]] = []
        self._outbox = outbox
        self.clear()

    def clear(self) -> None:
        self.acked.clear()
        self.failed.clear()
        self.is_undone = self.will_be_retried = False
        self.has_unanchored = self.has_roots = self.sent_roots = False
        self._failures = 0

    def emit(self, item: Staged) -> None:
        self.emits.append(item)
        route = item[0] if isinstance(item, tuple) else item.route
        if not route.anchored:
            self.has_unanchored = True
            self.has_roots |= route.tracked
        elif self._outbox.step.is_marked and any(map(_was_settled, _causes(item))):
            self.has_unanchored = True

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
        """The inputs behind the emits."""
        causes = {id(cause): cause for item in self.emits for cause in _causes(item)}
        return [span for cause in causes.values() for span in cause]

    def drop_roots(self) -> None:
        self.emits = [item for item in self.emits if not _is_root(item)]

    def commit(self, keep_roots: bool = False) -> None:
        """Move it all to the outbox. With `keep_roots`, the emits from the first root on stay."""
        count = len(self.emits)
        if self.has_roots:
            first_root = next((at for at, item in enumerate(self.emits) if _is_root(item)), count)
            count = first_root if keep_roots else count
            self.sent_roots |= count > first_root
        for item in self.emits[:count]:
            self._outbox.add(item)
        del self.emits[:count]
        for spans, reason, kind, alone in self._fails:
            self._outbox.fail(spans, reason, kind, self._failures == 1 if alone is None else alone)
        self._fails.clear()


def _is_root(item: Staged) -> bool:
    return (item[0] if isinstance(item, tuple) else item.route).tracked


def _was_settled(cause: Spans) -> bool:
    return not cause or cause[0][0].status[cause[0][1]] == SENT


def _causes(item: Staged) -> list[Spans]:
    if not isinstance(item, Emit):
        return [item[1][1]]
    return [(item.lineage.span,)] if item.lineage else item.causes
