"""What is known of particular programs: the flags that they need, and what their statuses mean."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from anybolt.connectors.script.pipelines import program_index
from anybolt.connectors.script.spec import ScriptOptions

JQ_ERROR_STATUS = 5
YES_OR_NO = (0, 1)

_GREP = re.compile(r"(z|bz|xz|zstd|g|u|pcre2?)?[ef]?grep|rg|ag")
_JQ_TEST_FLAG = re.compile(r"-[a-zA-Z]*e[a-zA-Z]*|--exit-status")
_JQ_ANSWERS = (0, 1, 4)  # true, false or null, and no output


@dataclass(frozen=True)
class Tool:
    index: int  # of the word that names it
    flags: Sequence[str]  # to add after that word
    success_codes: tuple[int, ...]
    answers: tuple[int, ...]  # if it is a test, the statuses that say yes or no
    is_jq: bool


class Tools:
    def __init__(self, options: ScriptOptions, long_lived: bool, terminal: bool) -> None:
        self.usual_codes = options.success_codes or (0,)
        self._options = options
        self._long_lived = long_lived
        self._terminal = terminal

    def identify(self, words: Sequence[str]) -> Tool:
        index = program_index(words)
        program = words[index] if index < len(words) else ""
        name = os.path.basename(program)
        flags = []
        if name == "jq" and self._terminal:
            flags = ["--monochrome-output"]
        elif self._long_lived and self._is_mawk_on_lines(program, words):
            flags = ["-W", "interactive"]  # or else it waits until its input buffer is full
        is_grep = _GREP.fullmatch(name)
        codes = self._options.success_codes or (YES_OR_NO if is_grep else (0,))
        answers: tuple[int, ...] = ()
        if name in ("[", "test") or (is_grep and codes == YES_OR_NO):
            answers = YES_OR_NO
        elif name == "jq" and any(map(_JQ_TEST_FLAG.fullmatch, words[index:])):
            answers = _JQ_ANSWERS
        return Tool(index, flags, codes, answers, name == "jq")

    def _is_mawk_on_lines(self, program: str, words: Sequence[str]) -> bool:
        """An interactive mawk ignores RS, which a program in a file might set unseen."""
        if "mawk" not in os.path.basename(os.path.realpath(shutil.which(program) or program)):
            return False
        in_file = any(word.startswith("-f") for word in words) and self._options.mode != "map"
        return not in_file and not re.search(r"(\b|-v)RS\b", " ".join(words))
