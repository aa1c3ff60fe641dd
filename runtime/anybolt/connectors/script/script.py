"""A script with its options worked out: how to start it, write to it and read from it."""

from collections.abc import Callable, Collection, Sequence
from functools import cache

from anybolt.connectors.script.command import Command
from anybolt.connectors.script.lines import LineReader
from anybolt.connectors.script.process import ScriptProcess
from anybolt.connectors.script.spec import Format, ScriptOptions, fields_in, sent_fields
from anybolt_bridge.guardian import Guardian

DEFAULT_TIMEOUT_SECS = 60.0

_guardian = cache(Guardian)  # one serves all the tasks of this process


class Script:
    def __init__(
        self,
        options: ScriptOptions,
        fields: Sequence[str],
        inputs: Collection[Sequence[str]],
        log: Callable[[str], None],
        max_line_bytes: int,
    ) -> None:
        self.options = options
        self.fields = fields
        self.log = log
        self.timeout = options.timeout or DEFAULT_TIMEOUT_SECS
        self.max_line_bytes = max_line_bytes
        self.max_output_bytes = 2 * max_line_bytes  # of one bundle
        self.command = Command(options)
        self._guardian = _guardian()

        widest = max((len(sent_fields(options, names)) for names in inputs), default=0)
        self.reads_input = widest > 0
        self.has_placeholders = options.mode == "each" and any(
            fields_in(self.command.words, names) for names in inputs
        )
        self.input_format: Format = options.stdin or ("tsv" if widest > 1 else "text")

        self.kept = fields if options.mode == "filter" else options.keep
        printed = [name for name in fields if name not in self.kept]
        output_format = options.stdout or self.input_format
        if output_format == "text" and len(printed) > 1:
            output_format = "tsv"
        # Escapes are undone only if they were made, or a path such as C:\new would be altered.
        escaped = self.input_format == "tsv"
        self.reader = LineReader(printed, output_format, options.encoding, escaped)

    def start(self, words: Sequence[str] | None = None) -> ScriptProcess:
        return ScriptProcess(self.command, self._guardian, self.log, words)
