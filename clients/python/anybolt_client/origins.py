"""The files or partitions that a spout's task reads, and what the host knows of them. No I/O."""

from collections.abc import Iterable, Sequence


class Origins:
    """A spout's `self.origins`. Changes reach the host at the end of a turn."""

    def __init__(self) -> None:
        self.wanted = False  # A window is below. This is settled before the first turn.
        self.behind: Sequence[str] = ()  # Each advice from the host is a new list.
        self._open: set[str] = set()
        # What the host has yet to hear. They are dicts to keep their order.
        self._opened: dict[str, None] = {}
        self._ended: dict[str, None] = {}
        self._is_known = self._is_listed = False

    def __contains__(self, name: str) -> bool:
        return name in self._open

    def open(self, names: Iterable[str]) -> None:
        """The task has these, read or not. The first call, even with none, lets windows close."""
        for name in _checked(names):
            if name not in self._open:
                self._open.add(name)
                self._opened[name] = None
                self._ended.pop(name, None)
        self._is_known = True

    def end(self, names: Iterable[str]) -> None:
        """All that these had is emitted, so they hold no window open."""
        for name in _checked(names):
            if name in self._open:
                self._open.remove(name)
                if self.wanted:
                    self._ended[name] = None
                else:
                    del self._opened[name]

    def take_opened(self) -> list[str] | None:
        """None if there is nothing to say. Only the first list may be empty."""
        if not self._is_known or (self._is_listed and not self._opened):
            return None
        opened, self._opened, self._is_listed = self._opened, {}, True
        return list(opened)

    def take_ended(self) -> list[str]:
        ended, self._ended = self._ended, {}
        return list(ended)


def check_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"an origin's name is text, not {name!r:.80}")
    return name


def _checked(names: Iterable[str]) -> Iterable[str]:
    if isinstance(names, str):
        raise TypeError(f"give a list of origins, as in [{names!r:.80}]")
    return map(check_name, names)
