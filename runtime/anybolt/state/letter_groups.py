"""Dead letters by component and reason. Reasons that differ only in their values count as one."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from anybolt.state.letter import Letter, NotALetter

_EXAMPLES = 3
_LONGEST_REASON = 240
_MOST_VALUES = 50  # of a tuple, to look for in its reason
# A component's first reasons get a group each. Later ones go by their first words, and then as one.
_MOST_PATTERNS, _MOST_GROUPS, _FIRST_WORDS = 50, 100, 3
_OTHERS = "other reasons"
_BLANK = "…"
_SPACE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+")
_VALUE = re.compile(r"""(bolt '[^']*')|(?<!\w)(?:'[^']*'|"[^"]*"|-?[^\W\d]*\d\w*)""")
_BLANKS = re.compile(r"…(?:(?:[-+:/.,]|, )?…)+")

Key = tuple[str, str]  # the component, and the pattern of the reason
Masking = Callable[[str], str]


@dataclass(slots=True)
class Group:
    component: str
    reason: str  # the pattern, unless all its letters say the same
    count: int = 0
    examples: list[bytes] = field(default_factory=list)

    def add(self, text: bytes) -> None:
        self.count += 1
        if len(self.examples) < _EXAMPLES:
            self.examples.append(text)


@dataclass(frozen=True)
class Selector:
    """`reason` picks the groups that are listed under it, or else the reasons that contain it."""

    bolt: str | None = None
    reason: str | None = None
    listed: frozenset[Key] = frozenset()
    groups: "Groups | None" = None  # those of the whole file, which a `reason` needs

    def picks(self, letter: Letter | NotALetter) -> bool:
        if self.bolt is not None and self.bolt != _component(letter):
            return False
        if self.reason is None or self.groups is None:
            return True
        if self.listed:
            return self.groups.key_of(letter)[0] in self.listed
        return any(self.reason in text for text in self.groups.wordings(letter))


EVERY_LETTER = Selector()


class Groups:
    def __init__(self, mask: Masking) -> None:
        self._mask = mask
        self._groups: dict[str, dict[str, Group]] = {}

    def add(self, text: bytes, letter: Letter | NotALetter) -> None:
        (component, pattern), gist = self.key_of(letter)
        groups = self._groups.setdefault(component, {})
        if (group := groups.get(pattern)) is None:
            group = groups[pattern] = Group(component, gist)
        elif group.reason != gist:
            group.reason = pattern
        group.add(text)

    def largest_first(self) -> list[Group]:
        every = (group for groups in self._groups.values() for group in groups.values())
        return sorted(every, key=lambda group: -group.count)

    def selector(self, bolt: str | None, reason: str | None) -> Selector:
        listed = frozenset(
            (component, pattern)
            for component, groups in self._groups.items()
            for pattern, group in groups.items()
            if bolt in (None, component) and reason in (pattern, group.reason)
        )
        return Selector(bolt, reason, listed, self)

    def key_of(self, letter: Letter | NotALetter) -> tuple[Key, str]:
        """With the gist of its own reason."""
        _, gist, pattern = self.wordings(letter)
        groups = self._groups.get(component := _component(letter), {})
        if pattern not in groups and len(groups) >= _MOST_PATTERNS:
            pattern = " ".join([*pattern.split()[:_FIRST_WORDS], _BLANK])
            if pattern not in groups and len(groups) >= _MOST_GROUPS:
                pattern = _OTHERS
        return (component, pattern), gist

    def wordings(self, letter: Letter | NotALetter) -> tuple[str, str, str]:
        """Its reason in full, as one short line, and as that line without its values."""
        if isinstance(letter, NotALetter):
            return letter.why, "it is not a dead letter", "it is not a dead letter"
        reason = self._mask(letter.reason)
        gist = _gist(reason.removeprefix(f"bolt {letter.bolt!r}: "))
        return reason, gist, _pattern(gist, letter)


def _component(letter: Letter | NotALetter) -> str:
    return letter.component if isinstance(letter, Letter) else ""


def _gist(reason: str) -> str:
    """A traceback has its point in its last line."""
    first, _, rest = reason.strip().partition("\n")
    last = rest.rpartition("\n")[2]
    line = _SPACE.sub(" ", f"{first} {_BLANK} {last}" if last else first).strip()
    if len(line) > _LONGEST_REASON:
        return line[:_LONGEST_REASON] + _BLANK
    return line or "no reason given"


def _pattern(gist: str, letter: Letter) -> str:
    """Blank what is quoted, what has a digit, and the tuple's own words."""
    for text in _texts(letter):
        start = len(gist)
        # Only its last place: a value mostly comes late, and a word like it may come before.
        while (start := gist.rfind(text, 0, start + len(text) - 1)) > 0:
            before, after = gist[:start], gist[start + len(text) :]
            if before[-1] in " =([" and not after[:1].isalnum():
                gist = before + _BLANK + after
                break
    return _BLANKS.sub(_BLANK, _VALUE.sub(lambda found: found[1] or _BLANK, gist))


def _texts(letter: Letter) -> Iterator[str]:
    for value in letter.values[:_MOST_VALUES]:
        items = value.values() if isinstance(value, dict) else (value,)
        yield from (it for it in items if isinstance(it, str) and it.strip())
