"""What is in a topology's dead-letter file. Asked again, it reads only what has been added."""

import copy
import json
import os
from collections import deque
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from anybolt.state.dead_letters import dead_letter_path
from anybolt.state.errors import StateError, from_os_error
from anybolt.state.letter import parse
from anybolt.state.letter_groups import EVERY_LETTER, Groups, Selector
from anybolt.state.letter_tail import Tail
from anybolt.state.letter_views import LetterGroup, LetterPage, LetterSummary, LetterView
from anybolt.state.redrive import Judge, fresh_id_of
from anybolt.topology.mask import Mask
from anybolt.topology.model import Topology
from anybolt.topology.problems import suggest
from anybolt.topology.secrets import mask_for

MOST_LATEST = 500
_MOST_SELECTIONS = 8
_PAGE_BYTES = 1 << 18
_LONGEST_TUPLE, _LONGEST_REASON = 500, 4000


class _Selection:
    """The letters that a selector picks."""

    def __init__(self, selector: Selector, mask: Mask) -> None:
        self._selector, self._mask = selector, mask
        self._tail = Tail(self._start_over, self._take)
        self._start_over()

    def read(self, path: Path) -> tuple[Groups, list[bytes]]:
        """With the latest lines."""
        self._tail.catch_up(path)
        groups, latest = self._groups, list(self._latest)
        if (text := self._tail.unended).strip() and self._selector.picks(letter := parse(text)):
            groups = copy.deepcopy(groups, {id(self._mask): self._mask})  # the line may go on
            groups.add(text, letter)
            latest.append(text)
        return groups, latest

    def _start_over(self) -> None:
        self._groups = Groups(self._mask)
        self._latest: deque[bytes] = deque(maxlen=MOST_LATEST)

    def _take(self, lines: list[bytes]) -> None:
        for text in lines:
            if self._selector.picks(letter := parse(text)):
                self._groups.add(text, letter)
                self._latest.append(text)


class Survey:
    """For one thread at a time. Every method may raise StateError."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self._mask = mask_for(topology.secrets)
        self._all = _Selection(EVERY_LETTER, self._mask)
        self._selections: dict[Selector, _Selection] = {}
        self._views: dict[bytes, LetterView] = {}  # those of the last summary

    @cached_property
    def fresh_id(self) -> str | None:
        return fresh_id_of(self.topology)

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self.topology, self.fresh_id)

    def selector(self, bolt: str | None, reason: str | None) -> Selector:
        if bolt is not None and bolt not in (names := self.topology.components):
            groups = self._all.read(dead_letter_path(self.topology))[0].largest_first()
            if all(it.component != bolt for it in groups):  # it may have been removed
                raise StateError(f"there is no component {bolt!r}. {suggest(bolt, names)}")
        if reason is None:
            return Selector(bolt)
        return self._all.read(dead_letter_path(self.topology))[0].selector(bolt, reason)

    def summary(self, bolt: str | None, reason: str | None, last: int) -> LetterSummary:
        groups, latest = self._all.read(path := dead_letter_path(self.topology))
        waiting = sum(group.count for group in groups.largest_first())
        if (bolt, reason) != (None, None):
            groups, latest = self._selection(self.selector(bolt, reason)).read(path)
        listed, latest = groups.largest_first(), latest[max(len(latest) - last, 0) :]
        shown = [*latest, *(text for group in listed for text in group.examples)]
        views = self._views = {it: self._views.get(it) or self._view(it) for it in shown}
        return LetterSummary(
            waiting,
            [
                LetterGroup(
                    _shown(it.component), it.reason, it.count, [views[text] for text in it.examples]
                )
                for it in listed
            ],
            [views[text] for text in latest],
            str(path),
        )

    def page(
        self, bolt: str | None, reason: str | None, place: tuple[int, int] | None
    ) -> LetterPage:
        """Some letters in the file's order, from the start or from the last page's `next`."""
        selector, path = self.selector(bolt, reason), dead_letter_path(self.topology)
        inode, offset, lines = 0, 0, []
        try:
            with suppress(FileNotFoundError), open(path, "rb") as file:
                file.seek(place[1] if place else 0)
                inode, lines = os.fstat(file.fileno()).st_ino, file.readlines(_PAGE_BYTES)
                offset = file.tell()
        except OSError as error:
            raise from_os_error(f"read {path}", error) from error
        if place and place[0] != inode:
            raise StateError(f"{path} changed while it was being listed. Try again")
        picked = (it for it in lines if it.strip() and selector.picks(parse(it)))
        views = [self._view(text.removesuffix(b"\n")) for text in picked]
        return LetterPage(views, (inode, offset) if lines else None)

    def _selection(self, selector: Selector) -> _Selection:
        selection = self._selections.pop(selector, None) or _Selection(selector, self._mask)
        if len(self._selections) >= _MOST_SELECTIONS:
            del self._selections[next(iter(self._selections))]
        self._selections[selector] = selection
        return selection

    def _view(self, text: bytes) -> LetterView:
        line, mask = self._judge.line(text, parse(text)), self._mask
        stays = _shown(mask(line.stays), _LONGEST_REASON)
        if not (letter := line.letter):
            return LetterView("", "", "", _shown(mask(text.decode(errors="replace"))), "", stays)
        names = ("key", "start", "end", "value") if letter.is_window else letter.fields
        fits = len(names) == len(letter.values)
        values = dict(zip(names, letter.values)) if fits else letter.values
        return LetterView(
            _shown(letter.time),
            _shown(letter.component),
            _shown(letter.sender),
            _shown(json.dumps(mask.within(values), ensure_ascii=False)),
            _shown(mask(letter.reason), _LONGEST_REASON),
            stays,
            letter.task if letter.bolt else None,
            _shown(letter.stream),
        )


def _shown(text: str, longest: int = _LONGEST_TUPLE) -> str:
    """Half of a surrogate pair becomes an escape, so that any encoder takes the text."""
    clipped = text if len(text) <= longest else text[:longest] + "…"
    return clipped.encode(errors="backslashreplace").decode()
