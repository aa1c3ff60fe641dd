"""What is under test: a command, and what it claims to support."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from anybolt_spec.errors import UsageError

Dialect = Literal["json", "msgpack", "batch"]
Transport = Literal["stdio", "zmq"]
Feature = Literal[
    "big-integers",
    "bytes",
    "columns",
    "coordination",
    "exact-sinks",
    "expiry",
    "extension-types",
    "map-keys",
    "metrics",
    "nan",
    "offer",
    "origins",
    "outages",
    "positions",
    "saved",
    "spout-state",
    "state",
    "state-keys",
    "steps",
    "surrogates",
    "task-ids",
    "unencodable",
    "wake",
    "windows",
]
_FOUNDATIONS = {
    "state": "offer",
    "spout-state": "offer",
    "expiry": "state",
    "state-keys": "state",
    "steps": "state",
    "columns": "steps",
    "positions": "offer",
    "saved": "positions",
    "exact-sinks": "offer",
    "outages": "offer",
    "windows": "steps",
    "origins": "positions",
}
_Some = msgspec.Meta(min_length=1)


class Manifest(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    name: str = "client"
    roles: Annotated[tuple[Literal["bolt", "spout"], ...], _Some] = ("bolt", "spout")
    dialects: Annotated[tuple[Dialect, ...], _Some] = ("json",)
    transports: Annotated[tuple[Transport, ...], _Some] = ("stdio",)
    features: tuple[Feature, ...] = ()


def make_manifest(settings: Mapping[str, Any], origin: str) -> Manifest:
    try:
        manifest = msgspec.convert(settings, Manifest)
    except msgspec.ValidationError as error:
        raise UsageError(f"{origin}: {error}") from None
    for feature, foundation in _FOUNDATIONS.items():
        if feature in manifest.features and foundation not in manifest.features:
            raise UsageError(f"{origin}: the feature `{feature}` needs `{foundation}` too")
    return manifest


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"cannot read {path} as UTF-8 text: {error}") from None


def read_manifest(path: Path) -> Manifest:
    try:
        return make_manifest(tomllib.loads(read_text(path)), str(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not TOML: {error}") from None


@dataclass(frozen=True, slots=True)
class Component:
    """What is known of an existing spout or bolt, which has no test program."""

    sample: list[Any] = field(default_factory=list)
    fields: list[str] = field(default_factory=list)
    source: str = "source"
    stream: str = "default"
    outputs: dict[str, list[str]] | None = None
    conf: dict[str, Any] = field(default_factory=dict)
    needs_everything: bool = False
    name: str = "subject"


@dataclass(frozen=True, slots=True)
class Variant:
    dialect: str
    transport: str


@dataclass(frozen=True, slots=True)
class Subject:
    """With no `component`, the command is a test program as TEST_PROGRAM.md describes."""

    command: Sequence[str]
    manifest: Manifest
    component: Component | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None

    def variants(self) -> Iterator[Variant]:
        for dialect in dict.fromkeys(self.manifest.dialects):
            for transport in dict.fromkeys(self.manifest.transports):
                yield Variant(dialect, transport)

    def traits(self, variant: Variant) -> frozenset[str]:
        """The words that a case's `needs` are drawn from."""
        traits = {*self.manifest.roles, *self.manifest.features, variant.dialect, variant.transport}
        traits |= {"offer"} if variant.dialect == "batch" else {"classic"}
        if variant.dialect != "json":
            traits.add("binary")
        if self.component is None:
            traits |= {"program", "text-input"}
        elif any(isinstance(value, str) for value in self.component.sample):
            traits.add("text-input")
        return frozenset(traits)
