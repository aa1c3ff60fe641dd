"""What the script spout and the script bolt share: making a Script from the handshake."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from anybolt.connectors.handshake import options_in, setting
from anybolt.connectors.script.errors import UnusableScriptError
from anybolt.connectors.script.interruptions import block_term, start_counting
from anybolt.connectors.script.script import Script
from anybolt.connectors.script.spec import ScriptOptions, find_mistakes, partial_input_problem
from anybolt_client import Component


class ScriptComponent(Component):
    def __init__(self, options: ScriptOptions | None = None, fields: Sequence[str] = ()) -> None:
        """`anybolt wrap` gives these. Under `script:` they come in the handshake."""
        self._given_options = options
        self._expected_fields = list(fields)

    def run(self) -> NoReturn:
        if not self._given_options:  # Any host may run `anybolt wrap`, and end it with TERM.
            block_term()
        super().run()

    @contextmanager
    def ending_run_if_unusable(self) -> Iterator[None]:
        try:
            yield
        except UnusableScriptError as error:
            self.abort_run(str(error))

    def make_script(self, is_spout: bool) -> Script:
        options = self._given_options or options_in(self.storm_conf, ScriptOptions)
        fields = list(self.context.get("stream->outputfields", {}).get("default", ()))
        inputs = {
            (source, stream): names
            for source, streams in self.context.get("source->stream->fields", {}).items()
            for stream, names in streams.items()
            if not stream.startswith("__")
        }
        mistakes = [message for _, message in find_mistakes(options, is_spout, fields, inputs)]
        if problem := partial_input_problem(options, Path()):
            mistakes.append(problem)
        if self._expected_fields not in ([], fields):
            mistakes.append(f"--field gives {self._expected_fields}, but the host has {fields}")
        if undeclared := [name for name in options.keep if name not in fields]:
            mistakes.append(f"the kept fields {undeclared} are not among its fields, {fields}")
        if is_spout and not fields:
            mistakes.append("a spout needs at least one field on its default stream")
        if mistakes:
            raise UnusableScriptError("\n".join(mistakes))
        start_counting()
        max_line_bytes = setting(self.storm_conf, "max_frame_bytes")
        return Script(options, fields, inputs.values(), self.log, max_line_bytes)
