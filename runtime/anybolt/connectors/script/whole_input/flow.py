"""Follows a script's input through its pipelines, to the commands that read it.

`sort` needs all of the input only if the input reaches it: not in `sort words.txt`, and not in the
body of `while read`, which has one line at a time.
"""

import re
from collections.abc import Iterator, Sequence
from os.path import basename, isfile
from pathlib import Path

from anybolt.connectors.script.pipelines import Outline, ShellStage, program_index, unquote
from anybolt.connectors.script.whole_input.arguments import Arguments
from anybolt.connectors.script.whole_input.programs import Reading, reading_of

_SHELL = re.compile(r"(ba|da|a|k|z)?sh")
_SUBSTITUTION = re.compile(r"[^'$`]*(\$\((?!\()|`)(?P<command>.*)[)`][^)`]*", re.DOTALL)
_COUNTER = re.compile(
    r"\b(\w+)=(?:\$\(\(|(?:\$\(|`)expr)\s*(?:\$?\w+\s*\+\s*\$?\1\b|\$?\1\s*\+)"
    r"|(?:\(\(|\blet )\s*(?:(\w+)\s*\+[+=]|\+\+(\w+))"
)
_UNSEEN = ("&2", "/dev/stderr", "/dev/null")  # no tuple comes of what is written there
_LONGEST_CODE = 1 << 16
_DEEPEST = 4  # scripts and functions that call one another


def beyond_the_line(script: str | Sequence[str], directory: Path | None) -> str | None:
    """A clause that says how it depends on more than one line, if it is known to.

    Files of code that it names are looked for in `directory`.
    """
    flow = _Flow(directory, _DEEPEST)
    reading = flow.of_source(script) if isinstance(script, str) else flow.of_command(script)
    return reading.beyond_the_line if reading and reading.at_all else None


def file_in_place_of_input(script: str | Sequence[str], directory: Path) -> str | None:
    """As in `grep x app.log | cut -f1`, copied from a terminal with the file's name left in."""
    words = list(script)
    if isinstance(script, str):
        stages = Outline(script).stages
        if not stages or not all(stage.feeds_another for stage in stages[:-1]):
            return None
        words = _words(stages[0])
    if not words[1:] or not isfile(directory / words[-1]):
        return None
    reading = reading_of(words, lambda name: "")
    return words[-1] if reading and not reading.at_all else None


class _Flow:
    def __init__(self, directory: Path | None, depth: int) -> None:
        self._directory = directory
        self._depth = depth
        self._source = ""
        self._stages: list[ShellStage] = []

    def of_source(self, source: str, is_output: bool = True) -> Reading:
        if not self._depth or len(source) > _LONGEST_CODE:
            return Reading(False)
        inner, outline = _Flow(self._directory, self._depth - 1), Outline(source)
        inner._source, inner._stages = source, outline.stages
        return inner._of_list(outline.whole, is_output)

    def of_command(self, words: Sequence[str]) -> Reading | None:
        if tuple(words[:2]) == ("command", "-v") or not (words := words[program_index(words) :]):
            return Reading(False)
        if _SHELL.fullmatch(basename(words[0])):
            arguments = Arguments(words, "o")
            code = "".join(arguments.operands[:1])
            return self.of_source(code if arguments.given("c") else self._read(code))
        if reading := reading_of(words, self._read):
            return reading
        first_line = self._read(words[0]).partition("\n")[0] if "/" in words[0] else ""
        if first_line.startswith("#!") and self._depth:
            command = [*first_line[2:].split(), *words]
            return _Flow(self._directory, self._depth - 1).of_command(command)
        return None

    def _of_list(self, outer: ShellStage, is_output: bool) -> Reading:
        """The pipelines directly inside `outer`, each of which may read what it reads."""
        pipelines, is_read, took_a_line = list(self._pipelines(outer)), False, False
        has_heading = False
        for first, *later in pipelines:
            reading = self._of_stage(first)
            if has_heading and reading and reading.at_all and not [first, *later][-1].output:
                return Reading(True, "it prints a heading before its input")
            has_heading |= is_output and not later and self._is_heading(first)
            if took_a_line and reading and reading.at_all:
                return Reading(True, "`read` treats the first line apart from the rest")
            took_a_line |= _words(first)[:1] == ["read"] and not first.has_own_input
            # Of the programs that are not known, only the last is taken to read the input.
            reading = reading or Reading(is_output and first is pipelines[-1][0])
            is_read |= reading.at_all
            stage = first
            while reading.at_all and not reading.beyond_the_line and later:
                reading = self._of_stage(stage := later.pop(0)) or Reading(True)
            if reading.at_all and reading.beyond_the_line and stage.output not in _UNSEEN:
                return reading
        return Reading(is_read)

    def _of_stage(self, stage: ShellStage) -> Reading | None:
        if stage.has_own_input or stage.defines:
            return Reading(False)
        if not stage.words:
            return self._of_loop(stage) if stage.is_loop else self._of_list(stage, is_output=False)
        for inside in filter(None, (_SUBSTITUTION.fullmatch(it.text) for it in stage.words)):
            if (reading := self.of_source(inside["command"], is_output=False)).at_all:
                return reading
        name = stage.words[0].text
        if function := next((it for it in self._stages if it.defines == name), None):
            body = self._source[function.start : function.stop].partition(")")[2]
            return self.of_source(body, is_output=False)
        return self.of_command([unquote(word.text) for word in stage.words])

    def _is_heading(self, stage: ShellStage) -> bool:
        """It prints a fixed text, whatever the commands before it did."""
        is_fixed = stage.words[1:] and not re.search("[$`]", self._text(stage))
        is_tested = self._source[: stage.start].rstrip().endswith(("&&", "||"))
        prints = _words(stage)[:1] in (["echo"], ["printf"]) and not stage.output
        return bool(prints and is_fixed and not is_tested)

    def _of_loop(self, loop: ShellStage) -> Reading:
        test, _, body = re.sub(r"\bdo\b", "\0", self._text(loop), count=1).partition("\0")
        if not re.match(r"while\b[^<]*\bread\b(?![^;\n]*(<|-u))", test):
            return Reading(False)
        for counter in _COUNTER.finditer(body):
            name = counter[1] or counter[2] or counter[3]
            is_reset = re.search(rf"\b{name}\s*=", _COUNTER.sub("", body))
            if not (is_reset or re.search(rf"\bread\b.* {name}\b", test)):
                return Reading(True, f"the loop carries `{name}` from line to line")
        return Reading(True)

    def _pipelines(self, outer: ShellStage) -> Iterator[list[ShellStage]]:
        pipeline, done_to = [], outer.start
        for stage in sorted(self._stages, key=lambda it: (it.start, -it.stop)):
            if stage is not outer and done_to <= stage.start < outer.stop:
                pipeline.append(stage)
                done_to = stage.stop
                if not stage.feeds_another:
                    yield pipeline
                    pipeline = []

    def _text(self, stage: ShellStage) -> str:
        return self._source[stage.start : stage.stop]

    def _read(self, name: str) -> str:
        try:
            if self._directory is None or not (path := self._directory / name).is_file():
                return ""
            with open(path, errors="replace") as file:
                return file.read(_LONGEST_CODE)
        except (OSError, ValueError):
            return ""


def _words(stage: ShellStage) -> list[str]:
    words = [unquote(word.text) for word in stage.words]
    return words[program_index(words) :]
