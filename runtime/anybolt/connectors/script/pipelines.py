"""Finds the stages of the pipelines in a piece of POSIX shell. No I/O.

A shell reports only a pipeline's last status, and `pipefail`, where it exists, cannot tell grep's
"no match" from a crash. Knowing where each stage starts and stops lets it report its own.
The text is taken to be valid: `sh -n` sees it first.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

_BLANK = re.compile(r"(?:[ \t]|\\\n|#[^\n]*)*")
_OPERATOR = re.compile(r"&&|\|\||;;|[|&;()\n]")
_REDIRECT = re.compile(r"\d*(?:<<-?|>>|[<>]&|<>|>\||[<>])")
_CLOSERS = {"if": "fi", "while": "done", "until": "done", "for": "done", "case": "esac"}
_CLOSERS |= {"{": "}", "(": ")"}
_TESTS = ("if", "elif", "while", "until")
_BEFORE_PROGRAM = re.compile(
    r"\w+=.*|-.*|\d[\d.]*\w?|(/usr/bin/)?env"
    r"|exec|command|(io)?nice|nohup|stdbuf|time(out)?|busybox",
    re.DOTALL,
)


@dataclass(frozen=True)
class Token:
    text: str
    start: int
    stop: int


@dataclass(eq=False)
class ShellStage:
    """A simple command, or a compound one such as a loop or a group."""

    start: int
    stop: int
    words: list[Token] = field(default_factory=list)  # none for a compound command
    is_loop: bool = False
    defines: str | None = None  # its name, if it defines a function
    pipeline: int | None = None  # where its pipeline starts; None if alone, or in a condition
    feeds_another: bool = False
    has_own_input: bool = False  # its standard input is redirected
    output: str | None = None  # where its standard output is redirected, as in `out.txt` or `&2`
    checked: bool = False  # the shell would ignore its failure, so anybolt checks it
    final: bool = False  # its status may become the script's
    has_fallback: bool = False  # `||` follows it
    ends_with: list["Pipeline"] = field(default_factory=list)  # whose status it may inherit


@dataclass(frozen=True)
class Pipeline:
    start: int
    last: ShellStage
    negated: bool


@dataclass
class _Level:
    """What is being read at one depth of nesting."""

    closer: str = ""
    pipeline: list[ShellStage] = field(default_factory=list)
    stage: ShellStage | None = None
    in_test: bool = False
    negation: Token | None = None
    after_and: bool = False
    chain: list[Pipeline] = field(default_factory=list)  # the latest, and those `&&` joins to it
    ends_with: list[Pipeline] = field(default_factory=list)  # the last chain of each branch so far
    header_ends_at: str | None = None  # while in a `for` header or a `case` pattern


class Outline:
    def __init__(self, source: str) -> None:
        parser = _Parser()
        tokens = _tokens(source)
        for token in tokens:
            if _REDIRECT.fullmatch(token.text):
                stage = parser.extend_stage(token, target := next(tokens, token))
                is_input = token.text.lstrip("0").startswith("<")
                stage.has_own_input |= is_input and "/dev/stdin" not in target.text
                if token.text.lstrip("1").startswith(">"):
                    stage.output = "&" * token.text.endswith("&") + unquote(target.text)
            else:
                parser.take(token)
        self.whole = ShellStage(0, len(source), ends_with=parser.end_branch(""))
        self.stages = parser.stages  # all outside `$(...)`, in the order they end
        self._functions = {stage.defines: stage for stage in self.stages if stage.defines}
        for pipeline in self.endings(self.whole):
            pipeline.last.final = not pipeline.negated

    def endings(self, outer: ShellStage) -> list[Pipeline]:
        """The pipelines whose status may become that of `outer`, each before those inside it."""
        found: list[Pipeline] = []
        stages = [outer]
        while stages:
            stage = stages.pop()
            body = self._functions.get(stage.words[0].text, stage) if stage.words else stage
            new = [pipeline for pipeline in body.ends_with if pipeline not in found]
            found += new
            stages += [pipeline.last for pipeline in new if not pipeline.negated]
        return found


class _Parser:
    def __init__(self) -> None:
        self.stages: list[ShellStage] = []
        self._levels = [_Level()]

    def take(self, token: Token) -> None:
        level, text = self._levels[-1], token.text
        may_be_keyword = not (level.stage and level.stage.words)
        if text == level.closer and (may_be_keyword or text == ")"):
            ends_with = self.end_branch(text)
            self._levels.pop()
            self.extend_stage(token, token).ends_with = ends_with
        elif level.header_ends_at:
            level.header_ends_at = None if text == level.header_ends_at else level.header_ends_at
        elif text == "|":
            self._end_stage()
        elif text == "\n" and not level.stage:
            pass
        elif text in ("&&", "||", ";", "&", "\n"):
            self._end_pipeline(text)
        elif text == ";;":
            self.end_branch(text)
            level.header_ends_at = ")"
        elif text == "(" or (may_be_keyword and text in _CLOSERS):
            self._open(token)
        elif may_be_keyword and text in ("then", "do", "else", "elif"):
            self.end_branch(text)
            level.in_test = text in _TESTS
        elif may_be_keyword and text == "!":
            level.negation = token
        else:
            self.extend_stage(token, token).words.append(token)

    def extend_stage(self, first: Token, last: Token) -> ShellStage:
        level = self._levels[-1]
        if level.stage is None:
            level.stage = ShellStage(first.start, last.stop)
        level.stage.stop = last.stop
        return level.stage

    def end_branch(self, separator: str) -> list[Pipeline]:
        self._end_pipeline(separator)
        level = self._levels[-1]
        level.ends_with += [] if level.in_test else level.chain
        level.chain = []
        return level.ends_with

    def _end_pipeline(self, separator: str) -> None:
        self._end_stage()
        level = self._levels[-1]
        if not level.pipeline:
            return
        first, last = level.pipeline[0], level.pipeline[-1]
        passed_over = separator in ("||", "&")
        tested = passed_over or any(outer.in_test or outer.negation for outer in self._levels)
        for stage in level.pipeline:
            stage.feeds_another = stage is not last
            if first is not last and not tested:
                stage.pipeline = first.start
                stage.checked = stage.feeds_another or separator != "&&"
        last.has_fallback = separator == "||"
        pipeline = Pipeline((level.negation or first).start, last, bool(level.negation))
        joined = level.chain if level.after_and else []
        level.chain = [] if passed_over else [*joined, pipeline]
        self.stages += level.pipeline
        level.pipeline, level.negation, level.after_and = [], None, separator == "&&"

    def _open(self, token: Token) -> None:
        stage = self.extend_stage(token, token)
        if stage.words:
            stage.defines, stage.words = stage.words[-1].text, []
        stage.is_loop = _CLOSERS[token.text] == "done"
        header_ends_at = {"for": "do", "case": ")"}.get(token.text)
        in_test = token.text in _TESTS
        self._levels.append(
            _Level(_CLOSERS[token.text], in_test=in_test, header_ends_at=header_ends_at)
        )

    def _end_stage(self) -> None:
        level = self._levels[-1]
        if level.stage:
            level.pipeline.append(level.stage)
            level.stage = None


def _tokens(source: str, position: int = 0) -> Iterator[Token]:
    here_documents: list[tuple[str, str]] = []
    previous = ""
    while (position := _after(_BLANK, source, position)) < len(source):
        symbol = _REDIRECT.match(source, position) or _OPERATOR.match(source, position)
        stop = symbol.end() if symbol else _skip_to(" \t\n|&;()<>", source, position)
        text = source[position:stop]
        yield Token(text, position, stop)
        position = stop
        if previous.endswith(("<<", "<<-")) and not symbol:
            here_documents.append((r"\t*" if previous.endswith("-") else "", unquote(text)))
        while text == "\n" and here_documents:
            indent, name = here_documents.pop(0)
            body = re.compile(rf"(?ms).*?(?:^{indent}{re.escape(name)}$|\Z)\n?")
            position = _after(body, source, position)
        previous = text


def _after(pattern: re.Pattern[str], source: str, position: int) -> int:
    match = pattern.match(source, position)
    return match.end() if match else position


def _skip_to(enders: str, source: str, position: int) -> int:
    """The position of the first of `enders` that is not quoted or inside a substitution."""
    in_quotes = enders in ('"', "`", "'")
    while position < len(source) and (character := source[position]) not in enders:
        if enders == "'":
            pass
        elif character == "\\":
            position += 1
        elif source.startswith("$(", position):
            position = _closing_parenthesis(source, position + 2)
        elif source.startswith("${", position):
            position = _skip_to("}", source, position + 2)
        elif character == "`" or (character in "'\"" and not in_quotes):
            position = _skip_to(character, source, position + 1)
        position += 1
    return min(position, len(source))


def _closing_parenthesis(source: str, position: int) -> int:
    depth = 1
    while depth and (position := _skip_to("()", source, position)) < len(source):
        depth += 1 if source[position] == "(" else -1
        position += 1
    return position - 1


def program_index(words: Sequence[str]) -> int:
    """Which word names the program, past variables and commands that only run another."""
    is_program = (not _BEFORE_PROGRAM.fullmatch(word) for word in words)
    return next((index for index, found in enumerate(is_program) if found), len(words))


def unquote(word: str) -> str:
    try:
        return "".join(shlex.split(word))
    except ValueError:  # quotes inside a substitution, so its value is unknown anyway
        return word
