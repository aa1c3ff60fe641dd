"""The run's log: one stream for the runtime and every component, readable or JSON."""

import re
import sys
from collections.abc import MutableMapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from anybolt.core.effects import Level

if TYPE_CHECKING:
    from structlog.typing import BindableLogger

LogFormat = Literal["text", "json"]

_LEVELS: tuple[Level, ...] = ("debug", "info", "warning", "error")
_QUIET_SECS = 5.0
_DIFFERENT_TEXTS = 20  # on one topic, in that time
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Components' text must not drive the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def readable(_: object, level: str, line: MutableMapping[str, Any]) -> str:
    who = f"{printable(line['component'])}[{line['task']}]" if "component" in line else "anybolt"
    text = printable(line["event"]).replace("\n", "\n    ")
    return f"{line['timestamp']} {level:<7} {who}: {text}"


@dataclass(slots=True)
class _Topic:
    since: float
    texts: set[str] = field(default_factory=set)
    suppressed: int = 0


class _StandardError:
    """Looks the stream up each time, since a progress display replaces it."""

    def msg(self, line: str) -> None:
        try:
            sys.stderr.write(line + "\n")
            sys.stderr.flush()
        except OSError:  # a closed terminal must not stop the work
            pass

    debug = info = warning = error = msg


class Log:
    def __init__(self, log_format: LogFormat = "text", level: Level = "info") -> None:
        self.format = log_format
        self._shown = _LEVELS[_LEVELS.index(level) :]
        self._topics: dict[tuple[object, str], _Topic] = {}
        self._logger: BindableLogger | None = None

    def write(self, level: Level, text: str, **tags: object) -> None:
        if level in self._shown:
            self._logger = self._logger or self._make_logger()
            getattr(self._logger, level)(text, **tags)

    def write_seldom(self, topic: str, now: float, level: Level, text: str, **tags: object) -> None:
        """Leave out repeats, and floods, on one component's topic."""
        key = (tags.get("component"), topic)
        recent = self._topics.get(key)
        suppressed = 0
        if recent is None or now - recent.since > _QUIET_SECS:
            suppressed = recent.suppressed if recent else 0
            recent = self._topics[key] = _Topic(now)
        if text in recent.texts or len(recent.texts) >= _DIFFERENT_TEXTS:
            recent.suppressed += 1
            return
        recent.texts.add(text)
        more = f" ({suppressed:,} more like this were not shown)" if suppressed else ""
        self.write(level, text + more, **tags)

    def _make_logger(self) -> "BindableLogger":
        import structlog  # many runs log nothing, and start sooner without it
        from structlog.processors import JSONRenderer, TimeStamper, add_log_level

        steps: list[Any] = [TimeStamper("%H:%M:%S", utc=False), readable]
        if self.format == "json":
            steps = [add_log_level, TimeStamper("iso"), JSONRenderer()]
        logger: BindableLogger = structlog.wrap_logger(
            _StandardError(), steps, structlog.BoundLogger, dict
        ).bind()
        return logger
