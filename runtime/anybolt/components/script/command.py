"""What to run for a script: its arguments and environment, with buffering turned off if need be."""

import codecs
import os
import re
import shlex
import shutil
import signal
import sys
from collections.abc import Sequence

from anybolt.components.script.errors import UnusableScriptError
from anybolt.components.script.statuses import Rule, Statuses
from anybolt.topology.builtins.script import ScriptOptions, placeholders
from anybolt.topology.pipelines import find_stages, last_inside, unquote
from anybolt.topology.programs import SHELL, syntax_problem
from anybolt_bridge.errors import BadValueError

_LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
_GREP = re.compile(r"(z|bz|xz|zstd|g|u|pcre2?)?[ef]?grep|rg|ag")
_BEFORE_PROGRAM = re.compile(
    r"\w+=.*|-.*|\d[\d.]*\w?|env|exec|command|nice|nohup|stdbuf|timeout", re.DOTALL
)
_BROKEN_PIPE = 128 + signal.SIGPIPE
# Where a stage reports. Unlike `>&N`, this spelling works in dash for any descriptor.
_REPORT = """_anybolt_report() { echo "$1 $2" >/dev/fd/%d; exit "$2"; }; """


class Command:
    def __init__(self, options: ScriptOptions) -> None:
        self._options = options
        self._long_lived = options.mode in ("map", "stream", None)
        self._rules: list[Rule] = []
        self._success_codes = options.success_codes or (0,)
        self.environment = _environment(options, self._long_lived)

        stdbuf = shutil.which("stdbuf") if self._long_lived else None
        self._prefix = [stdbuf, "-oL"] if stdbuf else []
        self.terminal = options.terminal or (self._long_lived and not stdbuf)

        self._source: str | None = None
        self.words: Sequence[str] = ()
        if isinstance(options.script, str):
            if problem := syntax_problem(options.script):
                raise UnusableScriptError(problem)
            self._source = self._with_reports(options.script)
        else:
            _check_program(options.script[0])
            index, flags, self._success_codes = self._inspect(options.script)
            self.words = [*options.script[: index + 1], *flags, *options.script[index + 1 :]]

    def argv(self, report_fd: int, words: Sequence[str] | None = None) -> list[str]:
        if self._source is not None:
            words = [SHELL, "-c", _REPORT % report_fd + self._source, "sh"]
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
        return Statuses(self._rules, self._success_codes)

    def _with_reports(self, source: str) -> str:
        """The same shell text, with its pipelines' stages made to report their status."""
        insertions = []
        stages = find_stages(source)
        endings = [last_inside(stage, stages) for stage in stages if stage.pipeline is not None]
        for stage in stages:
            index, flags, codes = self._inspect([unquote(word.text) for word in stage.words])
            if flags:
                insertions.append((stage.words[index].stop, 0, " " + shlex.join(flags)))
            passes_status_on = stage.final or stage in endings
            if stage.pipeline is None and not (passes_status_on and codes != self._success_codes):
                continue
            if stage.feeds_another:  # the next stage, such as `head`, may stop reading
                codes = (*codes, _BROKEN_PIPE)
            # The inner subshell keeps the trap safe from the stage's own `exec` and traps.
            opening = f" ( trap '_anybolt_report {len(self._rules)} $?' EXIT; ( "
            insertions += [(stage.start, 2, opening), (stage.stop, 1, " ) ) ")]
            text = source[stage.start : stage.stop]
            self._rules.append(Rule(text[:200], codes, stage, last_inside(stage, stages)))
        for position, _, text in sorted(insertions, reverse=True):
            source = source[:position] + text + source[position:]
        return source

    def _inspect(self, words: Sequence[str]) -> tuple[int, list[str], tuple[int, ...]]:
        """Where a command names its program, the flags to add there, and its success codes."""
        index = 0
        while index < len(words) and _BEFORE_PROGRAM.fullmatch(words[index]):
            index += 1
        program = words[index] if index < len(words) else ""
        name = os.path.basename(program)
        flags = []
        if name == "jq" and self.terminal:
            flags = ["--monochrome-output"]
        elif self._long_lived and self._is_mawk_on_lines(program, words):
            flags = ["-W", "interactive"]  # or else it waits until its input buffer is full
        default_codes = (0, 1) if _GREP.fullmatch(name) else (0,)
        return index, flags, self._options.success_codes or default_codes

    def _is_mawk_on_lines(self, program: str, words: Sequence[str]) -> bool:
        """An interactive mawk ignores RS, which a program in a file might set unseen."""
        if "mawk" not in os.path.basename(os.path.realpath(shutil.which(program) or program)):
            return False
        in_file = any(word.startswith("-f") for word in words) and self._options.mode != "map"
        return not in_file and not re.search(r"(\b|-v)RS\b", " ".join(words))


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
    if shutil.which(program):
        return
    if not os.path.isfile(program):
        raise UnusableScriptError(f"command not found: {program}")
    remedy = "make it executable" if os.sep in program else f"write ./{program}"
    raise UnusableScriptError(f"cannot run {program}: {remedy}, or name its interpreter first")
