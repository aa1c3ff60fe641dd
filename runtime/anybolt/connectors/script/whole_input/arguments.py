"""A command's arguments, cut into options and operands."""

import re
from collections.abc import Sequence
from os.path import basename

# A script passes on its own arguments, of which a filter has none.
_STDIN = re.compile(r"-|/dev/stdin|\$\{?[@*]\}?|\$\{[1@]:?-(-|/dev/stdin)\}")


class Arguments:
    """`valued` lists the options that take a value, as in "k t --key". A `=2` asks for two."""

    def __init__(self, words: Sequence[str], valued: str = "") -> None:
        self.program, *rest = basename(words[0]), *words[1:]
        self.options: list[tuple[str, str]] = []  # a letter or a whole --name, with its value
        self.operands: list[str] = []
        counts = {it.removesuffix("=2"): 1 + it.endswith("=2") for it in valued.split()}
        while rest:
            word = rest.pop(0)
            if word == "--":
                self.operands += rest
                break
            if word == "-" or not word.startswith("-"):
                self.operands.append(word)
                continue
            if word.startswith("--"):
                name, _, value = word.partition("=")
            else:
                at = next((at for at, it in enumerate(word) if it in counts), len(word) - 1)
                self.options += [(letter, "") for letter in word[1:at]]
                name, value = word[at], word[at + 1 :]
            taken = 0 if value else counts.get(name, 0)
            self.options.append((name, value or " ".join(rest[:taken])))
            del rest[:taken]

    def values(self, names: str) -> list[str]:
        return [value for name, value in self.options if name in names.split()]

    def given(self, names: str) -> str | None:
        """The first of these options that it has, as it would be written."""
        name = next((name for name, _ in self.options if name in names.split()), None)
        return name if name is None or name.startswith("--") else f"-{name}"


def includes_stdin(files: Sequence[str]) -> bool:
    return not files or any(map(_STDIN.fullmatch, files))
