"""What the modes share, and those that start a process for each bundle: batch, filter and each."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from anybolt.connectors.script.bundles import Bundle
from anybolt.connectors.script.errors import ScriptFailedError
from anybolt.connectors.script.lines import Columns, as_clean_file, as_text, split_lines
from anybolt.connectors.script.matching import find_survivors
from anybolt.connectors.script.process import ScriptProcess
from anybolt.connectors.script.script import Script
from anybolt.connectors.script.spec import fields_in
from anybolt.connectors.system import ready
from anybolt_bridge.errors import BadValueError

_UNREAD = (
    "the script ended with some of its input unread. `mode: each` suits one that reads one line,"
    " and `mode: stream` one that means to stop early"
)


@dataclass(frozen=True)
class Printed:
    """What the script printed for a bundle."""

    columns: Columns  # of the fields that the script prints
    parents: Sequence[int] | None = None  # each row's input; None anchors all rows to all inputs
    refused: dict[int, str] = field(default_factory=dict)  # inputs whose output is unreadable


class Mode:
    anchors_to_bundle = False  # it cannot tell which input a line of output came from
    can_start_over = True  # a new process can take the place of the script's

    def __init__(self, script: Script) -> None:
        self.script = script

    def run(self, bundle: Bundle) -> Printed:
        """Return only if the bundle is done, since it is then acked. Or raise ScriptFailedError."""
        raise NotImplementedError

    def idle(self, wake: int) -> None:
        """Look after the script while there is no input, at most until `wake` is readable."""
        ready([wake], [], None)

    def finish(self) -> None:
        """The input has come to an orderly end."""

    def start_over(self) -> None:
        """Its processes cannot be trusted any more. The next bundle gets new ones."""
        self.close()

    def close(self) -> None:
        """End all processes."""


def run_to_end(script: Script, process: ScriptProcess, data: bytes) -> bytes:
    """Give a process all of its input, and return all of its output if it succeeds."""
    deadline = time.monotonic() + script.timeout
    output = bytearray()
    process.send(data)
    process.end_input()
    while not process.succeeded():
        if len(output) > script.max_output_bytes:
            raise too_much_output(script, process)
        if (left := deadline - time.monotonic()) < 0:
            raise process.timed_out(f"timed out after {script.timeout:g} s")
        output += process.read(left)
    return bytes(output)


def too_much_output(script: Script, process: ScriptProcess) -> ScriptFailedError:
    return process.error(f"the script printed over {script.max_output_bytes} bytes", retry=False)


def read_all(script: Script, output: bytes) -> Columns:
    columns, unreadable = script.reader.read(output)
    if unreadable:
        raise ScriptFailedError(next(iter(unreadable.values())), retry=False)
    return columns


class BatchMode(Mode):
    anchors_to_bundle = True

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._next = self._start_ahead()

    def run(self, bundle: Bundle) -> Printed:
        return Printed(read_all(self.script, self._output_for(bundle.data)))

    def close(self) -> None:
        if self._next:
            self._next.close()
        self._next = None

    def _start_ahead(self) -> ScriptProcess | None:
        return self.script.start() if self.script.options.start_ahead else None

    def _output_for(self, data: bytes) -> bytes:
        with self._next or self.script.start() as process:
            self._next = self._start_ahead()
            output = run_to_end(self.script, process, data)
            if data.find(b"\n") < len(data) - 1:  # for one line, the exit status is enough
                process.check_jq()
                if process.left_input_unread():
                    raise process.error(_UNREAD)
            return output


class FilterMode(BatchMode):
    anchors_to_bundle = False

    def run(self, bundle: Bundle) -> Printed:
        data = bundle.data
        return Printed([], find_survivors(split_lines(data), split_lines(self._output_for(data))))


class EachMode(Mode):
    """Its bundles hold one tuple."""

    def run(self, bundle: Bundle) -> Printed:
        script = self.script
        with script.start(self._arguments(bundle)) as process:
            output = run_to_end(script, process, bundle.data)
        if not script.reads_input:
            output = as_clean_file(output, script.reader.format)
        columns = read_all(script, output)
        return Printed(columns, [0] * len(columns[0]) if columns else [])

    def _arguments(self, bundle: Bundle) -> list[str]:
        (batch,), command = bundle.batches, self.script.command
        try:
            names = fields_in(command.words, batch.fields)
            return command.fill({name: as_text(batch.column(name)[0]) for name in names})
        except (BadValueError, UnicodeError) as error:
            raise ScriptFailedError(str(error), retry=False) from None
