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
from anybolt.topology.pipelines import Stage, find_stages, last_inside, unquote
from anybolt.topology.programs import SHELL, syntax_problem
from anybolt_bridge.errors import BadValueError

_LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
_GREP = re.compile(r"(z|bz|xz|zstd|g|u|pcre2?)?[ef]?grep|rg|ag")
_BEFORE_PROGRAM = re.compile(
    r"\w+=.*|-.*|\d[\d.]*\w?|env|exec|command|nice|nohup|stdbuf|timeout", re.DOTALL
)
_BROKEN_PIPE = 128 + signal.SIGPIPE
# Where a stage reports. Unlike `>&N`, this spelling works in dash for any descriptor.
_REPORT = (
    """_anybolt_report() { echo "$1 $2 $-" >/dev/fd/%(fd)d; exit "$2"; }; """
    """_anybolt_loop() { echo "loop $1" >/dev/fd/%(fd)d; return "$2"; }; """
)
_LOOP = re.compile(r"(while|until|for)\s")
_OR_ELSE = re.compile(r"[\s\\]*\|\|")
_JOINED = re.compile(r"[\s\\]*(&&|\|)[\s\\]*")
JQ_ERROR_STATUS = 5


class Command:
    def __init__(self, options: ScriptOptions) -> None:
        self._options = options
        self._long_lived = options.mode in ("map", "stream", None)
        self._rules: list[Rule] = []
        self._success_codes = options.success_codes or (0,)
        self._jq_uses: set[str] = set()  # what becomes of the status of each jq that it names
        self.is_only_jq = False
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
            if _is_jq(options.script, index):
                self._jq_uses.add("judged")
                self.is_only_jq = True
        # jq 1.6 goes on after an error, and its status tells only of its last input.
        allowed = JQ_ERROR_STATUS in self._success_codes or self._jq_uses == {"handled"}
        self.jq_error_may_fail = not allowed
        self.jq_error_fails = not allowed and self._jq_uses == {"judged"}
        self.takes_batches = options.mode in ("batch", "filter")
        self.fails_early = options.mode not in ("stream", None)

    def argv(self, report_fd: int, words: Sequence[str] | None = None) -> list[str]:
        if self._source is not None:
            words = [SHELL, "-c", _REPORT % {"fd": report_fd} + self._source, "sh"]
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
        insertions: list[tuple[int, int, str]] = []  # where, in what order there, and what
        stages = find_stages(source)
        endings = {it: _ending(it, stages, source) for it in stages if it.pipeline is not None}
        loops = [it for it in stages if not it.words and _LOOP.match(source, it.start)]
        watched = set()
        for stage in stages:
            words = [unquote(word.text) for word in stage.words]
            index, flags, codes = self._inspect(words)
            if flags:
                insertions.append((stage.words[index].stop, 0, " " + shlex.join(flags)))
            passes_status_on = stage.final or any(stage in it for it in endings.values())
            if _is_jq(words, index):
                other = "handled" if _OR_ELSE.match(source, stage.stop) else "unknown"
                judged = stage.pipeline is not None or stage.final
                self._jq_uses.add("judged" if judged else other)
                self.is_only_jq = len(stages) == 1 and not re.search(r"\$\(|`", source)
            around = [loop for loop in loops if loop.start < stage.start < loop.stop]
            if stage.pipeline is None and not (passes_status_on and codes != self._success_codes):
                continue
            if codes != self._success_codes:
                watched.update(around)
            if stage.feeds_another:  # the next stage, such as `head`, may stop reading
                codes = (*codes, _BROKEN_PIPE)
            # The inner subshell keeps the trap safe from the stage's own `exec` and traps.
            opening = f" ( trap '_anybolt_report {len(self._rules)} $?' EXIT; ( "
            insertions += [(stage.start, 4, opening), (stage.stop, 2, " ) ) ")]
            text = source[stage.start : stage.stop]
            starts = [loop.start for loop in around]
            self._rules.append(Rule(text[:200], codes, stage, endings.get(stage, ()), starts))
        for loop in watched:  # `&& :` passes its status on and does not set off `set -e`
            closing = f"; _anybolt_loop {loop.start} $? && :; }} "
            insertions += [(loop.start, 5, " { "), (loop.stop, 1, closing)]
        # A batch must not fail because its last line happens not to pass `[ ... ] && ...`.
        judged_loops = [loop for loop in loops if loop.final or loop.checked]
        for test, stop in {it for at in judged_loops for it in _closing_tests(at, stages, source)}:
            insertions += [(test.start, 6, " if "), (test.stop, 0, "; then : ")]
            insertions.append((stop, 3, "; else [ $? = 1 ] && :; fi "))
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
        if _is_jq(words, index) and self.terminal:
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


def _ending(outer: Stage, stages: list[Stage], source: str) -> list[Stage]:
    """The command that a loop or a group ends with, and those that `&&` puts before it."""
    if not (last := last_inside(outer, stages)):
        return []
    starts = {it.start for it in stages if outer.start < it.start <= last.start < it.stop}
    found = [last]
    for stage in sorted(stages, key=lambda stage: stage.stop, reverse=True):
        if (joined := _JOINED.match(source, stage.stop)) and joined.end() in starts:
            starts.add(stage.start)
            found += [] if stage.feeds_another else [stage]
    return found


def _closing_tests(loop: Stage, stages: list[Stage], source: str) -> set[tuple[Stage, int]]:
    """Each `[ ... ] && ...` that a loop ends with: the test, and where the rest stops."""
    stops = {stage.start: stage.stop for stage in stages}
    found = set()
    for test in _ending(loop, stages, source)[1:]:
        before = max((it.stop for it in stages if it.stop <= test.start), default=0)
        is_plain = not {"|", "!"} & set(source[before : test.start])
        if test.words and test.words[0].text in ("[", "test") and is_plain:
            stop = test.stop
            while (joined := _JOINED.match(source, stop)) and joined.end() in stops:
                stop = stops[joined.end()]
            if not joined and not _OR_ELSE.match(source, stop):
                found.add((test, stop))
    return found


def _is_jq(words: Sequence[str], index: int) -> bool:
    return index < len(words) and os.path.basename(words[index]) == "jq"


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
