"""What to run for a script: its arguments and environment, with buffering turned off if need be."""

import codecs
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from anybolt.connectors.script.errors import UnusableScriptError
from anybolt.connectors.script.rewriting import Rewriting
from anybolt.connectors.script.spec import SHELL, ScriptOptions, placeholders, syntax_problem
from anybolt.connectors.script.statuses import Statuses
from anybolt.connectors.script.tools import JQ_ERROR_STATUS, Tools
from anybolt.topology.programs import shebang_problem
from anybolt_bridge.errors import BadValueError

_LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"


class Command:
    def __init__(self, options: ScriptOptions) -> None:
        self._options = options
        self.is_spout = options.mode is None
        self.takes_batches = options.mode in ("batch", "filter")
        self.acks_on_success = options.mode not in ("stream", None)
        long_lived = options.mode in ("map", "stream", None)
        self.environment = _environment(options, long_lived)

        stdbuf = shutil.which("stdbuf") if long_lived else None
        self._prefix = [stdbuf, "-oL"] if stdbuf else []
        self.terminal = options.terminal or (long_lived and not stdbuf)
        tools = Tools(options, long_lived, self.terminal)

        self._shell: Rewriting | None = None
        self.words: Sequence[str] = ()
        if isinstance(options.script, str):
            if problem := syntax_problem(options.script):
                raise UnusableScriptError(problem)
            self._shell = Rewriting(options.script, tools)
            self._success_codes = tools.usual_codes
            jq_uses, self.is_only_jq = self._shell.jq_uses, self._shell.is_only_jq
        else:
            _check_program(options.script[0])
            tool = tools.identify(options.script)
            after = tool.index + 1
            self.words = [*options.script[:after], *tool.flags, *options.script[after:]]
            self._success_codes = tool.success_codes
            jq_uses, self.is_only_jq = {"judged"} if tool.is_jq else set(), tool.is_jq
        # jq 1.6 goes on after an error, and its status tells only of its last input.
        allowed = JQ_ERROR_STATUS in self._success_codes or jq_uses == {"handled"}
        self.jq_error_may_fail = not allowed
        self.jq_error_fails = not allowed and jq_uses == {"judged"}

    def argv(self, report_fd: int, words: Sequence[str] | None = None) -> list[str]:
        if self._shell:
            words = [SHELL, "-c", self._shell.text(report_fd), "sh"]
        return [*self._prefix, *(words or self.words)]

    def fill(self, values: dict[str, str]) -> list[str]:
        """The words with each {field} replaced. Raises BadValueError for an unsafe value."""
        pattern, filled = placeholders(values), []
        for index, word in enumerate(self.words):
            text = pattern.sub(lambda match: match["text"] or values[match["field"]], word)
            if "\0" in text:
                raise BadValueError(f"the argument {word} would hold a NUL")
            permitted = self._options.allow_dash or "--" in self.words[:index]
            if text.startswith("-") and not word.startswith("-") and not permitted:
                raise BadValueError(
                    f"the argument {word} would be {text[:80]!r}, which the script could take for "
                    "an option. Put `--` before it, or set `allow_dash: true`"
                )
            filled.append(text)
        return filled

    def statuses(self) -> Statuses:
        return Statuses(self._shell.rules if self._shell else (), self._success_codes)


def _environment(options: ScriptOptions, long_lived: bool) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LC_")}
    # LANG, unlike LC_ALL, leaves the script free to set one category for one command.
    # In a UTF-8 locale, grep would take lines in another encoding for binary and drop them.
    is_utf8 = codecs.lookup(options.encoding).name == "utf-8"
    environment["LANG"] = options.locale or (_LOCALE if is_utf8 else "C")
    environment["PYTHONIOENCODING"] = options.encoding
    if long_lived:  # stdbuf reaches only programs that print through C's stdio
        environment["PYTHONUNBUFFERED"] = "1"
        environment["PERL5OPT"] = environment.get("PERL5OPT", "") + " -M5;$|=1"
    return environment


def _check_program(program: str) -> None:
    if found := shutil.which(program):
        if problem := shebang_problem(found, Path(), os.environ.get("PATH", os.defpath)):
            raise UnusableScriptError(problem)
        return
    if not os.path.isfile(program):
        raise UnusableScriptError(f"command not found: {program}")
    remedy = "make it executable" if os.sep in program else f"write ./{program}"
    raise UnusableScriptError(f"cannot run {program}: {remedy}, or name its interpreter first")
