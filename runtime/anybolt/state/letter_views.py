"""Dead letters as people are shown them. Secrets are masked, and long texts are clipped."""

from collections.abc import Callable, Iterator

from msgspec import Struct


class LetterView(Struct):
    time: str
    component: str  # the bolt, or for a root its spout; "" for a line that is no letter
    sender: str  # "" for a root
    values: str  # as JSON
    reason: str
    stays: str  # why it cannot be redriven, or ""
    task: int | None = None  # the index of the bolt's task
    stream: str = "default"


class LetterGroup(Struct):
    component: str
    reason: str  # with "…" for what differs between its letters; as a selector, it picks them
    count: int
    examples: list[LetterView] = []


class LetterSummary(Struct):
    waiting: int  # in the whole file, whatever was selected
    groups: list[LetterGroup]  # largest first
    latest: list[LetterView]  # newest last
    path: str = ""


class LetterPage(Struct):
    letters: list[LetterView]
    next: tuple[int, int] | None  # the file's inode, and the offset to go on from


def every_letter(page_at: Callable[[tuple[int, int] | None], LetterPage]) -> Iterator[LetterView]:
    yield from (page := page_at(None)).letters
    while page.next:
        yield from (page := page_at(page.next)).letters


class Redriven(Struct):
    sent: int
    staying: int  # of those that were selected
