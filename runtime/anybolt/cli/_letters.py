"""How `anybolt dead list` shows letters."""

import json
import sys
from collections.abc import Iterator

import msgspec

from anybolt.cli._shared import counted, printable
from anybolt.state.letter_views import LetterGroup, LetterSummary, LetterView

_INDENT = "    "


def show(item: LetterGroup | LetterView, as_json: bool) -> None:
    if as_json:
        lines = [json.dumps(msgspec.to_builtins(item))]
    else:
        lines = list(_group(item) if isinstance(item, LetterGroup) else _letter(item))
    sys.stdout.buffer.write("".join(f"{_one_line(line)}\n" for line in lines).encode())


def footer(summary: LetterSummary, staying: int) -> str:
    shown = sum(group.count for group in summary.groups)
    some = "" if shown == summary.waiting else f"{shown:,} of "
    rest = f", of which {staying:,} cannot be redriven" if staying else ""
    return printable(f"{some}{counted(summary.waiting, 'dead letter')} in {summary.path}{rest}.")


def _group(group: LetterGroup) -> Iterator[str]:
    where = f" at {group.component}" if group.component else ""
    yield f"{group.count:,}{where}: {group.reason}"
    for example in group.examples:
        yield from (_INDENT + line for line in _letter(example, group.reason))
    if more := group.count - len(group.examples):
        yield f"{_INDENT}and {more:,} more"


def _letter(letter: LetterView, said: str | None = None) -> Iterator[str]:
    where = letter.component
    if letter.task is not None:
        where = f"{letter.sender} -> {letter.component}[{letter.task}]"
    stream = "" if letter.stream == "default" else f" ({letter.stream})"
    yield " ".join([*f"{letter.time} {where}{stream}".split(), letter.values])
    is_said = letter.reason.removeprefix(f"bolt {letter.component!r}: ") in (said, "")
    texts = [] if is_said else [letter.reason]
    texts += [f"cannot be redriven: {letter.stays}"] if letter.stays else []
    yield from (_INDENT + line for text in texts for line in text.split("\n"))


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")
