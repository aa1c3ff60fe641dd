"""Counts distinct followers. Each follower goes to one task, so the tasks' counts add up."""

from collections import defaultdict
from typing import Any

from anybolt_client import Bolt, Tuple


class Distinct(Bolt):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.seen: dict[str, set[str]] = defaultdict(set)

    def process(self, tup: Tuple) -> None:
        self.seen[tup["request"]].add(tup["follower"])

    def finish_request(self, request: str) -> None:
        self.emit([request, len(self.seen.pop(request, ()))])

    def abort_request(self, request: str) -> None:
        self.seen.pop(request, None)


Distinct().run()
