"""Rewrites shell text so that commands report their exit statuses to `Statuses`, unchanged.

- Each stage of a pipeline reports, since the shell tells only of the last.
- So does a grep, or the last test in a loop, whose "no match" may become the status of a stage or
  of the script. Otherwise a batch would fail whenever its last line happened not to match.
- A loop around either reports its normal end, so that an early exit is not taken for "no match".
"""

import re
import shlex
import signal
from collections.abc import Sequence

from anybolt.connectors.script.pipelines import Outline, Pipeline, ShellStage, unquote
from anybolt.connectors.script.statuses import Rule
from anybolt.connectors.script.tools import YES_OR_NO, Tool, Tools

_BROKEN_PIPE = 128 + signal.SIGPIPE
# Unlike `>&N`, this spelling works in dash for any descriptor.
_REPORTERS = (
    """_anybolt_exit() { echo "$1 $2 $-" >/dev/fd/%(fd)d; exit "$2"; }; """
    """_anybolt_test() { echo "$1 $2" >/dev/fd/%(fd)d; return "$2"; }; """
    """_anybolt_loop() { echo "loop $1" >/dev/fd/%(fd)d; return "$2"; }; """
)
_LOOP_END = "; _anybolt_loop %d $? && :; } "
_CAPTURE = re.compile(r'\w+=("?)\$\((?P<command>.*)\)\1', re.DOTALL)
_FLAGS, _LOOP, _STAGE, _TEST, _OUTSIDE = range(5)  # how insertions nest, from the inside


class Rewriting:
    def __init__(self, source: str, tools: Tools) -> None:
        self.rules: list[Rule] = []
        self.jq_uses: set[str] = set()  # how each jq's status is used: judged, handled, unknown
        self.is_only_jq = False
        self._source = source
        self._tools = tools
        self._insertions: list[tuple[int, int, str]] = []  # where, in what order there, and what
        self._outline = outline = Outline(source)
        self._endings = {it: outline.endings(it) for it in (*outline.stages, outline.whole)}
        self._judged = [it for it in outline.stages if it.pipeline is not None] + [outline.whole]
        self._watched_loops: set[ShellStage] = set()

        for stage in outline.stages:
            self._add_stage(stage)
        loops = [loop for outer in self._judged for loop in self._closing_loops(outer)]
        for pipeline in dict.fromkeys(it for loop in loops for it in self._endings[loop]):
            self._add_test(pipeline)
        for loop in self._watched_loops:  # `&& :` passes its status on and spares it `set -e`
            self._wrap(loop.start, loop.stop, _LOOP, " { ", _LOOP_END % loop.start)
        for position, _, text in sorted(self._insertions, reverse=True):
            source = source[:position] + text + source[position:]
        self._rewritten = source

    def text(self, report_fd: int) -> str:
        return _REPORTERS % {"fd": report_fd} + self._rewritten

    def _add_stage(self, stage: ShellStage) -> None:
        tool = self._tool(stage)
        if tool.flags:
            after = stage.words[tool.index].stop
            self._insertions.append((after, _FLAGS, " " + shlex.join(tool.flags)))
        if tool.is_jq:
            self._note_jq(stage)
        codes = tool.success_codes
        may_say_no = codes != self._tools.usual_codes
        if stage.pipeline is None and not (may_say_no and self._inheritors(stage, is_test=False)):
            return
        if stage.feeds_another:  # the next stage, such as `head`, may stop reading
            codes = (*codes, _BROKEN_PIPE)
        # The inner subshell keeps the trap safe from the stage's own `exec` and traps.
        opening = f" ( trap '_anybolt_exit {len(self.rules)} $?' EXIT; ( "
        self._wrap(stage.start, stage.stop, _STAGE, opening, " ) ) ")
        self._add_rule(stage.start, stage, codes, is_test=False)

    def _add_test(self, pipeline: Pipeline) -> None:
        if answers := self._answers(pipeline):
            closing = f"; _anybolt_test {len(self.rules)} $?; }} "
            self._wrap(pipeline.start, pipeline.last.stop, _TEST, " { ", closing)
            self._add_rule(pipeline.start, pipeline.last, answers, is_test=True)

    def _answers(self, pipeline: Pipeline) -> Sequence[int]:
        """For a test, its statuses for yes and no. Empty if all count as successes anyway."""
        words = pipeline.last.words
        if pipeline.negated:
            return YES_OR_NO
        if len(words) == 1 and (capture := _CAPTURE.fullmatch(words[0].text)):
            inside = Outline(capture["command"]).stages
            return self._tool(inside[-1]).answers if inside else ()
        tool = self._tool(pipeline.last)
        return () if tool.answers == tool.success_codes else tool.answers

    def _add_rule(self, start: int, stage: ShellStage, codes: Sequence[int], is_test: bool) -> None:
        inheritors: dict[ShellStage | None, int | None] = {}
        for outer in self._inheritors(stage, is_test):
            loops = [it for it in self._closing_loops(outer) if self._ends(it, stage, is_test)]
            self._watched_loops.update(loops[:1])
            key = None if outer is self._outline.whole else outer
            inheritors[key] = loops[0].start if loops else None
        text = self._source[start : stage.stop][:200]
        self.rules.append(Rule(text, codes, stage, is_test, inheritors))

    def _inheritors(self, stage: ShellStage, is_test: bool) -> list[ShellStage]:
        return [outer for outer in self._judged if self._ends(outer, stage, is_test)]

    def _ends(self, outer: ShellStage, stage: ShellStage, is_test: bool) -> bool:
        """Whether `outer` may inherit that status. Only a test reports after its `!` applies."""
        return any(it.last is stage and (is_test or not it.negated) for it in self._endings[outer])

    def _closing_loops(self, outer: ShellStage) -> list[ShellStage]:
        """The loops whose status `outer` may inherit, the outermost first."""
        inside = [it.last for it in self._endings[outer] if not it.negated]
        return [stage for stage in (outer, *inside) if stage.is_loop]

    def _note_jq(self, stage: ShellStage) -> None:
        judged = stage.pipeline is not None or stage.final
        self.jq_uses.add("judged" if judged else "handled" if stage.has_fallback else "unknown")
        self.is_only_jq = len(self._outline.stages) == 1 and not re.search(r"\$\(|`", self._source)

    def _wrap(self, start: int, stop: int, depth: int, opening: str, closing: str) -> None:
        self._insertions += [(start, 2 * _OUTSIDE - depth, opening), (stop, depth, closing)]

    def _tool(self, stage: ShellStage) -> Tool:
        return self._tools.identify([unquote(word.text) for word in stage.words])
