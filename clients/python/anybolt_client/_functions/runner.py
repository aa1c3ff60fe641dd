"""What all function bolts do: set up, bind parameters, and commit the calls that succeeded."""

import inspect
import reprlib
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

from anybolt_bridge.functions import SETTINGS_KEY, ParameterError
from anybolt_client._bolt_runner import BoltRunner
from anybolt_client._emits import Emit, Lineage, Route
from anybolt_client._functions.arguments import Binding
from anybolt_client._functions.cells import Cells
from anybolt_client._functions.results import Shape
from anybolt_client._functions.settings import Settings
from anybolt_client._runner import Task
from anybolt_client._session import Session
from anybolt_client._spans import Spans
from anybolt_client._wire import Event
from anybolt_client.errors import NeverRetry, abort_run
from anybolt_client.tuples import Batch, TupleSource, span_of

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 500
_short.maxdict = _short.maxlist = 30


class Program(NamedTuple):
    name: str
    function: Callable[..., Any]
    setup: Callable[..., Any] | None
    settings: Settings


def _refuse(reason: str) -> None:
    raise NeverRetry(reason)


class FunctionRunner(BoltRunner):
    """A subclass makes the calls, in `_process`."""

    shape: Shape

    def __init__(self, component: Any, session: Session, program: Program) -> None:
        super().__init__(component, session, by_columns=True, holds=False)
        self.program = program
        self.cells = {task: Cells(task.journal) for task in self.tasks.values()}
        self.bindings: dict[tuple[str, str], Binding] = {}
        self._resources = ExitStack()

    def on_start(self, event: Event) -> None:
        super().on_start(event)
        _, _, setup, settings = self.program
        options = settings.options
        # Mistakes are found before anything is opened.
        self._bind({**options, **dict.fromkeys(filter(None, [settings.setup]))})
        unused = set(options).difference(*(it.named for it in self.bindings.values()))
        if setup and settings.setup:
            try:
                binding = Binding(setup, list(options), {})  # Options are its fields.
            except ParameterError as error:
                abort_run(f"in `{settings.setup}`, {error}")
            self._refuse_options(unused - binding.named)
            arguments = next(binding.arguments(lambda name: [options[name]], 1))
            self._bind({**options, settings.setup: self.set_up(partial(binding.call, *arguments))})
        else:
            self._refuse_options(unused)
        has_state = any(binding.key_fields for binding in self.bindings.values())
        self.shape = Shape(self.streams, self.wire, has_state)

    def on_cleanup(self, event: Event) -> None:
        super().on_cleanup(event)
        self.close_resources()

    def close_resources(self) -> None:
        self._resources.close()

    def set_up(self, call: Callable[[], Any]) -> Any:
        """A generator gives what it yields, and goes on at the end."""
        made = call()
        if inspect.isgenerator(made):
            return self._resources.enter_context(contextmanager(lambda: made)())
        assert self.program.setup
        is_decorated = inspect.isgeneratorfunction(inspect.unwrap(self.program.setup))
        return self._resources.enter_context(made) if is_decorated else made

    def _refuse_options(self, unused: set[str]) -> None:
        if unused:
            abort_run(f"no parameter of `{self.program.name}` takes the option `{min(unused)}`.")

    def _bind(self, given: dict[str, Any]) -> None:
        name, function, _, settings = self.program
        context = self.session.context
        for source, streams in (context.get("source->stream->grouping") or {}).items():
            for stream in (it for it in streams if not it.startswith("__")):
                fields = context["source->stream->fields"][source][stream]
                key_fields = settings.keys.get(source, {}).get(stream, ())
                try:
                    binding = Binding(function, fields, given, key_fields)
                except ParameterError as error:
                    reason = f"in `{name}`, for tuples from `{source}`, {error}"
                    if SETTINGS_KEY in self.session.conf:
                        abort_run(reason)
                    # Another host would only start the process again.
                    binding = Binding(partial(_refuse, reason), fields, {})
                if binding.key_fields and settings.stateless and not self.session.has_state:
                    abort_run(
                        f"`{name}` has state that a restart would lose, but is `stateless`. Add "
                        "`state: DIRECTORY` at the top level, or `stateless: false` to this bolt."
                    )
                self.bindings[source, stream] = binding
                self.wire.read_only(source, stream, list(map(fields.index, binding.fields)))

    def _new_source(self, component: str, stream: str, task: int, width: int) -> TupleSource:
        return TupleSource(component, stream, task, self.bindings[component, stream].fields)

    def fail(self, task: Task, batch: Batch, at: int, error: Exception) -> None:
        arrival, start, _ = span_of(batch)

        def describe_input() -> str:
            pairs = zip(batch.fields, batch.columns)
            values = ", ".join(f"{name}={_short.repr(column[at])}" for name, column in pairs)
            return f"in {self.program.name}({values}), for a tuple from {batch.component!r}"

        self.calls.fail_alone(task, (arrival, start + at, start + at + 1), error, describe_input)

    def commit(
        self,
        task: Task,
        inputs: Spans,
        store: Callable[[], None],
        values: list[Any],
        lineage: Lineage,
    ) -> None:
        """Ack inputs, with their changes and their rows' values, which `Shape` has checked."""

        def call() -> None:
            store()
            if values:
                route = Route(task.id, "default", self.shape.fields, anchored=True)
                emit = Emit(route, count=len(values) // len(route.fields))
                emit.cells, emit.lineage = values, lineage
                self.calls.emit(route.stream, emit)

        self.calls.call_on(task, call, inputs)
