"""What validation and the worker need to know about a built-in component without running it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from anybolt.topology.model import Component, Role

OPTIONS_KEY = "anybolt.options"  # where a built-in finds its options in the handshake's `conf`

Streams = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Surroundings:
    """What a built-in's options are checked against."""

    component: Component  # its `streams` are those that the user wrote, if any
    input_fields: Mapping[tuple[str, str], tuple[str, ...]]  # by (source, stream)
    directory: str  # the component's working directory, absolute
    has_state: bool
    # Every component whose tuples can reach this one, with its working directory.
    upstream: Sequence[tuple[Component, str]] = ()


@dataclass(frozen=True)
class Builtin:
    module: str  # run with `python -m`
    roles: tuple[Role, ...]
    options: type[Struct]
    # The streams that it emits, given its options.
    streams: Callable[[Any, Surroundings], Streams] = lambda options, around: {}
    # Mistakes in the options, as (option or component key, message with the likely fix).
    check: Callable[[Any, Surroundings], Iterable[tuple[str, str]]] = lambda options, around: ()
    stateless: Callable[[Any], bool] = lambda options: True
    max_retries: int | None = 10  # as a spout, unless the topology says otherwise
    # Whether it reads the run's standard input or writes its standard output. The process then
    # finds their descriptors in ANYBOLT_STDIN_FD and ANYBOLT_STDOUT_FD.
    uses_stdio: Callable[[Any], bool] = lambda options: False
    # Why a new process could not take over from a lost one, if so. Losing it then ends the run.
    irreplaceable: Callable[[Any, str], str | None] = lambda options, directory: None
    # Whether, as a spout, it comes to an end. Only then does a long outage end the run.
    finite: Callable[[Any], bool] = lambda options: False
    has_secrets: bool = False
