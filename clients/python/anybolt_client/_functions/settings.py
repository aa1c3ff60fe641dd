"""What the topology says about a function. Storm says nothing, so each has a default."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from anybolt_bridge.functions import SETTINGS_KEY


class Settings(NamedTuple):
    options: Mapping[str, Any] = {}
    keys: Mapping[str, Mapping[str, Sequence[str]]] = {}  # by source and stream
    setup: str | None = None
    concurrency: int | None = None
    timeout: float | None = None
    ordered: bool = True
    stateless: bool = False


def settings_in(conf: Mapping[str, Any]) -> Settings:
    given = conf.get(SETTINGS_KEY) or {}
    return Settings(**{name: given[name] for name in Settings._fields if name in given})
