"""Finds the stages of the pipelines in a piece of POSIX shell. No I/O.

A shell reports only a pipeline's last status, and `pipefail`, where it exists, cannot tell grep's
"no match" from a crash. Knowing where each stage starts and stops lets it report its own.
The text is taken to be valid: `sh -n` sees it first.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

_BLANK = re.compile(r"(?:[ \t]|\\\n|#[^\n]*)*")
_OPERATOR = re.compile(r"&&|\|\||;;|[|&;()\n]")
_REDIRECT = re.compile(r"\d*(?:<<-?|>>|[<>]&|<>|>\||[<>])")
_CLOSERS = {"if": "fi", "while": "done", "until": "done", "for": "done", "case": "esac"}
_CLOSERS |= {"{": "}", "(": ")"}
_TESTS = ("if", "elif", "while", "until")


@dataclass(frozen=True)
class Token:
    text: str
    start: int
    stop: int


@dataclass(eq=False)
class Stage:
    start: int
    stop: int
    words: list[Token] = field(default_factory=list)  # none for a compound command
    pipeline: int | None = None  # where its pipeline starts, unless the script tests that itself
    feeds_another: bool = False
    checked: bool = False  # the script would go on without noticing that it failed
    final: bool = False  # its status may become the script's


@dataclass
class _Level:
    """What is being read at one depth of nesting."""

    closer: str = ""
    pipeline: list[Stage] = field(default_factory=list)
    stage: Stage | None = None
    in_test: bool = False
    negated: bool = False
    after_and: bool = False
    header_ends_at: str | None = None  # while in a `for` header or a `case` pattern


def find_stages(source: str) -> list[Stage]:
    """Every command outside `$(...)`, whether alone or in a pipeline, in the order they end."""
    parser = _Parser()
    tokens = _tokens(source)
    for token in tokens:
        if _REDIRECT.fullmatch(token.text):
            parser.extend_stage(token, next(tokens, token))
        else:
            parser.take(token)
    parser.end_pipeline("")
    return parser.stages


def last_inside(outer: Stage, stages: list[Stage]) -> Stage | None:
    """The simple command that a loop or a group ends with, whose status it takes."""
    inside = (s for s in stages if s.words and outer.start < s.start < outer.stop)
    return max(inside, key=lambda stage: stage.start, default=None)


class _Parser:
    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self._levels = [_Level()]

    def take(self, token: Token) -> None:
        level, text = self._levels[-1], token.text
        may_be_keyword = not (level.stage and level.stage.words)
        if text == level.closer and (may_be_keyword or text == ")"):
            self.end_pipeline(text)
            self._levels.pop()
            self.extend_stage(token, token)
        elif level.header_ends_at:
            level.header_ends_at = None if text == level.header_ends_at else level.header_ends_at
        elif text == "|":
            self._end_stage()
        elif text == "\n" and not level.stage:
            pass
        elif text in ("&&", "||", ";;", ";", "&", "\n"):
            self.end_pipeline(text)
            level.header_ends_at = ")" if text == ";;" else None
        elif text == "(" or (may_be_keyword and text in _CLOSERS):
            self._open(token)
        elif may_be_keyword and text in ("then", "do", "else", "elif"):
            self.end_pipeline(text)
            level.in_test = text in _TESTS
        elif may_be_keyword and text == "!":
            level.negated = True
        else:
            self.extend_stage(token, token).words.append(token)

    def extend_stage(self, first: Token, last: Token) -> Stage:
        level = self._levels[-1]
        if level.stage is None:
            level.stage = Stage(first.start, last.stop)
            if not level.pipeline and not level.after_and:
                for earlier in self.stages:
                    earlier.final = False
        level.stage.stop = last.stop
        return level.stage

    def end_pipeline(self, separator: str) -> None:
        self._end_stage()
        level = self._levels[-1]
        tested = separator in ("||", "&") or any(
            outer.in_test or outer.negated for outer in self._levels
        )
        for stage in level.pipeline:
            stage.feeds_another = stage is not level.pipeline[-1]
            if len(level.pipeline) > 1 and not tested:
                stage.pipeline = level.pipeline[0].start
                stage.checked = stage.feeds_another or separator != "&&"
            stage.final = not stage.feeds_another and not tested
        self.stages += level.pipeline
        level.pipeline, level.negated, level.after_and = [], False, separator == "&&"

    def _open(self, token: Token) -> None:
        self.extend_stage(token, token).words.clear()  # any word so far is a function's name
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


def unquote(word: str) -> str:
    try:
        return "".join(shlex.split(word))
    except ValueError:  # quotes inside a substitution, so its value is unknown anyway
        return word
