"""How a connector describes itself: a built-in in its `spec.py`, or one in another package."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from msgspec import Struct, convert

from anybolt.topology.model import Component, Input, Role

OPTIONS_KEY = "anybolt.options"  # where a connector finds its options in the handshake's `conf`
RELOADED_KEY = "anybolt.reloaded"  # true there if the run has been reloaded
DEFAULT_RETRIES = 10

Streams = dict[str, tuple[str, ...]]
Mistakes = Iterable[tuple[str, str]]  # each is the key at fault, and a message with the likely fix


@dataclass(frozen=True)
class Surroundings:
    """What a connector's options are checked against."""

    component: Component  # its `streams` are those that the user wrote, if any
    input_fields: Mapping[tuple[str, str], tuple[str, ...]]  # by (source, stream)
    directory: str  # the component's working directory, absolute
    has_state: bool
    # Every component whose tuples can reach this one, with its working directory.
    upstream: Sequence[tuple[Component, str]] = ()


@dataclass(frozen=True)
class Rescaling:
    """What a connector is given, to share its state among the tasks that it has now."""

    component: Component
    input_fields: Sequence[tuple[str, ...]]  # for each of its inputs
    frame_bytes: int
    # It takes an input, a number of rows, and a function that gives a field's column. It returns
    # each task that the input's grouping picks, with its rows as an index for numpy.
    route: Callable[[Input, int, Callable[[str], list[Any]]], Sequence[tuple[int, Any]]]


class RescaleError(Exception):
    """A connector cannot share out what is stored. The message says why, and what to do."""


def _declared_streams(options: Any, around: Surroundings) -> Streams:
    return around.component.streams


@dataclass(frozen=True, kw_only=True)
class Connector:
    """Where a function takes `Any`, that is an instance of `options`."""

    modules: Mapping[Role, str]  # for each role that it can have, what `python -m` runs
    options: type[Struct]
    streams: Callable[[Any, Surroundings], Streams] = _declared_streams
    # An option with a name such as `password` or `token` is always a secret. This is a pattern for
    # more keys, at any depth. A variable that only such connectors' options read is a secret too.
    secret_options: str | None = None

    # Validation. `check` is skipped if an option has the wrong type, or an input is itself wrong.
    check: Callable[[Any, Surroundings], Mistakes] = lambda options, around: ()
    check_needs_inputs: bool = True
    # These two run even if the options are invalid, so they are given the raw component.
    check_programs: Callable[[Component, str, str], Mistakes] = lambda component, cwd, path: ()
    # Called for each coordinated bolt downstream. `retried`: the worker retries its requests.
    check_requests: Callable[[Component, str, bool], Mistakes] = lambda component, bolt, retried: ()

    # A new process loses nothing that the last one held, and a spout does not start over.
    stateless: Callable[[Any], bool] = lambda options: False
    needs_state_to_restart: bool = False  # without `state:` it works in memory
    anchors: Callable[[Any], bool] = lambda options: True  # its emits, to their inputs
    uses_numpy: bool = False
    # Whether it reads the run's standard input or writes its standard output. The process then
    # finds their descriptors in ANYBOLT_STDIN_FD and ANYBOLT_STDOUT_FD.
    uses_stdio: Callable[[Any], bool] = lambda options: False
    # Why a new process could not take over from a lost one, if so. Losing it then ends the run.
    irreplaceable: Callable[[Any, str], str | None] = lambda options, directory: None
    # Why it lies outside the promise of exactly once, if so. A run with `state:` logs this.
    inexact: Callable[[Any], str | None] = lambda options: None

    # As a spout.
    max_retries: int | None = DEFAULT_RETRIES  # a topology may change it; None forbids retries
    finite: Callable[[Any], bool] = lambda options: False  # if so, a long outage ends the run

    # As a bolt.
    is_sink: bool = False
    answers_to: str | None = None  # the built-in spout that its tuples go back to
    # If its `tasks` may change between runs, "module:function". That takes the options, a dict of
    # each old task's state, and a `Rescaling`. It returns a dict for each new task. No key expires.
    rescaler: str | None = None
    # For the input with this index, the fields by which a rebalance groups it to get several tasks.
    key_fields: Callable[[Any, int], Sequence[str]] = lambda options, index: ()

    # On a cluster, where components run in a copy of the topology's folder.
    pinned: bool = False  # to the head node, since it has files to keep or an address
    # The files that it reads by a relative path, which have to be in the copy.
    input_files: Callable[[Any, str], Iterable[str]] = lambda options, directory: ()
    # Paths that must be absolute, each with a message for when it is not. `{copy}` is filled in.
    absolute_paths: Callable[[Any], Mapping[str, str]] = lambda options: {}

    # In Flux. With no command it cannot be exported.
    storm_command: Callable[[Any, Streams], list[str]] | None = None
    storm_differences: Mapping[Role, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.modules or not set(self.modules) <= {"spout", "bolt"}:
            raise TypeError('`modules` must map "spout" or "bolt" to the name of a module')
        if not (isinstance(self.options, type) and issubclass(self.options, Struct)):
            raise TypeError("`options` must be a subclass of msgspec.Struct")
        for it in fields(self):
            if callable(it.default) and not callable(given := getattr(self, it.name)):
                raise TypeError(f"`{it.name}` must be a function, not {given!r}")

    def parse(self, component: Component) -> Any:
        """The component's options as a Struct. This cannot fail once the topology is valid."""
        return convert(component.options, self.options)
