"""The keys of Storm's configuration that would change results: each is honoured or refused.

`Settings` has those that the runtime reads. Storm's other keys tune, place or watch a topology.
"""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from anybolt.topology.definition import ENVIRONMENT, MAX_TASK_PARALLELISM, SERIALIZER
from anybolt.topology.model import Component

_JSON_SERIALIZER = re.compile(r"(org\.apache|backtype)\.storm\.multilang\.JsonSerializer")
# Storm has none for msgpack. pyleus, streamparse and others each bring a class of their own.
_MSGPACK_SERIALIZER = re.compile(r"(?i)m(essage|sg)pack")
_TUPLE_SERIALIZER = re.compile(r"(org\.apache|backtype)\.storm\..*\.ListDelegateSerializer")
_REFUSED = {
    r"auto\.task\.hooks": "names Java classes, which anybolt cannot run. Remove it.",
    r"blobstore\.map": "needs Storm's blob store. Remove it, and put the files by the topology.",
    r"bolts\.(window|late|tuple|watermark|message)\..*": (
        "is for Java's windowed bolts, and makes no window here."
        " Remove it, and use the built-in `window` or a WindowBolt."
    ),
    r"state\.provider(\.config)?": (
        "is for Java's stateful bolts, and keeps no state here."
        " Remove it. In anybolt's own format, `state: DIR` keeps state."
    ),
}


def objection(key: str, value: Any) -> str | None:
    """Why the key cannot be honoured with this value, if so."""
    if value in (None, [], {}):
        return None
    if key == SERIALIZER:
        if _JSON_SERIALIZER.fullmatch(str(value)) or _MSGPACK_SERIALIZER.search(str(value)):
            return None
        return (
            f"anybolt cannot speak `{value}`, only JSON and MessagePack. Remove it for JSON, or"
            " name a class with MessagePack in its name."
        )
    if key == "topology.tuple.serializer" and not _TUPLE_SERIALIZER.fullmatch(str(value)):
        return "names a Java class, which anybolt cannot run. Remove it."
    found = (why for it, why in _REFUSED.items() if re.fullmatch(rf"topology\.{it}", key))
    return next(found, None)


def configured(component: Component, shared: Mapping[str, Any]) -> Component:
    """Storm takes a component's tasks, environment and wire format from its configuration."""
    config = {**shared, **component.config}
    tasks = min(component.tasks, config.get(MAX_TASK_PARALLELISM) or component.tasks)
    dialect = component.dialect
    if not (dialect or component.use) and _MSGPACK_SERIALIZER.search(config.get(SERIALIZER) or ""):
        dialect = "msgpack"
    return replace(
        component,
        tasks=tasks,
        parallelism=min(component.parallelism, tasks),
        env=(config.get(ENVIRONMENT) or {}) | component.env,
        dialect=dialect,
    )
