"""What a test asserts on."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any


class Row(list[Any]):
    """A tuple. It equals the plain list of its values."""

    def __init__(
        self, values: Iterable[Any], component: str, stream: str, fields: tuple[str, ...]
    ) -> None:
        super().__init__(values)
        self.component = component
        self.stream = stream
        self.fields = fields
        self.tracked = False  # it is anchored, or was emitted with an id
        self.targets: list[tuple[str, int]] = []  # each bolt that it went to, with the task
        self.dropped = False  # its step was dropped, so it went nowhere
        self.reason: str | None = None  # these two are set if it failed
        self.kind: str | None = None

    def as_dict(self) -> dict[str, Any]:
        return dict(zip(self.fields, self))


@dataclass
class Step:
    """All that happened during one call of a harness, in order."""

    emitted: list[Row] = field(default_factory=list)  # by every component under test
    acked: list[Row] = field(default_factory=list)  # tuples that the test fed, now or earlier
    failed: list[Row] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)

    def on(self, stream: str) -> list[Row]:
        return [row for row in self.emitted if row.stream == stream]

    def by(self, component: str) -> list[Row]:
        return [row for row in self.emitted if row.component == component]

    def to(self, bolt: str) -> list[Row]:
        """What was sent to a bolt, such as a stand-in sink: once for each task that got it."""
        return [row for row in self.emitted for name, _ in row.targets if name == bolt]
